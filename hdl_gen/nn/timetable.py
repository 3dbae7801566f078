"""Runs a token model to find when its events happen.

Frames are simulated one after another, with times counted from each frame's own start, until one repeats the one
before: from then on all are the same, so what holds up to there holds for any number of frames.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from trigforge.hdl_gen.tokens import FRAME, Beats, Events, TokenModel

Cycles = NDArray[np.int64]
#: Later than any event, and exact in float64.
NEVER = 1 << 50


@dataclass(frozen=True)
class Timetable:
    """What every frame keeps to, counted from its first beat."""

    ii: int
    #: The cycles on which the sink is offered its beats.
    schedule: tuple[int, ...]
    #: The cycle of the last event.
    drain: int
    #: For each queue, when its places are reserved and when they are freed.
    reserved: dict[str, Cycles]
    freed: dict[str, Cycles]

    def filled(self, queue: str, reserved: Cycles | None = None) -> int:
        """The most places that are ever in use, or that would be if they were `reserved` at other times."""
        starts, ends = self.reserved[queue] if reserved is None else reserved, self.freed[queue]
        frames, rest = np.divmod(ends - starts[0], self.ii)
        so_far = frames * len(starts) + np.searchsorted(starts - starts[0], rest, "right")
        return int((so_far - np.arange(len(ends))).max())


@dataclass(frozen=True)
class Rules:
    """Each of `effects` comes `delays` after its cause of `frames` frames ago."""

    effects: Events
    causes: Events
    delays: Cycles
    frames: Cycles

    def where(self, chosen: NDArray[np.bool_]) -> Rules:
        return Rules(self.effects[chosen], self.causes[chosen], self.delays[chosen], self.frames[chosen])

    @property
    def backwards(self) -> Rules:
        """With time running backwards, effects are causes."""
        return Rules(self.causes, self.effects, self.delays, self.frames)


class Frames:
    """The events of a finished `model`, from `source` to a `sink` that is always ready, each under one number."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        self.count, same = model.count, np.arange(model.count)
        for events, others in model.aliases:
            same[events] = others
        self.queues = {name: (same[reserved], same[freed]) for name, (reserved, freed) in model.queues.items()}
        #: The input's beats; and the first of them and the output's, whose times every frame must keep.
        self.source, self.watched = same[source.taken], same[np.append(source.taken[0], sink.taken)]
        effects, causes, delays = zip(*model.rules, strict=True)
        frames, places = np.divmod(np.concatenate(causes), FRAME)
        rules = Rules(same[np.concatenate(effects)], same[places], np.repeat(delays, list(map(len, effects))), -frames)
        self.within, self.between = rules.where(frames == 0), rules.where(frames < 0)

    def steady(self, times: Cycles, ii: int, between: Rules, settle: Callable[[Cycles], Cycles]) -> Cycles | None:
        """From the `times` of a first frame, those that repeat, if the watched events can keep theirs.

        `settle` puts each event off until after its causes in the same frame.
        """
        promised = times[self.watched]
        # A chain of causes that does not go round in a circle crosses each rule between frames once at most.
        for _ in range(len(between.effects) + 1):
            due = times[between.causes] + between.delays - between.frames * ii
            if (due <= times[between.effects]).all():
                return times
            times = times.copy()
            np.maximum.at(times, between.effects, due)
            if (times[self.watched] != promised).any() or ((times := settle(times))[self.watched] != promised).any():
                break
        return None

    def table(self, ii: int, times: Cycles) -> Timetable:
        reserved, freed = ({name: times[ends[side]] for name, ends in self.queues.items()} for side in (0, 1))
        return Timetable(ii, tuple(times[self.watched[1:]].tolist()), int(times.max()), reserved, freed)


def ranked(count: int, effects: Events, causes: Events) -> Events:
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


class _LongestPaths:
    """Puts events off until after their causes. `feasible` are any times that keep the `rules`.

    Against those, each rule has some slack, and a delay is passed on less that slack. So the longest chains of causes
    are the paths of least slack, which Dijkstra's algorithm finds from an extra event that causes all the others.
    """

    def __init__(self, rules: Rules, feasible: Cycles) -> None:
        self._feasible, count = feasible, len(feasible)
        slack = feasible[rules.effects] - feasible[rules.causes] - rules.delays
        order = (pairs := rules.causes * count + rules.effects).argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        self._slack = np.minimum.reduceat(slack[order], firsts).astype(np.float64)
        causes, effects = rules.causes[order[firsts]], rules.effects[order[firsts]]
        self._effects = np.concatenate([effects, np.arange(count)], dtype=np.int32)
        self._ends = np.concatenate([[0], np.bincount(causes, minlength=count), [count]]).cumsum(dtype=np.int32)

    def __call__(self, times: Cycles) -> Cycles:
        late, count = times - self._feasible, len(times)
        graph = csr_array((np.append(self._slack, late.max() - late), self._effects, self._ends), (count + 1,) * 2)
        settled: Cycles = self._feasible + late.max() - dijkstra(graph, indices=count)[:count].astype(np.int64)
        return settled


class Simulation(Frames):
    """It times any model, with recurrences and with queues of any depth."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        super().__init__(model, source, sink)
        rules, ranks = self.within, ranked(self.count, self.within.effects, self.within.causes)
        #: The times of a first frame, or None if some events wait for each other.
        self._first: Cycles | None = None
        if (ranks[rules.causes] < ranks[rules.effects]).all():
            self._settle = _LongestPaths(rules, ranks.astype(np.int64) * rules.delays.max(initial=0))
            self._first = self._settle(np.zeros(self.count, np.int64))

    def timetable(self, ii: int, deadlines: Sequence[int] | None = None) -> Timetable | None:
        """For frames that begin every `ii` cycles.

        None unless all have the same schedule, with the first beat of each taken on time and no output beat later
        than its deadline.
        """
        first = self._first
        if first is None or (deadlines is not None and (first[self.watched[1:]] > deadlines).any()):
            return None
        times = self.steady(first, ii, self.between, self._settle)
        return None if times is None else self.table(ii, times)

    def latest(self, table: Timetable) -> dict[str, Cycles]:
        """For each queue, the last cycles on which its places can be reserved if the schedule of `table` is to hold."""
        assert self._first is not None
        start, settle = np.full(self.count, -NEVER), _LongestPaths(self.within.backwards, -self._first)
        start[self.watched] = np.negative([0, *table.schedule])
        times = self.steady(settle(start), table.ii, self.between.backwards, settle)
        assert times is not None
        return {name: -times[reserved] for name, (reserved, _) in self.queues.items()}
