from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qonnx.custom_op.general.multithreshold import multithreshold

from tests.harness import one_layer, signed, uniform
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Sum, Vector
from trigforge.golden.nn.steps import Scale, Thresholds
from trigforge.golden.rounding import Rounding
from trigforge.testbenches.nn.strategies import arrays, formats, inputs, networks


def test_sixteen_products_of_minus_eight_need_twelve_bits():
    network = one_layer(signed(4), [[-8] * 16])
    assert network.vectors["dense0"].format.width == 12
    assert network.evaluate(np.full((1, 16), -8)).values["dense0"].tolist() == [[1024]]


@pytest.mark.parametrize("bits", [24, 25, 53, 54, 63, 64, 100])
def test_sums_are_exact_past_what_floats_and_machine_words_hold(bits):
    top = 1 << bits - 3
    network = one_layer(Format(0, top + 1), [[7, 1]], bias=[-1])
    assert network.evaluate(exact([[top + 1, top]])).values["dense0"].tolist() == [[(1 << bits) + 6]]


@settings(max_examples=60)
@given(st.data())
def test_dense_is_a_dot_product_in_python_integers(data):
    vector = Vector(5, data.draw(formats()))
    weights, x = data.draw(arrays(data.draw(formats()), 3, 5)), data.draw(inputs(vector, 4))
    got = one_layer(vector.format, weights, [3, -4, 5]).evaluate(x).values["dense0"]
    assert got.tolist() == (x.astype(object) @ weights.astype(object).T + [3, -4, 5]).tolist()


@settings(max_examples=100)
@given(st.data())
def test_every_layer_stays_in_its_format_and_small_types_lose_nothing(data):
    network = data.draw(networks())
    x = data.draw(inputs(network.input))
    values = network.evaluate(x).values
    for layer in network.layers:
        allowed, found = network.vectors[layer.name].format, Format.covering(values[layer.name])
        assert allowed.lo <= found.lo and found.hi <= allowed.hi
        if layer.step:
            read = [values[name].reshape(len(x), network.vectors[name].length, -1) for name in layer.inputs]
            sums = layer.op.apply(read, network.inputs_of(layer))
            assert layer.step.apply(sums, signed(400))[0].reshape(len(x), -1).tolist() == values[layer.name].tolist()


def test_a_tie_that_rounds_up_into_saturation_is_counted():
    step = Scale(exact([1]), exact([0]), 1, signed(3), Rounding.HALF_EVEN)
    y, saturated = step.apply(np.array([[5], [6], [7], [-9], [-11]]), signed(8))
    assert (y.ravel().tolist(), saturated) == ([2, 3, 3, -4, -4], 2)


def test_what_a_relu_cuts_is_not_saturation():
    step = Scale(exact([1]), exact([0]), 0, Format(0, 3), clip=exact([[0], [1000]]))
    y, saturated = step.apply(np.array([[-9], [2], [4]]), signed(8))
    assert (y.ravel().tolist(), saturated) == ([0, 2, 3], 1)


def test_guard_bits_give_a_sixth_its_ties():
    x = np.arange(0, 100)[:, None]
    step = Scale(exact([2731]), exact([0]), 4, signed(8), Rounding.HALF_EVEN, guard=10)
    assert step.apply(x, signed(8))[0].ravel().tolist() == [round(Fraction(value, 6)) for value in range(100)]


@pytest.mark.parametrize(("reach", "sums"), [(10, Format(-256, 256)), (1000, signed(8))])
def test_thresholds_are_those_of_qonnx(reach, sums):
    levels, x = np.sort(uniform(Format(-reach, reach), 3, 7)), np.arange(sums.lo, sums.hi + 1)[:, None].repeat(3, 1)
    y, _ = Thresholds(exact(levels), np.zeros(3, bool), Format(-3, 4)).apply(exact(x), sums)
    assert (y == multithreshold(x.astype(float), levels, out_bias=-3)).all()


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([Layer("a0", ("b1",), Sum())], "come after"),
        ([Layer("a0", ("x",), Sum()), Layer("b1", ("x",), Sum())], "must be read"),
        ([Layer("a0", ("x",), Dense(np.ones((2, 4), int), np.ones(2, int)))], "cannot take"),
    ],
)
def test_a_graph_that_makes_no_sense_is_not_made(layers, words):
    with pytest.raises(ValueError, match=words):
        Network(Vector(3, signed(4)), tuple(layers))
