import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trigforge.golden.tracking.buckets import Axis, Buckets, Grid, later_rows


def test_cells_written_out_by_hand():
    x = np.arange(-6, 14)[:, None]
    assert Axis(0, side=2, origin=1).cells(x, bits=2).tolist() == [
        *[1, 1, 0, 0],
        *[0, 0, 1, 1, 2, 2, 3, 3],
        *[3, 3, 2, 2, 1, 1, 0, 0],
    ]
    assert Grid((Axis(1, 1), Axis(0, 1)), bits=2).cells(np.array([[1, 3]])).tolist() == [13]
    assert later_rows(3) == [(0, 0), (0, 1), (1, -1), (1, 0), (1, 1)]


def test_points_a_side_apart_are_never_two_cells_apart():
    x = np.arange(-(2**15), 2**15)[:, None]
    for side in range(1, 256):
        cells = Axis(0, side, origin=side % 128).cells(x, bits=6)
        assert np.abs(cells[side:] - cells[:-side]).max() == 1, side


@settings(max_examples=40)
@given(st.integers(2, 4), st.integers(1, 3), st.integers(0, 150), st.integers(0, 99))
def test_the_candidates_are_the_pairs_in_adjacent_cells(axes, bits, count, seed):
    points = np.random.default_rng(seed).integers(-40, 40, (count, 4))
    grid = Grid(tuple(Axis(3 - axis, 5 + axis, axis) for axis in range(axes)), bits)
    cells = np.array([axis.cells(points, bits) for axis in grid.axes])
    adjacent = (np.abs(cells[:, :, None] - cells[:, None]) <= 1).all(axis=0)
    assert Buckets(grid, points).candidates() == np.triu(adjacent, 1).sum()


@pytest.mark.parametrize(
    "make", [lambda: Axis(-1, 4), lambda: Grid((Axis(0, 4),), 3), lambda: Grid((Axis(0, 4), Axis(1, 4, 16)), 3)]
)
def test_a_bad_grid_is_refused(make):
    with pytest.raises(ValueError):
        make()
