"""Chooses the sorting dimensions, and where the grid lies along them, from the data."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.buckets import SCALE_BITS, Axis, Grid, scale_of
from trigforge.hdl_gen.tracking.bucket_size import SorterSize

#: Two million pairs: enough to rank grids on which one pair in a thousand is adjacent.
_SAMPLE = 2048
#: Only this many dimensions, the best by themselves, are tried in combination.
_SHORTLIST = 12


def plan_grid(size: SorterSize, points: Ints, side: int, dimensions: Sequence[int] | None = None) -> Grid:
    """The grid of cells of `side` on which a sample of `points` has the fewest pairs in adjacent cells.

    `dimensions`, if given, are used as they are. With fewer than the sorter has axes, the last is repeated.
    """
    sample = points[:: len(points) // _SAMPLE + 1]
    axes = [_centred(size, sample, dimension, side) for dimension in range(points.shape[1])]
    if dimensions is None:
        adjacent = [_adjacent(axis.cells(sample, size.cell_bits)) for axis in axes]

        def pairs(*chosen: int) -> int:
            return int(np.bitwise_count(np.bitwise_and.reduce([adjacent[dimension] for dimension in chosen])).sum())

        shortlist = sorted(sorted(range(len(axes)), key=pairs)[:_SHORTLIST])
        dimensions = min(combinations(shortlist, min(size.axes, len(axes))), key=lambda chosen: pairs(*chosen))
    return Grid(tuple(axes[dimensions[min(k, len(dimensions) - 1)]] for k in range(size.axes)), size.cell_bits)


def _centred(size: SorterSize, sample: Ints, dimension: int, side: int) -> Axis:
    """A fold doubles the density of the cells beside it, so the bulk of the points goes midway between two."""
    middle = int(np.quantile(sample[:, dimension], [0.01, 0.99]).mean()) if len(sample) else 0
    return Axis(dimension, side, (size.side // 2 - (middle * scale_of(side) >> SCALE_BITS)) % (2 * size.side))


def _adjacent(cells: Ints) -> Ints:
    """A bit for each two points: whether their cells along one axis are the same or adjacent."""
    narrow = cells.astype(np.int16)
    return np.packbits(np.abs(narrow[:, None] - narrow) <= 1)
