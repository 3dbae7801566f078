from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

import trigforge
from tests.harness import compiled
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.top import generate
from trigforge.mutation.equivalence import Prover
from trigforge.mutation.mutants import Mutated, parts_of
from trigforge.testbenches.register_script import register_script
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script, Step


@pytest.fixture(scope="module")
def design():
    return trigforge.load("components", **trigforge.CATALOGUE["components"].small)


@pytest.mark.slow
def test_a_seeded_slice(design):
    shares = []
    result = trigforge.mutate(
        design, count=30, parts=["edge_cut", "queue"], draws=30, progress=lambda phase, share: shares.append(share)
    )
    mutants = [*(mutant for mutant, _ in result.caught), *result.equivalent, *result.missed]
    assert sorted(mutant.number for mutant in mutants) == list(range(1, 31))
    assert {mutant.instance.partition(".")[0] for mutant in mutants} == {"edge_cut", "queue"}
    assert all(mutant.statement in design.verilog["trigforge_top.v"] for mutant in mutants)
    assert result.score >= 0.85 and shares == sorted(shares) and shares[-1] > 0.9


def test_a_design_that_fails_with_no_fault_gets_no_score(design, monkeypatch):
    text = design.verilog["trigforge_top.v"].replace(" > cut_ordered", " >= cut_ordered")
    broken = replace(design.rtl, files=design.verilog | {"trigforge_top.v": text})
    monkeypatch.setattr(trigforge.Design, "rtl", broken)
    with pytest.raises(trigforge.FailedError, match="with no fault in it"):
        trigforge.mutate(design, count=1, draws=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": ["queu"]}, "Did you mean 'queue'"),
        ({"parts": ["queue"], "without": ["queue"]}, "no logic"),
        ({"count": 0}, "from 1 to"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(trigforge.RefusedError, match=message):
        trigforge.mutate(design, **options)


class Echo(wiring.Component):
    """Adds the beat before, which it keeps in a RAM. Its adder has a low bit that nothing reads."""

    def __init__(self):
        beats = stream.Signature(data.StructLayout({"data": 11}), always_ready=True)
        super().__init__({"i": In(beats), "o": Out(beats)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = Ram(11, 4)
        place, count = Signal(2, init=1), Signal(2)
        with m.If(self.i.valid):
            m.d.sync += [place.eq(place + 1), count.eq(count + ~count.all())]
        m.d.comb += [
            ram.write_enable.eq(self.i.valid),
            ram.write_address.eq(place),
            ram.write_data.eq(self.i.p.data),
            ram.read_address.eq(place - 1),
            self.o.valid.eq(count.all()),
            self.o.p.data.eq(((ram.read_data << 1) + (self.i.p.data << 1)) >> 1),
        ]
        return m


def test_no_mutant_that_can_be_seen_is_called_equivalent():
    rtl = generate(Echo())
    mutated = Mutated(rtl, 60, 0, parts_of(rtl))
    beats = {"i": {"data": np.random.default_rng(0).integers(0, 2048, 300)}}

    def trace(number):
        script = Script([Step(beats, bound=300)], "i", "o", linger=0)
        return play(mutated.select(number), script).traces["o"].digest.digest()

    prover, original = Prover(mutated), trace(0)
    fates = {(trace(mutant.number) != original, prover.equivalent(mutant.number)) for mutant in mutated.mutants}
    assert (True, True) not in fates and {(True, False), (False, True)} <= fates


class Block(wiring.Component):
    control: In(AxiLite())

    def __init__(self, settings):
        self.settings = settings
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.registers = registers = Registers(self.settings)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        return m


def test_the_register_check():
    settings = {"narrow": Setting(3, 5), "middling": Setting(13, 700), "wide": Setting(32)}
    model = compiled(Block(settings))
    assert play(model, register_script(settings, 0)).passed
    for other in ({"narrow": Setting(3, 4)}, {"middling": Setting(14, 700)}, {"more": Setting(1)}):
        assert not play(model, register_script(settings | other, 0)).passed
