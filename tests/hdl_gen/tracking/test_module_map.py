"""What the catalogue's tests leave out: changes of table, tables that do not fit or come early, and deep tables."""

from functools import cache

import numpy as np
import pytest

from tests.harness import compiled
from trigforge.golden.tracking.module_map import Connections
from trigforge.hdl_gen.tracking.module_map import ModuleMapCircuit
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script, Step, random_stalls
from trigforge.testbenches.tracking.module_map import MappedEvent, map_script, table_beats
from trigforge.testbenches.tracking.module_map_stimuli import corners
from trigforge.testbenches.tracking.polar import position_beats

#: Its words take two parts of the RAM.
PLAN = ModuleMapPlan(capacity=203, modules=300, connections=40_000, lanes=4)


@cache
def model():
    return compiled(ModuleMapCircuit(PLAN))


def failures(script, stall=0):
    return play(model(), script, stalls=random_stalls(model().channels, stall, 1)).failures


def event(modules, connections, hits=60):
    """On the last modules that have connections, with a slope that differs from word to word."""
    pairs, rng = np.stack(np.tril_indices(modules, -1))[:, :connections], np.random.default_rng(hits)
    table = Connections(modules, pairs, np.arange(connections) * 37 % 2048, np.full(connections, 1023))
    codes = rng.integers(9000, 12_000, (3, hits))
    return MappedEvent(PLAN, table, codes, pairs.max(initial=20) - rng.integers(12, size=hits))


@pytest.mark.parametrize("stall", [0, 0.6])
def test_every_corner_in_turn_with_its_own_table(stall):
    assert failures(map_script(PLAN, [MappedEvent(PLAN, *case) for case in corners(PLAN).values()]), stall) == ()


def test_what_just_fits_passes_and_one_more_is_flagged_without_harm_to_the_next():
    sizes = [(300, 40_000, 203), (300, 40_001, 9), (30, 400, 50), (301, 10, 9), (30, 400, 204), (30, 400, 51)]
    events = [event(*size) for size in sizes]
    assert [each.expected.edges.status for each in events] == [0, 1, 0, 1, 1, 0]
    assert all(
        len(each.expected.edges.keys) and each.expected.edges.cut for each in events if not each.expected.edges.status
    )
    assert failures(map_script(PLAN, events)) == ()


def test_a_search_waits_for_a_table_that_has_begun_and_a_table_waits_for_a_search():
    slow, other = event(300, 5000, 200), event(40, 700)
    hits, more = ({"hits": position_beats(each.codes, module=each.module)} for each in (slow, other))
    steps = [
        Step({"table": table_beats(slow.table), **hits}, {"edges": slow.expected}, 5300 + slow.bound, pause=50),
        Step({"table": table_beats(other.table)}, bound=740),
        Step(more, {"edges": other.expected}, other.bound),
    ]
    assert failures(Script(steps, "hits", "edges", events=2)) == ()


def test_a_reset_empties_the_table():
    before, after = event(30, 400), event(30, 0)
    *_, hits_only = map_script(PLAN, [after]).steps
    steps = [*map_script(PLAN, [before]).steps, Step(barrier=True), Step(reset=True), hits_only]
    assert failures(Script(steps, "hits", "edges", events=2)) == ()
