"""The bench of the connected-components kernel: events to beats, and beats back to labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.components import ScoredGraph
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.registers import configure
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Exactly, Expected, Script, Step
from trigforge.testbenches.tracking.beats import in_beats, lanes_in_use

#: The input beats that are packed at a time.
CHUNK = 1 << 15


def _on_the_wire(plan: ComponentsPlan, scores: Any) -> NDArray[Any]:
    return np.asarray(scores, np.float32).view(np.uint32) if plan.spec.scores is None else np.asarray(scores)


def edge_beats(plan: ComponentsPlan, graph: ScoredGraph) -> Iterator[Beats]:
    """All the edges of `graph`, whatever their scores, in chunks."""
    edges, size = len(graph.scores), CHUNK * plan.lanes
    for start in range(0, max(edges, 1), size):
        (source, target), scores = graph.edge_index[:, start : start + size], graph.scores[start : start + size]
        beats = in_beats(plan.lanes, source=source, target=target, score=_on_the_wire(plan, scores))
        last = beats["last"] * (start + size >= edges)
        yield beats | {"nodes": np.full(len(last), graph.nodes), "last": last}


def label_beats(plan: ComponentsPlan, graph: ScoredGraph) -> Beats:
    status = plan.spec.status(graph)
    labels = np.empty(0, np.int64) if status else plan.spec.labels(graph)
    beats = in_beats(plan.label_lanes, label=labels)
    return beats | {"status": np.full(len(beats["last"]), int(status))}


def event_bound(plan: ComponentsPlan, graph: ScoredGraph) -> int:
    return plan.bound(graph.nodes, len(graph.scores), int(np.count_nonzero(graph.scores > graph.cut)))


def event_steps(plan: ComponentsPlan, graph: ScoredGraph) -> Iterator[Step]:
    """Send one event. The kept edges are checked too, since a wrong cut need not change any label."""
    high, low = plan.spec.kept_edges(graph)
    expect: dict[str, Expected] = {
        "kept": Exactly({"high": high, "low": low}),
        "labels": Exactly(label_beats(plan, graph)),
    }
    chunks = edge_beats(plan, graph)
    yield Step({"edges": next(chunks)}, expect, bound=event_bound(plan, graph))
    yield from (Step({"edges": chunk}) for chunk in chunks)


def components_script(plan: ComponentsPlan, graphs: Sequence[ScoredGraph]) -> Script:
    """The events back to back. Only a change of cut waits for those before it."""

    def steps() -> Iterator[Step]:
        written = None
        for graph in graphs:
            cut = int(_on_the_wire(plan, graph.cut)) % (1 << plan.spec.score_bits)
            if cut != written:
                yield from configure(plan.settings, {"cut": cut})
                written = cut
            yield from event_steps(plan, graph)

    return Script(steps(), "edges", "labels", events=len(graphs))


def overload_script(plan: ComponentsPlan) -> Script:
    """One node too many, and then an edge to a node that is not there. Each must give only its flag."""
    edge, score = np.array([[0], [1]]), np.zeros(1, np.float32 if plan.spec.scores is None else int)
    graphs = ScoredGraph(plan.spec.capacity + 1, edge, score, score[0]), ScoredGraph(1, edge, score, score[0])
    return Script([step for graph in graphs for step in event_steps(plan, graph)], "edges", "labels", len(graphs))


def event_hits(plan: ComponentsPlan, graph: ScoredGraph) -> dict[str, int]:
    (high, low), passing = plan.spec.kept_edges(graph), graph.scores > graph.cut
    shared = [later[1:] == earlier[:-1] for later in (high, low) for earlier in (high, low)]
    return {
        "an event with no node": int(graph.nodes == 0),
        "an event that fills the capacity": int(graph.nodes == plan.spec.capacity),
        "an event that keeps no edge": int(len(high) == 0),
        "a score equal to the cut": int(np.count_nonzero(graph.scores == graph.cut)),
        "a self-loop above the cut": int(np.count_nonzero(passing)) - len(high),
        "the same edge twice in a row": int(np.count_nonzero(shared[0] & shared[3])),
        "two unions in a row on one node": int(np.count_nonzero(np.any(shared, axis=0))),
    }


def received_labels(plan: ComponentsPlan, run: Run) -> Ints:
    """The labels that the Verilog put out, event after event."""
    beats = run.traces["labels"].received()
    return beats["label"][lanes_in_use(beats, plan.label_lanes)]
