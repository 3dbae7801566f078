"""The sorter alone, used as a hit search would use it: a range of cells in, that range's points out."""

import numpy as np
import pytest
from amaranth import Array, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.harness import compiled
from trigforge.golden.tracking.buckets import Axis, Buckets, Grid, scale_of
from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.tracking.bucket_planner import plan_grid
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_sorter import WINDOW_DELAY, BucketSorter, sorting_bound
from trigforge.testbenches.registers import configure
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Exactly, Script, Step, random_stalls
from trigforge.testbenches.tracking.radius import hit_beats

SIZE = SorterSize(dimensions=5, width=7, capacity=70, banks=4, axes=3, cell_bits=3)
SETTINGS = {f"{key}{axis}": Setting(field.width) for axis in range(SIZE.axes) for key, field in SIZE.axis}
#: The most cycles that `Finder` spends on a point or on the end of a query.
PER_BEAT = WINDOW_DELAY + 3


class Finder(wiring.Component):
    """Lists each event's cells. Then gives the points of each query, and a beat with `last` after them."""

    control: In(AxiLite())
    hits: In(stream.Signature(SIZE.hits))
    queries: In(stream.Signature(data.StructLayout({**SIZE.query.members, "last": 1})))
    cells: Out(stream.Signature(SIZE.cell))
    found: Out(stream.Signature(data.StructLayout({**SIZE.stored.members, "status": 1, "last": 1})))

    def elaborate(self, platform):
        m = Module()
        m.submodules.registers = registers = Registers(SETTINGS)
        m.submodules.sorter = sorter = BucketSorter(SIZE)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.hits), sorter.i)
        wiring.connect(m, sorter.cells, wiring.flipped(self.cells))
        for number, axis in enumerate(sorter.axes):
            m.d.comb += [axis[key].eq(registers.values[f"{key}{number}"]) for key, _ in SIZE.axis]

        asking, open_queries, given, waited = Signal(), Signal(8), Signal(SIZE.count), Signal(3)
        m.d.comb += [
            sorter.queries.payload.eq(self.queries.payload),
            sorter.queries.valid.eq(self.queries.valid & asking),
            self.queries.ready.eq(sorter.queries.ready & asking),
        ]
        m.d.sync += open_queries.eq(open_queries + moves(sorter.queries) - moves(sorter.spans))
        with m.FSM():
            with m.State("wait"), m.If(sorter.sorted):
                m.d.comb += sorter.list_cells.eq(1)
                m.next = "ask"
            with m.State("ask"):
                m.d.comb += asking.eq(1)
                with m.If(moves(self.queries) & self.queries.p.last):
                    m.next = "finish"
            with m.State("finish"), m.If((open_queries == 0) & ~sorter.listing):
                m.d.comb += sorter.release.eq(1)
                m.next = "wait"

        span, beat = sorter.spans.payload, self.found.payload
        m.d.comb += [
            sorter.position.eq(span.start + given),
            self.found.valid.eq(waited == WINDOW_DELAY),
            sorter.spans.ready.eq(moves(self.found) & beat.last),
        ]
        with m.If(given == span.count):
            m.d.comb += [beat.last.eq(1), beat.status.eq(sorter.overflow)]
        with m.Else():
            m.d.comb += beat.eq(Array(sorter.window)[sorter.position[: SIZE.bank_bits]])
        with m.If(moves(self.found)):
            m.d.sync += [waited.eq(0), given.eq((given + 1) * ~beat.last)]
        with m.Elif(sorter.spans.valid & ~self.found.valid):
            m.d.sync += waited.eq(waited + 1)
        return m


@pytest.fixture(scope="module")
def model():
    return compiled(Finder())


def event_step(grid, points, rng):
    held = points[: SIZE.capacity]
    buckets, cells = Buckets(grid, held), grid.cells(held)
    rows = list(dict.fromkeys((cells // SIZE.side).tolist()))
    listed = np.array([cell for row in rows for cell in buckets.occupied if cell // SIZE.side == row], int)

    # Every row in use whole, then any ranges at all, backward ones included.
    queries = [(row, 0, SIZE.side - 1) for row in rows]
    queries += [(rng.choice([*rows, rng.integers(SIZE.rows)]), *rng.integers(SIZE.side, size=2)) for _ in range(40)]
    index = np.concatenate([[*buckets.order[slice(*buckets.span(*query))], -1] for query in queries]).astype(int)
    last = index < 0
    found = {
        "point": np.vstack([held, np.zeros(SIZE.dimensions, int)])[index],
        "index": np.maximum(index, 0),
        "status": last & (len(points) > SIZE.capacity),
        "last": last,
    }
    asked = dict(zip(("row", "low", "high"), np.array(queries).T, strict=True))
    asked["last"] = np.arange(len(queries)) == len(queries) - 1
    return Step(
        {"hits": hit_beats(points, SIZE.dimensions), "queries": asked},
        {"cells": Exactly({"row": listed // SIZE.side, "column": listed % SIZE.side}), "found": Exactly(found)},
        bound=2 * sorting_bound(SIZE, len(points), len(listed)) + PER_BEAT * len(index) + SIZE.rows,
    )


axes = st.builds(Axis, st.integers(0, SIZE.dimensions - 1), st.integers(1, 40), st.integers(0, 2 * SIZE.side - 1))
sizes = st.tuples(st.integers(0, SIZE.capacity + 3), st.sampled_from([0, 3, 20, 63]))


@settings(max_examples=60)
@given(
    st.tuples(axes, axes, axes),
    st.lists(sizes, min_size=1, max_size=4),
    st.sampled_from([0, 0.3, 0.8]),
    st.integers(0, 99),
)
@example((Axis(4, 3), Axis(0, 7, 2), Axis(2, 5, 9)), [(70, 0), (71, 63), (0, 0), (70, 63), (1, 3)], 0, 0)
def test_events_back_to_back_are_sorted_and_queried_as_in_the_golden_model(model, axes, sizes, stall, seed):
    grid, rng = Grid(axes, SIZE.cell_bits), np.random.default_rng(seed)
    values = {}
    for number, axis in enumerate(axes):
        fields = {"dimension": axis.dimension, "scale": scale_of(axis.side), "origin": axis.origin}
        values |= {f"{key}{number}": value for key, value in fields.items()}
    steps = configure(SETTINGS, values)
    steps += [
        event_step(grid, rng.integers(-1 - far, far + 1, (n, SIZE.dimensions)) * (far > 0), rng) for n, far in sizes
    ]
    run = play(model, Script(steps, "hits", "found"), stalls=random_stalls(model.channels, stall, seed), seed=seed)
    assert run.failures == ()


def test_the_planner_passes_over_a_wide_dimension_that_repeats_another():
    points = np.random.default_rng(0).integers(-1, 2, (5000, 5)) + np.random.default_rng(1).integers(-60, 60, (5000, 1))
    points[:, [1, 4]] = np.random.default_rng(2).integers(-10, 10, (5000, 2))
    chosen = {axis.dimension for axis in plan_grid(SIZE, points, side=4).axes}
    assert {1, 4} < chosen


def test_the_planner_keeps_offset_points_clear_of_the_folds():
    points = np.random.default_rng(0).integers(37, 37 + 4 * 6, (500, 2))
    for axis in plan_grid(SIZE, points, side=4).axes:
        cells = axis.cells(points, SIZE.cell_bits)[np.argsort(points[:, axis.dimension])]
        assert (np.diff(cells) >= 0).all() and len(set(cells)) == 7
