"""Float ONNX models on vectors and frames."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.onnx_models import Graph
from tests.trigforge.importers.models import Model, ints, kinds, predict, rows, runtime, states
from trigforge import RefusedError
from trigforge.importers import onnx_file, real_operators
from trigforge.importers.real_draft import Activation
from trigforge.importers.real_models import is_quantised, open_model, read_real


def read(graph, length=None):
    return read_real(graph.proto(), "model", length)


def agreeing(graph, length=None):
    model = read(graph, length)
    x = rows(5, *model.input_shape)
    theirs = runtime(graph.proto(), x)
    assert np.ptp(theirs, axis=0).max() > 1e-3
    np.testing.assert_allclose(predict(model, x), theirs, atol=2e-5)
    return model


def test_an_impulse_through_a_dilated_kernel():
    model = read(Model(1, 9).op("Conv", [[[1, 2, 3]]], dilations=[2], pads=[4, 0]))
    assert predict(model, np.eye(9)[[2]]).tolist() == [[0, 0, 3, 0, 2, 0, 1, 0, 0]]


@pytest.mark.parametrize(
    "change",
    [
        {"dilations": [2]},
        {"strides": [2]},
        {"pads": [1, 0]},
        {"pads": [0, 1]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "SAME_LOWER", "strides": [3]},
    ],
)
def test_each_attribute_of_a_convolution_changes_the_output(change):
    plain, changed = (agreeing(Model(2, 10).conv(2, 3, 4, **attributes)) for attributes in ({}, change))
    assert predict(plain, rows(1, 20)).tolist() != predict(changed, rows(1, 20)).tolist()


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_automatic_padding_with_a_dilation(mode):
    graph, x = Model(2, 9).conv(2, 3, 2, dilations=[3], auto_pad=mode), rows(1, 2, 9)
    (theirs,) = ReferenceEvaluator(graph.proto()).run(None, {"x": x.astype(np.float32)})
    np.testing.assert_allclose(predict(read(graph), x), theirs.reshape(1, -1), atol=1e-5)


@pytest.mark.parametrize(("size", "stride"), list(itertools.product([1, 2, 3, 4], [1, 2, 5])))
def test_a_ramp_with_each_padding(size, stride):
    kernel, frames = 10.0 ** np.arange(size), np.array([np.arange(1.0, 8), np.arange(7.0, 0, -1)])
    for pads in ([size - 1, 0], [(size - 1) // 2, size // 2], [0, 0]):
        model = read(Model(1, 7).op("Conv", [[kernel]], pads=pads, strides=[stride]))
        wanted = [np.correlate(np.pad(frame, pads), kernel)[::stride].tolist() for frame in frames]
        assert predict(model, frames).tolist() == wanted


@pytest.mark.parametrize("shape", [(2, 3), (3, 3)])
@pytest.mark.parametrize("perm", [[0, 1, 2], [0, 2, 1]])
def test_flattening_keeps_the_files_order(shape, perm):
    x = np.arange(1.0, 1 + np.prod(shape)).reshape(1, *shape)
    graph = Model(*shape).op("Conv", np.eye(shape[0])[..., None]).op("Transpose", perm=perm).op("Flatten")
    model = read(graph.op("MatMul", np.eye(x.size)))
    assert kinds(model.network) == ["dense", "window", "dense"]
    assert predict(model, x).tolist() == [x.transpose(perm).ravel().tolist()]


def test_each_gate_of_an_lstm_has_its_own_bias():
    admit, emit, forget, candidate = bias = np.array([[0.5, -1], [2, 0.25], [-0.75, 1.5], [1, -2]])
    graph = Model(2, 1).op("Transpose", perm=[1, 0, 2])
    graph.op(
        "LSTM", np.ones((1, 8, 1)), np.zeros((1, 8, 2)), [[*bias.ravel() / 4, *bias.ravel() * 0.75]], hidden_size=2
    )
    model = read(graph.op("Transpose", perm=[2, 0, 1, 3]))

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    first = sigmoid(admit) * np.tanh(candidate)
    memory = np.array([first, first + sigmoid(forget) * first])
    np.testing.assert_allclose(predict(model, np.zeros((1, 2))), (sigmoid(emit) * np.tanh(memory)).reshape(1, 4))


@pytest.mark.parametrize(("bias", "gain", "offset"), list(itertools.product([False, True], repeat=3)))
def test_batch_norm_folds_into_the_dense_layer(bias, gain, offset):
    graph = Model(4)
    graph.op("Gemm", graph.random(3, 4), *[graph.random(3)] * bias, transB=1)
    scales = [2, -1, 0] if gain else [1, 1, 1], graph.random(3) * offset
    model = agreeing(graph.op("BatchNormalization", *scales, graph.random(3), [0.5, 2, 3], epsilon=0.1).op("Tanh"))
    assert [(layer.name, layer.curve) for layer in model.network.layers] == [("dense0", "tanh")]


@pytest.mark.parametrize(
    ("kind", "attributes", "curves"),
    [
        ("RNN", {}, ["tanh"]),
        ("RNN", {"activations": ["Relu"]}, []),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.25]}, []),
        ("LSTM", {}, ["sigmoid"] * 3 + ["tanh"] * 2),
        ("LSTM", {"activations": ["HardSigmoid", "Softsign", "HardSigmoid"]}, ["softsign"]),
        ("GRU", {}, ["sigmoid", "sigmoid", "tanh"]),
        ("GRU", {"linear_before_reset": 1}, ["sigmoid", "sigmoid", "tanh"]),
    ],
)
@pytest.mark.parametrize("last", [False, True])
def test_a_recurrent_layer_keeps_its_states_and_each_activation_once(kind, attributes, curves, last):
    if "HardSigmoid" in attributes.get("activations", ()):
        attributes = attributes | {"activation_alpha": [0.25, 0.125], "activation_beta": [0.5, 0.375]}
    network = agreeing(Model(5, 2).recurrent(kind, 2, 3, last=last, **attributes)).network
    assert len(states(network)) == 1 + (kind == "LSTM")
    assert [layer.curve for layer in network.layers if layer.curve] == curves


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("output", [0, 1])
def test_the_batch_first_layout(kind, output):
    graph, x = Model(4, 2).cell(kind, 2, 3, layout=1, output=output), rows(3, 4, 2)
    theirs = runtime(Model(4, 2).recurrent(kind, 2, 3, last=bool(output)).proto(), x)
    np.testing.assert_allclose(predict(read(graph), x), theirs, atol=1e-5)


def residual():
    graph = Model(3).linear(3, 4)
    skip = graph.last
    return graph.op("Relu").linear(4, 4).op("Sub", skip).op("Relu")


def gated():
    graph = Model(2, 6).conv(2, 3, 2).op("Tanh")
    signal = graph.last
    return graph.conv(2, 1, 2, on="x").op("Sigmoid").op("Mul", signal)


def softsign_spelled_out(one=1):
    graph = Model(3).linear(3, 2)
    sums = graph.last
    return graph.op("Div", graph.op("Abs").op("Add", one).last, on=sums)


def joined():
    graph = Model(2, 6).norm(2).conv(2, 3, 3, pads=[1, 1]).op("Softsign")
    return graph.op("Concat", "x", axis=1).op("Pad", ints(0, 0, 2, 0, 0, 0)).conv(5, 2, 2)


def as_an_image():
    graph = Model(7, 2).op("Unsqueeze", ints(1)).op("Transpose", perm=[0, 3, 1, 2])
    return graph.op("Conv", graph.random(3, 2, 1, 2), pads=[0, 1, 0, 0], strides=[1, 2]).op("Squeeze", ints(2))


def weights_on_the_left():
    graph = Model(2, 5)
    return graph.op("MatMul", "x", on=graph.random(3, 2)).op("Relu")


def shaped_like_torch():
    graph = Model(4, 3).linear(3, 2).op("Tanh")
    tensor = graph.last
    target = graph.op("Shape").op("Slice", ints(0), ints(1)).op("Concat", ints(-1), axis=0).last
    return graph.op("Reshape", target, on=tensor).linear(8, 2).op("Dropout").op("LogSoftmax").op("Identity")


@pytest.mark.parametrize(
    ("make", "layers"),
    [
        (residual, "dense sum dense sum"),
        (gated, "window dense dense dense product"),
        (joined, "window dense dense window window concat dense"),
        (softsign_spelled_out, "dense"),
        (lambda: Model(12).op("Reshape", ints(0, 2, 6)).conv(2, 1, 3, pads=[1, 1]), "window dense"),
        (lambda: Model(1, 7).op("Slice", ints(2), ints(6), ints(2)).conv(1, 2, 3, pads=[1, 2]), "window window dense"),
        (as_an_image, "window dense"),
        (weights_on_the_left, "dense"),
        (shaped_like_torch, "dense window dense"),
        (lambda: Model(4), "sum"),
        (lambda: Model(4).op("Gemm", np.eye(4)[:, 1:], [1, 2, 3], alpha=0.5, beta=-2.0), "dense"),
        (lambda: Model(4).linear(4, 3).op("HardSigmoid", alpha=0.3, beta=0.4), "dense"),
        (lambda: Model(4).linear(4, 3).op("Min", 0.5).op("Max", -0.25), "dense"),
        (lambda: Model(4, opset=9).linear(4, 3).op("Clip", min=-0.5).op("Neg").linear(3, 2), "dense dense"),
        (lambda: Model(4).linear(4, 3).op("Relu").norm(3), "dense dense"),
        (lambda: Model(4).linear(4, 5).op("Gather", ints(3, 0, 3), axis=1).op("Relu"), "dense"),
        (lambda: Model(4, 6).op("Conv", rows(6, 2, 3), group=2), "window dense"),
        (lambda: Model(2, 6).conv(2, 3, 2).op("Relu").norm(3).conv(3, 1, 2), "window dense window dense"),
        (lambda: Model(2, 6).op("Relu").norm(2).conv(2, 1, 2, pads=[1, 0]), "sum dense window dense"),
        (lambda: Model(12).op("Reshape", ints(0, 4, 3)).linear(3, 2), "window dense"),
        (lambda: Model(2, 5).conv(2, 1, 1).op("Slice", ints(1), ints(5), ints(2), ints(2)), "dense window"),
        (lambda: Model(3, 2).recurrent("RNN", 2, 3).recurrent("RNN", 3, 2), "state concat dense " * 2),
    ],
)
def test_graphs_agree_and_have_no_needless_layer(make, layers):
    assert kinds(agreeing(make()).network) == layers.split()


def test_the_host_normalises_the_input():
    graph = Model(2, 3).op("Sub", [[10], [20]]).op("Div", [[2], [4]]).conv(2, 1, 2, pads=[1, 0])
    model = agreeing(graph)
    assert model.input_index.tolist() == [0, 3, 1, 4, 2, 5]
    assert (model.input_gain.tolist(), model.input_offset.tolist()) == ([0.5, 0.25] * 3, [-5, -5] * 3)
    assert model.tensors == {graph.last: "dense1"}


def test_an_open_time_axis_needs_a_length():
    graph = Model("time", 2).recurrent("GRU", 2, 3)
    assert agreeing(graph, 6).output_shape == (6, 3)
    with pytest.raises(RefusedError, match="needs a length"):
        read(graph)
    with pytest.raises(RefusedError, match="not of length 6"):
        read(Model(5, 2).linear(2, 1), 6)


def test_a_fixed_batch_of_several():
    several, one = (Model(2, 3, batch=size).op("Reshape", ints(size, -1)).linear(6, 2) for size in (5, 1))
    np.testing.assert_allclose(predict(read(several), rows(3, 2, 3)), runtime(one.proto(), rows(3, 2, 3)), atol=1e-5)


def steps(kind, *more, **attributes):
    return Model(4, 2).op("Transpose", perm=[1, 0, 2]).cell(kind, 2, 3, *more, **attributes)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Model(4).linear(4, 4).op("Tan", name="a").linear(4, 4).op("Asin", name="b"), "Tan 'a', Asin 'b'"),
        (lambda: Model(4).op("Relu", alpha=0.1), "attribute 'alpha'"),
        (lambda: Model(4).op("Softmax").linear(4, 2), "must be the last node"),
        (lambda: Model(4).op("Div", [1, 0, 1, 1]), "not finite"),
        (lambda: Model(2).op("MatMul", [[1], [np.nan]]), "not finite"),
        (lambda: Model(4).linear(4, 4).op("Div", "x"), "must be a constant"),
        (lambda: Model(4).linear(3, 2), "weights for 3 inputs, and gets 4"),
        (lambda: Model(4).op("Max", [1, 2, 3, 4]), "one constant"),
        (lambda: Model(4).op("Cast", to=onnx.TensorProto.INT32), "its to must be"),
        (lambda: Model(4).op("Relu", on=[1.0]), "from the input"),
        (lambda: Model(4).op("Add", "nothing"), "'nothing'"),
        (lambda: Model(1, 4).op("Pad", ints(0, 0, 1, 0, 0, 0), mode="mirror"), "mode"),
        (lambda: Model(1, 4).op("Pad", ints(0, 0, 1, 0, 0, 0), 1.0), "must be zero"),
        (lambda: Model(1, 4, 4, 4).op("Conv", np.ones((1, 1, 2, 2, 2))), "one sequence or one image"),
        (lambda: Model(1, 4).conv(1, 1, 5), "spans 5 positions"),
        (lambda: Model(1, 4).conv(1, 1, 2, kernel_shape=[3]), "kernel_shape"),
        (lambda: Model(3, 4).conv(3, 3, 2).op("Transpose", perm=[0, 2, 1]).conv(3, 1, 2), "Conv_2.*mixes positions"),
        (lambda: steps("LSTM", direction="reverse"), "direction"),
        (lambda: steps("LSTM", input_forget=1), "input_forget"),
        (lambda: steps("LSTM", clip=3.0), "attribute 'clip'"),
        (lambda: steps("LSTM", output=2), "from the input"),
        (lambda: steps("LSTM", "", "", "", np.ones((1, 9))), "peepholes"),
        (lambda: steps("GRU", "", np.ones((1, 1, 3))), "initial states"),
        (lambda: steps("GRU", ints(3)), "sequence_lens"),
        (lambda: steps("RNN", activations=["Elu"]), "activation Elu"),
        (lambda: Model(4, 2).cell("RNN", 2, 3), "first axis must be the batch"),
        (lambda: Model(1, 2).cell("RNN", 2, 3), "first axis is not the batch"),
        (lambda: Model("a", "b").op("Relu"), "at most one of no fixed size"),
        (lambda: Model(9000, 1).recurrent("RNN", 1, 1), "9,000 steps"),
        (lambda: Model(1 << 30).op("Relu"), "the limit is"),
        (lambda: Model(1).op("Expand", ints(1, 1 << 40)), "the limit is"),
        (lambda: Model(1, 4).conv(1, 1, 2, pads=[1 << 40, 0]), "from 0 to 4,194,304"),
    ],
)
def test_what_is_not_read_is_refused(make, words):
    with pytest.raises(RefusedError, match=words):
        read(make())


def test_a_misread_is_refused(monkeypatch):
    monkeypatch.setitem(real_operators.ACTIVATIONS, "Tanh", Activation(curve="softsign"))
    with pytest.raises(RefusedError, match="differ from onnxruntime"):
        read(Model(4).linear(4, 3).op("Tanh").op("Mul", 50).op("Softmax"))


def test_nodes_in_any_order():
    graph, x = residual(), rows(2, 3)
    wanted = runtime(graph.proto(), x)
    graph.nodes.reverse()
    np.testing.assert_allclose(predict(read(graph), x), wanted, atol=1e-5)


def test_opening_files(tmp_path, monkeypatch):
    assert is_quantised(open_model(Graph(4).quant(0.5, 3).save(tmp_path / "a.qonnx")))
    assert not is_quantised(open_model(residual().save(tmp_path / "b.ONNX")))
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "b.ONNX").read_bytes()[:99])
    (tmp_path / "empty.onnx").touch()
    for name, words in {"cut.onnx": "not a whole", "empty.onnx": "no nodes", "c.onnx": "Cannot", "d.pt": "end"}.items():
        with pytest.raises(RefusedError, match=words):
            open_model(tmp_path / name)
    monkeypatch.setattr(onnx_file, "MAX_FILE_BYTES", 99)
    with pytest.raises(RefusedError, match="larger than the limit"):
        open_model(tmp_path / "b.ONNX")


@pytest.mark.parametrize(
    ("name", "layers"), [("three_layer_keras", 4), ("conv1d_small_keras", 9), ("duplicateClassifier", 4)]
)
def test_other_peoples_models(name, layers, outside_data):
    proto = open_model(outside_data / f"onnx/{name}.onnx")
    model = read_real(proto, name)
    x = (rows(5, len(model.input_gain)) - model.input_offset) / model.input_gain
    np.testing.assert_allclose(predict(model, x), runtime(proto, x.reshape(5, *model.input_shape)), atol=1e-5)
    assert len(model.network.layers) == layers


def test_a_graph_network_is_refused(outside_data):
    with pytest.raises(RefusedError, match=r"not supported: ScatterElements .*, ScatterElements "):
        read_real(open_model(outside_data / "onnx/exatrkx-gnn.onnx"), "gnn")
