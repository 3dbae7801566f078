"""What a layer does before its step. Values are arrays of rows x positions x elements.

`result` gives the shape and the range of an operation's output, and `apply` its exact values. Those that only move or
combine values also have `compute`, which works in the type that it is given, floats included.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from trigforge.golden.formats import Format, Ints, dtype_for

Values = NDArray[Any]
#: A sparse product takes about this many times as long for each weight, and no small one is worth it.
SPARSE_GAIN, SPARSE_LEAST = 8, 2048


@dataclass(frozen=True)
class Vector:
    """`size` elements at each of `length` positions: 1 for a plain vector, more for a frame, None for a stream."""

    size: int
    format: Format
    length: int | None = 1


@dataclass(frozen=True)
class Loadable:
    """Weights that are written at run time, and may differ between rows. Layers with one `name` share them."""

    name: str
    weights: Format
    bias: Format


@dataclass(frozen=True, eq=False)
class Dense:
    """`weights @ x + bias` at each position, with a row of weights for each output."""

    weights: Ints
    bias: Ints
    loadable: Loadable | None = None

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or not self.weights.size or self.bias.shape != self.weights.shape[:1]:
            raise ValueError(f"Each row of weights needs one bias, unlike {self.weights.shape} and {self.bias.shape}")

    @cached_property
    def _sums(self) -> tuple[Ints, Ints]:
        """The sums of each row's positive weights, and of its negative ones."""
        wide = self.weights.astype(dtype_for(Format.covering(self.weights).magnitude * self.weights.shape[1]))
        return np.maximum(wide, 0).sum(axis=1).astype(object), np.minimum(wide, 0).sum(axis=1).astype(object)

    @cached_property
    def row_counts(self) -> Ints:
        """How many of each row's weights are not zero."""
        return np.count_nonzero(self.weights, axis=1)

    @cached_property
    def _sparse(self) -> bool:
        return self.weights.size > SPARSE_GAIN * max(int(self.row_counts.sum()), SPARSE_LEAST)

    @cached_property
    def _matrices(self) -> dict[DTypeLike, Any]:
        return {}

    def _matrix(self, work: DTypeLike) -> Any:
        """The weights in the type `work`, and without their zeros if that is worth the wait for scipy."""
        if work not in self._matrices:
            self._matrices[work] = matrix = self.weights.astype(work)
            if self._sparse and matrix.dtype != object:
                from scipy.sparse import csr_array

                self._matrices[work] = csr_array(matrix)
        return self._matrices[work]

    def reaches(self, x: Format) -> tuple[Ints, Ints]:
        """The least and the greatest value of each output, with the layer's own weights."""
        (rising, falling), bias = self._sums, self.bias.astype(object)
        return rising * x.lo + falling * x.hi + bias, rising * x.hi + falling * x.lo + bias

    def result(self, inputs: Sequence[Vector]) -> Vector:
        count = self.weights.shape[1]
        if [vector.size for vector in inputs] != [count]:
            raise ValueError(f"Weights of shape {self.weights.shape} cannot take the inputs {inputs}")
        x = inputs[0].format
        if self.loadable:
            reach = x * self.loadable.weights * Format(count, count) + self.loadable.bias
        else:
            reach = Format.covering(*self.reaches(x))
        return Vector(len(self.weights), reach, inputs[0].length)

    def apply(self, values: Sequence[Ints], inputs: Sequence[Vector], loaded: tuple[Ints, Ints] | None = None) -> Ints:
        """`loaded` holds weights and biases for each row, in place of the layer's own."""
        (x,), (weights, bias) = values, loaded or (self.weights, self.bias)
        if self.loadable:
            heaviest, bias_reach = self.loadable.weights.magnitude * x.shape[-1], self.loadable.bias.magnitude
        else:
            heaviest, bias_reach = int(np.subtract(*self._sums).max()), Format.covering(bias).magnitude
        reach = (heaviest + 1) * (inputs[0].format.magnitude + 1)
        # Floating point is many times faster, and exact while every partial sum is an integer that it can hold.
        work: DTypeLike = np.float32 if reach <= 1 << 24 else np.float64 if reach <= 1 << 53 else dtype_for(reach)
        whole = dtype_for(reach + bias_reach)
        if self._sparse and not loaded:
            work = whole
        if loaded:
            products = x.astype(work) @ weights.swapaxes(-1, -2).astype(work)
        else:
            # With each element's values together in memory, a weight is applied to all the rows at a stroke.
            products = (self._matrix(work) @ x.reshape(-1, x.shape[-1]).T.astype(work, order="C")).T
        sums = products if work == whole else products.astype(dtype_for(reach), copy=False).astype(whole, copy=False)
        sums = sums.reshape(*x.shape[:-1], -1)
        sums += bias[..., None, :].astype(whole)
        return sums


class Plain:
    """An operation with no weights."""

    def result(self, inputs: Sequence[Vector]) -> Vector:
        raise NotImplementedError

    def compute(self, values: Sequence[Values]) -> Values:
        raise NotImplementedError

    def _reach(self, inputs: Sequence[Vector]) -> int:
        return max(vector.format.magnitude for vector in (*inputs, self.result(inputs)))

    def apply(self, values: Sequence[Ints], inputs: Sequence[Vector]) -> Ints:
        work = _working_type(self, tuple(inputs))
        return self.compute([x.astype(work, copy=False) for x in values])


@lru_cache(256)
def _working_type(op: Plain, inputs: tuple[Vector, ...]) -> np.dtype[Any]:
    """A recurrence asks again at every position."""
    return dtype_for(op._reach(inputs))


def _alike(inputs: Sequence[Vector], count: int, what: str) -> Vector:
    if len(inputs) != count or len({(vector.size, vector.length) for vector in inputs}) != 1:
        raise ValueError(f"{what} needs {count} inputs of one shape, not {inputs}")
    return inputs[0]


@dataclass(frozen=True)
class Sum(Plain):
    """Its inputs added element by element, each times its gain. With the one gain 1, a layer is only its step."""

    gains: tuple[int, ...] = (1,)

    def result(self, inputs: Sequence[Vector]) -> Vector:
        first = _alike(inputs, len(self.gains), "A sum")
        terms = (vector.format * Format(gain, gain) for vector, gain in zip(inputs, self.gains, strict=True))
        return replace(first, format=sum(terms, Format(0, 0)))

    def _reach(self, inputs: Sequence[Vector]) -> int:
        return sum(vector.format.magnitude + 1 for vector in inputs) * (max(map(abs, self.gains)) + 1)

    def compute(self, values: Sequence[Values]) -> Values:
        first, *rest = (x if gain == 1 else x * gain for x, gain in zip(values, self.gains, strict=True))
        return sum(rest, first)


@dataclass(frozen=True)
class Product(Plain):
    """Two inputs multiplied element by element."""

    def result(self, inputs: Sequence[Vector]) -> Vector:
        return replace(_alike(inputs, 2, "A product"), format=inputs[0].format * inputs[1].format)

    def compute(self, values: Sequence[Values]) -> Values:
        return values[0] * values[1]


@dataclass(frozen=True)
class Concat(Plain):
    """The elements of its inputs, one input after another, at each position."""

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if len({vector.length for vector in inputs}) != 1:
            raise ValueError(f"A concatenation needs inputs of one length, not {inputs}")
        ends = (end for vector in inputs for end in (vector.format.lo, vector.format.hi))
        return Vector(sum(vector.size for vector in inputs), Format.covering(*ends), inputs[0].length)

    def compute(self, values: Sequence[Values]) -> Values:
        return np.concatenate(values, axis=-1)


def _check_start(start: int, length: int | None) -> None:
    if start < 0 or (start and length is not None):
        raise ValueError(f"A start is 0, or on a stream later, and not {start}")


@dataclass(frozen=True)
class Window(Plain):
    """At position p, the input's positions `p * stride + tap` side by side, with zeros for those that it lacks.

    A dense layer after it is a convolution. With one output position it flattens a frame, or picks from it. On a
    stream, `length` is None and the taps reach only into the past.
    """

    taps: tuple[int, ...]
    length: int | None
    stride: int = 1
    #: On a stream, the input's positions before this one count as zeros.
    start: int = 0

    def __post_init__(self) -> None:
        if not self.taps or list(self.taps) != sorted(set(self.taps)) or self.stride < 1 or self.length == 0:
            raise ValueError(f"A window has rising taps, a stride of 1 or more and an output, unlike {self}")
        if self.length is None and (self.stride > 1 or self.taps[-1] > 0):
            raise ValueError(f"A window on a stream has stride 1 and no tap above 0, unlike {self}")
        _check_start(self.start, self.length)

    def result(self, inputs: Sequence[Vector]) -> Vector:
        (x,) = inputs
        if (x.length is None) != (self.length is None):
            raise ValueError(f"{self} cannot take {x}")
        return Vector(x.size * len(self.taps), Format.covering(x.format.lo, x.format.hi, 0), self.length)

    def compute(self, values: Sequence[Values]) -> Values:
        (x,) = values
        length, before = self.length or x.shape[1], max(-self.taps[0], 0)
        reach = (length - 1) * self.stride + 1
        padded = np.zeros((len(x), before + max(x.shape[1], reach + self.taps[-1]), x.shape[2]), x.dtype)
        padded[:, before : before + x.shape[1]] = x
        padded[:, : before + self.start] = 0
        span = self.taps[-1] - self.taps[0] + 1
        windows = sliding_window_view(padded[:, before + self.taps[0] :], span, axis=1)[:, : reach : self.stride]
        # Without a dilation a window is one run of memory, and copying runs is many times faster than picking taps.
        picked = slice(None) if span == len(self.taps) else np.subtract(self.taps, self.taps[0])
        return windows.swapaxes(2, 3)[:, :, picked].reshape(len(x), length, -1)


@dataclass(frozen=True)
class Peak(Plain):
    """The maximum finder: of three elements, the middle one if it is above the first and not below the last, or 0."""

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if [vector.size for vector in inputs] != [3]:
            raise ValueError(f"A maximum finder needs one input of three elements, not {inputs}")
        return replace(inputs[0], size=1, format=Format.covering(inputs[0].format.lo, inputs[0].format.hi, 0))

    def compute(self, values: Sequence[Values]) -> Values:
        before, middle, after = np.split(values[0], 3, axis=-1)
        return np.where((middle > before) & (middle >= after), middle, np.zeros_like(middle))


@dataclass(frozen=True)
class Previous:
    """A recurrent cell's state: the later layer `of`, `lag` positions earlier, and zeros before it has begun.

    It has no input, and `vector` declares what `of` will give.
    """

    of: str
    vector: Vector
    lag: int = 1
    #: On a stream, the positions of `of` before this one count as zeros.
    start: int = 0

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if inputs or self.lag < 1 or not self.vector.format.lo <= 0 <= self.vector.format.hi:
            raise ValueError(f"A state has no input, a lag of 1 or more and room for zero, unlike {self}")
        _check_start(self.start, self.vector.length)
        return self.vector


Operation = Dense | Plain | Previous
