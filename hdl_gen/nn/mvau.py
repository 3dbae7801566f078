"""The folded matrix-vector unit."""

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value

from trigforge.golden.formats import Ints
from trigforge.golden.nn.graph import Dense
from trigforge.hdl_gen.arithmetic import Term, add, delayed, held, products, resized, tree, wire
from trigforge.hdl_gen.memories import Ram, read_rom, shape_of
from trigforge.hdl_gen.nn.packing import Packing
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.requantiser import by_row
from trigforge.hdl_gen.nn.stage import Stage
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
        assert folding.packing and isinstance(folding.layer.linear, Dense)
        self.packing: Packing = folding.packing
        self.dense: Dense = folding.layer.linear
        super().__init__(folding, depth)

    def sums(self, m: Module) -> list[Term]:
        folding, (x,) = self.folding, self.i
        column, address = Signal(range(folding.columns)), Signal(range(folding.cycles))
        # The ROMs' address is a copy of the counter, so that synthesis cannot build them on top of its carry chain.
        next_address = Signal.like(address, init=1 % folding.cycles)
        # Both flags are registers, to keep the counters out of the path to ready.
        listening, last_column = Signal(init=1), Signal(init=folding.columns == 1)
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

        terms = self._multiply(m, self._inputs(m, column, listening), address)
        totals = [tree(m, f"pe{pe}_sum", lane, folding.partial) for pe, lane in enumerate(terms)]
        return self._accumulate(m, totals, working, column == 0)

    def _inputs(self, m: Module, column: Value, listening: Value) -> list[Term]:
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
        return [held(m, f"x{index}", Term(lane, self.packing.centred)) for index, lane in enumerate(lanes)]

    def _tiles(self) -> Ints:
        """The weights as PE x cycle x SIMD, with zeros in the spare lanes."""
        folding, weights = self.folding, self.dense.weights
        padded = np.zeros((folding.rows * folding.pe, folding.columns * folding.simd), weights.dtype)
        padded[: weights.shape[0], : weights.shape[1]] = weights
        tiled = padded.reshape(folding.rows, folding.pe, folding.columns, folding.simd)
        return tiled.transpose(1, 0, 2, 3).reshape(folding.pe, folding.cycles, folding.simd)

    def _multiply(self, m: Module, inputs: list[Term], address: Value) -> list[list[Term]]:
        """The terms of each PE, three cycles after `address`."""
        packing, tiles = self.packing, self._tiles()
        terms: list[list[Term]] = [[] for _ in tiles]
        for first in range(0, len(tiles), packing.lanes):
            digits = packing.digits(tiles[first : first + packing.lanes]).transpose(1, 2, 0)
            lanes, stored = digits.shape[2], []
            for start in range(0, len(inputs), ROM_LANES):
                words = digits[:, start : start + ROM_LANES].reshape(len(digits), -1)
                stored += read_rom(m, f"pe{first}_weights{start}", address, words.tolist())
            for index, x in enumerate(inputs):
                fields = Cat(resized(digit, packing.spacing) for digit in stored[index * lanes : (index + 1) * lanes])
                weights = held(m, f"pe{first}_w{index}", Term(fields.as_signed(), packing.operand(lanes)))
                product = products(m, f"pe{first}_p{index}", x, weights)
                if lanes == 1:
                    terms[first] += product
                    continue
                bits = resized(product[0].value, lanes * packing.spacing)
                for lane in range(lanes):
                    low = lane * packing.spacing
                    field = bits[low : low + packing.spacing].as_signed()
                    terms[first + lane].append(Term(field, packing.product, bits[low - 1] if lane else None))
        return terms

    def _accumulate(self, m: Module, totals: list[Term], working: Value, first_column: Value) -> list[Term]:
        # The accumulators wrap on the way, which is harmless: only the final sum must fit, and it does.
        folding, sums, arrival = self.folding, self.folding.sums.format, self.folding.sums_delay - 1
        bias = self.dense.bias.astype(object) + self.packing.centre * self.dense.weights.sum(axis=1, dtype=object)
        starts = read_rom(m, "biases", self.row_after(m, arrival - 1), by_row(bias, folding.pe).tolist())
        accumulators = [Signal(shape_of(sums), name=f"pe{pe}_accumulator", reset_less=True) for pe in range(folding.pe)]
        several = folding.columns > 1
        starting = delayed(m, "starting", first_column, arrival) if several else Const(1)
        with m.If(delayed(m, "working", working, arrival) if several else 1):
            for accumulator, start, total in zip(accumulators, starts, totals, strict=True):
                so_far = Mux(starting, resized(start, sums.width), accumulator) if several else start
                m.d.sync += accumulator.eq(add(so_far, total.value, total.carry, sums))
        return [Term(accumulator, sums) for accumulator in accumulators]
