import os
import subprocess
from pathlib import Path

from amaranth import Module
from amaranth.lib import stream, wiring
from cocotb_tools.check_results import get_results

from tests.harness import compiled, uniform, unsigned
from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.streams import Register
from trigforge.hdl_gen.vectors import beat_layout
from trigforge.testbenches.cocotb_engine import simulator
from trigforge.testbenches.nn.bench import vector_beats
from trigforge.testbenches.registers import configure
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Exactly, Script, Step, random_stalls

LAYOUT = beat_layout(unsigned(8), 2)
SETTINGS = {"offset": Setting(7, init=3), "spare": Setting(32)}


class AddsOffset(wiring.Component):
    bus: wiring.In(AxiLite())
    i: wiring.In(stream.Signature(LAYOUT))
    o: wiring.Out(stream.Signature(LAYOUT))

    def elaborate(self, platform):
        m = Module()
        m.submodules.registers = registers = Registers(SETTINGS)
        m.submodules.stage = stage = Register(LAYOUT)
        wiring.connect(m, wiring.flipped(self.bus), registers.bus)
        wiring.connect(m, wiring.flipped(self.i), stage.i)
        wiring.connect(m, stage.o, wiring.flipped(self.o))
        m.d.comb += [self.o.p.data[lane].eq(stage.o.p.data[lane] + registers.values.offset) for lane in range(2)]
        return m


def test_cocotbext_axi_talks_to_our_ports(tmp_path):
    command, environment = simulator(compiled(AddsOffset()), "axi_bench")
    environment["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert get_results(tmp_path / "results.xml") == (1, 0), done.stdout


def test_settings_barriers_and_resets_give_one_trace_on_both_engines():
    model, x = compiled(AddsOffset()), uniform(unsigned(7), 20, 6)

    def adding(offset, **options):
        return Step({"i": vector_beats(x, 2)}, {"o": Exactly(vector_beats(x + offset, 2))}, bound=61, **options)

    steps = [adding(3), *configure(SETTINGS, {"spare": 2**32 - 1, "offset": 100}), adding(100), adding(3, reset=True)]
    for share in (0, 0.5):
        stalls = random_stalls(model.channels, share, 2)
        native, cocotb = (
            play(model, Script(steps, "i", "o"), engine=name, stalls=stalls) for name in ("native", "cocotb")
        )
        assert native.failures == cocotb.failures == ()
        assert native.digest == cocotb.digest
