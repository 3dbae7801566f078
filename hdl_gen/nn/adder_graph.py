"""A constant matrix as sums of shifted values, in which what several outputs need is made once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.hdl_gen.arithmetic import signed_digits

#: The solver's time and memory grow much faster than its matrix, so it is given tiles of at most this many weights.
TILE_WEIGHTS, TILE_INPUTS = 4096, 128
#: The levels of adders that it may add to the fewest possible. With no limit it saves 2% more, at twice the latency.
EXTRA_DEPTH = 1
#: It works in float32.
SOLVER_MAGNITUDE = 1 << 20


class Part(NamedTuple):
    """Value number `source`, shifted left, and perhaps subtracted. The inputs come first, then the shared sums."""

    source: int
    shift: int
    negative: bool

    def moved(self, shift: int, negative: bool) -> Part:
        return Part(self.source, self.shift + shift, self.negative != negative)


Parts = tuple[Part, ...]


@dataclass(frozen=True)
class AdderGraph:
    inputs: int
    #: Each has parts that come before it, and at least two readers.
    shared: tuple[Parts, ...]
    outputs: tuple[Parts, ...]

    @property
    def adders(self) -> int:
        return sum(max(len(parts) - 1, 0) for parts in (*self.shared, *self.outputs))

    @cached_property
    def weights(self) -> list[dict[int, int]]:
        """For the inputs, the shared sums and then the outputs: how much of each input it holds."""
        rows = [{index: 1} for index in range(self.inputs)]
        for parts in (*self.shared, *self.outputs):
            row: dict[int, int] = {}
            for source, shift, negative in parts:
                for index, weight in rows[source].items():
                    row[index] = row.get(index, 0) + ((-weight if negative else weight) << shift)
            rows.append(row)
        return rows

    def bits_added(self, input_bits: int) -> int:
        """The bits of all the parts less those of the shared sums, which is about the LUTs of the adders."""
        widths = [input_bits + (sum(map(abs, row.values())) - 1).bit_length() for row in self.weights]
        parts = (part for parts in (*self.shared, *self.outputs) for part in parts)
        return sum(widths[part.source] for part in parts) - sum(widths[self.inputs : self.inputs + len(self.shared)])

    def check(self, matrix: Ints) -> None:
        made = np.zeros(matrix.shape, object)
        for output, row in enumerate(self.weights[self.inputs + len(self.shared) :]):
            made[output, list(row)] = list(row.values())
        if len(self.outputs) != len(matrix) or (made != matrix).any():
            raise AssertionError("An adder graph differs from its matrix")


def digit_count(matrix: Ints) -> int:
    values, counts = np.unique(matrix[matrix != 0], return_counts=True)
    return sum(len(list(signed_digits(int(value)))) * int(count) for value, count in zip(values, counts, strict=True))


class _Draft:
    """Sums are made freely. Equal ones become one, and at the end one with a single reader becomes part of it."""

    def __init__(self, outputs: int, inputs: int) -> None:
        self.inputs, self.numbers = inputs, dict[Parts, int]()
        self.outputs: list[list[Part]] = [[] for _ in range(outputs)]

    def sum(self, parts: Sequence[Part]) -> list[Part]:
        """One part that stands for `parts`, or none for none."""
        if len(parts) < 2:
            return list(parts)
        low, negative = min(part.shift for part in parts), max(parts).negative
        plain = tuple(sorted(part.moved(-low, negative) for part in parts))
        return [Part(self.numbers.setdefault(plain, self.inputs + len(self.numbers)), low, negative)]

    def add_digits(self, tile: Ints, rows: Ints, columns: Ints) -> None:
        for row, column in np.argwhere(tile).tolist():
            digits = signed_digits(int(tile[row, column]))
            self.outputs[rows[row]] += self.sum([Part(int(columns[column]), *digit) for digit in digits])

    def add_solved(self, tile: Ints, rows: Ints, columns: Ints, x: Format) -> None:
        from alkaid.cmvm import cmvm_solve

        ranges = [(0.0, float(min(x.hi - x.lo or 1, SOLVER_MAGNITUDE)), 1.0)] * len(columns)
        values = [[Part(column, 0, False)] for column in columns.tolist()]
        kernel = np.ascontiguousarray(tile.T, np.float32)
        for stage in cmvm_solve(kernel, hard_dc=EXTRA_DEPTH, qintervals=ranges, search_all_decompose_dc=False):
            values = self._follow(stage, values)
        # The solver may halve a sum that is always even, which a wire cannot do to its parts.
        if any(part.shift < 0 for parts in values for part in parts):
            self.add_digits(tile, rows, columns)
            return
        for row, parts in zip(rows, values, strict=True):
            self.outputs[row] += parts

    def _follow(self, stage: Any, inputs: list[list[Part]]) -> list[list[Part]]:
        """The outputs of one of the solver's programs, whose operations are -1 to read, 0 to add and 1 to subtract."""

        def moved(parts: list[Part], shift: int, negative: bool = False) -> list[Part]:
            return [part.moved(shift, negative) for part in parts]

        made: list[list[Part]] = []
        for op in stage.ops:
            if op.opcode == -1:
                made.append(moved(inputs[op.data[0]], stage.inp_shifts[op.data[0]]))
            else:
                made.append(self.sum(made[op.addr[0]] + moved(made[op.addr[1]], op.data[0], op.opcode == 1)))
        ends = zip(stage.out_idxs, stage.out_shifts, stage.out_negs, strict=True)
        return [moved(made[index], shift, bool(negative)) if index >= 0 else [] for index, shift, negative in ends]

    def finish(self) -> AdderGraph:
        readers = Counter(part.source for parts in self.outputs for part in parts)
        for parts, number in reversed(self.numbers.items()):
            readers.update(part.source for part in parts if readers[number])
        standing_for: dict[int, Parts] = {index: (Part(index, 0, False),) for index in range(self.inputs)}

        def flat(parts: Sequence[Part]) -> Parts:
            return tuple(inner.moved(*part[1:]) for part in parts for inner in standing_for[part.source])

        shared: list[Parts] = []
        for parts, number in self.numbers.items():
            if readers[number] > 1:
                standing_for[number] = (Part(self.inputs + len(shared), 0, False),)
                shared.append(flat(parts))
            elif readers[number]:
                standing_for[number] = flat(parts)
        return AdderGraph(self.inputs, tuple(shared), tuple(map(flat, self.outputs)))


def _tiles(matrix: Ints, rows: Ints, columns: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Pieces that hold every weight once, with their rows and columns. None has a row or a column of zeros."""
    used = matrix[np.ix_(rows, columns)] != 0
    rows, columns = rows[used.any(axis=1)], columns[used.any(axis=0)]
    if len(rows) * len(columns) > TILE_WEIGHTS or len(columns) > TILE_INPUTS:
        # Fewer rows of a sparse matrix have fewer columns too.
        by_rows = len(rows) > 1 and (len(rows) >= len(columns) or 4 * used.sum() < len(rows) * len(columns))
        for half in np.array_split(rows if by_rows else columns, 2):
            yield from _tiles(matrix, *((half, columns) if by_rows else (rows, half)))
    elif len(rows):
        yield matrix[np.ix_(rows, columns)], rows, columns


@cache
def solver_version() -> str | None:
    """alkaid has wheels for only some platforms."""
    return next((found.version for found in metadata.distributions(name="alkaid")), None)


def adder_graph(matrix: Ints, x: Format) -> AdderGraph:
    """The cheaper of alkaid's graph and that of signed digits, in which only multiples of one input are shared."""
    return _adder_graph(tuple(map(tuple, matrix.tolist())), x, solver_version())


@lru_cache(64)
def _adder_graph(weights: tuple[tuple[int, ...], ...], x: Format, solver: str | None) -> AdderGraph:
    largest = max(max(map(abs, row)) for row in weights)
    matrix = np.array(weights, dtype_for(largest))
    whole = np.arange(len(matrix)), np.arange(matrix.shape[1])
    drafts = [_Draft(*matrix.shape)]
    drafts[0].add_digits(matrix, *whole)
    if solver and largest < SOLVER_MAGNITUDE:
        drafts.append(_Draft(*matrix.shape))
        for tile in _tiles(matrix, *whole):
            drafts[1].add_solved(*tile, x)
    graph = min((draft.finish() for draft in drafts), key=lambda graph: graph.bits_added(x.width))
    graph.check(matrix)
    return graph
