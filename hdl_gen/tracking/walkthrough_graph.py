"""What the walkthrough keeps of a graph: each node's successors, and the nodes from which a path may start."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import Fifo, Outlet, moves
from trigforge.hdl_gen.tracking.deep_ram import DeepRam, beside_read
from trigforge.hdl_gen.tracking.linked_lists import LinkedLists
from trigforge.hdl_gen.tracking.walkthrough_intake import entries
from trigforge.hdl_gen.tracking.walkthrough_plan import FAINT, NONE, SCAN_DEPTH, START_DEPTH, WEAK, WalkthroughPlan


def successor_reads(plan: WalkthroughPlan) -> wiring.Signature:
    """The two reads of `LinkedLists`, as the reader sees them."""
    link = plan.cell["link"].shape
    return wiring.Signature(
        {"node": Out(plan.node_bits), "first": In(plan.cell), "link": Out(link), "later": In(plan.cell)}
    )


class Successors(wiring.Component):
    """Puts each edge on the list of its lower node, at II 1 in any order.

    A faint edge can matter only if it is its node's one successor, so it is kept only while it is alone. `before` is
    what the head of the list was, `LATENCY` cycles after the entry.
    """

    def __init__(self, plan: WalkthroughPlan) -> None:
        self.plan = plan
        super().__init__({"i": In(entries(plan)), "reads": In(successor_reads(plan)), "before": Out(plan.successor)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, reads = self.plan, self.reads
        m.submodules.lists = lists = LinkedLists(plan.successor, plan.spec.capacity, plan.spec.edge_capacity)
        is_node, is_edge = (beside_read(m, name, getattr(self.i, name), reset=True) for name in ("is_node", "is_edge"))
        edge, before = beside_read(m, "edge", self.i.entry.edge), lists.first.item
        m.d.comb += [
            lists.key.eq(Mux(self.i.is_node | self.i.is_edge, self.i.entry.low, reads.node)),
            lists.link.eq(reads.link),
            reads.first.eq(lists.first),
            reads.later.eq(lists.later),
            self.before.eq(before),
            lists.restart.eq(is_node),
            lists.put.eq(is_node | is_edge & ((edge.grade != FAINT) | (before.grade == NONE))),
            lists.keep.eq(is_edge & (before.grade >= WEAK)),
            lists.item.eq(edge),
        ]
        with m.If(is_node):
            m.d.comb += lists.item.grade.eq(NONE)
        return m


class Starts(wiring.Component):
    """Notes which components branch as the entries pass. For an `event` it then scans the nodes at one a cycle, and
    offers those that have an edge to follow.

    A node that is `taken` is no start. The scan runs ahead, so a few such nodes are offered all the same. The event
    is left for the walker to take.
    """

    def __init__(self, plan: WalkthroughPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "i": In(entries(plan)),
                "before": In(plan.successor),
                "taken": In(stream.Signature(plan.node_bits, always_ready=True)),
                "loaded": In(1),
                "event": In(plan.summary),
                "o": Out(stream.Signature(plan.start)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, capacity, before = self.plan, self.plan.spec.capacity, self.before
        # A node with no predecessor has itself there.
        origin = data.StructLayout({"label": plan.node_bits, "predecessor": plan.node_bits})
        m.submodules.origins = origins = DeepRam(origin, capacity, forward=True)
        m.submodules.branched = branched = DeepRam(1, capacity)
        m.submodules.leads = leads = DeepRam(data.StructLayout({"any": 1, "followed": 1}), capacity, forward=True)

        is_node, is_edge = (beside_read(m, name, getattr(self.i, name), reset=True) for name in ("is_node", "is_edge"))
        entry, known = beside_read(m, "entry", self.i.entry), origins.read_data
        low, high = entry.low, entry.edge.target
        forks = (before.grade != NONE) & (before.target != high)
        joins = (known.predecessor != high) & (known.predecessor != low)
        m.d.comb += [
            origins.write_enable.eq(is_node | is_edge),
            origins.write_address.eq(high),
            origins.write_data.label.eq(Mux(is_node, entry.label, known.label)),
            origins.write_data.predecessor.eq(low),
        ]
        m.d.sync += [
            branched.write_enable.eq(is_node | is_edge & (forks | joins)),
            branched.write_address.eq(Mux(is_node, low, known.label)),
            branched.write_data.eq(is_edge),
            leads.write_enable.eq(is_node | is_edge | self.taken.valid),
            leads.write_address.eq(Mux(self.taken.valid, self.taken.payload, low)),
            leads.write_data.eq(Cat(is_edge, is_edge & ((entry.edge.grade >= WEAK) | (before.grade >= WEAK)))),
        ]

        m.submodules.scanned = scanned = Outlet(data.StructLayout({"start": plan.start, "wanted": 1}), SCAN_DEPTH)
        m.submodules.queue = queue = Fifo(plan.start, START_DEPTH)
        node = Signal.like(self.event.nodes, name="node")
        finished = Signal()
        closing = node == self.event.nodes
        m.d.comb += scanned.reserve.eq(self.loaded & ~finished & scanned.room)
        with m.If(~self.loaded):
            m.d.sync += [node.eq(0), finished.eq(0)]
        with m.Elif(scanned.reserve):
            m.d.sync += [node.eq(node + 1), finished.eq(closing)]
        labelled = beside_read(m, "labelled", node)
        valid = beside_read(m, "scanning", beside_read(m, "labelling", scanned.reserve, reset=True), reset=True)
        last = beside_read(m, "last", beside_read(m, "closing", closing))
        found, lead = scanned.i.p, leads.read_data
        m.d.comb += [
            origins.read_address.eq(Mux(self.i.is_edge, self.i.entry.edge.target, node)),
            branched.read_address.eq(known.label),
            leads.read_address.eq(labelled),
            scanned.i.valid.eq(valid),
            found.start.node.eq(beside_read(m, "found", labelled)),
            found.start.unbranched.eq(~last & ~branched.read_data),
            found.start.status.eq(self.event.status),
            found.start.last.eq(last),
            found.wanted.eq(last | lead.followed | lead.any & ~branched.read_data),
            scanned.o.ready.eq(queue.i.ready),
            queue.i.valid.eq(moves(scanned.o) & scanned.o.p.wanted),
            queue.i.payload.eq(scanned.o.p.start),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m
