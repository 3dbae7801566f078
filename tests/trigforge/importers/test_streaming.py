"""Sequence and sliding models as networks on a stream."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import trigforge.lar
from tests.trigforge.importers.models import Model, ints, kinds, macs, rows, runtime, states
from trigforge import RefusedError
from trigforge.golden.nn.operations import Window
from trigforge.importers import streaming
from trigforge.importers.real_graph import RealDense
from trigforge.importers.real_models import open_model
from trigforge.importers.streaming import read_stream

WEIGHTS = Path(trigforge.lar.__file__).parent / "weights"


def play(stream, x):
    return stream.network.evaluate(x * stream.input_gain + stream.input_offset)[stream.network.output]


def shaped(proto, x):
    sizes = [size.dim_value for size in proto.graph.input[0].type.tensor_type.shape.dim[1:]]
    return x.reshape(len(x), *(1 if size == 1 else -1 for size in sizes))


def sequence():
    return Model(1, "time")


def branches():
    graph = sequence().conv(1, 2, 5, pads=[2, 2]).op("Tanh")
    return graph.op("Concat", "x", axis=1).conv(3, 1, 2, pads=[1, 0])


def skip():
    return sequence().conv(1, 1, 3, pads=[0, 2]).op("Sigmoid").op("Mul", "x")


def chomped():
    graph = sequence()
    for reach in (2, 4):
        graph.conv(1, 1, 3, dilations=[reach // 2], pads=[reach, reach]).op("Slice", ints(0), ints(-reach), ints(2))
    return graph


def strided_cell():
    graph = sequence().conv(1, 2, 3, strides=[3], pads=[2, 0]).op("Transpose", perm=[0, 2, 1])
    return graph.recurrent("GRU", 2, 3, linear_before_reset=1).linear(3, 1)


@pytest.mark.parametrize(
    ("make", "lookahead", "stride"),
    [
        (lambda: sequence().op("Sub", 3).op("Div", 2).conv(1, 1, 4, pads=[3, 0]), 0, 1),
        (lambda: sequence().conv(1, 2, 4).op("Relu").conv(2, 1, 2, dilations=[3]), 6, 1),
        (lambda: sequence().conv(1, 2, 2, strides=[2]).op("Tanh").conv(2, 1, 3, strides=[3]), 5, 6),
        (lambda: sequence().conv(1, 1, 2, dilations=[130], pads=[130, 0]), 0, 1),
        (lambda: Model(1, 150).conv(1, 1, 4, auto_pad="SAME_UPPER"), 2, 1),
        (lambda: Model("time", 1).recurrent("LSTM", 1, 2).recurrent("RNN", 2, 1), 0, 1),
        (branches, 2, 1),
        (skip, 2, 1),
        (chomped, 0, 1),
        (strided_cell, 0, 3),
        (lambda: sequence().conv(1, 2, 3).op("Transpose", perm=[0, 2, 1]).recurrent("LSTM", 2, 1), 2, 1),
        (lambda: sequence().conv(1, 2, 5, pads=[2, 2]).op("Tanh").conv(2, 1, 3, pads=[2, 2], dilations=[2]), 4, 1),
        (lambda: sequence().conv(1, 2, 6, strides=[2]).op("Tanh").conv(2, 1, 3, pads=[2, 0]), 5, 2),
    ],
)
def test_a_sequence_model_becomes_causal(make, lookahead, stride):
    proto, x = make().proto(), rows(2, 150)
    stream = read_stream(proto, "model")
    assert (stream.lookahead, stream.stride, stream.lead_in) == (lookahead, stride, 0)
    assert all(state.lag == stride for state in states(stream.network))
    ours, theirs = play(stream, x)[:, lookahead::stride], runtime(proto, shaped(proto, x))
    np.testing.assert_allclose(ours, theirs[:, : ours.shape[1]], atol=2e-5)


def test_the_verilog_gives_the_files_outputs_from_the_first_on(tmp_path):
    graph = sequence().conv(1, 2, 3, pads=[1, 1]).op("Relu").conv(2, 2, 2, pads=[1, 0])
    proto, x = graph.op("Transpose", perm=[0, 2, 1]).recurrent("RNN", 2, 1, activations=["Relu"]).proto(), rows(30, 3)
    onnx.save(proto, tmp_path / "model.onnx")
    result = trigforge.simulate(trigforge.load(tmp_path / "model.onnx", {"x": x}, channels=3, error_budget=0.002))
    wanted = runtime(proto, x.T[:, None]).T
    assert result.passed and wanted[0].any()
    np.testing.assert_allclose(result.outputs["y"], wanted, atol=0.02 * wanted.max())


def window():
    return Model(5, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Model(5).op("Mul", [1, 2, 3, 4, 5]).linear(5, 3).op("Relu").linear(3, 1),
        lambda: Model(5).op("Slice", ints(0), ints(3), ints(1)).linear(3, 1),
        lambda: Model(1, 5).conv(1, 3, 2, strides=[2]).op("Tanh").op("Flatten").linear(6, 1),
        lambda: Model(1, 5).conv(1, 1, 3, pads=[2, 0]).op("Relu").op("Gather", ints(4), axis=2).op("Add", 1),
        lambda: window().recurrent("RNN", 1, 3, last=True).linear(3, 1),
        lambda: window().recurrent("LSTM", 1, 3, last=True).linear(3, 1),
        lambda: window().recurrent("GRU", 1, 3, last=True).linear(3, 1),
        lambda: window().recurrent("GRU", 1, 3, last=True, linear_before_reset=1).linear(3, 1),
        lambda: window().recurrent("GRU", 1, 2).recurrent("LSTM", 2, 1, last=True),
        lambda: window().recurrent("RNN", 1, 2).linear(2, 2).op("Flatten").linear(10, 1),
        lambda: (
            Model(1, 5).conv(1, 2, 1, strides=[2]).op("Transpose", perm=[0, 2, 1]).recurrent("RNN", 2, 1, last=True)
        ),
    ],
)
def test_a_sliding_model_gives_the_window_that_ends_at_each_sample(make):
    proto, x = make().proto(), rows(1, 20)
    stream = read_stream(proto, "model")
    assert (stream.lookahead, stream.stride, stream.lead_in, states(stream.network)) == (4, 1, 4, [])
    theirs = runtime(proto, shaped(proto, sliding_window_view(x[0], 5)))
    assert np.ptp(theirs) > 1e-3
    np.testing.assert_allclose(play(stream, x)[0, 4:], theirs[:, 0], atol=2e-5)


def test_the_cells_of_a_window_share_their_work_and_weights():
    network = read_stream(open_model(WEIGHTS / "rnn.onnx"), "rnn").network
    dense = [layer for layer in network.layers if isinstance(layer.op, RealDense)]
    assert [layer.op.weights.size for layer in dense] == [8, 64, 64, 64, 64, 8]
    assert [layer.op.shares for layer in dense] == [None, None, *[dense[1].name] * 3, None]
    assert not dense[1].op.bias.any()
    assert [layer.op for layer in network.layers if isinstance(layer.op, Window)] == [Window((-1,), None)] * 4


@pytest.mark.parametrize(
    ("name", "count"),
    [("cnn2", 90), ("cnn3", 87), ("cnn4", 78), ("rnn", 272), ("lstm", 450), ("lstm-window", 40 + 4 * 400 + 10)],
)
def test_the_shipped_networks(name, count):
    proto, x = open_model(WEIGHTS / f"{name}.onnx"), np.abs(rows(1, 40))
    stream = read_stream(proto, name)
    given = sliding_window_view(x[0], stream.lead_in + 1) if stream.lead_in else x
    theirs = runtime(proto, shaped(proto, given)).ravel()
    np.testing.assert_allclose(play(stream, x)[0, stream.lead_in :], theirs, atol=1e-4)
    assert macs(stream.network) == count
    if name in ("cnn3", "cnn4"):
        (tagger,) = (layer for layer in stream.network.layers if layer.name == stream.tensors["tag"])
        assert (tagger.curve, tagger.op.weights.shape) == ("sigmoid", (1, 30))


def test_a_delay_joins_the_window_that_needs_it():
    assert kinds(read_stream(branches().proto(), "model").network).count("window") == 3


def test_the_lookahead_is_the_arguments_then_the_files_then_the_paddings():
    graph = sequence().conv(1, 1, 3)
    assert read_stream(graph.proto(), "model").lookahead == 2
    assert read_stream(graph.proto(lookahead="5"), "model").lookahead == 5
    assert read_stream(graph.proto(lookahead="5"), "model", lookahead=0).lookahead == 0
    with pytest.raises(RefusedError, match="not 'soon'"):
        read_stream(graph.proto(lookahead="soon"), "model")


def open_window():
    return Model("time", 1).recurrent("RNN", 1, 1, last=True)


def test_the_length_of_an_open_window():
    assert read_stream(open_window().proto(), "model", length=7).lead_in == 6


def unequal_strides():
    graph = Model(1, 8).conv(1, 1, 2, strides=[2])
    halved = graph.last
    return graph.conv(1, 1, 5, on="x").op("Add", halved)


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (lambda: Model(2, "time").conv(2, 1, 3), {}, "one sample at each position.*2 x time"),
        (lambda: sequence().conv(1, 2, 3), {}, "one value for each position"),
        (lambda: Model(5).linear(5, 2).op("Softmax"), {}, "one value for each position"),
        (lambda: Model(1, 5).conv(1, 1, 2), {"sliding": True}, "gives 4 values"),
        (lambda: Model(5).linear(5, 1), {"sliding": False}, "only run as a sliding window"),
        (lambda: Model(5).linear(5, 1), {"lookahead": -1}, "not '-1'"),
        (lambda: Model(300).linear(300, 1), {}, "the limit is 256"),
        (lambda: Model(1, 5).conv(1, 1, 3, pads=[1, 1], name="c").op("Flatten").linear(5, 1), {}, "'c' reads padding"),
        (lambda: sequence().conv(1, 1, 2, dilations=[9000], pads=[9000, 0]), {}, "spans 9001"),
        (open_window, {}, "its window's length"),
        (unequal_strides, {}, "unequal strides"),
    ],
)
def test_what_cannot_stream_is_refused(make, options, words):
    with pytest.raises(RefusedError, match=words):
        read_stream(make().proto(), "model", **options)


def test_a_wrong_conversion_is_refused(monkeypatch):
    monkeypatch.setattr(streaming._Stream, "window", lambda self, part, taps: part)
    with pytest.raises(RefusedError, match="differ from onnxruntime"):
        read_stream(window().recurrent("RNN", 1, 1, last=True).proto(), "model")
