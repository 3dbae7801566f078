"""Writes a network with one input `x` as ONNX, or as QONNX if it has a Quant."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from trigforge.importers.qonnx_file import DOMAIN


class Writer:
    def __init__(self) -> None:
        self.nodes, self.constants = [], []

    def node(self, kind: str, *operands: str | ArrayLike, **attributes: object) -> str:
        """An operand is the name of a tensor, or a constant. The result is the name of the node's output."""
        names = [each if isinstance(each, str) else f"c{len(self.nodes)}_{at}" for at, each in enumerate(operands)]
        for name, operand in zip(names, operands, strict=True):
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), name))
        domain = DOMAIN * (kind == "Quant")
        self.nodes.append(helper.make_node(kind, names, [f"t{len(self.nodes)}"], domain=domain, **attributes))
        return self.nodes[-1].output[0]

    def quant(self, value: str | ArrayLike, step: ArrayLike, bits: int, signed: bool, rounding: str) -> str:
        return self.node("Quant", value, step, 0, bits, signed=int(signed), narrow=0, rounding_mode=rounding)

    def save(self, path: Path, inputs: int, outputs: int) -> Path:
        """The last node gives the output. QONNX takes one row, and plain ONNX any number."""
        quantised = any(node.domain for node in self.nodes)
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, (1 if quantised else "rows", size))
            for name, size in (("x", inputs), (self.nodes[-1].output[0], outputs))
        )
        graph = helper.make_graph(self.nodes, path.stem, [x], [y], self.constants)
        versions = [helper.make_opsetid("", 17), *[helper.make_opsetid(DOMAIN, 1)] * quantised]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=8), path)
        return path
