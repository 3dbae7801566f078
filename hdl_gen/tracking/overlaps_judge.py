"""The overlap remover's verdicts: each candidate against the better ones that have stayed."""

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.overlaps import Status
from trigforge.hdl_gen.streams import Fifo, Register, moves
from trigforge.hdl_gen.tracking.deep_ram import LATENCY, DeepRam, beside_read
from trigforge.hdl_gen.tracking.linked_lists import LinkedLists
from trigforge.hdl_gen.tracking.overlaps_plan import OverlapsPlan


class Judge(wiring.Component):
    """Takes the rows of candidates, best first, and puts out those that stay.

    Each hit has a list of its owners: the candidates with it that stay. A hit's list is emptied when it is `seen`.
    A candidate's hits are looked up at one a cycle, further owners go round again, and each owner's tally of common
    hits goes up by one. A candidate takes a cycle for each hit and further owner and about 10 for the verdict, and
    if it stays another for each hit, as it joins their lists.

    Once the lists have overflowed no more candidates stay. `done` marks an event's end.
    """

    def __init__(self, plan: OverlapsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "shared": In(plan.length_bits),
                "seen": In(stream.Signature(plan.node_bits, always_ready=True)),
                "rows": In(stream.Signature(plan.row)),
                "status": In(len(Status)),
                "o": Out(stream.Signature(plan.track_beat)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, spec, rows = self.plan, self.plan.spec, self.rows
        dropping = Signal()
        copy = Fifo(data.StructLayout({"node": plan.node_bits, "end": 1}), max(spec.longest, 2))
        m.submodules.copy = ResetInserter(dropping)(copy)
        m.submodules.owners = owners = LinkedLists(plan.owner, spec.capacity, spec.reuses)
        m.submodules.tallies = tallies = DeepRam(plan.tally, spec.candidates, forward=True)
        m.submodules.port = port = Register(plan.track_beat)
        wiring.connect(m, port.o, wiring.flipped(self.o))
        out = port.i

        number = Signal(plan.number_bits, reset_less=True)
        last = Signal(reset_less=True)
        cell = Signal(owners.cell, reset_less=True)
        met, again, enrolling, beaten = (Signal(name=name) for name in ("met", "again", "enrolling", "beaten"))
        probing = moves(rows) & ~rows.p.last

        # The owners of a hit, one a cycle. A further one has the turn of a new hit, so that the two never meet.
        from_head, from_tail = (
            beside_read(m, name, asked, reset=True) for name, asked in (("from_head", probing), ("from_tail", again))
        )
        m.d.comb += owners.link.eq(cell.link)
        m.d.sync += [
            cell.eq(Mux(from_tail, owners.later, owners.first)),
            met.eq(from_tail | from_head & owners.first.item.any),
            again.eq((from_tail & owners.later.more | from_head & owners.first.more) & ~owners.overflowed),
        ]

        # A tally that names another rival counts as 0. A new one names its own candidate, which is never a rival again.
        counting, enrolled = (
            beside_read(m, name, asked, reset=True) for name, asked in (("counting", met), ("enrolled", enrolling))
        )
        tally = tallies.read_data
        same = tally.rival == number
        m.d.comb += [
            tallies.read_address.eq(Mux(enrolling, number, cell.item.number)),
            tallies.write_enable.eq(counting | enrolled),
            tallies.write_address.eq(beside_read(m, "owner", tallies.read_address)),
            tallies.write_data.rival.eq(Mux(enrolled, tallies.write_address, number)),
            tallies.write_data.hits.eq(Mux(same & counting, tally.hits + 1, 1)),
        ]
        with m.If(counting & Mux(same, tally.hits >= self.shared, self.shared == 0)):
            m.d.sync += beaten.eq(1)
        # Bit k is set if a lookup began k + 1 cycles ago, and the oldest has just reached `beaten`.
        under_way = Signal(2 * LATENCY + 1)
        m.d.sync += under_way.eq(Cat(moves(rows) | again, under_way))

        wiping, joining = (
            beside_read(m, name, asked, reset=True)
            for name, asked in (("wiping", self.seen.valid), ("joining", moves(copy.o)))
        )
        m.d.comb += [
            owners.key.eq(Mux(self.seen.valid, self.seen.payload, rows.p.node)),
            owners.put.eq(wiping | joining),
            owners.keep.eq(joining & owners.first.item.any),
            owners.item.number.eq(beside_read(m, "joiner", number)),
            owners.item.any.eq(joining),
            owners.restart.eq(self.done),
            copy.i.valid.eq(probing),
            copy.i.p.node.eq(rows.p.node),
            copy.i.p.end.eq(rows.p.end),
        ]
        m.d.sync += [dropping.eq(0), enrolling.eq(0), self.done.eq(0)]
        with m.FSM():
            with m.State("PROBE"):
                m.d.comb += rows.ready.eq(~again & ~dropping)
                with m.If(rows.valid):
                    m.d.sync += [number.eq(rows.p.number), last.eq(rows.p.last)]
                with m.If(moves(rows) & rows.p.end):
                    m.next = "VERDICT"
            with m.State("VERDICT"):
                with m.If(under_way == 0):
                    m.d.sync += beaten.eq(0)
                    with m.If(last):
                        m.next = "FINISH"
                    with m.Elif(beaten | owners.overflowed):
                        m.d.sync += dropping.eq(1)
                        m.next = "PROBE"
                    with m.Else():
                        m.d.sync += enrolling.eq(1)
                        m.next = "KEEP"
            with m.State("KEEP"):
                m.d.comb += [owners.key.eq(copy.o.p.node), copy.o.ready.eq(out.ready), out.valid.eq(1)]
                m.d.comb += [out.p.node.eq(copy.o.p.node), out.p.end.eq(copy.o.p.end)]
                m.d.comb += [out.p.track.eq(number), out.p.used.eq(1)]
                with m.If(out.ready & copy.o.p.end):
                    m.next = "PROBE"
            with m.State("FINISH"):
                m.d.comb += [out.valid.eq(1), out.p.last.eq(1)]
                m.d.comb += out.p.status.eq(self.status | Mux(owners.overflowed, int(Status.TOO_MANY_REUSES), 0))
                with m.If(out.ready):
                    m.d.sync += self.done.eq(1)
                    m.next = "PROBE"
        return m
