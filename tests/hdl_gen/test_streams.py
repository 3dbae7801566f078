from itertools import pairwise

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import stream, wiring

from tests.harness import compiled, signed, uniform
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import Fifo, Register
from trigforge.hdl_gen.vectors import Converter, beat_layout
from trigforge.testbenches.nn.bench import vector_beats
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Exactly, Script, Step, random_stalls

LAYOUT = beat_layout(signed(7), 2)


class Chain(wiring.Component):
    def __init__(self, *parts):
        self.parts = parts
        super().__init__({"i": parts[0].signature.members["i"], "o": parts[-1].signature.members["o"]})

    def elaborate(self, platform):
        m = Module()
        m.submodules += self.parts
        ends = [
            wiring.flipped(self.i),
            *(port for part in self.parts for port in (part.i, part.o)),
            wiring.flipped(self.o),
        ]
        for source, sink in zip(ends[::2], ends[1::2], strict=True):
            wiring.connect(m, source, sink)
        return m


def passing(beats, bound, **options):
    return Step({"i": beats}, {"o": Exactly(beats)}, bound=bound, **options)


@pytest.mark.parametrize(("depth", "latency", "ii"), [(0, 2, 3), (1, 3, 6), (2, 3, 3), (3, 3, 3)])
def test_fifos_of_any_depth_give_the_same_data(depth, latency, ii):
    model = compiled(Chain(Register(LAYOUT), Fifo(LAYOUT, depth), Register(LAYOUT)))
    script = Script([passing(vector_beats(uniform(signed(7), 300, 6), 2), 2000)], "i", "o")
    for share in (0.8, 0.5, 0.2, 0):
        run = play(model, script, stalls=random_stalls(model.channels, share, depth))
        assert run.failures == ()
    assert (run.latency, run.ii) == (latency, ii)


def test_a_fifo_holds_its_depth_and_a_reset_empties_it():
    model, beats = compiled(Fifo(LAYOUT, 5)), vector_beats(uniform(signed(7), 5, 2), 2)
    blocked = {"o": np.arange(1000) < 40}
    more = vector_beats(uniform(signed(7), 9, 2, seed=1), 2)
    run = play(model, Script([passing(beats, 9), passing(more, 20, reset=True)], "i", "o"), stalls=blocked)
    assert run.failures == ()
    assert run.traces["o"].received()["data"].tolist() == more["data"].tolist()
    assert np.count_nonzero(run.traces["i"].finishes < 40) == 5 + 5


@pytest.mark.parametrize(("size", "lanes"), [(12, (3, 4, 3)), (7, (1, 2, 7, 1)), (23, (1, 10, 4, 6, 5, 23, 9, 1))])
def test_converters_keep_every_element_in_order(size, lanes):
    model = compiled(Chain(*(Converter(signed(7), size, *pair) for pair in pairwise(lanes))))
    script = Script([passing(vector_beats(uniform(signed(7), 100, size), lanes[0]), 200 * size)], "i", "o")
    for share in (0.7, 0.3, 0):
        assert play(model, script, stalls=random_stalls(model.channels, share, 0)).failures == ()


class ReadsAsItWrites(wiring.Component):
    """Writes to addresses 0 and 1 in turn, and gives what it reads as it writes to 1."""

    i: wiring.In(stream.Signature(beat_layout(signed(30), 1), always_ready=True))
    o: wiring.Out(stream.Signature(beat_layout(signed(30), 1), always_ready=True))

    def __init__(self, collide):
        self.collide = collide
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = Ram(self.i.payload.shape(), 2)
        m.d.comb += [
            ram.write_enable.eq(self.i.valid),
            ram.write_data.eq(self.i.payload),
            self.o.payload.eq(ram.read_data),
        ]
        m.d.sync += [self.o.valid.eq(self.i.valid & ram.write_address)]
        with m.If(self.i.valid):
            m.d.sync += ram.write_address.eq(~ram.write_address)
        m.d.comb += ram.read_address.eq(1 if self.collide else 0)
        return m


@pytest.mark.parametrize("collide", [False, True])
def test_a_read_that_meets_a_write_gives_neither_word(collide):
    sent, wanted = (vector_beats(np.full((count, 1), 12345), 1) for count in (8, 4))
    run = play(
        compiled(ReadsAsItWrites(collide)), Script([Step({"i": sent}, {"o": Exactly(wanted)}, bound=20)], "i", "o")
    )
    assert (run.traces["o"].received()["data"] == 12345).ravel().tolist() == [not collide] * 4
