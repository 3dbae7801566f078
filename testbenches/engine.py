"""What the two engines have in common. An engine only moves beats and records; it decides nothing.

On each cycle an engine lowers the clock, drives its sources and its sinks' ready, samples every channel, and raises
the clock. A source offers its next beat unless its stall pattern is on, and holds it until it is taken. A sink is
ready unless its stall pattern is on.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trigforge.hdl_gen.ports import Channel

#: Packed beats, one a row.
Words = NDArray[np.uint64]

# An offer is a run of cycles with valid high and one payload. Its row holds the cycle on which it began, the cycle
# on which it ended, whether it ended by being taken (and not by a change or a withdrawal), and the packed beat.
OFFERED, ENDED, TAKEN, PAYLOAD = range(4)


@dataclass(frozen=True)
class Setup:
    """For each channel, its stall pattern, which repeats, and the junk that a source drives while it is not valid."""

    channels: tuple[Channel, ...]
    stalls: Mapping[str, NDArray[np.bool_]]
    idle: Mapping[str, Words]
    #: Seeds the contents of RAMs at power-up. It is above zero, which Verilator takes to mean "any".
    seed: int
    waves: Path | None = None


@dataclass(frozen=True)
class Move:
    """Queue `feed` on sources that have run dry, then run for `cycles`.

    With `goals`, stop as soon as every source is dry and each channel named has ended that many events since reset.
    Without a `last` field, each beat is an event. A `reset` holds the circuit in reset and drops what was queued.
    """

    cycles: int
    feed: Mapping[str, Words] = field(default_factory=dict)
    goals: Mapping[str, int] | None = None
    reset: bool = False


@dataclass(frozen=True)
class Moved:
    """What came of a move."""

    cycle: int
    #: The cycles so far on which a stall pattern kept a waiting beat from moving.
    hindered: int
    reached: bool
    #: The offers that ended during the move.
    offers: dict[str, Words]
    #: The channels whose beat is still waiting, and since when.
    waiting: dict[str, int]


class Engine(Protocol):
    #: The cycles of a move that is short enough to keep a progress bar alive.
    stride: int

    def move(self, move: Move) -> Moved: ...

    def close(self) -> None: ...
