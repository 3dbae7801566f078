from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.harness import compiled, hardware_outputs, one_layer, signed, uniform
from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Window2D
from trigforge.golden.nn.operations import Dense, Sum, Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hdl_gen.nn.timing import simulate
from trigforge.nn.seeded import seeded_network
from trigforge.testbenches.nn.bench import NetworkBench
from trigforge.testbenches.nn.strategies import networks, targets
from trigforge.testbenches.run import play


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("ii", [1, 2, 5, 12, 13, 40, 1000])
def test_no_folding_meets_the_ii_with_fewer_multipliers(ii, pack):
    network = one_layer(signed(4), uniform(signed(4), 11, 17))
    lanes = 3 if pack else 1
    fewest = min(
        -(-pe // lanes) * simd
        for pe, simd in product(range(1, 12), range(1, 18))
        if -(-11 // pe) * -(-17 // simd) <= ii
    )
    plan = plan_network(network, ii, pack=pack, form="dense")
    assert plan.ii <= ii and plan.multipliers == fewest


@settings(max_examples=60)
@given(st.data())
def test_any_ii_is_met_and_no_fifo_could_be_smaller(data):
    network = data.draw(networks())
    ii = data.draw(targets(network))
    plan = plan_network(network, ii)
    assert plan.ii <= ii
    # Those of a network on images are sized without a search.
    assume(not any(isinstance(layer.op, Window2D) for layer in network.layers))
    for name, depth in plan.depths.items():
        if depth > 1:
            assert not simulate(network, plan.foldings, plan.depths | {name: depth - 1}).timetable(
                plan.ii, plan.schedule
            )


def residual():
    """A fork into a direct path and a layer that needs all 8 beats before it answers, joined again."""
    slow = Layer("dense0", (INPUT,), Dense(uniform(signed(3), 8, 8), np.arange(8)))
    network = Network(Vector(8, signed(4)), (slow, Layer("sum1", ("dense0", INPUT), Sum((1, 3)))))
    return plan_network(network, fixed={"dense0": (4, 1), "sum1": (1, 1)})


def run_with(plan, depths, rows):
    model = compiled(NetworkCircuit(replace(plan, depths=plan.depths | depths)))
    return play(model, NetworkBench(plan, uniform(signed(4), rows, plan.network.input.size)).script())


def test_a_branch_with_too_small_a_fifo_is_named_as_blocked():
    (hang,) = run_with(residual(), {"sum1_in1": 3}, 5).failures
    assert (hang.kind, hang.stream) == ("hang", "sum1_in1")
    assert "sum1_in1 is blocked" in hang.message


@pytest.mark.parametrize("make", [residual, lambda: plan_network(seeded_network((9, 20, 7), (4, 4, 5), (3, 3), 0), 20)])
def test_advised_depths_serve_any_run_and_one_less_hurts(make):
    plan = make()
    for rows in (10, 1000):
        assert len(hardware_outputs(plan, uniform(signed(4), rows, plan.network.input.size))) == rows
    deep = {name: depth for name, depth in plan.depths.items() if depth > 1}
    assert deep
    for name, depth in deep.items():
        assert {failure.kind for failure in run_with(plan, {name: depth - 1}, 100).failures} & {"timing", "hang"}, name


def test_unrolling_a_large_layer_is_refused():
    with pytest.raises(RefusedError, match="262,144 MACs a cycle"):
        plan_network(one_layer(signed(4), uniform(signed(4), 512, 512)), 1)


def test_the_dense_embedding_network_at_four_times_the_published_rate():
    plan = plan_network(seeded_network((3, 512, 512, 512, 512, 12), (6, 4, 4, 4, 6, 6), (6, 4, 4, 4, 6), 0), 192)
    assert plan.ii <= 192 and plan.multipliers <= 1547
