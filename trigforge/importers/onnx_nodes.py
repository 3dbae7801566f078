"""Holds an ONNX graph's nodes to their operators' signatures, so that the importers can rely on what they are given."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import onnx
from onnx import AttributeProto, defs

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_file import QUANTISERS, STANDARD, label, standard_opset


@dataclass(frozen=True)
class _Signature:
    #: The least and the most of each. Those up to the least must have names.
    inputs: tuple[int, int]
    outputs: tuple[int, int]
    attributes: Mapping[str, int]
    required: tuple[str, ...] = ()


_OPERANDS = {"Quant": (4, 4), "IntQuant": (4, 4), "BipolarQuant": (2, 2), "Trunc": (5, 6)}
_QUANTISING = {"signed": AttributeProto.INT, "narrow": AttributeProto.INT, "rounding_mode": AttributeProto.STRING}


def check_nodes(proto: onnx.ModelProto, operators: Collection[str], name: str) -> None:
    """Nodes of other operators are left for the message that names all those that are not supported."""
    graph, opset = proto.graph, standard_opset(proto)
    if not 1 <= opset <= defs.onnx_opset_version():
        raise RefusedError(f"{name} has the operator set {opset}, and 1 to {defs.onnx_opset_version()} are known.")
    made = {value.name for value in (*graph.input, *graph.initializer)}
    for node in graph.node:
        known = node.op_type in QUANTISERS or (node.domain in STANDARD and node.op_type in (*operators, "Constant"))
        if fault := (known and _fault(node, opset)) or _output_fault(node, made):
            raise RefusedError(f"{name}: {label(node)} is malformed: {fault}.")
        made.update(filter(None, node.output))
    for node in graph.node:
        if unknown := [source for source in node.input if source and source not in made]:
            raise RefusedError(f"{name}: nothing gives {unknown[0]!r:.80}, which {label(node)} reads.")
    if unknown := [value.name for value in graph.output if value.name not in made]:
        raise RefusedError(f"{name}: nothing gives its output {unknown[0]!r:.80}.")


def _output_fault(node: onnx.NodeProto, made: set[str]) -> str | None:
    if twice := made.intersection(node.output):
        return f"its output {min(twice)!r:.80} is also given by something else"
    return None if any(node.output) else "it has no output"


def _signature(kind: str, opset: int) -> _Signature:
    if kind in QUANTISERS:
        return _Signature(_OPERANDS[kind], (1, 1), _QUANTISING)
    schema = defs.get_schema(kind, opset)
    return _Signature(
        (schema.min_input, schema.max_input),
        (schema.min_output, schema.max_output),
        {key: attribute.type.value for key, attribute in schema.attributes.items()},  # type: ignore[attr-defined]
        tuple(key for key, attribute in schema.attributes.items() if attribute.required),
    )


def _fault(node: onnx.NodeProto, opset: int) -> str | None:
    if node.op_type not in QUANTISERS and not defs.has(node.op_type, opset):
        return f"the operator set {opset} has no such operator"
    signature = _signature(node.op_type, opset)
    for what, names, (least, most) in (
        ("inputs", node.input, signature.inputs),
        ("outputs", node.output, signature.outputs),
    ):
        # Only an operator with a fixed most has optional ones.
        needed = names if most > 100 or node.op_type in QUANTISERS else names[:least]
        if not least <= len(names) <= most or not all(needed):
            wanted = least if least == most else f"{least} or more" if most > 100 else f"{least} to {most}"
            return f"the number of its {what} must be {wanted}, and they are {names[:8]!s:.200}"
    given = {attribute.name: attribute.type for attribute in node.attribute}
    if len(given) < len(node.attribute):
        return "it has one attribute twice"
    if node.op_type == "Constant" and len(given) != 1:
        return "it must have one value"
    for key, kind in given.items():
        if key not in signature.attributes and _ever_had(node.op_type, key):
            return f"its attribute {key!r} is not of the operator set {opset}"
        if kind != signature.attributes.get(key, kind):
            wanted, found = map(AttributeProto.AttributeType.Name, (signature.attributes[key], kind))
            return f"its attribute {key!r} must be {wanted}, not {found}"
    return next((f"its attribute {key!r} is missing" for key in signature.required if key not in given), None)


def _ever_had(kind: str, key: str) -> bool:
    versions = [opset for opset in range(1, defs.onnx_opset_version() + 1) if defs.has(kind, opset)]
    return any(key in _signature(kind, opset).attributes for opset in versions)
