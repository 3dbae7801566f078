from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.harness import compiled, hardware_outputs, signed, uniform, unsigned
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Sum, Vector, Window
from trigforge.golden.nn.steps import Table
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.testbenches.nn.bench import NetworkBench
from trigforge.testbenches.run import play


def flatten(name, source, length):
    return Layer(name, (source,), Window(tuple(range(length)), 1))


def convolution(frame, window, weights):
    dense = Dense(exact(weights), np.zeros(len(weights), int))
    return Network(frame, (Layer("window0", ("x",), window), Layer("dense1", ("window0",), dense)))


@pytest.mark.slow
def test_a_ramp_through_every_kernel_padding_and_stride_and_then_another():
    x, cases = np.array([np.arange(1, 8), np.arange(-11, -18, -1), np.arange(21, 28)]), {}
    for kernel in (1, 2, 3, 4):
        causal, same, valid = (kernel - 1, 0), ((kernel - 1) // 2, kernel // 2), (0, 0)
        for stride, padding in product((1, kernel + 1), (causal, same, valid)):
            wanted = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), padding)), kernel, 1)[:, ::stride]
            cases[Window(tuple(range(-padding[0], kernel - padding[0])), wanted.shape[1], stride)] = wanted
    names = {window: f"w{index}" for index, window in enumerate(cases)}
    layers = [Layer(name, ("x",), window) for window, name in names.items()]
    # The windows take turns at giving their taps in one beat. Those of one length are flattened together.
    fixed = {name: (len(window.taps) if index % 2 else 1, 1) for index, (window, name) in enumerate(names.items())}
    flats, rows = [], []
    for length in sorted({window.length for window in cases}):
        alike = [window for window in cases if window.length == length]
        if alike[1:]:
            layers.append(Layer(f"both{length}", tuple(names[window] for window in alike), Concat()))
        flats.append(flatten(f"flat{length}", layers[-1].name if alike[1:] else names[alike[0]], length))
        rows.append(np.concatenate([cases[window] for window in alike], axis=2).reshape(3, -1))
    everything = Layer("all0", tuple(layer.name for layer in flats), Concat())
    network = Network(Vector(1, signed(6), 7), (*layers, *flats, everything))
    assert hardware_outputs(plan_network(network, fixed=fixed), x).tolist() == np.hstack(rows).tolist()


@pytest.mark.parametrize("ii", [11, 27])
def test_an_impulse_through_a_dilated_kernel(ii):
    plan = plan_network(convolution(Vector(1, unsigned(1), 9), Window((-2, 0, 2), 9), [[3, 5, -7]]), ii)
    assert (plan.ii, plan.foldings["window0"].at_once) == (ii, ii == 11)
    assert hardware_outputs(plan, np.eye(9, dtype=int)[[4, 8, 0]]).tolist() == [
        [0, 0, -7, 0, 5, 0, 3, 0, 0],
        [0, 0, 0, 0, 0, 0, -7, 0, 5],
        [5, 0, 3, 0, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize("steps", [3, 2])
def test_a_flatten_keeps_the_channels_of_a_step_together(steps):
    x = np.arange(1, 4 * steps + 1).reshape(2, -1)
    network = convolution(Vector(2, unsigned(4), steps), Window(tuple(range(steps)), 1), np.eye(2 * steps, dtype=int))
    assert hardware_outputs(plan_network(network, 4 * steps), x).tolist() == x.tolist()


def test_uneven_taps_and_taps_that_never_meet_the_frame():
    x, taps = uniform(signed(5), 9, 6, 4), (-9, -2, -1, 3, 8)
    layers = [Layer(f"w{pe}", ("x",), Window(taps, 5, 2)) for pe in (2, 20)]
    network = Network(Vector(4, signed(5), 6), (*layers, Layer("both0", ("w2", "w20"), Concat())))
    y = hardware_outputs(plan_network(network, fixed={"w2": (2, 2), "w20": (20, 4)}), x.reshape(9, -1))
    wanted = np.pad(x, ((0, 0), (9, 11), (0, 0)))[:, [[9 + 2 * p + tap for tap in 2 * taps] for p in range(5)]]
    assert y.tolist() == wanted.reshape(9, -1).tolist()


def test_every_input_code_of_tables_that_mirror_in_each_way():
    rising = np.arange(128) * 3 // 5
    tables = [Table(rising, 1, 0), Table(128 + rising[:16], 3, 255), Table(64 + rising[::2], 0, 128)]
    layers = [Layer(f"table{index}", ("x",), Sum(), table) for index, table in enumerate(tables)]
    everything = Layer("all3", tuple(layer.name for layer in layers), Concat())
    x = np.arange(-512, 512)
    y = hardware_outputs(plan_network(Network(Vector(1, signed(10), 4), (*layers, everything)), 12), x.reshape(-1, 4))
    assert y.reshape(-1, 3).T.tolist() == [table.apply(x, signed(10))[0].tolist() for table in tables]


@pytest.mark.parametrize(
    ("window", "most"),
    [
        (Window(tuple(range(200)), 1), 3),
        (Window((199,), 1), 3),
        (Window(tuple(range(-15, 16)), 200), 31 * 2 + 3),
        (Window((-80, -40, 0), 200), 81 * 2 + 3),
    ],
)
def test_a_window_stores_no_more_than_its_span(window, most):
    network = convolution(Vector(2, signed(4), 200), window, uniform(signed(4), 1, 2 * len(window.taps)))
    plan = plan_network(network, 20_000, form="dense")
    assert plan.lanes("window0") == 1 and plan.depths["window0_store"] <= most
    assert all(depth <= 3 for name, depth in plan.depths.items() if name != "window0_store")


def test_a_ring_with_one_place_less_misses_the_schedule():
    plan = plan_network(convolution(Vector(2, signed(4), 9), Window((-2, 0, 1), 9), uniform(signed(4), 1, 6)), 54)
    smaller = replace(plan, depths=plan.depths | {"window0_store": plan.depths["window0_store"] - 1})
    run = play(compiled(NetworkCircuit(smaller)), NetworkBench(plan, uniform(signed(4), 9, 18)).script())
    assert {failure.kind for failure in run.failures} & {"timing", "hang"}


@pytest.mark.parametrize(
    ("length", "options", "words"),
    [
        (9, {"ii": 8}, "The best II is 10"),
        (9, {"fixed": {"window0": (3, 3)}}, "a PE of 1, 2, 4, 12, not 3"),
        (200_000, {}, "the limit is 524,288"),
        (None, {}, "stream"),
    ],
)
def test_what_a_frame_cannot_do_is_refused(length, options, words):
    window = Window((-1, 0, 1) if length else (-2, -1, 0), length)
    with pytest.raises(RefusedError, match=words):
        plan_network(convolution(Vector(4, signed(4), length), window, uniform(signed(4), 2, 12)), **options)
