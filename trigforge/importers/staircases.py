"""The codes that a quantiser gives after any function of a layer's sums, as a table or as thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from qonnx.custom_op.general.intquant import resolve_rounding_mode

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.steps import FullTable, Thresholds
from trigforge.golden.rounding import Rounding
from trigforge.importers.tensors import Bent, Floats, Tensor

#: Up to this many bits, a function that all channels share has an entry for each input.
TABLE_BITS = 12
#: The most thresholds of one layer, and the widest sums that float64 tells apart.
MAX_LEVELS, MAX_SUM_BITS = 1 << 22, 52
#: A function is sampled at this many points of the sums' range, and as many where its argument is within NEAR of zero.
SAMPLES, NEAR = 1025, 16


@dataclass(frozen=True, eq=False)
class Staircase:
    """One channel's code at the lowest sum, the sums at which the code changes, and by how much."""

    first: int
    places: Ints
    rises: Ints


def channel_function(flat: Tensor, channel: int) -> Callable[[Ints], Floats]:
    """An element of a flat tensor as a function of the integer behind it."""
    gain, offset, low, high = (float(array[channel]) for array in (flat.gain, flat.offset, flat.low, flat.high))
    if not isinstance(bent := flat.source, Bent):
        return lambda x: (gain * x + offset).clip(low, high)
    inner = channel_function(bent.argument, channel)
    return lambda x: (gain * bent.formula(inner(x)) + offset).clip(low, high)


def samples(flat: Tensor, channel: int, sums: Format) -> Ints:
    if sums.width > MAX_SUM_BITS:
        raise RefusedError(f"its function follows sums of {sums.width} bits, and the limit is {MAX_SUM_BITS}")
    while isinstance(flat.source, Bent):
        flat = flat.source.argument
    near = (np.linspace(-NEAR, NEAR, SAMPLES) - float(flat.offset[channel])) / (float(flat.gain[channel]) or 1)
    return np.unique(np.append(np.linspace(sums.lo, sums.hi, SAMPLES), near).clip(sums.lo, sums.hi).astype(np.int64))


def _codes(values: Floats, target: Format, mode: Rounding) -> Ints:
    if np.isnan(values).any():
        raise RefusedError("the function before it has no value for some of the sums that can reach it")
    return resolve_rounding_mode(mode.name)(values.clip(target.lo, target.hi)).astype(np.int64)


def staircase(flat: Tensor, channel: int, sums: Format, target: Format, mode: Rounding) -> Staircase:
    """Halves each gap between samples in which the code changes, or at whose end the function turns back."""
    function, x = channel_function(flat, channel), samples(flat, channel, sums)
    while True:
        values = function(x.astype(np.float64)).clip(target.lo - 1, target.hi + 1)
        codes, slopes = _codes(values, target, mode), np.diff(values)
        turns = slopes[1:] * slopes[:-1] < -1e-18
        split = ((np.diff(codes) != 0) | np.append(turns, False) | np.append(False, turns)) & (np.diff(x) > 1)
        if not split.any():
            changes = np.flatnonzero(np.diff(codes))
            return Staircase(int(codes[0]), x[changes + 1], np.diff(codes)[changes])
        x = np.union1d(x, (x[:-1][split] + x[1:][split]) // 2)
        if len(x) > MAX_LEVELS:
            raise RefusedError(f"the function before it changes its code more than {MAX_LEVELS:,} times")


def as_table(flat: Tensor, sums: Format, target: Format, mode: Rounding) -> FullTable | None:
    """If the sums are narrow and all channels give the same codes."""
    if sums.width > TABLE_BITS:
        return None
    index = Format.of_bits(sums.width, signed=sums.signed)
    x = np.arange(index.lo, index.hi + 1).clip(sums.lo, sums.hi).astype(np.float64)
    rows = np.array([_codes(channel_function(flat, channel)(x), target, mode) for channel in range(flat.index.size)])
    return FullTable(exact(rows[0]), 0, sums.signed) if (rows == rows[0]).all() else None


def as_thresholds(stairs: list[Staircase], sums: Format) -> Thresholds:
    """For channels whose codes each only rise or only fall."""
    ends = np.sort([[each.first, each.first + each.rises.sum()] for each in stairs])
    lowest, never = int(ends.min()), sums.magnitude + 1
    count = max(int(ends.max()) - lowest, 1)
    if count * len(stairs) > MAX_LEVELS:
        raise RefusedError(f"it takes {count * len(stairs):,} thresholds, and the limit is {MAX_LEVELS:,}")
    levels, flip = np.full((len(stairs), count), never), np.array([each.rises.sum() < 0 for each in stairs])
    for row, each, (low, high), falls in zip(levels, stairs, ends - lowest, flip, strict=True):
        places = each.places.repeat(np.abs(each.rises))
        row[:low], row[low:high] = -never, (1 - places)[::-1] if falls else places
    return Thresholds(exact(levels), flip, Format(lowest, lowest + count))


def one_way(stairs: list[Staircase], sign: int) -> list[Staircase]:
    """Only the rises, from the first code, or only the falls, from zero. The two add up to the whole."""
    kept = ((each, sign * each.rises > 0) for each in stairs)
    return [Staircase(each.first * (sign > 0), each.places[own], each.rises[own]) for each, own in kept]
