"""Recurrent layers as dense layers, products and sums: in a loop around their states, or as a chain of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigforge.golden.nn.operations import Concat, Previous, Product, Sum, Vector
from trigforge.importers.real_draft import LINEAR, Activation, Draft
from trigforge.importers.real_graph import REAL, RealDense
from trigforge.importers.tensors import Floats


@dataclass(frozen=True, eq=False)
class Gate:
    """`activation(weights @ x + bias + recurrent @ state + recurrent_bias)`. Each form of it is one object."""

    weights: Floats
    bias: Floats
    recurrent: Floats
    #: Zero, except in a GRU whose reset gate multiplies it.
    recurrent_bias: Floats
    activation: Activation

    @cached_property
    def of_input(self) -> RealDense:
        return RealDense(self.weights * self.activation.gain, self.bias * self.activation.gain + self.activation.offset)

    @cached_property
    def of_state(self) -> RealDense:
        return RealDense(self.recurrent * self.activation.gain, self.recurrent_bias * self.activation.gain)

    @cached_property
    def of_both(self) -> RealDense:
        return RealDense(np.hstack([self.of_input.weights, self.of_state.weights]), self.of_input.bias)

    @cached_property
    def of_reset(self) -> RealDense:
        """A GRU's reset gate times `of_state` of a state of zeros."""
        return RealDense(np.diag(self.of_state.bias), np.zeros_like(self.bias))


@dataclass(frozen=True, eq=False)
class Cell:
    """A whole recurrent layer, as one part of a draft. The gates are in ONNX's order."""

    kind: str
    gates: tuple[Gate, ...]
    #: What an LSTM applies to its memory.
    squash: Activation = LINEAR
    #: A GRU's reset gate comes after the recurrent product.
    resets_after: bool = False

    def result(self, inputs: Sequence[Vector]) -> Vector:
        return Vector(len(self.gates[0].bias), REAL, inputs[0].length)

    def loop(self, draft: Draft, x: str, lag: int = 1, start: int = 0) -> str:
        """Adds one cell that reads its own states from the sample `start` on, and gives its output."""
        if self.resets_after:
            draft.add(self.gates[-1].of_input, x)  # It needs no state, so it stays out of the loop.
        vector = self.result([draft.vectors[x]])
        marks = [f"state{len(draft.feeds) + index}" for index in range(2 if self.kind == "LSTM" else 1)]
        states = [draft.add(Previous(mark, vector, lag, start)) for mark in marks]
        following = self.step(draft, x, states, chained=False)
        draft.feeds.update(zip(marks, following, strict=True))
        return following[0]

    def step(self, draft: Draft, x: str, states: Sequence[str], *, chained: bool) -> list[str]:
        """Adds what gives the next states, with the output first. No `states` stands for zeros.

        In a chain, the products with the input are layers of their own, so that all cells can read the same ones.
        """
        add, hidden = draft.add, states[0] if states else None

        def opened(gate: Gate, state: str | None = hidden) -> str:
            if state and not chained:
                return add(gate.of_both, add(Concat(), x, state), then=gate.activation)
            return summed(gate, state and add(gate.of_state, state))

        def summed(gate: Gate, rest: str | None) -> str:
            terms = [add(gate.of_input, x), *([rest] if rest else [])]
            return add(Sum((1,) * len(terms)), *terms, then=gate.activation)

        if self.kind == "RNN":
            return [opened(self.gates[0])]
        if self.kind == "LSTM":
            admit, emit, forget, candidate = (opened(gate) for gate in self.gates)
            memory = add(Product(), admit, candidate)
            if states:
                memory = add(Sum((1, 1)), memory, add(Product(), forget, states[1]))
            squashed = memory if self.squash == LINEAR else add(self._squashing, memory, then=self.squash)
            return [add(Product(), emit, squashed), memory]
        keep, reset, last = opened(self.gates[0]), opened(self.gates[1]), self.gates[2]
        if not hidden:
            fresh = summed(last, add(last.of_reset, reset) if last.recurrent_bias.any() else None)
            return [add(Sum((1, -1)), fresh, add(Product(), keep, fresh))]
        if self.resets_after:
            fresh = summed(last, add(Product(), reset, add(last.of_state, hidden)))
        else:
            fresh = opened(last, add(Product(), reset, hidden))
        # (1 - keep) * fresh + keep * hidden, with one product.
        return [add(Sum((1, 1)), fresh, add(Product(), keep, add(Sum((1, -1)), hidden, fresh)))]

    @cached_property
    def _squashing(self) -> RealDense | Sum:
        size, gain, offset = len(self.gates[0].bias), self.squash.gain, self.squash.offset
        return Sum() if (gain, offset) == (1, 0) else RealDense(np.eye(size) * gain, np.full(size, offset))
