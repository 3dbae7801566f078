"""The connected-components kernel: a cut, a queue, a union-find and a labeller."""

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import AxiLite, Registers
from trigforge.hdl_gen.streams import Fifo, Register, moves
from trigforge.hdl_gen.tracking.components_cut import EdgeCut
from trigforge.hdl_gen.tracking.components_labels import Labeller
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan
from trigforge.hdl_gen.tracking.union_find import Task, UnionFind


class ConnectedComponents(wiring.Component):
    """Labels each node with the smallest node that it can reach over edges whose score is above the register `cut`.

    Every beat of `edges` carries its event's node count. Edges are cut at a beat a cycle and merged as they come, at
    a step of the union-find a cycle. After the last one the labels stream out, while the next event's edges are
    already cut and queued. The cycles depend on the data, and `ComponentsPlan.bound` limits them. Nothing is spent on
    clearing, after an event or after reset.

    Edges, degrees and components have no limit. An event with more nodes than the capacity, or with an index that is
    not below its node count, is drained and answered by one empty beat with a status. The next event is unharmed.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "control": In(AxiLite()),
                "edges": In(stream.Signature(plan.edge_beat)),
                "labels": Out(stream.Signature(plan.label_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan = self.plan
        m.submodules.registers = registers = Registers(plan.settings)
        m.submodules.edge_cut = cut = EdgeCut(plan)
        m.submodules.queue = queue = Fifo(plan.kept_edge, plan.queue)
        m.submodules.head = head = Register(plan.kept_edge)
        m.submodules.union_find = forest = UnionFind(plan)
        m.submodules.labeller = labeller = Labeller(plan)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.edges), cut.i)
        wiring.connect(m, cut.o, queue.i)
        wiring.connect(m, queue.o, head.i)
        wiring.connect(m, labeller.o, wiring.flipped(self.labels))
        wiring.connect(m, forest.port.scans, labeller.forest.scans)
        wiring.connect(m, forest.port.labels, labeller.forest.labels)

        edge, event, jobs = head.o, labeller.event, forest.port.jobs
        merging = Signal(init=1)
        m.d.comb += [cut.cut.eq(registers.values.cut), labeller.forest.jobs.ready.eq(jobs.ready)]
        with m.If(merging):
            m.d.comb += [
                jobs.valid.eq(edge.valid & edge.p.used),
                jobs.p.task.eq(Task.MERGE),
                jobs.p.high.eq(edge.p.high),
                jobs.p.low.eq(edge.p.low),
                edge.ready.eq(jobs.ready),
            ]
            m.d.sync += [merging.eq(~(moves(edge) & edge.p.last)), event.payload.eq(edge.p.summary)]
        with m.Else():
            m.d.comb += [jobs.valid.eq(labeller.forest.jobs.valid), jobs.payload.eq(labeller.forest.jobs.payload)]
            with m.If(moves(event)):
                m.d.sync += [event.valid.eq(0), merging.eq(1)]
            with m.Elif(forest.idle):
                m.d.sync += event.valid.eq(1)
        # The next event's first edge takes a cycle to reach the memories, so the clear can take one as well.
        m.d.sync += forest.clear.eq(moves(event))

        pair = data.StructLayout({"high": plan.index_bits, "low": plan.index_bits})
        kept = stream.Signature(pair, always_ready=True).create(path=("kept",))
        m.d.comb += [kept.valid.eq(merging & moves(jobs)), kept.p.high.eq(edge.p.high), kept.p.low.eq(edge.p.low)]
        self.probes = {"kept": kept, "merge_steps": forest.steps, "labelling": event}
        return m
