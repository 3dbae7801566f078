"""Opens a QONNX file, refuses what cannot be read, and folds its constants with the qonnx library."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.fold_constants import FoldConstants
from qonnx.transformation.general import SortGraph
from qonnx.transformation.infer_shapes import InferShapes

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_file import QUANTISERS, checked_input, open_onnx, refusing, standard_opset

DOMAIN = "qonnx.custom_op.general"
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
#: These are left to the host, so they must come last.
ENDINGS = ("Softmax", "LogSoftmax", "Sigmoid")
#: Each operator that is read, with the attributes that it may have.
OPERATORS = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Neg", "Relu", "MatMul", "Identity", "BipolarQuant", "Sigmoid"), ""),
    **dict.fromkeys(("Quant", "IntQuant", "Trunc"), "signed narrow rounding_mode"),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Flatten"), "axis"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    "BatchNormalization": "epsilon momentum spatial training_mode",
    "Cast": "to saturate",
    "Clip": "min max",
    "Dropout": "ratio seed",
    "Gemm": "alpha beta transA transB",
    "Reshape": "allowzero",
    "Transpose": "perm",
}


@dataclass(frozen=True)
class SourceModel:
    """A model for a batch of one, with every tensor's shape known."""

    name: str
    wrapper: ModelWrapper

    @property
    def input(self) -> str:
        return self.wrapper.graph.input[0].name

    @property
    def output(self) -> str:
        return self.wrapper.graph.output[0].name

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.wrapper.get_tensor_shape(self.input)[1:])


def read_model(path: Path) -> SourceModel:
    with refusing(f"{path} is not a whole, valid ONNX model"):
        return SourceModel(path.name, _tidied(open_onnx(path), path))


def _tidied(proto: onnx.ModelProto, path: Path) -> ModelWrapper:
    graph = proto.graph
    checked_input(graph, OPERATORS, str(path))
    model = ModelWrapper(proto).transform(SortGraph(), cleanup=False)

    # Exporters spell the quantisers' domain in several ways, and not all of them declare it.
    for node in model.graph.node:
        node.domain = DOMAIN if node.op_type in QUANTISERS else ""
    standard = standard_opset(proto)
    newer_trunc = any(node.op_type == "Trunc" and len(node.input) == 6 for node in graph.node)
    del model.model.opset_import[:]
    model.model.opset_import.extend(
        [onnx.helper.make_opsetid("", standard), onnx.helper.make_opsetid(DOMAIN, 1 + newer_trunc)]
    )

    model = model.cleanup()
    batch, *row = model.graph.input[0].type.tensor_type.shape.dim
    if not row or not all(size.dim_value > 0 for size in row):
        raise RefusedError(f"The input of {path} must have a batch axis, followed by axes of fixed size.")
    if batch.dim_value > 1:
        for node in model.get_nodes_by_op_type("Reshape"):
            target = model.get_initializer(node.input[1])
            if target is not None and target[0] == batch.dim_value:
                model.set_initializer(node.input[1], np.array([1, *target[1:]], np.int64))
    batch.dim_value = 1
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.check_all_tensor_shapes_specified(fix_missing_init_shape=True)
    model = model.transform(InferShapes(), cleanup=False)
    return model.transform(FoldConstants(exclude_op_types=list(QUANTISERS)), make_deepcopy=False)
