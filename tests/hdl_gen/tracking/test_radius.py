from dataclasses import replace
from functools import cache
from math import floor, isqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import compiled
from trigforge.golden.tracking.buckets import Axis, Grid
from trigforge.golden.tracking.radius import OVER_CAPACITY, RadiusSearch
from trigforge.hdl_gen.tracking.bucket_planner import plan_grid
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.radius import RadiusCircuit
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.testbenches.registers import configure
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script, Step, random_stalls
from trigforge.testbenches.tracking import radius_stimuli
from trigforge.testbenches.tracking.radius import RadiusEvent, hit_beats, radius_script, radius_steps

#: A group as wide as the window, the narrowest of everything, and four axes with a radius as wide as the format.
SQUARE = RadiusPlan(SorterSize(dimensions=5, width=8, capacity=203, banks=4, axes=3, cell_bits=3), 4, max_radius=12)
NARROW = RadiusPlan(SorterSize(dimensions=1, width=9, capacity=64, banks=2, axes=2, cell_bits=1), 1, max_radius=1)
DEEP = RadiusPlan(SorterSize(dimensions=4, width=5, capacity=150, banks=8, axes=4, cell_bits=2), 2, max_radius=31)
every_plan = pytest.mark.parametrize("plan", [SQUARE, NARROW, DEEP], ids=["square", "narrow", "deep"])


@cache
def model_of(plan):
    return compiled(RadiusCircuit(plan))


def run(plan, script, stall=0, seed=0):
    model = model_of(plan)
    return play(model, script, stalls=random_stalls(model.channels, stall, seed), seed=seed)


def planned(plan, inputs, most=None):
    radius_squared = floor(inputs["radius"] ** 2)
    grid = plan_grid(plan.sorter, inputs["points"], isqrt(radius_squared))
    return RadiusEvent(plan, RadiusSearch(radius_squared, grid, most), inputs["points"])


def clump(plan, count, seed=0):
    return np.random.default_rng(seed).integers(-6, 7, (count, plan.sorter.dimensions))


@every_plan
@pytest.mark.parametrize(("stall", "most"), [(0, None), (0.5, None), (0, 1), (0.5, 9)])
def test_the_corners_one_after_another(plan, stall, most):
    events = [planned(plan, inputs, most) for inputs in radius_stimuli.corners(plan).values()]
    assert run(plan, radius_script(plan, events), stall).failures == ()
    assert any(event.expected.received.cut for event in events) == (most is not None)


@every_plan
def test_any_events_back_to_back_on_any_grid(plan):
    size = plan.sorter
    axes = st.tuples(st.integers(0, size.dimensions - 1), st.integers(0, 2 * size.side - 1))

    @settings(max_examples=50)
    @given(
        st.lists(radius_stimuli.events(plan), min_size=1, max_size=3),
        st.lists(axes, min_size=size.axes, max_size=size.axes),
        st.none() | st.integers(1, 20),
        st.sampled_from([0, 0.3, 0.9]),
        st.integers(0, 99),
    )
    def check(inputs, axes, most, stall, seed):
        radius_squared = floor(inputs[0]["radius"] ** 2)
        grid = Grid(tuple(Axis(dimension, isqrt(radius_squared), origin) for dimension, origin in axes), size.cell_bits)
        events = [RadiusEvent(plan, RadiusSearch(radius_squared, grid, most), event["points"]) for event in inputs]
        assert run(plan, radius_script(plan, events), stall, seed).failures == ()

    check()


@every_plan
@pytest.mark.parametrize("stall", [0, 0.6])
def test_an_event_past_the_capacity_is_flagged_and_the_next_is_unharmed(plan, stall):
    capacity, search = plan.sorter.capacity, planned(plan, {"points": clump(plan, 50), "radius": 1}).search
    counts = [capacity + 1, capacity, 3 * capacity, 0, 1, capacity]
    events = [RadiusEvent(plan, search, clump(plan, count, seed) // 3) for seed, count in enumerate(counts)]
    assert run(plan, radius_script(plan, events), stall).failures == ()
    assert [event.expected.received.status for event in events] == [OVER_CAPACITY, 0, OVER_CAPACITY, 0, 0, 0]


def test_full_queues_lose_no_edge_while_the_output_is_shut():
    event = planned(SQUARE, {"points": np.zeros((203, 5), int), "radius": 3})
    shut = np.arange(9000) % 4500 < 3000
    result = play(model_of(SQUARE), radius_script(SQUARE, [event]), stalls={"edges": shut})
    assert result.failures == () and len(event.expected.received.keys) == 203 * 202 // 2
    begun, ended = result.traces["phases"].finishes
    assert ended - begun > 2 * SQUARE.windows(event.buckets), "the search was never held back"


def test_a_reset_in_any_phase_leaves_nothing_behind():
    first, second = (planned(SQUARE, {"points": clump(SQUARE, 60, seed), "radius": 9}, most=12) for seed in (1, 2))
    cycles = run(SQUARE, radius_script(SQUARE, [first])).cycles
    # Register reads pass the time between the last point and the reset.
    for reads in range(0, cycles // 2, 4):
        reading = configure(SQUARE.registers, {"radius": 9})[-1]
        waiting = [replace(reading, barrier=False)] * reads
        steps = [*radius_steps(SQUARE, [first]), *waiting, Step(reset=True), *radius_steps(SQUARE, [second])]
        assert run(SQUARE, Script(steps, "hits", "edges"), seed=reads).failures == (), reads


@pytest.mark.parametrize(
    ("written", "radius_squared"), [({}, 12**2), ({"radius": 7}, 7**2), ({"radius": 3, "excess": 31}, 4**2 - 1)]
)
def test_the_other_registers_need_no_writing(written, radius_squared):
    side, points = isqrt(radius_squared), clump(SQUARE, 200)
    grid = Grid(tuple(Axis(dimension, side, 4) for dimension in range(3)), 3)
    event = RadiusEvent(SQUARE, RadiusSearch(radius_squared, grid), points)
    send = Step({"hits": hit_beats(points, 5)}, {"edges": event.expected}, bound=event.bound + SQUARE.sorter.rows)
    steps = [*(configure(SQUARE.registers, written) if written else []), send]
    assert run(SQUARE, Script(steps, "hits", "edges")).failures == ()
    assert len(event.expected.received.keys) > 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: SorterSize(3, 8, 100, banks=3),
        lambda: SorterSize(3, 8, 0),
        lambda: RadiusPlan(SQUARE.sorter, group=8),
        lambda: NARROW.values(RadiusSearch(4, Grid((Axis(0, 2), Axis(0, 2)), 1))),
    ],
)
def test_a_bad_plan_is_refused(make):
    with pytest.raises(ValueError):
        make()
