"""The front of the walkthrough: labels and scored edges in, entries for the memories out."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.streams import Register, moves
from trigforge.hdl_gen.tracking.deep_ram import LATENCY
from trigforge.hdl_gen.tracking.walkthrough_plan import FAINT, STRONG, WEAK, WalkthroughPlan

#: The cycles after an event's last edge by which every memory has taken it in.
_SETTLING = LATENCY + 4


def entries(plan: WalkthroughPlan) -> wiring.Signature:
    """`entry` is a new node, which clears all that the memories hold of it, or a kept edge, or nothing."""
    return wiring.Signature({"is_node": Out(1), "is_edge": Out(1), "entry": Out(plan.entry)})


class Intake(wiring.Component):
    """Takes an event's labels and then its edges, at a beat a cycle. The labels also count the nodes.

    Once the memories are filled it offers `event`, and takes nothing more until that is taken. A flagged event has no
    nodes. Its entries are written like any others, since nothing will read them.
    """

    def __init__(self, plan: WalkthroughPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                **dict.fromkeys(("cut", "follow", "branch"), In(plan.spec.score_bits)),
                "labels": In(stream.Signature(plan.label_beat)),
                "edges": In(stream.Signature(plan.edge_beat)),
                "o": Out(entries(plan)),
                "event": Out(stream.Signature(plan.summary)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, spec = self.plan, self.plan.spec
        m.submodules.label_port = label_port = Register(plan.label_beat)
        m.submodules.edge_port = edge_port = Register(plan.edge_beat)
        wiring.connect(m, wiring.flipped(self.labels), label_port.i)
        wiring.connect(m, wiring.flipped(self.edges), edge_port.i)
        labels, edges, out = label_port.o, edge_port.o, self.o

        taking_labels = Signal(init=1)
        taking_edges = Signal()
        nodes = Signal(range(spec.capacity + 1))
        m.d.comb += [labels.ready.eq(taking_labels), edges.ready.eq(taking_edges)]
        with m.If(moves(labels) & labels.p.last):
            m.d.sync += [taking_labels.eq(0), taking_edges.eq(1)]
        with m.If(ending := moves(edges) & edges.p.last):
            m.d.sync += taking_edges.eq(0)

        fields = {"one": plan.node_bits, "other": plan.node_bits, "label": plan.node_bits, "score": spec.score_bits}
        beat = Signal(data.StructLayout(fields), reset_less=True)
        is_label = Signal()
        is_edge = Signal()
        new_node = moves(labels) & labels.p.used
        m.d.sync += [
            is_label.eq(new_node),
            is_edge.eq(moves(edges) & edges.p.used),
            beat.one.eq(Mux(taking_labels, nodes, edges.p.source)),
            beat.other.eq(Mux(taking_labels, nodes, edges.p.target)),
            beat.label.eq(labels.p.label),
            beat.score.eq(edges.p.score),
        ]
        rising = beat.one < beat.other
        named = Signal()
        m.d.sync += [
            out.is_node.eq(is_label),
            out.is_edge.eq(is_edge & (beat.score > self.cut) & (beat.one != beat.other)),
            named.eq(is_label | is_edge),
        ]
        entry = Signal(plan.entry, reset_less=True)
        m.d.comb += out.entry.eq(entry)
        m.d.sync += [
            entry.low.eq(Mux(rising, beat.one, beat.other)),
            entry.label.eq(beat.label),
            entry.edge.target.eq(Mux(rising, beat.other, beat.one)),
            entry.edge.score.eq(beat.score),
            entry.edge.grade.eq(Mux(beat.score > self.follow, Mux(beat.score > self.branch, STRONG, WEAK), FAINT)),
        ]

        # The highest index that the event names, whatever the score, with a bit above it to say that there is one.
        index = delayed(m, "index", Cat(Mux(out.is_node, entry.label, entry.edge.target), 1), 1)
        highest = Signal(plan.node_bits + 1)
        kept = Signal(range(spec.edge_capacity + 1))
        over = Signal()
        too_many = Signal()
        with m.If(delayed(m, "naming", named, 1, reset=True) & (index > highest)):
            m.d.sync += highest.eq(index)
        with m.If(new_node):
            m.d.sync += [nodes.eq(nodes + 1), over.eq(over | (nodes == spec.capacity))]
        with m.If(out.is_edge):
            m.d.sync += [kept.eq(kept + 1), too_many.eq(too_many | (kept == spec.edge_capacity))]
        bad = delayed(m, "bad", highest[-1] & (highest[:-1] >= nodes), 1)

        with m.If(delayed(m, "settling", ending, _SETTLING, reset=True)):
            m.d.sync += [
                self.event.valid.eq(1),
                self.event.p.nodes.eq(Mux(over | bad | too_many, 0, nodes)),
                self.event.p.status.eq(Cat(over, bad & ~over, too_many & ~bad & ~over)),
            ]
        with m.If(moves(self.event)):
            m.d.sync += [self.event.valid.eq(0), taking_labels.eq(1)]
            m.d.sync += [signal.eq(0) for signal in (nodes, highest, kept, over, too_many)]
        return m
