"""A model's real-valued tensor, as an exact function of integers that the circuit has or could have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Operation
from trigforge.importers.formulas import Formula
from trigforge.importers.rationals import Rationals

Floats = NDArray[np.float64]

#: Stands in for an end that a range does not have. It is beyond every float32.
ENDLESS = Fraction(1 << 256)
#: Calibration data has sizes up to this, so that sums of it stay within float32. Below its inverse it counts as zero.
LARGEST = 1e30


def check_range(values: Floats | float) -> None:
    if not np.abs(values).max() <= LARGEST:
        raise RefusedError(f"These inputs lead to values above {LARGEST:g}, which float32 arithmetic cannot bear")


@dataclass(frozen=True, eq=False)
class Pending:
    """The linear part of a layer whose step is not known yet."""

    inputs: tuple[str, ...]
    op: Operation
    origin: str


@dataclass(frozen=True, eq=False)
class Bent:
    """A function of each element of a tensor, which waits for a quantiser to make integers of it."""

    #: Flat, with an element for each channel of its source.
    argument: Tensor
    formula: Formula


_CONSTANTS = ("gain", "offset", "low", "high")


def compact(array: NDArray[Any]) -> NDArray[Any]:
    """With one entry along each axis over which `array` was only broadcast."""
    return array[(..., *(slice(None if stride else 1) for stride in array.strides))]


@dataclass(frozen=True, eq=False)
class Tensor:
    """`clip(gain * source[index] + offset, low, high)`. The fractions broadcast to the tensor's shape.

    That form is closed under element-wise constants, BatchNorm, ReLU and reshapes, so none of them needs a circuit.
    """

    #: A layer's name, a layer to be, a function, or None for the model's own real input.
    source: str | Pending | Bent | None
    index: Ints
    gain: Rationals
    offset: Rationals
    low: Rationals
    high: Rationals
    #: The size of the terms that went into each value, which is what an error of float32 rounding scales with.
    terms: Floats

    @classmethod
    def of(cls, source: str | Pending | Bent | None, shape: tuple[int, ...], terms: Floats | float) -> Self:
        """The integers of `source` themselves."""
        constants = (np.full((1,) * len(shape), Fraction(value), object) for value in (1, 0, -ENDLESS, ENDLESS))
        gain, offset, low, high = constants
        return cls(
            source, np.arange(math.prod(shape)).reshape(shape), gain, offset, low, high, np.broadcast_to(terms, shape)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    def affine(self, gain: Rationals | Fraction | int = 1, offset: Rationals | Fraction | int = 0) -> Self:
        ends = self.low * gain + offset, self.high * gain + offset
        terms = self.terms * np.abs(np.asarray(gain, np.float64)) + np.abs(np.asarray(offset, np.float64))
        return replace(
            self,
            gain=self.gain * gain,
            offset=self.offset * gain + offset,
            low=np.minimum(*ends),
            high=np.maximum(*ends),
            terms=terms,
        )

    def clipped(self, low: Rationals | Fraction = -ENDLESS, high: Rationals | Fraction = ENDLESS) -> Self:
        lower, upper = (np.minimum(np.maximum(end, low), high) for end in (self.low, self.high))
        return replace(self, low=lower, high=upper)

    def rearranged(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        arrays: dict[str, Any] = {
            key: compact(move(np.broadcast_to(getattr(self, key), self.shape))) for key in _CONSTANTS
        }
        return replace(self, index=move(self.index), terms=move(self.terms), **arrays)

    def in_source_order(self) -> Self:
        order = self.index.ravel().argsort()
        return self.rearranged(lambda array: array.ravel()[order])

    def by_channel(self, size: int) -> Self | None:
        """Flat, for a source with `size` elements at each position, or None if its constants differ between those."""
        if self.index.size == size:
            return self.in_source_order()
        channels, examples, terms = self.index.ravel() % size, np.zeros(size, int), np.zeros(size)
        examples[channels] = np.arange(len(channels))
        for array in (getattr(self, key) for key in _CONSTANTS):
            numbers: dict[Fraction, int] = {}
            kinds = np.reshape([numbers.setdefault(value, len(numbers)) for value in array.flat], array.shape)
            kinds = np.broadcast_to(kinds, self.shape).ravel()
            if (kinds != kinds[examples][channels]).any():
                return None
        np.maximum.at(terms, channels, self.terms.ravel())
        return replace(self.rearranged(lambda array: array.flat[examples]), index=np.arange(size), terms=terms)

    @property
    def root(self) -> str | Pending | None:
        """The integers behind it, beneath any functions."""
        return self.source.argument.root if isinstance(self.source, Bent) else self.source

    def rebased(self, root: str | Pending, signs: Ints | None = None) -> Self:
        """With other integers behind it: for each of their channels, those times the `signs` stand for the old."""
        if isinstance(bent := self.source, Bent):
            return replace(self, source=Bent(bent.argument.rebased(root, signs), bent.formula))
        return replace(self, source=root, gain=self.gain if signs is None else self.gain * signs[self.index].tolist())

    def reach(self, source: Format) -> tuple[Rationals, Rationals]:
        """The least and the greatest value before clipping."""
        ends = self.gain * source.lo + self.offset, self.gain * source.hi + self.offset
        return np.minimum(*ends), np.maximum(*ends)

    def in_floats(self) -> FloatTensor:
        gain, offset, low, high = (
            np.broadcast_to(getattr(self, key).astype(np.float64), self.shape).ravel() for key in _CONSTANTS
        )
        return FloatTensor(self.index.ravel(), gain, offset, low, high)


@dataclass(frozen=True, eq=False)
class FloatTensor:
    """A tensor's function in float64, on flat rows."""

    index: Ints
    gain: Floats
    offset: Floats
    low: Floats
    high: Floats

    @property
    def clips(self) -> bool:
        return bool((np.abs([self.low, self.high]) < 2.0**128).any())

    def picked(self, order: Ints) -> FloatTensor:
        return FloatTensor(*(array[order] for array in (self.index, self.gain, self.offset, self.low, self.high)))

    def __call__(self, source: NDArray[Any]) -> Floats:
        in_order = (np.diff(self.index) == 1).all()
        values = (source if in_order else source[:, self.index]).astype(np.float64)
        values *= self.gain
        values += self.offset
        return values.clip(self.low, self.high, out=values) if self.clips else values

    def inverse(self, values: Floats) -> Floats:
        """A source that gives `values`, as far as the clips allow."""
        source = np.empty_like(values)
        source[:, self.index] = (values - self.offset) / np.where(self.gain == 0, 1, self.gain)
        return source
