from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.harness import compiled, hardware_outputs, signed, uniform, unsigned
from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Previous, Sum, Vector
from trigforge.golden.nn.steps import FullTable
from trigforge.hdl_gen.nn.depths import plain_links
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hdl_gen.nn.sweeps import Sweeps
from trigforge.hdl_gen.nn.timing import simulate, token_model
from trigforge.nn.layer_file import layers_text, read_layers
from trigforge.testbenches.nn.bench import NetworkBench, row_size
from trigforge.testbenches.nn.strategies import networks, plans
from trigforge.testbenches.run import play


def chain(frame, *operations):
    names = ["x", *(f"layer{index}" for index in range(len(operations)))]
    return Network(frame, tuple(map(Layer, names[1:], zip(names), operations, strict=False)))


def convolution(height, width):
    window = Window2D(Axis(height, height, 3, before=1), Axis(width, width, 2))
    return chain(Vector(2, signed(4), height * width), window, Dense(uniform(signed(4), 3, 12), np.arange(3)))


def assert_equals_its_model(plan):
    network = plan.source
    x = uniform(network.input.format, 4, row_size(network.input))
    assert hardware_outputs(plan, x).tolist() == network.evaluate(x).values[network.output].tolist()


def test_every_kind_of_window_in_every_kind_of_beat():
    """All give 6 x 4 positions of a 7 x 5 image, so that one circuit can hold them."""
    windows = [
        (Window2D(Axis(7, 6, 4, before=1), Axis(5, 4, 2, 2, 3, 3), None), (1, 2, 4, 8, 16)),
        (Window2D(Axis(7, 3, 2, 3, repeat=2), Axis(5, 2, 1, 2, before=-1, repeat=2), 9), (1, 4)),
        (Window2D(Axis(7, 2, before=-4, repeat=3), Axis(5, 4, 4, 1, 2, 9), spread=True), (2, 4)),
    ]
    cases = {f"w{index}{pe:02}": (window, pe) for index, (window, pes) in enumerate(windows) for pe in pes}
    layers = [Layer(name, ("x",), window) for name, (window, _) in cases.items()]
    network = Network(Vector(2, signed(4), 35), (*layers, Layer("all0", tuple(cases), Concat())))
    assert_equals_its_model(plan_network(network, fixed={name: (pe, 1) for name, (_, pe) in cases.items()}))


def test_pooling_by_part_of_a_pixel_by_whole_pixels_and_all_at_once():
    window = Layer("window0", ("x",), Window2D(Axis(5, 3, 3, 2, before=1), Axis(4, 2, 2, 2)))
    reductions = [Reduce(6, "max"), Reduce(6, "sum"), Reduce(6, "sum", (3, 3, 2, 2, 3, 5))]
    foldings = [(1, 1), (2, 2), (4, 12), (4, 24)]
    cases = {f"r{a}{b}": (op, lanes) for a, op in enumerate(reductions) for b, lanes in enumerate(foldings)}
    layers = [Layer(name, ("window0",), op) for name, (op, _) in cases.items()]
    network = Network(Vector(4, signed(5), 20), (window, *layers, Layer("all0", tuple(cases), Concat())))
    assert_equals_its_model(plan_network(network, fixed={name: lanes for name, (_, lanes) in cases.items()}))


def test_every_input_code_of_full_tables():
    tables = [FullTable(uniform(signed(7), size), shift, half) for size, shift, half in ((2, 3, True), (16, 1, False))]
    tables += [FullTable(uniform(unsigned(9), 128), shift, True) for shift in (0, 2, 4)]
    layers = [Layer(f"table{index}", ("x",), Sum(), table) for index, table in enumerate(tables)]
    network = Network(Vector(1, signed(9)), (*layers, Layer("all0", tuple(layer.name for layer in layers), Concat())))
    x = np.arange(-256, 256)
    y = hardware_outputs(plan_network(network, 5), x[:, None])
    assert y.T.tolist() == [table.apply(x, signed(9))[0].tolist() for table in tables]


def test_line_buffers_hold_the_rows_of_a_kernel_whatever_the_height():
    short, tall = (plan_network(convolution(height, 10), height * 10 * 6, form="dense") for height in (8, 400))
    assert short.depths == tall.depths and tall.ii == 400 * 10 * 6
    assert tall.depths["layer0_store"] * tall.lanes("x") <= (2 * 10 + 5) * 2
    assert all(depth <= 8 for name, depth in tall.depths.items() if name != "layer0_store")


def test_line_buffers_that_are_too_small_are_noticed():
    plan = plan_network(convolution(4, 5), 60, form="dense")
    smaller = replace(plan, depths=plan.depths | {"layer0_store": plan.depths["layer0_store"] - 3})
    run = play(compiled(NetworkCircuit(smaller)), NetworkBench(plan, uniform(signed(4), 9, 40)).script())
    assert {failure.kind for failure in run.failures} & {"timing", "hang"}


@settings(max_examples=40)
@given(st.data())
def test_sweeps_and_their_fifos_give_the_schedule_that_event_by_event_simulation_does(data):
    network = data.draw(networks())
    assume(not any(isinstance(layer.op, Previous) for layer in network.layers))
    plan = data.draw(plans(network))
    unlimited = plan.network, plan.foldings, plain_links(plan.network, plan.foldings)
    fast, slow = Sweeps(*token_model(*unlimited)), simulate(*unlimited)
    for ii in (max(plan.ii - 1, 1), plan.ii, 2 * plan.ii):
        ours, theirs = fast.timetable(ii), slow.timetable(ii)
        assert (ours and (ours.schedule, ours.drain)) == (theirs and (theirs.schedule, theirs.drain))
    assert simulate(plan.network, plan.foldings, plan.depths).timetable(plan.ii).schedule == plan.schedule


def test_a_layer_file_keeps_windows_and_pools(tmp_path):
    window = Window2D(Axis(3, 2, 2, 2, before=1), Axis(2, 2, repeat=2), None, spread=True)
    network = chain(Vector(2, signed(4), 6), window, Reduce(2, "sum", (1, 2, 3, 4) * 2))
    (tmp_path / "net.layers").write_text(layers_text(network))
    assert [layer.op for layer in read_layers(tmp_path / "net.layers").layers] == [layer.op for layer in network.layers]


def test_an_image_that_would_take_too_many_beats_is_refused():
    with pytest.raises(RefusedError, match="the limit is 8,388,608"):
        plan_network(convolution(1000, 1000), 10**8)
