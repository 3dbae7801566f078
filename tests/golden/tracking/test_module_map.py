"""The module map against plain loops in fractions."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings

from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking import module_map
from trigforge.golden.tracking.module_map import Connections
from trigforge.golden.tracking.polar import polar
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan
from trigforge.testbenches.tracking.module_map_stimuli import corners, events

PLAN = ModuleMapPlan(capacity=100, modules=40, connections=80, lanes=4)


def plain(table, codes, module):
    rows = zip(table.pairs.T.tolist(), table.slope.tolist(), table.reach.tolist(), strict=True)
    cuts = {frozenset(pair): (slope, reach) for pair, slope, reach in rows}
    hits, edges, failed = np.stack([*polar(*codes[:2]), codes[2]]).T.tolist(), [], 0
    for (i, (r, phi, z)), (j, (other_r, other_phi, other_z)) in combinations(enumerate(hits), 2):
        if cut := cuts.get(frozenset((module[i], module[j]))):
            rise, turned = other_r - r, min((phi - other_phi) % 65536, (other_phi - phi) % 65536)
            miss = abs(z - Fraction(other_z - z, rise) * r) * abs(rise) if rise else abs(other_z - z) * r
            if (
                Fraction(turned, abs(rise) + 32) <= Fraction(cut[0], 256)
                and Fraction(miss, abs(rise) + 32) <= 32 * cut[1]
            ):
                edges.append([i, j])
            else:
                failed += 1
    return edges, failed


def check(table, codes, module):
    edges = table(codes, module)
    assert (edges.edge_index.T.tolist(), edges.cut) == plain(table, codes, module)


@settings(max_examples=40)
@given(events(PLAN))
def test_drawn_events(case):
    check(*case)


@pytest.mark.parametrize("chunk", [7, 1 << 16])
def test_corners_in_chunks_of_any_size(chunk, monkeypatch):
    monkeypatch.setattr(module_map, "_CHUNK", chunk)
    for case in corners(PLAN).values():
        check(*case)


@pytest.mark.parametrize(
    ("pairs", "slope", "message"),
    [
        ([[0, 1], [1, 0]], [1, 1], "each pair of modules once"),
        ([[1], [1]], [1], "with itself"),
        ([[1, 0], [2, 2]], [1, 1], "rising order"),
        ([[0], [3]], [1], "pairs must be from 0 to 2"),
        ([[0], [1]], [2048], "slope must be from 0 to 2,047"),
        ([[0], [1]], [1, 2], "2 x C"),
    ],
)
def test_bad_tables(pairs, slope, message):
    with pytest.raises(RefusedError, match=message):
        Connections(3, np.array(pairs), np.array(slope), np.ones(len(slope), int))


def test_crowded_events_are_refused(monkeypatch):
    table = Connections(2, np.array([[0], [1]]), np.array([1]), np.array([1]))
    with pytest.raises(RefusedError, match="fullest module holds 40,000"):
        table(np.zeros((3, 80_000), int), np.arange(80_000) % 2)
    monkeypatch.setattr(module_map, "MAX_EDGES", 99)
    with pytest.raises(RefusedError, match="more edges than the limit of 99"):
        table(np.zeros((3, 20), int), np.arange(20) % 2)
