"""Times the token model of a network on images, which may have millions of events, and sizes its FIFOs.

A stage's own events mostly form one chain, each after the one before, and a running maximum times a whole chain at
once. So a sweep goes stage by stage, and only what is no chain, such as a fork, goes event by event.
"""

from collections.abc import Collection
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from trigforge.hdl_gen.nn.timetable import Cycles, Timetable
from trigforge.hdl_gen.tokens import FRAME, Beats, Events, TokenModel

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


def _components(count: int, effects: Events, causes: Events) -> Events:
    """Numbers the groups of what wait for each other, so that a cause never has a higher number than its effect."""
    graph = csr_array((np.ones(len(causes), bool), (effects, causes)), shape=(count, count))
    labels: Events = connected_components(graph, connection="strong")[1]
    if (labels[causes] > labels[effects]).any():
        # scipy finds them in that order, but does not promise to.
        sorter = TopologicalSorter[int](dict.fromkeys(range(labels.max() + 1), ()))
        for effect, cause in zip(labels[effects].tolist(), labels[causes].tolist(), strict=True):
            sorter.add(effect, *[cause] * (cause != effect))
        return np.argsort(list(sorter.static_order()))[labels]
    return labels


def _blocks(count: int, edges: Events, rules: _Rules) -> list[_Block]:
    """`edges` are where the runs of events begin that were made together."""
    effects, causes, delays = rules
    runs = np.repeat(np.arange(len(edges), dtype=np.int32), np.diff(edges, append=count))
    pairs = np.flatnonzero(np.bincount(runs[effects].astype(np.int64) * len(edges) + runs[causes]))
    blocks = _components(len(edges), *np.divmod(pairs, len(edges))).astype(np.min_scalar_type(len(edges)))[runs]
    homes, inside = blocks[effects], blocks[effects] == blocks[causes]
    by_block, by_home = blocks.argsort(kind="stable"), homes.argsort(kind="stable")
    members = np.split(by_block, np.bincount(blocks).cumsum()[:-1])
    numbers = np.split(by_home, np.bincount(homes, minlength=len(members)).cumsum()[:-1])
    places, found = np.zeros(count, np.int64), []
    for events, own in zip(members, numbers, strict=True):
        inner, outer = own[inside[own]], own[~inside[own]]
        places[events] = np.arange(len(events))
        ranks = _components(len(events), places[effects[inner]], places[causes[inner]])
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


class Sweeps:
    """The frames of a finished `model` whose queues have no limit, from `source` to a `sink` that is always ready."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        self._count, same = model.count, np.arange(model.count)
        for events, others in model.aliases:
            same[events] = others
        self._queues = {name: (same[reserved], same[freed]) for name, (reserved, freed) in model.queues.items()}
        self._source, self._watched = same[source.taken], same[np.append(source.taken[0], sink.taken)]
        events_by_rule, causes_by_rule, waits = zip(*model.rules, strict=True)
        frames, causes = np.divmod(np.concatenate(causes_by_rule), FRAME)
        rules = (
            same[np.concatenate(events_by_rule)],
            same[causes],
            np.repeat(waits, [len(some) for some in events_by_rule]),
        )
        between = frames < 0
        self._between = (*(column[between] for column in rules), -frames[between])
        ends = [end for some in events_by_rule if len(some) for end in (some.min(), some.max() + 1)]
        edges = np.unique([0, *(end for end in ends if end < model.count)])
        self._blocks = _blocks(model.count, edges, (rules[0][~between], rules[1][~between], rules[2][~between]))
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
        """From swept `times`, those that repeat, if the first input and the outputs can keep theirs."""
        (effects, causes), (delays, frames) = self._between[:2][:: -1 if backwards else 1], self._between[2:]
        promised = times[self._watched]
        for _ in range(len(effects) + 1):
            due = times[causes] + delays - frames * ii
            if (due <= times[effects]).all():
                return times
            times = times.copy()
            np.maximum.at(times, effects, due)
            if (times[self._watched] != promised).any() or (
                self._swept(times, backwards)[self._watched] != promised
            ).any():
                break
        return None

    def _table(self, ii: int, times: Cycles) -> Timetable:
        reserved, freed = ({name: times[ends[side]] for name, ends in self._queues.items()} for side in (0, 1))
        return Timetable(ii, tuple(times[self._watched[1:]].tolist()), int(times.max()), reserved, freed)

    def timetable(self, ii: int) -> Timetable | None:
        """For frames that begin every `ii` cycles. None unless all have the same schedule."""
        times = self._steady(self._first, ii)
        return None if times is None else self._table(ii, times)

    def _bounded(self, ii: int, pinned: Events, times: Cycles, *, late: bool) -> Cycles:
        """Every event as late as it can be, or as early, while the `pinned` ones and the schedule keep their times."""
        sign, fixed = -1 if late else 1, np.append(pinned, self._watched)
        start = np.full(self._count, _LONG_AGO if late else 0)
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
        times = self._bounded(ii, self._source[:1], self._first, late=True)
        times = self._bounded(ii, self._source, times, late=False)
        pinned = np.concatenate([self._source, *(self._queues[name][0] for name in eager)])
        times = self._bounded(ii, pinned, times, late=True)
        # What nothing waits for, such as the freeing of a place, has no latest time.
        return self._table(ii, self._bounded(ii, np.flatnonzero(times < -_LONG_AGO // 2), times, late=False))
