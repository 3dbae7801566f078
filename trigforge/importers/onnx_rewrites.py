"""Restates a few things that exporters write, in forms that both the importers and onnxruntime take."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trigforge.importers.onnx_file import STANDARD, ordered_nodes

CHANNELS_LAST = "qonnx.custom_op.channels_last"


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        return value.decode(errors="replace") if type(value) is bytes else value

    return {attribute.name: plain(helper.get_attribute_value(attribute)) for attribute in node.attribute}


def split_padding(total: Any, mode: str) -> tuple[Any, Any]:
    """What SAME_UPPER or SAME_LOWER puts before and after."""
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def move_channels_first(graph: onnx.GraphProto) -> None:
    """Restates the nodes that qonnx has converted to channels last as standard ones, between transposes."""
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in (*graph.input, *graph.value_info)}
    nodes = []
    for node in map(copy.deepcopy, graph.node):
        rank = ranks.get(node.input[0], 0) if node.input and len(node.output) == 1 else 0
        if node.domain != CHANNELS_LAST or node.op_type not in ("Conv", "MaxPool", "BatchNormalization") or rank < 3:
            nodes.append(node)
            continue
        result, node.domain, node.name = node.output[0], "", node.name or node.output[0]
        # A convolution's weights have their channels last as well.
        for index, name in enumerate(node.input[: 1 + (node.op_type == "Conv")]):
            node.input[index], order = f"{result}/operand{index}", [0, rank - 1, *range(1, rank - 1)]
            nodes.append(helper.make_node("Transpose", [name], [node.input[index]], perm=order))
        node.output[0] = f"{result}/channels-first"
        nodes += [node, helper.make_node("Transpose", node.output, [result], perm=[0, *range(2, rank), 1])]
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(nodes)


def rewritten(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that means the same, with its nodes in order."""
    model = copy.deepcopy(proto)
    nodes = [copy.deepcopy(node) for node in ordered_nodes(proto.graph)]
    constants = {tensor.name: tensor for tensor in proto.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    del model.graph.node[:]
    for node in _with_softsigns(nodes, constants, {value.name for value in proto.graph.output}):
        if node.domain in STANDARD:
            node.domain = ""
        if node.op_type == "Conv" and node.input[1] in constants:
            _spell_out_padding(node, list(constants[node.input[1]].dims[2:]))
        batch_first = node.op_type in ("RNN", "GRU", "LSTM") and attributes_of(node).get("layout") == 1
        model.graph.node.extend(_time_major(node) if batch_first else [node])
    return model


def _with_softsigns(
    nodes: list[onnx.NodeProto], constants: Mapping[str, onnx.TensorProto], outputs: set[str]
) -> list[onnx.NodeProto]:
    """PyTorch writes a softsign as x / (|x| + 1)."""
    makers, spare = {name: node for node in nodes if node.domain in STANDARD for name in node.output}, set()
    for node in makers.values():
        total = makers.get(node.input[1]) if node.op_type == "Div" else None
        if total is None or total.op_type != "Add":
            continue
        for size, one in (total.input[:], total.input[::-1]):
            is_size = size in makers and (makers[size].op_type, *makers[size].input) == ("Abs", node.input[0])
            if is_size and one in constants and numpy_helper.to_array(constants[one]).ravel().tolist() == [1]:
                node.op_type = "Softsign"
                spare |= {size, node.input.pop()}
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not spare.intersection(node.output) - needed:
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def _spell_out_padding(node: onnx.NodeProto, kernel: list[int]) -> None:
    """onnxruntime takes no automatic padding with a dilation. With no stride, that padding suits every length."""
    given = attributes_of(node)
    if given.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER") and set(given.get("strides", [1])) == {1}:
        total = (np.array(kernel) - 1) * given.get("dilations", 1)
        others = [attribute for attribute in node.attribute if attribute.name not in ("auto_pad", "pads")]
        del node.attribute[:]
        node.attribute.extend(
            [*others, helper.make_attribute("pads", np.ravel(split_padding(total, given["auto_pad"])))]
        )


def _time_major(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """onnxruntime cannot run a batch-first recurrent node, so it gets transposes on both sides."""
    before, after = [], []
    next(attribute for attribute in node.attribute if attribute.name == "layout").i = 0
    node.name = node.name or next(filter(None, node.output))
    for index, name in enumerate(node.input):
        if name and index in (0, 5, 6):
            node.input[index] = f"{node.name}/{name}/{index}"
            before.append(helper.make_node("Transpose", [name], [node.input[index]], perm=[1, 0, 2]))
    for index, name in enumerate(node.output):
        if name:
            node.output[index], perm = f"{name}/time-major", [1, 0, 2] if index else [2, 0, 1, 3]
            after.append(helper.make_node("Transpose", [node.output[index]], [name], perm=perm))
    return [*before, node, *after]
