"""Writes an MLP, with a ReLU between its layers, as float ONNX or as QONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from trigforge.importers.qonnx_file import DOMAIN


class Grid(NamedTuple):
    step: float
    bits: int
    signed: bool = True


def write_mlp(path: Path, layers: Sequence[tuple[NDArray, NDArray]], grids: Sequence[Grid] = ()) -> Path:
    """Each layer has a row of weights for each output, and biases. `grids` are of the input and of each layer."""
    nodes, constants = [], []

    def add(kind: str, *operands: ArrayLike, **attributes: object) -> None:
        names = [f"constant{len(constants) + k}" for k in range(len(operands))]
        constants.extend(map(numpy_helper.from_array, (np.asarray(each, np.float32) for each in operands), names))
        source, name = nodes[-1].output[0] if nodes else "x", f"{kind.lower()}{len(nodes)}"
        domain = DOMAIN if kind == "Quant" else ""
        nodes.append(helper.make_node(kind, [source, *names], [name], name, domain=domain, **attributes))

    def quantise(number: int) -> None:
        for grid in grids[number : number + 1]:
            add("Quant", grid.step, 0, grid.bits, signed=int(grid.signed), narrow=0, rounding_mode="ROUND")

    quantise(0)
    for number, (weights, bias) in enumerate(layers, 1):
        add("Gemm", weights, bias, transB=1)
        if number < len(layers):
            add("Relu")
        quantise(number)
    ends = ("x", layers[0][0].shape[1]), (nodes[-1].output[0], len(layers[-1][1]))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, size)) for name, size in ends)
    opsets = [helper.make_opsetid("", 17), *[helper.make_opsetid(DOMAIN, 1)] * bool(grids)]
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "mlp", [x], [y], constants), opset_imports=opsets, ir_version=8),
        path,
    )
    return path
