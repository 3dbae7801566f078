"""The simulation of strip planes, and the baselines on it."""

from dataclasses import replace

import numpy as np
import pytest

from training.muon.tuning import descend, tune_centroid
from trigforge import RefusedError
from trigforge.muon import baselines, strips
from trigforge.muon.baselines import Centroid, Hough, Selection, muon_clusters, peaks, resolution_um
from trigforge.muon.strips import ROAD, SECTOR, charges, simulate

CLEAN = replace(SECTOR, photons=0, protons=0, showers=0)


def test_a_seed_gives_one_sample_of_8_bit_levels():
    first, again, other = (simulate(ROAD, 50, seed) for seed in (3, 3, 4))
    assert first.levels.shape == (50, 8, 16) and np.array_equal(first.levels, again.levels)
    assert not np.array_equal(first.levels, other.levels)
    codes = first.levels * 256
    assert (codes == codes.round()).all() and codes.max() == 255
    assert charges(first.levels[first.levels > 0]).min() == pytest.approx(strips.THRESHOLD, rel=0.05)


@pytest.mark.parametrize("events", [0, 10**6, 10**30])
def test_a_sample_that_is_empty_or_huge_is_refused(events):
    with pytest.raises(RefusedError, match="strips in all"):
        simulate(SECTOR, events, 0)


def test_the_rates_are_those_of_the_conditions():
    muons = simulate(CLEAN, 30, 0)
    hits = np.count_nonzero(np.abs(muons.offsets) <= 0.5)
    assert hits / (30 * 16) == pytest.approx(3 * SECTOR.muons * strips.EFFICIENCY, rel=0.12)
    photons = simulate(replace(CLEAN, muons=0, photons=5), 10, 0)
    assert not photons.muon.any() and peaks(photons.levels).sum() / (10 * 16) == pytest.approx(15, rel=0.06)


def test_a_muon_leaves_its_charge_on_a_line_at_its_angle():
    events = simulate(replace(CLEAN, strips=200, angles=(20, 20), muons=2), 100, 0)
    slopes = []
    for offsets in events.offsets:
        plane, strip = np.nonzero(np.abs(offsets) <= 0.5)
        if len(plane) > 12 and len(set(plane)) == len(plane):
            slopes.append(np.polyfit(plane, strip + offsets[plane, strip], 1)[0])
    assert len(slopes) > 10 and np.median(slopes) == pytest.approx(np.tan(np.radians(20)) * 15 / 3.2, rel=0.01)
    levels, true = muon_clusters(events)
    assert np.median(np.abs(Centroid().offsets(levels) - true)) < 0.08


@pytest.mark.parametrize("kind", ["protons", "showers"])
def test_a_background_that_crosses_planes_leaves_clusters_and_no_truth(kind):
    events = simulate(replace(CLEAN, muons=0, **{kind: 4}), 2, 0)
    assert peaks(events.levels).sum() > 100 and not events.muon.any()


def test_a_flat_top_has_one_peak_and_an_edge_may_have_one():
    assert np.flatnonzero(peaks(np.array([[[3, 1, 0, 2, 5, 5, 1, 0, 0, 4]]]))).tolist() == [0, 4, 9]


def test_the_centroid_by_hand():
    levels = np.sqrt(np.array([[9.0, 9, 0, 1, 4, 2, 1, 9, 9], [0] * 9]) / strips.FULL_SCALE)
    assert Centroid().offsets(levels) == pytest.approx([3 / 8, 0])
    assert Centroid(3, pedestal=0.25, power=2, gain=1.5).offsets(levels)[0] == pytest.approx(1.5 / 10)
    assert resolution_um(np.array([0.5, -0.5]), np.zeros(2)) == pytest.approx(1600)


def test_the_hough_transform_counts_a_line_and_not_what_lies_beside_it():
    conditions, levels = replace(ROAD, strips=40, angles=(0, 25)), np.zeros((2, 8, 40))
    levels[1, np.arange(8), 5 + 2 * np.arange(8)] = 0.5
    levels[1, 3, 30] = levels[0, 3, 11] = 0.5
    hough = Hough(slopes=23, width=3, reach=1, least=0.5, most=2, cut=5)

    def votes():
        image = np.zeros(levels.shape, int)
        image[peaks(levels)] = hough.votes(levels, conditions)
        return image

    assert (votes()[1, np.arange(8), 5 + 2 * np.arange(8)] == 8).all() and votes()[1, 3, 30] == votes()[0, 3, 11] == 1
    # Clusters outside the window of charge do not vote, and still belong to the line.
    levels[1, 0, 5], levels[1, 4, 13] = 0.9, 0.2
    assert (votes()[1, np.arange(8), 5 + 2 * np.arange(8)] == 6).all()


def test_a_selection_by_hand():
    assert Selection.of(np.array([1, 1, 0, 0, 0], bool), np.array([1, 0, 1, 1, 1], bool)) == Selection(
        1 / 4, 1 / 2, 1 / 3
    )


def test_tuning_finds_a_minimum_that_takes_more_than_one_round():
    def loss(centroid):
        return (centroid.power - centroid.gain) ** 2 + 2 * (centroid.gain - 5) ** 2

    assert descend(Centroid(), dict.fromkeys(("power", "gain"), range(9)), loss) == Centroid(power=5, gain=5)


def test_the_shipped_centroid_is_as_good_as_one_tuned_on_the_very_sample():
    events = simulate(SECTOR, 20, 0)
    levels, true = muon_clusters(events)
    shipped, tuned = (resolution_um(each.offsets(levels), true) for each in (baselines.CENTROID, tune_centroid(events)))
    assert shipped < 1.01 * tuned


@pytest.mark.parametrize(
    ("hough", "conditions", "count"), [(baselines.SECTOR_HOUGH, SECTOR, 20), (baselines.ROAD_HOUGH, ROAD, 2000)]
)
def test_no_step_in_a_constant_gains_the_shipped_hough_transform_a_point(hough, conditions, count):
    events = simulate(conditions, count, 0)
    muon = events.muon[peaks(events.levels)]

    def f1(each):
        return Selection.of(each.votes(events.levels, conditions) >= each.cut, muon).f1

    steps = {"width": 1, "reach": 1, "most": 0.3, "cut": 1}
    near = [replace(hough, **{key: getattr(hough, key) + way * steps[key]}) for key in steps for way in (-1, 1)]
    assert max(map(f1, near)) < f1(hough) + 0.01
