"""The edge filter: a gather, one MLP and a cut. Its plan and its circuit."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.edge_filter import EdgeFilterSpec
from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.resources import Resources, counter, delay_line, fifo
from trigforge.hdl_gen.streams import Outlet, Register, moves
from trigforge.hdl_gen.tracking.gather import Intake, Marks, gather, masked, outside, pace, run_mlp
from trigforge.hdl_gen.tracking.gather_plan import STATUS_BITS
from trigforge.hdl_gen.tracking.interaction_plan import GraphPlan


class EdgeFilterPlan(GraphPlan[EdgeFilterSpec]):
    @property
    def settings(self) -> dict[str, Setting]:
        return {"threshold": Setting(self.spec.scores.width + 1, about="The lowest score that passes. 0 passes all.")}

    @property
    def edge_beat(self) -> data.StructLayout:
        return self.nodes.beat(**self.nodes.ends)

    @property
    def passed_beat(self) -> data.StructLayout:
        scores = data.ArrayLayout(self.spec.scores.width, self.lanes)
        return self.nodes.beat(**self.nodes.ends, score=scores, status=STATUS_BITS)

    @property
    def scoring(self) -> int:
        """The cycles from addressing an edge's nodes to having its score."""
        return self.features.latency + self.mlps["model"].latency

    @property
    def latency(self) -> int:
        """From taking a beat of edges to offering those that pass."""
        return self.scoring + 5

    @property
    def outlet(self) -> int:
        return self.latency // self.ii + 2

    def phases(self, nodes: int, edges: int) -> dict[str, int]:
        return {"load": self.nodes.beats(nodes), "scores": self.nodes.beats(edges) * self.ii + self.latency}

    @property
    def resources(self) -> Resources:
        ends, beat = 2 * self.nodes.index_bits, self.passed_beat.size
        lane = self.mlps["model"].resources + self.features.resources * 2 + delay_line(ends, self.scoring + 1)
        lane += Resources(lut=ends * (2 + 2 * self.spec.outward), ff=ends)
        leaving = fifo(beat, self.outlet) + Resources(lut=2 * beat, ff=2 * beat)
        control = counter(self.nodes.rows) * 4 + Resources(lut=70, ff=40 + self.latency)
        return lane * self.lanes + Resources(ff=self.node_beat.size + self.edge_beat.size) + leaving + control


class EdgeFilterCircuit(wiring.Component):
    """Puts out, in order and each in its own lane, the edges whose score reaches the register `threshold`.

    It takes an event's nodes at a beat a cycle, and then its edges at a beat every `plan.ii` cycles. There is no limit
    on those. A beat of which no edge passes is left out, unless it is the last, which alone has the event's status.
    An edge that names a node past the last is dropped and flagged, as are all the edges of an event over capacity.
    """

    def __init__(self, plan: EdgeFilterPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "control": In(AxiLite()),
                "nodes": In(stream.Signature(plan.node_beat)),
                "edges": In(stream.Signature(plan.edge_beat)),
                "passed": Out(stream.Signature(plan.passed_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, lanes = self.plan, self.plan.lanes
        judged_beat = data.StructLayout({"beat": plan.passed_beat, "wanted": 1})
        m.submodules.registers = registers = Registers(plan.settings)
        m.submodules.node_intake = nodes = Intake(plan.node_beat, plan.nodes, first=True)
        m.submodules.edge_intake = edges = Intake(plan.edge_beat, None)
        m.submodules.outlet = outlet = Outlet(judged_beat, plan.outlet)
        m.submodules.head = head = Register(judged_beat)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.nodes), nodes.i)
        wiring.connect(m, wiring.flipped(self.edges), edges.i)
        wiring.connect(m, outlet.o, head.i)

        beat = edges.beat
        pairs = list(zip(beat.source, beat.target, strict=True))
        if plan.spec.outward:
            pairs = [(Mux(s > r, r, s), Mux(s > r, s, r)) for s, r in pairs]
        source, target = map(Cat, zip(*pairs, strict=True))
        issued = Marks(edges.valid, source=source, target=target, used=beat.used, last=beat.last).after(m, "issued", 1)
        m.d.comb += [
            nodes.open.eq(issued.ends),
            edges.open.eq(nodes.valid & nodes.beat.last),
            edges.room.eq(outlet.room & pace(m, plan.ii, moves(edges.i))),
            outlet.reserve.eq(moves(edges.i)),
        ]
        write, stores = (nodes.valid, nodes.row, nodes.beat.x), [plan.features] * lanes
        x = [
            [store.word for store in gather(m, f"{end}_x", stores, issued.lanes(end, lanes), *write)]
            for end in ("target", "source")
        ]
        fetched = delayed(m, "fetched", issued.valid, plan.features.latency, reset=True)
        scores = run_mlp(m, "model", plan.mlps["model"], fetched, *x)

        strays, bad_before = outside(m, plan.nodes, nodes, beat), Signal()
        bad = bad_before | strays.any()
        with m.If(issued.valid):
            m.d.sync += bad_before.eq(bad & ~issued.last)
        sound = {
            "used": Mux(nodes.over, 0, issued.used & ~strays),
            "status": Mux(issued.last, Cat(nodes.over, bad & ~nodes.over), 0),
        }
        scored = Marks(issued.valid, **issued.fields | sound).after(m, "scored", plan.scoring)
        passing = {"used": scored.used & Cat(score >= registers.values.threshold for score in scores)}
        judged = Marks(scored.valid, score=Cat(scores), **scored.fields | passing).after(m, "judged", 1)
        offer = outlet.i.p.beat
        m.d.comb += [outlet.i.valid.eq(judged.valid), outlet.i.p.wanted.eq(judged.used.any() | judged.last)]
        m.d.comb += [offer[name].eq(judged.fields[name]) for name in ("used", "status", "last")]
        m.d.comb += [
            offer[name].eq(masked(judged.lanes(name, lanes), judged.used)) for name in (*plan.nodes.ends, "score")
        ]
        m.d.comb += [
            self.passed.valid.eq(head.o.valid & head.o.p.wanted),
            self.passed.payload.eq(head.o.p.beat),
            head.o.ready.eq(self.passed.ready | ~head.o.p.wanted),
        ]
        return m
