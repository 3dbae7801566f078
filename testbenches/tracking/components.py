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

#: The input beats that are packed at a time.
CHUNK = 1 << 15


def _in_lanes(values: NDArray[Any], lanes: int) -> Ints:
    """At least one row of `lanes`, padded with zeros."""
    rows = np.zeros((max(-(-len(values) // lanes), 1), lanes), np.int64)
    rows.reshape(-1)[: len(values)] = values
    return rows


def _framing(count: int, lanes: int, *, ends: bool = True) -> dict[str, Ints]:
    """`used` and `last` for `count` values that fill their beats from the front."""
    left = count - np.arange(0, max(count, 1), lanes)
    return {"used": (1 << np.minimum(left, lanes)) - 1, "last": ((left <= lanes) & ends).astype(np.int64)}


def _on_the_wire(plan: ComponentsPlan, scores: Any) -> NDArray[Any]:
    return np.asarray(scores, np.float32).view(np.uint32) if plan.spec.scores is None else np.asarray(scores)


def edge_beats(plan: ComponentsPlan, graph: ScoredGraph) -> Iterator[Beats]:
    """All the edges of `graph`, whatever their scores, in chunks."""
    edges, size = len(graph.scores), CHUNK * plan.lanes
    for start in range(0, max(edges, 1), size):
        (source, target), scores = graph.edge_index[:, start : start + size], graph.scores[start : start + size]
        fields = {"source": source, "target": target, "score": _on_the_wire(plan, scores)}
        framing = _framing(len(scores), plan.lanes, ends=start + size >= edges)
        nodes = np.full(len(framing["last"]), graph.nodes)
        yield {name: _in_lanes(values, plan.lanes) for name, values in fields.items()} | framing | {"nodes": nodes}


def label_beats(plan: ComponentsPlan, graph: ScoredGraph) -> Beats:
    status = plan.spec.status(graph)
    labels = np.empty(0, np.int64) if status else plan.spec.labels(graph)
    rows = _in_lanes(labels, plan.label_lanes)
    return {"label": rows, "status": np.full(len(rows), int(status))} | _framing(len(labels), plan.label_lanes)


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
    return beats["label"][(beats["used"][:, None] >> np.arange(plan.label_lanes)) & 1 == 1]
