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
from trigforge.importers import formulas, onnx_windows
from trigforge.importers.onnx_constants import MAX_TOTAL, check_shape, extent, stated_shape
from trigforge.importers.onnx_file import QUANTISERS, checked_input, live_tensors, open_onnx, refusing, standard_opset
from trigforge.importers.onnx_nodes import check_nodes
from trigforge.importers.onnx_rewrites import move_channels_first
from trigforge.importers.real_draft import MAX_VALUES, check_size

DOMAIN = "qonnx.custom_op.general"
#: The time that qonnx takes grows with the square of the nodes.
MAX_NODES = 1024
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
#: Each operator that is read, with the attributes that it may have.
OPERATORS = {
    **formulas.ATTRIBUTES,
    **onnx_windows.OPERATORS,
    **dict.fromkeys(("MatMul", "BipolarQuant"), ""),
    **dict.fromkeys(("Quant", "IntQuant", "Trunc"), "signed narrow rounding_mode"),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Flatten", "Concat"), "axis"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    "BatchNormalization": "epsilon momentum spatial training_mode",
    "Dropout": "ratio seed",
    "Gemm": "alpha beta transA transB",
    "Pad": "mode pads value",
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


def shape_operand(node: onnx.NodeProto) -> str | None:
    """The operand that states the shape of a node's result, with its batch."""
    place = {"Reshape": 1, "Resize": 3}.get(node.op_type, len(node.input))
    whole = all(attribute.name != "axes" for attribute in node.attribute)
    return node.input[place] if whole and place < len(node.input) else None


def read_model(path: Path) -> SourceModel:
    with refusing(f"{path} is not a whole, valid ONNX model"):
        return SourceModel(path.name, _tidied(open_onnx(path), path))


def with_float_weights(proto: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """A model that quantises nothing but constants, with the values that those quantisers give in their place."""
    with refusing(f"{name} is not a whole, valid ONNX model"):
        model = _tidied(proto, Path(name)).transform(FoldConstants(exclude_op_types=[])).model
        del model.opset_import[1:]
        return model


def _tidied(proto: onnx.ModelProto, path: Path) -> ModelWrapper:
    graph = proto.graph
    move_channels_first(graph)
    check_nodes(proto, OPERATORS, str(path))
    checked_input(graph, OPERATORS, str(path))
    if len(graph.node) > MAX_NODES:
        raise RefusedError(f"{path} has {len(graph.node):,} nodes, and the limit is {MAX_NODES:,} with quantisers.")
    # Exporters spell the quantisers' domain in several ways, and not all of them declare it. qonnx imports a domain
    # as a Python module, so it must never see the file's own.
    for node in graph.node:
        node.domain = DOMAIN if node.op_type in QUANTISERS else ""
    model = ModelWrapper(proto).transform(SortGraph(), cleanup=False)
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
        for name in filter(None, map(shape_operand, model.graph.node)):
            target = model.get_initializer(name)
            if target is not None and target.ndim == 1 and target.size and target[0] == batch.dim_value:
                model.set_initializer(name, np.array([1, *target[1:]], np.int64))
    batch.dim_value = 1
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.check_all_tensor_shapes_specified(fix_missing_init_shape=True)
    model = model.transform(InferShapes(), cleanup=False)
    # qonnx makes room for every tensor to fold one node, and each fold can bring more shapes to light.
    folding, folded = FoldConstants(exclude_op_types=list(QUANTISERS)), True
    while folded:
        _check_sizes(model, path)
        model, folded = folding.apply(model)
    return model.cleanup()


def _check_sizes(model: ModelWrapper, path: Path) -> None:
    graph = model.graph
    shapes = {value.name: stated_shape(value) for value in (*graph.input, *graph.value_info, *graph.output)}
    live = live_tensors(graph)
    for name, shape in shapes.items():
        check_shape(shape, f"The tensor {name!r:.80} of {path}", MAX_VALUES if name in live else MAX_TOTAL)
    total = sum(extent(shapes.get(name, ())) for node in graph.node for name in (*node.input, *node.output))
    check_size(total, f"What the nodes of {path} read in one inference", MAX_TOTAL)
