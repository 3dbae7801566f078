"""The hit search's golden model against a plain recursion, and the symmetries of the networks' features."""

import numpy as np
import pytest

import trigforge
from trigforge.golden.tracking import hit_search
from trigforge.golden.tracking.hit_search import HitSearch, Rules, SeededEvent
from trigforge.golden.tracking.track_networks import END, features, wrapped
from trigforge.testbenches.tracking.hit_search_stimuli import planted
from trigforge.testbenches.tracking.track_networks import random_walks


@pytest.fixture(scope="module")
def finder():
    return trigforge.load("path-finder", hidden=4).kernel.model


def plainly(search, event):
    rules, hits, regions, found = search.rules, event.hits.tolist(), event.region.tolist(), []

    def grow(rows, points, region, misses, forks):
        predicted = search.path_finder(np.array([points[-3:]]), np.array([region]))
        centre, region, inside = predicted.hit[0].tolist(), int(predicted.region[0]), []
        for row, (_, phi, eta) in enumerate(hits):
            across, along = min((phi - centre[1]) % 32768, (centre[1] - phi) % 32768), abs(eta - centre[2])
            if regions[row] == region and across <= search.reach[0] and along <= search.reach[1]:
                inside.append((across + along, row))
        taken = sorted(inside)[: rules.branches if forks < rules.forks else 1]
        if len(points) == rules.layers or region == END or (not taken and misses + 1 == rules.misses):
            found.append(rows)
        elif taken:
            for _, row in taken:
                grow([*rows, row], [*points, hits[row]], region, misses, forks + (len(taken) > 1))
        else:
            grow(rows, [*points, centre], region, misses + 1, forks)

    for seed in event.seeds.tolist():
        grow(seed, [hits[row] for row in seed], regions[seed[-1]], 0, 0)
    return sorted(rows + [-1] * (rules.layers - len(rows)) for rows in found if len(rows) >= rules.least_hits)


@pytest.mark.parametrize("rules", [Rules(), Rules(3, 2, 3, 8, 4), Rules(1, 0, 1, 6, 3)])
@pytest.mark.parametrize("at_pi", [False, True])
def test_roads_grow_as_in_a_plain_recursion(finder, rules, at_pi):
    search = HitSearch(finder, rules, (60, 90))
    event = planted(search, 1000, 10, 2, 5, at_pi=at_pi)
    wanted = plainly(search, event)
    assert len(wanted) >= 10 and search(event).candidates.tolist() == wanted


def test_features_are_the_anchor_and_the_steps_of_the_mirrored_track():
    hits = np.array([[[-5000, -16380, -400], [-3000, 16370, -440], [-1600, 14000, -500]]])
    assert features(hits).tolist() == [[-200, 31, 500, 18, 10, 350, 1023, 15]]


def test_a_turned_or_mirrored_track_gets_the_same_prediction_turned_or_mirrored(finder):
    hits, region = random_walks(200, 3, 900, 0), np.arange(200) % END
    hits[:, 2, 1] += hits[:, 2, 1] == hits[:, 0, 1]
    plain = finder(hits, region)
    for move in (lambda x: wrapped(x + np.array([0, 12345, 0])), lambda x: x ^ [0, -1, 0], lambda x: x ^ [0, 0, -1]):
        moved = finder(move(hits), region)
        assert (moved.hit == move(plain.hit)).all() and (moved.region == plain.region).all()
    assert len(set(plain.region)) > 1


def test_windows_that_hold_too_many_hits_are_refused(finder, monkeypatch):
    search = HitSearch(finder, Rules(), (60, 90))
    few = planted(search, 100, 2, 3, 0)
    monkeypatch.setattr(hit_search, "MAX_COMPARED", 1000)
    with pytest.raises(trigforge.RefusedError, match="fewer seeds or a narrower window"):
        search(SeededEvent(few.hits, few.region, few.seeds.repeat(2000, axis=0)))
