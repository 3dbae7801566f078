"""Weights that are written over AXI4-Lite, with a set for each channel.

Each write to `word` shifts one word into a staging chain, and a write to `commit` copies the whole chain into the set
of the channel that it names. So no address is decoded for each weight, and a channel never has half of a new set.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring

from trigforge.golden.formats import Format, Ints
from trigforge.hdl_gen.memories import Ram, shape_of
from trigforge.hdl_gen.pipeline import Lookup
from trigforge.hdl_gen.registers import Registers, Setting, addresses
from trigforge.hdl_gen.resources import Resources, ram

WORD_BITS = 32
#: The most weights in one RAM or one register, whose widths have a limit.
RAM_WEIGHTS = 256
SETTINGS = {
    "word": Setting(WORD_BITS, about="Each write shifts one word of a set of weights in."),
    "commit": Setting(16, about="A write gives the words shifted in to the channel that it names."),
}

#: The name of a set, an output, and an input or None for the bias.
Key = tuple[str, int, int | None]


@dataclass(frozen=True)
class WeightSet:
    name: str
    outputs: int
    inputs: int
    weights: Format
    own_bias: Format
    #: The pairs of inputs that use Winograd's inner product.
    pairs: int

    @property
    def bias(self) -> Format:
        """Of a bias as it is stored, less the product of each pair of weights."""
        return self.own_bias + self.weights * self.weights * Format(-self.pairs, -self.pairs)

    def stored_bias(self, weights: Ints, bias: Ints) -> Ints:
        paired = weights[..., : 2 * self.pairs].astype(object)
        return bias.astype(object) - (paired[..., ::2] * paired[..., 1::2]).sum(axis=-1)


def _parameters(sets: Sequence[WeightSet]) -> Iterator[tuple[Key, Format]]:
    """In the order of writing. The wide biases come last, so that only the start of the chain need be wide."""
    for each in sets:
        yield from (((each.name, *place), each.weights) for place in np.ndindex(each.outputs, each.inputs))  # type: ignore[misc]
    for each in sets:
        yield from (((each.name, output, None), each.bias) for output in range(each.outputs))


def load_words(sets: Sequence[WeightSet], values: Mapping[str, tuple[Ints, Ints]]) -> Ints:
    """For each channel, the words to write: two's complement, and the low word of a wide value first."""
    biases = {each.name: each.stored_bias(*values[each.name]) for each in sets}
    words = []
    for (name, output, index), stored in _parameters(sets):
        column = biases[name][:, output] if index is None else values[name][0][:, output, index].astype(object)
        words += [(column >> low) % (1 << WORD_BITS) for low in range(0, stored.width, WORD_BITS)]
    return np.stack(words, axis=1).astype(np.int64)


def load_writes(words: Ints) -> tuple[Ints, Ints]:
    """The addresses and the values that give each channel its row of `words`."""
    where = addresses(SETTINGS)
    targets = np.tile([*[where["word"]] * words.shape[1], where["commit"]], len(words))
    return targets, np.column_stack([words, np.arange(len(words))]).ravel()


class WeightStore:
    """Gives a datapath each weight on the cycle when it asks. Those of one cycle share a RAM."""

    def __init__(self, sets: Sequence[WeightSet]) -> None:
        self.formats = dict(_parameters(sets))
        self._wanted: dict[int, dict[Key, Signal]] = defaultdict(dict)
        self.lookups = {
            key: Lookup(values, partial(self._read, key), earliest=1) for key, values in self.formats.items()
        }

    def _read(self, key: Key, cycle: int) -> Value:
        name, output, index = key
        label = f"{name}_bias{output}" if index is None else f"{name}_w{output}_{index}"
        self._wanted[cycle][key] = weight = Signal(shape_of(self.formats[key]), name=label)
        return weight

    def resources(self, channels: int) -> Resources:
        """An estimate: the staging chain, the RAMs and the registers."""
        bits = sum(values.width for values in self.formats.values())
        return (ram(bits, channels) + Resources(lut=70, ff=bits + 90)) * bool(bits)

    def build(self, m: Module, bus: wiring.PureInterface, channels: int, channel: Callable[[int], Value]) -> None:
        """Call it once the datapath is made. `channel(cycle)` is the channel that is on that cycle of the pipeline."""
        m.submodules.registers = registers = Registers(SETTINGS)
        wiring.connect(m, bus, registers.bus)
        staged = self._stage(m, registers)
        for cycle, wanted in sorted(self._wanted.items()):
            keys = [key for key in self.formats if key in wanted]
            for start in range(0, len(keys), RAM_WEIGHTS):
                group = keys[start : start + RAM_WEIGHTS]
                word = Cat(staged[key] for key in group)
                m.submodules[f"weights{cycle}_{start}"] = memory = Ram(len(word), channels)
                m.d.comb += [
                    memory.write_enable.eq(registers.written.commit & (registers.values.commit < channels)),
                    memory.write_address.eq(registers.values.commit),
                    memory.write_data.eq(word),
                    memory.read_address.eq(channel(cycle - 1)),
                    Cat(wanted[key] for key in group).eq(memory.read_data),
                ]

    def _stage(self, m: Module, registers: Registers) -> dict[Key, Value]:
        """Builds the chain, and gives each weight's place in it."""
        lows = {key: range(0, values.width, WORD_BITS) for key, values in self.formats.items()}
        needed = [min(WORD_BITS, self.formats[key].width - low) for key in lows for low in lows[key]]
        # A link is as wide as every word that passes through it. A few wide registers simulate faster than many links.
        widths, links, pieces = np.maximum.accumulate(needed).tolist(), [], []
        for start in range(0, len(widths), RAM_WEIGHTS):
            edges = [0, *accumulate(widths[start : start + RAM_WEIGHTS])]
            pieces.append(Signal(edges[-1], name=f"staged{start}", reset_less=True))
            links += [pieces[-1][low:high] for low, high in pairwise(edges)]
        moved = [source[:width] for source, width in zip([*links[1:], registers.values.word], widths, strict=True)]
        with m.If(registers.written.word):
            m.d.sync += [
                piece.eq(Cat(moved[k * RAM_WEIGHTS : (k + 1) * RAM_WEIGHTS])) for k, piece in enumerate(pieces)
            ]
        unused = iter(links)
        return {key: Cat(next(unused) for _ in lows[key])[: self.formats[key].width] for key in lows}
