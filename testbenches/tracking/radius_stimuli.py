"""Inputs for the radius kernel: a small simulated event, the hard cases, and a strategy."""

from itertools import product
from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.formats import Format, Ints
from trigforge.hdl_gen.tracking.radius_plan import DEFAULT_RADIUS, RadiusPlan

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Event = dict[str, NDArray[Any]]


def _room(plan: RadiusPlan) -> Format:
    return Format.of_bits(plan.sorter.width, signed=True)


def _event(plan: RadiusPlan, points: ArrayLike, radius: float) -> Event:
    """As many of `points` as the circuit holds, brought into its format."""
    size, room = plan.sorter, _room(plan)
    table = np.asarray(points, np.int64).reshape(-1, size.dimensions)[: size.capacity]
    return {"points": table.clip(room.lo, room.hi), "radius": np.array(radius)}


def track_points(rng: np.random.Generator, count: int, dimensions: int, radius: float, extent: float) -> Ints:
    """A stand-in for an embedding: strings of ten points in a box of half-side `extent`, in random order.

    As in an embedding trained for buckets, the first three dimensions are far wider than the others.
    """
    spread = np.where(np.arange(dimensions) < 3, extent, radius / 3)
    tracks = -(-count // 10)
    steps = rng.normal(0, radius / 2 / dimensions**0.5, (tracks, 10, dimensions))
    points = rng.uniform(-spread, spread, (tracks, 1, dimensions)) + steps.cumsum(axis=1)
    return np.rint(rng.permutation(points.reshape(-1, dimensions))[:count]).astype(np.int64)


def workload(plan: RadiusPlan, seed: int) -> Event:
    radius = min(DEFAULT_RADIUS, plan.max_radius)
    points = track_points(np.random.default_rng(seed), 600, plan.sorter.dimensions, radius, 3 * radius)
    return _event(plan, points, radius)


def corners(plan: RadiusPlan) -> dict[str, Event]:
    size, room, largest = plan.sorter, _room(plan), plan.max_radius
    radius, wide = min(5, largest), min(size.dimensions, 3)
    axes, ones = np.eye(size.dimensions, dtype=np.int64), np.ones(size.dimensions, np.int64)

    def lattice(values: list[int]) -> Ints:
        return np.array(list(product(values, repeat=wide))) @ axes[:wide]

    line = np.arange(room.lo, room.hi + 1)[: 6 * size.side, None] * axes[0]
    cases: dict[str, tuple[ArrayLike, float]] = {
        "no points": ([], radius),
        "one point": (ones, radius),
        "all points identical": (np.tile(-ones, (130, 1)), radius),
        "repeated points at radius zero": (np.tile(lattice([0, 1]), (3, 1)), 0),
        # 3^2 + 4^2 = 5^2, and these values straddle the corners of cells of that side.
        "one radius apart across a cell corner": (lattice([-4, -1, 0, 2, 3]), radius),
        "both ends of the format": (lattice([room.lo, room.lo + 1, room.hi - 1, room.hi]), largest),
        "the largest radius and one more in each dimension": (
            [0 * ones, *(sign * reach * axis for axis in axes for sign in (-1, 1) for reach in (largest, largest + 1))],
            largest,
        ),
        "the largest difference in every dimension": ([0 * ones, largest * ones, -largest * ones], largest),
        "a radius between two whole numbers": (lattice([0, 1, 2, 3]), min(2.3, largest)),
        "a rising line through the folds": (line, 1),
        "a falling line through the folds": (line[::-1], 1),
    }
    whole = {name: _event(plan, *case) for name, case in cases.items()}
    # The circuit pads these with zeros, and sorts on one coordinate along several axes.
    cloud = _event(plan, np.random.default_rng(0).integers(-3 * radius, 3 * radius + 1, (150, size.dimensions)), radius)
    return whole | {
        f"only {count} of the dimensions": cloud | {"points": cloud["points"][:, :count]} for count in range(1, wide)
    }


def events(plan: RadiusPlan) -> SearchStrategy[Event]:
    """Clumps of any tightness anywhere in the format, often with a pair exactly on the radius."""
    from hypothesis import strategies as st

    size, room = plan.sorter, _room(plan)

    @st.composite
    def event(draw: st.DrawFn) -> Event:
        rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
        radius, clumps = draw(st.integers(0, plan.max_radius)), draw(st.integers(1, 6))
        count = draw(st.integers(0, min(size.capacity, 200)))
        spread = np.array([draw(st.sampled_from([0, 1, radius // 3, radius])) for _ in range(size.dimensions)])
        centres = rng.choice([room.lo, 0, room.hi, *rng.integers(room.lo, room.hi, 3)], (clumps, size.dimensions))
        points = rng.choice(centres, count) + rng.integers(-spread, spread + 1, (count, size.dimensions))
        points = points.clip(room.lo, room.hi)
        distances = ((points[1:] - points[:1]) ** 2).sum(axis=1).tolist()
        ties = [distance for distance in distances if isqrt(distance) <= plan.max_radius]
        # A quarter more keeps the square of the root from falling below the whole number.
        radii = [radius, *((tie + 0.25) ** 0.5 for tie in ties[:2])]
        return _event(plan, points, draw(st.sampled_from(radii)))

    return event()
