"""Counts of UltraScale+ resources, and estimates of what Yosys makes of the shared parts."""

from dataclasses import astuple, dataclass, fields
from math import ceil, log


@dataclass(frozen=True)
class Resources:
    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram36: float = 0
    uram: int = 0
    #: Products of two variables, however they are mapped.
    multipliers: int = 0

    def __add__(self, other: Resources) -> Resources:
        return Resources(*(getattr(self, key) + getattr(other, key) for key in RESOURCES))

    def __mul__(self, copies: float) -> Resources:
        lut, ff, dsp, bram36, uram, multipliers = (count * copies for count in astuple(self))
        return Resources(round(lut), round(ff), round(dsp), bram36, round(uram), round(multipliers))

    @property
    def area(self) -> float:
        """All of it in LUTs, at the rates at which an Alveo U280 has each kind."""
        return self.lut + self.ff / 2 + 144 * self.dsp + 647 * self.bram36 + 1358 * self.uram


RESOURCES = tuple(field.name for field in fields(Resources))

#: Yosys leaves a product of fewer bits to LUTs.
_LEAST_DSP_BITS = 9
#: The words and bits of each shape of an 18 kbit block RAM.
_BRAM18_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
#: What Yosys takes a LUT of RAM, an 18 kbit block and an UltraRAM to cost when it chooses between them.
_LUT_RAM_PRICE, _BRAM18_PRICE, _URAM_PRICE = 2, 129, 1024


def multiplier(a_bits: int, b_bits: int) -> Resources:
    """A product that fits one DSP."""
    if a_bits + b_bits < _LEAST_DSP_BITS or min(a_bits, b_bits) < 2:
        return Resources(lut=a_bits * b_bits, multipliers=1)
    return Resources(dsp=1, multipliers=1)


def mux_levels(choices: int) -> int:
    """A LUT chooses one of four."""
    return ceil(log(choices, 4) - 1e-9)


def mux(width: int, choices: int) -> Resources:
    return Resources(lut=width * ceil((choices - 1) / 3))


def delay_line(width: int, cycles: int) -> Resources:
    """Three or more registers in a row become a LUT."""
    return Resources(ff=width * cycles) if cycles < 3 else Resources(lut=width * ceil(cycles / 32))


def counter(period: int) -> Resources:
    bits = (period - 1).bit_length()
    return Resources(lut=bits + 2 * bool(bits), ff=bits)


def _blocks(width: int, depth: int) -> Resources:
    halves, banks = min(
        (ceil(depth / words) * ceil(width / bits), ceil(depth / words)) for words, bits in _BRAM18_SHAPES
    )
    return Resources(bram36=halves / 2) + mux(width, banks)


def ram(width: int, depth: int, *, block: bool = False) -> Resources:
    """A `Ram` of memories.py."""
    blocks = _blocks(width, depth)
    if block:
        return blocks
    banks = ceil(depth / 64)
    filled = width / (14 if depth <= 32 else 7)
    cells = 8 * banks * ceil(filled)
    # Yosys charges for the share of a cell that is used, and for the choice between banks.
    price = _LUT_RAM_PRICE * 8 * banks * filled + width * (banks - 1) / 2
    # An UltraRAM is 4,096 rows of eight 9-bit bytes, and words may share a row.
    urams = ceil(ceil(depth / 4096) * ceil(width / 9) / 8)
    choices = (
        (price, Resources(lut=cells, ff=width) + mux(width, banks)),
        (_BRAM18_PRICE * 2 * blocks.bram36, blocks),
        (_URAM_PRICE * urams, Resources(uram=urams) + mux(width, ceil(depth / 4096))),
    )
    return min(choices, key=lambda choice: choice[0])[1]


def rom(width: int, depth: int, lut_words: int) -> Resources:
    """What `read_rom` of memories.py makes of `width` bits that vary."""
    if depth > lut_words:
        return _blocks(width, depth)
    # Equal columns are made once, and a few words can be filled in only so many ways.
    columns = min(width, 2 ** min(depth, 16) - 2)
    return Resources(lut=columns, ff=columns) * ceil(depth / 64) + mux(columns, ceil(depth / 64))


def fifo(width: int, depth: int) -> Resources:
    """A `Fifo` of streams.py."""
    if depth < 2:
        return (Resources(ff=width) + counter(2)) * depth
    return ram(width, depth) + Resources(lut=width + 6, ff=width + 3) + counter(depth) * 3
