"""What the interaction network and the edge filter share as kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trigforge.arrays import read_arrays
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_events import Events
from trigforge.golden.tracking.interaction_mlps import MAX_CAPACITY
from trigforge.hdl_gen.resources import Resources
from trigforge.importers.calibration import relative_error
from trigforge.importers.tensors import Floats
from trigforge.kernel import Arrays, Declared, Kernel, Review
from trigforge.report.panels import Panel
from trigforge.testbenches.tracking.interaction import SLACK
from trigforge.testbenches.tracking.interaction_graphs import GraphMaker, random_edges
from trigforge.tracking.interaction_calibration import GraphModel, GraphSettings
from trigforge.tracking.interaction_inputs import encoded, read_graphs
from trigforge.tracking.panels import count_panel, phase_panel

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: The nodes and the edges of each event of the default workload, and of the graph that calibrates with no input.
WORKLOAD, _MADE_UP = ((28, 56), (90, 160)), (1000, 2000)
_PHASES = {
    "load": "Loading the nodes",
    "edges": "Passes over the edges",
    "nodes": "Passes over the nodes",
    "scores": "Scoring the edges",
}


class GraphKernel(Kernel):
    """A subclass makes its `spec` and its `plan` from `linked`."""

    spec: Any
    #: What to say of the weights, if they are not the user's.
    origin: str | None = None

    def __init__(
        self, settings: GraphSettings, inputs: Arrays | None, model: GraphModel, capacities: tuple[int, int | None]
    ) -> None:
        self.settings, self.model, self.capacities, self.calibrated = settings, model, capacities, inputs is not None
        self.linked, self.precision = model.quantised(
            settings, self._made_up if inputs is None else lambda: self.events(inputs).whole
        )

    def _made_up(self) -> Graph:
        rng, sizes, (nodes, edges) = np.random.default_rng(0), self.model.wiring.sizes, _MADE_UP
        x, edge_attr = rng.normal(size=(nodes, sizes["x"])), rng.normal(size=(edges, sizes.get("edge_attr", 0)))
        return Graph(x, random_edges(nodes, edges, 16, rng), edge_attr)

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "edge_index")

    @staticmethod
    def drawn_settings() -> dict[str, SearchStrategy[Any]]:
        from hypothesis import strategies as st

        return {
            "random_width": st.integers(1, 4),
            "capacity": st.integers(1, 150),
            "lanes": st.sampled_from([1, 2, 4]),
            "ii": st.just(1) | st.integers(2, 9),
            "block_ram": st.booleans(),
            "score_bits": st.integers(2, 9),
            "clock_mhz": st.sampled_from([300, 200, 100]),
        }

    def events(self, inputs: Arrays) -> Events:
        """In real values."""
        return read_graphs(inputs, self.model.wiring.sizes, *self.capacities)

    def in_codes(self, real: Events) -> tuple[Events, Counter[str]]:
        """Beside them, how many values of each array lay outside its format."""
        whole, outside = encoded(self.linked.hosted, real.whole)
        return replace(real, whole=whole), Counter(outside)

    def estimate(self) -> Resources:
        return self.plan.resources

    @property
    def maker(self) -> GraphMaker:
        x, hosted = self.spec.x, self.linked.hosted
        x = replace(x, format=hosted["x"].format)
        attr = hosted.get("edge_attr")
        edge_attr = Vector(0, x.format) if attr is None else Vector(len(attr.line), attr.format)
        return GraphMaker(x, edge_attr, self.capacities[0], self.capacities[1] or MAX_CAPACITY)

    def arrays(self, events: Events) -> Arrays:
        """The inputs that have the codes of `events`."""
        hosted = {name: reading for name, reading in self.linked.hosted.items() if len(reading.line)}
        real = {name: reading.example(getattr(events.whole, name)) for name, reading in hosted.items()}
        return real | {"edge_index": events.own_index, "n_nodes": events.node_counts, "n_edges": events.edge_counts}

    def workload(self, seed: int) -> Arrays:
        """Random graphs of degree up to 16, with shuffled edges."""
        return self.arrays(Events.of([self.maker.random(*sizes, 2 * seed + k) for k, sizes in enumerate(WORKLOAD)]))

    def corners(self) -> Mapping[str, Arrays]:
        return {name: self.arrays(events) for name, events in self.maker.corners().items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return self.maker.strategy().map(self.arrays)

    def host_part(self) -> tuple[list[str], dict[str, Any]]:
        """The first steps of `hosting`, and its constants."""
        steps, constants = [], {"capacity": np.array(self.capacities[0])}
        for name, reading in self.linked.hosted.items():
            if len(reading.line):
                mode = reading.rounding.value.replace("_", " ") if reading.rounding else "to the odd code unless whole"
                clip = f", clip it between {name}_low and {name}_high" * reading.line.clips
                steps.append(
                    f"Before: take {name} as float32, multiply it by {name}_gain, add {name}_offset{clip}, round "
                    f"({mode}), and saturate from {reading.format.lo} to {reading.format.hi}."
                )
                rows = zip(("gain", "offset", "low", "high")[: 4 if clip else 2], reading.line.rows, strict=False)
                constants |= {f"{name}_{key}": row.astype(np.float64) for key, row in rows}
        framing = f"Send an event's nodes in order, in beats of {self.plan.lanes} that are full but for the last."
        return [*steps, framing], constants


class GraphBench:
    """The events of one input, in real values and in codes."""

    def __init__(self, kernel: GraphKernel, inputs: Arrays) -> None:
        self.kernel, self.plan, self.real = kernel, kernel.plan, kernel.events(inputs)
        self.events, self.saturated = kernel.in_codes(self.real)
        self.phases = Counter[str]()
        for sizes in zip(self.events.node_counts.tolist(), self.events.edge_counts.tolist(), strict=True):
            self.phases.update(self.plan.phases(*sizes))
        self.declared = Declared(bound=self.phases.total() + SLACK * len(self.events))

    def described(self, scores: Floats) -> Review:
        """All of a review but its outputs. `scores` are the golden model's, of every edge."""
        kernel, whole = self.kernel, self.events.whole
        facts: dict[str, Any] = {"events": len(self.events), "nodes": whole.nodes, "edges": whole.edges}
        saturated = {place: count for place, count in self.saturated.items() if count}
        panels = [
            count_panel("Graph", facts),
            phase_panel(self.phases, _PHASES, "From the plan, for each event alone."),
            Panel("MLPs", ("MLP", "Shape", "Inputs", "Output", "Latency", "LUT a lane (estimate)"), list(self._mlps())),
            *[Panel("Saturation", ("Place", "Values that did not fit"), list(saturated.items()))] * bool(saturated),
        ]
        facts |= {"phases": dict(self.phases), "saturated": saturated}
        notes = [kernel.origin] if kernel.origin else []
        if kernel.precision and whole.edges:
            error, budget = (
                relative_error(scores, kernel.model.real_scores(self.real.whole)),
                kernel.settings.error_budget,
            )
            facts["precision"] = asdict(kernel.precision)
            facts["source_model"] = {"error": error, "error_budget": budget, "within_budget": error <= budget}
            notes.append(
                f"The scores are {error:.2%} from float (the RMS over their standard deviation, their own rounding "
                f"included), {'within' if error <= budget else 'OVER'} the budget of {budget:.2%}."
            )
            notes += ["With no --input, the formats were calibrated on seeded normal values."] * (not kernel.calibrated)
        return Review(None, panels, facts, notes)

    def _mlps(self) -> Iterator[tuple[str, str, str, str, int, int]]:
        for name, part in self.plan.mlps.items():
            mlp = part.mlp
            sizes = [len(layer.op.bias) for layer in mlp.network.layers if isinstance(layer.op, Dense)]
            taken, given = (
                ", ".join(f"{v.size} x {v.format}" for v in vs if v.size) for vs in (mlp.inputs, [mlp.output])
            )
            yield (
                name,
                "-".join(map(str, [mlp.network.input.size, *sizes])),
                taken,
                given,
                part.latency,
                part.resources.lut,
            )
