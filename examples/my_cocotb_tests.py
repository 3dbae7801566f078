"""A user's own cocotb tests. test_my_design.py runs them."""

from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

import trigforge


@cocotb.test()
async def it_is_silent_until_it_is_given_something(dut):
    Clock(dut.aclk, 4, "ns").start()
    dut.s_axis_x_tvalid.value = dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    for _ in range(100):
        await RisingEdge(dut.aclk)
        assert not dut.m_axis_y_tvalid.value


@cocotb.test()
async def it_equals_the_golden_model_under_stalls(dut):
    design = trigforge.load(Path(__file__).with_name("my_design.toml"))
    x = np.random.default_rng(0).integers(-32, 32, (50, 12))
    result = await trigforge.check_dut(dut, design, {"x": x}, stall=0.3)
    assert result.passed, result.diagnosis
