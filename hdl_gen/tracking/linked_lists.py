"""A RAM of any depth with a fixed latency, and a list for each of many keys that is built on two of them."""

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import chosen, delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.resources import Resources, mux, ram
from trigforge.hdl_gen.tracking.union_find_memory import BANK_BITS

#: The cycles from an address to its word.
LATENCY = 3
#: A bank of up to this many words is held to block RAM. In LUTs, its read would add to the path of its address.
_SHALLOW = 512


def index_bits(count: int) -> int:
    return max(count - 1, 1).bit_length()


def _banks(depth: int) -> list[int]:
    return [min(depth - first, 1 << BANK_BITS) for first in range(0, depth, 1 << BANK_BITS)]


def beside_read(m: Module, name: str, value: Value, *, reset: bool = False) -> Value:
    """`value` as it was when the word that a `DeepRam` now gives was asked for."""
    return delayed(m, name, value, LATENCY, reset=reset)


class DeepRam(wiring.Component):
    """`read_data` is a register that follows `read_address` by `LATENCY` cycles. II 1, and junk at power-up.

    It takes in the writes that were made before the read. With `forward` it takes in all up to the cycle before it
    appears, so that reading a word and writing it on that cycle is atomic.
    """

    def __init__(self, shape: ShapeLike, depth: int, *, forward: bool = False) -> None:
        self.depth, self.forward = depth, forward
        address = index_bits(depth)
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(address),
                "write_data": In(shape),
                "read_address": In(address),
                "read_data": Out(shape),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        written, words = Value.cast(self.write_data), []
        for bank, depth in enumerate(_banks(self.depth)):
            m.submodules[f"bank{bank}"] = part = Ram(len(written), depth, block=depth <= _SHALLOW)
            m.d.comb += [
                part.read_address.eq(self.read_address),
                part.write_enable.eq(self.write_enable & (self.write_address[BANK_BITS:] == bank)),
                part.write_address.eq(self.write_address),
                part.write_data.eq(written),
            ]
            words.append(delayed(m, f"word{bank}_", part.read_data, 1))
        fetching = delayed(m, "fetching", self.read_address, 1)
        choosing = delayed(m, "choosing", fetching, 1)
        word = chosen(words, choosing[BANK_BITS:])

        if self.forward:
            # The write that met the read is compared a cycle late, so that no comparator follows `read_address`.
            wrote = delayed(m, "wrote", self.write_enable, 1)
            met = wrote & (delayed(m, "wrote_address", self.write_address, 1) == fetching)
            second, third = (self.write_enable & (self.write_address == address) for address in (fetching, choosing))
            newest = Mux(second, written, delayed(m, "wrote_data", written, 1))
            missed = delayed(m, "missed", met | second, 1)
            word = Mux(third, written, Mux(missed, delayed(m, "newest", newest, 1), word))
        m.d.comb += self.read_data.eq(delayed(m, "word", word, 1))
        return m


def deep_ram(width: int, depth: int, *, forward: bool = False) -> Resources:
    """An estimate of a `DeepRam`."""
    banks = [ram(width, words, block=words <= _SHALLOW) for words in _banks(depth)]
    bits = index_bits(depth)
    forwarding = Resources(lut=2 * width + 2 * bits, ff=2 * width + 3 * bits) * forward
    choice = mux(width, len(banks)) + Resources(lut=width * (len(banks) - 1) // 2, ff=width * (len(banks) + 1))
    return sum(banks, choice + forwarding)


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
