"""Turns the fields of beats into the bits on a channel's wires, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.hdl_gen.ports import Channel, Field
from trigforge.testbenches.engine import Words

#: Each field of a channel as an array whose first axis counts beats.
Beats = Mapping[str, Ints]

_ALL_ONES = (1 << 64) - 1
#: Beats are unpacked this many at a time, which keeps them in the processor's cache.
_CHUNK = 1 << 13


@dataclass(frozen=True)
class _Limb:
    """At most 64 bits of each element of a field, from its bit `low`."""

    low: int
    width: int
    #: For each lane, the word of the packed beat in which they start, and the bit of that word.
    places: list[tuple[int, int]]


@dataclass(frozen=True)
class _Placed:
    field: Field
    #: The bit of the packed beat at which it starts.
    start: int
    room: Format
    limbs: list[_Limb]


@lru_cache(1024)
def _layout(channel: Channel) -> list[_Placed]:
    layout, first = [], 0
    for wire in channel.wires:
        for field in wire.fields:
            start, width = first + field.offset, field.width
            lanes = range(start, start + width * prod(field.shape), width)
            limbs = [
                _Limb(low, min(64, width - low), [divmod(lane + low, 64) for lane in lanes])
                for low in range(0, width, 64)
            ]
            layout.append(_Placed(field, start, Format.of_bits(width, signed=field.signed), limbs))
        first += 64 * wire.words
    return layout


@lru_cache(1024)
def field_mask(channel: Channel) -> Words:
    """A beat in which just the bits of the fields are set."""
    bits = sum((1 << each.field.width * prod(each.field.shape)) - 1 << each.start for each in _layout(channel))
    return np.frombuffer(bits.to_bytes(8 * channel.words, "little"), np.uint64)


def pack(channel: Channel, beats: Beats) -> Words:
    """Every field must be given, and every value must fit its field."""
    count = len(next(iter(beats.values())))
    words = np.zeros((channel.words, count), np.uint64)
    rows = list(words)
    for placed in _layout(channel):
        field, room, values = placed.field, placed.room, np.asarray(beats[placed.field.name])
        if values.shape != (count, *field.shape):
            raise ValueError(f"{channel.name}.{field.name} needs shape {(count, *field.shape)}, not {values.shape}")
        if count and not room.lo <= int(values.min()) <= int(values.max()) <= room.hi:
            raise ValueError(f"{channel.name}.{field.name} is {room}, too narrow for {Format.covering(values)}")
        lanes = values.reshape(count, prod(field.shape)).T
        for limb in placed.limbs:
            part = (
                (lanes.astype(object) >> limb.low) & _ALL_ONES if field.width > 64 or lanes.dtype == object else lanes
            )
            bits = part.astype(np.uint64, order="C")
            if field.signed:
                bits &= (1 << limb.width) - 1
            for (word, shift), row in zip(limb.places, bits, strict=True):
                rows[word] |= row << shift if shift else row
                if shift + limb.width > 64:
                    rows[word + 1] |= row >> 64 - shift
    return np.ascontiguousarray(words.T)


def unpack(channel: Channel, packed: Words) -> dict[str, Ints]:
    """The fields of packed beats, as 64-bit integers where they fit."""
    layout, beats = _layout(channel), {}
    for field in (placed.field for placed in layout):
        beats[field.name] = np.empty((len(packed), *field.shape), np.int64 if field.width < 63 else object)
    for start in range(0, len(packed), _CHUNK):
        words = np.ascontiguousarray(packed[start : start + _CHUNK].T)
        for placed in layout:
            target = beats[placed.field.name][start : start + _CHUNK]
            target[:] = _lanes(placed, words, target.dtype).T.reshape(target.shape)
    return beats


def _lanes(placed: _Placed, words: Words, dtype: np.dtype) -> Ints:
    """A row for each lane of a field, from a row for each word."""
    field = placed.field
    values = np.zeros((prod(field.shape), words.shape[1]), dtype)
    for limb in placed.limbs:
        for (word, shift), row in zip(limb.places, values, strict=True):
            bits = words[word] >> shift
            if shift + limb.width > 64:
                bits |= words[word + 1] << 64 - shift
            row |= (bits & (1 << limb.width) - 1).astype(dtype) << limb.low
    if field.signed:
        values -= (values >> field.width - 1) << field.width
    return values
