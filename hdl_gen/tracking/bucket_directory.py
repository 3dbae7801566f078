"""Where each cell's points lie in the sorted order: the three steps of a counting sort, and range queries."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import Outlet, moves
from trigforge.hdl_gen.tracking.bucket_occupancy import MARK_DELAY, Occupancy
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_table import TABLE_DELAY, Table

#: The cycles from a point's cell to its `position`.
PLACE_DELAY = MARK_DELAY + TABLE_DELAY + 1
#: The most queries that are in flight or waiting as answers.
QUERIES_IN_FLIGHT = 32


class Directory(wiring.Component):
    """A counter for each cell. A cell's counter means something only while its occupancy bit is set.

    1. Each beat on `points` counts one point into its cell.
    2. A `walk` while `allocating` gives each occupied cell its first position.
    3. The same beats again now give each point's `position`, `PLACE_DELAY` cycles later.

    Then each of `queries` is answered on `spans`, in order and at II 1, and a `walk` lists the occupied `cells`.
    """

    def __init__(self, size: SorterSize) -> None:
        self.size = size
        super().__init__(
            {
                "points": In(stream.Signature(size.cell, always_ready=True)),
                "position": Out(size.count),
                "allocating": In(1),
                "walk": In(1),
                "cells": Out(stream.Signature(size.cell)),
                "queries": In(stream.Signature(size.query)),
                "spans": Out(stream.Signature(size.span)),
                "clear": In(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, size = Module(), self.size
        m.submodules.occupancy = occupancy = Occupancy(size)
        m.submodules.counters = counters = Table(size.count, size.rows * size.side)
        m.submodules.starts = starts = Ram(size.count, size.rows * size.side, block=True)
        wiring.connect(m, wiring.flipped(self.points), occupancy.marks)
        walked = occupancy.cells
        m.d.comb += [
            occupancy.walk.eq(self.walk),
            occupancy.clear.eq(self.clear),
            self.idle.eq(occupancy.idle),
            self.cells.valid.eq(walked.valid & ~self.allocating),
            self.cells.payload.eq(walked.payload),
            walked.ready.eq(self.cells.ready | self.allocating),
        ]

        # A counter holds a cell's count, then its next free position, and so in the end the position after its last.
        counting = delayed(m, "counting", self.points.valid, MARK_DELAY, reset=True)
        counted = delayed(m, "counted_cell", self.points.payload.as_value(), MARK_DELAY)
        allotting = walked.valid & self.allocating
        allotted = delayed(m, "allotted", allotting, TABLE_DELAY, reset=True)
        fresh = delayed(m, "fresh", occupancy.fresh, TABLE_DELAY)
        free = Signal(size.count, reset_less=True)
        with m.If(~self.allocating):
            m.d.sync += free.eq(0)
        with m.Elif(allotted):
            m.d.sync += free.eq(free + counters.word)
        m.d.comb += [
            counters.change.eq(counting | allotting),
            counters.changed.eq(Mux(allotted, free, Mux(fresh, 1, counters.word + 1))),
            self.position.eq(delayed(m, "counter", counters.word, 1)),
            starts.write_enable.eq(allotted),
            starts.write_address.eq(delayed(m, "allotted_cell", walked.payload.as_value(), TABLE_DELAY)),
            starts.write_data.eq(free),
        ]

        # A row's cells are next to each other, so a range runs from its first occupied cell to its last.
        m.submodules.outlet = outlet = Outlet(size.span, QUERIES_IN_FLIGHT)
        wiring.connect(m, outlet.o, wiring.flipped(self.spans))
        query, ones = self.queries.payload, Const((1 << size.side) - 1)
        m.d.comb += [
            occupancy.rows.valid.eq(self.queries.valid & outlet.room),
            occupancy.rows.payload.eq(query.row),
            self.queries.ready.eq(occupancy.rows.ready & outlet.room),
            outlet.reserve.eq(moves(self.queries)),
        ]
        low, high = delayed(m, "low", query.low, 1), delayed(m, "high", query.high, 1)
        asked = delayed(m, "asked", (ones << low)[: size.side] & (ones >> ~high), TABLE_DELAY - 1)
        occupied = delayed(m, "occupied", occupancy.columns & asked, 1)
        row = delayed(m, "row", query.row, TABLE_DELAY + 1 + size.cell_bits)
        last = Cat(_set_bit(m, "last", occupied, highest=True), row)
        m.d.comb += [
            starts.read_address.eq(Cat(_set_bit(m, "first", occupied, highest=False), row)),
            counters.address.eq(Mux(self.allocating, walked.payload, Mux(counting, counted, last))),
        ]
        start, stop = delayed(m, "start", starts.read_data, TABLE_DELAY), self.position
        found = delayed(m, "found", occupied.any(), size.cell_bits + TABLE_DELAY + 1)
        answering = delayed(m, "answering", moves(self.queries), 2 * TABLE_DELAY + size.cell_bits + 2, reset=True)
        m.d.comb += outlet.i.valid.eq(answering)
        with m.If(found):
            m.d.comb += [outlet.i.p.start.eq(start), outlet.i.p.count.eq(stop - start)]
        return m


def _set_bit(m: Module, name: str, bits: Value, *, highest: bool) -> Value:
    """The number of the highest or the lowest bit that is set. Each cycle halves the bits that it may be among."""
    number = Cat()
    while len(bits) > 1:
        lower, upper = bits[: len(bits) // 2], bits[len(bits) // 2 :]
        in_upper = upper.any() if highest else ~lower.any()
        number = delayed(m, f"{name}_of{len(bits)}_", Cat(in_upper, number), 1)
        bits = delayed(m, f"{name}_half{len(lower)}_", Mux(in_upper, upper, lower), 1)
    return number
