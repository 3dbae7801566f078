"""The circuits of a layer's step, for the few channels that are finished on each cycle.

`row(cycle)` is the number of the group of channels whose sums arrived `cycle` cycles ago; it may be asked for one
cycle ahead. Channel `row * lanes + lane` is in lane `lane`.
"""

from collections.abc import Callable, Sequence

import numpy as np
from amaranth import Cat, Const, Module, Mux, Value

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.steps import Scale, Step, Thresholds
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.hdl_gen.arithmetic import Term, delayed, held, resized, scaled, scaling_count, tree, tree_delay
from trigforge.hdl_gen.memories import read_rom

Row = Callable[[int], Value]


def step_multipliers(step: Step | None, sums: Format) -> int:
    """The DSPs of one lane."""
    return scaling_count(sums, Format.covering(step.gain)) if isinstance(step, Scale) else 0


def step_delay(step: Step | None, sums: Format) -> int:
    if step is None:
        return 0
    if isinstance(step, Thresholds):
        return int(step.flip.any()) + step.levels.shape[1].bit_length()
    count = step_multipliers(step, sums)
    adding = tree_delay(max(count, 1) + bool(step.bias.any()), _scaled(step, sums))
    return bool(count) + adding + _rounds(step) + _clamps(step, sums)


def requantise(m: Module, step: Step | None, sums: Sequence[Term], row: Row) -> list[Value]:
    """Each lane's result, `step_delay` cycles later."""
    if isinstance(step, Scale):
        return _scale(m, step, sums, row)
    if isinstance(step, Thresholds):
        return [_search(m, step, lane, len(sums), x, row) for lane, x in enumerate(sums)]
    return [x.value for x in sums]


def by_row(table: Ints, lanes: int) -> Ints:
    """A table with an entry for each channel, as rows x lanes. Spare lanes repeat the row above, or the last lane."""
    index = np.arange(-(-len(table) // lanes) * lanes)
    return table[np.where(index < len(table), index, np.maximum(index - lanes, 0))].reshape(-1, lanes, *table.shape[1:])


def _scaled(step: Scale, sums: Format) -> Format:
    product, bias = sums * Format.covering(step.gain), Format.covering(step.bias)
    return Format(product.lo + bias.lo, product.hi + bias.hi)


def _rounds(step: Scale) -> bool:
    return step.shift > 0 and step.rounding is not Rounding.FLOOR


def _rounded(step: Scale, sums: Format) -> Format:
    before, bits = _scaled(step, sums), step.guard + step.shift
    return Format(before.lo >> bits, (before.hi >> bits) + _rounds(step))


def _bounds(step: Scale, sums: Format) -> Ints:
    """The lower and the upper limit of each channel: its clip, and its saturation."""
    reach = _rounded(step, sums)
    bounds = np.array([[reach.lo], [reach.hi]], object).repeat(step.channels, axis=1)
    if step.clip is not None:
        bounds = bounds.clip(*step.clip.astype(object))
    return bounds.clip(step.format.lo, step.format.hi) if step.overflow is Overflow.SATURATE else bounds


def _clamps(step: Scale, sums: Format) -> bool:
    (low, high), reach = _bounds(step, sums), _rounded(step, sums)
    return bool((low != reach.lo).any() or (high != reach.hi).any())


def _increment(value: Value, shift: int, mode: Rounding) -> Value | int:
    """What to add to `value` so that dropping its low `shift` bits rounds it."""
    negative = value[-1] if value.shape().signed else Const(0)
    most, half = (1 << shift) - 1, 1 << shift - 1
    return {
        Rounding.CEIL: most,
        Rounding.UP: Mux(negative, 0, most),
        Rounding.DOWN: Mux(negative, most, 0),
        Rounding.HALF_EVEN: Mux(resized(value, shift + 1)[shift], half, half - 1),
        Rounding.HALF_UP: Mux(negative, half - 1, half),
        Rounding.HALF_DOWN: Mux(negative, half, half - 1),
    }[mode]


def _scale(m: Module, step: Scale, sums: Sequence[Term], row: Row) -> list[Value]:
    source, lanes = sums[0].format, len(sums)

    def lookup(name: str, table: Ints, cycle: int) -> list[Term]:
        values = read_rom(m, name, row(cycle - 1), by_row(table, lanes).tolist())
        return [Term(value, Format.covering(table)) for value in values]

    gains = lookup("gains", step.gain, 0)
    biases = lookup("biases_after", step.bias, bool(step_multipliers(step, source)))
    clamps, last = _clamps(step, source), step_delay(step, source) - 1
    if clamps:
        lows, highs = (
            lookup(name, row, last) for name, row in zip(("lows", "highs"), _bounds(step, source), strict=True)
        )

    results = []
    for lane, x in enumerate(sums):
        terms = scaled(m, f"pe{lane}_gained", x, gains[lane]) + [biases[lane]] * bool(step.bias.any())
        value = _floored(tree(m, f"pe{lane}_scaled", terms, _scaled(step, source)).value, step.guard)
        if _rounds(step):
            nudged = value + _increment(value, step.shift, step.rounding)
            value = held(m, f"pe{lane}_rounded", Term(_floored(nudged, step.shift), _rounded(step, source))).value
        else:
            value = _floored(value, step.shift)
        if clamps:
            low, high = lows[lane].value, highs[lane].value
            clamped = Mux(value < low, low, Mux(value > high, high, value))
            value = held(m, f"pe{lane}_clamped", Term(clamped, step.format)).value
        results.append(value)
    return results


def _floored(value: Value, bits: int) -> Value:
    return value.shift_right(bits) if bits < len(value) or value.shape().signed else Const(0)


def _search(m: Module, step: Thresholds, lane: int, lanes: int, x: Term, row: Row) -> Value:
    """A binary search that finds one bit of the result on each cycle."""
    flip, levels, cycle = by_row(step.flip, lanes)[:, lane], by_row(step.levels, lanes)[:, lane].astype(object), 0
    if step.flip.any():
        # Inverting the bits gives -x - 1 without an adder.
        (flipped,) = read_rom(m, f"pe{lane}_flips", row(-1), flip[:, None].tolist())
        both = Format.covering(x.format.lo, x.format.hi, ~x.format.lo, ~x.format.hi)
        x = held(m, f"pe{lane}_turned", Term(x.value ^ flipped.as_signed(), both))
        levels, cycle = levels - flip[:, None].astype(int), 1
    # A level past either end of the sums acts like one at that end, and a spare one is never reached.
    bits, never = levels.shape[1].bit_length(), x.format.hi + 1
    spare = np.full((len(levels), (1 << bits) - 1 - levels.shape[1]), never, object)
    levels = np.concatenate([levels.clip(x.format.lo, never), spare], axis=1)

    value, found = x.value, Cat()
    earlier = found
    for bit in range(bits):
        # The newest bit comes too late to address the ROM, so the ROM gives both the levels that it chooses between.
        stride = 1 << bits - bit
        choices = levels[:, stride // 2 - 1 :: stride].reshape(-1, 2 if bit else 1)
        options = read_rom(m, f"pe{lane}_levels{bit}", Cat(earlier, row(cycle + bit - 1)), choices.tolist())
        level = Mux(found[0], options[1], options[0]) if bit else options[0]
        earlier = found
        found = delayed(m, f"pe{lane}_found{bit}_", Cat(value >= level, found), 1)
        value = delayed(m, f"pe{lane}_searched{bit}_", value, bit < bits - 1)
    return found + step.format.lo
