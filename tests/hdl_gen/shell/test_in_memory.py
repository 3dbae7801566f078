"""The shell in the model of memory: its rate, the longest record, and a kernel with several streams."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import stream, wiring

import trigforge
from tests.harness import uniform, unsigned
from trigforge.hdl_gen.shell.plan import ShellPlan
from trigforge.hdl_gen.streams import Register
from trigforge.hdl_gen.top import generate
from trigforge.hdl_gen.vectors import beat_layout
from trigforge.testbenches.build import build
from trigforge.testbenches.nn.bench import vector_beats
from trigforge.testbenches.script import Exactly, Script, Step, random_stalls
from trigforge.testbenches.shell.host import call
from trigforge.testbenches.shell.jobs import jobs
from trigforge.testbenches.shell.memory import in_memory

LATENCY = 400


class TwoPipes(wiring.Component):
    """A kernel of II 1, with beats of 1,100 bits and of 7."""

    def __init__(self):
        self.layouts = {"wide": beat_layout(unsigned(11), 100), "narrow": beat_layout(unsigned(7), 1)}
        ways = {"in": wiring.In, "out": wiring.Out}
        super().__init__(
            {f"{name}_{way}": ways[way](stream.Signature(each)) for name, each in self.layouts.items() for way in ways}
        )

    def elaborate(self, platform):
        m = Module()
        for name, layout in self.layouts.items():
            m.submodules[name] = stage = Register(layout)
            wiring.connect(m, wiring.flipped(getattr(self, f"{name}_in")), stage.i)
            wiring.connect(m, stage.o, wiring.flipped(getattr(self, f"{name}_out")))
        return m


def test_beats_of_any_width_keep_their_rate_and_their_order():
    rtl = generate(TwoPipes())
    plan, model = ShellPlan(rtl.channels), build(in_memory(rtl, LATENCY))
    assert [buffer.stride for buffer in plan.sources[0].buffers] == [64, 64, 16]

    def job(events):
        wide, narrow = uniform(unsigned(11), events, 300), uniform(unsigned(7), events, 2)
        beats = {"wide": vector_beats(wide, 100), "narrow": vector_beats(narrow, 1)}
        send = {f"{name}_in": each for name, each in beats.items()}
        step = Step(send, {f"{name}_out": Exactly(each) for name, each in beats.items()})
        return next(jobs(plan, Script([step], "wide_in", "wide_out")))

    short, long = (call(model, job(events)) for events in (320, 960))
    assert short.faults == long.faults == []
    assert long.cycles - short.cycles == 3 * 640
    assert 3 * LATENCY < short.cycles - 3 * 320 < 3 * LATENCY + 100
    assert call(model, job(700), random_stalls(model.channels, 0.6, seed=1)).faults == []

    wrong = replace(job(5), beats=job(6).beats)
    assert "nothing expected" in call(model, wrong).faults[0]


def test_the_longest_record_is_unharmed_by_slow_memory():
    design = trigforge.load("lar-of")
    plan, channels = ShellPlan(design.rtl.channels), design.kernel.plan.channels
    crossings = plan.record_beats // channels - design.kernel.stream.lookahead
    (job,) = jobs(plan, design.kernel.bench({"x": np.random.default_rng(0).uniform(0, 4, (crossings, 2))}).script())
    assert crossings >= 3564 and plan.record_beats - channels < len(job.beats["x"]) <= plan.record_beats
    model = build(in_memory(design.rtl, LATENCY))
    assert call(model, job, random_stalls(model.channels, 0.8, seed=1)).faults == []


def test_a_kernel_that_the_shell_cannot_serve_is_refused():
    x, *_, y = trigforge.load("mvau").rtl.channels
    with pytest.raises(trigforge.RefusedError, match="one output stream"):
        ShellPlan((x,))
    with pytest.raises(trigforge.RefusedError, match="cannot stall"):
        ShellPlan((x, replace(y, ready=None)))
