"""Opens a QONNX file, refuses what cannot be read, and folds its constants with the qonnx library."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.fold_constants import FoldConstants
from qonnx.transformation.general import SortGraph
from qonnx.transformation.infer_shapes import InferShapes

from trigforge.golden.errors import RefusedError

DOMAIN = "qonnx.custom_op.general"
QUANTISERS = ("Quant", "IntQuant", "BipolarQuant", "Trunc")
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
MAX_FILE_BYTES = 256 << 20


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


def label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or node.output[0]!r}"


def read_model(path: Path) -> SourceModel:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RefusedError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
        with warnings.catch_warnings(action="ignore"):
            return SourceModel(path.name, _tidied(onnx.load(path, format="protobuf"), path))
    except RefusedError:
        raise
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # protobuf, onnx and qonnx raise every kind, the base class included
        said = " ".join(str(error).split())[:300] or type(error).__name__
        raise RefusedError(f"{path} is not a whole, valid ONNX model: {said}.") from error


def _tidied(proto: onnx.ModelProto, path: Path) -> ModelWrapper:
    graph = proto.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if not (graph.node and proto.opset_import):
        raise RefusedError(f"{path} is not a whole, valid ONNX model: it has no nodes or no operator set.")
    model = ModelWrapper(proto).transform(SortGraph(), cleanup=False)
    _check_operators(model.graph, {value.name for value in inputs}, path)
    if len(inputs) != 1 or len(graph.output) != 1:
        raise RefusedError(f"{path} must have one input and one output, not {len(inputs)} and {len(graph.output)}.")

    # Exporters spell the quantisers' domain in several ways, and not all of them declare it.
    for node in model.graph.node:
        node.domain = DOMAIN if node.op_type in QUANTISERS else ""
    standard = max(opset.version for opset in proto.opset_import if opset.domain in ("", "ai.onnx"))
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


def _check_operators(graph: onnx.GraphProto, inputs: set[str], path: Path) -> None:
    """Names every node that cannot be read. One that works only on constants and shapes is folded, whatever it is."""
    live, unread = set(inputs), []
    for node in graph.node:
        quantises = node.op_type in QUANTISERS
        if quantises or (node.op_type != "Shape" and live.intersection(node.input)):
            live.update(node.output)
        if not quantises and node.domain not in ("", "ai.onnx"):
            unread.append(f"{label(node)} of the domain {node.domain!r}")
        elif live.intersection(node.output):
            known = OPERATORS.get(node.op_type)
            unknown = [attribute.name for attribute in node.attribute if attribute.name not in (known or "").split()]
            if known is None:
                unread.append(label(node))
            elif unknown:
                unread.append(f"{label(node)} with the attribute {unknown[0]!r}")
    if unread:
        raise RefusedError(
            f"{path} has nodes that are not supported: {', '.join(unread)}. "
            f"The supported operators are {', '.join(sorted(OPERATORS))}."
        )
