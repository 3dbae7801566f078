"""The search window over the bucket sorter: from a predicted hit to the real ones nearest to it."""

from operator import sub
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.tracking.hit_search import WINDOW_BITS
from trigforge.golden.tracking.track_networks import CODE, ETA, PHI, REGION_BITS
from trigforge.hdl_gen.arithmetic import add, delayed, resized, wire
from trigforge.hdl_gen.costs import ADDER, LUT
from trigforge.hdl_gen.nn.unrolled import top_bit_turned
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.streams import Fifo, Join, Outlet, Register, moves
from trigforge.hdl_gen.tracking.bucket_directory import QUERIES_IN_FLIGHT
from trigforge.hdl_gen.tracking.bucket_sorter import WINDOW_DELAY
from trigforge.hdl_gen.tracking.hit_search_plan import REGION_DIMENSION, HitSearchPlan
from trigforge.hdl_gen.tracking.track_networks import TARGET

#: The reads and the windows that may be on their way to the next stage, or waiting for it.
READS_IN_FLIGHT, WINDOWS_IN_FLIGHT = 16, 8
#: A window, and whether this is the last piece of work on it.
PIECE = data.StructLayout({"target": TARGET, "last": 1})
REACH = data.StructLayout(dict(zip(("phi_reach", "eta_reach"), WINDOW_BITS, strict=True)))


def read_layout(plan: HitSearchPlan) -> data.StructLayout:
    """The hits of one read of the sorter, and which of them are `inside` the window."""
    return data.StructLayout(
        {**PIECE.members, "matches": data.ArrayLayout(plan.match, plan.lanes), "inside": plan.lanes}
    )


class Asker(wiring.Component):
    """Asks for the one or two rows of cells that a window touches, one a cycle. `pieces` has a beat for each."""

    def __init__(self, plan: HitSearchPlan) -> None:
        self.plan = plan
        ports = {"queries": Out(stream.Signature(plan.sorter.query)), "pieces": Out(stream.Signature(PIECE))}
        super().__init__({"reach": In(REACH), "targets": In(stream.Signature(TARGET)), **ports})

    def elaborate(self, platform: None) -> Module:
        m, bits = Module(), self.plan.cell_bits
        cells = data.StructLayout({"target": TARGET, **dict.fromkeys(("before", "after", "low", "high"), bits)})
        m.submodules.entry = entry = Register(TARGET)
        m.submodules.located = located = Register(cells)
        m.submodules.asked = asked = Fifo(PIECE, QUERIES_IN_FLIGHT)
        wiring.connect(m, wiring.flipped(self.targets), entry.i)
        wiring.connect(m, asked.o, wiring.flipped(self.pieces))

        # With its top bit turned a code counts from the first cell, so a carry or a borrow marks the end of eta.
        phi, eta = (top_bit_turned(entry.o.p.hit[axis]) for axis in (PHI, ETA))
        top = slice(CODE.width - bits, CODE.width)
        low, high = wire(m, "low", eta - self.reach.eta_reach), wire(m, "high", eta + self.reach.eta_reach)
        m.d.comb += [
            located.i.valid.eq(entry.o.valid),
            entry.o.ready.eq(located.i.ready),
            located.i.p.target.eq(entry.o.payload),
            located.i.p.before.eq((phi - self.reach.phi_reach)[top]),
            located.i.p.after.eq((phi + self.reach.phi_reach)[top]),
            located.i.p.low.eq(Mux(low[CODE.width], 0, low[top])),
            located.i.p.high.eq(Mux(high[CODE.width], (1 << bits) - 1, high[top])),
        ]

        window, second = located.o.payload, Signal()
        last = second | (window.before[0] == window.after[0])
        with m.If(moves(self.queries)):
            m.d.sync += second.eq(~last)
        m.d.comb += [
            self.queries.valid.eq(located.o.valid & asked.i.ready),
            self.queries.p.row.eq(
                Cat(Mux(second, window.after, window.before), window.target.region[self.plan.region_shift :])
            ),
            self.queries.p.low.eq(window.low),
            self.queries.p.high.eq(window.high),
            asked.i.valid.eq(moves(self.queries)),
            asked.i.p.target.eq(window.target),
            asked.i.p.last.eq(last),
            located.o.ready.eq(self.queries.ready & asked.i.ready & last),
        ]
        return m


def compared(p: Pipeline, name: str, stored: Any, target: Any, reach: Any) -> tuple[Term, Term]:
    """Whether a hit is in the window and, if so, its distance. In a pipeline that only keeps time, all are None."""

    def size(offset: Value) -> Value:
        return add(offset ^ offset[-1].replicate(len(offset)), Const(0), offset[-1], width=len(offset))

    def within(phi: Value, eta: Value, same: Value) -> Value:
        return (phi <= reach.phi_reach) & (eta <= reach.eta_reach) & same

    sizes = []
    for axis, offsets in ((PHI, CODE), (ETA, Format.of_bits(CODE.width + 1, signed=True))):
        ends = (stored.point[axis], target.hit[axis]) if p.m else (None, None)
        offset = p.held(p.op(f"{name}_offset{axis}", ADDER, offsets, sub, *(Term(end, CODE) for end in ends)))
        whole = Format.of_bits(offsets.width, signed=False)
        sizes.append(p.held(p.op(f"{name}_size{axis}", LUT + ADDER, whole, size, offset)))
    same = stored.point[REGION_DIMENSION][:REGION_BITS] == target.region if p.m else None
    inside = p.op(f"{name}_inside", ADDER + 2 * LUT, BIT, within, *sizes, Term(same, BIT, name=f"{name}_same"), luts=24)
    far = Format.of_bits(max(WINDOW_BITS) + 1, signed=False)
    distance = p.op(
        f"{name}_distance", ADDER, far, lambda phi, eta: phi[: WINDOW_BITS[0]] + eta[: WINDOW_BITS[1]], *sizes
    )
    return p.held(inside), p.held(distance)


class Comparer(wiring.Component):
    """Reads each span from the sorter, `plan.lanes` hits a cycle, and sets them beside its window.

    An empty span takes one cycle. A read with no hit inside is passed on too.
    """

    def __init__(self, plan: HitSearchPlan) -> None:
        self.plan, size = plan, plan.sorter
        super().__init__(
            {
                "reach": In(REACH),
                "pieces": In(stream.Signature(PIECE)),
                "spans": In(stream.Signature(size.span)),
                "position": Out(size.count),
                "window": In(size.stored).array(size.banks),
                "reads": Out(stream.Signature(read_layout(plan))),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, size, lanes = Module(), self.plan.sorter, self.plan.lanes
        m.submodules.join = join = Join([PIECE, size.span])
        m.submodules.waiting = waiting = Register(join.o.payload.shape())
        m.submodules.outlet = outlet = Outlet(self.reads.payload.shape(), READS_IN_FLIGHT)
        wiring.connect(m, wiring.flipped(self.pieces), join.i[0])
        wiring.connect(m, wiring.flipped(self.spans), join.i[1])
        wiring.connect(m, join.o, waiting.i)
        wiring.connect(m, outlet.o, wiring.flipped(self.reads))

        piece, left = Signal(PIECE, reset_less=True), Signal(size.count, reset_less=True)
        busy, more, span = Signal(), Signal(), waiting.o.p.i1
        m.d.comb += [outlet.reserve.eq(busy & outlet.room), waiting.o.ready.eq(~more & (outlet.room | ~busy))]
        with m.If(waiting.o.ready):
            m.d.sync += [piece.eq(waiting.o.p.i0), self.position.eq(span.start), left.eq(span.count)]
            m.d.sync += [busy.eq(waiting.o.valid), more.eq(waiting.o.valid & (span.count > lanes))]
        with m.Elif(outlet.room):
            m.d.sync += [self.position.eq(self.position + lanes), left.eq(left - lanes), more.eq(left > 2 * lanes)]

        p, read = Pipeline(m), outlet.i.payload
        target = TARGET(delayed(m, "target", piece.target.as_value(), WINDOW_DELAY))
        lanes_made = [compared(p, f"lane{k}", stored, target, self.reach) for k, stored in enumerate(self.window)]
        cycles = lanes_made[0][0].cycle
        # The hit at position p is in lane p % lanes, so the span's first hit may be in any of them.
        turn, few = self.position[: size.bank_bits], resized(left, size.bank_bits + 1)
        wanted = Cat(more | ((lane - turn)[: size.bank_bits] < few) for lane in range(lanes))
        wanted = delayed(m, "wanted", wanted, WINDOW_DELAY + cycles)
        for lane, (stored, (inside, distance)) in enumerate(zip(self.window, lanes_made, strict=True)):
            match, late = read.matches[lane], size.stored(delayed(m, f"lane{lane}_stored", stored.as_value(), cycles))
            m.d.comb += [
                read.inside[lane].eq(wanted[lane] & inside.value),
                match.row.eq(late.index),
                match.distance.eq(distance.value),
                match.hit.eq(late.point.as_value()),
            ]
        m.d.comb += [
            outlet.i.valid.eq(delayed(m, "reading", outlet.reserve, WINDOW_DELAY + cycles, reset=True)),
            read.target.eq(delayed(m, "late_target", target.as_value(), cycles)),
            read.last.eq(delayed(m, "last", piece.last & ~more, WINDOW_DELAY + cycles)),
        ]
        return m


class Ranker(wiring.Component):
    """Keeps the nearest hits of each window. A read takes a cycle for each hit inside, or one if it has none."""

    def __init__(self, plan: HitSearchPlan) -> None:
        self.plan = plan
        ports = {"reads": In(stream.Signature(read_layout(plan))), "findings": Out(stream.Signature(plan.findings))}
        super().__init__(ports)

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.outlet = outlet = Outlet(plan.findings, WINDOWS_IN_FLIGHT)
        wiring.connect(m, outlet.o, wiring.flipped(self.findings))

        read, busy = Signal(self.reads.payload.shape(), reset_less=True), Signal()
        rest = wire(m, "rest", Cat(read.inside[lane] & read.inside[:lane].any() for lane in range(plan.lanes)))
        working = busy & outlet.room
        m.d.comb += [
            self.reads.ready.eq(~busy | (outlet.room & ~rest.any())),
            outlet.reserve.eq(working & read.last & ~rest.any()),
        ]
        with m.If(self.reads.ready):
            m.d.sync += [read.eq(self.reads.payload), busy.eq(self.reads.valid)]
        with m.Elif(working):
            m.d.sync += read.inside.eq(rest)
        first = Const(0)
        for lane, match in enumerate(read.matches):
            first |= Mux(read.inside[lane] & ~rest[lane], match.as_value(), 0)
        match = plan.match(delayed(m, "match", first, 1))
        found = delayed(m, "found", working & read.inside.any(), 1, reset=True)
        closing = delayed(m, "closing", outlet.reserve, 2, reset=True)

        # An insertion sort. On the cycle that one window's list is handed on, the next window's may begin.
        nearest = Signal(plan.findings["nearest"].shape, reset_less=True)
        present = Signal(plan.rules.branches)
        held = Mux(closing, 0, present)
        m.d.sync += present.eq(Mux(found, Cat(1, held), held))
        displaced = Const(0)
        for rank, other in enumerate(nearest):
            nearer = wire(
                m, f"nearer{rank}", ~held[rank] | (Cat(match.row, match.distance) < Cat(other.row, other.distance))
            )
            with m.If(found & nearer):
                m.d.sync += other.eq(Mux(displaced, nearest[max(rank - 1, 0)], match))
            displaced = nearer
        m.d.comb += [
            outlet.i.valid.eq(closing),
            outlet.i.p.target.eq(delayed(m, "target", read.target.as_value(), 2)),
            outlet.i.p.nearest.eq(nearest),
            outlet.i.p.present.eq(present),
        ]
        return m
