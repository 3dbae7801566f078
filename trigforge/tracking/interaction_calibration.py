"""Quantises the float MLPs of a graph network, from ranges that were measured by running it whole."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.operations import Values
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_mlps import MAX_CAPACITY, MAX_SCORE_BITS, Apply, integer_mlps
from trigforge.hdl_gen.tracking.gather_plan import Lanes
from trigforge.importers.calibration import AIM, MOST_BITS, MOST_TABLE_BITS, Bits, relative_error
from trigforge.importers.quantiser import Precision, Ranges
from trigforge.importers.tensors import Floats
from trigforge.nn.host import ended
from trigforge.settings import Settings
from trigforge.tracking.interaction_inputs import encoded
from trigforge.tracking.interaction_linking import Linked, Wiring, link
from trigforge.tracking.interaction_models import FixedModel, FloatModel, Model

#: Widths are tried on the first so many edges of the calibration data.
TRIAL_EDGES = 20_000
Capacity = Annotated[int, Meta(ge=1, le=MAX_CAPACITY)]


class GraphSettings(Settings, frozen=True, kw_only=True):
    #: The edges, and the nodes, in a beat. By default 1, and 16 for the shipped interaction network.
    lanes: Lanes | None = None
    #: The cycles from one beat to the next. At 1 the MLPs are unrolled, and above that the planner folds them.
    ii: Annotated[int, Meta(ge=1, le=1 << 16)] = 1
    #: Keeps the copies of `x` that an MLP on an edge's two ends reads in block RAM, to spare UltraRAM.
    block_ram: bool = False
    #: A score is `code / (2 ** score_bits - 1)`.
    score_bits: Annotated[int, Meta(ge=2, le=MAX_SCORE_BITS)] = 8
    #: These are for float models. The budget is the RMS error of the scores over their standard deviation.
    error_budget: Annotated[float, Meta(gt=0, le=1)] = 0.01
    weight_bits: Bits | None = None
    internal_bits: Bits | None = None
    io_bits: Bits | None = None


@dataclass(frozen=True, eq=False)
class GraphModel:
    """A graph network as its files give it."""

    models: Mapping[str, Model]
    wiring: Wiring
    #: Gives the last MLP's column for a graph.
    run: Callable[[Apply, Graph], Values]
    #: MLPs that read the same tensors on different steps, and so need one range for their inputs.
    tied: tuple[str, ...] = ()

    @property
    def floats(self) -> bool:
        return any(isinstance(model, FloatModel) for model in self.models.values())

    def real_scores(self, graph: Graph, watch: Callable[[str, Floats], None] = lambda role, rows: None) -> Floats:
        def apply(role: str, rows: Floats) -> Floats:
            if not len(rows):
                return np.zeros((0, self.models[role].sizes[1]))
            watch(role, rows)
            return self.models[role](rows)

        return ended(self.run(apply, graph), "Sigmoid")

    def _ranges(self, graph: Graph) -> dict[str, Ranges]:
        ranges: dict[str, Ranges] = {}

        def watch(role: str, rows: Floats) -> None:
            if isinstance(model := self.models[role], FloatModel):
                ranges[role] = model.ranges(rows, ranges.get(role))

        self.real_scores(graph, watch)
        tied = {role: ranges[role] for role in self.tied if role in ranges}
        widest = max((each.values[INPUT] for each in tied.values()), default=0.0)
        return ranges | {role: replace(each, values={**each.values, INPUT: widest}) for role, each in tied.items()}

    def quantised(self, settings: GraphSettings, data: Callable[[], Graph]) -> tuple[Linked, Precision | None]:
        """With the fewest bits, of those that are not set, that keep the budget on `data`; or the most, if none do."""
        given = {role: model for role, model in self.models.items() if isinstance(model, FixedModel)}
        if not self.floats:
            return link(given, self.wiring, settings.score_bits), None
        graph = data()
        if not graph.edges:
            raise RefusedError("The input has no edge, so it cannot calibrate the float models.")
        ranges, trial = self._ranges(graph), _first_edges(graph)
        wanted = self.real_scores(trial)

        def linked(precision: Precision, score_bits: int | None) -> Linked:
            models = {
                role: model if isinstance(model, FixedModel) else model.fixed(ranges[role], precision)
                for role, model in self.models.items()
            }
            return link(models, self.wiring, score_bits)

        def keeps(precision: Precision) -> bool:
            fixed = linked(precision, None)
            logits = fixed.result(self.run(integer_mlps(fixed.mlps), encoded(fixed.hosted, trial)[0]))
            return relative_error(ended(logits, "Sigmoid"), wanted) <= AIM * settings.error_budget

        widths = settings.weight_bits, settings.internal_bits, settings.io_bits
        options = [
            Precision(widths[0] or bits, widths[1] or bits, widths[2] or bits, min(bits - 1, MOST_TABLE_BITS))
            for bits in range(5, MOST_BITS + 1)
        ]
        chosen = options[bisect_left(options[:-1], True, key=keeps)]
        return linked(chosen, settings.score_bits), chosen


def _first_edges(graph: Graph) -> Graph:
    nodes, ends = np.unique(graph.edge_index[:, :TRIAL_EDGES], return_inverse=True)
    return Graph(graph.x[nodes], ends.reshape(2, -1), graph.edge_attr[:TRIAL_EDGES])
