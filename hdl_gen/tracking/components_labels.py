"""The back of the connected-components kernel: reads a finished union-find out as beats of labels."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import Outlet, Register, moves
from trigforge.hdl_gen.tracking.components_picker import Picker
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan
from trigforge.hdl_gen.tracking.union_find import Task, UnionFindPort

#: More answers than can be on their way at once, so that the ring never waits for a place.
IN_FLIGHT = 24


class Labeller(wiring.Component):
    """Puts out the labels of nodes 0 to `nodes - 1` in order, a group a beat. An event of no nodes is one empty beat.

    `event` stays valid while it is labelled, and is taken once the union-find is no longer needed. A group costs one
    cycle, and two more for each of its nodes that has a parent, or two if none has. Lanes not in use are zero.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "event": In(stream.Signature(plan.summary)),
                "forest": Out(UnionFindPort(plan)),
                "o": Out(stream.Signature(plan.label_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        found = self._ask(m)
        self._assemble(m, found)
        return m

    def _ask(self, m: Module) -> stream.Interface:
        """The labels of the nodes that have a parent, in order. The others are their own labels and cost nothing."""
        m.submodules.asked = asked = Register(self.forest.jobs.payload.shape())
        wiring.connect(m, asked.o, wiring.flipped(self.forest.jobs))
        plan, jobs = self.plan, asked.i
        group_bits = plan.index_bits - plan.lane_bits
        m.submodules.scans = scans = Outlet(self.forest.scans.payload.shape(), IN_FLIGHT)
        m.submodules.labels = labels = Outlet(self.forest.labels.payload.shape(), IN_FLIGHT)
        m.submodules.scanned = scanned = Register(scans.o.payload.shape())
        m.submodules.found = found = Register(labels.o.payload.shape())
        m.submodules.picker = picker = Picker(plan.label_lanes, data.StructLayout({"group": group_bits, "last": 1}))
        for answers, outlet, register in ((self.forest.scans, scans, scanned), (self.forest.labels, labels, found)):
            wiring.connect(m, wiring.flipped(answers), outlet.i)
            wiring.connect(m, outlet.o, register.i)
        m.d.comb += [
            picker.i.valid.eq(scanned.o.valid),
            scanned.o.ready.eq(picker.i.ready),
            picker.i.p.mask.eq(scanned.o.p.linked),
            picker.i.p.data.group.eq(scanned.o.p.node[plan.lane_bits :]),
            picker.i.p.data.last.eq(scanned.o.p.tag.last),
        ]

        group = Signal(group_bits)
        last_group = Signal(group_bits, reset_less=True)
        begun = Signal()
        scanning = Signal()
        nodes = self.event.p.nodes
        m.d.sync += [
            begun.eq(self.event.valid & ~self.event.ready),
            last_group.eq(Mux(nodes.any(), (nodes - 1) >> plan.lane_bits, 0)),
        ]
        with m.If(self.event.valid & ~begun):
            m.d.sync += [scanning.eq(1), group.eq(0)]

        # A group with no linked node asks for its first node's label all the same, so that every beat comes one way.
        pick = picker.o.p
        with m.If(picker.o.valid & labels.room):
            m.d.comb += [
                jobs.valid.eq(1),
                jobs.p.task.eq(Task.LABEL),
                jobs.p.high.eq(Cat(pick.lane, pick.data.group)),
                jobs.p.tag.ends.eq(pick.ends),
                jobs.p.tag.last.eq(pick.data.last),
                picker.o.ready.eq(jobs.ready),
                labels.reserve.eq(jobs.ready),
            ]
        with m.Elif(scanning & scans.room):
            m.d.comb += [
                jobs.valid.eq(1),
                jobs.p.task.eq(Task.SCAN),
                jobs.p.high.eq(group << plan.lane_bits),
                jobs.p.tag.last.eq(group == last_group),
                scans.reserve.eq(jobs.ready),
            ]
            with m.If(jobs.ready):
                m.d.sync += [group.eq(group + 1), scanning.eq(group != last_group)]
        return found.o

    def _assemble(self, m: Module, found: stream.Interface) -> None:
        plan, tag, nodes = self.plan, found.p.tag, self.event.p.nodes
        lanes, place, group = plan.label_lanes, found.p.node[: plan.lane_bits], found.p.node[plan.lane_bits :]
        beat = Signal(plan.label_beat, reset_less=True)
        last_used = Signal(lanes, reset_less=True)
        fresh = Signal(init=1)
        spill = nodes[: plan.lane_bits]
        m.d.sync += last_used.eq(Cat(Mux(spill.any(), spill > lane, nodes.any()) for lane in range(lanes)))
        m.d.comb += [
            self.o.payload.eq(beat),
            found.ready.eq(~self.o.valid | self.o.ready),
            self.event.ready.eq(moves(found) & tag.ends & tag.last),
        ]
        with m.If(found.ready):
            m.d.sync += self.o.valid.eq(found.valid & tag.ends)
        with m.If(moves(found)):
            m.d.sync += [fresh.eq(tag.ends), beat.status.eq(self.event.p.status), beat.last.eq(tag.last)]
            for lane, label in enumerate(beat.label):
                used = ~tag.last | last_used[lane]
                m.d.sync += beat.used[lane].eq(used)
                with m.If(~used):
                    m.d.sync += label.eq(0)
                with m.Elif(place == lane):
                    m.d.sync += label.eq(found.p.label)
                with m.Elif(fresh):
                    m.d.sync += label.eq(Cat(Const(lane, plan.lane_bits), group))
