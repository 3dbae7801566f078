from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import compiled, signed, uniform
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Loadable, Peak, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.steps import Scale, Table
from trigforge.hdl_gen.arithmetic import signed_digits
from trigforge.hdl_gen.nn.stream_network import StreamNetwork
from trigforge.hdl_gen.nn.stream_plan import plan_stream
from trigforge.testbenches.nn.strategies import arrays, formats, steps
from trigforge.testbenches.nn.stream_bench import StreamBench
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script, Step

FORMATS = formats(st.integers(1, 8) | st.sampled_from([17, 19]))


def outputs(plan, x, loaded=None, model=None):
    bench = StreamBench(plan, exact(x), loaded)
    run = play(model or compiled(StreamNetwork(plan)), bench.script())
    assert run.failures == () and (run.latency, run.ii) == (plan.latency, 1)
    return bench.outputs(run)


def dense(name, outputs, inputs, loadable=True, bits=5):
    room = Loadable(name, signed(bits), signed(9)) if loadable else None
    return Dense(uniform(signed(bits), outputs, inputs, seed=inputs), uniform(signed(9), outputs), room)


def shift(size, bits, target):
    return Scale(np.ones(size, int), np.zeros(size, int), bits, target)


def convolution(taps, outputs=1, loadable=True):
    layers = (
        Layer("window0", ("x",), Window(taps, None)),
        Layer("dense1", ("window0",), dense("dense1", outputs, len(taps), loadable)),
    )
    return Network(Vector(1, signed(7), None), layers)


def cell(lag=1, loadable=True):
    """A gated cell with a table and two products in its loop."""
    state = Previous("sum5", Vector(3, signed(8), None), lag)
    layers = (
        Layer("state0", (), state),
        Layer("concat1", ("x", "state0"), Concat()),
        Layer("dense2", ("concat1",), dense("dense2", 3, 4, loadable), Table(exact(np.arange(16, 32)), 6, 32)),
        Layer("dense3", ("concat1",), dense("dense3", 3, 4, loadable), shift(3, 4, signed(8))),
        Layer("product4", ("dense2", "state0"), Product()),
        Layer("sum5", ("product4", "dense3"), Sum((1, -16)), shift(3, 5, signed(8))),
    )
    return Network(Vector(1, signed(7), None), layers)


def own_weights(network, channels, seed=0):
    sets = [layer.op for layer in network.layers if isinstance(layer.op, Dense)]
    return {
        op.loadable.name: tuple(
            uniform(room, channels, *like.shape, seed=seed)
            for room, like in ((op.loadable.weights, op.weights), (op.loadable.bias, op.bias))
        )
        for op in sets
    }


@given(st.integers(-(2**40), 2**40))
def test_signed_digits_add_up_and_are_never_neighbours(value):
    digits = list(signed_digits(value))
    assert sum(-(1 << bits) if minus else 1 << bits for bits, minus in digits) == value
    assert all(np.diff([bits for bits, _ in digits]) > 1)


@st.composite
def stream_networks(draw):
    vectors, layers = {"x": Vector(draw(st.integers(1, 2)), draw(FORMATS), None)}, []

    def add(op, *inputs, narrowed=False):
        read = [vectors[name] for name in inputs]
        layers.append(Layer(f"layer{len(layers)}", inputs, op, draw(steps(op.result(read))) if narrowed else None))
        vectors[layers[-1].name] = layers[-1].result(read)
        return layers[-1].name

    last = "x"
    for index in range(draw(st.integers(1, 3))):
        last = add(Concat(), last, "x") if draw(st.booleans()) else last
        taps = tuple(sorted(draw(st.sets(st.integers(-5, 0), min_size=1, max_size=3))))
        last = add(Window(taps, None, start=draw(st.integers(0, 3))), last)
        size, room = draw(st.integers(1, 3)), Loadable(f"set{index}", draw(FORMATS), draw(FORMATS))
        weights, bias = draw(arrays(room.weights, size, vectors[last].size)), draw(arrays(room.bias, size))
        last = add(Dense(weights, bias, draw(st.sampled_from([room, None]))), last, narrowed=True)
    return Network(vectors["x"], tuple(layers))


@settings(max_examples=12)
@given(st.data(), stream_networks(), st.sampled_from([40, 80, 130, 200, 480]), st.booleans())
def test_any_convolutions_at_any_clock(data, network, clock, winograd):
    x = data.draw(arrays(network.input.format, 7, 20 * network.input.size))
    assert (
        outputs(plan_stream(network, clock, winograd=winograd), x).tolist()
        == network.evaluate(x).values[network.output].tolist()
    )


def test_a_window_and_a_state_see_zeros_before_their_starts():
    layers = (
        Layer("window0", ("x",), Window((-1, 0), None, start=2)),
        Layer("state1", (), Previous("sum2", Vector(2, signed(8), None), start=3)),
        Layer("sum2", ("window0", "state1"), Sum((1, 1)), shift(2, 0, signed(8))),
    )
    y = outputs(plan_stream(Network(Vector(1, signed(7), None), layers), 200), np.array([[1, 2, 3, 4, 5, 6]]))
    assert y.reshape(-1, 2).tolist() == [[0, 0], [0, 0], [0, 3], [3, 4], [7, 9], [12, 15]]


@pytest.mark.parametrize("loadable", [False, True])
def test_an_impulse_through_a_dilated_kernel_stays_in_its_channel(loadable):
    network, x = convolution((-4, -2, 0), loadable=loadable), np.zeros((5, 8), int)
    x[3, 1] = 1
    (weights,), (bias,) = network.layers[1].op.weights, network.layers[1].op.bias
    plan, wanted = plan_stream(network, 200), np.full((5, 8), bias)
    wanted[3, [5, 3, 1]] += weights
    assert (outputs(plan, x) == wanted).all()
    assert plan.multipliers == 3 * loadable


@pytest.mark.parametrize("clock", [120, 160])
def test_new_weights_count_from_the_very_first_output(clock):
    """Also with as many channels as outputs. Each instance's weights are loaded over the last one's."""
    network, x = convolution((-2, -1, 0), outputs=3), uniform(signed(7), 11, 5)
    plan, loaded = plan_stream(network, clock), own_weights(network, 11)
    weights, bias = loaded["dense1"]
    assert plan.multipliers == 1 + 3 * 2
    assert (outputs(plan, x, loaded)[:, :3] == weights[:, :, 2] * x[:, :1] + bias).all()


@pytest.mark.parametrize(("clock", "lag", "loadable"), [(80, 1, True), (480, 1, True), (160, 2, False)])
def test_a_recurrence_keeps_each_channel_apart(clock, lag, loadable):
    network, x = cell(lag, loadable), uniform(signed(7), 13, 30)
    loaded = own_weights(network, 13) if loadable else {}
    y = outputs(plan_stream(network, clock), x, loaded)
    for channel in (0, 12):
        alone = {name: (weights[channel, None], bias[channel, None]) for name, (weights, bias) in loaded.items()}
        assert (y[channel] == network.evaluate(x[channel, None], alone).values["sum5"]).all()
    assert len(np.unique(y)) > 50


def test_a_reset_in_the_middle_of_a_record_forgets_it():
    plan = plan_stream(cell(loadable=False), 480)
    (record,) = StreamBench(plan, uniform(signed(7), 12, 10)).script().steps
    cut_short = Step({"x": {"data": record.send["x"]["data"][:53]}}, record.expect, bound=53)
    assert (
        play(compiled(StreamNetwork(plan)), Script([cut_short, replace(record, reset=True)], "x", "y")).failures == ()
    )


def test_a_recurrence_that_cannot_close_is_refused_with_the_clocks_that_work():
    with pytest.raises(RefusedError, match=r"cannot close within one bunch crossing at 40 MHz.* clocks: .*480"):
        network = cell()
        twice = replace(network.layers[-1], step=Table(exact(np.arange(128)), 3, -1))
        plan_stream(Network(network.input, (*network.layers[:-1], twice)), 40)


def test_older_taps_add_nothing_to_the_latency():
    def latency(taps):
        first = convolution((-1, 0))
        narrowed = replace(first.layers[1], step=shift(1, 4, signed(8)))
        more = (
            Layer("window2", ("dense1",), Window(taps, None)),
            Layer("dense3", ("window2",), dense("dense3", 1, len(taps))),
        )
        return plan_stream(Network(first.input, (first.layers[0], narrowed, *more)), 480).latency

    assert latency(tuple(range(-15, 1))) == latency((-1, 0))


def test_the_maximum_finder_on_every_order_of_three_values():
    layers = Layer("window0", ("x",), Window((-2, -1, 0), None)), Layer("peak1", ("window0",), Peak())
    x = np.array(list(np.ndindex(3, 3, 3))) * 2 - 1
    y = outputs(plan_stream(Network(Vector(1, Format(-1, 3), None), layers), 480), x)
    assert y[:, 2].tolist() == [b if b > a and b >= c else 0 for a, b, c in x]
