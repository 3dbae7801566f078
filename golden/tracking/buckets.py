"""The bucket sorter's grid: which cell a point falls in, and which points a range of cells holds."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from trigforge.golden.formats import Ints

#: A coordinate is divided by a cell's side as a product with a reciprocal that has this many fraction bits.
SCALE_BITS = 16


def scale_of(side: int) -> int:
    """The reciprocal is rounded down, so points at most `side` apart are never two cells apart."""
    return (1 << SCALE_BITS) // max(side, 1)


def later_rows(axes: int) -> list[tuple[int, ...]]:
    """The steps from a row to itself and to the adjacent rows that come after it, in the order of their numbers."""
    return [step for step in product((-1, 0, 1), repeat=axes - 1) if step >= (0,) * (axes - 1)]


@dataclass(frozen=True)
class Axis:
    """One sorting dimension, the side of a cell along it, and the cell in which coordinate zero falls."""

    dimension: int
    side: int
    origin: int = 0

    def __post_init__(self) -> None:
        if min(self.dimension, self.origin) < 0 or not 0 <= self.side <= 1 << SCALE_BITS:
            raise ValueError(f"An axis has no negative field and a side of at most {1 << SCALE_BITS}, unlike {self}")

    def cells(self, points: Ints, bits: int) -> Ints:
        """Space past either end of the axis folds back over it like a fan, which keeps neighbours adjacent."""
        unfolded = (points[:, self.dimension].astype(np.int64) * scale_of(self.side) >> SCALE_BITS) + self.origin
        return np.where(unfolded >> bits & 1, ~unfolded, unfolded) & (1 << bits) - 1


@dataclass(frozen=True)
class Grid:
    """`2**bits` cells along each axis. The cells that differ only on the last axis make a row."""

    axes: tuple[Axis, ...]
    bits: int

    def __post_init__(self) -> None:
        if len(self.axes) < 2 or self.bits < 1:
            raise ValueError(f"A grid needs two axes or more, each of two cells or more, unlike {self}")
        if any(axis.origin >= 2 * self.side for axis in self.axes):
            raise ValueError(f"The folds repeat every {2 * self.side} cells, so origins must be below that: {self}")

    @property
    def side(self) -> int:
        return 1 << self.bits

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.side,) * len(self.axes)

    def cells(self, points: Ints) -> Ints:
        """Each point's cell number: its row times `side`, plus its column."""
        return np.asarray(np.ravel_multi_index([axis.cells(points, self.bits) for axis in self.axes], self.shape))


class Buckets:
    """Points sorted by cell number, and by arrival within a cell."""

    def __init__(self, grid: Grid, points: Ints) -> None:
        self.grid = grid
        cells = grid.cells(points)
        self.order = np.argsort(cells, kind="stable")
        self._cells = cells[self.order]
        #: The cells that hold a point, and how many each holds.
        self.occupied, self.counts = np.unique(self._cells, return_counts=True)

    def span(self, row: Ints | int, low: Ints | int, high: Ints | int) -> tuple[Ints, Ints]:
        """Where in `order` the points in columns `low` to `high` of `row` start and stop."""
        first = np.asarray(row) * self.grid.side
        start = np.searchsorted(self._cells, first + low)
        return start, np.maximum(start, np.searchsorted(self._cells, first + high, side="right"))

    def later_neighbours(self) -> Ints:
        """For each of `later_rows` and each occupied cell, the points in that cell and the adjacent ones after it."""
        side = self.grid.side
        *row, column = np.unravel_index(self.occupied, self.grid.shape)
        lengths = []
        for step in later_rows(len(self.grid.axes)):
            moved = np.array(row) + np.array(step)[:, None]
            number = np.ravel_multi_index(tuple(moved), self.grid.shape[1:], mode="clip")
            start, stop = self.span(number, np.maximum(column - any(step), 0), np.minimum(column + 1, side - 1))
            lengths.append((stop - start) * ((moved >= 0) & (moved < side)).all(axis=0))
        return np.array(lengths)

    def candidates(self) -> int:
        """The unordered pairs of points that share a cell or lie in adjacent ones."""
        return int((self.counts * self.later_neighbours()).sum() - (self.counts * (self.counts + 1) // 2).sum())
