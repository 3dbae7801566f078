"""Hits as the arrays `x`, `y` and `z` in mm, for the kernels that take positions as they are."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trigforge.arrays import numbers, read_arrays
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.polar import RZ_STEPS, XY, XY_STEPS, Z
from trigforge.kernel import Arrays
from trigforge.tracking.event import Event
from trigforge.tracking.hits import read_event

#: Each axis's steps in a millimetre, and its format.
AXES = {"x": (XY_STEPS, XY), "y": (XY_STEPS, XY), "z": (RZ_STEPS, Z)}
ENCODING = f"Before: round x and y to 1/{XY_STEPS} mm, and z to 1/{RZ_STEPS} mm."


def read_hits(path: Path, arrays_of: Callable[[Event], Arrays]) -> Arrays:
    """The arrays in an .npz file, or those of the event in a hits file."""
    return read_arrays(path, "x") if path.suffix.lower() in (".npz", ".npy") else arrays_of(read_event(path))


def positions(event: Event) -> Arrays:
    return {axis: getattr(event, axis) for axis in AXES}


def in_millimetres(codes: ArrayLike) -> Arrays:
    """The inputs that `encode` turns into these 3 x N codes."""
    return {axis: row / steps for (axis, (steps, _)), row in zip(AXES.items(), np.asarray(codes), strict=True)}


def column(inputs: Arrays, name: str, *, whole: bool = False) -> Ints:
    """The array `name`, which has a value for each hit."""
    values, x = numbers(inputs, name), numbers(inputs, "x")
    if x.ndim != 1 or values.shape != x.shape:
        raise RefusedError(
            f"x and {name} must each have one value a hit, and have shapes {x.shape} and {values.shape}."
        )
    if whole and ((values != np.rint(values)) | (abs(values.astype(np.float64)) >= 2**53)).any():
        raise RefusedError(f"{name} must hold whole numbers below 2^53.")
    return values.astype(np.int64 if whole else np.float64)


def encode(inputs: Arrays, capacity: int) -> Ints:
    """The 3 x N codes of x, y and z."""
    if (count := len(column(inputs, "x"))) > capacity:
        raise RefusedError(f"The event has {count:,} hits, and the capacity is {capacity:,}. Raise that setting.")
    codes = np.empty((len(AXES), count), np.int64)
    for row, (axis, (steps, room)) in zip(codes, AXES.items(), strict=True):
        values, limit = column(inputs, axis), -room.lo // steps
        if (outside := abs(values) > limit).any():
            hit = outside.argmax()
            raise RefusedError(f"{axis}[{hit}] is {values[hit]:g}. It must be in mm, and within {limit:,} of zero.")
        row[:] = np.minimum(np.rint(values * steps), room.hi)
    return codes
