"""The designs at a small size: their circuits, what they refuse, and what the chains hand on."""

import shutil

import numpy as np
import pytest

import trigforge
from trigforge import RefusedError
from trigforge.fuzz.trials import Item, Trial
from trigforge.hit_search.networks import WEIGHTS
from trigforge.testbenches.packing import pack
from trigforge.testbenches.tracking.hit_search import AnyOrder

SMALL = trigforge.CATALOGUE["hit-search"].small
WIDE = {"hidden": 3, "capacity": 500, "cell_bits": 6, "batch": 9, "branches": 3, "misses": 3, "window_phi": 0.048}


def search(settings):
    return trigforge.load("hit-search", stage="search", **settings)


@pytest.mark.parametrize("settings", [SMALL, WIDE], ids=["small", "wide"])
def test_events_follow_each_other_under_stalls_past_an_overflow_and_a_reset(settings):
    design = search(settings)
    items = [Item(inputs, joined=True) for inputs in design.kernel.corners().values()]
    items[2:2] = [Item(None, joined=True), Item(design.kernel.workload(1), cut=1.0, pause=40)]
    result = trigforge.simulate(design, Trial(tuple(items), gaps=0.2, stall=0.7, seed=3))
    assert result.failures == []
    assert result.corners["a road that forks"] and result.corners["a window across phi = pi with a hit in it"]


def test_a_plan_never_changes_the_candidates():
    inputs = search(SMALL).kernel.workload(0)
    first, second = (
        search({**SMALL, **plan}).predict(inputs) for plan in ({}, {"lanes": 8, "batch": 50, "cell_bits": 5})
    )
    result = trigforge.simulate(search(SMALL), inputs)
    assert result.passed and len(first["node"]) and result.cycles <= result.declared.bound
    assert all(np.array_equal(each[key], first[key]) for each in (second, result.outputs) for key in first)


def test_beats_in_any_order_pass_and_one_too_many_or_too_few_fails():
    (channel,) = (each for each in search(SMALL).rtl.channels if each.name == "windows")
    beats = {"hit": np.arange(9).reshape(3, 3), "region": np.array([4, 4, 7])}
    words, expected = pack(channel, beats), AnyOrder(beats)
    assert expected.compare(channel, words[::-1], complete=True) is None
    assert expected.compare(channel, words[:2], complete=False) is None
    assert expected.compare(channel, words[:2], complete=True).actual == "missing"
    assert expected.compare(channel, words[[0, 1, 1]], complete=True).beat == 2


def test_of_overlapping_candidates_above_the_cut_the_best_stays():
    rng = np.random.default_rng(1)
    hits = {axis: rng.uniform(20, 900, 20) for axis in "xyz"} | {"hit_id": np.arange(100, 120)}
    inputs = hits | {"node": np.r_[0:6, 3:9, 10:16], "track": np.repeat([30, 10, 20], 6)}
    outputs = trigforge.load("ambiguity", hidden=4, cut=-99).predict(inputs)
    first, alone, second = outputs["scores"]
    assert outputs["stays"].tolist() == [first >= second, True, first < second]
    assert set(outputs["hit_id"][outputs["track_id"] == 1 + (first >= second)]) == set(range(110, 116))
    assert trigforge.load("ambiguity", hidden=4, cut=-99, shared=3).predict(inputs)["stays"].all()
    for cut in (alone, alone + 1):
        assert trigforge.load("ambiguity", hidden=4, cut=cut).predict(inputs)["stays"][1] == (cut == alone)


HITS = dict.fromkeys("xyz", np.arange(1.0, 5))


@pytest.mark.parametrize(
    ("name", "settings", "inputs", "words"),
    [
        ("path-finder", {}, {"x": np.ones((2, 8))}, r"takes \(N, 3, 3\)"),
        ("path-finder", {"weights": "mine"}, {}, "only one of them"),
        ("ambiguity", {}, HITS, "use hit-search"),
        ("ambiguity", {}, HITS | {"node": [0, 4], "track": [0, 0]}, "node must hold whole numbers from 0 to 3"),
        ("ambiguity", {}, HITS | {"node": [0, 1], "track": [0]}, "one length"),
        ("hit-search", {"seeds": "truth"}, HITS, "no truth"),
        ("hit-search", {"capacity": 3}, HITS, "capacity is 3"),
        ("hit-search", {}, HITS | {"seeds": [[0, 1]]}, r"must be \(N, 3\)"),
        ("hit-search", {}, HITS | {"seeds": [[0, 1, 2.5]]}, "whole numbers"),
        ("hit-search", {"branches": 4, "forks": 9}, HITS, "Lower batch, branches or forks"),
        ("hit-search", {"layers": 4}, HITS, "least_hits=5"),
        ("hit-search", {"window_phi": 0.05}, HITS, "window_phi"),
    ],
)
def test_refusals_name_their_cause(name, settings, inputs, words):
    with pytest.raises(RefusedError, match=words):
        trigforge.load(name, hidden=4, **settings).predict(inputs)


def test_a_users_network_of_the_wrong_shape_is_refused(tmp_path):
    shutil.copy(WEIGHTS / "picker.onnx", tmp_path / "scorer.onnx")
    with pytest.raises(RefusedError, match="must take 38 values"):
        trigforge.load("ambiguity", weights=str(tmp_path))
    with pytest.raises(RefusedError, match=r"picker\.onnx"):
        trigforge.load("path-finder", weights=str(tmp_path))
