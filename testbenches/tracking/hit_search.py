"""The hit search's bench: an event and its seeds as beats, and a check of candidates that come in any order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.hit_search import OVER_CAPACITY, HitSearch, SeededEvent, in_order
from trigforge.golden.tracking.track_networks import CODE, PHI
from trigforge.hdl_gen.ports import Channel
from trigforge.hdl_gen.tracking.bucket_occupancy import CLEAR_ROW
from trigforge.hdl_gen.tracking.bucket_sorter import sorting_bound
from trigforge.hdl_gen.tracking.hit_search_plan import HitSearchPlan
from trigforge.testbenches.engine import Words
from trigforge.testbenches.packing import Beats, unpack
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Difference, Script, Step
from trigforge.testbenches.tracking.beats import one_a_beat

_CORNERS = {
    "forks": "a road that forks",
    "misses": "a road that goes on after a miss",
    "passed over": "a window with more hits than a road may take",
    "left": "a road that leaves the detector",
    "lost": "a road that ends at its last miss",
    "full": "a road that reaches the most layers",
    "short": "a road with too few hits",
}


def _turned(rows: Ints, count: Ints, padding: int) -> Ints:
    """The first `count` of each row in reverse, and then `padding`."""
    places = count[:, None] - 1 - np.arange(rows.shape[1])
    return np.where(places >= 0, np.take_along_axis(rows, places % rows.shape[1], axis=1), padding)


def candidate_beats(candidates: Ints) -> Beats:
    count = (candidates >= 0).sum(axis=1)
    return {"rows": _turned(candidates, count, 0), "count": count, **dict.fromkeys(("status", "last"), 0 * count)}


def candidates_in(beats: Beats) -> Ints:
    """As the golden model lists them."""
    return in_order(_turned(beats["rows"], beats["count"], -1)[beats["last"] == 0])


@dataclass(frozen=True)
class AnyOrder:
    """These beats in any order, and then the beat `closing` if there is one."""

    beats: Beats
    closing: Beats | None = None
    schedule: None = None

    @property
    def events(self) -> int:
        return 1 if self.closing else len(next(iter(self.beats.values())))

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        came = unpack(channel, actual)
        if self.closing and complete:
            for name, value in self.closing.items():
                if (came[name][-1] != value).any():
                    return Difference(len(actual) - 1, name, str(value), str(came[name][-1]))
            came = {name: values[:-1] for name, values in came.items()}
        given, wanted = (np.column_stack([beats[name] for name in self.beats]) for beats in (came, self.beats))
        if np.array_equal(in_order(given), in_order(wanted)):
            return None
        owed = Counter(map(tuple, wanted.tolist()))
        for beat, row in enumerate(map(tuple, given.tolist())):
            if not owed[row]:
                return Difference(beat, str(row), "no such beat, or not so often", "surplus")
            owed[row] -= 1
        return Difference(len(actual) - 1, str(next(iter(+owed))), "by this beat", "missing") if complete else None


def _beats(event: SeededEvent) -> dict[str, Beats]:
    points = np.column_stack([event.hits, event.region])
    seeds = {"rows": event.seeds, "hits": event.hits[event.seeds], "region": event.region[event.seeds[:, -1]]}
    return {"hits": one_a_beat({"point": points}), "seeds": one_a_beat(seeds)}


def _closing(status: int) -> Beats:
    return {name: np.array(value) for name, value in {"rows": 0, "count": 0, "status": status, "last": 1}.items()}


class SearchedEvent:
    """One event for the circuit of `plan`: what must come of it, and within how many cycles."""

    def __init__(self, plan: HitSearchPlan, search: HitSearch, event: SeededEvent) -> None:
        self.plan, self.search, self.event, self.growth = plan, search, event, search(event)
        # After a reset every row of the grid is wiped, and after an event those in use are.
        self.bound = plan.bound(event, self.growth, search.reach) + CLEAR_ROW * plan.sorter.rows

    def script(self) -> Script:
        def steps() -> Iterator[Step]:
            growth, registers = self.growth, self.plan.registers
            yield from configure(registers, dict(zip(registers, self.search.reach, strict=True)))
            expect = {
                "windows": AnyOrder({"hit": growth.centres, "region": growth.regions}),
                "candidates": AnyOrder(candidate_beats(growth.candidates), _closing(0)),
            }
            yield Step(_beats(self.event), expect, self.bound)

        return Script(steps(), "hits", "candidates")

    def hits(self) -> dict[str, int]:
        growth, plan = self.growth, self.plan
        across = (abs(growth.centres[:, PHI]) + self.search.reach[0] > CODE.hi) & (growth.inside > 0)
        return {
            "an event with no hit": int(len(self.event.hits) == 0),
            "an event with no seed": int(len(self.event.seeds) == 0),
            "an event that fills the capacity": int(len(self.event.hits) == plan.capacity),
            "more seeds than a batch": int(len(self.event.seeds) > plan.batch),
            "a window across phi = pi with a hit in it": int(np.count_nonzero(across)),
            "a window with more hits than lanes": int(np.count_nonzero(growth.inside > plan.lanes)),
        } | {title: growth.tally[name] for name, title in _CORNERS.items()}


def overload_script(plan: HitSearchPlan) -> Script:
    """One hit more than fits, and some seeds. Whatever the registers hold, only the flag may come of them."""
    count = plan.capacity + 1
    event = SeededEvent(np.zeros((count, 3), np.int8), np.zeros(count, np.int8), np.zeros((5, 3), np.int8))
    flagged = AnyOrder(candidate_beats(np.empty((0, plan.rules.layers), int)), _closing(OVER_CAPACITY))
    bound = sorting_bound(plan.sorter, count, 1) + CLEAR_ROW * plan.sorter.rows + 128
    return Script([Step(_beats(event), {"candidates": flagged}, bound)], "hits", "candidates")
