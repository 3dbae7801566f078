"""Which cells hold a point: a bit for each, and a list of the rows in use, so that empty cells cost no time."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_table import TABLE_DELAY, Table

#: The cycles from a mark to `fresh`.
MARK_DELAY = TABLE_DELAY + 1
#: The cycles that a walk spends on each row in use and on each occupied cell, and that clearing spends on a row.
WALK_ROW, WALK_CELL, CLEAR_ROW = 4, 2, 2


class Occupancy(wiring.Component):
    """A word for each row of the grid, with a bit for each column.

    - A beat on `marks` sets a cell's bit, and `fresh` says `MARK_DELAY` cycles later whether it was clear. II 1.
    - A beat on `rows` gives that row's word on `columns` `TABLE_DELAY` cycles later. II 1.
    - A pulse on `walk` lists the occupied cells on `cells`, a row at a time and by rising column.
    - A pulse on `clear` empties the rows in use. After a reset every row is emptied, one a cycle.

    Marks and pulses may come only while it is `idle`. Rows may be read during a walk.
    """

    def __init__(self, size: SorterSize) -> None:
        self.size = size
        super().__init__(
            {
                "marks": In(stream.Signature(size.cell, always_ready=True)),
                "fresh": Out(1),
                "rows": In(stream.Signature(range(size.rows))),
                "columns": Out(size.side),
                "walk": In(1),
                "cells": Out(stream.Signature(size.cell)),
                "clear": In(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, size, marks = Module(), self.size, self.marks
        m.submodules.table = table = Table(size.side, size.rows)
        m.submodules.in_use = in_use = Ram(range(size.rows), size.rows)
        used = Signal(range(size.rows + 1))
        cursor = Signal(range(size.rows + 1))

        marking = delayed(m, "marking", marks.valid, TABLE_DELAY, reset=True)
        bit = delayed(m, "bit", Const(1) << delayed(m, "column", marks.p.column, 1), TABLE_DELAY - 1)
        new_row = Signal()
        m.d.sync += [self.fresh.eq(~(table.word & bit).any()), new_row.eq(marking & ~table.word.any())]
        m.d.sync += used.eq(used + new_row)
        m.d.comb += [
            table.address.eq(Mux(marks.valid, marks.p.row, self.rows.payload)),
            table.change.eq(marks.valid),
            table.changed.eq(Mux(marking, table.word | bit, 0)),
            self.columns.eq(table.word),
            in_use.write_enable.eq(new_row),
            in_use.write_address.eq(used),
            in_use.write_data.eq(delayed(m, "marked_row", marks.p.row, MARK_DELAY)),
            in_use.read_address.eq(cursor),
        ]

        clearing = Signal()
        row = Signal(range(size.rows), reset_less=True)
        columns = Signal(size.side, reset_less=True)
        rest = Signal(size.side, reset_less=True)
        with m.If(moves(self.cells)):
            m.d.sync += self.cells.valid.eq(0)
        with m.FSM():
            with m.State("wipe"):
                m.d.comb += [table.address.eq(cursor), table.change.eq(1)]
                m.d.sync += cursor.eq(cursor + 1)
                with m.If(cursor == size.rows - 1):
                    m.d.sync += self.rows.ready.eq(1)
                    m.next = "idle"
            with m.State("idle"):
                m.d.comb += self.idle.eq(~self.cells.valid)
                m.d.sync += [cursor.eq(0), clearing.eq(self.clear)]
                with m.If(self.walk | self.clear):
                    m.next = "next row"
            with m.State("next row"):
                with m.If(cursor != used):
                    m.d.sync += self.rows.ready.eq(0)
                    m.next = "visit"
                with m.Else():
                    m.d.sync += used.eq(Mux(clearing, 0, used))
                    m.next = "idle"
            with m.State("visit"):
                m.d.comb += [table.address.eq(in_use.read_data), table.change.eq(clearing)]
                m.d.sync += [row.eq(in_use.read_data), cursor.eq(cursor + 1), self.rows.ready.eq(1)]
                with m.If(clearing):
                    m.next = "next row"
                with m.Else():
                    m.next = "fetch"
            with m.State("fetch"):
                m.next = "fetched"
            with m.State("fetched"):
                m.d.sync += columns.eq(table.word)
                m.next = "next cell"
            with m.State("next cell"):
                m.d.sync += rest.eq(columns & (columns - 1))
                m.next = "offer"
            with m.State("offer"), m.If(~self.cells.valid):
                lowest = columns ^ rest
                planes = (sum(1 << k for k in range(size.side) if k >> place & 1) for place in range(size.cell_bits))
                column = Cat((lowest & plane).any() for plane in planes)
                m.d.sync += [self.cells.valid.eq(1), self.cells.payload.eq(Cat(column, row)), columns.eq(rest)]
                with m.If(rest.any()):
                    m.next = "next cell"
                with m.Else():
                    m.next = "next row"
        return m
