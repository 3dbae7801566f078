"""The two memories of the union-find: which nodes have a parent, and who that parent is."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan

#: The cycles from a node to what each memory says about it.
BITS_LATENCY, PARENT_LATENCY = 3, 4
#: The address bits of a bank of parents: eight of the deepest RAM blocks, between which a cycle can choose.
BANK_BITS = 15
#: The RAM's own cycle, and one for that choice.
_BANK_LATENCY = 2


def _one_hot(index: Value, enable: Value | int = 1) -> Value:
    """`enable << index` as rows and columns, which maps to fewer levels of logic than a shifter."""
    half = len(index) // 2
    columns = Cat(index[:half] == column for column in range(1 << half))
    return Cat(Mux(enable & (index[half:] == row), columns, 0) for row in range(1 << len(index) - half))


class LinkedBits(wiring.Component):
    """A bit for each node, with test-and-set at II 1, that `clear` or a reset empties in one cycle.

    `linked` is the bit of `node`, and `group` the bits of its whole group, as they were before `set` set it. Both
    come `BITS_LATENCY` cycles later.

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

        address = self.node[place_bits:]
        in_use = Signal(words.depth)
        fetching = Signal.like(self.node, name="fetching", reset_less=True)
        setting = Signal()
        # One flag out of hundreds is too deep a choice for a cycle, so it is narrowed to a few first.
        near_bits = min(len(address), 3)
        near_in_use = Signal(1 << near_bits, reset_less=True)
        just_written = Signal(reset_less=True)
        was_in_use = near_in_use.bit_select(words.write_address[:near_bits], 1)
        m.d.comb += words.read_address.eq(address)
        m.d.sync += [
            fetching.eq(self.node),
            setting.eq(self.set),
            near_in_use.eq(in_use.word_select(address[near_bits:], len(near_in_use))),
            just_written.eq(setting & (address == words.write_address)),
            in_use.eq(Mux(self.clear, 0, in_use | _one_hot(words.write_address, setting))),
        ]

        before = Signal(width, reset_less=True)
        after = Signal(width, reset_less=True)
        place = Signal(place_bits, reset_less=True)
        word = Mux(just_written, after, Mux(was_in_use, words.read_data, 0))
        m.d.comb += [
            words.write_enable.eq(setting),
            words.write_address.eq(fetching[place_bits:]),
            words.write_data.eq(word | _one_hot(fetching[:place_bits])),
        ]
        m.d.sync += [before.eq(word), after.eq(words.write_data), place.eq(fetching)]

        lane = Signal(plan.lane_bits, reset_less=True)
        m.d.sync += [self.group.eq(before.word_select(place[plan.lane_bits :], plan.label_lanes)), lane.eq(place)]
        m.d.comb += self.linked.eq(self.group.bit_select(lane, 1))
        return m


class Parents(wiring.Component):
    """A parent for each node, read at II 1. That of a node that was never written is junk.

    `parent` follows `node` by `PARENT_LATENCY` cycles, and takes in every write up to the cycle before it appears. So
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
        words = []
        for bank, first in enumerate(range(0, self.capacity, 1 << BANK_BITS)):
            m.submodules[f"bank{bank}"] = ram = Ram(len(self.parent), min(self.capacity - first, 1 << BANK_BITS))
            m.d.comb += [
                ram.read_address.eq(self.node),
                ram.write_enable.eq(self.write & (self.write_node[BANK_BITS:] == bank)),
                ram.write_address.eq(self.write_node),
                ram.write_data.eq(self.write_parent),
            ]
            words.append(Signal.like(self.parent, name=f"word{bank}", reset_less=True))
            m.d.sync += words[-1].eq(ram.read_data)

        # A read meets one write in each stage. What it has missed follows it beside the RAM, and the latest wins.
        node, missed, newest = self.node, Const(0), self.write_parent
        for stage in range(1, PARENT_LATENCY + 1):
            hit = self.write & (self.write_node == node)
            if stage == _BANK_LATENCY + 1:
                missed, newest = Const(1), Mux(missed, newest, Array(words)[node[BANK_BITS:]])
            following = (node, missed | hit, Mux(hit, self.write_parent, newest))
            node, missed, newest = (
                Signal(len(value), name=f"{name}{stage}", reset_less=True)
                for name, value in zip(("node", "missed", "newest"), following, strict=True)
            )
            m.d.sync += Cat(node, missed, newest).eq(Cat(following))
        m.d.comb += self.parent.eq(newest)
        return m
