"""The walk itself: a depth-first search for the longest path from each start, which then takes its hits."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.walkthrough import Status
from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import Register
from trigforge.hdl_gen.tracking.deep_ram import DeepRam, beside_read
from trigforge.hdl_gen.tracking.walkthrough_graph import successor_reads
from trigforge.hdl_gen.tracking.walkthrough_intake import entries
from trigforge.hdl_gen.tracking.walkthrough_plan import FAINT, NONE, STRONG, WalkthroughPlan


def _beats(offer: data.View, best: data.View) -> Value:
    """The longer path, then the higher score, then the lower index. One comparator for all three would be too slow."""
    by_score = (offer.score > best.score) | (offer.score == best.score) & (offer.target < best.target)
    return (offer.length > best.length) | (offer.length == best.length) & by_score


class Walker(wiring.Component):
    """Finds the longest path from each unused start, marks its hits `taken`, and puts it out if it has `min_hits`.

    A node's longest path is worked out once in a walk and then read from its memo, so a walk looks at each edge that
    it can reach once. Everything about a node comes in one read, and the read of its first successor goes out before
    it is known to be needed. A hit on an unbranched path takes 8 cycles: 3 down, 2 back and 3 out. Any further edge
    takes 4, and so does choosing a weak one.

    After a path of more than `longest` hits, the event's other starts are dropped. `done` marks an event's end.
    """

    def __init__(self, plan: WalkthroughPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "min_hits": In(plan.length_bits),
                "i": In(entries(plan)),
                "starts": In(stream.Signature(plan.start)),
                "graph": Out(successor_reads(plan)),
                "taken": Out(stream.Signature(plan.node_bits, always_ready=True)),
                "o": Out(stream.Signature(plan.track_beat)),
                "done": Out(1),
                #: High on each cycle of searching, and on each of taking a path's hits.
                "searching": Out(1),
                "taking": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, spec, graph, taken = self.plan, self.plan.spec, self.graph, self.taken
        m.submodules.memos = memos = DeepRam(plan.memo, spec.capacity, forward=True)
        m.submodules.used = used = DeepRam(1, spec.capacity, forward=True)
        m.submodules.stack = stack = Ram(plan.frame, spec.longest)
        m.submodules.head = head = Register(plan.start)
        m.submodules.port = port = Register(plan.track_beat)
        wiring.connect(m, wiring.flipped(self.starts), head.i)
        wiring.connect(m, port.o, wiring.flipped(self.o))
        starts, out = head.o, port.i

        start = Signal(plan.start, reset_less=True)
        node = Signal(plan.node_bits, reset_less=True)
        edge, following = (Signal(plan.cell, name=name, reset_less=True) for name in ("edge", "following"))
        best, offer = (Signal(plan.choice, name=name, reset_less=True) for name in ("best", "offer"))
        left = Signal(plan.length_bits, reset_less=True)
        track = Signal.like(out.p.track, name="track")
        wanted, ends, waiting = (Signal(name=name, reset_less=True) for name in ("wanted", "ends", "waiting"))
        too_long = Signal()
        asking = Signal()
        arrived = beside_read(m, "asked", asking, reset=True)
        memo, first, frame = memos.read_data, graph.first, stack.read_data

        depth = Signal(range(spec.longest + 1))
        top = Signal.like(stack.read_address, name="top", reset_less=True)
        at_root = delayed(m, "at_root", depth == 0, 1)
        too_deep = delayed(m, "too_deep", depth == spec.longest, 1)
        m.d.comb += [
            memos.read_address.eq(graph.node),
            used.read_address.eq(graph.node),
            stack.read_address.eq(top),
            stack.write_address.eq(depth),
            stack.write_data.node.eq(node),
            stack.write_data.score.eq(edge.item.score),
            stack.write_data.following.eq(graph.later),
            stack.write_data.best.eq(best),
        ]
        with m.If(~edge.more):
            m.d.comb += stack.write_data.following.item.grade.eq(NONE)

        # A new node is unused, and its memo is that of a walk from itself, in which nothing asks for it.
        written = Signal(plan.node_bits, reset_less=True)
        m.d.comb += [address.eq(written) for address in (memos.write_address, used.write_address, taken.payload)]
        m.d.comb += used.write_data.eq(taken.valid)
        m.d.sync += [
            written.eq(Mux(self.i.is_node, self.i.entry.low, node)),
            memos.write_enable.eq(self.i.is_node),
            memos.write_data.start.eq(Mux(self.i.is_node, self.i.entry.low, start.node)),
            memos.write_data.length.eq(best.length + 1),
            memos.write_data.next.eq(best.target),
            used.write_enable.eq(self.i.is_node),
            taken.valid.eq(0),
            self.done.eq(0),
        ]

        def aim(cell: data.View) -> None:
            m.d.comb += [graph.node.eq(cell.item.target), graph.link.eq(cell.link)]

        def enter(successor: Value) -> None:
            m.d.comb += asking.eq(1)
            m.d.sync += [node.eq(successor), edge.eq(first), best.eq(0)]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += [starts.ready.eq(1), graph.node.eq(starts.p.node)]
                m.d.sync += [start.eq(starts.payload), depth.eq(0)]
                with m.If(starts.valid & starts.p.last):
                    m.next = "FINISH"
                with m.Elif(starts.valid & ~too_long):
                    m.d.comb += asking.eq(1)
                    m.next = "ROOT"
            with m.State("ROOT"):
                aim(first)
                with m.If(arrived & used.read_data):
                    m.next = "IDLE"
                with m.Elif(arrived):
                    enter(start.node)
                    m.next = "LOOK"
            with m.State("LOOK"):
                aim(first)
                strong = (edge.item.grade == STRONG) | start.unbranched
                leaf = (first.item.grade == NONE) | (first.item.grade == FAINT) & ~start.unbranched
                # The place above the top of the stack is free, so it is written whether or not the search goes down.
                m.d.comb += stack.write_enable.eq(arrived)
                m.d.sync += [
                    following.eq(stack.write_data.following),
                    offer.target.eq(edge.item.target),
                    offer.score.eq(Mux(used.read_data, 0, edge.item.score)),
                    offer.length.eq(Mux(used.read_data | ~strong, 0, Mux(leaf, 1, memo.length))),
                    offer.weak.eq(~used.read_data & ~strong),
                ]
                with m.If(arrived & strong & ~used.read_data & ~leaf & (memo.start != start.node)):
                    enter(edge.item.target)
                    m.d.sync += [depth.eq(depth + 1), top.eq(depth)]
                with m.Elif(arrived):
                    m.next = "WEIGH"
                with m.If(too_deep):
                    m.d.sync += too_long.eq(1)
                    m.next = "IDLE"
            with m.State("WEIGH"):
                aim(following)
                m.d.sync += edge.eq(following)
                with m.If(_beats(offer, best)):
                    m.d.sync += best.eq(offer)
                with m.If(following.item.grade != NONE):
                    m.d.comb += asking.eq(1)
                    m.next = "LOOK"
                with m.Else():
                    m.next = "CLOSE"
            with m.State("CLOSE"):
                m.d.comb += graph.node.eq(best.target)
                m.d.sync += [
                    edge.eq(0),
                    edge.item.eq(Cat(best.target, best.score)),
                    edge.item.grade.eq(STRONG),
                    following.eq(frame.following),
                    offer.eq(0),
                    offer.target.eq(node),
                    offer.score.eq(frame.score),
                    offer.length.eq(best.length + 1),
                    memos.write_enable.eq(~best.weak),
                ]
                with m.If(best.weak):
                    # No edge was strong, so the best of the others is looked at again as if it were.
                    m.d.comb += asking.eq(1)
                    m.next = "LOOK"
                with m.Elif(at_root):
                    m.next = "MEASURE"
                with m.Else():
                    m.d.sync += [node.eq(frame.node), best.eq(frame.best), depth.eq(top), top.eq(top - 1)]
                    m.next = "WEIGH"
                with m.If(best.length == spec.longest):
                    m.d.sync += too_long.eq(1)
                    m.next = "IDLE"
            with m.State("MEASURE"):
                m.d.sync += [left.eq(best.length), ends.eq(best.length == 0)]
                m.d.sync += [wanted.eq(offer.length >= self.min_hits), waiting.eq(1)]
                m.next = "TAKE"
            with m.State("TAKE"):
                hit = Mux(waiting, node, memo.next)
                m.d.comb += [graph.node.eq(hit), out.p.node.eq(hit), out.p.track.eq(track), out.p.end.eq(ends)]
                m.d.comb += out.p.used.eq(1)
                with m.If(waiting | arrived):
                    m.d.comb += out.valid.eq(wanted)
                    m.d.sync += [node.eq(hit), written.eq(hit), waiting.eq(~out.ready)]
                    with m.If(out.ready):
                        m.d.comb += asking.eq(~ends)
                        m.d.sync += [taken.valid.eq(1), used.write_enable.eq(1), left.eq(left - 1), ends.eq(left == 1)]
                        with m.If(ends):
                            m.d.sync += track.eq(track + wanted)
                            m.next = "IDLE"
            with m.State("FINISH"):
                m.d.comb += [out.valid.eq(1), out.p.last.eq(1)]
                m.d.comb += out.p.status.eq(start.status | Mux(too_long, int(Status.TOO_LONG), 0))
                with m.If(out.ready):
                    m.d.sync += [too_long.eq(0), track.eq(0), self.done.eq(1)]
                    m.next = "IDLE"
        m.d.comb += [
            self.searching.eq(Cat(map(fsm.ongoing, ("ROOT", "LOOK", "WEIGH", "CLOSE"))).any()),
            self.taking.eq(fsm.ongoing("MEASURE") | fsm.ongoing("TAKE")),
        ]
        return m
