"""Matching and the report of tracks, on an event small enough to count by eye."""

import numpy as np
import pytest

import trigforge
from trigforge.tracking.event import Event, Particles, Truth
from trigforge.tracking.event_arrays import as_event, event_arrays, read_event_arrays
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.track_report import review_tracks
from trigforge.tracking.track_truth import match_tracks, rates

#: Ten hits each of: two targets, a slow particle, an electron, a secondary and a target. Then ten of noise.
MAKERS = np.repeat([1, 2, 3, 4, 5, 6, 0], 10).astype(np.uint64)
TRACKS = {
    1: [0, 1, 2, 3, 4],
    2: [5, 6, 7, 60, 61],
    3: [10, 11, 12, 62, 63, 64],
    4: [20, 21, 22, 23, 24],
    5: [50, 51, 52, 53],
    6: [65, 66, 67, 68, 69],
}
ROWS, TRACK = np.concatenate(list(TRACKS.values())), np.repeat(list(TRACKS), list(map(len, TRACKS.values())))


def event(covered=None):
    zeros, steps = np.zeros(6), np.arange(70.0)
    kinds, primary = np.array([211, 13, 211, -11, 211, 211]), np.array([1, 1, 1, 1, 0, 1], bool)
    momenta = np.array([2, 1, 0.9, 3, 3, 5])
    particles = Particles(np.arange(1, 7, dtype=np.uint64), momenta, *[zeros] * 5, zeros + 1, kinds, primary)
    covered = np.ones(70, bool) if covered is None else covered
    return Event(170 - np.arange(70), 30 + steps, steps, -steps, truth=Truth(MAKERS * covered, covered, particles))


def test_half_is_no_match_and_four_hits_are_no_candidate():
    counts = match_tracks(event(), ROWS, TRACK).counts
    assert counts == {"targets": 3, "found": 1, "candidates": 5, "fakes": 2, "duplicates": 1}
    assert rates(counts) == {"efficiency": 1 / 3, "fake_rate": 0.4, "duplicate_rate": 1}


def test_hits_without_truth_count_only_towards_length():
    counts = match_tracks(event(np.arange(70) < 60), ROWS, TRACK).counts
    assert counts == {"targets": 3, "found": 2, "candidates": 4, "fakes": 0, "duplicates": 1}


def test_the_submission_has_every_hit_once():
    inputs = {**event_arrays(event()), "event_id": np.array(12)}
    review = review_tracks(inputs, {"hit_id": inputs["hit_id"][ROWS], "track_id": TRACK})
    header, *lines = review.files["submission.csv"].splitlines()
    assert header == "event_id,hit_id,track_id" and len(lines) == 70
    assert (lines[0], lines[-1], lines[-9]) == ("12,101,6", "12,170,1", "12,162,0")
    assert review.facts["efficiency"] == 1 / 3 and review.facts["tracks"] == 6
    assert sum("against" in panel.title for panel in review.panels) == 6


def test_no_tracks_give_no_fake_rate():
    review = review_tracks(event_arrays(event()), {"hit_id": ROWS[:0], "track_id": TRACK[:0]})
    assert (review.facts["efficiency"], review.facts["fake_rate"]) == (0, None)


def test_an_event_survives_as_arrays(tmp_path):
    np.savez(tmp_path / "event.npz", **(arrays := read_event_arrays(SAMPLE_EVENT)))
    again = event_arrays(as_event(read_event_arrays(tmp_path / "event.npz")))
    assert again.keys() == arrays.keys() - {"event_id"}
    assert all(np.array_equal(again[key], arrays[key]) for key in again)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"z": [1.0]}, "one value a hit"),
        ({"hit_id": [4, 4]}, "twice"),
        ({"hit_id": [0.5, 1]}, "whole numbers"),
    ],
)
def test_bad_arrays_are_refused(change, cause):
    with pytest.raises(trigforge.RefusedError, match=cause):
        as_event({"x": [1.0, 2], "y": [3.0, 4], "z": [5.0, 6]} | change)
