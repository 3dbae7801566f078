"""What is kept of a channel's offers: enough for every figure and diagram, whatever the length of the run."""

import hashlib

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.ports import Channel
from trigforge.testbenches.engine import ENDED, OFFERED, PAYLOAD, Words
from trigforge.testbenches.packing import unpack

#: The beats of each channel that are kept whole unless more are asked for: enough for the timing diagram.
HEAD = 256


def event_ends(channel: Channel, taken: Words) -> Ints:
    """The rows that end an event."""
    word = channel.last_word
    return np.arange(len(taken)) if word is None else taken[:, PAYLOAD + word].nonzero()[0]


class Trace:
    """The beats taken on one channel."""

    def __init__(self, channel: Channel, head: int = HEAD) -> None:
        self.channel, self._most = channel, head
        self.beats = self.events = 0
        #: Cycles on which a beat was offered and not taken.
        self.stalled = 0
        self.head = np.empty((0, PAYLOAD + channel.words), np.uint64)
        self.digest = hashlib.sha256()
        self._starts: list[Ints] = []
        self._finishes: list[Ints] = []
        self._payloads: list[Words] = []
        self._between_events = True

    def __getstate__(self) -> dict[str, object]:
        """Another process gets what figures and diagrams need."""
        return {key: value for key, value in vars(self).items() if key not in ("digest", "_payloads")}

    def add(self, taken: Words) -> None:
        if not len(taken):
            return
        moved, ends = taken[:, ENDED].view(np.int64), event_ends(self.channel, taken)
        self.digest.update(np.ascontiguousarray(taken).data)
        self.beats += len(taken)
        self.events += len(ends)
        self.stalled += int((taken[:, ENDED] - taken[:, OFFERED]).sum())
        if len(self.head) < self._most:
            self.head = np.concatenate([self.head, taken[: self._most - len(self.head)]])
        self._finishes.append(moved[ends])
        if self.channel.last_word is None:
            self._starts.append(self._finishes[-1])
        else:
            if self._between_events:
                self._starts.append(moved[:1].copy())
            self._between_events = bool(len(ends) and ends[-1] == len(taken) - 1)
            self._starts.append(moved[1:][ends[:-1] if self._between_events else ends])
        if self.channel.role == "sink":
            self._payloads.append(taken[:, PAYLOAD:].copy())

    def abandon_event(self) -> None:
        """After a reset, the next beat starts an event."""
        self._between_events = True

    @property
    def starts(self) -> Ints:
        """The cycle on which each event's first beat was taken."""
        return np.concatenate([np.empty(0, np.int64), *self._starts])

    @property
    def finishes(self) -> Ints:
        """The cycle on which each event's last beat was taken."""
        return np.concatenate([np.empty(0, np.int64), *self._finishes])

    def received(self) -> dict[str, Ints]:
        """The fields of all the beats. Only a sink keeps them."""
        return unpack(self.channel, np.concatenate([self.head[:0, PAYLOAD:], *self._payloads]))
