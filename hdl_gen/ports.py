"""A description of the channels of a top level: which wires carry which fields. It needs no Amaranth to be read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

#: Every module's name begins with this, and an export puts its own in its place.
PREFIX = "trigforge_"
TOP = f"{PREFIX}top"
#: Ends the name of a submodule that is a whole kernel inside another.
KERNEL = "_kernel"
CLOCK = "aclk"
RESET = "aresetn"

#: A source is driven by the bench, a sink is drained by it, and a probe is an inner stream that it only watches.
Role = Literal["source", "sink", "probe"]


@dataclass(frozen=True)
class Field:
    """An array of integers, laid end to end in a wire from bit `offset`, first element lowest."""

    name: str
    offset: int
    width: int
    signed: bool
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Wire:
    name: str
    width: int
    fields: tuple[Field, ...]

    @cached_property
    def words(self) -> int:
        return -(-self.width // 64)


@dataclass(frozen=True)
class Channel:
    """A valid/ready handshake and its payload. A stream that cannot stall has no `ready`."""

    name: str
    role: Role
    valid: str
    ready: str | None
    wires: tuple[Wire, ...]

    @cached_property
    def words(self) -> int:
        """The 64-bit words of one packed beat, in which each wire starts a new word."""
        return sum(wire.words for wire in self.wires)

    @cached_property
    def last_word(self) -> int | None:
        """The word that holds `last`, which always has the final wire to itself."""
        return self.words - 1 if self.wires and self.wires[-1].fields[0].name == "last" else None

    @property
    def signals(self) -> dict[str, int]:
        """The width of every wire, the handshake's included."""
        handshake = dict.fromkeys(filter(None, (self.valid, self.ready)), 1)
        return handshake | {wire.name: wire.width for wire in self.wires}

    def is_input(self, signal: str) -> bool:
        """Whether the circuit is given that wire."""
        return self.role == ("sink" if signal == self.ready else "source")
