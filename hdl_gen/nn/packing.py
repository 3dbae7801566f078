"""Several MACs in one DSP: the weights of several PEs, side by side, times the input that they share.

The wide port takes `sum(w[j] << j * spacing)`, so the product holds each `x * w[j]` in a field of its own. A negative
product borrows one from the field above it, and the bit below each field says whether it did. That bit goes into the
adder tree as a carry, so unpacking costs no adder.
"""

from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.hdl_gen.arithmetic import NARROW_PORT, WIDE_PORT, signed_width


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

    @property
    def product(self) -> Format:
        return self.centred * self.weights

    @property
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
