"""A list for each of many keys, in two deep RAMs."""

from amaranth import Module, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.deep_ram import DeepRam, beside_read, deep_ram, index_bits


def list_cell(item: ShapeLike, spill: int) -> data.StructLayout:
    """An item, and if there is `more` of the list, the `link` to it."""
    return data.StructLayout({"item": item, "more": 1, "link": index_bits(spill)})


class LinkedLists(wiring.Component):
    """A list for each of `keys`, newest item first. Both reads take `LATENCY` cycles, at II 1.

    `first` is the cell of `key`, and `later` that of `link`. On the cycle when a key's `first` appears, `put` makes
    `item` the head of its list, which with `keep` is followed by what the list held. So a list of one item costs no
    second read, and the first `put` to a key, without `keep`, is all the clearing that it needs.

    Each `keep` takes one of `spill` cells, until `restart` frees them all. With none left it loses the list's older
    items and sets `overflowed`. A cell can be read as soon as a `first` has shown its link.
    """

    def __init__(self, item: ShapeLike, keys: int, spill: int) -> None:
        self.keys, self.spill, self.cell = keys, spill, list_cell(item, spill)
        super().__init__(
            {
                "key": In(index_bits(keys)),
                "first": Out(self.cell),
                "link": In(index_bits(spill)),
                "later": Out(self.cell),
                "put": In(1),
                "item": In(item),
                "keep": In(1),
                "restart": In(1),
                "overflowed": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.heads = heads = DeepRam(self.cell, self.keys, forward=True)
        m.submodules.tails = tails = DeepRam(self.cell, self.spill)
        free = Signal.like(self.link, name="free")
        full = Signal()
        spilling = self.put & self.keep
        m.d.comb += [
            heads.read_address.eq(self.key),
            self.first.eq(heads.read_data),
            heads.write_enable.eq(self.put),
            heads.write_address.eq(beside_read(m, "key", self.key)),
            heads.write_data.item.eq(self.item),
            heads.write_data.more.eq(self.keep & ~full),
            heads.write_data.link.eq(free),
            tails.read_address.eq(self.link),
            self.later.eq(tails.read_data),
            tails.write_enable.eq(spilling & ~full),
            tails.write_address.eq(free),
            tails.write_data.eq(self.first),
        ]
        with m.If(self.restart):
            m.d.sync += [free.eq(0), full.eq(0), self.overflowed.eq(0)]
        with m.Elif(spilling):
            m.d.sync += [free.eq(free + 1), full.eq(full | (free == self.spill - 1)), self.overflowed.eq(full)]
        return m


def linked_lists(item: int, keys: int, spill: int) -> Resources:
    """An estimate of `LinkedLists` with items of that many bits."""
    width, bits = list_cell(item, spill).size, index_bits(keys) + index_bits(spill)
    return deep_ram(width, keys, forward=True) + deep_ram(width, spill) + Resources(lut=bits, ff=bits)
