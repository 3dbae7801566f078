"""The walkthrough kernel: an intake, the graph's memories, a scan for starts and a walker."""

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import AxiLite, Registers
from trigforge.hdl_gen.tracking.walkthrough_graph import Starts, Successors
from trigforge.hdl_gen.tracking.walkthrough_intake import Intake
from trigforge.hdl_gen.tracking.walkthrough_plan import WalkthroughPlan
from trigforge.hdl_gen.tracking.walkthrough_walker import Walker


class TrackBuilder(wiring.Component):
    """Builds the tracks of `WalkthroughSpec` from an event's component labels and scored edges.

    It takes the labels, one for each node in order, and then the edges, at a beat a cycle. It then walks, for a time
    that depends on the data and that `WalkthroughPlan.bound` limits. A label clears its node's words in each memory,
    so nothing is swept, after an event or after reset.

    Degrees and components have no limit. An event with too many nodes or kept edges, or with an index that is not
    below its count of labels, is drained and answered by just a closing beat with a status. A path that is too long
    ends the event's tracks with a status. The next event is unharmed.
    """

    def __init__(self, plan: WalkthroughPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "control": In(AxiLite()),
                "labels": In(stream.Signature(plan.label_beat)),
                "edges": In(stream.Signature(plan.edge_beat)),
                "tracks": Out(stream.Signature(plan.track_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan = self.plan
        m.submodules.registers = registers = Registers(plan.settings)
        m.submodules.intake = intake = Intake(plan)
        m.submodules.successors = successors = Successors(plan)
        m.submodules.starts = starts = Starts(plan)
        m.submodules.walker = walker = Walker(plan)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.labels), intake.labels)
        wiring.connect(m, wiring.flipped(self.edges), intake.edges)
        wiring.connect(m, intake.o, successors.i, starts.i, walker.i)
        wiring.connect(m, starts.o, walker.starts)
        wiring.connect(m, walker.graph, successors.reads)
        wiring.connect(m, walker.taken, starts.taken)
        wiring.connect(m, walker.o, wiring.flipped(self.tracks))
        m.d.comb += [getattr(intake, name).eq(registers.values[name]) for name in ("cut", "follow", "branch")]
        m.d.comb += [
            walker.min_hits.eq(registers.values.min_hits),
            starts.before.eq(successors.before),
            starts.loaded.eq(intake.event.valid),
            starts.event.eq(intake.event.payload),
            intake.event.ready.eq(walker.done),
        ]

        self.probes = {}
        for name in ("searching", "taking"):
            self.probes[name] = probe = stream.Signature(data.StructLayout({}), always_ready=True).create(path=(name,))
            m.d.comb += probe.valid.eq(getattr(walker, name))
        return m
