"""A cycle-exact simulation of when beats move through stream parts, with no data and no Verilog.

An event, such as the taking of one beat of a frame, happens as soon as all its causes allow. A cause is another event
of the same frame or an earlier one, plus a delay. Frames are simulated one after another, with times counted from each
frame's own start, until one repeats the one before: from then on all are the same, so what holds up to there holds for
any number of frames.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trigforge.hdl_gen.vectors import words_completed

#: Events by their numbers. That of an earlier frame is less by `FRAME` for each frame.
Events = NDArray[np.int64]
FRAME = 1 << 32


def earlier(events: Events, places: Events | int) -> Events:
    """The events at `places`, where a negative place lies in an earlier frame. A number is a lag behind each event."""
    frames, place = np.divmod(np.arange(len(events)) - places if isinstance(places, int) else places, len(events))
    return events[place] + frames * FRAME


@dataclass(frozen=True)
class Beats:
    """The beats of one frame on one stream."""

    taken: Events
    #: A beat is offered at the latest of its causes, each with its delay.
    offers: list[tuple[Events, int]]


@dataclass(frozen=True)
class Timetable:
    """What every frame keeps to, counted from its first beat."""

    ii: int
    #: The cycles on which the sink is offered its beats.
    schedule: tuple[int, ...]
    #: The cycle of the last event.
    drain: int
    #: The most places that each queue ever has in use. With that depth, nothing in this timetable changes.
    filled: dict[str, int]


class TokenModel:
    """The parts of streams.py and vectors.py. A queue that `depths` does not name has no limit."""

    def __init__(self, depths: Mapping[str, int]) -> None:
        self.depths, self.count = depths, 0
        self.rules: list[tuple[Events, Events, int]] = []
        self.aliases: list[tuple[Events, Events]] = []
        self.queues: dict[str, tuple[Events, Events]] = {}

    def events(self, count: int) -> Events:
        self.count += count
        return np.arange(self.count - count, self.count)

    def after(self, events: Events, causes: Events, delay: int = 0) -> None:
        """Each event comes at least `delay` cycles after its cause."""
        self.rules.append((events.ravel(), causes.ravel(), delay))

    def in_turn(self, events: Events) -> Events:
        """At most one of `events` happens on a cycle, in their order, frame after frame."""
        self.after(events, earlier(events, 1), 1)
        return events

    def together(self, events: Events, others: Events) -> None:
        """Each of `events` is one and the same as its partner in `others`, which has no partner of its own."""
        self.aliases.append((events, others))

    def queue(self, name: str, reserved: Events, freed: Events) -> None:
        """Places that can be reserved again on the cycle after they are freed."""
        self.queues[name] = reserved, freed
        if name in self.depths:
            self.after(reserved, earlier(freed, self.depths[name]), 1)

    def source(self, beats: int) -> Beats:
        taken = self.in_turn(self.events(beats))
        return Beats(taken, [(earlier(taken, 1), 1)])

    def _stream(self, causes: Events, delay: int) -> Beats:
        stream = self.source(len(causes))
        self.after(stream.taken, causes, delay)
        return Beats(stream.taken, [*stream.offers, (causes, delay)])

    def outlet(self, name: str, reserved: Events, delay: int) -> Beats:
        """A queue that offers a beat `delay` cycles after its place is reserved."""
        out = self._stream(reserved, delay)
        self.queue(name, reserved, out.taken)
        return out

    def fifo(self, name: str, source: Beats) -> Beats:
        return source if self.depths.get(name) == 0 else self.outlet(name, source.taken, 1)

    def fork(self, source: Beats, ways: int) -> list[Beats]:
        branches = [Beats(self.events(len(source.taken)), source.offers) for _ in range(ways)]
        for branch in branches:
            for causes, delay in source.offers:
                self.after(branch.taken, causes, delay)
            self.after(source.taken, branch.taken)
        return branches

    def converter(self, source: Beats, size: int, lanes_in: int, lanes_out: int) -> Beats:
        each = words_completed(size, lanes_in, lanes_out)
        completed = np.tile(each, len(source.taken) // len(each))
        out = self._stream(source.taken.repeat(completed), 1)
        self.after(source.taken, earlier(out.taken, completed.cumsum() - completed - 1))
        return out


class Simulation:
    """The frames of a finished `model`, from `source` to a `sink` that is always ready."""

    def __init__(self, model: TokenModel, source: Beats, sink: Beats) -> None:
        self._same = same = np.arange(model.count)
        for events, others in model.aliases:
            same[events] = others
        self._queues, self._watched = model.queues, same[np.append(source.taken[0], sink.taken)]
        all_events, all_causes, all_delays = zip(*model.rules, strict=True)
        events, causes = same[np.concatenate(all_events)], np.concatenate(all_causes)
        delays = np.repeat(all_delays, [len(some) for some in all_events])
        frames, causes = -(causes // FRAME), same[causes % FRAME]
        between = frames > 0
        self._between = events[between], causes[between], delays[between], frames[between]

        within = np.flatnonzero(~between)
        within = within[causes[within].argsort(kind="stable")]
        self._ends: list[int] = np.searchsorted(causes[within], np.arange(model.count + 1)).tolist()
        self._effects: list[int] = events[within].tolist()
        self._delays: list[int] = delays[within].tolist()
        self._causes = np.bincount(events[within], minlength=model.count)

    @cached_property
    def _first_frame(self) -> tuple[list[int], list[int]]:
        """The events that happen, each after its causes, and the time of every event."""
        ends, effects, delays = self._ends, self._effects, self._delays
        times, waiting, order = (
            [0] * len(self._causes),
            self._causes.tolist(),
            np.flatnonzero(self._causes == 0).tolist(),
        )
        for cause in order:
            now = times[cause]
            for rule in range(ends[cause], ends[cause + 1]):
                event, due = effects[rule], now + delays[rule]
                if due > times[event]:
                    times[event] = due
                waiting[event] -= 1
                if not waiting[event]:
                    order.append(event)
        return order, times

    def timetable(self, ii: int, deadlines: Sequence[int] | None = None) -> Timetable | None:
        """For frames that begin every `ii` cycles.

        None unless all have the same schedule, with the first beat of each taken on time and no output beat later
        than its deadline.
        """
        order, first = self._first_frame
        times = np.array(first)
        promised = times[self._watched]
        if len(order) < len(times) or (deadlines is not None and (promised[1:] > deadlines).any()):
            return None
        events, causes, delays, frames = self._between
        # A chain of causes that does not go round in a circle crosses each rule between frames once at most.
        for _ in range(len(events) + 1):
            before = times.copy()
            np.maximum.at(times, events, times[causes] + delays - frames * ii)
            if not (late := times > before).any():
                filled = {name: self._filled(times, ii, *queue) for name, queue in self._queues.items()}
                return Timetable(ii, tuple(promised[1:].tolist()), int(times.max()), filled)
            if not late[self._watched].any():
                times = np.array(self._pass_on(times.tolist(), late.tolist()))
            if (times[self._watched] != promised).any():
                break
        return None

    def _pass_on(self, times: list[int], late: list[bool]) -> list[int]:
        """Delays what follows from the events that have become late."""
        ends, effects, delays = self._ends, self._effects, self._delays
        for cause in self._first_frame[0]:
            if late[cause]:
                now = times[cause]
                for rule in range(ends[cause], ends[cause + 1]):
                    event, due = effects[rule], now + delays[rule]
                    if due > times[event]:
                        times[event], late[event] = due, True
        return times

    def _filled(self, times: Events, ii: int, reserved: Events, freed: Events) -> int:
        starts, ends = times[self._same[reserved]], times[self._same[freed]]
        frames, rest = np.divmod(ends - starts[0], ii)
        so_far = frames * len(starts) + np.searchsorted(starts - starts[0], rest, "right")
        return int((so_far - np.arange(len(ends))).max())
