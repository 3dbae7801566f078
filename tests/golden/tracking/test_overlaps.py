"""The overlap remover's model against a plain one that compares all pairs."""

import numpy as np
import pytest
from hypothesis import given, settings

from trigforge.golden.errors import RefusedError
from trigforge.testbenches.tracking.overlaps_candidates import found_again, listed
from trigforge.tracking.overlaps import Overlaps, OverlapsSettings

KERNEL = Overlaps(OverlapsSettings(score_bits=8), None)


def expected(arrays):
    hits = {number: arrays["node"][arrays["track"] == number].tolist() for number in sorted(set(arrays["track"]))}
    merits = [round(score * 255) for score in arrays["scores"]] if "scores" in arrays else [*map(len, hits.values())]
    staying = []
    for _, number in sorted(zip(-np.array(merits), hits, strict=True)):
        if all(len({*hits[number]} & {*hits[other]}) <= arrays.get("shared", 4) for other in staying):
            staying.append(number)
    return [(number, node) for number in sorted(staying) for node in hits[number]]


def predicted(arrays):
    outputs = KERNEL.predict(arrays)
    return list(zip(outputs["track"], outputs["node"], strict=True))


@settings(max_examples=100)
@given(KERNEL.stimuli())
def test_any_candidates_give_the_tracks_of_the_plain_model(arrays):
    assert predicted(arrays) == expected(arrays)


def test_rows_may_come_in_any_order_and_tracks_keep_their_numbers():
    rng, arrays = np.random.default_rng(0), found_again(500, 30, 200, seed=1)
    order = rng.permutation(len(arrays["node"]))
    arrays = {"node": arrays["node"][order], "track": 7 + 10**12 * arrays["track"][order], "scores": rng.random(200)}
    assert predicted(arrays) == expected(arrays)
    assert 30 <= len({track for track, _ in predicted(arrays)}) < 60


@pytest.mark.parametrize(
    ("corner", "staying"),
    [
        ("no candidates", set()),
        ("copies of one track", {0}),
        ("four hits shared, and five", {0, 1}),
        ("a loser removes no other", {0, 2}),
        ("hits shared with several, but few with each", {0, 1, 2}),
        ("no hit may be shared", {0, 3}),
    ],
)
def test_small_cases_worked_out_from_the_rule(corner, staying):
    assert {track for track, _ in predicted(KERNEL.corners()[corner])} == staying


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"node": np.array([1])}, "no array 'track'"),
        ({"node": np.array([1, 2]), "track": np.array([0])}, "two lists of one length"),
        ({"node": np.array([1.5]), "track": np.array([0])}, "node must hold whole numbers"),
        ({"node": np.array([1, 2]), "track": np.array([0, -1])}, r"track\[1\] is -1"),
        (listed([[1], [2, 3, 2]]), "Track 1 has node 2 twice"),
        (listed([[1], [2]], [0.5]), "one value for each of 2 tracks"),
        (listed([[1]], [1.5]), "scores must be from 0 to 1"),
        (listed([[1]], shared=-1), "shared must be a whole number"),
        (listed([[10]]), "Set capacity=11"),
        (listed([[1], [2], [3], [4]]), "Set candidates=4"),
        (listed([[1, 2, 3], [4, 5, 6], [7, 8]]), "Set rows=8"),
        (listed([[1, 2, 3, 4]]), "Set longest=4"),
        (listed([[1, 2], [1, 2], [1]]), "Set reuses=3"),
    ],
)
def test_bad_input_is_refused_by_name(arrays, message):
    kernel = Overlaps(OverlapsSettings(capacity=10, candidates=3, rows=7, longest=3, reuses=2), None)
    with pytest.raises(RefusedError, match=message):
        kernel.predict(arrays)
