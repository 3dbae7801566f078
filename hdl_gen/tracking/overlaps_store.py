"""Where the overlap remover keeps an event's candidates while they are sorted."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.overlaps import Status
from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.streams import Outlet, Register, moves
from trigforge.hdl_gen.tracking.deep_ram import DeepRam, beside_read
from trigforge.hdl_gen.tracking.overlaps_plan import READ_AHEAD, OverlapsPlan


class CandidateStore(wiring.Component):
    """Stores an event's rows at one a cycle, shows each one's hit on `seen`, and sends each candidate to be sorted.

    The candidates that come back on `ranked` are read out on `rows`, also at one a cycle, unless the event has a
    `status`. That holds, and the next event waits, until `done`.
    """

    def __init__(self, plan: OverlapsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "by_length": In(1),
                "i": In(stream.Signature(plan.candidate_beat)),
                "seen": Out(stream.Signature(plan.node_bits, always_ready=True)),
                "unsorted": Out(stream.Signature(plan.ranked(plan.merit_bits))),
                "ranked": In(stream.Signature(plan.ranked(0))),
                "rows": Out(stream.Signature(plan.row)),
                "status": Out(len(Status)),
                "done": In(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.hits = hits = DeepRam(self.plan.node_bits, self.plan.spec.rows)
        self._store(m, hits)
        self._read(m, hits)
        return m

    def _store(self, m: Module, hits: DeepRam) -> None:
        plan, spec = self.plan, self.plan.spec
        m.submodules.port = port = Register(plan.candidate_beat)
        m.submodules.sent = sent = Register(plan.ranked(plan.merit_bits))
        wiring.connect(m, wiring.flipped(self.i), port.i)
        wiring.connect(m, sent.o, wiring.flipped(self.unsorted))
        beat, out = port.o.p, sent.i

        taking = Signal(init=1)
        closing = Signal()
        row, start = (Signal(range(spec.rows + 1), name=name) for name in ("row", "start"))
        number = Signal(range(spec.candidates + 1))
        length = Signal(range(spec.longest + 2), init=1)
        full = Signal()
        bad, too_many, too_many_rows, too_long = flags = [Signal(name=flag.lower()) for flag in Status.__members__][:4]
        arriving, ends = moves(port.o) & beat.used, beat.end | beat.last
        m.d.comb += [
            port.o.ready.eq(taking & out.ready),
            self.status.eq(Cat(flags)),
            out.valid.eq(closing | taking & port.o.valid & beat.used & ends & ~full),
            out.p.key.eq(Mux(self.by_length, length, beat.score)),
            out.p.span.number.eq(number),
            out.p.span.start.eq(start),
            out.p.span.length.eq(length),
            out.p.last.eq(closing),
            hits.write_enable.eq(self.seen.valid),
            hits.write_address.eq(delayed(m, "stored_row", row, 1)),
            hits.write_data.eq(self.seen.payload),
            self.seen.payload.eq(delayed(m, "stored_hit", beat.node, 1)),
        ]
        m.d.sync += self.seen.valid.eq(arriving)
        with m.If(arriving):
            m.d.sync += [
                row.eq(row + 1),
                length.eq(Mux(ends, 1, length + 1)),
                bad.eq(bad | (beat.node >= spec.capacity)),
                too_many.eq(too_many | full),
                too_many_rows.eq(too_many_rows | (row == spec.rows)),
                too_long.eq(too_long | (length == spec.longest + 1)),
            ]
            with m.If(ends):
                m.d.sync += [start.eq(row + 1), number.eq(number + 1), full.eq(full | (number == spec.candidates - 1))]
        with m.If(moves(port.o) & beat.last):
            m.d.sync += [taking.eq(0), closing.eq(1)]
        with m.Elif(out.ready):
            m.d.sync += closing.eq(0)
        with m.If(self.done):
            m.d.sync += [signal.eq(signal.init) for signal in (taking, row, start, number, length, full, *flags)]

    def _read(self, m: Module, hits: DeepRam) -> None:
        plan, ranked = self.plan, self.ranked
        m.submodules.outlet = outlet = Outlet(plan.row, READ_AHEAD)
        wiring.connect(m, outlet.o, wiring.flipped(self.rows))
        span = Signal(plan.span, reset_less=True)
        busy = Signal()
        last = Signal(reset_less=True)
        ends = span.length == 1
        m.d.comb += [ranked.ready.eq(~busy), outlet.reserve.eq(busy & outlet.room), hits.read_address.eq(span.start)]
        with m.If(~busy):
            m.d.sync += [span.eq(ranked.p.span), last.eq(ranked.p.last)]
            m.d.sync += busy.eq(ranked.valid & (ranked.p.last | (self.status == 0)))
        with m.Elif(outlet.room):
            m.d.sync += [span.start.eq(span.start + 1), span.length.eq(span.length - 1), busy.eq(~last & ~ends)]
        m.d.comb += [
            outlet.i.valid.eq(beside_read(m, "reading", outlet.reserve, reset=True)),
            outlet.i.p.node.eq(hits.read_data),
            outlet.i.p.number.eq(beside_read(m, "reading_number", span.number)),
            outlet.i.p.end.eq(beside_read(m, "reading_end", ends | last)),
            outlet.i.p.last.eq(beside_read(m, "reading_last", last)),
        ]
