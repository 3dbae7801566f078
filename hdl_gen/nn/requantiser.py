"""The circuits of a layer's step, for one lane.

A lane serves one channel, or in a folded layer several in turn: channel `row * lanes + lane` on the cycles of `row`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from amaranth import Cat, Const, Mux, Value

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.steps import FullTable, Scale, Step, Table, Thresholds
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.hdl_gen.arithmetic import Addend, add, resized, scaled, scaling_count, shifted, total
from trigforge.hdl_gen.costs import ADDER, LUT, RAM_READ, adder_cost
from trigforge.hdl_gen.memories import FOLDED_LUT_WORDS, LUT_WORDS, read_rom
from trigforge.hdl_gen.pipeline import BIT, Lookup, Operand, Pipeline, Term, format_of
from trigforge.hdl_gen.resources import rom


def by_row(table: Ints, lanes: int) -> Ints:
    """A table with an entry for each channel, as rows x lanes. A spare lane repeats the row above."""
    index = np.arange(-(-len(table) // lanes) * lanes)
    return table[np.where(index < len(table), index, np.maximum(index - lanes, 0))].reshape(-1, lanes, *table.shape[1:])


@dataclass(frozen=True)
class Lane:
    """`row(cycle)` is the row of the values that are on that cycle of the pipeline."""

    p: Pipeline
    name: str
    index: int
    lanes: int
    row: Callable[[int], Value] = lambda cycle: Cat()

    def own(self, table: Ints) -> Ints:
        """The entries of this lane's channels."""
        return by_row(table, self.lanes)[:, self.index]

    def rom(self, name: str, address: Value, rows: Ints, lut_words: int = FOLDED_LUT_WORDS) -> list[Value]:
        assert self.p.m is not None
        return read_rom(self.p.m, f"{self.name}_{name}", address, rows.tolist(), lut_words)

    def constant(self, name: str, table: Ints) -> Operand:
        """The entry of `table` for the channel in hand. Its format is the table's, so all lanes keep the same time."""
        values = Format.covering(table)
        if values.lo == values.hi:
            return values.lo
        self.p.parts += rom(values.width, len(self.own(table)), FOLDED_LUT_WORDS)
        return Lookup(
            values, lambda cycle: self.rom(f"{name}{cycle}", self.row(cycle - 1), self.own(table)[:, None])[0], 1
        )


def step_multipliers(step: Step | None, sums: Format) -> int:
    """The DSPs of one lane."""
    return scaling_count(sums, Format.covering(step.gain)) if isinstance(step, Scale) else 0


def _nudge(step: Scale) -> int:
    """What to add, so that dropping bits rounds up or to the nearest. Other modes depend on the sign."""
    unit = 1 << step.shift
    return {Rounding.CEIL: unit - 1, Rounding.HALF_EVEN: unit // 2}.get(step.rounding, 0) << step.guard


def absorbable(step: Step | None) -> int:
    """What a sum can add for the step of its one channel, which then needs no adder of its own."""
    if isinstance(step, Scale) and step.shifts_only:
        return (int(step.bias[0]) + _nudge(step)) // int(step.gain[0])
    return 0


def requantise(lane: Lane, step: Step | None, x: Term, absorbed: int = 0) -> Term:
    """`x` has had `absorbed` added."""
    match step:
        case Scale():
            return _scale(lane, step, x, absorbed)
        case Thresholds():
            return _search(lane, step, x)
        case Table():
            return _look_up(lane, step, x)
        case FullTable():
            return _look_up_whole(lane, step, x)
    return x


def _sign(value: Value) -> Value:
    return value[-1] if value.shape().signed else Const(0)


def _nudged(value: Value, *, shift: int, mode: Rounding) -> Value:
    """`value`, plus what makes dropping its low `shift` bits round it."""
    most, half = (1 << shift) - 1, 1 << shift - 1
    if_negative, otherwise = {
        Rounding.UP: (0, most),
        Rounding.DOWN: (most, 0),
        Rounding.HALF_UP: (half - 1, half),
        Rounding.HALF_DOWN: (half, half - 1),
    }[mode]
    return value + Mux(_sign(value), if_negative, otherwise)


def _to_even(value: Value, *, shift: int) -> Value:
    """Drops `shift` bits of a value that has had a half added. If they are all zero it was a tie."""
    bits = resized(value, max(len(value), shift + 2))
    kept = Cat(bits[shift] & bits[:shift].any(), bits[shift + 1 :])
    return kept.as_signed() if value.shape().signed else kept


def _scale(lane: Lane, step: Scale, x: Term, absorbed: int) -> Term:
    p, name, gain = lane.p, lane.name, step.gain.astype(object)
    bias = step.bias.astype(object) + _nudge(step) - gain * absorbed
    if step.shifts_only and gain[0] <= 1 << step.guard:
        # What lies below the gain's one bit goes with the guard bits, and cannot carry.
        bias -= bias % gain
    addends = [*scaled(p, f"{name}_gained", x, lane.constant("gains", gain)), Addend(lane.constant("biases", bias))]
    value = shifted(p, f"{name}_guarded", total(p, f"{name}_scaled", addends), -step.guard)
    if step.shift and step.rounding is Rounding.HALF_EVEN:
        reach = Format(format_of(value).lo >> step.shift & ~1, format_of(value).hi >> step.shift)
        build = partial(_to_even, shift=step.shift)
        return _fitted(lane, step, p.op(f"{name}_even", _any_cost(step.shift + 1), reach, build, value, luts=2))
    if step.shift and step.rounding not in (Rounding.FLOOR, Rounding.CEIL):
        nudged = format_of(value) + Format(0, (1 << step.shift) - 1)
        build = partial(_nudged, shift=step.shift, mode=step.rounding)
        value = p.op(f"{name}_nudged", LUT + adder_cost(nudged.width), nudged, build, value)
    return _fitted(lane, step, shifted(p, f"{name}_rounded", value, -step.shift))


def _any_cost(bits: int) -> int:
    """Of finding whether any of so many bits is set."""
    return LUT * (1 + (bits > 6) + (bits > 24))


def _saturated(value: Value, *, bits: int, signed: bool) -> Value:
    """`value`, held below 2 to the power `bits`, and from zero or from minus that. It needs no comparator."""
    sign, wide = _sign(value), resized(value, max(len(value), bits + 1))
    if signed:
        over = (wide[bits:] ^ sign.replicate(len(wide) - bits)).any()
        return Cat(Mux(over, (~sign).replicate(bits), wide[:bits]), sign).as_signed()
    # As masks and not as choices, this simulates with no branch to mispredict.
    return (wide[:bits] | Mux(wide[bits:].any(), (1 << bits) - 1, 0)) & Mux(sign, 0, (1 << bits) - 1)


def _fitted(lane: Lane, step: Scale, value: Operand) -> Term:
    p, name, reach = lane.p, lane.name, format_of(value)
    bounds = np.array([[reach.lo], [reach.hi]], object).repeat(step.channels, axis=1)
    if step.clip is not None:
        bounds = bounds.clip(*step.clip.astype(object))
    if step.overflow is Overflow.SATURATE:
        bounds = bounds.clip(step.format.lo, step.format.hi)
    if (bounds == [[reach.lo], [reach.hi]]).all():
        return p.op(f"{name}_fitted", 0, step.format, lambda value: value, value)
    room = Format.covering(bounds)
    whole = Format.of_bits(room.width, signed=room.signed)
    if (bounds == np.array([[reach.lo], [reach.hi]], object).clip(whole.lo, whole.hi)).all():
        build = partial(_saturated, bits=room.width - room.signed, signed=room.signed)
        cost = LUT + _any_cost(reach.width - room.width + room.signed)
        return p.op(f"{name}_saturated", cost, step.format, build, value, luts=room.width + 1)
    low, high = lane.constant("lows", bounds[0]), lane.constant("highs", bounds[1])

    def clamp(value: Value, low: Value, high: Value) -> Value:
        return Mux(value < low, low, Mux(value > high, high, value))

    # Yosys spends up to two LUTs on a comparator's result and the choice that it makes.
    cost, luts = adder_cost(reach.width) + 2 * LUT, reach.width + room.width
    return p.op(f"{name}_clamped", cost, step.format, clamp, value, low, high, luts=luts)


def _search(lane: Lane, step: Thresholds, x: Term) -> Term:
    """A binary search that finds one bit of the result on each cycle."""
    p, name, flip = lane.p, lane.name, lane.own(step.flip)[:, None].astype(int)
    if step.flip.any():
        # Inverting the bits gives -x - 1 without an adder.
        both = Format.covering(x.format.lo, x.format.hi, ~x.format.lo, ~x.format.hi)
        flipped = lane.constant("flips", step.flip)
        x = p.op(f"{name}_turned", LUT, both, lambda value, flipped: value ^ flipped.as_signed(), x, flipped)
    # A level past either end of the sums acts like one at that end, and a spare one is never reached.
    bits, never = step.levels.shape[1].bit_length(), x.format.hi + 1
    spare = np.full((len(flip), (1 << bits) - 1 - step.levels.shape[1]), never, object)
    levels = np.concatenate([(lane.own(step.levels).astype(object) - flip).clip(x.format.lo, never), spare], axis=1)

    x = p.held(x)
    history: list[Term] = []
    for bit in range(bits):
        cycle, value = x.cycle + bit, None
        p.luts += x.format.width
        p.parts += rom(x.format.width << bool(bit), len(flip) << max(bit - 1, 0), FOLDED_LUT_WORDS)
        compared = p.at(x, cycle)
        if p.m is not None:
            # The newest bit comes too late to address the ROM, so the ROM gives both levels that it chooses between.
            stride, known = 1 << bits - bit, [term.value for term in history[-2:]]
            choices = levels[:, stride // 2 - 1 :: stride].reshape(-1, 2 if bit else 1)
            options = lane.rom(f"levels{bit}", Cat(known[:-1], lane.row(cycle - 1)), choices)
            level = Mux(known[-1][0], options[1], options[0]) if bit else options[0]
            value = Cat(p.value(compared) >= level, known[-1:])
        history.append(p.at(Term(value, Format.of_bits(bit + 1, signed=False), cycle, name=f"{name}_found"), cycle + 1))
    return p.op(
        f"{name}_code", ADDER * bool(step.format.lo), step.format, lambda found: found + step.format.lo, history[-1]
    )


def _entry(lane: Lane, index: Term, entries: Ints) -> Term:
    p, values = lane.p, Format.covering(entries)
    if len(entries) <= LUT_WORDS and index.cost + 4 * LUT > p.budget:
        # A small ROM is logic, up to four LUTs deep, on the same path.
        index = p.held(index)
    stored = None if p.m is None else lane.rom("table", p.value(index), entries[:, None], LUT_WORDS)[0]
    p.parts += rom(values.width, len(entries), LUT_WORDS)
    return Term(stored, values, index.cycle + 1, RAM_READ, f"{lane.name}_entry", loose=True)


def _look_up_whole(lane: Lane, step: FullTable, x: Term) -> Term:
    p, bits = lane.p, step.index.width
    wanted = shifted(p, f"{lane.name}_wanted", x, -step.shift)
    fits, reach = format_of(wanted) in step.index, format_of(wanted).width

    def address(value: Value) -> Value:
        return resized(value if fits else _saturated(value, bits=bits - step.signed, signed=step.signed), bits)

    cost = 0 if fits else LUT + _any_cost(reach - bits + step.signed)
    index = p.op(f"{lane.name}_index", cost, Format(0, len(step.entries) - 1), address, wanted)
    return _entry(lane, index, np.roll(step.entries, step.index.lo))


def _look_up(lane: Lane, step: Table, x: Term) -> Term:
    p, name, bits = lane.p, lane.name, len(step.entries).bit_length() - 1

    def fold(value: Value) -> Value:
        size = (value.as_unsigned() ^ _sign(value).replicate(len(value))).shift_right(step.shift)
        return resized(size, bits) | size[bits:].any().replicate(bits)

    # Yosys takes two LUTs to find whether the high bits are all the sign, and one more to fold and saturate.
    saturates = x.format.width - step.shift - bits > 1
    index = p.op(f"{name}_index", (3 if saturates else 1) * LUT, Format(0, len(step.entries) - 1), fold, x)
    negative, entry = p.op(f"{name}_negative", 0, BIT, _sign, x), _entry(lane, index, step.entries)

    width = step.format.width
    if (step.mirror + 1) % (1 << width) == 0:
        return p.op(
            f"{name}_curve",
            LUT,
            step.format,
            lambda y, flip: resized(y, width) ^ flip.replicate(width),
            entry,
            negative,
        )

    def mirrored(y: Value, flip: Value) -> Value:
        return add(resized(y, width) ^ flip.replicate(width), Mux(flip, step.mirror + 1, 0), width=width)

    return p.op(f"{name}_curve", adder_cost(width), step.format, mirrored, entry, negative)
