"""Graphs of AND gates as arrays, and the binary AIGER files in which ABC reads them ten times faster than BLIF.

A literal is twice a node's number, plus one if it is inverted. Node 0 is the constant 0.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.formats import Ints
from trigforge.testbenches.model_checking import abc

#: AIGER writes a number in groups of 7 bits. Five groups hold any that ABC reads.
_SHIFTS = 7 * np.arange(5)
_READ_SECONDS = 600


@dataclass(frozen=True)
class Logic:
    """Has no state. Its nodes are its inputs and then its gates, each a row of two earlier literals."""

    gates: Ints
    outputs: Ints


def from_blif(text: str) -> Logic:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "logic.blif").write_text(text)
        said = abc("read_blif logic.blif; strash; write_aiger logic.aig", Path(scratch), _READ_SECONDS)
        assert said == "", said
        head, _, rest = Path(scratch, "logic.aig").read_bytes().partition(b"\n")
    _, inputs, _, outputs, gates = map(int, head.split()[1:])
    *lines, packed = rest.split(b"\n", outputs)
    groups = np.frombuffer(packed, np.uint8).astype(np.int64)
    lengths = np.diff(np.flatnonzero(groups < 128)[: 2 * gates], prepend=-1)
    starts = np.cumsum(lengths) - lengths
    places = np.arange(lengths.sum()) - starts.repeat(lengths)
    steps = np.add.reduceat((groups[: len(places)] & 127) << 7 * places, starts).reshape(-1, 2)
    return Logic(2 * (1 + inputs + np.arange(gates))[:, None] - steps.cumsum(axis=1), np.array(list(map(int, lines))))


class Graph:
    """A circuit in the making, whose first nodes are its inputs and its flip-flops."""

    def __init__(self, inputs: int, states: int) -> None:
        self._nodes, self._gates = 0, [np.empty((0, 2), np.int64)]
        self.inputs, self.states = self._new(inputs), self._new(states)

    def _new(self, count: int) -> Ints:
        self._nodes += count
        return 2 * np.arange(self._nodes - count + 1, self._nodes + 1)

    def add(self, logic: Logic, inputs: Sequence[ArrayLike]) -> Ints:
        """The outputs of a copy of `logic`, whose inputs are the literals `inputs` end to end."""
        here = np.concatenate([[0], *inputs, self._new(len(logic.gates))])
        self._gates.append(here[logic.gates >> 1] ^ logic.gates & 1)
        return here[logic.outputs >> 1] ^ logic.outputs & 1

    def _and(self, left: Ints, right: Ints) -> Ints:
        self._gates.append(np.column_stack([left, right]))
        return self._new(len(left))

    def xor(self, left: Ints, right: Ints) -> Ints:
        return self._and(self._and(left, right) ^ 1, self._and(left ^ 1, right ^ 1) ^ 1)

    def aiger(self, following: Sequence[int], initial: Sequence[str], outputs: Ints) -> bytes:
        """Each flip-flop has a next value and one at power-up."""
        low, high = np.sort(np.concatenate(self._gates), axis=1).T
        own = 2 * np.arange(self._nodes - len(low) + 1, self._nodes + 1)
        steps = np.column_stack([own - high, high - low]).reshape(-1, 1)
        groups = steps >> _SHIFTS & 127 | (steps >> _SHIFTS + 7 > 0) << 7
        lines = [f"aig {self._nodes} {len(self.inputs)} {len(self.states)} {len(outputs)} {len(low)}"]
        lines += [*(f"{value} {first}" for value, first in zip(following, initial, strict=True)), *map(str, outputs)]
        return "\n".join([*lines, ""]).encode() + groups[(steps >> _SHIFTS > 0) | (_SHIFTS == 0)].astype("u1").tobytes()
