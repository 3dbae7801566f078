"""A user's own tests of a design. Run them with `pytest examples`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import trigforge

DESIGN_FILE = Path(__file__).with_name("my_design.toml")


@pytest.fixture(scope="module")
def design():
    design = trigforge.load(DESIGN_FILE)
    # The first run builds it, which no example should be kept waiting for.
    assert trigforge.simulate(design, engine="native").passed
    return design


def test_it_meets_our_budget(design):
    result = trigforge.simulate(design, {"x": np.zeros((10, 12))})
    assert result.passed and result.latency <= 50 and result.ii <= 8


def test_it_survives_stalls_and_resets(design):
    @settings(max_examples=50, deadline=None, derandomize=True, database=None)
    @given(trigforge.strategies.trials(design))
    def check(trial):
        result = trigforge.simulate(design, trial)
        assert result.passed, result.diagnosis

    check()


def test_a_result_does_not_depend_on_the_row_before(design):
    @settings(max_examples=20, deadline=None, derandomize=True, database=None)
    @given(trigforge.strategies.inputs(design))
    def check(inputs):
        forwards, backwards = (
            trigforge.simulate(design, {"x": x}).outputs["y"] for x in (inputs["x"], inputs["x"][::-1])
        )
        assert (forwards == backwards[::-1]).all()

    check()


def test_with_cocotb(design):
    assert trigforge.run_cocotb(design, Path(__file__).with_name("my_cocotb_tests.py")) == 2
