"""The design `radius` as a user meets it. All but the last test share the default Verilog."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

import trigforge
from trigforge import RefusedError
from trigforge.testbenches.tracking.radius_stimuli import track_points

POINTS = track_points(np.random.default_rng(0), 1500, 12, radius=16, extent=70)
DEFAULT = trigforge.load("radius").kernel.plan


def scipy_edges(points, radius):
    pairs = cKDTree(points).query_pairs(radius, output_type="ndarray")
    return pairs[np.lexsort(pairs.T[::-1])].T


def simulated(points, radius, **settings):
    design = trigforge.load("radius", {"points": points, "radius": radius}, **settings)
    result = trigforge.simulate(design)
    assert design.kernel.plan == DEFAULT and result.failures == []
    return result


@pytest.mark.parametrize(
    ("points", "radius"),
    [
        (POINTS, 31),
        (POINTS, 16.5),
        (POINTS + np.arange(12) * -(10**9), 17),
        ((POINTS + 1900).astype(np.uint64), 17),
        (POINTS[:, :2].astype(np.int8), 3),
        (POINTS[:, :1].astype(float), 0),
        (POINTS[:40] > 0, 1e200),
        (np.vstack([POINTS, np.full(12, 1900)]), 16),
    ],
    ids=["largest", "fraction", "offset", "unsigned", "two dimensions", "whole floats", "huge radius", "outlier"],
)
def test_the_default_verilog_gives_scipys_edges(points, radius):
    expected = scipy_edges(points, min(radius, 1e9))
    assert expected.size and np.array_equal(simulated(points, radius).outputs["edge_index"], expected)


@pytest.mark.parametrize("points", [[], np.empty((0, 12)), [[0.5, 2]]])
def test_fewer_than_two_points_have_no_edges(points):
    assert simulated(points, 16).outputs["edge_index"].shape == (2, 0)


def test_real_points_are_rounded_and_the_effect_is_counted():
    points = np.random.default_rng(1).normal(0, 0.06, (1500, 12)).astype(np.float32) + 3
    result = simulated(points, 0.17)
    ours, real = (set(map(tuple, edges.T)) for edges in (result.outputs["edge_index"], scipy_edges(points, 0.17)))
    effect = result.review.facts["quantisation"]
    assert (effect["real_pairs"], effect["lost"], effect["gained"]) == (len(real), len(real - ours), len(ours - real))
    assert 0 < effect["lost"] < 0.1 * len(real) and 0 < effect["gained"] < 0.1 * len(real)
    assert f"{effect['lost']:,} were lost" in result.review.notes[0]


def test_the_sorting_dimensions_change_the_cycles_and_no_edge():
    planned, forced = simulated(POINTS, 16), simulated(POINTS, 16, sort_on="7,4")
    assert (planned.review.facts["sorted_on"], forced.review.facts["sorted_on"]) == ([0, 1, 2], [7, 4, 4])
    assert np.array_equal(planned.outputs["edge_index"], forced.outputs["edge_index"])
    assert forced.cycles > 2 * planned.cycles


def test_the_limit_counts_what_it_cuts_and_does_not_depend_on_the_lanes():
    result = simulated(POINTS, 20, most_neighbours=3)
    kept, cut = result.outputs["edge_index"], result.review.facts["edges_cut"]
    assert (
        cut > 0 and kept.shape[1] + cut == scipy_edges(POINTS, 20).shape[1] and f"cut {cut:,}" in result.review.notes[0]
    )
    narrow = trigforge.load("radius", lanes=2, most_neighbours=3)
    assert np.array_equal(narrow.predict({"points": POINTS, "radius": 20})["edge_index"], kept)


def test_the_report_accounts_for_every_cycle_and_point():
    result = simulated(POINTS, 16)
    facts, panels = result.review.facts, {panel.title: panel for panel in result.review.panels}
    assert sum(facts["phase_cycles"].values()) == result.cycles and facts["phase_cycles"]["load"] == len(POINTS) - 1
    assert 0 < facts["lane_use"] < 1
    assert sum(row[1] for row in panels["Cell occupancy"].rows) == facts["occupied_cells"]
    assert sum(row[2].value for row in panels["Cell occupancy"].rows) == pytest.approx(1)


def test_a_lone_array_takes_its_radius_from_a_setting(tmp_path):
    (file := tmp_path / "points.csv").write_text("x,y\n0,0\n3,4\n3,5\n")
    assert trigforge.load("radius", radius=5).predict(file)["edge_index"].tolist() == [[0, 1], [1, 2]]
    with pytest.raises(RefusedError, match="--set radius"):
        trigforge.load("radius", file)


@pytest.mark.parametrize(
    ("points", "radius", "settings", "cause"),
    [
        (np.zeros((327_681, 1)), 1, {}, "capacity is 327,680"),
        (np.zeros((300_000, 12), np.int16), 1, {}, "crowded"),
        (np.zeros(5), 1, {}, "N x D"),
        (np.zeros((3, 65)), 1, {}, "65 dimensions"),
        ([[0, np.nan]], 1, {}, "finite"),
        ([[1e200]], 1, {}, "must lie within"),
        ([[0]], -1, {}, "0 or more"),
        ([[0]], [1, 2], {}, "one number"),
        ([[0], [2**20]], 1, {}, "21 bits"),
        ([[0], [2048]], 1, {"width": 11}, "12 bits"),
        ([[0], [1000]], 256, {}, "max_radius"),
        ([[0], [1000]], 32, {"max_radius": 31}, "max_radius"),
        ([[0.5], [1e9]], 1, {}, "far outliers"),
        ([[0, 1]], 1, {"sort_on": "2"}, "the last is 1"),
        ([[0, 1]], 1, {"sort_on": "x"}, "sort_on must"),
        ([[0]], 1, {"lanes": 12}, "power of two"),
        ([[0]], 1, {"dimensions": 40, "width": 16}, "512"),
        ([[0]], 1, {"axes": 4, "cell_bits": 6}, "cell_bits"),
    ],
)
def test_bad_input_is_refused_with_its_cause(points, radius, settings, cause):
    with pytest.raises(RefusedError, match=cause):
        trigforge.simulate(trigforge.load("radius", {"points": points, "radius": radius}, **settings))


def test_a_real_event_gives_scipys_edges_within_its_cycles(optimised, outside_data):
    event = np.load(outside_data / "embedding" / "bucket-friendly.npz")
    result = simulated(event["points"], event["radius"])
    assert np.array_equal(result.outputs["edge_index"], scipy_edges(event["points"], event["radius"]))
    assert result.cycles <= 1_500_000


def test_a_larger_input_gets_a_larger_circuit():
    points = track_points(np.random.default_rng(2), 300, 13, radius=40, extent=3000)
    design = trigforge.load("radius", {"points": points, "radius": 40}, lanes=2, capacity=300, cell_bits=3)
    plan = design.kernel.plan
    assert (plan.sorter.dimensions, plan.sorter.width, plan.max_radius) == (13, 13, 63)
    assert np.array_equal(trigforge.simulate(design).outputs["edge_index"], scipy_edges(points, 40))
