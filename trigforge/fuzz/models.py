"""Strategies for whole model files, quantised and float, so that fuzzing goes through the importers too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from trigforge.golden.rounding import Rounding

_QONNX = "qonnx.custom_op.general"
_SIZES = st.integers(1, 9)
_IMAGES = st.tuples(st.integers(1, 3), st.integers(2, 6), st.integers(2, 5))
#: Activations that become tables.
_CURVES = ("Tanh", "Sigmoid", "Elu", "LeakyRelu", "Softplus", "Selu", "Swish")


class _Chain:
    """A graph in which each node reads the one before. `shape` leaves out the batch."""

    def __init__(self, draw: st.DrawFn, *shape: int) -> None:
        self.draw, self.first, self.shape, self.last = draw, shape, shape, "x"
        self.rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, operand: Any) -> str:
        if not isinstance(operand, str):
            self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), f"c{len(self.constants)}"))
        return operand if isinstance(operand, str) else self.constants[-1].name

    def node(self, kind: str, *operands: Any, **attributes: Any) -> str:
        output, domain = f"t{len(self.nodes)}", _QONNX * (kind == "Quant")
        self.nodes.append(
            helper.make_node(kind, [*map(self.name, operands)], [output], output, None, domain, **attributes)
        )
        return output

    def then(self, kind: str, *operands: Any, **attributes: Any) -> None:
        self.last = self.node(kind, self.last, *operands, **attributes)

    def weights(self, *shape: int) -> Any:
        return self.rng.normal(0, 0.5, shape) * (self.rng.random(shape) < self.draw(st.sampled_from([1, 1, 0.3])))

    def quantised(self, operand: Any, *, signed: bool = True, channels: int = 1) -> str:
        bits = self.draw(st.integers(2, 8))
        scale = 2.0 ** (self.rng.integers(1, 4, channels) - bits) * self.draw(st.sampled_from([1, 1, 0.7, 1 / 3]))
        mode = self.draw(st.sampled_from(["ROUND", *(mode.name for mode in Rounding)]))
        narrow = int(self.draw(st.booleans()))
        return self.node(
            "Quant", operand, scale.squeeze(), 0, bits, signed=int(signed), narrow=narrow, rounding_mode=mode
        )

    def normalise(self) -> None:
        gain, offset, mean = self.rng.normal(0.5, 1, (3, self.shape[0]))
        self.then("BatchNormalization", gain, offset, mean, self.rng.uniform(0.2, 3, self.shape[0]))

    def activate(self, kind: str | None) -> None:
        if kind == "Swish":
            self.then("Mul", self.node("Sigmoid", self.last))
        elif kind:
            self.then(kind)

    def slide(self, kind: str, filters: int, stored: Callable[[Any], Any]) -> None:
        """A convolution or pooling in two dimensions, with any kernel, stride and padding."""
        draw, (channels, *sizes) = self.draw, self.shape
        kernel, strides, dilations = (
            [draw(st.integers(1, most)) for _ in sizes] for most in (3, 2, 1 + (kind == "Conv"))
        )
        spans = (np.array(kernel) - 1) * dilations + 1
        before = [
            draw(st.integers(max(span - size, 0), span - 1)) for span, size in zip(spans.tolist(), sizes, strict=True)
        ]
        after = [draw(st.integers(0, span - 1)) for span in spans.tolist()]
        given: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "pads": before + after}
        if kind == "Conv":
            weights = stored(self.weights(filters, channels, *kernel))
            self.then(kind, weights, self.weights(filters), dilations=dilations, **given)
        else:
            self.then(kind, **given, **({} if kind == "MaxPool" else {"count_include_pad": draw(st.integers(0, 1))}))
        lengths = (np.add(sizes, before) + after - spans) // strides + 1
        self.shape = (filters if kind == "Conv" else channels, *lengths.tolist())

    def images(self, stored: Callable[[Any], Any], finish: Callable[[], None]) -> None:
        """Convolutions, pooling, upsampling and skips, and then a flatten. `finish` ends each layer that computes."""
        draw, kinds = self.draw, ["Conv", "MaxPool", "AveragePool", "Conv", "Resize", "Add", "Concat"]
        for kind in ["Conv", *draw(st.lists(st.sampled_from(kinds), max_size=2))]:
            skip, (channels, *sizes) = self.last, self.shape
            if kind == "Resize":
                scales = [draw(st.integers(1, 2)) for _ in sizes]
                self.then(kind, "", [1, 1, *scales], mode="nearest")
                self.shape = (channels, *np.multiply(sizes, scales).tolist())
            elif kind in ("Add", "Concat"):
                self.then("Conv", stored(self.weights(channels, channels, 3, 2)), auto_pad="SAME_UPPER")
                finish()
                self.then(kind, skip, **({"axis": 1} if kind == "Concat" else {}))
                self.shape = (channels * (1 + (kind == "Concat")), *sizes)
            else:
                self.slide(kind, draw(st.integers(1, 3)), stored)
            if kind not in ("Resize", "MaxPool"):
                finish()
        if whole := draw(st.sampled_from([None, None, "GlobalAveragePool", "GlobalMaxPool"])):
            self.then(whole)
        self.then("Flatten")
        self.shape = (self.shape[0] if whole else int(np.prod(self.shape)),)

    def file(self) -> bytes:
        ends = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, *shape))
            for name, shape in (("x", self.first), (self.last, self.shape))
        ]
        graph = helper.make_graph(self.nodes, "drawn", ends[:1], ends[1:], self.constants)
        domains = {"", *(node.domain for node in self.nodes)}
        opsets = [helper.make_opsetid(domain, 1 if domain else 13) for domain in sorted(domains)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


@st.composite
def quantised_models(draw: st.DrawFn) -> bytes:
    """QONNX: perhaps layers on an image, and then dense ones, with any scales, rounding, biases and activations."""
    chain = _Chain(draw, *draw(st.tuples(_SIZES) | _IMAGES))
    chain.last = chain.quantised(chain.last, signed=draw(st.booleans()))

    def finish_layer() -> None:
        if draw(st.booleans()):
            chain.normalise()
        chain.activate(kind := draw(st.sampled_from([None, "Relu"]) | st.sampled_from(["Relu", *_CURVES])))
        chain.last = chain.quantised(chain.last, signed=kind != "Relu")

    if chain.shape[1:]:
        chain.images(chain.quantised, finish_layer)
    for size in draw(st.lists(_SIZES, min_size=1, max_size=1 if chain.first[1:] else 3)):
        channels = draw(st.sampled_from([1, size]))
        chain.then("MatMul", chain.quantised(chain.weights(chain.shape[0], size), channels=channels))
        chain.shape = (size,)
        if draw(st.booleans()):
            chain.then("Add", chain.weights(size))
        finish_layer()
    return chain.file()


@st.composite
def float_models(draw: st.DrawFn) -> bytes:
    """ONNX: layers on an image, or up to two convolutions of a sequence, or neither, and then dense layers."""
    chain = _Chain(draw, *draw(st.tuples(_SIZES) | _IMAGES | st.tuples(st.integers(1, 4), st.integers(4, 12))))
    convolutions = draw(st.integers(1, 2)) if len(chain.shape) == 2 else 0

    def finish_layer() -> None:
        if draw(st.integers(0, 3)) == 3:
            chain.normalise()
        chain.activate(draw(st.sampled_from(["Relu", None]) | st.sampled_from(_CURVES)))

    if len(chain.shape) == 3:
        chain.images(lambda weights: weights, finish_layer)
    for _ in range(convolutions):
        (channels, length), filters = chain.shape, draw(st.integers(1, 4))
        kernel, dilation, stride = draw(st.integers(1, 3)), draw(st.integers(1, 2)), draw(st.integers(1, 3))
        span = (kernel - 1) * dilation + 1
        pads = [draw(st.integers(max(span - length, 0), span - 1)), draw(st.integers(0, span - 1))]
        weights = chain.weights(filters, channels, kernel), chain.weights(filters)
        chain.then("Conv", *weights, pads=pads, strides=[stride], dilations=[dilation])
        chain.shape = filters, (length + sum(pads) - span) // stride + 1
        finish_layer()
    if convolutions:
        chain.then("Flatten")
    for size in draw(st.lists(_SIZES, min_size=1, max_size=2)):
        chain.then("Gemm", chain.weights(int(np.prod(chain.shape)), size), chain.weights(size))
        chain.shape = (size,)
        finish_layer()
    return chain.file()
