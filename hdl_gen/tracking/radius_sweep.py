"""The order of the search: which points meet which, so that each pair in adjacent cells meets once."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.buckets import later_rows
from trigforge.hdl_gen.streams import Level, Register, moves, successor
from trigforge.hdl_gen.tracking.bucket_directory import QUERIES_IN_FLIGHT
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan


def window_layout(plan: RadiusPlan) -> data.StructLayout:
    """`count` positions from `start`, for a group of `members`. A group's `first` window starts with the group."""
    size = plan.sorter
    return data.StructLayout(
        {"start": size.count, "count": range(size.banks + 1), "members": range(plan.group + 1), "first": 1}
    )


class Sweep(wiring.Component):
    """Turns each occupied cell into the windows that its points are to be compared with, one a cycle.

    The cell's points are taken a group at a time. A group meets the rest of its cell, the next cell of its row, and
    three cells of each later adjacent row, in the order of their numbers. A cell takes at least two cycles more than
    there are such rows. No window is started without `room`, and `busy` is high until the last one is out.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        self.plan, size = plan, plan.sorter
        self.steps = later_rows(size.axes)
        super().__init__(
            {
                "cells": In(stream.Signature(size.cell)),
                "queries": Out(stream.Signature(size.query)),
                "spans": In(stream.Signature(size.span)),
                "room": In(1),
                "windows": Out(stream.Signature(window_layout(plan), always_ready=True)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.open_cells = open_cells = Level(QUERIES_IN_FLIGHT)
        m.d.comb += open_cells.up.eq(moves(self.cells))
        self._ask(m)
        runs = self._replay(m, finished=open_cells.down)
        cutting = self._cut(m, runs)
        m.d.comb += self.busy.eq(open_cells.any | runs.valid | cutting)
        return m

    def _ask(self, m: Module) -> None:
        """One query for the cell itself, and then one for each row."""
        size, cell = self.plan.sorter, self.cells.payload
        m.submodules.queries = queries = Register(size.query)
        wiring.connect(m, queries.o, wiring.flipped(self.queries))
        query = queries.i.payload
        turn = Signal(range(len(self.steps) + 1))
        m.d.comb += [
            queries.i.valid.eq(self.cells.valid),
            self.cells.ready.eq(queries.i.ready & (turn == len(self.steps))),
            query.row.eq(cell.row),
            query.low.eq(cell.column),
            query.high.eq(cell.column),
        ]
        with m.If(moves(queries.i)):
            m.d.sync += turn.eq(successor(turn, len(self.steps) + 1))
        before = Mux(cell.column.any(), cell.column - 1, 0)
        after = Mux(cell.column.all(), cell.column, cell.column + 1)
        places = [cell.row.word_select(axis, size.cell_bits) for axis in reversed(range(size.axes - 1))]
        with m.Switch(turn):
            for number, step in enumerate(self.steps, 1):
                moved = list(zip(places, step, strict=True))
                outside = Cat(place == (size.side - 1 if by > 0 else 0) for place, by in moved if by).any()
                with m.Case(number):
                    m.d.comb += [
                        query.row.eq(Cat((place + by)[: size.cell_bits] for place, by in reversed(moved))),
                        query.low.eq(Mux(outside, 1, before) if any(step) else cell.column),
                        query.high.eq(Mux(outside, 0, after)),
                    ]

    def _replay(self, m: Module, finished: Signal) -> stream.Interface:
        """Gathers a cell's answers, and goes through those that are not empty once for each group."""
        size, group, rows = self.plan.sorter, self.plan.group, len(self.steps)
        answers = [Signal(size.span, name=f"answer{k}", reset_less=True) for k in range(rows + 1)]
        arrived = Signal(range(rows + 1))
        gathered = Signal()
        m.d.comb += self.spans.ready.eq(~gathered)
        with m.If(moves(self.spans)):
            m.d.sync += [this.eq(later) for this, later in zip(answers, [*answers[1:], self.spans.p], strict=True)]
            m.d.sync += [arrived.eq(successor(arrived, rows + 1)), gathered.eq(arrived == rows)]

        layout = window_layout(self.plan).members | {"count": size.count}
        m.submodules.runs = runs = Register(data.StructLayout(layout))
        spans = [Signal(size.span, name=f"span{k}", reset_less=True) for k in range(rows)]
        pending = Signal(rows)
        filled = Signal(rows, reset_less=True)
        left = Signal(size.count, reset_less=True)
        run, more_groups = runs.i.payload, left > group
        rest = Cat(pending[k] & pending[:k].any() for k in range(rows))
        m.d.comb += [
            runs.i.valid.eq(pending.any()),
            run.first.eq(pending[0]),
            run.members.eq(Mux(more_groups, group, left)),
        ]
        for k in reversed(range(rows)):
            with m.If(pending[k]):
                m.d.comb += [run.start.eq(spans[k].start), run.count.eq(spans[k].count)]

        with m.If(~pending.any()):
            any_points = Cat(answer.count.any() for answer in answers[1:])
            m.d.sync += [span.eq(answer) for span, answer in zip(spans, answers[1:], strict=True)]
            m.d.sync += [left.eq(answers[0].count), filled.eq(any_points)]
            with m.If(gathered):
                m.d.sync += [pending.eq(any_points), gathered.eq(0)]
        with m.Elif(runs.i.ready & rest.any()):
            m.d.sync += pending.eq(rest)
        with m.Elif(runs.i.ready):
            own = spans[0]
            m.d.sync += [own.start.eq(own.start + group), own.count.eq(own.count - group), left.eq(left - group)]
            m.d.sync += pending.eq(Mux(more_groups, filled, 0))
            m.d.comb += finished.eq(~more_groups)
        return runs.o

    def _cut(self, m: Module, runs: stream.Interface) -> Signal:
        """Cuts each run of positions into windows. The result is high while it holds a run."""
        banks, window = self.plan.sorter.banks, self.windows.payload
        run = Signal.like(runs.payload, name="run", reset_less=True)
        cutting = Signal()
        longer = run.count > banks
        m.d.comb += runs.ready.eq(~cutting | (self.room & ~longer))
        m.d.sync += [
            self.windows.valid.eq(cutting & self.room),
            window.start.eq(run.start),
            window.count.eq(Mux(longer, banks, run.count)),
            window.members.eq(run.members),
            window.first.eq(run.first),
        ]
        with m.If(runs.ready):
            m.d.sync += [run.eq(runs.payload), cutting.eq(runs.valid)]
        with m.Elif(self.room):
            m.d.sync += [run.start.eq(run.start + banks), run.count.eq(run.count - banks), run.first.eq(0)]
        return cutting
