"""The overlap remover's circuit: its limits, its speed, and what the catalogue's tests do not reach."""

from dataclasses import replace

import numpy as np
import pytest

import trigforge
from tests.harness import overloaded_tracks
from trigforge.golden.tracking.overlaps import Status
from trigforge.testbenches.build import build
from trigforge.testbenches.run import play
from trigforge.testbenches.tracking.overlaps_candidates import found_again


@pytest.fixture(scope="module")
def small():
    return trigforge.load("overlaps", **trigforge.CATALOGUE["overlaps"].small)


@pytest.mark.parametrize("stall", [0, 0.5])
def test_each_limit_gives_its_flag_and_the_next_event_is_unharmed(small, stall):
    assert overloaded_tracks(small, stall) == [
        (Status.BAD_INDEX, 0),
        (Status.TOO_MANY_CANDIDATES, 0),
        (Status.TOO_MANY_ROWS, 0),
        (Status.TOO_LONG, 0),
        (Status.TOO_MANY_REUSES, 12 * 14),
        (0, 14),
    ]


@pytest.mark.parametrize("closing", [False, True])
def test_unused_beats_are_ignored_and_last_also_ends_a_candidate(small, closing):
    script = small.kernel.bench(found_again(100, 6, 20, seed=0, longest=12)).script()
    *setup, work = script.steps
    twice = {name: np.repeat(values, 2) for name, values in work.send["candidates"].items()}
    twice["used"][int(closing) :: 2] = twice["last"][::2] = 0
    twice["end"][-1] = 0
    work = replace(work, send={"candidates": twice}, bound=2 * work.bound)
    assert play(build(small.rtl), replace(script, steps=[*setup, work])).failures == ()


def test_ten_times_the_candidates_take_ten_times_the_cycles():
    design, cycles = trigforge.load("overlaps"), []
    for candidates in (2000, 20_000):
        event = found_again(327_680, candidates // 30, candidates, seed=0)
        result = trigforge.simulate(design, event | {"scores": np.random.default_rng(0).random(candidates)})
        assert result.failures == [] and len(np.unique(result.outputs["track"])) < candidates // 10
        cycles.append(result.cycles)
    assert cycles[1] < min(10.5 * cycles[0], 45 * 20_000)
