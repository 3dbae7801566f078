"""Strategies for whole model files, quantised and float, so that fuzzing goes through the importers too."""

from typing import Any

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from trigforge.golden.rounding import Rounding

_QONNX = "qonnx.custom_op.general"
_SIZES = st.integers(1, 9)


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
    """QONNX: dense layers with any scales and rounding, with or without biases, BatchNorm and ReLU."""
    chain = _Chain(draw, draw(_SIZES))
    chain.last = chain.quantised(chain.last, signed=draw(st.booleans()))
    for size in draw(st.lists(_SIZES, min_size=1, max_size=3)):
        channels = draw(st.sampled_from([1, size]))
        chain.then("MatMul", chain.quantised(chain.weights(chain.shape[0], size), channels=channels))
        chain.shape = (size,)
        if draw(st.booleans()):
            chain.then("Add", chain.weights(size))
        if draw(st.booleans()):
            chain.normalise()
        if relu := draw(st.booleans()):
            chain.then("Relu")
        chain.last = chain.quantised(chain.last, signed=not relu)
    return chain.file()


@st.composite
def float_models(draw: st.DrawFn) -> bytes:
    """ONNX: up to two convolutions with any stride, dilation and padding, and then dense layers."""
    convolutions = draw(st.integers(0, 2))
    chain = (
        _Chain(draw, draw(st.integers(1, 4)), draw(st.integers(4, 12))) if convolutions else _Chain(draw, draw(_SIZES))
    )

    def finish_layer() -> None:
        if draw(st.integers(0, 3)) == 3:
            chain.normalise()
        if activation := draw(st.sampled_from(["Relu", None, "Tanh", "Sigmoid"])):
            chain.then(activation)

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
