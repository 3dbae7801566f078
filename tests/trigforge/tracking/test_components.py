import re

import numpy as np
import pytest

import trigforge
from benchmarks.components import scipy_labels
from trigforge import RefusedError
from trigforge.testbenches.tracking.components_graphs import back_to_back, event, tracks

GOOD = {"edge_index": [[0, 3, 4], [2, 2, 1]], "scores": [0.9, 0.7, 0.2], "n_nodes": 5, "cut": 0.5}


def predict(changes, **settings):
    inputs = {name: value for name, value in (GOOD | changes).items() if value is not None}
    return trigforge.load("components", **settings).predict(inputs)["labels"].tolist()


@pytest.fixture(scope="module")
def design():
    return trigforge.load("components")


def test_a_region_from_a_file_equals_scipy_within_its_cycles(design, tmp_path):
    region = tracks(4000, 40_000, 262, 240, seed=5)
    np.savez(tmp_path / "region.npz", **region)
    result = trigforge.simulate(design, tmp_path / "region.npz")
    assert result.passed, result.diagnosis
    assert np.array_equal(result.outputs["labels"], scipy_labels(region))
    assert result.cycles <= 12_000

    facts = result.review.facts
    assert (facts["kept_edges"], facts["components"]) == (240, len(set(scipy_labels(region))))
    assert facts["largest_component"] == np.bincount(scipy_labels(region)).max()
    assert facts["lane_use"] == {"edges": 40_000 / (7 * 5715), "labels": 1}
    assert 240 <= facts["phases"]["merge"] <= 2 * 240
    assert 3 * 250 <= facts["phases"]["drain"] <= 3 * 250 + 2 * 240
    assert abs(facts["phases"]["merge"] + facts["phases"]["wait"] - 5715) < 50
    assert result.review.notes == []


def test_a_whole_event_equals_scipy_within_its_cycles(design):
    whole = tracks(325_381, 1_990_000, 32_000, 29_333, seed=2)
    result = trigforge.simulate(design, whole)
    assert result.passed, result.diagnosis
    assert np.array_equal(result.outputs["labels"], scipy_labels(whole))
    assert result.cycles <= 600_000


def test_the_corners_pass_on_the_default_design(design):
    for name, inputs in design.kernel.corners().items():
        result = trigforge.simulate(design, inputs)
        assert result.passed, (name, result.diagnosis)
        assert np.array_equal(result.outputs["labels"], design.predict(inputs)["labels"])


def test_both_engines_give_one_trace_under_stalls(design):
    inputs = back_to_back([tracks(90, 300, 50, 45, seed=0), event(0, []), tracks(33, 100, 33, 31, seed=1)])
    native, cocotb = (trigforge.simulate(design, inputs, engine=name, stall=0.3) for name in ("native", "cocotb"))
    assert native.passed and cocotb.passed
    assert native.run.digest == cocotb.run.digest


def test_verilog_that_keeps_a_score_equal_to_the_cut_fails_at_the_cut(tmp_path):
    small = trigforge.load("components", capacity=5, lanes=1, label_lanes=1, score_bits=2)
    for name, text in small.verilog.items():
        (tmp_path / name).write_text(text.replace("> cut_ordered", ">= cut_ordered"))
    result = trigforge.simulate(small, GOOD | {"scores": [0.5, 1, 0]}, rtl=tmp_path)
    assert result.first_difference == "the edge cut"
    assert result.outputs["labels"].tolist() == [0, 1, 0, 0, 4]


def test_the_default_workload_measures_an_ii(design):
    result = trigforge.simulate(design, engine="native")
    assert result.passed
    assert 0 < result.ii < result.cycles <= result.declared.bound


@pytest.mark.parametrize("settings", [{}, {"score_bits": 8}, {"capacity": 4000}, {"capacity": 2**22}])
def test_default_lanes_fill_512_bits_and_no_more(settings):
    plan = trigforge.load("components", **settings).kernel.plan
    data = plan.edge_beat["used"].offset
    assert data <= 512 < data + 2 * plan.index_bits + plan.spec.score_bits
    assert plan.label_beat["used"].offset <= 512


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64, np.float32, ">i8"])
def test_indices_of_any_type_and_order_in_memory(dtype):
    assert predict({"edge_index": np.array(GOOD["edge_index"], dtype, order="F")}) == [0, 1, 0, 0, 4]


def test_other_forms_of_the_same_input():
    assert predict({"scores": [[0.9], [0.7], [0.2]], "n_nodes": [5.0], "cut": [0.5]}) == [0, 1, 0, 0, 4]
    assert predict({"scores": [True, True, False], "cut": 0}) == [0, 1, 0, 0, 4]
    assert predict({"edge_index": [], "scores": []}) == [0, 1, 2, 3, 4]
    assert predict({"n_nodes": [4, 0, 5], "n_edges": [2, 0, 1], "cut": 0.1}) == [0, 1, 0, 0, 0, 1, 2, 3, 1]


def test_the_cut_setting_replaces_the_input_and_leaves_the_plan(design):
    assert predict({}, cut=0.8) == predict({"cut": None}, cut=0.8) == [0, 1, 0, 3, 4]
    assert trigforge.load("components", cut=0.8).kernel.plan == design.kernel.plan


def test_rounding_to_float32_is_reported(design):
    result = trigforge.simulate(design, GOOD | {"scores": [0.5 + 1e-12, 0.5 + 1e-7, -3.0]})
    assert result.outputs["labels"].tolist() == [0, 1, 2, 2, 4]
    rounding, logits = result.review.notes
    assert "float32 moved 1 of the edges" in rounding
    assert "outside 0 to 1" in logits


def test_a_float32_score_equal_to_the_rounded_cut_is_dropped():
    assert predict({"scores": np.array([0.8, 0.9, 0.8], np.float32), "cut": 0.8}) == [0, 1, 2, 2, 4]


def test_narrow_scores_round_to_the_nearest_code():
    # In sevenths, the cut is 3 and the scores are 4, 3 and 7.
    assert predict({"scores": [0.51, 0.49, 1], "cut": 0.4}, score_bits=3) == [0, 1, 0, 3, 1]


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        *(({name: None}, {}, f"no array {name!r}") for name in GOOD),
        ({"edge_index": [[0, 2], [3, 2], [4, 1]]}, {}, "Transpose it"),
        ({"edge_index": [[0, 3, 4], [2, 2, 5]]}, {}, "edge_index[1, 2] is 5, out of range"),
        ({"edge_index": np.array([[0, -1, 4], [2, 2, 1]], np.int32)}, {}, "edge_index[0, 1] is -1"),
        ({"edge_index": np.array([[0, -1, 4], [2, 2, 1]], np.int8), "n_nodes": 300}, {}, "is -1"),
        ({"edge_index": [[0, 2**32 + 1, 4], [2, 2, 1]]}, {}, "is 4294967297"),
        ({"edge_index": [[0, 1.5, 4], [2, 2, 1]]}, {}, "whole numbers"),
        ({"scores": [0.1, 0.2]}, {}, "each of the 3 edges"),
        ({"scores": [0.1, np.nan, 0.2]}, {}, "scores[1] is nan"),
        ({"scores": [0.1, 1e300, 0.2]}, {}, "too large for float32"),
        ({"scores": [0.1, 1.5, 0.2]}, {"score_bits": 8}, "from 0 to 1"),
        ({"cut": [0.1, 0.2]}, {}, "cut must be one number"),
        ({}, {"cut": "nan"}, "cut is nan"),
        ({"n_nodes": -1}, {}, "0 or more"),
        ({"n_nodes": 327_681}, {}, "Set capacity=327681"),
        ({"n_nodes": 10**15}, {}, "No design holds"),
        ({"n_nodes": [5, 5]}, {}, "n_edges must give"),
        ({"n_nodes": [5, 5], "n_edges": [1, 1]}, {}, "adds up to 2"),
        ({"n_nodes": [5, 4], "n_edges": [1, 2]}, {}, "edge_index[0, 2] is 4"),
        ({"n_nodes": [300_000] * 200, "n_edges": [3] + [0] * 199}, {}, "nodes in all"),
        ({}, {"label_lanes": 3}, "label lanes"),
        ({}, {"lanes": 17}, "lanes=17"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, settings, cause):
    with pytest.raises(RefusedError, match=re.escape(cause)):
        predict(changes, **settings)
