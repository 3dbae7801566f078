import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring

from tests.harness import unsigned
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import Fifo, Register, moves
from trigforge.hdl_gen.vectors import Converter
from trigforge.testbenches.proofs import FAULTS, prove


def test_the_register():
    assert prove(Register(2), depth=2).holds


@pytest.mark.parametrize("depth", [0, 1, 2, 3, 4, 5, 7])
def test_the_fifo(depth):
    assert prove(Fifo(2, depth), depth=depth).holds


@pytest.mark.parametrize(
    ("size", "lanes_in", "lanes_out"),
    [(12, 3, 4), (12, 4, 3), (7, 1, 2), (7, 2, 1), (7, 2, 3), (7, 5, 2), (10, 4, 6), (3, 2, 5)],
)
def test_the_converter(size, lanes_in, lanes_out):
    assert prove(Converter(unsigned(2), size, lanes_in, lanes_out), depth=1, size=size).holds


class Broken(wiring.Component):
    """`part`, with whatever `fault` overrides of the wires to it."""

    def __init__(self, part, fault):
        self.part, self.fault = part, fault
        super().__init__(part.signature)

    def elaborate(self, platform):
        m = Module()
        m.submodules.part = self.part
        wiring.connect(m, wiring.flipped(self.i), self.part.i)
        wiring.connect(m, self.part.o, wiring.flipped(self.o))
        # Faults wait for this, so a search of a few cycles would miss them.
        age = Signal(4)
        m.d.sync += age.eq(age + ~age.all())
        with m.If(age.all()):
            self.fault(m, self, self.part)
        return m


def glitches_while_stalled(m, outer, part):
    with m.If(~outer.o.ready):
        m.d.comb += outer.o.payload.eq(0)


def repeats(m, outer, part):
    m.d.comb += part.o.ready.eq(0)


def loses(m, outer, part):
    m.d.comb += part.i.valid.eq(0)


def takes_too_much(m, outer, part):
    m.d.comb += outer.i.ready.eq(1)


def takes_nothing(m, outer, part):
    m.d.comb += [outer.i.ready.eq(0), part.i.valid.eq(0)]


def waits_for_ready(m, outer, part):
    offered = Signal()
    m.d.sync += offered.eq(outer.o.valid & ~moves(outer.o))
    m.d.comb += outer.o.valid.eq(part.o.valid & (outer.o.ready | offered))


def swaps_lanes(m, outer, part):
    m.d.comb += [part.i.p.data[0].eq(outer.i.p.data[1]), part.i.p.data[1].eq(outer.i.p.data[0])]


def never_ends(m, outer, part):
    m.d.comb += outer.o.p.last.eq(0)


FIFO_FAULTS = [
    (glitches_while_stalled, "withdrawn"),
    (repeats, "invented"),
    (loses, "withheld"),
    (waits_for_ready, "withheld"),
    (takes_too_much, "overfull"),
    (takes_nothing, "refused"),
]
CONVERTER_FAULTS = [(swaps_lanes, "misplaced"), (never_ends, "misframed")]


def test_every_property_has_a_broken_circuit():
    assert {name for _, name in FIFO_FAULTS + CONVERTER_FAULTS} == set(FAULTS)


@pytest.mark.parametrize(("fault", "name"), FIFO_FAULTS + CONVERTER_FAULTS)
def test_a_late_fault_is_found(fault, name):
    if (fault, name) in FIFO_FAULTS:
        proof = prove(Broken(Fifo(1, 2), fault), depth=2)
    else:
        proof = prove(Broken(Converter(unsigned(1), 5, 2, 3), fault), depth=1, size=5)
    assert not proof.holds and name in proof.faults


@pytest.mark.parametrize("claimed", [2, 4])
def test_a_fifo_is_exactly_as_deep_as_it_says(claimed):
    assert prove(Fifo(1, 3), depth=claimed).faults == ["overfull" if claimed < 3 else "refused"]


@pytest.mark.parametrize(
    ("written", "collides", "faults"), [(0, False, []), (1, False, ["misplaced"]), (0, True, ["misplaced"])]
)
def test_a_ram_gives_junk_at_power_up_and_on_a_collision(written, collides, faults):
    def adds_word_zero(m, outer, part):
        # Only zeros are ever written, and the word is read long after.
        m.submodules.ram = ram = Ram(1, 2)
        step = Signal(2)
        m.d.sync += step.eq(step + ~step.all())
        m.d.comb += [ram.write_enable.eq((step == 0) | collides), ram.write_address.eq(written)]
        m.d.comb += part.i.payload.eq(outer.i.payload ^ (ram.read_data & step.all()))

    assert prove(Broken(Register(1), adds_word_zero), depth=2).faults == faults


def test_a_circuit_that_does_nothing_has_no_witness():
    class Dead(Register):
        def elaborate(self, platform):
            m = Module()
            m.d.comb += [self.i.ready.eq(0), self.o.valid.eq(0), self.o.payload.eq(0)]
            return m

    possible = prove(Dead(1), depth=2).possible
    assert (possible["misplaced"], possible["delivered"]) == (False, False)
