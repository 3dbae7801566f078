"""Every check of a run, made on whole arrays of offers and the same for both engines."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trigforge.hdl_gen.ports import Channel
from trigforge.testbenches.engine import ENDED, OFFERED, PAYLOAD, TAKEN, Words
from trigforge.testbenches.script import Expected
from trigforge.testbenches.trace import HEAD, Trace, event_ends

Kind = Literal["value", "handshake", "extra", "timing", "hang", "empty", "source"]


@dataclass(frozen=True)
class Failure:
    kind: Kind
    stream: str
    cycle: int | None
    message: str
    element: str | None = None
    expected: int | str | None = None
    actual: int | str | None = None


class Scoreboard:
    """Checks one channel, and keeps its first failure: what follows a fault is mostly its echo.

    A probe of which nothing is ever expected is held to the handshake rules alone.
    """

    def __init__(self, channel: Channel, head: int = HEAD) -> None:
        self.channel = channel
        self.trace = Trace(channel, head)
        self.failure: Failure | None = None
        #: The events expected since reset.
        self.goal = 0
        #: The cycle from which schedules count, or None if they are not to be checked.
        self.origin: int | None = None
        self._checked = channel.role == "sink"
        #: Each with its number of events.
        self._expected: deque[tuple[int, Expected]] = deque()
        self._pending: list[Words] = []
        self._pending_events = 0
        self._settled_beats = self._settled_events = 0

    def expect(self, expected: Expected) -> None:
        self._checked = True
        if events := expected.events:
            self._expected.append((events, expected))
            self.goal += events

    @property
    def expecting(self) -> bool:
        return bool(self._expected)

    def observe(self, offers: Words) -> None:
        if not len(offers):
            return
        if np.count_nonzero(offers[:, TAKEN]) < len(offers):
            offered, ended = (int(cycle) for cycle in offers[offers[:, TAKEN].argmin(), :TAKEN])
            self.fail("handshake", ended, f"the beat offered on cycle {offered} changed or went before it was taken")
            offers = offers[offers[:, TAKEN] == 1]
        before = self.trace.events
        self.trace.add(offers)
        if not (self._checked and len(offers)):
            return
        self._pending.append(offers)
        self._pending_events += self.trace.events - before
        while self._expected and self._pending_events >= self._expected[0][0]:
            events, expected = self._expected.popleft()
            pending = np.concatenate(self._pending) if self._pending[1:] else self._pending[0]
            count = events if self.channel.last_word is None else event_ends(self.channel, pending)[events - 1] + 1
            self._compare(events, expected, pending[:count], complete=True)
            self._pending = [pending[count:]] if count < len(pending) else []
            self._pending_events -= events
        if self._pending and not self._expected:
            self.left_over(int(self._pending[0][0, OFFERED]))
            self._pending, self._pending_events = [], 0

    def left_over(self, cycle: int) -> None:
        if self._checked:
            self.fail("extra", cycle, "a beat came that nothing expected")

    def give_up(self) -> None:
        """Check what has come of unfinished events, and expect no more of them."""
        if self._expected and self._pending:
            self._compare(*self._expected[0], np.concatenate(self._pending), complete=False)
        self._expected.clear()
        self._pending, self._pending_events, self.goal = [], 0, 0
        self.trace.abandon_event()

    def fail(self, kind: Kind, cycle: int, what: str, *values: str | int) -> None:
        message = f"Stream {self.channel.name}, cycle {cycle}: {what}"
        self.failure = self.failure or Failure(kind, self.channel.name, cycle, message, *values)  # type: ignore[arg-type]

    def _compare(self, events: int, expected: Expected, offers: Words, *, complete: bool) -> None:
        def place(beat: int) -> str:
            if self.channel.last_word is None:
                return f"beat {self._settled_beats + beat}"
            ends = event_ends(self.channel, offers)
            event = int(np.searchsorted(ends, beat))
            return f"beat {beat - (ends[event - 1] + 1 if event else 0)} of event {self._settled_events + event}"

        if wrong := expected.compare(self.channel, offers[:, PAYLOAD:], complete=complete):
            what = f"{wrong.element} in {place(wrong.beat)} is {wrong.actual}, expected {wrong.expected}"
            self.fail("value", int(offers[wrong.beat, ENDED]), what, wrong.element, wrong.expected, wrong.actual)
        elif expected.schedule is not None and self.origin is not None:
            came, due = offers[:, OFFERED].view(np.int64), self.origin + expected.schedule[: len(offers)]
            if (off := came != due).any():
                beat = int(off.argmax())
                self.fail("timing", int(came[beat]), f"{place(beat)} was declared for cycle {due[beat]}")
        self._settled_beats += len(offers)
        self._settled_events += events
