"""How a window on an image and a reduction are folded, and which input each window waits for and lets go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np
from amaranth import Cat, Mux, Value

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.hdl_gen.arithmetic import Addend, scaled, scaling_count, total
from trigforge.hdl_gen.costs import LUT, adder_cost
from trigforge.hdl_gen.memories import FOLDED_LUT_WORDS
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.requantiser import Lane
from trigforge.hdl_gen.pipeline import Lookup, Pipeline, Term
from trigforge.hdl_gen.resources import Resources, counter, delay_line, ram, rom


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def _last_pixels(axis: Axis) -> Ints:
    return (axis.starts + axis.span - 1).clip(0, axis.size - 1)


def _first_pixels(axis: Axis) -> Ints:
    """What is cropped before the first window is kept until that is done, so a frame is let go only in its own time."""
    return np.append(0, axis.starts[1:].clip(0, axis.size - 1))


@dataclass(frozen=True)
class WindowFolding(Folding):
    """A beat holds part of a pixel, some pixels of one row of the kernel, or some of its whole rows."""

    @property
    def window(self) -> Window2D:
        assert isinstance(self.layer.op, Window2D)
        return self.layer.op

    @property
    def lane_choices(self) -> list[int]:
        channels, width = self.inputs[0].size, self.window.columns.kernel
        taps = {*divisors(width), *(width * count for count in divisors(self.window.rows.kernel))}
        return sorted({*divisors(channels), *(channels * count for count in taps)})

    @property
    def each(self) -> int:
        """The beats of one input pixel."""
        return self.inputs[0].size // self.lanes(0)

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and the columns of the kernel that are in one beat."""
        taps = self.pe // self.lanes(0)
        return max(taps // self.window.columns.kernel, 1), min(taps, self.window.columns.kernel)

    @cached_property
    def needed(self) -> tuple[Ints, Ints]:
        """For each row and each column of windows. A window is read once the sum of the two, in beats, has come in."""
        rows, columns = self.window.rows, self.window.columns
        return _last_pixels(rows) * columns.size * self.each, (_last_pixels(columns) + 1) * self.each

    @cached_property
    def passed(self) -> tuple[Ints, Ints, Ints]:
        """Likewise, the beats that neither a window nor any later one reads.

        The third array says of each row of windows whether the next has left its top row of pixels behind. Only then,
        and on the row's last repeat, does the share of the column count.
        """
        rows, columns = self.window.rows, self.window.columns
        tops = _first_pixels(rows)
        leaving = np.append(np.diff(tops) > 0, True)
        return tops * columns.size * self.each, _first_pixels(columns) * self.each, leaving

    def resources(self, store: int) -> Resources:
        (high, wide), window, beat = self.tile, self.window, self.lanes(0) * self.inputs[0].format.width
        address, count = (store - 1).bit_length(), (4 * self.beats_in(0)).bit_length()
        copy = ram(beat, 1 << address) + Resources(lut=address + beat * (window.rows.padded or window.columns.padded))
        sides = (window.rows, high), (window.columns, wide)
        edges = sum(axis.size.bit_length() * taps for axis, taps in sides if axis.padded)
        counters = sum(map(counter, (window.rows.positions, window.columns.positions, self.rows)), Resources()) * 2
        return copy * (high * wide) + counters + Resources(lut=edges + 3 * count, ff=2 * (count + address))


@dataclass(frozen=True)
class ReduceFolding(Folding):
    """Takes `simd` elements a beat: part of a tap, which is then also its `pe`, or some whole taps."""

    @property
    def reduction(self) -> Reduce:
        assert isinstance(self.layer.op, Reduce)
        return self.layer.op

    @property
    def simd_choices(self) -> list[int]:
        channels = self.sums.size
        return sorted({*divisors(channels), *(channels * count for count in divisors(self.reduction.taps))})

    def lanes(self, way: int) -> int:
        return self.simd

    @property
    def columns(self) -> int:
        return self.reduction.taps * self.pe // self.simd

    @property
    def bare(self) -> Format:
        return self.reduction.bare(self.inputs[0].format)

    @cached_property
    def gains(self) -> Format:
        return Format(min(self.reduction.gains, default=1), max(self.reduction.gains, default=1))

    @cached_property
    def multipliers(self) -> int:
        return super().multipliers + self.pe * scaling_count(self.bare, self.gains)

    def share(self, p: Pipeline, name: str, values: Sequence[Value | None]) -> Term:
        """The reduction of one channel's values in a beat that is taken on cycle 0, from a register."""
        each = self.inputs[0].format
        terms = [p.at(Term(value, each, name=f"{name}_x{tap}"), 1) for tap, value in enumerate(values)]
        if self.reduction.mode == "sum":
            return p.held(total(p, f"{name}_sum", map(Addend, terms)))
        cost = adder_cost(each.width) + 2 * LUT
        while len(terms) > 1:
            greater = p.op(f"{name}_max", cost, each, lambda a, b: Mux(a > b, a, b), *terms[:2], luts=2 * each.width)
            terms = [*terms[2:], greater]
        return p.held(terms[0])

    def gained(self, p: Pipeline, name: str, bare: Term, read: Callable[[int], Value] = lambda cycle: Cat()) -> Term:
        """`read(cycle)` is the gain of the position that is on that cycle."""
        gain = self.gains.lo if self.gains.lo == self.gains.hi else Lookup(self.gains, read, 1)
        return total(p, f"{name}_gained", scaled(p, f"{name}_p", bare, gain), self.sums.format)

    def arriving(self, lane: Lane) -> Term:
        share = self.share(lane.p, "", [None] * (self.simd // self.pe))
        return self.gained(lane.p, "", Term(None, self.bare, share.cycle + 1))

    def resources(self, store: int) -> Resources:
        width = self.bare.width
        accumulator = Resources(lut=2 * width, ff=width) + delay_line(width, self.rows - 1)
        gains = rom(self.gains.width, self.length, FOLDED_LUT_WORDS) * (self.gains.lo != self.gains.hi)
        return accumulator * self.pe + counter(self.cycles) * 2 + gains
