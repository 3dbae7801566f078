"""The bench of the walkthrough: events to beats, with the tracks to expect."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from trigforge.golden.tracking.components import ScoredGraph
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.golden.tracking.walkthrough import LabelledGraph, Rules, unbranched
from trigforge.hdl_gen.tracking.walkthrough_plan import WalkthroughPlan
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Exactly, Script, Step
from trigforge.testbenches.tracking.beats import joined, one_a_beat
from trigforge.testbenches.tracking.components_graphs import path
from trigforge.testbenches.tracking.track_lists import track_beats


def event_bound(plan: WalkthroughPlan, rules: Rules, graph: LabelledGraph, found: TrackList) -> int:
    return plan.bound(graph.nodes, len(graph.scores), int(np.count_nonzero(graph.scores > rules.cut)), found.steps)


def walkthrough_script(
    plan: WalkthroughPlan, rules: Rules, graphs: Sequence[LabelledGraph], found: Sequence[TrackList]
) -> Script:
    """The events back to back, in one step, so that many small ones cost the engine no more than a large one."""
    labels = joined([one_a_beat({"label": graph.labels}) for graph in graphs])
    edges = joined(
        [one_a_beat({"source": one.edge_index[0], "target": one.edge_index[1], "score": one.scores}) for one in graphs]
    )
    bound = sum(event_bound(plan, rules, *event) for event in zip(graphs, found, strict=True))
    expected = Exactly(joined([track_beats(tracks) for tracks in found]))
    work = Step({"labels": labels, "edges": edges}, {"tracks": expected}, bound)
    return Script([*configure(plan.settings, asdict(rules)), work], "labels", "tracks", len(graphs))


def overload_script(plan: WalkthroughPlan) -> Script:
    """An event past each limit that the design's streams can pass, and then one that is within them all."""
    spec, rules = plan.spec, Rules(0, 0, 0)

    def event(nodes: int, pairs: np.ndarray) -> LabelledGraph:
        return spec.labelled(ScoredGraph(nodes, pairs.T, np.ones(len(pairs), np.int64), 0))

    line, few = path(np.arange(spec.capacity)), min(spec.capacity, spec.longest)
    graphs = [
        LabelledGraph(line[:2].T, np.ones(len(line[:2]), np.int64), np.zeros(spec.capacity + 1, np.int64)),
        LabelledGraph(np.array([[0], [1]]), np.array([0]), np.array([0])),
        LabelledGraph(np.array([[0], [0]]), np.array([1]), np.array([1])),
        event(few, np.resize(line[: few - 1], (spec.edge_capacity + 1, 2))),
    ]
    # A short track, a path that is just too long or that overflows the stack, and a track that is then lost.
    for hits in (spec.longest + 1, spec.longest + 3):
        nodes = min(hits + 6, spec.capacity)
        graphs.append(event(nodes, line[(line[:, 1] < nodes) & ~np.isin(line[:, 1], (3, hits + 3))]))
    graphs.append(event(few, line[: min(few - 1, spec.edge_capacity)]))
    return walkthrough_script(plan, rules, graphs, [spec.tracks(graph, rules) for graph in graphs])


def event_hits(plan: WalkthroughPlan, rules: Rules, graph: LabelledGraph, found: TrackList) -> dict[str, int]:
    low, high, scores = graph.kept_edges(rules.cut)
    plain, track = unbranched(graph.labels, low, high)[low], np.full(graph.nodes, -1)
    track[found.node] = found.track
    inside = (track[low] == track[high]) & (track[low] >= 0)
    order = np.lexsort((high, scores, low))
    twins = (np.diff(low[order]) == 0) & (np.diff(scores[order]) == 0) & (np.diff(high[order]) != 0)
    counts = {
        "an event with no node": graph.nodes == 0,
        "an event that fills the capacity": graph.nodes == plan.spec.capacity,
        "a score equal to a threshold": np.isin(graph.scores, (rules.cut, rules.follow, rules.branch)),
        "a self-loop": graph.edge_index[0] == graph.edge_index[1],
        "the same edge twice in a row": (np.diff(low) == 0) & (np.diff(high) == 0),
        "a faint edge in an unbranched track": inside & plain & (scores <= rules.follow),
        "a weak edge within a walked track": inside & ~plain & (scores > rules.follow) & (scores <= rules.branch),
        "a strong edge from one track into another": (track[low] > track[high])
        & (track[high] >= 0)
        & (scores > rules.branch),
        "two successors with one score": twins & (scores[order][1:] > rules.follow),
    }
    return {name: int(np.count_nonzero(count)) for name, count in counts.items()}
