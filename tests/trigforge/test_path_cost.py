import pytest
from amaranth import Module, Signal, signed
from amaranth.lib import data, stream, wiring

import trigforge
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.top import generate
from trigforge.synth.netlist import read_netlist
from trigforge.synth.path_cost import costliest_path
from trigforge.synth.resources import measure
from trigforge.synth.units import split

IN = data.StructLayout({"a": 64, "b": 64})
OUT = data.StructLayout({"product": 24, "narrow": 32, "wide": 64})


class Part(wiring.Component):
    def __init__(self, width, function):
        self.function = function
        super().__init__({"a": wiring.In(width), "b": wiring.In(width), "y": wiring.Out(64)})

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.y.eq(self.function(self.a, self.b))
        return m


class Arithmetic(wiring.Component):
    """Two adders on their own, and a RAM that feeds a multiplier in another module."""

    i: wiring.In(stream.Signature(IN, always_ready=True))
    o: wiring.Out(stream.Signature(OUT, always_ready=True))

    def elaborate(self, platform):
        m = Module()
        m.submodules.memory = memory = Module()
        memory.submodules.ram = ram = Ram(12, 2048, block=True)
        word = Signal(12)
        memory.d.comb += [ram.write_enable.eq(self.i.valid), ram.write_data.eq(self.i.p.a), word.eq(ram.read_data)]
        memory.d.comb += [ram.write_address.eq(self.i.p.b), ram.read_address.eq(self.i.p.b[20:])]
        parts = {
            "product": Part(signed(12), lambda a, b: a * b),
            "narrow": Part(32, lambda a, b: (a + b)[:32]),
            "wide": Part(64, lambda a, b: a + b),
        }
        for name, part in parts.items():
            m.submodules[name] = part
            m.d.comb += [part.a.eq(word if name == "product" else self.i.p.a), part.b.eq(self.i.p.b)]
            m.d.sync += self.o.p[name].eq(part.y)
        return m


def test_each_kind_of_cell_costs_what_the_definition_says_and_paths_cross_modules():
    rtl = generate(Arithmetic())
    synthesis, units = measure(rtl, "arithmetic", 300), split(rtl)
    alone = {
        name: costliest_path({name: read_netlist(units[name].synthesise() / "netlist.json")})[0]
        for name in ("memory", "product", "narrow", "wide")
    }
    assert alone == {"memory": 2, "product": 4, "narrow": 2, "wide": 4}
    assert (synthesis.path_cost, synthesis.dsp, synthesis.multipliers, synthesis.bram36) == (6, 1, 1, 1)
    too_fast = measure(rtl, "arithmetic", 500)
    assert (synthesis.remapped, too_fast.remapped, too_fast.path_cost) == ([], ["memory", "product"], 6)
    assert (synthesis.modules["narrow"].lut, synthesis.ff) == (32, 24 + 32 + 64)


@pytest.mark.slow
def test_an_unrolled_layer_keeps_to_its_clocks_budget_and_uses_it():
    for mhz in (200, 300):
        synthesis = trigforge.synthesise(trigforge.load("mlp", shape="9-4", ii=1, clock_mhz=mhz))
        assert synthesis.path_budget - 2 <= synthesis.path_cost <= synthesis.path_budget


def test_the_budget_of_a_clock():
    assert [path_budget(mhz) for mhz in (200, 300, 480, 560)] == [10, 6, 4, 4]
