"""The folded matrix-vector unit."""

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.arithmetic import Addend, add, delayed, resized, tree, wire
from trigforge.hdl_gen.memories import Ram, read_rom, shape_of
from trigforge.hdl_gen.nn.packing import Packing
from trigforge.hdl_gen.nn.plan import OPERANDS_CYCLE, Folding
from trigforge.hdl_gen.nn.requantiser import by_row
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import successor

#: The SIMD lanes whose weights share one ROM.
ROM_LANES = 64


class Mvau(Stage):
    """`step(weights @ x + bias)`, as PE dot products of SIMD inputs on each cycle. Neither need divide the matrix.

    The first row of outputs is worked on as the input beats arrive, and the other rows from a copy of them. So the
    II is `rows * columns`, and output beat `r` is offered `r * columns + delay` cycles after the last input beat is
    taken. When the outlet is full the work pauses; what is already in the pipeline has its place reserved.
    """

    def __init__(self, folding: Folding, depth: int) -> None:
        assert folding.packing
        self.packing: Packing = folding.packing
        self.dense = folding.dense
        super().__init__(folding, depth)

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding, (x,) = self.folding, self.i
        column = Signal(range(folding.columns))
        address = Signal(range(folding.cycles))
        # The ROMs' address is a copy of the counter, so that synthesis cannot build them on top of its carry chain.
        next_address = Signal.like(address, init=1 % folding.cycles)
        # Both flags are registers, to keep the counters out of the path to ready.
        listening = Signal(init=1)
        last_column = Signal(init=folding.columns == 1)
        working = Signal()
        m.d.comb += [
            x.ready.eq(listening & (~last_column | self.room)),
            working.eq((~listening | x.valid) & (~last_column | self.room)),
            self.finish.eq(working & last_column),
        ]
        with m.If(working):
            m.d.sync += [
                column.eq(successor(column, folding.columns)),
                address.eq(next_address),
                next_address.eq(successor(next_address, folding.cycles)),
                last_column.eq(column == max(folding.columns - 2, 0)),
            ]
        with m.If(self.finish):
            m.d.sync += listening.eq(self.row == folding.rows - 1)

        addends = self._multiply(m, p, self._inputs(m, p, column, listening), address)
        totals = [tree(p, f"pe{pe}_sum", lane) for pe, lane in enumerate(addends)]
        return self._accumulate(m, p, totals, working, column == 0)

    def _inputs(self, m: Module, p: Pipeline, column: Value, listening: Value) -> list[Term]:
        """The beat of this column, two cycles later."""
        arriving, values = self.i[0].p.data.as_value(), self.packing.inputs
        beat = delayed(m, "arrived", arriving, 1)
        if self.folding.rows > 1:
            m.submodules.replay = replay = Ram(len(arriving), self.folding.columns)
            m.d.comb += [
                replay.write_enable.eq(listening),
                replay.write_address.eq(column),
                replay.write_data.eq(arriving),
                replay.read_address.eq(column),
            ]
            beat = wire(m, "beat", Mux(delayed(m, "listened", listening, 1), beat, replay.read_data))
        lanes = [beat.word_select(lane, values.width) for lane in range(self.folding.simd)]
        if self.packing.centre:
            lanes = [Cat(lane[:-1], ~lane[-1]) for lane in lanes]
        if self.packing.centred.signed:
            lanes = [lane.as_signed() for lane in lanes]
        return [
            p.at(Term(lane, self.packing.centred, 1, name=f"x{index}"), OPERANDS_CYCLE)
            for index, lane in enumerate(lanes)
        ]

    def _tiles(self) -> Ints:
        """The weights as PE x cycle x SIMD, with zeros in the spare lanes."""
        folding, weights = self.folding, self.dense.weights
        padded = np.zeros((folding.rows * folding.pe, folding.columns * folding.simd), weights.dtype)
        padded[: weights.shape[0], : weights.shape[1]] = weights
        tiled = padded.reshape(folding.rows, folding.pe, folding.columns, folding.simd)
        return tiled.transpose(1, 0, 2, 3).reshape(folding.pe, folding.cycles, folding.simd)

    def _multiply(self, m: Module, p: Pipeline, inputs: list[Term], address: Value) -> list[list[Addend]]:
        """The addends of each PE."""
        packing, tiles = self.packing, self._tiles()
        addends: list[list[Addend]] = [[] for _ in tiles]
        for first in range(0, len(tiles), packing.lanes):
            digits = packing.digits(tiles[first : first + packing.lanes]).transpose(1, 2, 0)
            lanes, stored = digits.shape[2], []
            for start in range(0, len(inputs), ROM_LANES):
                words = digits[:, start : start + ROM_LANES].reshape(len(digits), -1)
                stored += read_rom(m, f"pe{first}_weights{start}", address, words.tolist())
            for index, x in enumerate(inputs):
                fields = Cat(resized(digit, packing.spacing) for digit in stored[index * lanes : (index + 1) * lanes])
                weights = p.at(
                    Term(fields.as_signed(), packing.operand(lanes), 1, name=f"pe{first}_w{index}"), OPERANDS_CYCLE
                )
                for lane, product in enumerate(packing.multiply(p, f"pe{first}_p{index}", x, weights, lanes)):
                    addends[first + lane] += product
        return addends

    def _accumulate(
        self, m: Module, p: Pipeline, totals: list[Addend], working: Value, first_column: Value
    ) -> list[Term]:
        # The accumulators wrap on the way, which is harmless: only the final sum must fit, and it does.
        folding, sums, arrival = self.folding, self.folding.sums.format, self.folding.sums_cycle - 1
        bias = self.dense.bias.astype(object) + self.packing.centre * self.dense.weights.sum(axis=1, dtype=object)
        starts = read_rom(m, "biases", self.row_after(m, arrival - 1), by_row(bias, folding.pe).tolist())
        accumulators = [Signal(shape_of(sums), name=f"pe{pe}_accumulator", reset_less=True) for pe in range(folding.pe)]
        several = folding.columns > 1
        starting = delayed(m, "starting", first_column, arrival) if several else Const(1)
        terms = [
            [p.at(term, arrival).value for term in (total.operand, total.carry) if isinstance(term, Term)]
            for total in totals
        ]
        with m.If(delayed(m, "working", working, arrival) if several else 1):
            for accumulator, start, added in zip(accumulators, starts, terms, strict=True):
                so_far = Mux(starting, resized(start, sums.width), accumulator) if several else start
                m.d.sync += accumulator.eq(add(so_far, *added, width=sums.width))
        return [Term(accumulator, sums, arrival + 1, name=accumulator.name) for accumulator in accumulators]
