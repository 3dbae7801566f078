"""The catalogue design `walkthrough`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.arrays import read_arrays
from trigforge.golden.formats import Format
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.golden.tracking.walkthrough import FEWEST_HITS, MAX_CAPACITY, MAX_EDGES, MAX_LONGEST, WalkthroughSpec
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.walkthrough import TrackBuilder
from trigforge.hdl_gen.tracking.walkthrough_plan import WalkthroughPlan
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.report.panels import Panel, Plot
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.track_lists import received_tracks
from trigforge.testbenches.tracking.walkthrough import event_bound, event_hits, overload_script, walkthrough_script
from trigforge.testbenches.tracking.walkthrough_graphs import corner_graphs, graph_strategy, scored_tracks, within
from trigforge.tracking.panels import count_panel, length_plot, phase_panel
from trigforge.tracking.walkthrough_inputs import DEFAULTS, Walks, read_walks

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Threshold = Annotated[float, Meta(ge=0, le=1)]


class WalkthroughSettings(Settings, frozen=True, kw_only=True):
    #: The most nodes, and the most edges above the cut, in an event.
    capacity: Annotated[int, Meta(ge=1, le=MAX_CAPACITY)] = 163_840
    edge_capacity: Annotated[int, Meta(ge=1, le=MAX_EDGES)] = 131_072
    #: The most hits in a path.
    longest: Annotated[int, Meta(ge=FEWEST_HITS, le=MAX_LONGEST)] = 4096
    #: Scores from 0 to 1 enter as unsigned integers of this width.
    score_bits: Annotated[int, Meta(ge=1, le=32)] = 16
    #: These replace the input's, or else `DEFAULTS`. They are written at run time and do not change the Verilog.
    cut: Threshold | None = None
    follow: Threshold | None = None
    branch: Threshold | None = None
    min_hits: Annotated[int, Meta(ge=FEWEST_HITS)] | None = None


class Walkthrough(Kernel):
    """Tracks from scored edges and their connected components."""

    settings_type: ClassVar[type[Settings]] = WalkthroughSettings

    def __init__(self, settings: WalkthroughSettings, inputs: Arrays | None) -> None:
        scores = Format.of_bits(settings.score_bits, signed=False)
        self.spec = WalkthroughSpec(settings.capacity, settings.edge_capacity, settings.longest, scores)
        self.plan = WalkthroughPlan(self.spec)
        self.chosen = {name: getattr(settings, name) for name in DEFAULTS}

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "edge_index")

    def circuit(self) -> TrackBuilder:
        return TrackBuilder(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                "capacity": st.integers(1, 600),
                "edge_capacity": st.integers(1, 600),
                "longest": st.integers(FEWEST_HITS, 100),
                "score_bits": st.integers(1, 32),
            }
        )

    def overload(self) -> Script:
        return overload_script(self.plan)

    def estimate(self) -> Resources:
        return self.plan.estimate()

    def hosting(self) -> Hosting:
        steps = [
            f"Write the registers only between events. Thresholds and scores are fractions of {self.spec.score_bits} "
            "bits.",
            "Number the nodes outwards, and label their components with the same cut.",
            "Send each node's label in order and then the edges, with TLAST on the last of each.",
            "Each track's hits come in order. A beat of its own closes the event and has its status.",
        ]
        limits = {name: getattr(self.spec, name) for name in ("capacity", "edge_capacity", "longest")}
        return Hosting(steps, limits, self.plan.settings)

    def predict(self, inputs: Arrays) -> Arrays:
        walks = read_walks(self.spec, inputs, self.chosen)
        return walks.outputs(walks.found)

    def bench(self, inputs: Arrays) -> WalkthroughBench:
        return WalkthroughBench(self.plan, read_walks(self.spec, inputs, self.chosen))

    def workload(self, seed: int) -> Arrays:
        """A made-up region of the detector, a hundredth of an event."""
        nodes = min(self.spec.capacity, 1300)
        return within(self.spec, scored_tracks(nodes, 2 * nodes, nodes // 30 + 1, nodes // 2, seed))

    def corners(self) -> dict[str, Arrays]:
        return dict(corner_graphs(self.spec))

    def stimuli(self) -> SearchStrategy[Arrays]:
        return graph_strategy(self.spec)


class WalkthroughBench:
    def __init__(self, plan: WalkthroughPlan, walks: Walks) -> None:
        self.plan, self.walks = plan, walks
        self.events = list(zip(walks.graphs, walks.found, strict=True))
        self.declared = Declared(bound=sum(event_bound(plan, walks.rules, *event) for event in self.events))

    def hits(self) -> Counter[str]:
        hits = Counter[str]()
        for event in self.events:
            hits.update(event_hits(self.plan, self.walks.rules, *event))
        return hits

    def script(self) -> Script:
        return walkthrough_script(self.plan, self.walks.rules, self.walks.graphs, self.walks.found)

    def review(self, run: Run) -> Review:
        walks, found = self.walks, received_tracks(run.traces["tracks"])
        if run.cycles is None or not self._whole(found):
            return Review(None, notes=walks.notes)
        lengths = np.concatenate([np.bincount(tracks.track) for tracks in found])
        facts: dict[str, Any] = {
            "events": len(found),
            "nodes": sum(graph.nodes for graph in walks.graphs),
            "edges": sum(len(graph.scores) for graph in walks.graphs),
            "kept_edges": sum(len(graph.kept_edges(walks.rules.cut)[0]) for graph in walks.graphs),
            "tracks": len(lengths),
            "hits_in_tracks": int(lengths.sum()),
        }
        panels: list[Panel | Plot] = [count_panel("Graph and tracks", facts), *length_plot({"Tracks": lengths})]
        if phases := _phases(run, run.cycles):
            panels.append(phase_panel(phases, _PHASES))
        return Review(walks.outputs(found), panels, facts | {"phases": phases}, walks.notes)

    def _whole(self, found: Sequence[TrackList]) -> bool:
        """Faulty Verilog may leave out events, or name nodes that are not there."""
        pairs = zip(found, self.walks.graphs, strict=False)
        return len(found) == len(self.events) and all(one.node.max(initial=-1) < graph.nodes for one, graph in pairs)


_PHASES = {
    "load": "Taking in labels and edges",
    "search": "Searching for longest paths",
    "take": "Marking their hits and putting them out",
    "scan": "Scanning for starts, and waiting",
}


def _phases(run: Run, cycles: int) -> dict[str, int] | None:
    """None for Verilog from elsewhere that does not have our probes."""
    if not {"searching", "taking"} <= run.traces.keys():
        return None
    beats = {name: trace.beats for name, trace in run.traces.items()}
    busy = {"load": beats["labels"] + beats["edges"], "search": beats["searching"], "take": beats["taking"]}
    return busy | {"scan": cycles - sum(busy.values())}
