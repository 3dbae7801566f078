"""The bench of the edge filter: events to beats, and the beats that must come of them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_events import Events
from trigforge.hdl_gen.tracking.edge_filter import EdgeFilterPlan
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Exactly, Script, Step
from trigforge.testbenches.tracking.beats import in_beats
from trigforge.testbenches.tracking.interaction import blank_graph, sending


def _event_steps(plan: EdgeFilterPlan, graph: Graph, scores: Ints, passing: NDArray[np.bool_]) -> Iterator[Step]:
    source, target = plan.spec.ends(graph.edge_index) * passing
    beats = in_beats(plan.lanes, source=source, target=target, score=scores * passing, passing=passing)
    beats |= {"used": beats.pop("passing") @ (1 << np.arange(plan.lanes))}
    beats |= {"status": beats["last"] * int(plan.spec.status(graph))}
    wanted = (beats["used"] | beats["last"]) != 0
    expected = Exactly({name: values[wanted] for name, values in beats.items()})
    return sending(plan.lanes, graph, {"passed": expected}, plan.cycles(graph.nodes, graph.edges))


def filter_script(plan: EdgeFilterPlan, events: Events, scores: Ints, threshold: int) -> Script:
    def steps() -> Iterator[Step]:
        yield from configure(plan.settings, {"threshold": threshold})
        for graph, _, edges in events:
            yield from _event_steps(plan, graph, scores[edges], scores[edges] >= threshold)

    return Script(steps(), "nodes", "passed", events=len(events))


def overload_script(plan: EdgeFilterPlan) -> Script:
    """One node too many, and then an edge to a node that is not there. Each must give only its flag."""
    graphs = [blank_graph(plan.spec.x, 0, *sizes) for sizes in ((plan.spec.capacity + 1, 1), (1, 1, 1))]
    steps = [step for graph in graphs for step in _event_steps(plan, graph, np.zeros(1, int), np.zeros(1, bool))]
    return Script(steps, "nodes", "passed", events=len(graphs))
