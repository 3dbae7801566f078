"""Exact arithmetic on a model's constants. Every float is a fraction, so nothing is lost by treating it as one."""

import math
from collections.abc import Iterable
from fractions import Fraction
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.rounding import Rounding, divide

#: An array of `Fraction`s.
Rationals = NDArray[Any]


def rationals(values: ArrayLike) -> Rationals:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(np.asarray(values).astype(object)), object)


def rounded(values: Rationals, mode: Rounding) -> Ints:
    numerators, denominators = (np.frompyfunc(attrgetter(part), 1, 1)(values) for part in ("numerator", "denominator"))
    return divide(numerators, denominators, mode)


def whole(values: Rationals) -> bool:
    return all(value.denominator == 1 for value in values.flat)


def common_unit(values: Iterable[Fraction]) -> Fraction:
    """The largest number of which every value is a whole multiple, or 1 if all are zero."""
    numerators, denominators = zip(*(value.as_integer_ratio() for value in values), strict=True)
    return Fraction(math.gcd(*numerators) or 1, math.lcm(*denominators))


def inverse_root(value: Fraction) -> Fraction:
    """`1 / sqrt(value)`: exact if it is rational, and otherwise to the 53 bits of a float64."""
    root = Fraction(math.isqrt(value.denominator), math.isqrt(value.numerator))
    return root if root * root * value == 1 else Fraction(1 / math.sqrt(value))


def integer_rows(weights: NDArray[np.float64]) -> tuple[Ints, Rationals]:
    """Integers, and a unit for each row, whose product is exactly `weights`.

    All rows share one unit unless that would cost more than a bit, since equal units make for a cheaper step.
    """
    mantissas, exponents = np.frexp(weights)
    digits = np.ldexp(mantissas, 53).astype(np.int64)
    lowest = np.maximum(digits & -digits, 1)
    powers = np.where(digits == 0, 1 << 12, exponents - 53 + np.log2(lowest).astype(np.int64))
    odd = np.gcd.reduce(digits // lowest, axis=1)

    def on_grid(factors: Ints, shifts: Ints) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        units = np.ldexp(np.maximum(factors, 1).astype(np.float64), np.where(factors == 0, 0, shifts))
        return weights / units[:, None], units

    own, shared = on_grid(odd, powers.min(axis=1)), on_grid(np.full_like(odd, np.gcd.reduce(odd)), powers.min())
    codes, units = shared if np.abs(shared[0]).max() <= 2 * np.abs(own[0]).max() else own
    fits = Format(int(codes.min()), int(codes.max())).width < 63
    return exact(codes.astype(np.int64) if fits else np.frompyfunc(int, 1, 1)(codes)), rationals(units)
