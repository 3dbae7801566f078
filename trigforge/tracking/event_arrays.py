"""An event as named arrays, the form in which the designs that find tracks take it."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Arrays
from trigforge.tracking.event import PLACE_COLUMNS, Event, Particles, Truth
from trigforge.tracking.hit_arrays import column, read_hits

_PARTICLES = {f"particles_{field.name}": field.name for field in fields(Particles)}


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
