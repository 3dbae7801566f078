"""A cycle-exact model of when beats move through stream parts, with no data and no Verilog.

An event, such as the taking of one beat of a frame, happens as soon as all its causes allow. A cause is another event
of the same frame or an earlier one, plus a delay.
"""

from collections.abc import Mapping
from dataclasses import dataclass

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
