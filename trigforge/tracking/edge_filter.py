"""The catalogue design `edge-filter`."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.edge_filter import EdgeFilterSpec, pair_scores
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.tracking.edge_filter import EdgeFilterCircuit, EdgeFilterPlan
from trigforge.kernel import Arrays, Hosting, Review
from trigforge.report.panels import Panel, Share
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.beats import lanes_in_use
from trigforge.testbenches.tracking.edge_filter import filter_script, overload_script
from trigforge.testbenches.tracking.interaction import graph_hits
from trigforge.tracking import interaction_seeded
from trigforge.tracking.interaction_calibration import Capacity, GraphModel, GraphSettings
from trigforge.tracking.interaction_kernel import GraphBench, GraphKernel
from trigforge.tracking.interaction_linking import SCORES, Wiring
from trigforge.tracking.interaction_models import Model, open_mlp

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Of a node, in the network with random weights.
_FEATURES = 3


class EdgeFilterSettings(GraphSettings, frozen=True, kw_only=True):
    #: Takes the receiver's features and then the sender's to a logit.
    model: str | None = None
    #: With no model, the weights are seeded random numbers, with one hidden layer of this width.
    random_width: Annotated[int, Meta(ge=1, le=256)] = 16
    #: The most nodes in an event.
    capacity: Capacity = 163_840
    #: Whether each edge is first turned so that its sender is the lower node.
    outward: bool = False
    #: Replaces the input's cut. It is written at run time and does not change the Verilog.
    cut: float | None = None
    paths: ClassVar[tuple[str, ...]] = ("model",)


class EdgeFilter(GraphKernel):
    """The edges whose score, from the features of their two nodes, is above a cut."""

    settings_type: ClassVar[type[Settings]] = EdgeFilterSettings

    def __init__(self, settings: EdgeFilterSettings, inputs: Arrays | None) -> None:
        mlp: Model
        if settings.model is None:
            mlp = interaction_seeded.seeded_mlp([2 * _FEATURES, settings.random_width, 1], seed=0)
            self.origin = interaction_seeded.NOTE
        else:
            mlp = open_mlp("model", Path(settings.model), scores=True)
        taken, given = mlp.sizes
        if taken % 2 or given != 1:
            raise RefusedError(
                f"The model must take the features of two nodes to one logit, not {taken} values to {given}."
            )
        wiring = Wiring({"model": ("x", "x")}, {"model": SCORES}, {"x": taken // 2, SCORES: 1})
        model = GraphModel({"model": mlp}, wiring, partial(pair_scores, outward=settings.outward))
        super().__init__(settings, inputs, model, (settings.capacity, None))
        self.spec, self.cut = (
            EdgeFilterSpec(self.linked.mlps["model"], settings.capacity, settings.outward),
            settings.cut,
        )
        self.plan = EdgeFilterPlan(
            self.spec, settings.lanes or 1, path_budget(settings.clock_mhz), settings.ii, settings.block_ram
        )

    def circuit(self) -> EdgeFilterCircuit:
        return EdgeFilterCircuit(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries({**cls.drawn_settings(), "outward": st.booleans()})

    def overload(self) -> Script:
        return overload_script(self.plan)

    def hosting(self) -> Hosting:
        steps, constants = self.host_part()
        steps += [
            "Send its edges in any lanes, marked in `used`. `source` is the sender and `target` the receiver.",
            f"Write the threshold only between events. It and the scores are in units of 1 / {self.spec.scores.hi}.",
            "Edges that pass keep their lanes. The last beat has the status: 1 is too many nodes, and 2 a bad index.",
        ]
        return Hosting(steps, constants, self.plan.settings)

    def _with_cut(self, arrays: Arrays, place: float | None) -> Arrays:
        """With the score of one of its edges for a cut: that at `place`, from 0 for the lowest to 1 for the highest."""
        scores = np.sort(self.bench(arrays).codes)
        if place is None or not len(scores):
            return arrays
        return {**arrays, "cut": np.array(scores[round(place * (len(scores) - 1))] / self.spec.scores.hi)}

    def workload(self, seed: int) -> Arrays:
        return self._with_cut(super().workload(seed), 0.5)

    def corners(self) -> Mapping[str, Arrays]:
        corners, workload = super().corners(), super().workload(0)
        cuts = {"no cut": None, "a cut that nothing is above": 1, "a cut at the lowest score": 0}
        halved = {name: self._with_cut(arrays, 0.5) for name, arrays in corners.items()}
        return halved | {name: self._with_cut(workload, place) for name, place in cuts.items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        from hypothesis import strategies as st

        return st.builds(self._with_cut, super().stimuli(), st.floats(0, 1) | st.none())

    def predict(self, inputs: Arrays) -> Arrays:
        threshold, (events, _) = self._threshold(inputs), self.in_codes(self.events(inputs))
        codes = self.spec.run(events.whole).astype(np.int32)
        passing = np.flatnonzero(codes >= threshold)
        ends = self.spec.ends(events.own_index[:, passing])
        return _outputs(self.spec, ends, codes[passing], passing.searchsorted(events.edge_counts.cumsum()))

    def bench(self, inputs: Arrays) -> EdgeFilterBench:
        return EdgeFilterBench(self, inputs, self._threshold(inputs))

    def _threshold(self, inputs: Arrays) -> int:
        given = inputs if self.cut is None else {"cut": np.array(self.cut)}
        cut = numbers(given, "cut") if "cut" in given else None
        if cut is not None and cut.size != 1:
            raise RefusedError(f"cut must be one number, not an array of shape {cut.shape}.")
        return self.spec.threshold(None if cut is None else cut.item())


def _outputs(spec: EdgeFilterSpec, edge_index: Ints, codes: Ints, totals: Ints) -> Arrays:
    """`totals` counts the edges that have passed by the end of each event."""
    scores = codes / spec.scores.hi
    return {"edge_index": edge_index.astype(np.int64), "scores": scores, "n_edges": np.diff(totals, prepend=0)}


class EdgeFilterBench(GraphBench):
    def __init__(self, kernel: EdgeFilter, inputs: Arrays, threshold: int) -> None:
        super().__init__(kernel, inputs)
        self.threshold = threshold

    @cached_property
    def codes(self) -> Ints:
        """The score of every edge, in a type that holds any threshold too."""
        return self.plan.spec.run(self.events.whole, self.saturated).astype(np.int32)

    def script(self) -> Script:
        return filter_script(self.plan, self.events, self.codes, self.threshold)

    def hits(self) -> Mapping[str, int]:
        senders, receivers = self.events.whole.edge_index
        last = self.events.edge_counts.cumsum()[self.events.edge_counts > 0] - 1
        return graph_hits(self.plan.nodes, self.events) | {
            "a score equal to the cut": int(np.count_nonzero(self.codes == self.threshold - 1)),
            "an event whose last edge does not pass": int(np.count_nonzero(self.codes[last] < self.threshold)),
            "an edge that points inwards": int(np.count_nonzero(senders > receivers)),
        }

    def review(self, run: Run) -> Review:
        described, trace = self.described(self.codes / self.plan.spec.scores.hi), run.traces["passed"]
        if trace.events != len(self.events):
            return described
        beats = trace.received()
        used = lanes_in_use(beats, self.plan.lanes)
        ends = np.stack([beats["source"][used], beats["target"][used]])
        outputs = _outputs(self.plan.spec, ends, beats["score"][used], used.sum(axis=1).cumsum()[beats["last"] == 1])
        kept = ends.shape[1]
        row = self.threshold, kept, Share(kept / max(len(self.codes), 1))
        panel = Panel("Cut", ("Lowest code that passes", "Edges that passed", "Share"), [row])
        return Review(outputs, [panel], {"kept_edges": kept}) + described
