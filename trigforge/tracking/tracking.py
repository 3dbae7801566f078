"""The catalogue design `tracking`: from an event's hits to its tracks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from trigforge.chain import Chain, ChainSettings, Stages, make_stage
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.kernel import Arrays, Kernel, Review
from trigforge.settings import Count
from trigforge.tracking.components import Components
from trigforge.tracking.edge_filter import EdgeFilter
from trigforge.tracking.embedding import UnrolledEmbedding
from trigforge.tracking.embedding_inputs import features
from trigforge.tracking.event import Event, Rows
from trigforge.tracking.event_arrays import as_event, event_arrays, read_event_arrays
from trigforge.tracking.hits import SAMPLE_EVENT, read_event
from trigforge.tracking.interaction import Interaction
from trigforge.tracking.module_map import ModuleMap, hits_with_modules
from trigforge.tracking.node_inputs import FORMULAS, node_features, outwards
from trigforge.tracking.radius import Radius
from trigforge.tracking.track_report import review_tracks
from trigforge.tracking.walkthrough import Threshold, Walkthrough

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

WEIGHTS = Path(__file__).parent / "weights"
#: The MLPs of the interaction network, by the names of that kernel's settings.
PARTS = ("node_encoder", "edge_encoder", "edge_model", "node_model", "classifier")
SCORE_BITS = 10
#: The hits of the largest events whose edges fit the default capacity. Edges grow with the square of the hits.
_HITS_SERVED = 150_000


class TrackingSettings(ChainSettings, frozen=True, kw_only=True):
    graph: Literal["radius", "module-map"] = "radius"
    #: The most hits in an event, and the most edges that may pass the filter.
    capacity: Count = 163_840
    edge_capacity: Count = 655_360
    filter_cut: Threshold = 0.1
    #: An edge that the interaction network scores no higher is in no track. The default is acorn's.
    cut: Threshold = 0.01
    steps: Count = 6
    min_hits: Count = 3
    #: A folder like the one that the recipe writes, a QONNX file for the embedding, and a module map.
    weights: str | None = None
    embedding: str | None = None
    table: str | None = None
    paths: ClassVar[tuple[str, ...]] = ("weights", "embedding", "table")


class _Embedding(UnrolledEmbedding):
    def decode(self, codes: Ints) -> Arrays:
        """The radius counts in steps of the output, whatever those stand for."""
        return {"y": codes}

    def remarks(self, rows: NDArray[Any]) -> Review:
        """Asking the source model takes longer than the simulation, and the chain is judged by its tracks."""
        return Review(None)


class Tracking(Chain):
    settings_type: ClassVar[type[ChainSettings]] = TrackingSettings

    def __init__(self, settings: TrackingSettings, inputs: Arrays | None) -> None:
        self.settings, self.weights, stages = settings, Path(settings.weights or WEIGHTS), dict[str, Kernel]()
        nodes, scores = {"capacity": settings.capacity}, {"capacity": settings.capacity, "score_bits": SCORE_BITS}
        if settings.graph == "module-map":
            stages["module-map"] = make_stage(ModuleMap, settings, "module-map", table=settings.table, **nodes)
        else:
            stages["embedding"] = embedding = make_stage(_Embedding, settings, "embedding", model=settings.embedding)
            stages["radius"] = make_stage(Radius, settings, "radius", **embedding.search_sizes, **nodes)
        model, edges = str(self.weights / "filter.onnx"), {"edge_capacity": settings.edge_capacity}
        stages["filter"] = make_stage(
            EdgeFilter, settings, "filter", model=model, outward=True, block_ram=True, **scores
        )
        network: dict[str, object] = {part: str(self.weights / f"{part}.onnx") for part in PARTS}
        network |= {"aggregation": "max", "directions": "both", "block_ram": True}
        stages["interaction"] = make_stage(
            Interaction, settings, "interaction", steps=settings.steps, lanes=1, **network, **scores, **edges
        )
        stages["components"] = make_stage(Components, settings, "components", **scores)
        stages["walkthrough"] = make_stage(
            Walkthrough,
            settings,
            "walkthrough",
            min_hits=settings.min_hits,
            edge_capacity=-(-settings.edge_capacity // 4),
            **scores,
        )
        self.stages = stages

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_event_arrays(path)

    def flow(self, inputs: Arrays, run: Stages) -> Arrays:
        event = as_event(inputs)
        event = event.take(outwards(event))
        if (hits := len(event)) > self.settings.capacity:
            edges = round(TrackingSettings().edge_capacity * (hits / _HITS_SERVED) ** 2, -4)
            raise RefusedError(
                f"There are {hits:,} hits, and the capacity is {self.settings.capacity:,}. Set capacity={hits} and "
                f"edge_capacity={max(int(edges), self.settings.edge_capacity)}, or use the design regions."
            )
        if not hits:
            return {"hit_id": event.hit_id, "track_id": np.empty(0, np.int64)}
        tracks = self.piece(self.pieces(event, [np.arange(hits)], run)[0], run)
        return {"hit_id": event.hit_id[tracks["node"]], "track_id": tracks["track"].astype(np.int64) + 1}

    def pieces(self, event: Event, parts: Sequence[Rows], run: Stages) -> list[Arrays]:
        """What `piece` takes, for each part of an event. The module map takes all in one run, and its table once."""
        x = node_features(event)
        if self.settings.graph == "radius":
            embedded = features(event)
            return [{"x": x[rows], "embedded": embedded[rows]} for rows in parts]
        hits, sizes = hits_with_modules(event.take(np.concatenate(parts))), np.array(list(map(len, parts)))
        found = run("module-map", {**hits, "n_hits": sizes})
        pairs = np.split(found["edge_index"], found["n_edges"].cumsum()[:-1], axis=1)
        return [{"x": x[rows], "pairs": each} for rows, each in zip(parts, pairs, strict=True)]

    def piece(self, inputs: Arrays, run: Stages) -> Arrays:
        """The `node` and `track` of hits that are numbered outwards."""
        x, pairs, settings = inputs["x"], inputs.get("pairs"), self.settings
        if pairs is None:
            pairs = run("radius", {"points": run("embedding", {"x": inputs["embedded"]})["y"]})["edge_index"]
        edge_index = run("filter", {"x": x, "edge_index": pairs, "cut": np.array(settings.filter_cut)})["edge_index"]
        scores = run("interaction", {"x": x, "edge_index": edge_index})["scores"]
        graph = {"edge_index": edge_index, "scores": scores, "n_nodes": np.array(len(x)), "cut": np.array(settings.cut)}
        return run("walkthrough", {**graph, "labels": run("components", graph)["labels"]})

    def host_steps(self) -> list[str]:
        return [
            "Number the hits in order of distance from the origin.",
            f"The filter and the interaction network take each hit's {FORMULAS}.",
            f"The filter's cut is {self.settings.filter_cut:g}. It takes the pairs of the stage before it.",
            "The interaction network takes the edges that pass. The components take those with their scores.",
            "The walkthrough takes the components' labels, and the same scored edges.",
            f"The cut of both is {self.settings.cut:g}.",
        ]

    def assess(self, inputs: Arrays, outputs: Arrays) -> Review:
        return review_tracks(inputs, outputs)

    def workload(self, seed: int) -> Arrays:
        return self.read(SAMPLE_EVENT)

    def corners(self) -> Mapping[str, Arrays]:
        event = read_event(SAMPLE_EVENT)
        twice = event.take(np.arange(40).repeat(2))
        return {
            "one hit": event_arrays(event.take(np.arange(1))),
            "each hit twice": {**event_arrays(twice), "hit_id": np.arange(80)},
            "outside the detector": {**event_arrays(twice), "hit_id": np.arange(80), "z": 4000 * np.sign(twice.z)},
        }

    def stimuli(self) -> SearchStrategy[Arrays]:
        """Wedges of the small event."""
        from hypothesis import strategies as st

        event = read_event(SAMPLE_EVENT)

        def wedge(middle: float, hits: int) -> Arrays:
            return event_arrays(event.take(np.argsort(abs(event.phi - middle))[:hits]))

        return st.builds(wedge, st.floats(-3, 3), st.integers(1, 200))
