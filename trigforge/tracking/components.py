"""The catalogue design `components`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.arrays import read_arrays
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.components import MAX_CAPACITY, ComponentsSpec
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.components import ConnectedComponents
from trigforge.hdl_gen.tracking.components_plan import LABEL_LANES, MAX_LANES, ComponentsPlan
from trigforge.hdl_gen.tracking.estimates import components_resources
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.report.panels import Panel, Share
from trigforge.settings import Count, Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.components import (
    components_script,
    event_bound,
    event_hits,
    overload_script,
    received_labels,
)
from trigforge.testbenches.tracking.components_graphs import back_to_back, corner_graphs, graph_strategy, tracks
from trigforge.tracking.components_inputs import Events, read_events
from trigforge.tracking.panels import count_panel, phase_panel

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class ComponentsSettings(Settings, frozen=True, kw_only=True):
    #: The most nodes in an event.
    capacity: Annotated[int, Meta(ge=1, le=MAX_CAPACITY)] = 327_680
    #: Edges in an input beat. By default, as many as fit in 512 bits.
    lanes: Annotated[int, Meta(ge=1, le=MAX_LANES)] | None = None
    label_lanes: Count = ComponentsPlan.label_lanes
    queue: Annotated[int, Meta(ge=2, le=1 << 20)] = ComponentsPlan.queue
    #: Scores from 0 to 1 enter as unsigned integers of this width. By default they are float32.
    score_bits: Annotated[int, Meta(ge=1, le=32)] | None = None
    #: Replaces the input's cut. It is written at run time and does not change the Verilog.
    cut: float | None = None


class Components(Kernel):
    """Connected components of the edges whose score is above a cut."""

    settings_type: ClassVar[type[Settings]] = ComponentsSettings

    def __init__(self, settings: ComponentsSettings, inputs: Arrays | None) -> None:
        scores = None if settings.score_bits is None else Format.of_bits(settings.score_bits, signed=False)
        self.spec, self.cut = ComponentsSpec(settings.capacity, scores), settings.cut
        narrowest = ComponentsPlan(self.spec, 1, settings.label_lanes, settings.queue)
        self.plan = replace(narrowest, lanes=settings.lanes or narrowest.widest_lanes)

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "edge_index")

    def circuit(self) -> ConnectedComponents:
        return ConnectedComponents(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                "capacity": st.integers(1, 600),
                "lanes": st.integers(1, MAX_LANES),
                "label_lanes": st.sampled_from(LABEL_LANES),
                "queue": st.integers(2, 40),
                "score_bits": st.none() | st.integers(1, 32),
            }
        )

    def overload(self) -> Script:
        return overload_script(self.plan)

    def estimate(self) -> Resources:
        return components_resources(self.plan)

    def hosting(self) -> Hosting:
        scores = "float32" if self.spec.scores is None else f"fractions of {self.spec.score_bits} bits"
        steps = [
            f"Write the cut only between events. It and the scores are {scores}.",
            "Send an event's edges with its number of nodes in every beat, and TLAST on the last.",
            "Each node's label comes in order, with the event's status in every beat.",
        ]
        return Hosting(steps, {"capacity": self.spec.capacity}, self.plan.settings)

    def predict(self, inputs: Arrays) -> Arrays:
        labels = [self.spec.labels(graph) for graph in read_events(self.spec, inputs, self.cut).graphs]
        return {"labels": labels[0] if len(labels) == 1 else np.concatenate(labels)}

    def bench(self, inputs: Arrays) -> ComponentsBench:
        return ComponentsBench(self.plan, read_events(self.spec, inputs, self.cut))

    def workload(self, seed: int) -> Arrays:
        """Three made-up regions of the detector, each with ten edges a node, of which 0.6% pass."""
        sizes = [min(nodes, self.spec.capacity) for nodes in (4000, 3300, 3700)]
        return back_to_back([tracks(n, 10 * n, n // 16, n * 6 // 100, 3 * seed + k) for k, n in enumerate(sizes)])

    def corners(self) -> dict[str, Arrays]:
        return dict(corner_graphs(self.spec.capacity, floats=self.spec.scores is None))

    def stimuli(self) -> SearchStrategy[Arrays]:
        return graph_strategy(self.spec.capacity, floats=self.spec.scores is None)


class ComponentsBench:
    def __init__(self, plan: ComponentsPlan, events: Events) -> None:
        self.plan, self.events = plan, events
        self.declared = Declared(bound=sum(event_bound(plan, graph) for graph in events.graphs))

    def hits(self) -> Counter[str]:
        hits = Counter[str]()
        for graph in self.events.graphs:
            hits.update(event_hits(self.plan, graph))
        return hits

    def script(self) -> Script:
        return components_script(self.plan, self.events.graphs)

    def review(self, run: Run) -> Review:
        graphs = self.events.graphs
        labels = received_labels(self.plan, run)
        nodes, edges = sum(graph.nodes for graph in graphs), len(self.events.scores)
        if run.cycles is None or run.traces["labels"].events != len(graphs) or len(labels) != nodes:
            return Review(None, notes=self._notes(), stages=_STAGES)

        facts: dict[str, Any] = {
            "events": len(graphs),
            "nodes": nodes,
            "edges": edges,
            "kept_edges": sum(len(self.plan.spec.kept_edges(graph)[0]) for graph in graphs),
            **(self._component_sizes(labels) if run.passed else {}),
        }
        panels = [count_panel("Graph", facts)]
        if phases := _phases(run, run.cycles):
            caption = "What the union-find did on each cycle. Edges are cut and queued meanwhile."
            panels.append(phase_panel(phases, _PHASES, caption))
        lanes = {"edges": (self.plan.lanes, edges), "labels": (self.plan.label_lanes, nodes)}
        use = {name: count / (width * max(run.traces[name].beats, 1)) for name, (width, count) in lanes.items()}
        streams = [(name, width, run.traces[name].beats, Share(use[name])) for name, (width, _) in lanes.items()]
        panels.append(Panel("Lane use", ("Stream", "Lanes", "Beats", "Lanes in use"), streams))
        facts |= {"phases": phases, "lane_use": use}
        return Review({"labels": labels}, panels, facts, self._notes(), stages=_STAGES)

    def _component_sizes(self, labels: Ints) -> dict[str, int]:
        counts = np.array([graph.nodes for graph in self.events.graphs])
        sizes = np.bincount(labels + np.repeat(np.cumsum(counts) - counts, counts))
        return {
            "components": int(np.count_nonzero(sizes)),
            "isolated_nodes": int(np.count_nonzero(sizes == 1)),
            "largest_component": int(sizes.max(initial=0)),
        }

    def _notes(self) -> list[str]:
        notes, scores = [], self.events.scores
        if changed := self.events.changed_by_rounding:
            form = "float32" if self.plan.spec.scores is None else f"{self.plan.spec.score_bits} bits"
            notes.append(f"Rounding the scores and the cut to {form} moved {changed:,} of the edges across the cut.")
        if scores.size and not 0 <= scores.min() <= scores.max() <= 1:
            notes.append("Some scores are outside 0 to 1. If they are logits, the cut must be a logit too.")
        return notes


_STAGES = {"kept": "the edge cut", "labels": "the union-find or the labeller"}
_PHASES = {
    "merge": "Merging kept edges",
    "wait": "Waiting for kept edges, and pipeline delays",
    "drain": "Draining labels",
}


def _phases(run: Run, cycles: int) -> dict[str, int] | None:
    """None for Verilog from elsewhere that does not have our probes."""
    if not {"merge_steps", "labelling"} <= run.traces.keys():
        return None
    merge, labelling = run.traces["merge_steps"].beats, run.traces["labelling"]
    drain = labelling.beats + labelling.stalled
    return {"merge": merge, "wait": cycles - merge - drain, "drain": drain}
