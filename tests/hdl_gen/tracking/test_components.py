from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trigforge.golden.formats import Format
from trigforge.golden.tracking.components import ComponentsSpec, ScoredGraph, Status
from trigforge.hdl_gen.top import generate
from trigforge.hdl_gen.tracking.components import ConnectedComponents
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan
from trigforge.testbenches.build import build
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script, Step, random_stalls
from trigforge.testbenches.tracking.components import components_script, edge_beats, event_steps, received_labels
from trigforge.testbenches.tracking.components_graphs import corner_graphs, event, graph_strategy, hard_graphs, path
from trigforge.tracking.components_inputs import read_events

#: Two banks of parents, of which the second is not full, and a capacity that fills no word and no group.
BANKED = ComponentsPlan(ComponentsSpec(33_001), lanes=7)
CRAMPED = ComponentsPlan(ComponentsSpec(45, Format.of_bits(5, signed=True)), lanes=3, label_lanes=4, queue=2)
SERIAL = ComponentsPlan(ComponentsSpec(64, Format.of_bits(3, signed=False)), lanes=1, label_lanes=1, queue=5)
SMALLEST = ComponentsPlan(ComponentsSpec(1), lanes=2, label_lanes=2, queue=2)
every_plan = pytest.mark.parametrize(
    "plan", [BANKED, CRAMPED, SERIAL, SMALLEST], ids=["banked", "cramped", "serial", "smallest"]
)


@cache
def model(plan):
    return build(generate(ConnectedComponents(plan)))


def check(plan, script, stall=0.0, seed=0, stalls=None):
    run = play(model(plan), script, stalls=stalls or random_stalls(model(plan).channels, stall, seed), seed=seed)
    assert run.passed, run.failures
    return run


def graphs_of(plan, *inputs):
    return [graph for arrays in inputs for graph in read_events(plan.spec, arrays).graphs]


def run_events(plan, graphs, **options):
    return check(plan, components_script(plan, graphs), **options)


def fan(scores, cut):
    """Edge k joins node k + 1 to node 0, so the labels show which edges were kept."""
    return ScoredGraph(len(scores) + 1, np.stack([np.arange(len(scores)) + 1, np.zeros(len(scores), int)]), scores, cut)


@every_plan
@settings(max_examples=40)
@given(st.data(), st.sampled_from([0, 0.3, 0.8]), st.integers(0, 1000))
def test_random_events_back_to_back(plan, data, stall, seed):
    run_events(plan, graphs_of(plan, data.draw(graph_strategy(plan.spec.capacity))), stall=stall, seed=seed)


@every_plan
@pytest.mark.parametrize("stall", [0, 0.5])
def test_corners_back_to_back(plan, stall):
    run_events(plan, graphs_of(plan, *corner_graphs(plan.spec.capacity).values()), stall=stall)


@every_plan
def test_each_corner_alone_keeps_its_own_bound_from_power_up(plan):
    for seed, arrays in enumerate(corner_graphs(plan.spec.capacity).values()):
        run_events(plan, graphs_of(plan, arrays), seed=seed)


def test_no_order_of_edges_makes_the_walks_long():
    for name, arrays in hard_graphs(4000).items():
        traces = run_events(BANKED, graphs_of(BANKED, arrays)).traces
        assert traces["merge_steps"].events == traces["kept"].beats
        assert traces["merge_steps"].beats <= np.log2(4000) * traces["kept"].beats, name


def test_a_graph_across_the_banks():
    pairs = np.random.default_rng(3).integers(32_000, 33_001, (1500, 2))
    labels = received_labels(BANKED, run_events(BANKED, graphs_of(BANKED, event(33_001, pairs))))
    assert (labels[2**15 :] < 2**15).any()


def test_float32_scores_compare_as_ieee_754_says():
    zero_to_infinity = [0, 1, 0x7FFFFF, 0x800000, 0x3EFFFFFF, 0x3F000000, 0x3F000001, 0x7F7FFFFF, 0x7F800000]
    magnitudes = np.array([*zero_to_infinity, 0x7F800001, 0x7FC00000, 0x7FFFFFFF], np.uint32)
    noise = np.random.default_rng(0).integers(0, 2**32, 20, np.uint32)
    values = np.concatenate([magnitudes, magnitudes | 0x80000000, noise]).view(np.float32)
    run = run_events(BANKED, [fan(values, cut) for cut in values])
    kept = received_labels(BANKED, run).reshape(len(values), -1)[:, 1:] == 0
    assert kept.tolist() == [[float(score) > float(cut) for score in values] for cut in values]


@pytest.mark.parametrize("plan", [CRAMPED, SERIAL], ids=["signed", "unsigned"])
def test_every_integer_score_against_every_cut(plan):
    codes = np.arange(plan.spec.scores.lo, plan.spec.scores.hi + 1)
    labels = received_labels(plan, run_events(plan, [fan(codes, int(cut)) for cut in codes]))
    assert np.array_equal(labels.reshape(len(codes), -1)[:, 1:] == 0, codes > codes[:, None])


@pytest.mark.parametrize("stall", [0, 0.6])
def test_a_flagged_event_is_drained_and_the_next_is_unharmed(stall):
    (good,) = graphs_of(CRAMPED, event(45, path(np.arange(0, 45, 3))))
    line = path(np.arange(20)).T

    def flawed(nodes, edge=0, row=0, index=0, score=15):
        ends, scores = line.copy(), np.full(19, 15)
        ends[row, edge], scores[edge] = index, score
        return ScoredGraph(nodes, ends, scores, good.cut)

    bad = [
        (flawed(46), Status.OVER_CAPACITY),
        (flawed(63, index=62), Status.OVER_CAPACITY),
        (flawed(20, index=20), Status.BAD_INDEX),
        (flawed(20, edge=18, row=1, index=63), Status.BAD_INDEX),
        (flawed(20, edge=8, index=20, score=-16), Status.BAD_INDEX),
        (flawed(0), Status.BAD_INDEX),
        (flawed(50, index=50), Status.OVER_CAPACITY | Status.BAD_INDEX),
    ]
    run = run_events(CRAMPED, [graph for flaw, _ in bad for graph in (flaw, good)], stall=stall)
    beats = run.traces["labels"].received()
    assert beats["status"][beats["last"] == 1].tolist() == [code for _, status in bad for code in (status, 0)]
    assert np.array_equal(received_labels(CRAMPED, run), np.tile(CRAMPED.spec.labels(good), len(bad)))


def test_lanes_not_in_use_may_lie_anywhere_and_hold_anything():
    rng = np.random.default_rng(1)
    (graph,) = graphs_of(BANKED, event(90, rng.integers(0, 90, (60, 2)), rng.random(60)))
    (packed,) = edge_beats(BANKED, graph)
    # The first and the last beat have no lane in use.
    used = np.pad(rng.permutation(np.arange(20 * 7) < 60).reshape(20, 7), ((1, 1), (0, 0)))
    beats = {"used": used @ (1 << np.arange(7)), "nodes": np.full(22, 90), "last": (np.arange(22) == 21) * 1}
    for name, junk in (("source", 65_535), ("target", 3), ("score", 0x3F800000)):
        beats[name] = np.full((22, 7), junk)
        beats[name][used] = packed[name].ravel()[:60]
    script = components_script(BANKED, [graph])
    steps = [replace(step, send={"edges": beats}) if "edges" in step.send else step for step in script.steps]
    check(BANKED, replace(script, steps=steps))


def test_no_cycle_goes_on_clearing():
    small, full = event(40, path(np.arange(40))), event(33_001, path(np.arange(0, 33_001, 7)))
    from_power_up = run_events(BANKED, graphs_of(BANKED, small)).cycles
    assert from_power_up < 39 + 2 * 40 + 60
    run = run_events(BANKED, graphs_of(BANKED, full, small, small))
    assert all(later - earlier <= from_power_up for earlier, later in pairwise(run.traces["labels"].finishes))


def test_edges_come_in_at_a_beat_a_cycle_while_the_last_event_drains():
    quiet = event(100, np.ones((7 * 500, 2)), scores=0)
    run = run_events(BANKED, graphs_of(BANKED, event(33_001, []), quiet))
    assert run.traces["edges"].stalled == 0
    assert run.traces["edges"].finishes[1] < run.traces["labels"].finishes[0]


def test_an_output_that_stops_for_long_loses_nothing():
    graphs = graphs_of(CRAMPED, *hard_graphs(45).values())
    run = run_events(CRAMPED, graphs, stalls={"labels": np.arange(400) < 397})
    assert run.traces["edges"].stalled > 400


@pytest.mark.parametrize("cycles", [1, 20, 70, 130, 200])
def test_a_reset_in_any_phase_leaves_nothing_behind(cycles):
    first, second = graphs_of(BANKED, event(90, path(np.arange(90))), event(90, [(88, 3)]))
    (interrupted,) = event_steps(BANKED, first)
    (idle,) = edge_beats(BANKED, graphs_of(BANKED, event(5, np.ones((7 * cycles, 2)), scores=0))[0])
    waiting = Step({"edges": idle | {"last": np.zeros(cycles, int)}}, bound=cycles)
    setup = list(components_script(BANKED, [first]).steps)[:-1]
    steps = [*setup, interrupted, waiting, Step(reset=True), *components_script(BANKED, [second]).steps]
    run = check(BANKED, Script(steps, "edges", "labels"))
    assert np.array_equal(received_labels(BANKED, run)[-90:], BANKED.spec.labels(second))
