"""The two ways in which a number loses bits: rounding drops the low ones, overflow the high ones."""

from enum import Enum

from trigforge.golden.formats import Format, Ints


class Rounding(Enum):
    """QONNX's rounding modes. Up and down mean away from and towards zero."""

    FLOOR = "floor"
    CEIL = "ceil"
    UP = "up"
    DOWN = "down"
    HALF_EVEN = "half_even"
    HALF_UP = "half_up"
    HALF_DOWN = "half_down"


class Overflow(Enum):
    SATURATE = "saturate"
    WRAP = "wrap"


def divide(numerator: Ints, denominator: Ints | int, mode: Rounding) -> Ints:
    """`numerator / denominator`, rounded. The denominator is positive, and twice it fits the numerator's type."""
    whole: Ints = numerator // denominator
    if mode is Rounding.FLOOR:
        return whole
    twice_rest = 2 * (numerator - whole * denominator)
    inexact, tie, past_tie = twice_rest > 0, twice_rest == denominator, twice_rest > denominator
    match mode:
        case Rounding.CEIL:
            rises = inexact
        case Rounding.UP:
            rises = inexact & (whole >= 0)
        case Rounding.DOWN:
            rises = inexact & (whole < 0)
        case Rounding.HALF_EVEN:
            rises = past_tie | (tie & (whole & 1 == 1))
        case Rounding.HALF_UP:
            rises = past_tie | (tie & (whole >= 0))
        case Rounding.HALF_DOWN:
            rises = past_tie | (tie & (whole < 0))
    return whole + rises.astype(whole.dtype)


def fit(values: Ints, target: Format, overflow: Overflow) -> Ints:
    """Bring `values` into `target`. Their type must have room for the sum of a value and the target's span."""
    if overflow is Overflow.WRAP:
        return (values - target.lo) % (target.hi - target.lo + 1) + target.lo
    return values.clip(target.lo, target.hi)
