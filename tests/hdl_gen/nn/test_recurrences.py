import numpy as np
import pytest

from tests.harness import hardware_outputs, signed, uniform
from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.steps import Scale, Table
from trigforge.hdl_gen.nn.planner import best_ii, plan_network


def shift(size, bits, width):
    return Scale(np.ones(size, int), np.zeros(size, int), bits, signed(width))


def tanh(width, bits):
    return Table(np.rint(np.tanh(np.arange(0.5, 32) / 16) * (2 ** (width - 1) - 1)).astype(int), bits, 0)


def sigmoid(width, bits):
    return Table(np.rint((2**width - 1) / (1 + np.exp(-np.arange(0.5, 32) / 8))).astype(int), bits, 2**width - 1)


def gate(name, source, units, inputs, step, width=4):
    seed = ord(name[0])
    dense = Dense(uniform(signed(width), units, inputs, seed=seed), np.arange(units) * 9 + seed % 11 + 1)
    return Layer(name, (source,), dense, step)


def lstm(inputs, units, steps, more=0):
    """No two tensors have one format. Each has `more` bits than the few that a quick build needs."""
    curves = {"i": sigmoid(4 + more, 3), "f": sigmoid(5 + more, 2), "g": tanh(4 + more, 3), "o": sigmoid(6 + more, 4)}
    return Vector(inputs, signed(5 + more), steps), (
        Layer("h0", (), Previous("h1", Vector(units, signed(6 + more), steps))),
        Layer("c0", (), Previous("c1", Vector(units, signed(9 + more), steps))),
        Layer("both0", ("x", "h0"), Concat()),
        *(gate(f"{name}0", "both0", units, inputs + units, step, 4 + more) for name, step in curves.items()),
        Layer("kept0", ("f0", "c0"), Product(), shift(units, 5, 10 + more)),
        Layer("new0", ("i0", "g0"), Product(), shift(units, 1, 7 + more)),
        Layer("c1", ("kept0", "new0"), Sum((1, 2)), shift(units, 0, 9 + more)),
        Layer("curve0", ("c1",), Sum(), tanh(8 + more, 2)),
        Layer("h1", ("o0", "curve0"), Product(), shift(units, 8, 6 + more)),
    )


def test_an_lstm_with_a_bias_for_each_gate_and_a_format_for_each_tensor():
    network, x = Network(*lstm(3, 2, 5)), uniform(signed(5), 8, 5, 3)
    layers = {layer.name: layer for layer in network.layers}

    def curve(name, sums):
        return layers[name].step.apply(sums, signed(32))[0].astype(int)

    h, c, wanted = np.zeros((8, 2), int), np.zeros((8, 2), int), []
    for now in x.swapaxes(0, 1):
        both = np.hstack([now, h])
        i, f, g, o = (curve(n, both @ layers[n].op.weights.T + layers[n].op.bias) for n in ("i0", "f0", "g0", "o0"))
        c = ((f * c >> 5) + 2 * (i * g >> 1)).clip(-256, 255)
        h = o * curve("curve0", c) >> 8
        wanted.append(h)
    y = hardware_outputs(plan_network(network, best_ii(network)), x.reshape(8, -1))
    assert y.tolist() == np.hstack(wanted).tolist() and len(np.unique(y)) > 15


def test_a_gru_and_an_rnn_on_it_of_which_only_the_last_step_is_kept():
    layers = (
        Layer("h0", (), Previous("h1", Vector(3, signed(6), 4))),
        Layer("both0", ("x", "h0"), Concat()),
        gate("z0", "both0", 3, 5, sigmoid(4, 3)),
        gate("r0", "both0", 3, 5, sigmoid(4, 3)),
        Layer("reset0", ("r0", "h0"), Product(), shift(3, 4, 6)),
        Layer("both1", ("x", "reset0"), Concat()),
        gate("n0", "both1", 3, 5, tanh(6, 3)),
        Layer("apart0", ("h0", "n0"), Sum((1, -1))),
        Layer("kept0", ("z0", "apart0"), Product()),
        Layer("h1", ("n0", "kept0"), Sum((16, 1)), shift(3, 4, 6)),
        Layer("s0", (), Previous("s1", Vector(2, signed(7), 4))),
        Layer("both2", ("s0", "h1"), Concat()),
        gate("s1", "both2", 2, 5, shift(2, 3, 7)),
        Layer("last0", ("s1",), Window((3,), 1)),
    )
    network, x = Network(Vector(2, signed(5), 4), layers), uniform(signed(5), 20, 8)
    y = hardware_outputs(plan_network(network), x)
    assert y.tolist() == network.evaluate(x).values["s1"][:, -2:].tolist() and len(np.unique(y)) > 15


def test_states_that_lag_by_several_positions_or_by_the_whole_frame():
    layers = (
        Layer("near0", (), Previous("sum2", Vector(3, signed(9), 7), lag=3)),
        Layer("far1", (), Previous("sum2", Vector(3, signed(9), 7), lag=8)),
        Layer("sum2", ("x", "near0", "far1"), Sum((1, -1, 1)), shift(3, 0, 7)),
    )
    x = uniform(signed(5), 12, 7, 3)
    wanted = x.copy()
    for position in range(3, 7):
        wanted[:, position] -= wanted[:, position - 3]
    y = hardware_outputs(plan_network(Network(Vector(3, signed(5), 7), layers), 16), x.reshape(12, -1))
    assert y.tolist() == wanted.reshape(12, -1).tolist()


def tagger():
    """An LSTM of 20 units over 20 steps, with the whole sequence flattened into a dense layer."""
    frame, cell = lstm(6, 20, 20, more=8)
    flat = Layer("flat0", ("h1",), Window(tuple(range(20)), 1))
    return Network(frame, (*cell, flat, gate("dense0", "flat0", 5, 400, shift(5, 16, 14), 14)))


def test_an_ii_that_a_recurrence_cannot_reach_is_refused_with_the_best():
    network = tagger()
    best = best_ii(network)
    assert plan_network(network, best).ii == best
    with pytest.raises(RefusedError, match=f"recurrence.* The best II is {best}"):
        plan_network(network, best - 1)


def test_a_recurrence_gets_the_multipliers_that_its_ii_needs_and_no_more():
    # With two multipliers a gate takes 20 x 13 cycles a step, or 5,200 in all, and with three it takes 3,600.
    plan = plan_network(tagger(), 5000)
    assert 3600 < plan.ii <= 5000 and plan.multipliers == 4 * 3 + 3 + 1
