"""The bench of the interaction network: events to beats, and beats back to scores."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.operations import Vector
from trigforge.golden.tracking.interaction import Graph, Passed
from trigforge.golden.tracking.interaction_events import Events
from trigforge.hdl_gen.tracking.gather_plan import Numbering
from trigforge.hdl_gen.tracking.interaction_plan import InteractionPlan
from trigforge.testbenches.script import Exactly, Expected, Script, Step
from trigforge.testbenches.tracking.beats import in_beats, joined

#: The beats that are packed at a time.
CHUNK = 1 << 16
#: The watchdog counts the cycle of the first beat and that of the last.
SLACK = 2
#: Messages to one node that are this close in one lane meet on their way to the accumulators.
_NEAR = 4


def sending(lanes: int, graph: Graph, expect: Mapping[str, Expected], bound: int) -> Iterator[Step]:
    """The nodes, and then the edges in chunks."""
    yield Step({"nodes": in_beats(lanes, x=graph.x)}, expect, bound=bound + SLACK)
    attributes = {"attr": graph.edge_attr} if graph.edge_attr.shape[1] else {}
    edges = in_beats(lanes, source=graph.edge_index[0], target=graph.edge_index[1], **attributes)
    for start in range(0, len(edges["last"]), CHUNK):
        yield Step({"edges": {name: values[start : start + CHUNK] for name, values in edges.items()}})


def _each_step(lanes: int, steps: Sequence[Ints], rows: slice) -> Exactly:
    return Exactly(joined([in_beats(lanes, value=values[rows]) for values in steps]))


def _scores(plan: InteractionPlan, scores: Ints, status: int) -> Exactly:
    beats = in_beats(plan.lanes, score=scores)
    return Exactly(beats | {"status": np.full(len(beats["last"]), status, np.int8)})


def interaction_script(plan: InteractionPlan, events: Events, passed: Passed) -> Script:
    """The events back to back. Every step's messages and states are checked too, since a short score hides much."""

    def steps() -> Iterator[Step]:
        for graph, nodes, edges in events:
            expect = {
                "messages": _each_step(plan.lanes, passed.messages, edges),
                "states": _each_step(plan.lanes, passed.states, nodes),
                "scores": _scores(plan, passed.scores[edges], 0),
            }
            yield from sending(plan.lanes, graph, expect, plan.cycles(graph.nodes, graph.edges))

    return Script(steps(), "nodes", "scores", events=len(events))


def blank_graph(x: Vector, features: int, nodes: int, edges: int, target: int = 0) -> Graph:
    """Every edge goes from node 0 to `target`."""
    ends = np.repeat([[0], [target]], edges, axis=1)
    return Graph(np.full((nodes, x.size), x.format.hi), ends, np.zeros((edges, features), np.int8))


def overload_script(plan: InteractionPlan) -> Script:
    """A node too many, an edge too many, and an edge to a node that is not there. Each must give only its flag."""
    spec, steps = plan.spec, list[Step]()
    for sizes in ((spec.capacity + 1, 1), (1, spec.edge_capacity + 1), (1, 1, 1)):
        graph = blank_graph(spec.x, spec.edge_attr.size, *sizes)
        flag = _scores(plan, np.zeros(0, np.int8), int(spec.status(graph)))
        steps += sending(plan.lanes, graph, {"scores": flag}, plan.cycles(graph.nodes, graph.edges))
    return Script(steps, "nodes", "scores", events=3)


def graph_hits(nodes: Numbering, events: Events) -> dict[str, int]:
    """The corner cases of any graph network."""
    senders, receivers = events.whole.edge_index
    return {
        "an event with no node": int(np.count_nonzero(events.node_counts == 0)),
        "an event with no edge": int(np.count_nonzero(events.edge_counts == 0)),
        "an event that fills the capacity": int(np.count_nonzero(events.node_counts == nodes.capacity)),
        "a self-loop": int(np.count_nonzero(senders == receivers)),
    }


def interaction_hits(plan: InteractionPlan, events: Events) -> dict[str, int]:
    whole, lanes = events.whole, plan.lanes
    receivers = whole.edge_index[1]
    near = sum(np.count_nonzero(receivers[age * lanes :] == receivers[: -age * lanes]) for age in range(2, _NEAR + 1))
    degrees = np.bincount(receivers, minlength=whole.nodes)
    return graph_hits(plan.nodes, events) | {
        "an event that fills the edge capacity": int(np.count_nonzero(events.edge_counts == plan.spec.edge_capacity)),
        "a node with no message": int(np.count_nonzero(degrees == 0)),
        "a node with the most messages allowed": int(np.count_nonzero(degrees == plan.spec.edge_capacity)),
        "two messages in a row to one node": int(np.count_nonzero(receivers[lanes:] == receivers[:-lanes])),
        "two messages to one node a few beats apart": int(near),
    }
