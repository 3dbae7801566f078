"""The front of the connected-components kernel: wide beats of scored edges in, the few that matter out."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import Register
from trigforge.hdl_gen.tracking.components_picker import Picker
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan


def _is_nan(bits: Value) -> Value:
    return bits[23:31].all() & bits[:23].any()


def _ordered(bits: Value) -> Value:
    """An unsigned number that rises with the float32 `bits`, and has -0 just below +0."""
    return Cat(bits[:31] ^ bits[31].replicate(31), ~bits[31])


class EdgeCut(wiring.Component):
    """Passes on the edges with `score > cut` one at a time, higher node first, and leaves out self-loops.

    Float32 scores compare as IEEE 754 says: the two zeros are equal, denormals count, and NaN on either side keeps
    nothing. A beat takes one cycle, or one for each edge that passes. Latency 5. `cut` takes effect after a cycle.

    An edge with an index out of range and all the edges of an event over capacity are dropped. The event's summary
    then has a status and no nodes.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "cut": In(plan.score),
                "i": In(stream.Signature(plan.edge_beat)),
                "o": Out(stream.Signature(plan.kept_edge)),
            }
        )

    def _above_cut(self, m: Module, scores: data.View) -> Value:
        cut = Signal.like(self.cut, name="cut_ordered", reset_less=True)
        if self.plan.spec.scores is not None:
            m.d.sync += cut.eq(self.cut)
            return Cat(score > cut for score in scores)
        # A cut of -0 becomes +0, which neither zero is above, and NaN becomes a number that nothing is above.
        m.d.sync += cut.eq(Mux(_is_nan(self.cut), -1, _ordered(Mux(self.cut[:31].any(), self.cut, 0))))
        return Cat((_ordered(score) > cut) & ~_is_nan(score) for score in scores)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan = self.plan
        ends = plan.edge_beat["source"].shape
        beat = data.StructLayout({"source": ends, "target": ends, "summary": plan.summary, "last": 1})
        m.submodules.picker = picker = Picker(plan.lanes, beat)
        m.submodules.picked = picked = Register(plan.kept_edge)

        arrived, compared = (Signal(plan.edge_beat, name=name, reset_less=True) for name in ("arrived", "compared"))
        arrived_valid = Signal()
        compared_valid = Signal()
        bad_before = Signal()
        above, outside = (Signal(plan.lanes, name=name, reset_less=True) for name in ("above", "outside"))
        over = Signal(reset_less=True)
        passes = self._above_cut(m, arrived.score)
        bad = bad_before | (outside & compared.used).any()
        m.d.comb += self.i.ready.eq(picker.i.ready)
        with m.If(picker.i.ready):
            pairs = zip(arrived.source, arrived.target, strict=True)
            m.d.sync += [
                arrived_valid.eq(self.i.valid),
                arrived.eq(self.i.payload),
                compared_valid.eq(arrived_valid),
                compared.eq(arrived),
                above.eq(passes),
                outside.eq(Cat((source >= arrived.nodes) | (target >= arrived.nodes) for source, target in pairs)),
                over.eq(arrived.nodes > plan.spec.capacity),
            ]
            with m.If(compared_valid):
                m.d.sync += bad_before.eq(bad & ~compared.last)
        offer = picker.i.p.data
        m.d.comb += [
            picker.i.valid.eq(compared_valid),
            picker.i.p.mask.eq(Mux(over, 0, compared.used & above & ~outside)),
            offer.source.eq(compared.source),
            offer.target.eq(compared.target),
            offer.summary.nodes.eq(Mux(over | bad, 0, compared.nodes)),
            offer.summary.status.eq(Cat(over, bad)),
            offer.last.eq(compared.last),
        ]

        # Which of the two ends is the higher is settled one stage on, where one comparator serves all the lanes.
        pick, edge = picker.o.p, picked.i.p
        m.d.comb += [
            picker.o.ready.eq(picked.i.ready),
            picked.i.valid.eq(picker.o.valid),
            edge.high.eq(Array(pick.data.source)[pick.lane]),
            edge.low.eq(Array(pick.data.target)[pick.lane]),
            edge.summary.eq(pick.data.summary),
            edge.used.eq(pick.any),
            edge.last.eq(pick.data.last & pick.ends),
        ]
        edge = picked.o.p
        kept = Signal(plan.kept_edge, reset_less=True)
        used = edge.used & (edge.high != edge.low)
        m.d.comb += [picked.o.ready.eq(~self.o.valid | self.o.ready), self.o.payload.eq(kept)]
        with m.If(picked.o.ready):
            m.d.sync += [self.o.valid.eq(picked.o.valid & (used | edge.last)), kept.eq(edge), kept.used.eq(used)]
            with m.If(edge.high < edge.low):
                m.d.sync += [kept.high.eq(edge.low), kept.low.eq(edge.high)]
        return m
