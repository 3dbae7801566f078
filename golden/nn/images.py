"""The operations on images: frames whose positions are the pixels, row after row. A sequence is an image of one row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Plain, Values, Vector


@dataclass(frozen=True)
class Axis:
    """`length` windows along `size` pixels. Window w has the pixels `w * stride + tap * dilation - before`."""

    size: int
    length: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    #: The padding ahead of the first pixel. Less than none crops.
    before: int = 0
    #: Each window is given this many times, which upsamples.
    repeat: int = 1

    def __post_init__(self) -> None:
        if min(self.size, self.length, self.kernel, self.stride, self.dilation, self.repeat) < 1:
            raise ValueError(f"All of an axis but its padding must be 1 or more, unlike {self}")

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        """Those of the output."""
        return self.length * self.repeat

    @property
    def starts(self) -> Ints:
        """The first pixel of each window."""
        return np.arange(self.length) * self.stride - self.before

    @property
    def inside(self) -> Ints:
        """For each window and each of its taps, whether that is a pixel and not padding."""
        places = np.add.outer(self.starts, self.dilation * np.arange(self.kernel))
        return (places >= 0) & (places < self.size)

    @property
    def padded(self) -> bool:
        return self.before > 0 or (self.length - 1) * self.stride - self.before + self.span > self.size


@dataclass(frozen=True)
class Window2D(Plain):
    """At each output pixel, the pixels of its window side by side, row after row, with `fill` for the padding.

    A dense layer after it is a convolution, and a reduction is pooling. With one tap it pads, crops or upsamples.
    """

    rows: Axis
    columns: Axis
    #: None is a value that no maximum picks: the lowest of the input's format.
    fill: int | None = 0
    #: Whether all but the first of a window's repeats hold `fill`, as a transposed convolution needs.
    spread: bool = False

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    def filling(self, x: Format) -> int:
        return x.lo if self.fill is None else self.fill

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if [vector.length for vector in inputs] != [self.rows.size * self.columns.size]:
            raise ValueError(f"{self} cannot take {inputs}")
        (x,), fills = inputs, self.rows.padded or self.columns.padded or self.spread
        values = Format.covering(x.format.lo, x.format.hi, self.filling(x.format)) if fills else x.format
        return Vector(x.size * self.taps, values, self.rows.positions * self.columns.positions)

    def apply(self, values: Sequence[Ints], inputs: Sequence[Vector]) -> Ints:
        return Plain.apply(replace(self, fill=self.filling(inputs[0].format)), values, inputs)

    def _reach(self, inputs: Sequence[Vector]) -> int:
        return max(inputs[0].format.magnitude, abs(self.fill or 0))

    def compute(self, values: Sequence[Values]) -> Values:
        (x,), axes = values, (self.rows, self.columns)
        fill = np.array(x.min() if self.fill is None else self.fill).astype(x.dtype)
        y = x.reshape(len(x), self.rows.size, self.columns.size, -1)
        for number, axis in enumerate(axes, 1):
            places = np.arange(axis.starts[0], axis.starts[-1] + axis.span)
            y = y.take(places, number, mode="clip")
            y.swapaxes(0, number)[(places < 0) | (places >= axis.size)] = fill
        windows = sliding_window_view(y, (self.rows.span, self.columns.span), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
        y = windows[:, :: self.rows.stride, :: self.columns.stride, :: self.rows.dilation, :: self.columns.dilation]
        for number, axis in enumerate(axes, 1):
            if axis.repeat > 1:
                y = y.repeat(axis.repeat, number)
                y.swapaxes(0, number)[(np.arange(axis.positions) % axis.repeat > 0) & self.spread] = fill
        return y.reshape(len(x), self.rows.positions * self.columns.positions, -1)


@dataclass(frozen=True)
class Reduce(Plain):
    """For each channel, the greatest or the sum of the `taps` pixels that a window has put side by side."""

    taps: int
    mode: Literal["max", "sum"]
    #: If there are any, a factor for each position. They make up for the padding that an average leaves out.
    gains: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.taps < 1 or self.mode not in ("max", "sum"):
            raise ValueError(f"A reduction is the max or the sum of 1 or more taps, not the {self.mode} of {self.taps}")

    def bare(self, x: Format) -> Format:
        """Of the result before its gain."""
        return x if self.mode == "max" else x * Format(self.taps, self.taps)

    def result(self, inputs: Sequence[Vector]) -> Vector:
        (x,) = inputs
        if x.size % self.taps or len(self.gains) not in (0, x.length):
            raise ValueError(f"A reduction of {self.taps} taps with {len(self.gains)} gains cannot take {x}")
        gains = Format(min(self.gains, default=1), max(self.gains, default=1))
        return Vector(x.size // self.taps, self.bare(x.format) * gains, x.length)

    def _reach(self, inputs: Sequence[Vector]) -> int:
        return (self.bare(inputs[0].format).magnitude + 1) * (max(map(abs, self.gains), default=0) + 1)

    def compute(self, values: Sequence[Values]) -> Values:
        x = values[0].reshape(*values[0].shape[:2], self.taps, -1)
        y = x.max(axis=2) if self.mode == "max" else x.sum(axis=2, dtype=x.dtype)
        return y * np.array(self.gains).astype(x.dtype)[:, None] if self.gains else y
