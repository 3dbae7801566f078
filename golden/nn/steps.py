"""The steps that narrow a layer's sums: a shift or a multiply and shift, thresholds, and tables.

Each maps rows of integers, one channel a column, into its `format`, and counts the values that did not fit there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.golden.rounding import Overflow, Rounding, divide, fit

#: The numbers of some of a step's channels.
Channels = Ints | list[int]


@dataclass(frozen=True, eq=False)
class Scale:
    """`gain * x + bias`, floored by `guard` bits, rounded by `shift` bits, held between `clip`, and fitted to `format`.

    The guard bits let a gain that is no binary fraction, such as 1/6, land exactly on its ties. `clip` is an
    activation such as ReLU, with a lower and an upper row, and what it cuts does not count as saturated.
    """

    gain: Ints
    bias: Ints
    shift: int
    format: Format
    rounding: Rounding = Rounding.FLOOR
    overflow: Overflow = Overflow.SATURATE
    guard: int = 0
    clip: Ints | None = None

    def __post_init__(self) -> None:
        if self.gain.ndim != 1 or self.bias.shape != self.gain.shape:
            raise ValueError(f"A gain and a bias are needed for each channel, not {self.gain.shape}, {self.bias.shape}")
        if min(self.shift, self.guard) < 0:
            raise ValueError(f"The shift and the guard must be 0 or more, not {self.shift} and {self.guard}")
        if self.clip is not None and (self.clip.shape != (2, self.channels) or (self.clip[0] > self.clip[1]).any()):
            raise ValueError(f"A clip is a lower and an upper limit for each channel, not {self.clip}")
        if self.overflow is Overflow.WRAP and self.format != Format.of_bits(
            self.format.width, signed=self.format.signed
        ):
            raise ValueError(f"Only a format that fills its bits can wrap, not {self.format!r}")

    @property
    def channels(self) -> int:
        return len(self.gain)

    def of(self, channels: Channels) -> Scale:
        clip = None if self.clip is None else self.clip[:, channels]
        return replace(self, gain=self.gain[channels], bias=self.bias[channels], clip=clip)

    @property
    def shifts_only(self) -> bool:
        """Whether all the channels share a gain that is a power of two, so that nothing is multiplied."""
        gain = int(self.gain[0])
        return gain > 0 and gain.bit_count() == 1 and bool((self.gain == gain).all())

    @property
    def form(self) -> str:
        return "shift" if self.shifts_only else "multiply and shift"

    @cached_property
    def _constants(self) -> list[Ints]:
        """The gain, the bias and any clips. One that all channels share is a single value, which is much faster."""
        rows = (self.gain, self.bias, *(() if self.clip is None else self.clip))
        return [row[:1].reshape(()) if (row == row[0]).all() else row for row in rows]

    @cached_property
    def _reach(self) -> tuple[int, int]:
        """The largest gain, and a bound on all else that `apply` adds or compares."""
        constants = (self.bias, 0 if self.clip is None else self.clip)
        rest = sum(Format.covering(values).magnitude for values in constants) + 2 * self.format.magnitude
        return Format.covering(self.gain).magnitude, rest + (2 << self.shift + self.guard)

    def apply(self, x: Ints, source: Format) -> tuple[Ints, int]:
        work = dtype_for((source.magnitude + 1) * (self._reach[0] + 1) + self._reach[1])
        gain, bias, *clip = self._constants
        rounded = x.astype(work)
        if gain.ndim or gain != 1:
            rounded *= gain.astype(work)
        if bias.ndim or bias != 0:
            rounded += bias.astype(work)
        if self.rounding is Rounding.FLOOR:
            rounded >>= self.guard + self.shift
        else:
            rounded = divide(rounded >> self.guard, 1 << self.shift, self.rounding)
        if clip:
            rounded = rounded.clip(*(end.astype(work) for end in clip))
        fitted = fit(rounded, self.format, self.overflow)
        return fitted.astype(self.format.dtype), int(np.count_nonzero(fitted != rounded))


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The lowest value of `format`, plus one for each of its channel's `levels` that x reaches (-x where `flip`).

    A value that is below the first row of `limits`, or reaches the second, counts as saturated.
    """

    levels: Ints
    flip: NDArray[np.bool_]
    format: Format
    limits: Ints | None = None

    def __post_init__(self) -> None:
        shape = (len(self.flip), self.format.hi - self.format.lo)
        if self.levels.shape != shape or not self.levels.size:
            raise ValueError(
                f"Each channel needs a level for each step of the format: {shape}, not {self.levels.shape}"
            )
        if (self.levels[:, 1:] < self.levels[:, :-1]).any():
            raise ValueError("A channel's levels must not fall")

    @property
    def channels(self) -> int:
        return len(self.flip)

    def of(self, channels: Channels) -> Thresholds:
        limits = None if self.limits is None else self.limits[:, channels]
        return replace(self, levels=self.levels[channels], flip=self.flip[channels], limits=limits)

    @property
    def form(self) -> str:
        return "thresholds"

    def apply(self, x: Ints, source: Format) -> tuple[Ints, int]:
        turned = x.astype(source.dtype) * np.where(self.flip, -1, 1).astype(source.dtype)
        y = np.full(x.shape, self.format.lo, self.format.dtype)
        for level in self.levels.T:
            y += (turned >= level).astype(y.dtype)
        beyond = 0 if self.limits is None else np.count_nonzero((turned < self.limits[0]) | (turned >= self.limits[1]))
        return y, int(beyond)


@dataclass(frozen=True, eq=False)
class Table:
    """A curve with a centre of symmetry, such as a sigmoid, of which only the upper half is stored.

    Entry k serves the x with `x >> shift == k`, and the last entry all larger ones. A negative x gives `mirror` less
    the entry of `-x - 1`.
    """

    entries: Ints
    shift: int
    mirror: int

    def __post_init__(self) -> None:
        if self.entries.ndim != 1 or len(self.entries).bit_count() != 1 or self.shift < 0:
            raise ValueError(f"A table has a power of two of entries and a shift of 0 or more, unlike {self}")

    @property
    def channels(self) -> None:
        """One table serves them all."""

    def of(self, channels: Channels) -> Table:
        return self

    @property
    def form(self) -> str:
        return f"table of {len(self.entries)}"

    @cached_property
    def format(self) -> Format:
        upper = Format.covering(self.entries)
        return Format.covering(upper.lo, upper.hi, self.mirror - upper.lo, self.mirror - upper.hi)

    @cached_property
    def _both_halves(self) -> Ints:
        return np.append(self.mirror - self.entries[::-1].astype(object), self.entries).astype(self.format.dtype)

    def apply(self, x: Ints, source: Format) -> tuple[Ints, int]:
        half = len(self.entries)
        index = x.astype(dtype_for(max(source.magnitude + half, 1 << self.shift)), copy=False) >> self.shift
        index += half
        if index.dtype == object:
            index = index.clip(0, 2 * half).astype(np.intp)
        return self._both_halves.take(index, mode="clip"), 0


@dataclass(frozen=True, eq=False)
class FullTable:
    """Any curve. Entry k serves the x with `x >> shift == k + index.lo`, and an x past either end is saturated."""

    entries: Ints
    shift: int
    #: Whether half of the entries are for negative x.
    signed: bool

    def __post_init__(self) -> None:
        if self.entries.ndim != 1 or len(self.entries).bit_count() != 1 or len(self.entries) < 2 or self.shift < 0:
            raise ValueError(f"A full table has 2, 4, 8... entries and a shift of 0 or more, unlike {self}")

    @property
    def channels(self) -> None:
        """One table serves them all."""

    def of(self, channels: Channels) -> FullTable:
        return self

    @property
    def form(self) -> str:
        return f"full table of {len(self.entries)}"

    @property
    def index(self) -> Format:
        return Format.of_bits(len(self.entries).bit_length() - 1, signed=self.signed)

    @cached_property
    def format(self) -> Format:
        return Format.covering(self.entries)

    def apply(self, x: Ints, source: Format) -> tuple[Ints, int]:
        wanted = x.astype(dtype_for(max(source.magnitude, len(self.entries), 1 << self.shift))) >> self.shift
        index = wanted.clip(self.index.lo, self.index.hi)
        return self.entries[index.astype(np.intp) - self.index.lo], int(np.count_nonzero(index != wanted))


Step = Scale | Thresholds | Table | FullTable
