"""A RAM of any depth with a fixed latency."""

from amaranth import Module, Mux, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import chosen, delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.resources import Resources, mux, ram

#: The address bits of a bank: eight of the deepest RAM blocks, between which a cycle can choose.
BANK_BITS = 15
#: The cycles from an address to its word.
LATENCY = 3
#: A bank of up to this many words is held to block RAM. In LUTs, its read would add to the path of its address.
_SHALLOW = 512


def index_bits(count: int) -> int:
    return max(count - 1, 1).bit_length()


def bank_depths(depth: int) -> list[int]:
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
        for bank, depth in enumerate(bank_depths(self.depth)):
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
    banks = [ram(width, words, block=words <= _SHALLOW) for words in bank_depths(depth)]
    bits = index_bits(depth)
    forwarding = Resources(lut=2 * width + 2 * bits, ff=2 * width + 3 * bits) * forward
    choice = mux(width, len(banks)) + Resources(lut=width * (len(banks) - 1) // 2, ff=width * (len(banks) + 1))
    return sum(banks, choice + forwarding)
