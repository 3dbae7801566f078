"""The walkthrough's circuit: its limits, its speed, and what the catalogue's tests do not reach."""

from dataclasses import replace

import numpy as np
import pytest

import trigforge
from tests.harness import overloaded_tracks
from trigforge.golden.tracking.walkthrough import Status
from trigforge.testbenches.build import build
from trigforge.testbenches.run import play
from trigforge.testbenches.tracking.components_graphs import path
from trigforge.testbenches.tracking.walkthrough_graphs import layers, scored, scored_tracks


@pytest.fixture(scope="module")
def small():
    return trigforge.load("walkthrough", **trigforge.CATALOGUE["walkthrough"].small)


@pytest.fixture(scope="module")
def full():
    return trigforge.load("walkthrough")


def passed(design, arrays, **options):
    result = trigforge.simulate(design, arrays, **options)
    assert result.failures == []
    return result


@pytest.mark.parametrize("stall", [0, 0.5])
def test_each_limit_gives_its_flag_and_the_next_event_is_unharmed(small, stall):
    assert overloaded_tracks(small, stall) == [
        (Status.OVER_CAPACITY, 0),
        (Status.BAD_INDEX, 0),
        (Status.BAD_INDEX, 0),
        (Status.TOO_MANY_EDGES, 0),
        (Status.TOO_LONG, 3),
        (Status.TOO_LONG, 3),
        (0, 80),
    ]


def test_beats_that_are_not_used_are_ignored(small):
    script = small.kernel.bench(scored_tracks(60, 100, 5, 70, seed=0)).script()
    *setup, work = script.steps

    def padded(beats):
        """Each beat is followed by a copy that is not used, which also takes over `last`."""
        twice = {name: np.repeat(values, 2) for name, values in beats.items()}
        twice["used"][1::2] = twice["last"][::2] = 0
        return twice

    work = replace(work, send={name: padded(beats) for name, beats in work.send.items()}, bound=2 * work.bound)
    assert play(build(small.rtl), replace(script, steps=[*setup, work])).failures == ()


def test_a_small_event_takes_as_long_in_the_full_design(small, full):
    event = scored_tracks(90, 200, 6, 90, seed=0) | {"cut": np.array(0.0)}
    event["scores"] = event["scores"].round(1)
    event |= {"follow": np.array(0.15), "branch": np.array(0.65)}
    assert passed(small, event).cycles == passed(full, event).cycles < 1200


def test_a_whole_event_fills_every_bank_within_its_budget(full):
    result = passed(full, scored_tracks(163_840, 250_000, 6000, 131_072, seed=1))
    assert result.cycles < 1_500_000 and result.outputs["track"].max() > 5000


def test_a_star_with_every_edge_that_fits_takes_four_cycles_an_edge(full):
    leaves = np.random.default_rng(0).permutation(131_071) + 1
    result = passed(full, scored(131_073, [*np.stack([0 * leaves, leaves], axis=1), (leaves[5], 131_072)]))
    assert result.outputs["node"].tolist() == [0, leaves[5], 131_072] and result.cycles < 7 * 131_072


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), np.random.default_rng(0).permutation(4095)])
def test_the_longest_path_in_any_order(full, order):
    result = passed(full, scored(4096, path(np.arange(4096))[order]))
    assert result.outputs["node"].tolist() == list(range(4096)) and result.cycles < 11 * 4096 + 60


def test_twice_the_layers_take_twice_the_cycles(full):
    assert passed(full, layers(60, 4)).cycles < 2.1 * passed(full, layers(30, 4)).cycles


def test_the_report_says_when_the_host_made_the_labels(small):
    event = scored(4, [(0, 1), (1, 3)])
    assert any("no labels" in note for note in passed(small, event).review.notes)
    review = passed(small, event | {"labels": [0, 0, 2, 0]}).review
    assert review.notes == [] and (review.facts["tracks"], review.facts["hits_in_tracks"]) == (1, 3)
    assert min(review.facts["phases"].values()) > 0
