"""What the importers of quantised and of float models share: opening a file, and naming what cannot be read."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_constants import load_constants
from trigforge.limited_files import file_bytes

QUANTISERS = ("Quant", "IntQuant", "BipolarQuant", "Trunc")
STANDARD = ("", "ai.onnx")
MAX_FILE_BYTES = 256 << 20
MAX_NODES = 1 << 14


def label(node: onnx.NodeProto) -> str:
    return f"{node.op_type!s:.80} {node.name or next(filter(None, node.output), '')!r:.200}"


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turns whatever a library raises into a refusal that opens with `what`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RefusedError:
        raise
    except Exception as error:  # protobuf, onnx, qonnx and h5py raise every kind, the base class included
        said = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise RefusedError(f"{what}: {f'{said} is missing' if isinstance(error, KeyError) else said}.") from error


def open_onnx(path: Path) -> onnx.ModelProto:
    with refusing(f"{path} is not a whole, valid ONNX model"):
        proto = onnx.load_model_from_string(file_bytes(path, MAX_FILE_BYTES))
        if not (proto.graph.node and any(opset.domain in STANDARD for opset in proto.opset_import)):
            raise ValueError("it has no nodes or no operator set")
        if len(proto.graph.node) > MAX_NODES:
            raise RefusedError(f"{path} has {len(proto.graph.node):,} nodes, and the limit is {MAX_NODES:,}.")
        load_constants(proto, path, MAX_FILE_BYTES)
        return proto


def standard_opset(proto: onnx.ModelProto) -> int:
    return max(opset.version for opset in proto.opset_import if opset.domain in STANDARD)


def ordered_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Each node after those that it reads, which not every exporter sees to."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = {index: [makers[name] for name in node.input if name in makers] for index, node in enumerate(graph.node)}
    in_order = all(earlier < index for index, before in needs.items() for earlier in before)
    try:
        return [graph.node[index] for index in (needs if in_order else TopologicalSorter(needs).static_order())]
    except CycleError as error:
        raise ValueError(f"{label(graph.node[error.args[1][0]])} is in a cycle, and reads its own output") from error


def live_tensors(graph: onnx.GraphProto) -> set[str]:
    """Those whose values depend on the input's."""
    live = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in ordered_nodes(graph):
        live.update(node.output if node.op_type != "Shape" and live.intersection(node.input) else ())
    return live - {""}


def checked_input(graph: onnx.GraphProto, operators: Mapping[str, str], name: str) -> onnx.ValueInfoProto:
    """The one input of a graph that has only `operators`, each with no other attributes than those listed for it.

    A refusal names every node that cannot be read. One that works only on constants and shapes is folded, whatever it
    is, unless it holds a graph, which could loop for ever.
    """
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    live, unread = {value.name for value in inputs}, []
    for node in ordered_nodes(graph):
        quantises, nests = node.op_type in QUANTISERS, any(each.HasField("g") or each.graphs for each in node.attribute)
        if quantises or nests or (node.op_type != "Shape" and live.intersection(node.input)):
            live.update(filter(None, node.output))
        if not quantises and node.domain not in STANDARD:
            unread.append(f"{label(node)} of the domain {node.domain!r}")
        elif live.intersection(node.output):
            known = operators.get(node.op_type)
            unknown = [attribute.name for attribute in node.attribute if attribute.name not in (known or "").split()]
            if known is None:
                unread.append(label(node))
            elif unknown:
                unread.append(f"{label(node)} with the attribute {unknown[0]!r}")
    if unread:
        raise RefusedError(
            f"{name} has nodes that are not supported: {', '.join(unread)}. "
            f"The supported operators are {', '.join(sorted(operators))}."
        )
    if len(inputs) != 1 or len(graph.output) != 1:
        raise RefusedError(f"{name} must have one input and one output, not {len(inputs)} and {len(graph.output)}.")
    return inputs[0]
