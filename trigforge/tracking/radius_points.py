"""From a user's points and radius, integer or real, to the integers that the radius circuit takes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.kernel import Arrays

#: The widest input beat, and the widest coordinate and largest radius that a circuit can be built for.
MAX_BEAT_BITS, MAX_WIDTH, MAX_RADIUS = 512, 20, 255
#: Real points get a wider circuit than the default if their radius would be fewer steps than this.
_FEWEST_STEPS = 8
#: Beyond this, squares of real coordinates overflow.
_LARGEST_REAL = 1e150


@dataclass(frozen=True)
class Encoded:
    """Points that fit the circuit. If they were rounded, `step` is the size of one unit."""

    points: Ints
    radius_squared: int
    step: float | None = None


@dataclass(frozen=True)
class Cloud:
    """An event as the user gave it."""

    points: NDArray[Any]
    radius: float

    @cached_property
    def _ends(self) -> list[tuple[Any, Any]]:
        if not len(self.points):
            return [(0, 0)] * self.points.shape[1]
        return list(zip(self.points.min(axis=0).tolist(), self.points.max(axis=0).tolist(), strict=True))

    @property
    def _span(self) -> Any:
        return max(high - low for low, high in self._ends)

    @cached_property
    def _whole(self) -> bool:
        """Integers from a CSV file come as floats, and deserve the exact answer as much as any."""
        if self.points.dtype.kind != "f":
            return True
        return bool(np.abs(self._ends).max() < 2**53 and (self.points == np.rint(self.points)).all())

    @property
    def _radius_squared(self) -> int:
        """For whole points. A radius past the diagonal of their box joins no more of them than the diagonal does."""
        return math.floor(min(self.radius * self.radius, sum((high - low) ** 2 for low, high in self._ends)))

    def _fits(self, width: int, max_radius: int) -> bool:
        return self._whole and self._span < 1 << width and math.isqrt(self._radius_squared) <= max_radius

    def needs(self, width: int, max_radius: int, widest: int) -> tuple[int, int]:
        """`width` and `max_radius`, each raised if these points call for it, though the width not past `widest`."""
        if self._fits(widest, MAX_RADIUS):
            reach = math.isqrt(self._radius_squared)
            return max(width, int(self._span).bit_length()), max(max_radius, (1 << reach.bit_length()) - 1)
        while width < widest and self.radius * ((1 << width) - 1) < _FEWEST_STEPS * self._span:
            width += 1
        return width, max_radius

    def encode(self, width: int, max_radius: int) -> Encoded:
        """Whole points are at most moved, which changes no distance. Others are rounded as finely as fits."""
        room = Format.of_bits(width, signed=True)
        low = np.array([low for low, _ in self._ends], self.points.dtype)
        if self._fits(width, max_radius):
            points = self.points.astype(np.int64)
            if any(low < room.lo or high > room.hi for low, high in self._ends):
                points = points - low.astype(np.int64) + room.lo
            return Encoded(points.astype(room.dtype), self._radius_squared)
        if self.points.dtype.kind != "f":
            raise RefusedError(f"{self._misfit(width, max_radius)}, or give the points as floats to have them rounded.")
        step = max(self.radius / max_radius, self._span / (room.hi - room.lo))
        if self.radius < step:
            raise RefusedError(
                f"The points span {self._span:g}, so {width} bits give a step of {step:g}, which is above the radius "
                f"{self.radius:g}. Remove far outliers, or raise the radius or the setting width (up to {MAX_WIDTH})."
            )
        step = step or 1.0
        points = np.rint((self.points.astype(np.float64) - low) / step) + room.lo
        # Rounding in the division must not turn a radius of exactly 31 steps into one just below.
        return Encoded(points.astype(room.dtype), math.floor((self.radius / step) ** 2 + 1e-6), step)

    def _misfit(self, width: int, max_radius: int) -> str:
        if self._span >= 1 << width:
            return (
                f"The points span {self._span:,} in one dimension, which takes {self._span.bit_length()} bits, and the "
                f"circuit has {width}. Raise the setting width (up to {MAX_WIDTH}, and {MAX_BEAT_BITS} bits a point)"
            )
        return (
            f"The radius is {self.radius:g}, and the circuit takes up to {max_radius}. "
            f"Raise the setting max_radius (up to {MAX_RADIUS})"
        )


def read_cloud(inputs: Arrays, radius: float | None, capacity: int) -> Cloud:
    """The event in `inputs`. A `radius` that is given replaces theirs."""
    points = numbers(inputs, "points")
    if points.shape == (0,):
        points = points.reshape(0, 1)
    if points.ndim != 2 or not points.shape[1]:
        raise RefusedError(f"points must be N x D, a row for each point, not of shape {points.shape}.")
    if points.shape[1] > MAX_BEAT_BITS:
        raise RefusedError(f"The points have {points.shape[1]:,} dimensions. Give a row for each point.")
    if len(points) > capacity:
        raise RefusedError(
            f"The event has {len(points):,} points, and the circuit's capacity is {capacity:,}. "
            "Raise the setting capacity, or split the event."
        )
    if points.size and max(-float(points.min()), float(points.max())) > _LARGEST_REAL:
        raise RefusedError(f"Coordinates must lie within {_LARGEST_REAL:g} of zero.")
    if radius is None:
        if "radius" not in inputs:
            raise RefusedError("The input has no array 'radius'. Add one, or give the radius with --set radius=R.")
        given = numbers(inputs, "radius")
        if given.size != 1 or given.item() < 0:
            raise RefusedError(f"radius must be one number, 0 or more, not {np.array2string(given, threshold=4)}.")
        radius = float(given.item())
    return Cloud(points.astype(np.int8) if points.dtype.kind == "b" else points, radius)
