"""What graph networks are planned from: pipelines of fixed latency, stores of rows, and the node numbering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from amaranth import Cat, Module, Value
from amaranth.lib import data

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Vector
from trigforge.golden.tracking.interaction_mlps import Status
from trigforge.hdl_gen.arithmetic import chosen
from trigforge.hdl_gen.costs import LUT, RAM_READ
from trigforge.hdl_gen.memories import Ram, shape_of
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources, mux, ram
from trigforge.hdl_gen.tracking.deep_ram import BANK_BITS, bank_depths, index_bits
from trigforge.hdl_gen.tracking.dry_run import DryRun
from trigforge.hdl_gen.vectors import beats_for

Lanes = Literal[1, 2, 4, 8, 16, 32]
Terms = Mapping[str, Sequence[Term]]
STATUS_BITS = len(Status)
#: A RAM of up to this many words leaves some of its cycle for what follows it.
_SHALLOW = 4096


def words(count: int, width: int) -> Vector:
    return Vector(count, Format.of_bits(width, signed=False))


def bits_of(vector: Vector) -> int:
    return vector.size * vector.format.width


def elements(value: Value, vector: Vector) -> list[Value]:
    parts = (value.word_select(index, vector.format.width) for index in range(vector.size))
    return [part.as_signed() if vector.format.signed else part for part in parts]


def lanes_of(vector: Vector, lanes: int) -> data.ArrayLayout:
    return data.ArrayLayout(data.ArrayLayout(shape_of(vector.format), vector.size), lanes)


def _field(value: Value, *, low: int, width: int) -> Value:
    return value[low : low + width]


def field(p: Pipeline, name: str, term: Term, low: int, width: int) -> Term:
    return p.op(name, 0, Format.of_bits(width, signed=False), partial(_field, low=low, width=width), term)


@dataclass(frozen=True, eq=False)
class Part(DryRun):
    """A pipeline that never stalls, from registers to registers."""

    budget: int

    @property
    def inputs(self) -> dict[str, Vector]:
        raise NotImplementedError

    @property
    def outputs(self) -> dict[str, Vector]:
        raise NotImplementedError

    def build(self, p: Pipeline, given: Terms) -> Terms:
        raise NotImplementedError

    def results(self, m: Module | None, values: Mapping[str, Sequence[Value]]) -> tuple[Pipeline, Terms, int]:
        """The outputs, and the cycle on which registers hold them all."""
        p = Pipeline(m, self.budget)
        given = {
            name: [
                Term(values[name][k] if values else None, vector.format, name=f"{name}{k}") for k in range(vector.size)
            ]
            for name, vector in self.inputs.items()
        }
        built = self.build(p, given)
        cycle = max(1, *(term.cycle + bool(term.cost) for terms in built.values() for term in terms))
        return p, {name: [p.at(term, cycle) for term in terms] for name, terms in built.items()}, cycle

    def dry_run(self) -> tuple[int, Resources]:
        p, _, cycle = self.results(None, {})
        return cycle, p.resources


@dataclass(frozen=True, eq=False)
class Store(Part):
    """`rows` of `lanes` words. It gives the word at `address`, of which the low bits are the lane, on every cycle.

    A write is to a whole row, or if the store is `banked` of one word to any of a row's lanes. It is seen by reads from
    the next cycle on, and a read of that row on the same cycle gives junk.
    """

    width: int
    rows: int
    lanes: int = 1
    banked: bool = False
    #: Whether it also gives the whole row that the word lies in.
    whole_row: bool = False
    #: Whether it stays in block RAM, however deep it is.
    block_ram: bool = False

    @property
    def _row_bits(self) -> int:
        return index_bits(self.rows)

    @property
    def _lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def inputs(self) -> dict[str, Vector]:
        banks = self.lanes if self.banked else 1
        return {
            "write": words(banks, 1),
            "write_row": words(1, self._row_bits),
            "write_data": words(1, self.width * self.lanes // banks),
            "address": words(1, self._lane_bits + self._row_bits),
        }

    @property
    def outputs(self) -> dict[str, Vector]:
        return {"word": words(1, self.width)} | ({"row": words(self.lanes, self.width)} if self.whole_row else {})

    def build(self, p: Pipeline, given: Terms) -> Terms:
        (address,) = given["address"]
        row = [
            _choose(p, f"bank{bank}_of_block", self._blocks(p, bank, given), address, self._lane_bits + BANK_BITS)
            for bank in range(len(given["write"]))
        ]
        if not self.banked:
            row = [field(p, f"lane{lane}", row[0], lane * self.width, self.width) for lane in range(self.lanes)]
        return {"word": [_choose(p, "word", row, address, 0)]} | ({"row": row} if self.whole_row else {})

    def _blocks(self, p: Pipeline, bank: int, given: Terms) -> list[Term]:
        """What each of a bank's RAMs reads. One RAM is no deeper than a cycle can choose between."""
        (row,), (word,), found = given["write_row"], given["write_data"], []
        for block, depth in enumerate(bank_depths(self.rows)):
            name, read = f"bank{bank}_block{block}", None
            p.parts += ram(word.format.width, depth, block=self.block_ram)
            if p.m is not None:
                p.m.submodules[name] = memory = Ram(word.format.width, depth, block=self.block_ram)
                inside = row.value[BANK_BITS:] == block if self.rows > depth else 1
                p.m.d.comb += [
                    memory.write_enable.eq(given["write"][bank].value & inside),
                    memory.write_address.eq(row.value),
                    memory.write_data.eq(word.value),
                    memory.read_address.eq(given["address"][0].value[self._lane_bits :]),
                ]
                read = memory.read_data
            cost = RAM_READ + 2 * LUT if self.rows <= _SHALLOW else self.budget
            found.append(Term(read, word.format, 1, cost, name))
        return found


def _choose(p: Pipeline, name: str, options: list[Term], address: Term, low: int) -> Term:
    """The option that the address's bits from `low` up name, a LUT's four at a time."""
    while len(options) > 1:
        index = field(p, f"{name}_index{low}", address, low, min((len(options) - 1).bit_length(), 2))
        options = [
            p.op(
                f"{name}{low}_{start}",
                LUT,
                group[0].format,
                lambda index, *values: chosen(values, index),
                index,
                *group,
                luts=mux(group[0].format.width, len(group)).lut,
            )
            for start in range(0, len(options), 4)
            for group in [options[start : start + 4]]
        ]
        low += 2
    return options[0]


@dataclass(frozen=True)
class Numbering:
    """Node `k` lies in lane `k % lanes` of row `k // lanes`, in the stream of nodes and in every store."""

    capacity: int
    lanes: int

    def __post_init__(self) -> None:
        if self.lanes not in get_args(Lanes):
            raise RefusedError(f"The lanes must be one of {get_args(Lanes)}, not {self.lanes}.")

    @property
    def rows(self) -> int:
        return beats_for(self.capacity, self.lanes)

    @property
    def lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def row_bits(self) -> int:
        return index_bits(self.rows)

    @property
    def index_bits(self) -> int:
        return self.lane_bits + self.row_bits

    def beats(self, count: int) -> int:
        """An event with nothing in it still has one."""
        return max(beats_for(count, self.lanes), 1)

    def beat(self, **fields: data.Layout | int) -> data.StructLayout:
        return data.StructLayout({**fields, "used": self.lanes, "last": 1})

    @property
    def ends(self) -> dict[str, data.ArrayLayout]:
        """The fields of a beat of edges: the senders and the receivers."""
        return dict.fromkeys(("source", "target"), data.ArrayLayout(self.index_bits, self.lanes))

    def first_of(self, row: Value) -> Value:
        return Cat(row[: self.row_bits]).shift_left(self.lane_bits)
