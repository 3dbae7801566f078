"""RAMs and ROMs. Every read is registered: the word comes one cycle after its address."""

from collections.abc import Sequence

from amaranth import ClockSignal, Const, Instance, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format

#: A ROM that one LUT a bit cannot hold goes into block RAM: as logic it would be several LUTs deep.
LUT_WORDS = 64
#: One with a whole cycle to itself may be two such halves, which is far less of a device than a block RAM is.
FOLDED_LUT_WORDS = 2 * LUT_WORDS


def shape_of(values: Format) -> Shape:
    return Shape(values.width, values.signed)


class Ram(wiring.Component):
    """`depth` words with one write port and one read port, and junk at power-up.

    `read_data` follows `read_address` by one cycle and holds while `read_enable` is low. Reading the address that
    is being written gives junk. Synthesis puts every deep RAM in UltraRAM unless `block` asks for block RAM.
    """

    def __init__(self, shape: ShapeLike, depth: int, *, block: bool = False) -> None:
        if depth < 1:
            raise ValueError(f"A RAM needs at least one word, not {depth}")
        self.depth, self.block = depth, block
        address = range(max(depth, 2))
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(address),
                "write_data": In(shape),
                "read_enable": In(1, init=1),
                "read_address": In(address),
                "read_data": Out(shape),
            }
        )

    def elaborate(self, platform: None) -> Instance:
        return Instance(
            "trigforge_ram",
            p_WIDTH=len(Value.cast(self.read_data)),
            p_DEPTH=max(self.depth, 2),
            p_ADDRESS_BITS=len(self.read_address),
            p_STYLE="block" if self.block else "auto",
            i_clk=ClockSignal(),
            i_write_enable=self.write_enable,
            i_write_address=self.write_address,
            i_write_data=self.write_data,
            i_read_enable=self.read_enable,
            i_read_address=self.read_address,
            o_read_data=self.read_data,
        )


def read_rom(
    m: Module, name: str, address: Value, rows: Sequence[Sequence[int]], lut_words: int = LUT_WORDS
) -> list[Value]:
    """The columns of `rows[address]`, one cycle later.

    Each column is as wide as its own values need, and one that never changes is a constant that takes no storage.
    """
    columns = [[int(value) for value in column] for column in zip(*rows, strict=True)]
    formats = [Format(min(column), max(column)) for column in columns]
    words, offsets, width = [0] * len(rows), [], 0
    for column, values in zip(columns, formats, strict=True):
        offsets.append(width)
        if values.lo != values.hi:
            mask = (1 << values.width) - 1
            words = [so_far | (value & mask) << width for so_far, value in zip(words, column, strict=True)]
            width += values.width

    def bank(label: str, some: list[int], at: Value) -> Value:
        style = {"rom_style": "block"} if len(some) > LUT_WORDS else {}
        m.submodules[label] = rom = memory.Memory(shape=width, depth=len(some), init=some, attrs=style)
        port = rom.read_port()
        m.d.comb += port.addr.eq(at)
        return port.data

    if width and LUT_WORDS < len(words) <= lut_words:
        # As one piece of logic, Yosys makes it up to seven LUTs deep.
        low = LUT_WORDS.bit_length() - 1
        upper = Signal(name=f"{name}_upper", reset_less=True)
        word: Value = Signal(width, name=f"{name}_word")
        halves = words[:LUT_WORDS], [*words[LUT_WORDS:], *words[len(words) - LUT_WORDS : LUT_WORDS]]
        first, second = (bank(f"{name}_half{index}", half, address[:low]) for index, half in enumerate(halves))
        m.d.sync += upper.eq(address[low])
        m.d.comb += word.eq(Mux(upper, second, first))
    elif width:
        word = bank(name, words, address)

    def field(offset: int, values: Format) -> Value:
        if values.lo == values.hi:
            return Const(values.lo)
        bits = word[offset : offset + values.width]
        return bits.as_signed() if values.signed else bits

    return [field(offset, values) for offset, values in zip(offsets, formats, strict=True)]
