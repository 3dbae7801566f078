from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import hardware_outputs, one_layer, signed, uniform, unsigned
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Sum, Vector
from trigforge.golden.nn.steps import Scale, Thresholds
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.hdl_gen.nn.packing import choose_packing
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.nn.seeded import seeded_network
from trigforge.testbenches.nn.bench import row_size
from trigforge.testbenches.nn.strategies import arrays, networks, plans

NARROW = Format(-7, 7)


@settings(max_examples=24)
@given(st.data())
def test_any_network_in_any_folding_equals_its_model_and_keeps_its_schedule(data):
    network = data.draw(networks(most_layers=3, most_size=9))
    x = data.draw(arrays(network.input.format, 40, row_size(network.input)))
    assert (
        hardware_outputs(data.draw(plans(network)), x).tolist() == network.evaluate(x).values[network.output].tolist()
    )


@pytest.mark.parametrize(
    ("inputs", "weights", "lanes"),
    [
        (unsigned(4), NARROW, 4),
        (unsigned(4), signed(4), 3),
        (unsigned(6), signed(4), 3),
        (signed(8), signed(8), 2),
        (signed(16), signed(16), 1),
    ],
)
def test_macs_in_a_dsp(inputs, weights, lanes):
    assert choose_packing(inputs, weights).lanes == lanes


@pytest.mark.parametrize(
    ("inputs", "weights"), [(unsigned(4), NARROW), (signed(4), signed(4)), (unsigned(2), signed(2))]
)
def test_packed_products_never_disturb_each_other(inputs, weights):
    lanes = min(choose_packing(inputs, weights).lanes, 4)
    column = np.array(list(product([weights.lo, -1, 0, weights.hi], repeat=lanes))).reshape(-1, 1)
    x = np.arange(inputs.lo, inputs.hi + 1)[:, None]
    plan = plan_network(one_layer(inputs, column), fixed={"dense0": (lanes, 1)})
    assert plan.multipliers == 1
    assert (hardware_outputs(plan, x) == x @ column.T).all()


def test_every_input_at_the_extreme_that_matches_its_weight():
    weights = np.concatenate([uniform(signed(4), 4, 64), np.full((1, 64), -8)])
    x = np.concatenate([np.where(weights > 0, 7, -8), np.where(weights > 0, -8, 7)])
    y = hardware_outputs(plan_network(one_layer(signed(4), weights), fixed={"dense0": (3, 16)}), x)
    assert (y == x @ weights.T).all() and y.max() == 4096


@pytest.mark.parametrize(("input_bits", "weight_bits"), [(18, 27), (19, 27), (27, 18), (28, 19), (18, 3), (40, 33)])
def test_operands_at_the_edges_of_a_dsp(input_bits, weight_bits):
    ends = [[values.lo, values.hi, -1] for values in (signed(input_bits), signed(weight_bits))]
    x, weights = (np.array(list(product(values, repeat=2)), object) for values in ends)
    plan = plan_network(one_layer(signed(input_bits), weights), fixed={"dense0": (2, 2)})
    assert hardware_outputs(plan, x).tolist() == (x @ weights.T).tolist()


@pytest.mark.parametrize(("sizes", "fixed"), [((5, 12, 6), ((3, 2), (2, 4))), ((7, 7, 3), ((2, 2), (2, 2)))])
def test_foldings_that_do_not_line_up(sizes, fixed):
    network = seeded_network(sizes, (5, 4, 6), (3, 4), seed=1)
    x = uniform(signed(5), 30, sizes[0])
    y = hardware_outputs(plan_network(network, fixed=dict(zip(("dense0", "dense1"), fixed, strict=True))), x)
    assert (y == network.evaluate(x).values["dense1"]).all() and len(np.unique(y)) > 10


def every_sum(step, sums):
    """Checks a layer that is only `step` on every value of `sums`."""
    network = Network(Vector(step.channels, sums), (Layer("step0", (INPUT,), Sum(), step),))
    x = np.arange(sums.lo, sums.hi + 1)[:, None].repeat(step.channels, axis=1)
    assert (hardware_outputs(plan_network(network, 2), x) == step.apply(x, sums)[0]).all()


@pytest.mark.parametrize("mode", Rounding)
def test_every_tie_in_every_rounding_mode(mode):
    overflow = Overflow.WRAP if mode is Rounding.HALF_UP else Overflow.SATURATE
    every_sum(Scale(exact([1, -3, 2]), exact([0, 1, -4]), 2, signed(4), mode, overflow), signed(7))


@pytest.mark.parametrize(("reach", "sums"), [(10, Format(-256, 256)), (1000, signed(8)), (200, unsigned(8))])
def test_thresholds_far_inside_and_far_outside_the_sums(reach, sums):
    levels = np.sort(uniform(Format(-reach, reach), 3, 6))
    every_sum(Thresholds(exact(levels), np.array([False, True, False]), Format(-3, 3)), sums)
