"""How a dense layer that is mostly zeros is folded, so that only its other weights take a cycle of a multiplier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from amaranth import Value

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Dense
from trigforge.hdl_gen.arithmetic import Addend, product_count, products, total
from trigforge.hdl_gen.costs import LUT
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.requantiser import Lane, step_multipliers
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import mux_levels
from trigforge.hdl_gen.vectors import beats_for

#: A column's number comes from a ROM on cycle 1 and its input from a RAM on cycle 2, and both operands are held on 3.
OPERANDS_CYCLE = 3
#: More outputs than this to each lane would need too deep a multiplexer.
MOST_BEATS = 16


@dataclass(frozen=True)
class SparseFolding(Folding):
    """A pass works on `beats * pe` outputs, each with `ways` multipliers, for as long as its fullest row needs.

    Its results leave in `beats` beats of `pe` during the next pass. Inputs arrive `simd` to a beat.
    """

    beats: int
    ways: int

    @property
    def form(self) -> str:
        return "sparse"

    @property
    def group(self) -> int:
        """The outputs of a pass."""
        return min(self.beats * self.pe, self.sums.size)

    @property
    def macs(self) -> int:
        return self.group * self.ways

    @cached_property
    def passes(self) -> Ints:
        """The cycles of each."""
        return _passes(self.dense.row_counts, self.group, self.ways)

    @property
    def cycles(self) -> int:
        return _cycles(self.passes, self.beats, self.rows)

    @cached_property
    def weights(self) -> Format:
        return Format.covering(self.dense.weights, 0)

    @cached_property
    def bare(self) -> Format:
        """Of the sums before their biases."""
        return Dense(self.dense.weights, np.zeros_like(self.dense.bias)).result(self.inputs).format

    @property
    def multipliers(self) -> int:
        each = product_count(self.inputs[0].format, self.weights)
        return self.macs * each + self.pe * step_multipliers(self.layer.step, self.sums.format)

    def tables(self) -> tuple[Ints, Ints]:
        """For each cycle of work and each multiplier, a column and its weight. An idle one has a weight of 0."""
        starts, weights = np.cumsum(self.passes) - self.passes, self.dense.weights
        rows, columns = np.nonzero(weights)
        cycle, way = np.divmod(np.arange(len(rows)) - np.searchsorted(rows, rows), self.ways)
        places = starts[rows // self.group] + cycle, rows % self.group * self.ways + way
        tables = np.zeros((self.passes.sum(), self.macs), int), np.zeros((self.passes.sum(), self.macs), weights.dtype)
        tables[0][places], tables[1][places] = columns, weights[rows, columns]
        return tables

    def partial_sum(self, p: Pipeline, name: str, x: Sequence[Value | None], weights: Sequence[Value | None]) -> Term:
        """One cycle's share of an output, in a register. Its operands come on the cycle before `OPERANDS_CYCLE`."""
        addends = []
        for way, pair in enumerate(zip(x, weights, strict=True)):
            operands = (
                p.at(Term(value, values, OPERANDS_CYCLE - 1, name=f"{name}_{label}{way}"), OPERANDS_CYCLE)
                for value, values, label in zip(pair, (self.inputs[0].format, self.weights), "xw", strict=True)
            )
            addends += products(p, f"{name}_p{way}", *operands)
        return p.held(total(p, f"{name}_sum", addends))

    @cached_property
    def sums_cycle(self) -> int:
        """The cycles from a cycle of work until its share is added, and from a beat's `finish` until it is picked."""
        return self.partial_sum(Pipeline(), "", [None] * self.ways, [None] * self.ways).cycle

    def biased(self, lane: Lane, picked: Value | None) -> Term:
        bare = Term(picked, self.bare, self.sums_cycle, LUT * mux_levels(self.beats), f"{lane.name}_picked", loose=True)
        addends = Addend(lane.p.held(bare)), Addend(lane.constant("starts", self.dense.bias))
        return total(lane.p, f"{lane.name}_biased", addends, self.sums.format)

    def arriving(self, lane: Lane) -> Term:
        return self.biased(lane, None)


def _passes(counts: Ints, group: int, ways: int) -> Ints:
    return np.maximum(-(-np.maximum.reduceat(counts, np.arange(0, len(counts), group)) // ways), 1)


def _cycles(passes: Ints, beats: int, rows: int) -> int:
    """A pass cannot end until the results of the one before have left."""
    leaving = np.minimum(rows - beats * np.arange(len(passes)), beats)
    return int(np.maximum(passes, np.roll(leaving, 1)).sum())


def sparse_options(unfolded: Folding, cycles: int, simds: Iterable[int]) -> Iterator[SparseFolding]:
    """Foldings within `cycles` a vector, for each of `simds`, with the fewest ways for each size of pass."""
    counts, size = unfolded.dense.row_counts, unfolded.sums.size
    least = beats_for(size, cycles)
    for pe in {min(pe, size) for pe in (least, least + 1, least + 2, 3 * least // 2, 2 * least)}:
        rows = beats_for(size, pe)
        for beats in range(1, min(rows, MOST_BEATS) + 1):
            with_ways = partial(_passes, counts, min(beats * pe, size))
            start = max(int(with_ways(1).sum()) // cycles, 1)
            choices = range(start, min(3 * start + 3, int(counts.max()) + 2))
            if ways := next((ways for ways in choices if _cycles(with_ways(ways), beats, rows) <= cycles), None):
                for simd in simds:
                    yield SparseFolding(unfolded.layer, unfolded.inputs, unfolded.sums, pe, simd, None, beats, ways)
