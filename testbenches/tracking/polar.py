"""Positions for the kernels that take x, y and z: their beats, and hard ones."""

from itertools import product

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.polar import XY, Z
from trigforge.hdl_gen.tracking.polar import POSITION
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.tracking.beats import one_a_beat

_ENDS = np.array([[values.lo, values.hi] for values in POSITION.values()])


def position_beats(codes: Ints, **more: Ints) -> Beats:
    """One event of 3 x N `codes` and `more` fields, a hit a beat."""
    return one_a_beat(dict(zip(POSITION, codes, strict=True)) | more)


def extremes() -> Ints:
    """The origin, the axes and the corners of the formats, and a step to either side of each axis."""
    across = (XY.lo, -1, 0, 1, XY.hi)
    return np.array(list(product(across, across, (Z.lo, 0, Z.hi)))).T


def scattered(rng: np.random.Generator, count: int) -> Ints:
    """Positions of every order of magnitude, with some coordinates at an end of their format."""
    codes = rng.integers(_ENDS[:, :1], _ENDS[:, 1:] + 1, (3, count))
    codes >>= rng.choice([0, 0, 1, 2, 3, 4, 6, 9, 13, 17], (2, count))[[0, 0, 1]]
    return np.where(rng.random(codes.shape) < 0.02, _ENDS[:, rng.integers(2, size=count)], codes)


def position_hits(codes: Ints, capacity: int) -> dict[str, int]:
    return {
        "an event with no hit": int(codes.shape[1] == 0),
        "an event that fills the capacity": int(codes.shape[1] == capacity),
        "a coordinate at an end of its format": int((codes[..., None] == _ENDS[:, None]).sum()),
    }
