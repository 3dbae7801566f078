"""Stream parts that hold or route whole beats: register, FIFO, fork and join.

A stream is an `amaranth.lib.stream` whose payload is a struct of integers and arrays of integers. A field named
`last` ends an event.
"""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.memories import Ram


def moves(port: stream.Interface) -> Value:
    """High on the cycles on which a beat is taken."""
    return port.valid & port.ready


def successor(count: Value, period: int) -> Value:
    """The value after `count` in a count from 0 to `period - 1`."""
    return Mux(count == period - 1, 0, count + 1)[: len(count)]


class Register(wiring.Component):
    """A pipeline stage that cuts every path, ready included. Latency 1, II 1, room for two beats."""

    def __init__(self, payload: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        front = Signal.like(self.i.payload, name="front", reset_less=True)
        spare = Signal.like(self.i.payload, name="spare", reset_less=True)
        spare_full = Signal()
        m.d.comb += [self.i.ready.eq(~spare_full), self.o.payload.eq(front)]
        with m.If(~spare_full):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                front.eq(Mux(spare_full, spare, self.i.payload)),
                self.o.valid.eq(spare_full | self.i.valid),
                spare_full.eq(0),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += spare_full.eq(1)
        return m


class Level(wiring.Component):
    """Counts from 0 to `capacity`. The flags are registers, so that they start a ready path instead of being in it."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        super().__init__(
            {"up": In(1), "down": In(1), "count": Out(range(capacity + 1)), "any": Out(1), "room": Out(1, init=1)}
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        count = self.count
        with m.If(self.up & ~self.down):
            m.d.sync += [count.eq(count + 1), self.any.eq(1), self.room.eq(count != self.capacity - 1)]
        with m.Elif(self.down & ~self.up):
            # Written as `count - 1`, Yosys would share the adder above, and put `up` and `down` in front of it.
            m.d.sync += [count.eq(~(~count + 1)), self.any.eq(count != 1), self.room.eq(1)]
        return m


class Fifo(wiring.Component):
    """A queue of exactly `depth` beats, with latency 1. Depth 0 is a wire.

    A place is free again on the cycle after its beat leaves, so II 1 needs a depth of 2 or more.
    """

    def __init__(self, payload: ShapeLike, depth: int) -> None:
        if depth < 0:
            raise ValueError(f"A FIFO's depth must be 0 or more, not {depth}")
        self.depth = depth
        super().__init__({"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        if self.depth == 0:
            wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
            return m
        push, pop = moves(self.i), moves(self.o)
        m.submodules.level = level = Level(self.depth)
        m.d.comb += [level.up.eq(push), level.down.eq(pop), self.i.ready.eq(level.room), self.o.valid.eq(level.any)]
        # A beat that is first in line as it arrives waits in `first`. Any other is read as the one before it leaves,
        # so ready reaches only enables, never an address.
        first = Signal.like(self.i.payload, name="first", reset_less=True)
        direct = Signal(reset_less=True)
        with m.If(~level.any | pop):
            m.d.sync += [first.eq(self.i.payload), direct.eq(~level.count[1:].any())]
        if self.depth == 1:
            m.d.comb += self.o.payload.eq(first)
            return m

        m.submodules.ram = ram = Ram(self.i.payload.shape(), self.depth)
        tail = Signal(range(self.depth))
        second = Signal(range(self.depth), init=1)
        with m.If(push):
            m.d.sync += tail.eq(successor(tail, self.depth))
        with m.If(pop):
            m.d.sync += second.eq(successor(second, self.depth))
        m.d.comb += [
            ram.write_enable.eq(push),
            ram.write_address.eq(tail),
            ram.write_data.eq(self.i.payload),
            ram.read_enable.eq(pop),
            ram.read_address.eq(second),
            self.o.payload.eq(Mux(direct, first, ram.read_data)),
        ]
        return m


class Outlet(wiring.Component):
    """The FIFO at the end of a pipeline that never stalls.

    The pipeline may `reserve` a place while there is `room`, and delivers that beat on `i` any time later. The place
    is free again on the cycle after the beat leaves. Latency 1 from `i` to `o`.
    """

    def __init__(self, payload: ShapeLike, depth: int) -> None:
        if depth < 1:
            raise ValueError(f"An outlet's depth must be 1 or more, not {depth}")
        self.depth = depth
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(1),
                "i": In(stream.Signature(payload, always_ready=True)),
                "o": Out(stream.Signature(payload)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.reserved = reserved = Level(self.depth)
        m.submodules.fifo = fifo = Fifo(self.i.payload.shape(), self.depth)
        wiring.connect(m, fifo.o, wiring.flipped(self.o))
        m.d.comb += [
            reserved.up.eq(self.reserve),
            reserved.down.eq(moves(self.o)),
            self.room.eq(reserved.room),
            fifo.i.valid.eq(self.i.valid),
            fifo.i.payload.eq(self.i.payload),
        ]
        return m


class Fork(wiring.Component):
    """Gives each beat to all of `ways` outputs. Each takes it in its own time. Latency 0, II 1."""

    def __init__(self, payload: ShapeLike, ways: int) -> None:
        super().__init__({"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload)).array(ways)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        served = Signal(len(self.o))
        satisfied = served | Cat(way.ready for way in self.o)
        m.d.comb += self.i.ready.eq(satisfied.all())
        for way, done in zip(self.o, served, strict=True):
            m.d.comb += [way.valid.eq(self.i.valid & ~done), way.payload.eq(self.i.payload)]
        with m.If(self.i.valid):
            m.d.sync += served.eq(Mux(self.i.ready, 0, satisfied))
        return m


class Join(wiring.Component):
    """Takes one beat from each input at once: field `i<k>` of the output is the beat of `i[k]`. Latency 0, II 1."""

    def __init__(self, payloads: Sequence[ShapeLike]) -> None:
        inputs = {f"i{way}": In(stream.Signature(payload)) for way, payload in enumerate(payloads)}
        joined = data.StructLayout(dict(zip(inputs, payloads, strict=True)))
        super().__init__({**inputs, "o": Out(stream.Signature(joined))})
        self.i = [getattr(self, name) for name in inputs]

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.d.comb += [
            self.o.valid.eq(Cat(way.valid for way in self.i).all()),
            self.o.payload.eq(Cat(way.payload for way in self.i)),
        ]
        m.d.comb += [way.ready.eq(moves(self.o)) for way in self.i]
        return m
