"""An event as named arrays, with `x`, `y` and `z` in mm, and those as the codes of the kernels that take positions."""

import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.arrays import numbers, read_arrays
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.polar import RZ_STEPS, XY, XY_STEPS, Z
from trigforge.kernel import Arrays
from trigforge.tracking.event import PLACE_COLUMNS, Event, Particles, Truth
from trigforge.tracking.hits import read_event

#: Each axis's steps in a millimetre, and its format.
AXES = {"x": (XY_STEPS, XY), "y": (XY_STEPS, XY), "z": (RZ_STEPS, Z)}
ENCODING = f"Before: round x and y to 1/{XY_STEPS} mm, and z to 1/{RZ_STEPS} mm."
_PARTICLES = {f"particles_{field.name}": field.name for field in fields(Particles)}


def read_hits(path: Path, arrays_of: Callable[[Event], Arrays]) -> Arrays:
    """The arrays in an .npz file, or those of the event in a hits file."""
    return read_arrays(path, "x") if path.suffix.lower() in (".npz", ".npy") else arrays_of(read_event(path))


def read_event_arrays(path: Path) -> Arrays:
    """A hits file with any truth beside it, or an .npz of such arrays. The event's number is that in its name."""
    number = re.match(r"event(\d{1,18})(?!\d)", path.name)
    return {"event_id": np.array(int(number[1]) if number else 0), **read_hits(path, event_arrays)}


def event_arrays(event: Event) -> dict[str, NDArray[Any]]:
    columns = event.columns
    if truth := event.truth:
        columns |= {"particle_id": truth.particle_id, "covered": truth.covered}
        columns |= {key: getattr(truth.particles, name) for key, name in _PARTICLES.items()}
    return columns


def as_event(arrays: Arrays) -> Event:
    """Only `x`, `y` and `z` are needed. Without `hit_id`, hits are numbered from 0."""
    x, y, z = (column(arrays, axis).astype(np.float64, copy=False) for axis in "xyz")
    hit_id = column(arrays, "hit_id", whole=True) if "hit_id" in arrays else np.arange(len(x))
    if len(np.unique(hit_id)) < len(x):
        raise RefusedError("A hit_id comes twice. The arrays must hold one event.")
    volume, layer, module = (column(arrays, name, whole=True) if name in arrays else None for name in PLACE_COLUMNS)
    return Event(hit_id, x, y, z, volume, layer, module, _truth(arrays) if "particle_id" in arrays else None)


def _truth(arrays: Arrays) -> Truth:
    makers, covered = numbers(arrays, "particle_id"), column(arrays, "covered").astype(bool)
    listed = {name: numbers(arrays, key) for key, name in _PARTICLES.items()}
    if makers.shape != covered.shape or {each.shape for each in listed.values()} != {(listed["px"].size,)}:
        raise RefusedError("particle_id must have one value a hit, and each of particles_* one value a particle.")
    return Truth(makers, covered, Particles(**listed))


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


def check_hits(count: int, capacity: int) -> None:
    if count > capacity:
        raise RefusedError(f"The event has {count:,} hits, and the capacity is {capacity:,}. Raise that setting.")


def encode(inputs: Arrays) -> Ints:
    """The 3 x N codes of x, y and z."""
    codes = np.empty((len(AXES), len(column(inputs, "x"))), np.int64)
    for row, (axis, (steps, room)) in zip(codes, AXES.items(), strict=True):
        values, limit = column(inputs, axis), -room.lo // steps
        if (outside := abs(values) > limit).any():
            hit = outside.argmax()
            raise RefusedError(f"{axis}[{hit}] is {values[hit]:g}. It must be in mm, and within {limit:,} of zero.")
        row[:] = np.minimum(np.rint(values * steps), room.hi)
    return codes
