"""The union-find's memory of which nodes have a parent."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan

#: The cycles from a node to its bit.
BITS_LATENCY = 3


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
