"""Follows a float ONNX graph for a batch of one, node by node, and makes a draft of its layers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.endings import ENDINGS, NOT_LAST, Ending, read_ending
from trigforge.importers.formulas import ATTRIBUTES, NOT_A_FORMULA, Chains
from trigforge.importers.onnx_constants import MAX_TOTAL, check_shape, extent, stated_shape
from trigforge.importers.onnx_file import checked_input, label, refusing, standard_opset
from trigforge.importers.onnx_nodes import check_nodes
from trigforge.importers.onnx_rewrites import attributes_of, move_channels_first, rewritten
from trigforge.importers.real_draft import MAX_VALUES, Activation, Draft, check_size
from trigforge.importers.real_elements import ELEMENT, Elements, Gatherer, as_elements
from trigforge.importers.real_images import ON_IMAGES
from trigforge.importers.real_operators import COMPUTING, Call
from trigforge.importers.resampling import padded_axes

#: The operators that only move elements, with the attributes that they may have.
MOVING = {
    **dict.fromkeys(("Concat", "Flatten", "Gather"), "axis"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    **dict.fromkeys(("Expand", "Tile"), ""),
    "DepthToSpace": "blocksize mode",
    "Pad": "mode pads value",
    "Reshape": "allowzero",
    "Slice": "axes ends starts",
    "SpaceToDepth": "blocksize",
    "Split": "axis num_outputs split",
    "Transpose": "perm",
}
_LAYERS = COMPUTING | ON_IMAGES
OPERATORS = ATTRIBUTES | {kind: known for kind, (_, known) in _LAYERS.items()} | MOVING | dict.fromkeys(ENDINGS, "axis")


@dataclass(frozen=True)
class Source:
    """A model that has only operators that are read."""

    proto: onnx.ModelProto
    name: str
    input: str
    #: The sizes of the input's axes, with 0 for one that is left open. The first is the batch.
    sizes: tuple[int, ...]

    @property
    def is_endless(self) -> bool:
        return 0 in self.sizes[1:]

    def shape(self, length: int | None) -> tuple[int, ...]:
        """Of the input of one inference."""
        if self.is_endless and (length is None or length < 1):
            raise RefusedError(f"{self.name} takes sequences of any length, so it needs a length of 1 or more.")
        if length is not None and not self.is_endless and length not in self.sizes[1:]:
            raise RefusedError(f"{self.name} has an input of the fixed shape {self.sizes[1:]}, not of length {length}.")
        shape = tuple(size or length or 0 for size in self.sizes[1:])
        check_shape(shape, f"The input of {self.name}", MAX_VALUES)
        check_shape((self.sizes[0], *shape), f"The input of {self.name}", MAX_TOTAL)
        return shape


def checked(proto: onnx.ModelProto, name: str) -> Source:
    with refusing(f"{name} is not a whole, valid ONNX model"):
        move_channels_first(proto.graph)
        check_nodes(proto, OPERATORS, name)
        proto = rewritten(proto)
        x = checked_input(proto.graph, OPERATORS, name)
        sizes = tuple(stated_shape(x))
        if not sizes[1:] or sizes[1:].count(0) > 1:
            raise RefusedError(f"The input of {name} must have a batch axis and others, at most one of no fixed size.")
        if (kind := x.type.tensor_type.elem_type) != onnx.TensorProto.FLOAT:
            raise RefusedError(f"The input of {name} must be FLOAT, not {onnx.TensorProto.DataType.Name(kind)}.")
        return Source(proto, name, x.name, sizes)


@dataclass(frozen=True)
class Reading:
    """A draft on finite frames, in which each recurrent layer is still one part."""

    draft: Draft
    output: str
    output_shape: tuple[int, ...]
    output_index: Ints
    #: The host's gain and offset for each of the network's inputs.
    host: Elements
    ending: Ending | None
    #: What the file calls the tensor that the draft gives, which is the one before the ending.
    result: str
    tensors: dict[str, str]


def read(
    source: Source, shape: tuple[int, ...], layout: Ints, *, stream: bool, endless: bool = False, lavish: bool = False
) -> Reading:
    """`layout` gives the flat index of the input at each position and channel."""
    graph, gatherer = source.proto.graph, Gatherer(layout, stream=stream, lavish=lavish)
    x = np.empty(layout.size, ELEMENT)
    x[layout.reshape(-1, layout.shape[-1])] = gatherer.elements(INPUT)
    result, ending = graph.output[0].name, None
    with refusing(f"{source.name} is not a whole, valid ONNX model"):
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        values[source.input] = x.reshape(1, *shape)
        # Exporters like to end on an Identity, which must not hide that a Softmax is last.
        for node in reversed(graph.node):
            if node.op_type == "Identity" and node.output[0] == result:
                result = node.input[0]
    last, total, chains = result, 0, Chains({*COMPUTING, "Square"} - {"PRelu"})
    for node in graph.node:
        gatherer.draft.origin = label(node)
        with refusing(f"{source.name}: cannot read {label(node)}"):
            if unknown := [name for name in node.input if name and name not in values]:
                raise ValueError(f"nothing that is supported gives its operand {unknown[0]!r}")
            operands = [values[name] if name else None for name in node.input]
            total += sum(value.size for value in operands if value is not None)
            check_size(total, f"What the nodes of {source.name} read in one inference", MAX_TOTAL)
            call = Call(node.op_type, operands, attributes_of(node), gatherer, endless)
            constants = {name: values[name] for name in node.input if name and values[name].dtype != ELEMENT}
            ranks = [value.ndim for value in operands if value is not None and value.dtype == ELEMENT]
            if ranks and (formula := chains.table_for(node, constants, ranks[0])):
                outputs = [gatherer.activate(values[formula.argument], Activation(curve=formula))]
            elif node.op_type in ENDINGS and call.is_live(0):
                if node.output[0] != last:
                    raise ValueError(NOT_LAST)
                ending = read_ending(node, call.live().shape, standard_opset(source.proto))
                result, outputs = node.input[0], [call.live()]
            else:
                outputs = _outputs(node, call, source)
            total += sum(value.size for value in outputs)
            values.update(zip(node.output, outputs, strict=False))
    with refusing(f"{source.name}: cannot read the output {result!r}"):
        if result not in values or values[result].dtype != ELEMENT or not values[result].size:
            raise ValueError("nothing that is supported makes it from the input")
        y = values[result]
        places, (output,) = gatherer.arrange(y)
        gatherer.draft.merge(output)
    parts = {name: gatherer.whole(value) for name, value in values.items() if value.dtype == ELEMENT and value.size}
    parts |= {last: None, graph.output[0].name: None} if ending else {graph.output[0].name: output}
    tensors = {name: part for name, part in (parts | {result: output}).items() if name and part}
    assert gatherer.host is not None
    output_shape = y.shape[1:] if y.ndim > 1 and len(y) == 1 else y.shape or (1,)
    index = places.ravel().argsort()
    return Reading(gatherer.draft, output, output_shape, index, gatherer.host.ravel(), ending, result, tensors)


def _outputs(node: onnx.NodeProto, call: Call, source: Source) -> list[NDArray[Any]]:
    operands, opset = list(call.operands), standard_opset(source.proto)
    if call.kind in ("ConstantOfShape", "Expand", "Tile"):
        check_size(extent(call.constant(len(operands) - 1).flat), f"The result of {label(node)}")
    if call.kind == "Shape" or not any(map(call.is_live, range(len(operands)))):
        return _evaluate(node, operands, opset)
    if call.kind in _LAYERS:
        # Resize has operands that are left out by being empty.
        if any(value is not None and not value.size for value in operands[: 1 if call.kind == "Resize" else None]):
            raise ValueError("one of its operands is empty")
        y = _LAYERS[call.kind][0](call)
        return list(y) if isinstance(y, tuple) else [y]
    if call.kind not in MOVING:
        raise ValueError(NOT_A_FORMULA)

    moved = [as_elements(value) for value in operands if value is not None] if call.kind == "Concat" else [call.live()]
    for index in range(len(moved), len(operands)):
        call.constant(index, 0.0)
    if call.kind == "Pad":
        return [_padded(call)]
    if call.kind == "Reshape" and (batch := source.sizes[0]) > 1:
        target = call.constant(1).astype(np.int64)
        if batch in target and (target[0] == batch or target.prod() == batch * moved[0].size):
            target[list(target).index(batch)] = 1
        operands[1] = target
    # The operator moves the numbers of the elements.
    table = np.concatenate([value.ravel() for value in moved])
    starts = np.cumsum([0, *(value.size for value in moved)])
    operands[: len(moved)] = [
        start + np.arange(value.size).reshape(value.shape) for start, value in zip(starts, moved, strict=False)
    ]
    numbers = _evaluate(node, operands, opset)
    check_size(max(each.size for each in numbers), f"The result of {label(node)}")
    return [table[each.astype(np.int64).ravel()].reshape(each.shape) for each in numbers]


def _padded(call: Call) -> Elements:
    x = call.live()
    axes = padded_axes(call.attributes, x.shape, call.operands[1:])
    check_size(extent(each.positions for each in axes), "A padded tensor")
    y = x[np.ix_(*(each.places[:, 0].clip(0, each.size - 1) for each in axes))]
    for number, each in enumerate(axes):
        y.swapaxes(0, number)[each.gains[:, 0] == 0] = 0
    return y


def _evaluate(node: onnx.NodeProto, operands: list[NDArray[Any] | None], opset: int) -> list[NDArray[Any]]:
    """One node by the reference implementation that comes with onnx."""
    feeds = {f"operand{index}": value for index, value in enumerate(operands) if value is not None}
    names = ["" if value is None else f"operand{index}" for index, value in enumerate(operands)]
    alone = helper.make_node(node.op_type, names, [f"result{index}" for index in range(len(node.output))])
    alone.attribute.extend(node.attribute)
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in end] for end in (feeds, alone.output))
    graph = helper.make_graph([alone], "node", inputs, outputs)
    for shape in _foreseen_shapes(alone, feeds, opset) if node.op_type != "Shape" else ():
        check_shape(shape, f"The result of {label(node)}", MAX_VALUES)
    return [np.asarray(value) for value in ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)]


def _foreseen_shapes(node: onnx.NodeProto, feeds: dict[str, NDArray[Any]], opset: int) -> list[list[int]]:
    """Of a node's results, as far as onnx can tell without making them. Only short operands can state a shape."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    short = [numpy_helper.from_array(feeds[each.name], each.name) for each in inputs if feeds[each.name].size <= 128]
    graph = helper.make_graph([node], "node", inputs, [], short)
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]))
    return [stated_shape(value) for value in model.graph.value_info]
