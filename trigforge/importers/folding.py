"""Folds real scales and biases into an integer step that gives the same code for every sum that a layer can reach."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.steps import Scale, Step, Thresholds
from trigforge.golden.rounding import Rounding, divide
from trigforge.importers.rationals import Rationals

#: Up to this many levels, a comparator for each bit is cheaper than a multiplier.
FEW_LEVELS = 15
#: Up to this many, it is still cheaper than a multiplier whose gain is wider than two DSP ports.
MANY_LEVELS, WIDE_GAIN = 255, 45
HALF = Fraction(1, 2)


def floor_sum(length: int, slope: int, start: int, divisor: int) -> int:
    """The sum of `(slope * k + start) // divisor` over `range(length)`, in as many steps as Euclid's algorithm."""
    total = 0
    while length:
        (rise, slope), (base, start) = divmod(slope, divisor), divmod(start, divisor)
        total += rise * length * (length - 1) // 2 + base * length
        # What is left counts the lattice points under a line, which are counted next along the other axis.
        (length, start), slope, divisor = divmod(slope * length + start, divisor), divisor, slope
    return total


@dataclass(frozen=True)
class _Line:
    """`gain * x + offset` for the integers x from `first` to `last`."""

    gain: Fraction
    offset: Fraction
    first: int
    last: int

    @property
    def denominator(self) -> int:
        return math.lcm(self.gain.denominator, self.offset.denominator)

    def times(self, factor: int, plus: Fraction | int = 0) -> _Line:
        return replace(self, gain=self.gain * factor, offset=self.offset * factor + plus)

    def floors(self) -> int:
        """The sum of the line's floors."""
        whole = self.times(self.denominator)
        start = int(whole.gain * self.first + whole.offset)
        return floor_sum(self.last - self.first + 1, int(whole.gain), start, self.denominator)

    def meets_an_integer(self) -> bool:
        return self.floors() + self.times(-1).floors() > self.first - self.last - 1

    def in_fixed_point(self, bits: int) -> tuple[int, int] | None:
        """A gain and a bias with `bits` fractional bits that give the same floor at every x, if these do."""
        wanted = self.times(1 << bits)
        gain = round(wanted.gain)
        bias = math.floor(max(wanted.offset + (wanted.gain - gain) * x for x in (self.first, self.last)))
        # No floor of this line is below the true one, so if their sums are equal then so is every pair.
        fixed = _Line(Fraction(gain, 1 << bits), Fraction(bias, 1 << bits), self.first, self.last)
        return (gain, bias) if fixed.floors() == self.floors() else None


def fold(gain: Rationals, offset: Rationals, clip: Ints, sums: Format, target: Format, mode: Rounding) -> Step:
    """The cheapest step that gives `gain * x + offset`, rounded, held between `clip`, and saturated to `target`."""
    bounds = clip.clip(target.lo, target.hi)
    used = Format.covering(bounds)
    # Beyond two codes past the ends of the format, all that matters is that a line does not turn back.
    lines = [_relevant(*line, sums, used.lo - 2, used.hi + 2) for line in zip(gain, offset, strict=True)]
    scale = replace(_as_scale(lines, used, mode), clip=exact(clip))
    levels = used.hi - used.lo
    most = 0 if scale.shifts_only else MANY_LEVELS if Format.covering(scale.gain).width > WIDE_GAIN else FEW_LEVELS
    return _as_thresholds(lines, clip, sums, used, mode) if 0 < levels <= most else scale


def _relevant(gain: Fraction, offset: Fraction, sums: Format, low: int, high: int) -> _Line:
    ends = sorted((code - offset) / gain for code in (low, high)) if gain else [sums.lo, sums.hi]
    first, last = (min(max(end, sums.lo), sums.hi) for end in (math.floor(ends[0]), math.ceil(ends[1])))
    return _Line(gain, offset, first, last)


def _as_scale(lines: list[_Line], target: Format, mode: Rounding) -> Scale:
    shift = 0
    if mode is Rounding.CEIL:
        lines, mode = [line.times(1, 1 - Fraction(1, line.denominator)) for line in lines], Rounding.FLOOR
    elif mode.name.startswith("HALF") and not any(line.times(1, HALF).meets_an_integer() for line in lines):
        lines, mode = [line.times(1, HALF) for line in lines], Rounding.FLOOR
    elif mode is not Rounding.FLOOR:
        # The circuit must round, so it needs enough bits to tell a value that is on a step from one that is near it.
        finest = (line.denominator for line in lines)
        shift = max(q.bit_length() - 1 if q.bit_count() == 1 else q.bit_length() + 1 for q in finest)
        lines = [line.times(1 << shift) for line in lines]

    # The line that failed last is the likeliest to fail again, so it is tried first.
    guard, hardest = 0, lines[0]
    while failed := next((line for line in (hardest, *lines) if not line.in_fixed_point(guard)), None):
        guard, hardest = guard + 1, failed
    gains, biases = zip(*filter(None, (line.in_fixed_point(guard) for line in lines)), strict=True)
    return Scale(exact(gains), exact(biases), shift, target, mode, guard=guard)


def _as_thresholds(lines: list[_Line], clip: Ints, sums: Format, target: Format, mode: Rounding) -> Thresholds:
    """Finds where each channel first reaches each code, by bisection on all of them at once."""
    whole = [(abs(line.gain) * line.denominator, line.offset * line.denominator, line.denominator) for line in lines]
    gain, offset, denominator = np.array([[[int(value)] for value in row] for row in whole], object).transpose(1, 0, 2)
    codes = np.arange(target.lo, target.hi + 2).astype(object)
    below = np.full((len(lines), len(codes)), -sums.magnitude - 1, object)
    reached = -below
    while (reached - below > 1).any():
        middle = np.where(reached - below > 1, (below + reached) // 2, reached)
        reaches = divide(gain * middle + offset, denominator, mode).clip(*clip[:, :, None]) >= codes
        below, reached = np.where(reaches, below, middle), np.where(reaches, middle, reached)
    flip = np.array([line.gain < 0 for line in lines])
    return Thresholds(exact(reached[:, 1:-1]), flip, target, exact(reached[:, [0, -1]].T))
