"""Times the token model of a network on images, which may have millions of events, and sizes its FIFOs.

A stage's own events mostly form one chain, each after the one before, and a running maximum times a whole chain at
once. So a sweep goes stage by stage, and only what is no chain, such as a fork, goes event by event.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from trigforge.hdl_gen.nn.timetable import Cycles, Frames, Timetable, ranked
from trigforge.hdl_gen.tokens import Beats, Events, TokenModel

#: Earlier than any event, and far enough from the end of 64 bits to be added up along a chain.
_LONG_AGO = -(1 << 36)

#: Events, their causes and the delays between.
_Rules = tuple[Events, Events, Cycles]


@dataclass(frozen=True)
class _Block:
    """Events that wait for each other, in an order in which each comes after its causes."""

    events: Events
    #: From each event to the next, or so far back that it binds nothing.
    gaps: Cycles
    #: The other rules among them, by their places in `events`, and those from the events of earlier blocks.
    inner: _Rules
    outer: _Rules

    def settle(self, times: Cycles, backwards: bool) -> None:
        """With time running `backwards`, effects are causes."""
        way = -1 if backwards else 1
        (effects, causes), delays = self.inner[:2][::way], self.inner[2]
        along = np.append(0, self.gaps[::way].cumsum())
        own = (np.maximum.accumulate(times[self.events][::way] - along) + along)[::way]
        if (own[causes] + delays > own[effects]).any():
            places = np.flatnonzero(self.gaps > _LONG_AGO)
            chain = (*(places + 1, places)[::way], self.gaps[places])
            rules = [np.concatenate(pair) for pair in zip((effects, causes, delays), chain, strict=True)]
            order, slow = (way * rules[1]).argsort(kind="stable"), own.tolist()
            for effect, cause, delay in zip(*(column[order].tolist() for column in rules), strict=True):
                if (due := slow[cause] + delay) > slow[effect]:
                    slow[effect] = due
            own = np.array(slow)
        times[self.events] = own


def _blocks(count: int, edges: Events, rules: _Rules) -> list[_Block]:
    """`edges` are where the runs of events begin that were made together."""
    effects, causes, delays = rules
    runs = np.repeat(np.arange(len(edges), dtype=np.int32), np.diff(edges, append=count))
    pairs = np.flatnonzero(np.bincount(runs[effects].astype(np.int64) * len(edges) + runs[causes]))
    blocks = ranked(len(edges), *np.divmod(pairs, len(edges))).astype(np.min_scalar_type(len(edges)))[runs]
    homes, inside = blocks[effects], blocks[effects] == blocks[causes]
    by_block, by_home = blocks.argsort(kind="stable"), homes.argsort(kind="stable")
    members = np.split(by_block, np.bincount(blocks).cumsum()[:-1])
    numbers = np.split(by_home, np.bincount(homes, minlength=len(members)).cumsum()[:-1])
    places, found = np.zeros(count, np.int64), []
    for events, own in zip(members, numbers, strict=True):
        inner, outer = own[inside[own]], own[~inside[own]]
        places[events] = np.arange(len(events))
        ranks = ranked(len(events), places[effects[inner]], places[causes[inner]])
        assert ranks.max() == len(events) - 1, "With FIFOs of no limit and no recurrence, nothing waits in a circle"
        ordered = np.empty_like(events)
        places[events], ordered[ranks] = ranks, events
        to, of, waits = places[effects[inner]], places[causes[inner]], delays[inner]
        gaps, next_one = np.full(len(events) - 1, _LONG_AGO), to == of + 1
        np.maximum.at(gaps, of[next_one], waits[next_one])
        # A rule that the chain keeps anyway need never be looked at.
        along = np.append(0, gaps.cumsum())
        left = along[to] - along[of] < waits
        found.append(
            _Block(ordered, gaps, (to[left], of[left], waits[left]), (effects[outer], causes[outer], delays[outer]))
        )
    return found


class Sweeps(Frames):
    """It times a model with no recurrence, whose queues have no limit."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        super().__init__(model, source, sink)
        ends = [end for effects, _, _ in model.rules if len(effects) for end in (effects.min(), effects.max() + 1)]
        edges = np.unique([0, *(end for end in ends if end < model.count)])
        self._blocks = _blocks(model.count, edges, (self.within.effects, self.within.causes, self.within.delays))
        self._first = self._swept(np.zeros(model.count, np.int64))

    def _swept(self, times: Cycles, backwards: bool = False) -> Cycles:
        """`times`, each put off until after its causes in the same frame."""
        for block in reversed(self._blocks) if backwards else self._blocks:
            effects, causes, delays = block.outer
            if not backwards:
                np.maximum.at(times, effects, times[causes] + delays)
            block.settle(times, backwards)
            if backwards:
                np.maximum.at(times, causes, times[effects] + delays)
        return times

    def _steady(self, times: Cycles, ii: int, backwards: bool = False) -> Cycles | None:
        between = self.between.backwards if backwards else self.between
        return self.steady(times, ii, between, partial(self._swept, backwards=backwards))

    def timetable(self, ii: int) -> Timetable | None:
        """For frames that begin every `ii` cycles. None unless all have the same schedule."""
        times = self._steady(self._first, ii)
        return None if times is None else self.table(ii, times)

    def _bounded(self, ii: int, pinned: Events, times: Cycles, *, late: bool) -> Cycles:
        """Every event as late as it can be, or as early, while the `pinned` ones and the schedule keep their times."""
        sign, fixed = -1 if late else 1, np.append(pinned, self.watched)
        start = np.full(self.count, _LONG_AGO if late else 0)
        start[fixed] = sign * times[fixed]
        found = self._steady(self._swept(start, late), ii, late)
        assert found is not None
        return sign * found

    def frugal(self, ii: int, eager: Collection[str]) -> Timetable:
        """A timetable with the same schedule that keeps little in its queues. FIFOs that suffice for it keep the
        schedule, since the circuit does nothing later than it says.

        The input comes just in time, the stages whose outlets are `eager` work as soon as that allows, and all the
        rest as late as they may. So what has to wait does so before a window, which would make many copies of it.
        """
        times = self._bounded(ii, self.source[:1], self._first, late=True)
        times = self._bounded(ii, self.source, times, late=False)
        pinned = np.concatenate([self.source, *(self.queues[name][0] for name in eager)])
        times = self._bounded(ii, pinned, times, late=True)
        # What nothing waits for, such as the freeing of a place, has no latest time.
        return self.table(ii, self._bounded(ii, np.flatnonzero(times < -_LONG_AGO // 2), times, late=False))
