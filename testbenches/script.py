"""What a bench asks of an engine: the beats to send, the beats to expect, and how long they may take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.ports import Channel
from trigforge.testbenches.engine import Words
from trigforge.testbenches.packing import Beats, pack, unpack


@dataclass(frozen=True)
class Difference:
    """The first thing wrong in some beats: which beat of them, which element of it, and the two values."""

    beat: int
    element: str
    expected: int | str
    actual: int | str


class Expected(Protocol):
    """Whole events that should appear on one channel."""

    @property
    def events(self) -> int: ...

    @property
    def schedule(self) -> Ints | None:
        """The cycle on which each beat is offered with no stalls, from the first input since a barrier or reset."""

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        """`actual` holds the beats of all the events if it is `complete`, and otherwise the first of them."""


@dataclass(frozen=True)
class Exactly:
    """These beats, in this order."""

    beats: Beats
    schedule: Ints | None = None

    @property
    def events(self) -> int:
        last = self.beats.get("last")
        return len(next(iter(self.beats.values()))) if last is None else int(np.count_nonzero(last))

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        # A beat too many or too few moves `last`, so it shows within the length that the two have in common.
        wanted = pack(channel, self.beats)[: len(actual)]
        if np.array_equal(wanted, actual[: len(wanted)]):
            return None
        beat = int((wanted != actual[: len(wanted)]).any(axis=1).argmax())
        good, bad = (unpack(channel, words[beat : beat + 1]) for words in (wanted, actual))
        for name in good:
            for index in map(tuple, np.argwhere(good[name] != bad[name])):
                element = name + "".join(f"[{position}]" for position in index[1:])
                return Difference(beat, element, int(good[name][index]), int(bad[name][index]))
        return Difference(beat, "padding", "zeros", "a bit set")


@dataclass(frozen=True)
class Step:
    """One chunk of a script. The next begins on the cycle after this one's last beat is sent."""

    send: Mapping[str, Beats] = field(default_factory=dict)
    expect: Mapping[str, Expected] = field(default_factory=dict)
    #: The most cycles that this step adds to a run with no stalls, its wait for outputs included.
    bound: int = 0
    #: Hold back the next step until everything expected so far has come.
    barrier: bool = False
    #: Reset the circuit first, giving up whatever is still expected.
    reset: bool = False
    #: Cycles to leave the inputs idle afterwards.
    pause: int = 0
    #: Its streams are cut short, so one may wait for ever on another. A reset must follow, and drops what is left.
    stranded: bool = False


@dataclass(frozen=True)
class Script:
    """`steps` may be a generator, so that a long run holds only a chunk or two in memory.

    Latency, II and cycles are measured from the channel `input` to the channel `output`.
    """

    steps: Iterable[Step]
    input: str
    output: str
    #: The output events that all the steps expect, for progress bars.
    events: int = 1
    #: How long to watch for stray beats after the last expected one.
    linger: int = 64
    #: Whether the probes cost so much that they should be watched only in a second run, after a failure.
    lean: bool = False


#: A prime, so that a stall pattern does not fall into step with a circuit's own period.
STALL_PERIOD = 10007


def random_stalls(
    channels: Iterable[Channel], share: float, seed: int, period: int = STALL_PERIOD
) -> dict[str, NDArray[np.bool_]]:
    """Patterns that stall each port on `share` of the cycles: single cycles at first, then bursts that fill FIFOs."""
    rng, patterns = np.random.default_rng(seed), {}
    for channel in channels:
        if share and channel.role != "probe" and channel.ready:
            lengths = np.where(np.arange(period) % 128 < 112, 1, rng.integers(1, 24, period))
            pattern = np.repeat(rng.random(period) < share, lengths)[:period]
            pattern[-1] = False
            patterns[channel.name] = pattern
    return patterns
