"""Convolutional models, each as floats against onnxruntime and with quantisers against qonnx's executor."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.channels_last import ConvertToChannelsLastAndClean
from qonnx.util.cleanup import cleanup_model

import trigforge
from tests.onnx_models import execute
from tests.trigforge.importers.models import Model, ints, kinds, predict, rows, runtime
from trigforge import RefusedError
from trigforge.importers.calibration import relative_error
from trigforge.importers.real_models import read_real
from trigforge.importers.streaming import read_stream


class Net(Model):
    """If it is `quantised`, it has quantisers on its input and its weights, and wherever it is told to `settle`."""

    def __init__(self, quantised, *shape, opset=13, **entry):
        super().__init__(*shape, opset=opset, batch=1)
        self.quantised = quantised
        self.settle(**entry)

    def settle(self, scale=2**-4, bits=7, **options):
        return self.quant(scale, bits, **options) if self.quantised else self

    def kernel(self, *shape, scale=2**-4):
        values = self.random(*shape) * 0.6
        return self.weights(values, scale, 5) if self.quantised else values

    def conv(self, inputs, outputs, *size, kind="Conv", scale=2**-4, **attributes):
        groups = attributes.get("group", 1)
        shape = (outputs, inputs // groups) if kind == "Conv" else (inputs, outputs // groups)
        return self.op(kind, self.kernel(*shape, *size, scale=scale), self.random(outputs), **attributes)

    def head(self, inputs):
        return self.op("Flatten").op("MatMul", self.kernel(inputs, 3))


def residual(q):
    scales = np.array([0.03, 0.05, 0.07]).reshape(3, 1, 1)
    skip = (net := Net(q, 2, 5, 4)).conv(2, 3, 3, 3, pads=[1] * 4).op("Relu").settle(scales, 6, signed=0).last
    net.conv(3, 3, 3, 1, pads=[1, 0, 1, 0], scale=scales[::-1, None]).settle(scales[::-1] * 1.5)
    return net.op("Add", skip).op("Relu").settle().op("GlobalAveragePool").head(3)


def u_net(q):
    skip = (net := Net(q, 1, 6, 4)).conv(1, 2, 3, 3, auto_pad="SAME_UPPER").op("Relu").settle().last
    net.op("MaxPool", kernel_shape=[2, 2], strides=[2, 2]).conv(2, 3, 1, 1).op("Relu").settle(2**-3)
    net.op(
        "Resize", "", [1, 1, 2, 2], mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
    return net.op("Concat", skip, axis=1).conv(5, 1, 2, 2, auto_pad="SAME_LOWER").op("Sigmoid")


def channels_last(q):
    first, last = {"perm": [0, 3, 1, 2]}, {"perm": [0, 2, 3, 1]}
    net = Net(q, 5, 6, 2).op("Pad", ints(0, 1, 0, 0, 0, 2, 1, 0)).op("Transpose", **first).conv(2, 3, 3, 2)
    net.op("Transpose", **last).op("Mul", [1, -2, 0.5]).op("Add", [0.5, 0, -1]).op("Relu").settle()
    net.op("Transpose", **first).op("MaxPool", kernel_shape=[2, 3], strides=[2, 3]).op("Transpose", **last)
    return net.op("Dropout").op("Reshape", ints(1, -1)).head(18).op("Softmax")


def gated(net, *chain):
    """x times a function of x."""
    x = net.last
    for kind, *operands in chain:
        net.op(kind, *operands)
    return net.op("Mul", x)


def start(q, **options):
    return Net(q, 2, 7, 5, **options).conv(2, 3, 2, 2)


def pooled(kind, **attributes):
    return lambda q: start(q).settle().op(kind, **attributes).settle(2**-5, 9)


def padded(mode, *pads):
    return lambda q: start(q, opset=19).op("Relu").settle(zero=3).op("Pad", ints(*pads), mode=mode).conv(3, 2, 2, 2)


def resized(*scales, **attributes):
    return lambda q: start(q).op("Relu").settle().op("Resize", "", [1, 1, *scales], **attributes).conv(3, 2, 1, 2)


def wrapped(net, axis):
    """Circular padding, as PyTorch's older exporter writes it."""
    x = net.last
    first = net.op("Slice", ints(0), ints(2), ints(axis)).last
    return net.op("Slice", ints(-1), ints(99), ints(axis), on=x).op("Concat", x, first, axis=axis)


def decoder(net):
    net.op("Flatten").linear(72, 4).op("Tanh").linear(4, 12).op("Reshape", ints(1, 2, 3, 2)).norm(2).op("Relu")
    return net.conv(2, 1, 2, 2, kind="ConvTranspose", strides=[2, 2])


def shuffled_into_a_skip(net):
    skip = net.last
    net.conv(2, 8, 2, 2, strides=[2, 2]).op("DepthToSpace", blocksize=2, mode="CRD").norm(2).op("Elu").norm(2)
    return net.op("Concat", skip, axis=1).conv(4, 2, 3, 3, pads=[1] * 4)


GELU = ("Div", 2**0.5), ("Erf",), ("Add", 1.0), ("Mul", 0.5)
MODELS = {
    "residual": residual,
    "u-net": u_net,
    "channels last": channels_last,
    "stride and dilation": lambda q: Net(q, 2, 9, 8).conv(
        2, 3, 2, 3, strides=[3, 2], dilations=[2, 1], pads=[2, 0, 1, 3]
    ),
    "same with a stride": lambda q: Net(q, 2, 7, 6).conv(2, 3, 4, 3, strides=[2, 2], auto_pad="SAME_LOWER").head(36),
    "flat input": lambda q: Net(q, 24).op("Reshape", ints(1, 2, 3, 4)).conv(2, 3, 2, 2).settle().head(18),
    "sequence": lambda q: Net(q, 2, 9).conv(2, 3, 3, pads=[2, 0]).op("MaxPool", kernel_shape=[2], strides=[2]).head(12),
    "groups": lambda q: Net(q, 4, 4, 3).conv(4, 6, 2, 2, group=2).settle().conv(6, 6, 3, 1, group=6),
    "zero point": lambda q: Net(q, 2, 4, 3, zero=5).conv(2, 2, 3, 3, pads=[1] * 4),
    "bipolar": lambda q: start(q).settle(0.5, 1).conv(3, 2, 3, 3, pads=[1] * 4),
    "norm before padding": lambda q: start(q).op("Relu").settle().norm(3).conv(3, 2, 2, 2, pads=[1] * 4),
    "norm before pooling": lambda q: start(q).norm(3).op("Relu").op("MaxPool", kernel_shape=[2, 2]).settle(),
    "norm between": lambda q: start(q).op("Relu").settle().norm(3).op("MaxPool", kernel_shape=[3, 2]).settle(),
    "norm after flatten": lambda q: start(q).settle().op("Flatten").norm(72).op("Relu").settle().head(72),
    "zeros into a maximum": lambda q: (
        start(q).op("Pad", ints(0, 0, 1, 1, 0, 0, 1, 0)).op("MaxPool", kernel_shape=[2, 2])
    ),
    "padded maximum": pooled("MaxPool", kernel_shape=[3, 3], strides=[2, 1], pads=[1, 1, 1, 0], dilations=[1, 2]),
    "maximum rounded up": pooled("MaxPool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "average": pooled("AveragePool", kernel_shape=[3, 2], strides=[3, 2]),
    "average of pixels": pooled("AveragePool", kernel_shape=[3, 3], auto_pad="SAME_UPPER"),
    "average of padding": pooled("AveragePool", kernel_shape=[3, 2], pads=[1] * 4, count_include_pad=1),
    "average rounded up": pooled("AveragePool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "global maximum": pooled("GlobalMaxPool"),
    "mean": pooled("ReduceMean", axes=[-1, -2], keepdims=0),
    "sizes": lambda q: start(q).op("Resize", "", "", ints(1, 3, 18, 8)).settle(),
    "upsample": lambda q: start(q, opset=9).op("Upsample", [1, 1, 1, 3]).op("Relu").settle(),
    "reflected": padded("reflect", 0, 0, 2, 1, 0, 0, 1, 3),
    "edges": padded("edge", 0, 0, 0, 2, 0, 0, 0, 1),
    "wrapped": padded("wrap", 0, 0, 1, 2, 0, 0, 1, 0),
    "reflected input": lambda q: Net(q, 2, 9).op("Pad", ints(0, 0, 2, 0, 0, 1), mode="reflect").conv(2, 3, 3),
    "bilinear": resized(2, 3, mode="linear"),
    "bilinear to the corners": resized(2, 2, mode="linear", coordinate_transformation_mode="align_corners"),
    "bilinear, shrinking": resized(0.5, 1.5, mode="linear"),
    "bilinear sums": lambda q: start(q).norm(3).op("Resize", "", [1, 1, 1, 2], mode="linear").settle(),
    "nearest by a fraction": resized(1.5, 2),
    "softmax of each pixel": lambda q: start(q).op("Softmax", axis=1),
    "softmax of each row": lambda q: start(q).op("LogSoftmax", axis=-1),
    "transposed": lambda q: Net(q, 4, 3, 2).conv(
        4, 2, 3, 2, kind="ConvTranspose", strides=[2, 3], pads=[1, 0, 1, 1], output_padding=[1, 0], group=2
    ),
    **{
        kind: lambda q, kind=kind: start(q, opset=14).norm(3).op(kind).settle().conv(3, 2, 1, 2)
        for kind in ("Elu", "Selu", "Celu", "LeakyRelu", "Softplus", "HardSigmoid", "HardSwish", "Tanh", "Abs")
    },
    "gelu": lambda q: gated(start(q), *GELU).settle(2**-6, 8),
    "swish of codes": lambda q: gated(start(q).settle(), ("Sigmoid",)).settle(2**-5),
    "function, pooling, norm": lambda q: start(q).norm(3).op("Elu").op("MaxPool", kernel_shape=[2, 2]).norm(3).settle(),
    "quantised sigmoid": lambda q: start(q).op("Sigmoid").settle(2**-8, 8, signed=0),
    "last function": lambda q: start(q).op("Mul", 0.5).op("Tanh").op("Flatten"),
    "slopes": lambda q: start(q).op("PRelu", np.array([0.25, -0.5, 0.1]).reshape(3, 1, 1)).settle(),
}
FLOAT_MODELS = MODELS | {
    "wrapped by slices": lambda q: wrapped(wrapped(Net(q, 2, 5, 4), 2), 3).conv(2, 3, 3, 3),
    "decoder": lambda q: decoder(start(q)),
    "decoder of a sequence": lambda q: Net(q, 5).linear(5, 12).op("Reshape", ints(1, 3, 4)).conv(3, 2, 2),
    "norm before the image": lambda q: (
        Net(q, 5).linear(5, 12).op("Relu").norm(12).op("Reshape", ints(1, 2, 3, 2)).conv(2, 2, 2, 2, pads=[1] * 4)
    ),
    "pixel shuffle": lambda q: shuffled_into_a_skip(Net(q, 2, 6, 4)),
    "last pixel shuffle": lambda q: Net(q, 2, 4, 3).conv(2, 8, 2, 2).op("DepthToSpace", blocksize=2),
    "pixels into channels": lambda q: Net(q, 2, 6, 4).op("SpaceToDepth", blocksize=2).conv(8, 3, 2, 2),
}


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_a_float_model_equals_onnxruntime(name):
    net = FLOAT_MODELS[name](False)
    x = rows(3, *net.shape[1:])
    np.testing.assert_allclose(predict(read_real(net.proto(), name), x), runtime(net.proto(), x), atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_quantised_model_equals_the_executor(name, tmp_path):
    net = MODELS[name](True)
    path, x = net.save(tmp_path / "model.onnx"), rows(3, *net.shape[1:])
    y, wanted = trigforge.load(path).predict({"x": x})["y"], execute(path, x)
    assert y.shape == wanted.shape and np.ptp(wanted) > 0.1
    # Where float32 lands on the other side of a tie, an average can be one step off.
    assert np.mean(np.abs(y - wanted) > 2e-5) <= 0.05 * name.startswith(("average", "mean"))


@pytest.mark.parametrize(
    ("name", "quantised"),
    [("residual", True), ("gelu", True), ("wrapped", True), ("u-net", False), ("bilinear", False), ("decoder", False)],
)
def test_from_file_to_verdict(name, quantised, tmp_path):
    net, path = FLOAT_MODELS[name](quantised), tmp_path / "model.onnx"
    net.save(path) if quantised else onnx.save(net.proto(), path)
    result = trigforge.simulate(path, {"x": rows(12, *net.shape[1:])})
    facts = result.review.facts["source_model"]
    assert result.passed and (facts["agree"] >= 11 if quantised else facts["within_budget"])


@pytest.mark.parametrize("quantised", [False, True])
def test_a_file_that_qonnx_has_converted_to_channels_last(quantised, tmp_path):
    square = {"kernel_shape": [2, 2], "pads": [0] * 4}
    net = Net(quantised, 2, 7, 5).conv(2, 3, 2, 2, strides=[1, 1], dilations=[1, 1], group=1, **square).norm(3)
    net.op("Relu").settle().op("MaxPool", strides=[2, 2], **square).head(18)
    path, x = net.save(tmp_path / "first.onnx"), rows(3, 2, 7, 5)
    last = cleanup_model(ModelWrapper(str(path))).transform(ConvertToChannelsLastAndClean())
    assert sum(node.domain.endswith("channels_last") for node in last.graph.node) == 3
    last.save(str(tmp_path / "last.onnx"))
    y = trigforge.load(tmp_path / "last.onnx", {"x": x}).predict({"x": x})["y"]
    np.testing.assert_allclose(y, execute(path, x), atol=1e-5 if quantised else 0.03 * y.std())


def test_padding_norm_and_a_chain_of_operators_cost_no_layer_of_their_own():
    net = gated(Net(False, 2, 5, 4).op("Pad", ints(0, 0, 1, 2, 0, 0, 0, 1)).conv(2, 3, 2, 2).norm(3), *GELU)
    assert kinds(read_real(net.proto(), "net").network) == ["window", "dense"]


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda q: start(q).op("Resize", "", [1, 1, 2, 2], mode="cubic"), "Resize.*not 'cubic'"),
        (lambda q: Net(q, 1, 40, 4).conv(1, 1, 1, 1).op("Resize", "", [1, 1, 1.5, 2]), "Resize.*shifted copies"),
        (lambda q: start(q).op("Pad", ints(0, 0, 1, 1, 0, 0, 1, 1), 2.0), "Pad.*must be zero"),
        (lambda q: start(q).op("LRN", size=3).op("LpPool", kernel_shape=[2, 2]), "not supported: LRN .*, LpPool"),
        (lambda q: Net(q, 1, 3, 3, 3).conv(1, 2, 2, 2, 2), "Conv.*one sequence or"),
        (lambda q: start(q).op("Transpose", perm=[0, 2, 1, 3]).conv(6, 1, 2, 2), "Conv.*mixes positions"),
        (lambda q: start(q).op("ReduceMean", axes=[1]), "ReduceMean"),
        (lambda q: start(q).op("Pow", np.array([1.0, 2, 3]).reshape(3, 1, 1)), "Pow.*(single numbers|first input)"),
        (lambda q: start(q).op("Softmax", axis=1).op("Neg"), "Softmax.*the last node"),
        (lambda q: start(q).op("Resize", "", [1, 1, 1000, 1000]), "the limit is"),
    ],
)
def test_what_is_not_read_is_refused(make, words, quantised, tmp_path):
    net, path = make(quantised), tmp_path / "model.onnx"
    net.save(path) if quantised else onnx.save(net.proto(), path)
    with pytest.raises(RefusedError, match=words):
        trigforge.load(path)


def test_a_function_needs_a_quantiser_before_the_next_layer(tmp_path):
    with pytest.raises(RefusedError, match=r"Conv.*no quantiser: Elu"):
        trigforge.load(start(True).op("Elu").conv(3, 1, 1, 1).save(tmp_path / "model.onnx"))


def test_a_dense_layer_before_an_image_keeps_its_own_weights():
    """A layer that picked each pixel's values from the vector would have as many weights as the square of its size."""
    network = read_real(decoder(start(False)).proto(), "net").network
    (layer,) = (layer for layer in network.layers if network.vectors[layer.name].length == 6 and layer.clip)
    assert layer.op.weights.shape == (2, 6 * (4 + 1))


def test_a_model_with_only_its_weights_quantised_gets_formats_from_the_budget(tmp_path):
    net = Net(False, 2, 7, 5)
    net.quantised = True
    path = net.conv(2, 3, 2, 2).norm(3).op("Relu").conv(3, 2, 2, 2).op("Tanh").head(30).save(tmp_path / "model.onnx")
    x = rows(50, 2, 7, 5)
    y, wanted = trigforge.load(path, {"x": x}, error_budget=0.005).predict({"x": x})["y"], execute(path, x[:4])
    assert 0 < relative_error(y[:4], wanted) < 0.01


def test_pooling_cannot_run_on_a_stream():
    with pytest.raises(RefusedError, match=r"cannot run on a stream: MaxPool"):
        read_stream(Net(False, 1, 8).op("MaxPool", kernel_shape=[2]).proto(), "net")


def test_a_published_digit_classifier_gives_its_reference_class(outside_data):
    x, y = (
        numpy_helper.to_array(onnx.load_tensor(outside_data / f"onnx/mnist-conv-{end}put.pb")) for end in ("in", "out")
    )
    result = trigforge.simulate(outside_data / "onnx/mnist-conv.onnx", {"x": x})
    assert result.passed and result.outputs["y"].argmax() == y.argmax()
    assert np.abs(result.outputs["y"] - y).max() < 0.03 * y.std()
