"""How integers stand for real values at the two ends of an MLP, and the exact step from one such grid to another."""

from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from qonnx.custom_op.general.intquant import resolve_rounding_mode

from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.operations import Vector
from trigforge.golden.nn.steps import Scale, Step
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.importers.builder import Builder
from trigforge.importers.rationals import Rationals, rationals, rounded
from trigforge.importers.tensors import ENDLESS, Floats, Tensor
from trigforge.nn.host import saturated
from trigforge.nn.kernel import PIECE


@dataclass(frozen=True, eq=False)
class Line:
    """`clip(gain * v + offset, low, high)`, with an entry for each element of a vector."""

    gain: Rationals
    offset: Rationals
    low: Rationals
    high: Rationals

    @classmethod
    def of(cls, gain: Any, offset: Any = 0, low: Any = -ENDLESS, high: Any = ENDLESS) -> Self:
        return cls(*(rationals(row) for row in np.broadcast_arrays(gain, offset, low, high)))

    @classmethod
    def joined(cls, lines: list[Line]) -> Self:
        return cls(*map(np.concatenate, zip(*(line.rows for line in lines), strict=True)))

    @property
    def rows(self) -> list[Rationals]:
        return [getattr(self, row.name) for row in fields(self)]

    @property
    def clips(self) -> bool:
        return bool((np.abs(np.concatenate([self.low, self.high])) < 2**128).any())

    def __len__(self) -> int:
        return len(self.gain)

    def __getitem__(self, elements: slice) -> Line:
        return Line(*(row[elements] for row in self.rows))

    def __call__(self, values: NDArray[Any]) -> Floats:
        gain, offset, low, high = (row.astype(np.float64) for row in self.rows)
        return (values.astype(np.float64) * gain + offset).clip(low, high)

    def after(self, tensor: Tensor) -> Tensor:
        return tensor.affine(self.gain, self.offset).clipped(self.low, self.high)

    def then(self, other: Line) -> Line:
        tensor = other.after(self.after(Tensor.of(INPUT, (len(self),), 0)))
        return Line(tensor.gain, tensor.offset, tensor.low, tensor.high)

    @property
    def inverse(self) -> Line:
        """As far as the clips allow. An element that the line ignores becomes 0."""
        gain = np.array([1 / each if each else Fraction(0) for each in self.gain], object)
        return Line.of(gain, -self.offset * gain)


@dataclass(frozen=True, eq=False)
class Reading:
    """A real value's code is `line(value)`, rounded, and saturated to `format`."""

    line: Line
    format: Format
    #: None rounds what is not whole to the odd code beside it, which a later and coarser rounding cannot tell from
    #: the value itself. Only the host does that.
    rounding: Rounding | None

    def __getitem__(self, elements: slice) -> Reading:
        return replace(self, line=self.line[elements])

    def same(self, other: Reading) -> bool:
        rows = zip(self.line.rows, other.line.rows, strict=True)
        return (self.format, self.rounding) == (other.format, other.rounding) and all(np.array_equal(*r) for r in rows)

    def encode(self, values: NDArray[Any]) -> tuple[Ints, int]:
        """The codes of rows of values, which are taken as float32, and how many lay outside the format."""
        codes, outside, most = np.zeros(values.shape, self.format.dtype), 0, np.finfo(np.float32).max
        rows = PIECE // max(len(self.line), 1)
        for start in range(0, len(values), rows):
            scaled = self.line(values[start : start + rows].astype(np.float64).clip(-most, most).astype(np.float32))
            if self.rounding is None:
                whole = np.floor(scaled / 2) + np.ceil(scaled / 2)
            else:
                whole = resolve_rounding_mode(self.rounding.name)(scaled)
            codes[start : start + rows], count = saturated(whole, self.format)
            outside += count
        return codes, outside

    def example(self, codes: Ints) -> Floats:
        """Real values that have these codes."""
        return self.line.inverse(codes)


def step_for(line: Line, source: Format, target: Format | None, rounding: Rounding) -> Step | None:
    """What takes codes in `source` to `line(code)`, rounded, and saturated to any `target`. None if nothing changes."""
    builder = Builder(Vector(len(line), source))
    codes = builder.quantise(line.after(Tensor.of(INPUT, (len(line),), 0)), target, rounding, "")
    if builder.layers:
        return builder.layers[0].step
    if (codes.gain == 1).all() and not codes.offset.any():
        return None
    # The builder leaves a gain and an offset that are whole for whatever reads them next.
    gain, bias, *reach = (exact(rounded(row, rounding)) for row in (codes.gain, codes.offset, *codes.reach(source)))
    return Scale(gain, bias, 0, Format.covering(*reach))
