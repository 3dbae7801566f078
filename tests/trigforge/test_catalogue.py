"""What holds for every design, through the Kernel protocol alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trigforge
from tests.exports import LARGE, simulable, slow_but

pytestmark = pytest.mark.parametrize("name", slow_but(trigforge.CATALOGUE.keys() - LARGE))


def test_the_default_workload_gives_one_trace_on_both_engines(name):
    design = simulable(name)
    native, cocotb = (trigforge.simulate(design, engine=engine) for engine in ("native", "cocotb"))
    assert native.failures == cocotb.failures == []
    assert native.run.digest == cocotb.run.digest and native.cycles > 0


def test_every_corner_passes(name):
    design = simulable(name)
    assert design.body.corners()
    for corner, inputs in design.body.corners().items():
        assert trigforge.simulate(design, inputs).failures == [], corner


def test_any_stimulus_passes_under_stalls_and_decodes_to_the_prediction(name):
    design = simulable(name)

    @settings(max_examples=15)
    @given(design.body.stimuli(), st.sampled_from([0, 0.2, 0.8]), st.integers(0, 99))
    def check(inputs, stall, seed):
        result = trigforge.simulate(design, inputs, stall=stall, seed=seed, jobs=1)
        assert result.failures == []
        assert all(np.array_equal(result.outputs[key], value) for key, value in design.predict(inputs).items())

    check()
