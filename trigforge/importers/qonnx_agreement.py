"""Compares the golden model with qonnx's executor, and finds the cause of each row that differs.

The golden model is exact and the executor works in float32, so a value that lies within float32's error of a
quantiser's step can come out one code apart. Such a row is put down to rounding only if, at the first quantiser
where the two differ, the executor's own quantiser gives our codes when its input is moved by no more than that error.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from qonnx.core.execute_custom_node import execute_custom_node
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_file import QUANTISERS
from trigforge.importers.qonnx_file import DOMAIN, RESHAPES, SourceModel, shape_operand
from trigforge.importers.qonnx_graph import Translation
from trigforge.importers.qonnx_host import as_float32
from trigforge.importers.tensors import Floats

#: The error of one float32 operation, and that allowed for a layer's many, each as a share of the terms in a value.
ONE_ROUNDING, MANY_ROUNDINGS = 2.0**-23, 2.0**-20


@dataclass(frozen=True)
class Agreement:
    rows: int = 0
    agree: int = 0
    float32_at_step: int = 0
    unexplained: int = 0
    largest_difference: float = 0.0

    def __add__(self, other: Agreement) -> Agreement:
        return Agreement(
            self.rows + other.rows,
            self.agree + other.agree,
            self.float32_at_step + other.float32_at_step,
            self.unexplained + other.unexplained,
            max(self.largest_difference, other.largest_difference),
        )


def compare(model: SourceModel, translation: Translation, pieces: Iterable[NDArray[Any]]) -> Iterator[Agreement]:
    """The agreement on each piece of flat input rows."""
    host, batched = translation.host, None
    for rows in pieces:
        codes, _ = host.encode(rows)
        x = as_float32(host.example(codes) if host.entry.snaps else rows).reshape(len(rows), *host.input_shape)
        try:
            if batched is None or batched.get_tensor_shape(model.input)[0] != len(rows):
                batched = _batched(model, translation, len(rows))
            theirs = execute_onnx(batched, {model.input: x}, return_full_exec_context=True)
        except Exception as error:  # qonnx and onnxruntime raise the base class
            raise RefusedError(f"qonnx's executor cannot run {model.name}: {error}") from error
        yield _judge(model, batched, translation, translation.network.evaluate(codes).values, theirs)


def _batched(model: SourceModel, translation: Translation, rows: int) -> ModelWrapper:
    batched = ModelWrapper(model.wrapper.model, make_deepcopy=True)
    for node in batched.graph.node:
        if node.op_type in RESHAPES and node.output[0] in translation.tensors:
            shape, name = translation.tensors[node.output[0]].shape, batched.make_new_valueinfo_name()
            batched.set_initializer(name, np.array([rows, *shape[1:]], np.int64))
            node.CopyFrom(onnx.helper.make_node("Reshape", [node.input[0], name], node.output))
        elif node.op_type == "Resize" and (stated := shape_operand(node)) and batched.get_initializer(stated).size:
            batched.set_initializer(stated, np.array([rows, *translation.tensors[node.output[0]].shape[1:]], np.int64))
    for name, tensor in translation.tensors.items():
        batched.set_tensor_shape(name, [rows, *tensor.shape[1:]])
    # The executor would round tensors to their annotated types, which could hide a difference.
    del batched.graph.quantization_annotation[:]
    return batched.transform(InferShapes(), make_deepcopy=False, cleanup=False)


def _judge(
    model: SourceModel, batched: ModelWrapper, translation: Translation, layers: dict[str, Any], theirs: dict[str, Any]
) -> Agreement:
    tensors, rows = translation.tensors, len(theirs[model.input])

    def flat(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(rows, -1)

    def ours(name: str) -> Floats:
        return tensors[name].in_floats()(layers[str(tensors[name].source)])

    def moved(node: onnx.NodeProto, by: Floats) -> NDArray[Any]:
        context = theirs | {node.input[0]: (theirs[node.input[0]] + by).astype(np.float32)}
        execute_custom_node(node, context, batched.graph, batched.get_opset_imports()[DOMAIN])
        return flat(context[node.output[0]])

    parted, explained, differs = (np.zeros(rows, bool) for _ in range(3))
    for node in batched.graph.node:
        name = node.output[0]
        if node.op_type not in QUANTISERS or name not in tensors or tensors[name].source not in layers:
            continue
        values, noise = ours(name), ONE_ROUNDING * tensors[name].terms.ravel()
        wrong = (np.abs(values - flat(theirs[name])) > noise).any(axis=1)
        if (wrong & ~parted).any():
            error = MANY_ROUNDINGS * (tensors[node.input[0]].terms + np.abs(theirs[node.input[0]]))
            below, above = np.sort([moved(node, -error), moved(node, error)], axis=0)
            explained |= wrong & ~parted & ((below - noise <= values) & (values <= above + noise)).all(axis=1)
            parted |= wrong
        if tensors[name].source == translation.network.output:
            differs |= wrong

    result = translation.result
    differs |= ~(np.abs(ours(result) - flat(theirs[result])) <= MANY_ROUNDINGS * tensors[result].terms.ravel()).all(
        axis=1
    )
    largest = np.abs(translation.host.decode(layers[translation.network.output]) - flat(theirs[model.output])).max()
    counts = (~differs, differs & explained, differs & ~explained)
    agree, at_step, unexplained = (int(np.count_nonzero(rows)) for rows in counts)
    return Agreement(rows, agree, at_step, unexplained, float(largest))
