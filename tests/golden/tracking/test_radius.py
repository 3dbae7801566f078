from math import isqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from trigforge import RefusedError
from trigforge.golden.tracking import radius_pairs
from trigforge.golden.tracking.buckets import Axis, Grid
from trigforge.golden.tracking.radius import RadiusSearch
from trigforge.golden.tracking.radius_pairs import pairs_within


def scipy_pairs(points, radius):
    return np.sort(cKDTree(points).query_pairs(radius, output_type="ndarray") @ [len(points), 1]).tolist()


def our_pairs(points, radius_squared):
    return pairs_within(points, radius_squared).tolist()


@settings(max_examples=60)
@given(st.integers(0, 700), st.integers(1, 13), st.integers(1, 40), st.integers(0, 31), st.integers(0, 99))
def test_integer_pairs_are_scipys(count, dimensions, spread, radius, seed):
    points = np.random.default_rng(seed).integers(-spread, spread, (count, dimensions))
    assert our_pairs(points, radius**2) == scipy_pairs(points, radius)


@pytest.mark.parametrize("far", [1000, 2000, 2**19, 2**24])
def test_ties_are_exact_however_far_apart_the_clumps(far):
    rng = np.random.default_rng(far)
    points = 10**12 + far * rng.choice([-1, 1], (400, 1)) + rng.integers(0, 6, (400, 3))
    assert our_pairs(points, 25) == scipy_pairs(points, 5)


def test_real_pairs_are_scipys():
    points = np.random.default_rng(0).normal(1e6, 1, (3000, 5))
    points[7] = 1e12
    assert our_pairs(points, 0.8**2) == scipy_pairs(points, 0.8) != []


def test_integers_too_large_to_be_exact_are_refused():
    with pytest.raises(RefusedError, match=r"2\^53"):
        pairs_within(np.array([[0], [2**27]]), 1)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_PAIRS", "pairs within"), ("MAX_DISTANCES", "distances")])
def test_too_much_work_is_refused_before_it_is_done(monkeypatch, limit, cause):
    monkeypatch.setattr(radius_pairs, limit, 10**6)
    with pytest.raises(RefusedError, match=cause):
        pairs_within(np.zeros((300_000, 2), np.int16), 0)


@given(st.integers(1, 12), st.integers(1, 200), st.integers(0, 99))
@settings(max_examples=30)
def test_the_limit_keeps_each_points_first_later_neighbours(most, radius_squared, seed):
    points, side = np.random.default_rng(seed).integers(-20, 20, (80, 3)), isqrt(radius_squared)
    grid = Grid((Axis(2, side, 1), Axis(0, side, 3)), bits=2)
    cells = grid.cells(points)
    order, kept, cut = sorted(range(len(points)), key=lambda i: (cells[i], i)), [], 0
    for place, i in enumerate(order):
        later = [j for j in order[place + 1 :] if ((points[i] - points[j]) ** 2).sum() <= radius_squared]
        kept += [sorted((i, j)) for j in later[:most]]
        cut += len(later[most:])
    edges = RadiusSearch(radius_squared, grid, most)(points)
    assert (edges.edge_index.T.tolist(), edges.cut) == (sorted(kept), cut)


@pytest.mark.parametrize(("radius_squared", "most"), [(-1, None), (25, None), (16, 0)])
def test_a_bad_specification_is_refused(radius_squared, most):
    with pytest.raises(ValueError, match="must be"):
        RadiusSearch(radius_squared, Grid((Axis(0, 4), Axis(1, 4)), 3), most)
