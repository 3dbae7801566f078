"""The muon networks as ONNX models, from trained weights or from seeded random ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trigforge.importers.tensors import Floats

#: A layer's weights, outputs first, and its biases.
Weights = tuple[Floats, Floats]


@dataclass(frozen=True)
class Convolution:
    """A padded convolution, with any upsampling before it and any max pooling after. Pairs are strips x planes."""

    channels: int
    kernel: tuple[int, int]
    up: tuple[int, int] | None = None
    pool: tuple[int, int] | None = None

    @property
    def pads(self) -> list[int]:
        """Before each axis and then after each, as Keras's `same` has them."""
        return [(size - 1) // 2 for size in self.kernel] + [size // 2 for size in self.kernel]


#: The published parameter counts fix each kernel's area but the last. How an area divides into sides is our choice.
AUTOENCODER = (
    Convolution(2, (12, 8), pool=(2, 1)),
    Convolution(4, (4, 3)),
    Convolution(8, (4, 3), pool=(2, 1)),
    Convolution(16, (8, 6), pool=(1, 2)),
    Convolution(16, (16, 8)),
    Convolution(16, (4, 2), up=(1, 2)),
    Convolution(8, (4, 2), up=(2, 1)),
    Convolution(2, (4, 2), up=(2, 1)),
    Convolution(1, (1, 1)),
)
#: An image's strips must be a multiple of this, for pooling to lose none.
STRIPS_POOLED = 4


class _Chain:
    """Nodes that each read the one before."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *constants: Any, **attributes: Any) -> None:
        """A constant of None is an input that is left out."""
        name, inputs = f"{operator.lower()}{len(self.nodes)}", [self.nodes[-1].output[0] if self.nodes else "x"]
        for index, values in enumerate(constants):
            inputs.append("" if values is None else f"{name}_{index}")
            if values is not None:
                kind = np.float32 if np.asarray(values).dtype.kind == "f" else np.int64
                self.constants.append(numpy_helper.from_array(np.asarray(values, kind), inputs[-1]))
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))

    def dense(self, layers: Sequence[Weights]) -> None:
        """With ReLU between the layers."""
        for index, (weights, bias) in enumerate(layers):
            if index:
                self.add("Relu")
            self.add("MatMul", weights.T)
            self.add("Add", bias)

    def model(self, x: Sequence[int | str], y: Sequence[int | str]) -> onnx.ModelProto:
        self.nodes[-1].output[0] = "y"
        ends = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])]
            for name, shape in (("x", x), ("y", y))
        )
        graph = helper.make_graph(self.nodes, "muon", next(ends), next(ends), self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def cluster_model(layers: Sequence[Weights]) -> onnx.ModelProto:
    chain = _Chain()
    chain.dense(layers)
    return chain.model(layers[0][0].shape[1:], [1])


def lstm_model(gates: Weights, head: Sequence[Weights], planes: int) -> onnx.ModelProto:
    """A plane a step, and a score for each strip of each plane.

    `gates` take the strips and then the state, in ONNX's order. `head` takes each step's state, or all of them.
    """
    (weights, bias), chain = gates, _Chain()
    units = len(weights) // 4
    strips = weights.shape[1] - units
    chain.add("Transpose", perm=[1, 0, 2])
    of_input, of_state, biases = weights[:, :strips], weights[:, strips:], np.append(bias, np.zeros_like(bias))
    chain.add("LSTM", of_input[None], of_state[None], biases[None], hidden_size=units)
    chain.add("Squeeze", [1])
    chain.add("Transpose", perm=[1, 0, 2])
    if head[0][0].shape[1] != units:
        chain.add("Flatten")
    chain.dense(head)
    chain.add("Sigmoid")
    chain.add("Reshape", [-1, planes, strips])
    return chain.model([planes, strips], [planes, strips])


def cnn_model(layers: Sequence[Weights], strips: int, planes: int) -> onnx.ModelProto:
    chain = _Chain()
    for shape, (weights, bias) in zip(AUTOENCODER, layers, strict=True):
        if shape.up:
            nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            chain.add("Resize", None, [1.0, 1.0, *shape.up], **nearest)
        chain.add("Conv", weights, bias, kernel_shape=shape.kernel, pads=shape.pads)
        chain.add("Sigmoid" if shape is AUTOENCODER[-1] else "Relu")
        if shape.pool:
            chain.add("MaxPool", kernel_shape=shape.pool, strides=shape.pool)
    return chain.model([1, strips, planes], [1, strips, planes])


def _random(rng: np.random.Generator, *shape: int) -> Weights:
    """Of a size that keeps values of order 1, with biases that keep a narrow ReLU layer alive."""
    return rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape), rng.uniform(0.1, 0.5, shape[0])


def random_lstm(units: int, strips: int, planes: int) -> onnx.ModelProto:
    """Its head takes each step's state, so that nearly all the weights are in the recurrence and work on every step."""
    rng = np.random.default_rng(0)
    return lstm_model(_random(rng, 4 * units, strips + units), [_random(rng, strips, units)], planes)


def random_cnn(most_channels: int, strips: int, planes: int) -> onnx.ModelProto:
    rng, sizes = np.random.default_rng(0), [1, *(min(shape.channels, most_channels) for shape in AUTOENCODER)]
    layers = [_random(rng, sizes[k + 1], sizes[k], *shape.kernel) for k, shape in enumerate(AUTOENCODER)]
    return cnn_model(layers, strips, planes)
