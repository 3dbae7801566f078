"""Turns the set bits of a mask into one beat each."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


class Picker(wiring.Component):
    """Repeats `data` once for each set bit of `mask`, lowest first, with that bit's number in `lane`.

    An empty mask gives one beat with `any` low and `lane` 0. `ends` marks the final beat of each mask. Latency 1,
    and an output beat on every cycle.
    """

    def __init__(self, lanes: int, payload: ShapeLike) -> None:
        self.lanes = lanes
        taken = data.StructLayout({"mask": lanes, "data": payload})
        given = data.StructLayout({"lane": range(lanes), "any": 1, "ends": 1, "data": payload})
        super().__init__({"i": In(stream.Signature(taken)), "o": Out(stream.Signature(given))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        i, o = self.i, self.o
        left = Signal(self.lanes, reset_less=True)
        held = Signal.like(i.p.data, name="held", reset_less=True)
        others = Cat(left[lane] & left[:lane].any() for lane in range(self.lanes))
        for lane in reversed(range(self.lanes)):
            with m.If(left[lane]):
                m.d.comb += o.p.lane.eq(lane)
        m.d.comb += [
            o.p.any.eq(left.any()),
            o.p.ends.eq(~others.any()),
            o.p.data.eq(held),
            i.ready.eq(~o.valid | (o.ready & o.p.ends)),
        ]
        with m.If(i.ready):
            m.d.sync += [o.valid.eq(i.valid), held.eq(i.p.data)]
        with m.If(~o.valid | o.ready):
            m.d.sync += left.eq(Mux(i.ready, i.p.mask, others))
        return m
