"""The folded matrix-vector unit that skips zero weights."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.arithmetic import add, chosen, delayed, wire
from trigforge.hdl_gen.memories import FOLDED_LUT_WORDS, Ram, read_rom, shape_of
from trigforge.hdl_gen.nn.sparse_plan import SparseFolding
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Level, moves, successor
from trigforge.hdl_gen.vectors import Count, beats_for

#: The multipliers whose columns or weights share one ROM.
ROM_LANES = 16


class SparseMvau(Stage):
    """`step(weights @ x + bias)`, with a cycle of one multiplier for each weight that is not zero.

    Each multiplier has its own copy of the input, with room for `slots` vectors, and a ROM that lists its columns and
    weights. So any column can be read on any cycle, and the pattern of zeros matters only through the rows' lengths.
    Work starts once a vector is whole, and the II is `folding.cycles`. A pass waits to end while the outlet is too
    full to take the results of the pass before.
    """

    folding: SparseFolding

    def __init__(self, folding: SparseFolding, depth: int, slots: int) -> None:
        self.slots = slots
        super().__init__(folding, depth)

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding, (x,), period = self.folding, self.i, int(self.folding.passes.sum())
        m.submodules.whole = whole = Level(self.slots)
        working = Signal()
        leaving = Signal()
        address = Signal(range(period))
        following = Signal(range(period), init=1 % period)
        # Whether this cycle of work ends a pass, and whether it ends the vector.
        cycles = np.arange(period)
        flags = np.column_stack([np.isin(cycles + 1, np.cumsum(folding.passes)), cycles == period - 1])
        closing, ending = read_rom(m, "ends", Mux(working, following, address), flags.tolist(), FOLDED_LUT_WORDS)

        last_beat = Count(m, "emitted", folding.rows, self.finish).last
        beat = Count(m, "beat", folding.beats, self.finish, restart=last_beat)
        emptying = wire(m, "emptying", self.room & (beat.last | last_beat))
        m.d.comb += [
            working.eq(whole.any & (~closing | ~leaving | emptying)),
            self.finish.eq(leaving & self.room),
            x.ready.eq(whole.room),
            whole.up.eq(moves(x) & x.p.last),
            whole.down.eq(working & ending),
        ]
        m.d.sync += leaving.eq((working & closing) | (leaving & ~emptying))
        with m.If(working):
            m.d.sync += [address.eq(following), following.eq(successor(following, period))]

        inputs, weights = self._operands(m, address, Count(m, "read_slot", self.slots, whole.down).index)
        adding = delayed(m, "working", working, folding.sums_cycle, reset=True)
        closed = delayed(m, "closing", working & closing, folding.sums_cycle)
        results = []
        for row in range(folding.group):
            own = slice(row * folding.ways, (row + 1) * folding.ways)
            share = p.value(folding.partial_sum(p, f"row{row}", inputs[own], weights[own]))
            results.append(self._accumulate(m, f"row{row}", share, adding, closed))
        turn = delayed(m, "turn", beat.index, folding.sums_cycle * bool(len(beat.index)))
        return [
            folding.biased(self.lane(m, p, pe), chosen(results[pe :: folding.pe], turn)) for pe in range(folding.pe)
        ]

    def _operands(self, m: Module, address: Value, read_slot: Value) -> tuple[list[Value], list[Value]]:
        """Each multiplier's input and weight, two cycles after `address`."""
        folding, (x,), each = self.folding, self.i, self.folding.inputs[0].format
        words = beats_for(folding.inputs[0].size, folding.simd)
        word = Count(m, "word", words, moves(x))
        write_slot = Count(m, "write_slot", self.slots, moves(x) & x.p.last)
        # Writes are a cycle late, as reads are, which gives their many loads a register to come from.
        writing = delayed(m, "writing", moves(x), 1)
        place = delayed(m, "place", Cat(word.index, write_slot.index), 1)
        written = delayed(m, "written", x.p.data.as_value(), 1)
        slot, later = delayed(m, "slot", read_slot, 1), delayed(m, "address", address, 1)

        def listed(name: str, at: Value, table: Ints) -> list[Value]:
            starts = range(0, folding.macs, ROM_LANES)
            parts = ((f"{name}{start}", table[:, start : start + ROM_LANES].tolist()) for start in starts)
            return [column for label, rows in parts for column in read_rom(m, label, at, rows, FOLDED_LUT_WORDS)]

        columns, weights = folding.tables()
        wanted, lanes = (
            listed("words", address, columns // folding.simd),
            listed("lanes", later, columns % folding.simd),
        )
        inputs = []
        for index in range(folding.macs):
            m.submodules[f"copy{index}"] = copy = Ram(len(written), self.slots << len(word.index))
            m.d.comb += [
                copy.write_enable.eq(writing),
                copy.write_address.eq(place),
                copy.write_data.eq(written),
                copy.read_address.eq(slot << len(word.index) | wanted[index]),
            ]
            value = chosen([copy.read_data.word_select(lane, each.width) for lane in range(folding.simd)], lanes[index])
            inputs.append(value.as_signed() if each.signed else value)
        return inputs, listed("weights", later, weights)

    def _accumulate(self, m: Module, name: str, share: Value, adding: Value, closed: Value) -> Signal:
        """The sum of a pass's shares, from the cycle after its last until the next pass ends."""
        shape = shape_of(self.folding.bare)
        so_far = Signal(shape, name=f"{name}_accumulator")
        result = Signal(shape, name=f"{name}_result", reset_less=True)
        summed = wire(m, f"{name}_total", add(so_far, share, width=shape.width))
        with m.If(closed):
            m.d.sync += [result.eq(summed), so_far.eq(0)]
        with m.Elif(adding):
            m.d.sync += so_far.eq(summed)
        return result
