"""The two memories of the union-find: which nodes have a parent, and who that parent is."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan

#: The cycles from a node to what either memory says about it.
READ_LATENCY = 3


class LinkedBits(wiring.Component):
    """A bit for each node, with test-and-set at II 1, that `clear` or a reset empties in one cycle.

    `linked` is the bit of `node`, and `group` the bits of its whole group, as they were before `set` set it. Both
    come `READ_LATENCY` cycles later.

    The bits lie in RAM words, about as many as each is wide, and a flip-flop says whether a word is in use. A word
    that is not reads as zeros, so neither the last event's bits nor the junk of power-up is ever swept away.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "node": In(plan.index_bits),
                "set": In(1),
                "clear": In(1),
                "linked": Out(1),
                "group": Out(plan.label_lanes),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan = self.plan
        place_bits = max(plan.index_bits // 2, plan.lane_bits)
        width = 1 << place_bits
        m.submodules.words = words = Ram(width, -(-plan.spec.capacity // width))

        address, in_use = self.node[place_bits:], Signal(words.depth)
        fetching, setting = Signal.like(self.node, name="fetching", reset_less=True), Signal()
        # One flag out of hundreds is too deep a choice for a cycle, so it is narrowed to a few first.
        near_bits = min(len(address), 3)
        near_in_use, just_written = Signal(1 << near_bits, reset_less=True), Signal(reset_less=True)
        was_in_use = near_in_use.bit_select(words.write_address[:near_bits], 1)
        m.d.comb += words.read_address.eq(address)
        m.d.sync += [
            fetching.eq(self.node),
            setting.eq(self.set),
            near_in_use.eq(in_use.word_select(address[near_bits:], len(near_in_use))),
            just_written.eq(setting & (address == words.write_address)),
            in_use.eq(Mux(self.clear, 0, in_use | (self.set << address))),
        ]

        before, after = Signal(width, reset_less=True), Signal(width, reset_less=True)
        place = Signal(place_bits, reset_less=True)
        word = Mux(just_written, after, Mux(was_in_use, words.read_data, 0))
        m.d.comb += [
            words.write_enable.eq(setting),
            words.write_address.eq(fetching[place_bits:]),
            words.write_data.eq(word | (1 << fetching[:place_bits])),
        ]
        m.d.sync += [before.eq(word), after.eq(words.write_data), place.eq(fetching)]

        group = before.word_select(place[plan.lane_bits :], plan.label_lanes)
        m.d.sync += [self.group.eq(group), self.linked.eq(group.bit_select(place[: plan.lane_bits], 1))]
        return m


class Parents(wiring.Component):
    """A parent for each node, read at II 1. That of a node that was never written is junk.

    `parent` follows `node` by `READ_LATENCY` cycles, and takes in every write up to the cycle before it appears. So
    reading a word and writing it on that cycle is atomic.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.capacity = plan.spec.capacity
        node = plan.index_bits
        super().__init__(
            {"node": In(node), "parent": Out(node), "write": In(1), "write_node": In(node), "write_parent": In(node)}
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(len(self.parent), self.capacity)
        m.d.comb += [
            ram.read_address.eq(self.node),
            ram.write_enable.eq(self.write),
            ram.write_address.eq(self.write_node),
            ram.write_data.eq(self.write_parent),
        ]
        # A large RAM's own output multiplexers fill a cycle, so writes overtake the read on a path beside it.
        names = ("fetching", "fetched", "stored", "newer", "newest")
        fetching, fetched, stored, newer, newest = (Signal.like(self.node, name=n, reset_less=True) for n in names)
        missed_one, missed_any = Signal(reset_less=True), Signal(reset_less=True)
        hits = [self.write & (self.write_node == node) for node in (self.node, fetching, fetched)]
        m.d.sync += [
            fetching.eq(self.node),
            missed_one.eq(hits[0]),
            newer.eq(self.write_parent),
            fetched.eq(fetching),
            stored.eq(ram.read_data),
            missed_any.eq(missed_one | hits[1]),
            newest.eq(Mux(hits[1], self.write_parent, newer)),
            self.parent.eq(Mux(hits[2], self.write_parent, Mux(missed_any, newest, stored))),
        ]
        return m
