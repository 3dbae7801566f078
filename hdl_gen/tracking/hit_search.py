"""The hit search: hits and seeds in, track candidates out.

seeds -> queue -> path finder -> asker -> sorter -> comparer -> ranker -> brancher -> candidates
           ^------------------------------------------------------------------'
"""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.buckets import scale_of
from trigforge.golden.tracking.hit_search import OVER_CAPACITY
from trigforge.golden.tracking.track_networks import END, SEED_HITS
from trigforge.hdl_gen.arithmetic import chosen, delayed
from trigforge.hdl_gen.ports import KERNEL
from trigforge.hdl_gen.registers import AxiLite, Registers
from trigforge.hdl_gen.streams import Fifo, Level, Register, moves
from trigforge.hdl_gen.tracking.bucket_sorter import BucketSorter
from trigforge.hdl_gen.tracking.hit_search_plan import HitSearchPlan
from trigforge.hdl_gen.tracking.hit_search_windows import Asker, Comparer, Ranker
from trigforge.hdl_gen.tracking.track_networks import RECENT, PathFinderCircuit


class Brancher(wiring.Component):
    """Holds the roads in flight. Each is offered on `recent`, and grows, forks or ends when its `findings` come back.

    It makes one new road a cycle. While it is `open`, it takes seeds on the other cycles if the batch has room.
    """

    def __init__(self, plan: HitSearchPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "open": In(1),
                "seeds": In(stream.Signature(plan.seed)),
                "recent": Out(stream.Signature(RECENT)),
                "findings": In(stream.Signature(plan.findings)),
                "ended": Out(stream.Signature(plan.road)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan, rules = Module(), self.plan, self.plan.rules
        # A road's hits go ahead to the path finder, and the rest of it waits in step with them.
        m.submodules.ahead = ahead = Fifo(RECENT, plan.queue)
        m.submodules.roads = roads = Fifo(plan.road, plan.queue)
        m.submodules.leaving = leaving = Register(RECENT)
        wiring.connect(m, ahead.o, leaving.i)
        wiring.connect(m, leaving.o, wiring.flipped(self.recent))

        both = data.StructLayout({"road": plan.road, "findings": plan.findings})
        m.submodules.met = met = Register(both)
        m.submodules.judged = judged = Register(data.StructLayout({**both.members, "ends": 1, "kept": 1}))
        road, findings = met.o.p.road, met.o.p.findings
        lost = ~findings.present[0] & (road.misses == rules.misses - 1)
        m.d.comb += [
            met.i.valid.eq(self.findings.valid),
            met.i.payload.eq(Cat(roads.o.payload, self.findings.payload)),
            self.findings.ready.eq(met.i.ready),
            roads.o.ready.eq(moves(met.i)),
            judged.i.valid.eq(met.o.valid),
            met.o.ready.eq(judged.i.ready),
            judged.i.payload.eq(met.o.payload),
            judged.i.p.findings.present.eq(Mux(road.forks == rules.forks, findings.present[0], findings.present)),
            judged.i.p.ends.eq(lost | (findings.target.region == END) | (road.layers == rules.layers)),
            judged.i.p.kept.eq(road.count >= rules.least_hits),
        ]

        case, way = judged.o.payload, Signal(range(rules.branches))
        growing = judged.o.valid & ~case.ends
        another = (case.findings.present >> 1).bit_select(way, 1)
        with m.If(growing):
            m.d.sync += way.eq(Mux(another, way + 1, 0))
        m.submodules.live = live = Level(plan.queue)
        room, seeding = Signal(), moves(self.seeds) & self.seeds.p.used
        m.d.sync += room.eq(Mux(seeding, live.count < plan.batch - 1, live.count < plan.batch))
        m.d.comb += [
            judged.o.ready.eq(Mux(case.ends, self.ended.ready, ~another)),
            self.ended.valid.eq(judged.o.valid & case.ends & case.kept),
            self.ended.payload.eq(case.road),
            self.seeds.ready.eq(self.open & room & ~growing),
            live.up.eq(seeding | (growing & another)),
            live.down.eq(moves(judged.o) & case.ends),
            self.idle.eq(~live.any),
        ]

        recent, new = Signal(RECENT, reset_less=True), Signal(plan.road, reset_less=True)
        with m.If(growing):
            self._grow(m, case.road, case.findings, way, recent, new)
        with m.Else():
            seed = self.seeds.payload
            m.d.sync += [recent.hits.eq(seed.hits), recent.region.eq(seed.region), new.eq(0)]
            m.d.sync += [new.rows.eq(Cat(reversed(seed.rows))), new.count.eq(SEED_HITS), new.layers.eq(SEED_HITS)]
        made = delayed(m, "made", growing | seeding, 1, reset=True)
        m.d.comb += [
            ahead.i.valid.eq(made),
            ahead.i.payload.eq(recent),
            roads.i.valid.eq(made),
            roads.i.payload.eq(new),
        ]
        m.d.comb += roads.i.p.hits.eq(recent.hits[1:])
        return m

    def _grow(
        self, m: Module, road: data.View, findings: data.View, way: Signal, recent: data.View, new: data.View
    ) -> None:
        """After a miss, the predicted hit stands in for a real one."""
        found = findings.present[0]
        match = self.plan.match(chosen([each.as_value() for each in findings.nearest], way))
        m.d.sync += [
            recent.hits.eq(Cat(road.hits, Mux(found, match.hit, findings.target.hit))),
            recent.region.eq(findings.target.region),
            new.rows.eq(Mux(found, Cat(match.row, road.rows), road.rows)),
            new.count.eq(road.count + found),
            new.layers.eq(road.layers + 1),
            new.misses.eq(road.misses + ~found),
            new.forks.eq(road.forks + findings.present[1:].any()),
        ]


class HitSearchCircuit(wiring.Component):
    """Grows each of an event's `seeds` through its `hits`, and gives the `candidates` in no fixed order.

    `hits` takes one a cycle, and they are then sorted. The time depends on the data, within `plan.bound`. A last
    beat with no candidate ends the event. The registers may be written between events.

    An event past the capacity is drained, with its seeds, and gives only a last beat whose status is `OVER_CAPACITY`.

    The probe `windows` has a beat for each window that is opened.
    """

    def __init__(self, plan: HitSearchPlan) -> None:
        self.plan = plan
        inputs = {"hits": In(stream.Signature(plan.sorter.hits)), "seeds": In(stream.Signature(plan.seed))}
        super().__init__({"control": In(AxiLite()), **inputs, "candidates": Out(stream.Signature(plan.candidate))})

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.registers = registers = Registers(plan.registers)
        m.submodules.sorter = sorter = BucketSorter(plan.sorter)
        m.submodules.brancher = brancher = Brancher(plan)
        m.submodules[f"finder{KERNEL}"] = finder = PathFinderCircuit(plan.path_finder)
        m.submodules.asker = asker = Asker(plan)
        m.submodules.comparer = comparer = Comparer(plan)
        m.submodules.ranker = ranker = Ranker(plan)
        m.submodules.seeds = seeds = Register(plan.seed)
        m.submodules.output = output = Register(plan.candidate)
        for source, sink in (
            (wiring.flipped(self.control), registers.bus),
            (wiring.flipped(self.hits), sorter.i),
            (wiring.flipped(self.seeds), seeds.i),
            (brancher.recent, finder.recent),
            (finder.next, asker.targets),
            (asker.queries, sorter.queries),
            (asker.pieces, comparer.pieces),
            (sorter.spans, comparer.spans),
            (comparer.reads, ranker.reads),
            (ranker.findings, brancher.findings),
            (output.o, wiring.flipped(self.candidates)),
        ):
            wiring.connect(m, source, sink)
        for port, axis in zip(sorter.axes, plan.grid.axes, strict=True):
            m.d.comb += [
                port.dimension.eq(axis.dimension),
                port.scale.eq(scale_of(axis.side)),
                port.origin.eq(axis.origin),
            ]
        m.d.comb += [lane.eq(bank) for lane, bank in zip(comparer.window, sorter.window, strict=True)]
        overflow = Signal()
        m.d.comb += [
            asker.reach.eq(registers.values),
            comparer.reach.eq(registers.values),
            sorter.position.eq(comparer.position),
            brancher.seeds.valid.eq(seeds.o.valid),
            brancher.seeds.payload.eq(seeds.o.payload),
            brancher.seeds.p.used.eq(seeds.o.p.used & ~overflow),
            seeds.o.ready.eq(brancher.seeds.ready),
            brancher.ended.ready.eq(output.i.ready),
            output.i.valid.eq(brancher.ended.valid),
            output.i.p.rows.eq(brancher.ended.p.rows),
            output.i.p.count.eq(brancher.ended.p.count),
        ]
        with m.FSM():
            with m.State("sort"), m.If(sorter.sorted):
                m.d.sync += [overflow.eq(sorter.overflow), brancher.open.eq(1)]
                m.next = "seed"
            with m.State("seed"), m.If(moves(seeds.o) & seeds.o.p.last):
                m.d.sync += brancher.open.eq(0)
                m.next = "finish"
            with m.State("finish"), m.If(brancher.idle):
                m.d.comb += sorter.release.eq(1)
                m.next = "close"
            with m.State("close"):
                m.d.comb += [output.i.valid.eq(1), output.i.payload.eq(0), output.i.p.last.eq(1)]
                m.d.comb += output.i.p.status.eq(Mux(overflow, OVER_CAPACITY, 0))
                with m.If(output.i.ready):
                    m.next = "sort"
        self.probes = {"windows": finder.next}
        return m
