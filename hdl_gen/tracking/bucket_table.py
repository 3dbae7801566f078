"""A RAM that can change one word on every cycle, whatever the addresses."""

from amaranth import Module, Mux, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.memories import Ram

#: The cycles from an address to its word.
TABLE_DELAY = 2


class Table(wiring.Component):
    """`word` is the word at `address` after all earlier changes. Latency `TABLE_DELAY`, II 1.

    If `change` came with the address, the word is replaced by the value that `changed` has beside `word`.
    """

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self.depth = depth
        super().__init__({"address": In(range(depth)), "change": In(1), "word": Out(shape), "changed": In(shape)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self.word.shape(), self.depth, block=True)
        m.d.comb += ram.read_address.eq(self.address)
        word = delayed(m, "fetched", ram.read_data, 1)

        # The RAM misses the three changes before a read: two are not written yet, and the third collides with it.
        reading = address = delayed(m, "reading", self.address, 1)
        change, value, recent = delayed(m, "changing", self.change, 1, reset=True), self.changed, []
        for age in range(1, 4):
            address = delayed(m, f"address_age{age}_", address, 1)
            change = delayed(m, f"change_age{age}_", change, 1, reset=True)
            value = delayed(m, f"value_age{age}_", value, 1)
            same = Signal(name=f"same_age{age}", reset_less=True)
            m.d.sync += same.eq(change & (address == reading))
            recent.append((same, value))
            if age == 2:
                m.d.comb += [ram.write_enable.eq(change), ram.write_address.eq(address)]
        m.d.comb += ram.write_data.eq(recent[0][1])
        for same, value in reversed(recent):
            word = Mux(same, value, word)
        m.d.comb += self.word.eq(word)
        return m
