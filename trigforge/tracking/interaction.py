"""The catalogue design `interaction`."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from msgspec import Meta

from trigforge.devices import DeviceName
from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.interaction import Aggregation, InteractionSpec, Passed, Scheme
from trigforge.golden.tracking.interaction_events import Events
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.tracking.interaction import InteractionNetwork
from trigforge.hdl_gen.tracking.interaction_plan import InteractionPlan
from trigforge.kernel import Arrays, Hosting, Review
from trigforge.settings import Clock, Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.beats import lanes_in_use
from trigforge.testbenches.tracking.interaction import interaction_hits, interaction_script, overload_script
from trigforge.tracking import interaction_seeded
from trigforge.tracking.interaction_calibration import Capacity, GraphModel, GraphSettings
from trigforge.tracking.interaction_kernel import GraphBench, GraphKernel
from trigforge.tracking.interaction_models import Model, open_mlp
from trigforge.tracking.interaction_wiring import node_features, wire

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

ENCODERS, CORE = ("node_encoder", "edge_encoder"), ("edge_model", "node_model", "classifier")
WEIGHTS = Path(__file__).parent / "weights"
MAX_STEPS = 256
#: The features of a node and of an edge in the shipped network and in the random ones.
NODE_FEATURES, EDGE_FEATURES = 3, 4


class InteractionSettings(GraphSettings, frozen=True, kw_only=True):
    clock_mhz: Clock = 200.0
    device: DeviceName = "vu9p"
    node_encoder: str | None = None
    edge_encoder: str | None = None
    edge_model: str | None = None
    node_model: str | None = None
    classifier: str | None = None
    #: What the edge encoder takes: `edge_attr`, or the features of the edge's two ends. By default the ends, if it has
    #: just the inputs for them and the design is not loaded with an `edge_attr`.
    edge_input: Literal["edge_attr", "ends"] | None = None
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 1
    aggregation: Aggregation = "sum"
    directions: Literal["in", "both"] = "in"
    #: The most nodes and the most edges in an event.
    capacity: Capacity = 2048
    edge_capacity: Capacity = 4096
    #: Seeded random weights with one hidden layer of this width, and with encoders if `edge_input` is set.
    random_width: Annotated[int, Meta(ge=1, le=256)] | None = None
    paths: ClassVar[tuple[str, ...]] = (*ENCODERS, *CORE)


def _models(settings: InteractionSettings) -> tuple[dict[str, Model], str | None]:
    """The MLPs, and what to say of them if they are not the user's."""
    files = {role: Path(path) for role in settings.paths if (path := getattr(settings, role)) is not None}
    if files and settings.random_width:
        raise RefusedError("random_width makes its own MLPs, so it cannot be set together with model files.")
    if files and (missing := [role for role in CORE if role not in files]):
        raise RefusedError(f"An interaction network needs {', '.join(CORE)}. Set {' and '.join(missing)} too.")
    if width := settings.random_width:
        h, e = (2, 3) if settings.edge_input else (NODE_FEATURES, EDGE_FEATURES)
        first_e = 2 * NODE_FEATURES if settings.edge_input == "ends" else EDGE_FEATURES
        ends = [(NODE_FEATURES, h), (first_e, e), (2 * h + e, e), (h + e * (1 + (settings.directions == "both")), h)]
        shapes = list(zip(settings.paths, [*ends, (2 * h + e, 1)], strict=True))[0 if settings.edge_input else 2 :]
        seeded = interaction_seeded.seeded_mlp
        return {role: seeded([a, width, b], k) for k, (role, (a, b)) in enumerate(shapes)}, interaction_seeded.NOTE
    note = None
    if not files:
        if settings.directions != "in":
            raise RefusedError("The shipped network has directions=in. Name your own MLPs, or set random_width.")
        files = {role: WEIGHTS / f"interaction-{role.replace('_', '-')}.onnx" for role in CORE}
        note = "The weights were trained on our own simulation, for one step with a sum."
    return {role: open_mlp(role, path, scores=role == "classifier") for role, path in files.items()}, note


class Interaction(GraphKernel):
    """Message passing on a graph, which ends with a score for each edge."""

    settings_type: ClassVar[type[Settings]] = InteractionSettings

    def __init__(self, settings: InteractionSettings, inputs: Arrays | None) -> None:
        models, self.origin = _models(settings)
        sizes, both = {role: model.sizes for role, model in models.items()}, settings.directions == "both"
        edge_input = settings.edge_input
        if "edge_encoder" in models and not edge_input:
            fits_ends = sizes["edge_encoder"][0] == 2 * node_features(sizes, both=both)
            edge_input = "ends" if fits_ends and "edge_attr" not in (inputs or {}) else "edge_attr"
        elif "edge_encoder" not in models and edge_input == "ends":
            raise RefusedError("edge_input=ends needs an edge_encoder.")
        self.guessed_ends = edge_input == "ends" and not settings.edge_input
        encoder = edge_input if "edge_encoder" in models else None
        scheme = Scheme(settings.steps, settings.aggregation, both, "node_encoder" in models, encoder)
        model = GraphModel(
            models,
            wire(scheme, sizes, settings.edge_capacity),
            lambda apply, graph: scheme.run(apply, graph).scores,
            tied=("edge_model", "classifier") if scheme.steps > 1 else (),
        )
        super().__init__(settings, inputs, model, (settings.capacity, settings.edge_capacity))
        self.spec = InteractionSpec(scheme, self.linked.mlps, settings.capacity, settings.edge_capacity)
        lanes = settings.lanes or (1 if settings.edge_model or settings.random_width else 16)
        self.plan = InteractionPlan(self.spec, lanes, path_budget(settings.clock_mhz), settings.ii, settings.block_ram)

    def circuit(self) -> InteractionNetwork:
        return InteractionNetwork(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                **cls.drawn_settings(),
                "edge_input": st.sampled_from([None, "edge_attr", "ends"]),
                "steps": st.integers(1, 4),
                "aggregation": st.sampled_from(["sum", "mean", "max"]),
                "directions": st.sampled_from(["in", "both"]),
                "edge_capacity": st.integers(1, 200),
            }
        )

    def overload(self) -> Script:
        return overload_script(self.plan)

    def hosting(self) -> Hosting:
        steps, constants = self.host_part()
        steps += [
            "Send its edges in the same way, in any order. `source` is the sender and `target` the receiver.",
            f"Each edge's score comes in its own lane. Divide it by {self.spec.scores.hi}.",
            "An event with a status gives one empty beat: 1 is too many nodes, 2 a bad index, and 4 too many edges.",
        ]
        return Hosting(steps, constants | {"edge_capacity": self.spec.edge_capacity})

    def predict(self, inputs: Arrays) -> Arrays:
        return {"scores": self.spec.run(self.in_codes(self.events(inputs))[0].whole).scores / self.spec.scores.hi}

    def bench(self, inputs: Arrays) -> InteractionBench:
        return InteractionBench(self, inputs)

    def events(self, inputs: Arrays) -> Events:
        if self.guessed_ends and "edge_attr" in inputs and inputs["edge_attr"].size:
            raise RefusedError(
                "The input has edge_attr, but by its size the edge_encoder was taken to read the edge's two ends. "
                "Set edge_input to edge_attr or to ends."
            )
        return super().events(inputs)


class InteractionBench(GraphBench):
    @cached_property
    def passed(self) -> Passed:
        return self.plan.spec.run(self.events.whole, self.saturated)

    def script(self) -> Script:
        return interaction_script(self.plan, self.events, self.passed)

    def hits(self) -> Mapping[str, int]:
        return interaction_hits(self.plan, self.events)

    def review(self, run: Run) -> Review:
        trace, top = run.traces["scores"], self.plan.spec.scores.hi
        beats = trace.received()
        scores = beats["score"][lanes_in_use(beats, self.plan.lanes)] / top
        complete = trace.events == len(self.events) and len(scores) == self.events.whole.edges
        return Review({"scores": scores} if complete else None, stages=_STAGES) + self.described(
            self.passed.scores / top
        )


_STAGES = {
    "states": "the node model, or the scatter or an MLP before it",
    "messages": "the edge model, or the gather before it",
    "scores": "the classifier",
}
