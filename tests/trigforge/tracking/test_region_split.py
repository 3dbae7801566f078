"""The design `region-split` as users meet it."""

import numpy as np
import pytest

import trigforge
from trigforge.golden.errors import RefusedError
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.region_split import RegionSplit
from trigforge.tracking.region_split_report import TARGET, lie_whole


def test_the_verilog_and_the_report_on_the_small_event():
    result, hits = trigforge.simulate("region-split", SAMPLE_EVENT), RegionSplit.read(SAMPLE_EVENT)
    region, node, facts = result.outputs["region"], result.outputs["node"], result.review.facts
    assert result.passed and (np.diff(region * len(hits["x"]) + node) > 0).all()
    assert (facts["regions"], facts["memberships"]) == (1353, len(node))
    assert facts["whole_targets"] == facts["targets"] == len(set(hits[TARGET])) - 1 > 5


def test_without_margins_targets_are_cut_apart():
    hits = RegionSplit.read(SAMPLE_EVENT)
    tight = trigforge.load("region-split", z_margin=0, d0_margin=0, eta_margin=0, phi_margin=0, field=0).predict(hits)
    assert len(tight["node"]) < 1.01 * len(hits["x"]) and lie_whole(tight, hits[TARGET]).mean() < 0.5


def test_a_target_is_whole_only_if_one_region_has_all_its_hits():
    memberships = {"region": np.array([0, 0, 0, 1, 1, 1]), "node": np.array([0, 1, 4, 1, 2, 3])}
    assert lie_whole(memberships, np.array([7, 3, 7, 3, -1])).tolist() == [True, False]


def test_a_real_event(outside_data):
    hits = RegionSplit.read(outside_data / "trackml/event000021000-hits.csv.gz")
    assert lie_whole(trigforge.load("region-split").predict(hits), hits[TARGET]).mean() > 0.99


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({"capacity": 2}, [1, 2, 3], "capacity is 2"),
        ({}, [1, 2049], r"x\[1\] is 2049"),
        ({}, [np.nan], "finite"),
        ({}, [[1, 2]], "one value a hit"),
        ({"eta_regions": 128, "phi_regions": 128, "phi_margin": 3.2}, np.zeros(7000), "memberships"),
    ],
)
def test_refusals(settings, x, message):
    with pytest.raises(RefusedError, match=message):
        trigforge.load("region-split", **settings).predict({"x": x, "y": np.zeros(len(x)), "z": np.zeros(len(x))})
