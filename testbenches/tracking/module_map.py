"""The module map's bench: a table and events as beats. Edges may come in any order."""

from collections.abc import Iterator, Sequence

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import REACH_BITS, Connections, separations
from trigforge.golden.tracking.polar import TURN, polar
from trigforge.golden.tracking.radius import OVER_CAPACITY, Edges
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.script import Script, Step
from trigforge.testbenches.tracking.polar import position_beats, position_hits
from trigforge.testbenches.tracking.radius import SameEdges

#: Corner cases of pairs are counted among this many of an event's edges.
_EDGES_LOOKED_AT = 1 << 12


def table_beats(table: Connections) -> Beats:
    heads = np.searchsorted(table.pairs[0], np.arange(table.modules))
    fields = {"module": table.pairs[1], "slope": table.slope, "reach": table.reach, "head": np.zeros(len(table), int)}
    beats = {name: np.insert(values, heads, int(name == "head")) for name, values in fields.items()}
    return beats | {"last": np.arange(len(beats["head"])) == len(beats["head"]) - 1}


class MappedEvent:
    """One event for the circuit of `plan`: what must come of it, and within how many cycles."""

    def __init__(self, plan: ModuleMapPlan, table: Connections, codes: Ints, module: Ints) -> None:
        self.plan, self.table, self.codes, self.module = plan, table, codes, module
        fits = len(module) <= plan.capacity and table.modules <= plan.modules and len(table) <= plan.connections
        flagged = Edges(len(module), np.empty(0, np.int64), status=OVER_CAPACITY)
        self.expected = SameEdges(table(codes, module) if fits else flagged)
        # After a reset, the sorter wipes its rows before it takes a hit.
        self.bound = plan.bound(table, module) + plan.sorter.rows

    def hits(self) -> dict[str, int]:
        plan, table, edges = self.plan, self.table, self.expected.edges
        ends = Edges(edges.points, edges.keys[:_EDGES_LOOKED_AT]).edge_index
        one, other = (np.stack([*polar(x, y), z]) for x, y, z in self.codes[:, ends].swapaxes(0, 1))
        span, bend, offset = separations(one, other)
        counts, row = table.occupancies(self.module)[table.pairs], table.rows_of(self.module[ends])
        hits = position_hits(self.codes, plan.capacity)
        hits["a hit on no module"] = int((self.module >= table.modules).sum())
        if min(plan.modules, plan.capacity) > 1:
            hits |= {
                "a connection with an empty module": int((counts.min(axis=0) == 0).sum()),
                "a pair that a cut turns down": edges.cut,
                "a pair exactly on the cut in phi": int((bend == table.slope[row] * span).sum()),
                "a pair exactly on the cut in z0": int((offset == (table.reach[row] << REACH_BITS) * span).sum()),
                "a pair on both sides of phi's wrap": int((abs(one[1] - other[1]) > TURN // 2).sum()),
            }
            if plan.capacity > plan.lanes + 1:
                hits["a module with more hits than lanes"] = int(((counts[0] > 0) & (counts[1] > plan.lanes)).sum())
        return hits


def map_script(plan: ModuleMapPlan, events: Sequence[MappedEvent]) -> Script:
    """The events back to back. Only a change of table waits for those before it."""

    def steps() -> Iterator[Step]:
        loaded = None
        for event in events:
            if event.table is not loaded:
                words = table_beats(loaded := event.table)
                yield from (Step(barrier=True, bound=1), Step({"table": words}, bound=len(words["last"]) + 1))
            beats = position_beats(event.codes, module=event.module)
            yield Step({"hits": beats}, {"edges": event.expected}, bound=event.bound + plan.clearing)

    return Script(steps(), "hits", "edges", events=len(events))


def overload_script(plan: ModuleMapPlan) -> Script:
    """One hit more than fits. Whatever the table holds, only a last beat with the flag may come of it."""
    nothing, module = np.empty(0, np.int64), np.zeros(plan.capacity + 1, np.int64)
    event = MappedEvent(plan, Connections(1, nothing.reshape(2, 0), nothing, nothing), np.tile(module, (3, 1)), module)
    return map_script(plan, [event])
