"""The sparse and the unrolled MVAU, and how the planner picks among the forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import hardware_outputs, one_layer, signed, uniform, unsigned
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Sum, Vector
from trigforge.golden.nn.steps import Scale
from trigforge.golden.rounding import Rounding
from trigforge.hdl_gen.nn import adder_graph as graphs
from trigforge.hdl_gen.nn.estimates import plan_resources
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hdl_gen.nn.trimming import trim
from trigforge.hdl_gen.tidy import MODULE
from trigforge.hdl_gen.top import generate
from trigforge.nn.seeded import seeded_network
from trigforge.testbenches.nn.strategies import arrays, formats

BIG = (3, 512, 512, 512, 512, 12)


def forms(plan):
    return [folding.form for folding in plan.foldings.values()]


def summed(graph, x):
    """An adder graph on Python's own integers."""
    values = list(x)
    for parts in (*graph.shared, *graph.outputs):
        values.append(sum((-1) ** negative * values[source] * 2**shift for source, shift, negative in parts))
    return values[len(values) - len(graph.outputs) :]


@settings(max_examples=60)
@given(st.data(), st.booleans())
def test_an_adder_graph_is_its_matrix_with_the_solver_and_without(data, solved):
    rows, columns = data.draw(st.integers(1, 12)), data.draw(st.integers(1, 12))
    matrix = data.draw(arrays(data.draw(formats()), rows, columns)) * data.draw(arrays(Format(0, 1), rows, columns))
    x = data.draw(formats() | st.just(Format(0, 0)))
    graph = graphs._adder_graph(tuple(map(tuple, matrix.tolist())), x, graphs.solver_version() if solved else None)
    values = uniform(signed(9), columns).tolist()
    assert summed(graph, values) == (matrix.astype(object) @ values).tolist()


@pytest.mark.skipif(not graphs.solver_version(), reason="alkaid has no wheel here")
def test_the_solver_shares_sums_within_tiles_of_a_matrix_too_large_for_it(monkeypatch):
    monkeypatch.setattr(graphs, "TILE_WEIGHTS", 400)
    matrix = uniform(signed(6), 30, 50)
    graph, values = graphs.adder_graph(matrix, unsigned(6)), list(range(50))
    assert summed(graph, values) == (matrix @ values).tolist() and graph.adders < 0.7 * graphs.digit_count(matrix)


def test_a_wrong_adder_graph_is_noticed():
    graph = graphs.adder_graph(matrix := uniform(signed(5), 4, 6), unsigned(4))
    first, *rest = graph.outputs[2]
    wrong = replace(graph, outputs=(*graph.outputs[:2], (first.moved(1, False), *rest), graph.outputs[3]))
    with pytest.raises(AssertionError):
        wrong.check(matrix)


@pytest.mark.parametrize(("form", "ii"), [("sparse", 9), ("sparse", 40), ("unrolled", 1), ("unrolled", 3)])
def test_each_form_gives_the_products_of_a_matrix_with_empty_and_full_rows(form, ii):
    weights = uniform(signed(5), 13, 17) * (uniform(unsigned(2), 13, 17, seed=1) == 0)
    weights[4], weights[9], weights[:, 5] = 0, -16, 0
    x = np.concatenate([uniform(signed(6), 20, 17), np.where([weights[9] > 0, weights[9] < 0], 31, -32)])
    plan = plan_network(one_layer(signed(6), weights, bias := np.arange(13) * 7 - 40), ii, form=form)
    assert forms(plan) == [form] and plan.ii <= ii
    assert (hardware_outputs(plan, x) == x @ weights.T + bias).all()


@pytest.mark.parametrize("mode", Rounding)
def test_an_unrolled_layer_rounds_and_saturates_every_sum_with_any_gain(mode):
    gains = np.array([1, 2, 8, 32, -4, 3, 45, 0])
    step = Scale(
        gains, np.arange(8) * 5 - 11, 2, signed(4), mode, guard=2, clip=np.array([[-99, 0] * 4, [99, 99, 5, 7] * 2])
    )
    network, x = one_layer(signed(8), [[1]] * 8, [3] * 8, step), np.arange(-128, 128)[:, None]
    plan = plan_network(network, 1, form="unrolled")
    assert plan.multipliers == 1 and (hardware_outputs(plan, x) == network.evaluate(x).values["dense0"]).all()


def test_unrolled_layers_in_a_row_are_one_pipeline_with_no_enable():
    plan = plan_network(seeded_network((5, 9, 7, 3), (5,) * 4, (4,) * 3, 0), 1)
    modules = {
        module[1]: module[0] for module in MODULE.finditer(generate(NetworkCircuit(plan)).files["trigforge_top.v"])
    }
    assert [name for name in modules if name.endswith("outlet")] == ["trigforge_top__core__dense2_outlet"]
    assert all("if (" not in modules[f"trigforge_top__core__dense{index}"] for index in range(3))


def test_an_unrolled_layer_with_two_readers_ends_its_pipeline():
    first, second = (
        Dense(exact(uniform(signed(4), 3, 4)), exact([1, 2, 3])),
        Dense(exact(np.eye(3, dtype=int) * 5), exact([0] * 3)),
    )
    layers = (
        Layer("dense0", ("x",), first),
        Layer("dense1", ("dense0",), second),
        Layer("sum2", ("dense0", "dense1"), Sum((1, 1))),
    )
    x = uniform(signed(4), 9, 4)
    y = hardware_outputs(plan_network(Network(Vector(4, signed(4)), layers), 1), x)
    assert (y == 6 * (x @ first.weights.T + first.bias)).all()


def test_neurons_that_are_unread_or_constant_go_and_no_output_changes():
    relu = Scale(np.ones(5, int), np.zeros(5, int), 0, unsigned(4))
    first = Dense(exact([[1, 0], [0, 0], [2, -1], [1, 1], [0, 1]]), exact([0, 9, 1, -99, 2]))
    second = Dense(exact([[3, 2, 0, 7, 0], [0, -1, 0, 1, 4]]), exact([5, 6]))
    network = Network(
        Vector(2, signed(3)), (Layer("dense0", ("x",), first, relu), Layer("dense1", ("dense0",), second))
    )
    trimmed, kept = trim(network)
    assert kept["dense0"].tolist() == [0, 4] and trimmed.layers[1].op.bias.tolist() == [5 + 18, 6 - 9]
    x = uniform(signed(3), 30, 2)
    assert (hardware_outputs(plan_network(network, 2), x) == network.evaluate(x).values["dense1"]).all()


def test_the_planner_picks_a_form_for_each_layer():
    network = seeded_network(BIG, (6,) * 6, (6, 4, 4, 4, 6), 0, nonzero=(1536, 9000, 9000, 9000, 1464))
    plan, dense = plan_network(network, 128), plan_network(network, 128, form="dense")
    used = plan_resources(plan)
    assert forms(plan) == ["dense", *["sparse"] * 4] and plan.ii <= 128
    assert plan.multipliers <= 400 < dense.multipliers and used.bram36 <= 166
    assert forms(plan_network(seeded_network((6, 8, 3), (6,) * 3, (6, 6), 0), 1)) == ["unrolled"] * 2


def test_a_network_too_large_to_unroll_is_folded_where_unrolling_would_be_smaller():
    assert forms(plan_network(seeded_network((150, 150, 150), (6,) * 3, (3, 3), 0), 3)) == ["dense"] * 2


def test_a_sparse_matrix_gives_the_golden_model_the_same_sums():
    (layer,) = seeded_network((300, 200), (8, 8), (6,), 0, nonzero=(900,)).layers
    x = uniform(signed(8), 7, 1, 300)
    assert (layer.op.apply([x], [Vector(300, signed(8))]) == x @ layer.op.weights.T.astype(int) + layer.op.bias).all()
    assert not isinstance(layer.op._matrix(np.int32), np.ndarray)
