"""From the pairs that the lanes found, which come in bursts, to full beats of edges."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import Fifo, Level, moves
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan

#: One block RAM deep.
QUEUE_DEPTH = 512
#: The places kept free for windows that are already in the lanes when a queue fills.
HEADROOM = 32
#: Up to this many entries, a queue waits for the others so that beats are full.
_PATIENCE = 64


class EdgeQueue(wiring.Component):
    """One lane of the output: the edges to the points of one bank.

    On any cycle, `paired` says which `sources` have an edge to `target`. Those edges are offered on `o`, one a cycle,
    after three cycles or more. The queue is `pressing` when it should no longer wait for the other lanes, and
    `crowded` when it has only about `HEADROOM` places left.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        index = plan.sorter.count
        self.entry = data.StructLayout(
            {"paired": plan.group, "sources": data.ArrayLayout(index, plan.group), "target": index}
        )
        super().__init__(
            {
                "i": In(self.entry),
                "o": Out(stream.Signature(data.StructLayout({"source": index, "target": index}))),
                "pressing": Out(1),
                "crowded": Out(1),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.fifo = fifo = Fifo(self.entry, QUEUE_DEPTH)
        m.submodules.level = level = Level(QUEUE_DEPTH)
        m.d.comb += [
            fifo.i.valid.eq(self.i.paired.any()),
            fifo.i.payload.eq(self.i),
            level.up.eq(fifo.i.valid),
            level.down.eq(moves(fifo.o)),
            self.empty.eq(~fifo.o.valid & ~self.o.valid),
        ]
        m.d.sync += [self.pressing.eq(level.count >= _PATIENCE), self.crowded.eq(level.count >= QUEUE_DEPTH - HEADROOM)]

        entry = Signal(self.entry, reset_less=True)
        members = range(len(entry.paired))
        rest = Cat(entry.paired[k] & entry.paired[:k].any() for k in members)
        m.d.comb += [fifo.o.ready.eq(~self.o.valid | (self.o.ready & ~rest.any())), self.o.p.target.eq(entry.target)]
        for member in reversed(members):
            with m.If(entry.paired[member]):
                m.d.comb += self.o.p.source.eq(entry.sources[member])
        with m.If(fifo.o.ready):
            m.d.sync += [entry.eq(fifo.o.payload), self.o.valid.eq(fifo.o.valid)]
        with m.Else():
            m.d.sync += entry.paired.eq(Mux(self.o.ready, rest, entry.paired))
        return m
