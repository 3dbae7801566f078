"""Runs a token model to find when its events happen.

Frames are simulated one after another, with times counted from each frame's own start, until one repeats the one
before: from then on all are the same, so what holds up to there holds for any number of frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trigforge.hdl_gen.tokens import FRAME, Beats, Events, TokenModel

Cycles = NDArray[np.int64]
#: Later than any event.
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


class _Rules:
    """Each of `events` comes `delays` after its cause of `frames` frames ago, and none before `start`."""

    def __init__(self, start: Cycles, events: Events, causes: Events, delays: Cycles, frames: Cycles) -> None:
        self.start, between = start, frames > 0
        self._between = events[between], causes[between], delays[between], frames[between]
        within = np.flatnonzero(~between)
        within = within[causes[within].argsort(kind="stable")]
        self._ends: list[int] = [0, *np.bincount(causes[within], minlength=len(start)).cumsum().tolist()]
        self._effects: list[int] = events[within].tolist()
        self._delays: list[int] = delays[within].tolist()
        self._causes = np.bincount(events[within], minlength=len(start))
        self._order: list[int] = np.flatnonzero(self._causes == 0).tolist()

    @cached_property
    def first_frame(self) -> Cycles | None:
        """The time of every event, or None if some wait for each other."""
        ends, effects, delays, order = self._ends, self._effects, self._delays, self._order
        times, waiting = self.start.tolist(), self._causes.tolist()
        for cause in order:
            now = times[cause]
            for rule in range(ends[cause], ends[cause + 1]):
                event, due = effects[rule], now + delays[rule]
                if due > times[event]:
                    times[event] = due
                waiting[event] -= 1
                if not waiting[event]:
                    order.append(event)
        return np.array(times) if len(order) == len(times) else None

    def steady(self, ii: int, watched: Events) -> Cycles | None:
        """The times that repeat, if the `watched` ones are still those of the first frame."""
        if (times := self.first_frame) is None:
            return None
        promised, (events, causes, delays, frames) = times[watched], self._between
        # A chain of causes that does not go round in a circle crosses each rule between frames once at most.
        for _ in range(len(events) + 1):
            before, times = times, times.copy()
            np.maximum.at(times, events, times[causes] + delays - frames * ii)
            if not (late := times > before).any():
                return times
            if not late[watched].any():
                times = np.array(self._pass_on(times.tolist(), late.tolist()))
            if (times[watched] != promised).any():
                break
        return None

    def _pass_on(self, times: list[int], late: list[bool]) -> list[int]:
        """Delays what follows from the events that have become late."""
        ends, effects, delays = self._ends, self._effects, self._delays
        for cause in self._order:
            if late[cause]:
                for rule in range(ends[cause], ends[cause + 1]):
                    if (due := times[cause] + delays[rule]) > times[effects[rule]]:
                        times[effects[rule]], late[effects[rule]] = due, True
        return times


class Simulation:
    """The frames of a finished `model`, from `source` to a `sink` that is always ready."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        self._count, same = model.count, np.arange(model.count)
        for events, others in model.aliases:
            same[events] = others
        self._reserved = {name: same[reserved] for name, (reserved, _) in model.queues.items()}
        self._freed = {name: same[freed] for name, (_, freed) in model.queues.items()}
        self._watched = same[np.append(source.taken[0], sink.taken)]
        events_by_rule, causes_by_rule, delays = zip(*model.rules, strict=True)
        frames, causes = np.divmod(np.concatenate(causes_by_rule), FRAME)
        self._events, self._causes = same[np.concatenate(events_by_rule)], same[causes]
        self._waits = np.repeat(delays, [len(some) for some in events_by_rule]), -frames
        self._forward = _Rules(np.zeros(model.count, np.int64), self._events, self._causes, *self._waits)

    def timetable(self, ii: int, deadlines: Sequence[int] | None = None) -> Timetable | None:
        """For frames that begin every `ii` cycles.

        None unless all have the same schedule, with the first beat of each taken on time and no output beat later
        than its deadline.
        """
        first, outputs = self._forward.first_frame, self._watched[1:]
        if first is None or (deadlines is not None and (first[outputs] > deadlines).any()):
            return None
        if (times := self._forward.steady(ii, self._watched)) is None:
            return None
        reserved, freed = ({name: times[at] for name, at in ends.items()} for ends in (self._reserved, self._freed))
        return Timetable(ii, tuple(times[outputs].tolist()), int(times.max()), reserved, freed)

    def latest(self, table: Timetable) -> dict[str, Cycles]:
        """For each queue, the last cycles on which its places can be reserved if the schedule of `table` is to hold."""
        # With time running backwards, effects are causes.
        start = np.full(self._count, -NEVER)
        start[self._watched] = np.negative([0, *table.schedule])
        times = _Rules(start, self._causes, self._events, *self._waits).steady(table.ii, self._watched)
        assert times is not None
        return {name: -times[events] for name, events in self._reserved.items()}
