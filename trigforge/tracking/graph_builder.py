"""The catalogue design `graph-builder`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from trigforge.arrays import numbers
from trigforge.golden.formats import Ints
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.graph_builder import GraphBuilder, GraphBuilderPlan
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.nn.host import input_rows
from trigforge.settings import Count, parse_settings
from trigforge.testbenches.nn.bench import CHUNK
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Exactly, Script, Step
from trigforge.testbenches.tracking.beats import one_a_beat
from trigforge.testbenches.tracking.radius import hit_beats
from trigforge.tracking.edge_truth import truth_in
from trigforge.tracking.embedding import UnrolledEmbedding, UnrolledSettings
from trigforge.tracking.event_arrays import check_hits
from trigforge.tracking.radius import Radius, RadiusBench, RadiusSettings

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: The settings that go to the radius kernel as they are.
_SEARCH = ("capacity", "lanes", "axes", "cell_bits", "sort_on", "most_neighbours")
_DEFAULTS = RadiusSettings()


class GraphBuilderSettings(UnrolledSettings, frozen=True, kw_only=True):
    # Their limits are checked by the radius kernel.
    capacity: Count = _DEFAULTS.capacity
    lanes: Count = _DEFAULTS.lanes
    axes: Count = _DEFAULTS.axes
    cell_bits: Annotated[int, Meta(ge=1)] | None = None
    sort_on: str | list[int] | None = None
    most_neighbours: Count | None = None


class HitsToEdges(Kernel):
    settings_type = GraphBuilderSettings

    def __init__(self, settings: GraphBuilderSettings, inputs: Arrays | None) -> None:
        self.embedding = embedding = UnrolledEmbedding(settings, inputs)
        passed = {key: getattr(settings, key) for key in _SEARCH}
        self.search = Radius(parse_settings(RadiusSettings, embedding.search_sizes | passed, "graph-builder"), None)
        self.plan = GraphBuilderPlan(embedding.plan, self.search.plan)

    @staticmethod
    def read(path: Path) -> Arrays:
        return UnrolledEmbedding.read(path)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        search = Radius.configurations().map(lambda drawn: {key: drawn[key] for key in _SEARCH if key in drawn})
        timing = st.fixed_dictionaries({"ii": st.integers(1, 9), "form": st.just("auto"), "radius": st.integers(0, 20)})
        return st.builds(
            lambda *parts: parts[0] | parts[1] | parts[2], UnrolledEmbedding.configurations(), search, timing
        )

    def circuit(self) -> GraphBuilder:
        return GraphBuilder(self.plan)

    def estimate(self) -> Resources:
        return self.embedding.estimate() + self.search.estimate()

    def hosting(self) -> Hosting:
        network, search = self.embedding.hosting(), self.search.hosting()
        steps = [step for step in network.steps if step.startswith("Before")]
        steps += [
            search.steps[0],
            "Send a hit's three codes in each beat, with TLAST on an event's last.",
            search.steps[-1],
        ]
        return Hosting(steps, {**network.constants, **search.constants}, search.registers, [(0, self.embedding.radius)])

    def encode(self, inputs: Arrays) -> tuple[Ints, int]:
        """The hits' codes, and how many values lay outside their format."""
        host, empty = self.embedding.host, not numbers(inputs, "x").size
        rows = np.empty((0, 3)) if empty else input_rows(inputs, host.input_shape)
        check_hits(len(rows), self.plan.search.sorter.capacity)
        return host.encode(rows)

    def embed(self, codes: Ints) -> Ints:
        network = self.embedding.plan.source
        parts = [network.evaluate(piece).values[network.output] for piece in self.embedding.pieces(codes, CHUNK)]
        return np.concatenate(parts) if parts else np.empty((0, self.plan.search.sorter.dimensions), int)

    def predict(self, inputs: Arrays) -> Arrays:
        return self.search.predict({"points": self.embed(self.encode(inputs)[0])})

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self, inputs)

    def through(self, search: Script, codes: Ints) -> Script:
        """A script of the radius kernel, with `codes` sent in place of the points that they become."""
        beats = one_a_beat({"features": codes})

        def steps() -> Iterator[Step]:
            for step in search.steps:
                if points := step.send.get("hits"):
                    # An empty event's one beat goes through the network too.
                    point = points["point"] if len(codes) else self.embed(beats["features"])
                    inner = {"points": Exactly({**points, "point": point})}
                    step = Step({"hits": beats}, {**inner, **step.expect}, step.bound + self.plan.delay(len(codes)))
                yield step

        return replace(search, steps=steps())

    def overload(self) -> Script:
        codes = np.zeros((self.plan.search.sorter.capacity + 1, 3), np.int8)
        (step,) = self.search.overload().steps
        points = hit_beats(self.embed(codes[:1]).repeat(len(codes), axis=0), self.plan.search.sorter.dimensions)
        return self.through(Script([replace(step, send={"hits": points})], "hits", "edges"), codes)

    def _fitted(self, inputs: Arrays) -> Arrays:
        return {"x": inputs["x"][: self.plan.search.sorter.capacity]}

    def workload(self, seed: int) -> Arrays:
        event = self.embedding.workload(seed)
        return event if len(event["x"]) <= self.plan.search.sorter.capacity else self._fitted(event)

    def corners(self) -> Mapping[str, Arrays]:
        ends = self.embedding.corners()["both ends of the format"]["x"]
        full = np.resize(self.embedding.workload(0)["x"], (min(self.plan.search.sorter.capacity, 300), 3))
        cases = {
            "no hits": ends[:0],
            "one hit": ends[:1],
            "two hits again and again": np.tile(ends, (20, 1)),
            "many": full,
        }
        return {name: self._fitted({"x": x}) for name, x in cases.items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return self.embedding.stimuli().map(self._fitted)


class _Bench:
    def __init__(self, kernel: HitsToEdges, inputs: Arrays) -> None:
        self.kernel, self.inputs, (self.codes, self.outside) = kernel, inputs, kernel.encode(inputs)
        self.truth = truth_in(inputs, len(self.codes))
        self.search: RadiusBench = kernel.search.bench({"points": kernel.embed(self.codes)})
        self.declared = Declared(bound=self.search.event.bound + kernel.plan.delay(len(self.codes)))

    def script(self) -> Script:
        return self.kernel.through(self.search.script(), self.codes)

    def hits(self) -> dict[str, int]:
        # Which codes a network can put out is its own affair.
        return {name: count for name, count in self.search.hits().items() if "format" not in name}

    def review(self, run: Run) -> Review:
        embedding = self.kernel.embedding
        review = replace(self.search.review(run), stages={"points": "the embedding", "edges": "the radius search"})
        if self.outside:
            review.notes.append(f"{self.outside:,} features lay outside the input format and were moved into it.")
        if len(self.codes):
            review += embedding.remarks(input_rows(self.inputs, embedding.host.input_shape))
        if self.truth is not None and review.outputs and run.passed:
            edges = review.outputs["edge_index"]
            review += embedding.review_graph(self.inputs, self.truth, self.truth.found_in(edges), edges.shape[1])
        return review
