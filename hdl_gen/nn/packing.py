"""Several MACs in one DSP: the weights of several PEs, side by side, times the input that they share.

The wide port takes `sum(w[j] << j * spacing)`, so the product holds each `x * w[j]` in a field of its own. A negative
product borrows one from the field above it, and the bit below each field says whether it did. That bit goes into the
adder tree as a carry, so unpacking costs no adder.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.hdl_gen.arithmetic import NARROW_PORT, WIDE_PORT, Addend, products, resized, signed_width
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term


@dataclass(frozen=True)
class Packing:
    inputs: Format
    weights: Format
    #: The MACs in one multiplier.
    lanes: int = 1
    #: Taken off each input, and made up in the bias. An input centred on zero gives products one bit narrower.
    centre: int = 0

    @property
    def centred(self) -> Format:
        return Format(self.inputs.lo - self.centre, self.inputs.hi - self.centre)

    @cached_property
    def product(self) -> Format:
        return self.centred * self.weights

    @cached_property
    def spacing(self) -> int:
        """A field has room for a product or a weight, less a borrow."""
        return Format(min(self.product.lo, self.weights.lo) - 1, max(self.product.hi, self.weights.hi)).width

    def operand(self, lanes: int) -> Format:
        """The values that the weights of `lanes` PEs make together."""
        ones = sum(1 << lane * self.spacing for lane in range(lanes))
        return Format(self.weights.lo * ones, self.weights.hi * ones)

    def digits(self, weights: Ints) -> Ints:
        """What to store for weights whose first axis is the lane: each less the borrow from those below it."""
        digits = weights.astype(dtype_for(self.weights.magnitude + 1))
        for lane in range(1, len(digits)):
            digits[lane] -= np.less(digits[lane - 1], 0)
        return digits

    def multiply(self, p: Pipeline, name: str, x: Term, weights: Term, lanes: int) -> list[list[Addend]]:
        """For each of `lanes` PEs, the addends that make up its product."""
        addends = products(p, name, x, weights)
        if lanes == 1:
            return [addends]
        assert isinstance(addends[0].operand, Term)
        product = p.held(addends[0].operand)
        bits = None if p.m is None else resized(product.value, lanes * self.spacing)

        def field(low: int, values: Format) -> Term:
            part = None if bits is None else bits[low : low + values.width]
            return Term(
                part.as_signed() if part is not None and values.signed else part, values, product.cycle, name=name
            )

        borrowed = Format(min(self.product.lo, 0) - 1, self.product.hi)
        lows = range(0, lanes * self.spacing, self.spacing)
        return [[Addend(field(low, borrowed), carry=field(low - 1, BIT) if low else None)] for low in lows]


def choose_packing(inputs: Format, weights: Format) -> Packing:
    """The most MACs that fit one DSP. `weights` includes zero, which fills the spare lanes of a folding."""
    best = Packing(inputs, weights)
    for centre in (0,) if inputs.signed else (0, 1 << inputs.width - 1):
        while True:
            wider = Packing(inputs, weights, best.lanes + 1, centre)
            fits = signed_width(wider.operand(wider.lanes)) <= WIDE_PORT and signed_width(wider.centred) <= NARROW_PORT
            if not fits or wider.lanes > WIDE_PORT:
                break
            best = wider
    return best
