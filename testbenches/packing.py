"""Turns the fields of beats into the bits on a channel's wires, and back."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import prod

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.hdl_gen.ports import Channel, Field
from trigforge.testbenches.engine import Words

#: Each field of a channel as an array whose first axis counts beats.
Beats = Mapping[str, Ints]

_ALL_ONES = (1 << 64) - 1


def _placed(channel: Channel) -> Iterator[tuple[Field, int]]:
    """Each field, and the bit of the packed beat at which it starts."""
    start = 0
    for wire in channel.wires:
        yield from ((field, start + field.offset) for field in wire.fields)
        start += 64 * wire.words


def _limbs(field: Field) -> list[tuple[int, int]]:
    """The first bit and the width of each piece of an element, in pieces of at most 64 bits."""
    return [(low, min(64, field.width - low)) for low in range(0, field.width, 64)]


@lru_cache(1024)
def field_mask(channel: Channel) -> Words:
    """A beat in which just the bits of the fields are set."""
    bits = sum((1 << field.width * prod(field.shape)) - 1 << start for field, start in _placed(channel))
    return np.frombuffer(bits.to_bytes(8 * channel.words, "little"), np.uint64)


def pack(channel: Channel, beats: Beats) -> Words:
    """Every field must be given, and every value must fit its field."""
    count = len(next(iter(beats.values())))
    words = np.zeros((channel.words, count), np.uint64)
    for field, start in _placed(channel):
        values = np.asarray(beats[field.name])
        if values.shape != (count, *field.shape):
            raise ValueError(f"{channel.name}.{field.name} needs shape {(count, *field.shape)}, not {values.shape}")
        room = Format.of_bits(field.width, signed=field.signed)
        if count and Format.covering(values) not in room:
            raise ValueError(f"{channel.name}.{field.name} is {room}, too narrow for {Format.covering(values)}")
        lanes = values.reshape(count, prod(field.shape)).T
        for low, width in _limbs(field):
            limb = (lanes.astype(object) >> low) & _ALL_ONES if field.width > 64 or lanes.dtype == object else lanes
            bits = limb.astype(np.uint64, order="C")
            bits &= np.uint64((1 << width) - 1)
            for lane, row in enumerate(bits):
                word, shift = divmod(start + lane * field.width + low, 64)
                words[word] |= row << shift
                if shift + width > 64:
                    words[word + 1] |= row >> 64 - shift
    return np.ascontiguousarray(words.T)


def unpack(channel: Channel, packed: Words) -> dict[str, Ints]:
    """The fields of packed beats, as 64-bit integers where they fit."""
    words, beats = np.ascontiguousarray(packed.T), {}
    for field, start in _placed(channel):
        values = np.zeros((prod(field.shape), len(packed)), np.int64 if field.width < 63 else object)
        for low, width in _limbs(field):
            for lane, row in enumerate(values):
                word, shift = divmod(start + lane * field.width + low, 64)
                bits = words[word] >> shift
                if shift + width > 64:
                    bits |= words[word + 1] << 64 - shift
                row |= (bits & (1 << width) - 1).astype(values.dtype) << low
        if field.signed:
            values -= (values >> field.width - 1) << field.width
        beats[field.name] = values.T.reshape(len(packed), *field.shape)
    return beats
