"""Reads a QONNX graph node by node into a network and the host's part."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.importers import onnx_windows
from trigforge.importers.builder import Builder
from trigforge.importers.endings import ENDINGS, NOT_LAST, Ending, read_ending
from trigforge.importers.formulas import NOT_A_FORMULA, Chains, Formula
from trigforge.importers.onnx_file import label
from trigforge.importers.onnx_rewrites import attributes_of
from trigforge.importers.qonnx_file import RESHAPES, SourceModel
from trigforge.importers.qonnx_host import Entry, ModelHost
from trigforge.importers.qonnx_images import FlatImageError, Images
from trigforge.importers.qonnx_quantisers import Quantiser, bit_width, read_quantiser, rounding_mode
from trigforge.importers.rationals import inverse_root, rationals
from trigforge.importers.tensors import ENDLESS, Bent, Floats, Pending, Tensor, check_range, compact

#: Constants are float64, which holds a code times a float32 scale exactly.
Value = Tensor | Floats
Attributes = dict[str, Any]
_ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
}
#: The element-wise operators that a tensor's own form takes in.
_NATIVE = (*_ARITHMETIC, "Cast", "Clip", "Identity", "Neg", "Relu")


@dataclass(frozen=True)
class Translation:
    network: Network
    host: ModelHost
    origins: dict[str, str]
    #: Every tensor that depends on the input, by its name in the model.
    tensors: dict[str, Tensor]
    #: The name of the tensor that the circuit's output stands for, before any ending.
    result: str


def translate(model: SourceModel, input_bits: int, extremes: float | tuple[Floats, Floats]) -> Translation:
    """If the model does not quantise its input, that gets `input_bits` over `extremes`: a size, or two rows."""
    try:
        return _translate(_Reader(model, input_bits, extremes, None))
    except RefusedError as error:
        # A file does not say which of its input's axes are positions, until an operator on images reads it.
        if not isinstance(flat := error.__cause__, FlatImageError) or flat.order.size != math.prod(model.input_shape):
            raise
    return _translate(_Reader(model, input_bits, extremes, flat.order))


def _translate(reader: _Reader) -> Translation:
    model, where = reader.model, "its input"
    try:
        reader.declare_input()
        for node in model.wrapper.graph.node:
            where = label(node)
            reader.read(node)
        where = "the model"
        return reader.finish()
    except RefusedError as error:
        raise RefusedError(f"Cannot import {model.name}, at {where}: {str(error).rstrip('.')}.") from error
    except OverflowError:
        raise RefusedError(f"Cannot import {model.name}: {where} has values that are too large for a float.") from None
    except (ValueError, TypeError, IndexError) as error:
        raise RefusedError(f"Cannot import {model.name}: {where} is malformed ({error}).") from error


class _Reader:
    builder: Builder

    def __init__(
        self, model: SourceModel, input_bits: int, extremes: float | tuple[Floats, Floats], order: Ints | None
    ) -> None:
        """`order` gives the elements of the quantised input as positions x channels, unless it is a plain vector."""
        self.model, self.input_bits, self.chains = model, input_bits, Chains(_NATIVE)
        size = math.prod(model.input_shape)
        self.order = np.arange(size)[None] if order is None else order
        self.extremes = (
            np.outer([-1, 1], np.full(size, extremes)) if isinstance(extremes, float) else np.stack(extremes)
        )
        self.values: dict[str, Value] = {model.input: Tensor.of(None, (1, *model.input_shape), 0)}
        self.entry: Entry | None = None
        self.ending: str | None = None
        self.function: Formula | Ending | None = None
        self.result = model.output

    def declare_input(self) -> None:
        """An input that is annotated with an integer type has that for its format."""
        declared = self.model.wrapper.get_tensor_datatype(self.model.input)
        if declared.is_integer() and declared.bitwidth() <= 24:
            bipolar = declared.name == "BIPOLAR"
            codes = Format(0, 1) if bipolar else Format(int(declared.min()), int(declared.max()))
            quantiser = Quantiser(np.ones(()), np.zeros(()), codes, bipolar=bipolar)
            x = self._tensor(self.values[self.model.input])
            self.values[self.model.input] = self._enter(
                x, quantiser, f"declared {declared.name}", snaps=True, strict=True
            )

    def read(self, node: onnx.NodeProto) -> None:
        operands = [None if self._left_out(node, name) else self._value(name) for name in node.input]
        constants = {name: x for name, x in zip(node.input, operands, strict=True) if isinstance(x, np.ndarray)}
        ranks = [len(x.shape) for x in operands if isinstance(x, Tensor)]
        result: Value
        if ranks and (formula := self.chains.table_for(node, constants, ranks[0])):
            result = self._function(node, formula)
        else:
            result = self._apply(node, operands, attributes_of(node))
        if isinstance(result, Tensor) and result.shape[:1] != (1,):
            raise RefusedError(f"it gives the shape {result.shape} for one inference, and so loses the batch axis")
        self.values[node.output[0]] = result

    def _left_out(self, node: onnx.NodeProto, name: str) -> bool:
        """Resize has operands that are left out by being empty."""
        constant = self.model.wrapper.get_initializer(name) if node.op_type == "Resize" else None
        return not name or (constant is not None and not constant.size)

    def _function(self, node: onnx.NodeProto, formula: Formula) -> Tensor:
        if self.ending and node.op_type == "Identity":
            return self._tensor(self.values[node.input[0]])
        if self._is_last(node):
            live = [name for name in node.input if isinstance(self.values.get(name), Tensor)]
            if len(live) == 1 and not isinstance(self._tensor(self.values[live[0]]).source, Bent):
                # The operators before it need no table, so the host is left only this one.
                formula = Formula(live[0], formula.steps[-1:])
            self.ending, self.function, self.result = str(formula), formula, formula.argument
            return self._integers(formula.argument)
        argument = self._integers(formula.argument)
        return self.builder.bend(argument, formula, label(node))

    def _value(self, name: str) -> Value:
        if name not in self.values:
            constant = self.model.wrapper.get_initializer(name)
            if constant is None:
                raise RefusedError(f"nothing that is supported gives its input {name!r}")
            if not constant.size:
                raise RefusedError(f"its constant {name!r} is empty")
            if np.isnan(constant).any():
                raise RefusedError(f"its constant {name!r} holds a NaN")
            self.values[name] = constant.astype(np.float64)
        return self.values[name]

    def _apply(self, node: onnx.NodeProto, operands: list[Any], attributes: Attributes) -> Value:
        kind, (first, *rest) = node.op_type, operands
        if kind in _ARITHMETIC:
            return self._arithmetic(node, first, *rest)
        if kind == "Concat":
            if not all(isinstance(operand, Tensor) for operand in operands):
                raise RefusedError("all its inputs must depend on the model's input")
            tensors = [self._integers(name) for name in node.input]
            return self.builder.concat(tensors, attributes["axis"] % len(first.shape), label(node))
        if any(isinstance(operand, Tensor) for operand in rest):
            raise RefusedError("only its first input may depend on the model's input")
        match kind:
            case "Cast" if attributes["to"] not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
                raise RefusedError("it casts to a type that is not float")
            case "Dropout" if len(rest) > 1 and rest[1] is not None and rest[1].any():
                raise RefusedError("it is in training mode")
            case "Identity" | "Cast" | "Dropout":
                return first
            case "Transpose":
                order = attributes.get("perm", range(len(first.shape))[::-1])
                if isinstance(first, Tensor) and order[0] != 0:
                    raise RefusedError("it moves the batch axis")
                return _rearranged(first, lambda array: array.transpose(order))
            case _ if kind in RESHAPES:
                shape = self.model.wrapper.get_tensor_shape(node.output[0])
                return _rearranged(first, lambda array: array.reshape(shape))
            case "Quant" | "IntQuant" | "BipolarQuant":
                return self._quantise(node, first, read_quantiser(kind, _finite(rest), attributes))
            case "Trunc":
                return self._truncate(node, self._integers(node.input[0]), _finite(rest), attributes)
            case "MatMul" | "Gemm":
                return self._matmul(node, _finite(rest), attributes)
            case _ if kind in onnx_windows.OPERATORS or kind == "Pad":
                x, _ = self._integers(node.input[0]), _finite(rest)
                return Images(self.builder, label(node)).read(kind, x, rest, attributes)
            case "PRelu":
                x = self._integers(node.input[0])
                leak = x.clipped(high=Fraction(0)).affine(_spread(rest[0], x))
                return self.builder.add(x.clipped(Fraction(0)), leak, label(node))
            case "BatchNormalization":
                return _normalised(self._tensor(first), _finite(rest), attributes)
            case "Neg":
                return self._tensor(first).affine(-1)
            case "Relu":
                return self._tensor(first).clipped(Fraction(0))
            case "Clip":
                given = [*rest, None, None]
                ends = (
                    attributes.get(key, sign * math.inf) if end is None else end.item()
                    for key, sign, end in zip(("min", "max"), (-1, 1), given, strict=False)
                )
                return self._tensor(first).clipped(*(Fraction(min(max(end, -ENDLESS), ENDLESS)) for end in ends))
        if kind not in ENDINGS:
            raise RefusedError(NOT_A_FORMULA)
        return self._end(node, self._tensor(first))

    @staticmethod
    def _tensor(value: Value) -> Tensor:
        if not isinstance(value, Tensor):
            raise RefusedError("its first input must depend on the model's input")
        return value

    def _arithmetic(self, node: onnx.NodeProto, left: Value, right: Value) -> Value:
        kind = node.op_type
        if isinstance(left, Tensor) and isinstance(right, Tensor) and kind in ("Add", "Sub"):
            first, second = (self._integers(name) for name in node.input)
            return self.builder.add(first, second.affine(1 if kind == "Add" else -1), label(node))
        if isinstance(right, Tensor):
            if isinstance(left, Tensor) or kind == "Div":
                raise RefusedError("it is not linear in the model's input")
            return (
                right.affine(_spread(left, right))
                if kind == "Mul"
                else right.affine(1 if kind == "Add" else -1, _spread(left, right))
            )
        if kind == "Div" and not right.all():
            raise RefusedError("it divides by zero")
        if not isinstance(left, Tensor):
            return _ARITHMETIC[kind](left, right)
        constant = _spread(right, left)
        if kind in ("Add", "Sub"):
            return left.affine(1, constant if kind == "Add" else -constant)
        return left.affine(constant if kind == "Mul" else 1 / constant)

    def _enter(
        self, x: Tensor, quantiser: Quantiser, origin: str, *, snaps: bool = False, strict: bool = False
    ) -> Tensor:
        """Leaves `x` and its quantiser to the host."""
        if self.entry:
            raise RefusedError("it reads the input a second time before that is quantised. Put one Quant on the input")
        order = self.order.ravel()
        scale, zero = (
            np.broadcast_to(_spread(array, x).astype(np.float64), x.shape).ravel()[order]
            for array in (quantiser.scale, quantiser.zero)
        )
        self.entry = Entry(
            x.in_floats().picked(order), replace(quantiser, scale=scale, zero=zero), origin, snaps, strict
        )
        self.builder = Builder(Vector(self.order.shape[1], quantiser.format, len(self.order)))
        codes = Tensor.of(INPUT, x.shape, float(quantiser.format.magnitude))
        values = _dequantised(replace(codes, index=order.argsort().reshape(x.shape)), quantiser)
        # With no quantiser of its own, the model keeps the error of taking off its offset in float32.
        return replace(values, terms=values.terms + np.abs(x.offset.astype(np.float64))) if snaps else values

    def _integers(self, name: str) -> Tensor:
        """The tensor `name`, which gets a format from the range of the inputs if it has none yet."""
        tensor = self._tensor(self.values[name])
        if tensor.source is not None:
            return tensor
        codes, values = Format.of_bits(self.input_bits, signed=True), tensor.in_floats()(self.extremes)
        check_range(values)
        # The step is a power of two, so that snapped inputs are exact in float32.
        needed = max(values.max() / codes.hi, values.min() / codes.lo) or 1 / codes.hi
        step = np.array(2.0 ** max(math.ceil(math.log2(needed)), -126))
        snapped = self._enter(tensor, Quantiser(step, np.zeros(()), codes), "ranged on the inputs", snaps=True)
        self.values[name] = snapped
        return snapped

    def _quantise(self, node: onnx.NodeProto, value: Value, quantiser: Quantiser) -> Value:
        if not isinstance(value, Tensor):
            _finite([value])
            return quantiser.values(quantiser.codes(value).clip(quantiser.format.lo, quantiser.format.hi))
        if value.source is None:
            return self._enter(value, quantiser, label(node))
        scaled, mode = (
            value.affine(1 / _spread(quantiser.scale, value), _spread(quantiser.zero, value)),
            quantiser.rounding,
        )
        if quantiser.bipolar:
            scaled, mode = scaled.affine(1, 1).clipped(Fraction(0), Fraction(1)), Rounding.FLOOR
        return _dequantised(self.builder.quantise(scaled, quantiser.format, mode, label(node)), quantiser)

    def _truncate(self, node: onnx.NodeProto, x: Tensor, constants: list[Floats], attributes: Attributes) -> Tensor:
        scale, zero = (_spread(array, x) for array in constants[:2])
        if not all(array.all() for array in constants[:1] + constants[3:]):
            raise RefusedError("its scale is zero")
        codes = self.builder.quantise(x.affine(1 / scale, zero), None, Rounding.HALF_EVEN, label(node))
        mode = rounding_mode(attributes, "FLOOR")
        if len(constants) == 4:
            # The first version of Trunc neither saturates nor rescales.
            dropped = Fraction(2) ** (bit_width(constants[2]) - bit_width(constants[3]))
            return self.builder.quantise(codes.affine(1 / dropped), None, mode, label(node)).affine(
                scale, -zero * scale
            )
        ratio = _spread(np.exp2(np.round(np.log2(constants[3] / constants[0]))), x)
        signed, narrow = bool(attributes.get("signed", 1)), bool(attributes.get("narrow", 0))
        target, step = Format.of_bits(bit_width(constants[4]), signed=signed, narrow=narrow), _spread(constants[3], x)
        return self.builder.quantise(codes.affine(1 / ratio), target, mode, label(node)).affine(
            step, -zero / ratio * step
        )

    def _matmul(self, node: onnx.NodeProto, constants: list[Floats], attributes: Attributes) -> Tensor:
        x, (weights, *bias) = self._integers(node.input[0]), constants
        rows = weights if attributes.get("transB") else weights.T
        if attributes.get("transA"):
            raise RefusedError("it transposes the model's input")
        if rows.ndim != 2 or len(x.shape) < 2 or not x.index.size == x.shape[-1] == rows.shape[1]:
            raise RefusedError(f"it must multiply one vector by a matrix, not {x.shape} by {weights.shape}")
        product = self.builder.matmul(x, rows, label(node)).affine(Fraction(attributes.get("alpha", 1)))
        return product.affine(1, _spread(bias[0], product) * Fraction(attributes.get("beta", 1))) if bias else product

    def _is_last(self, node: onnx.NodeProto) -> bool:
        model, name = self.model.wrapper, node.output[0]
        while len(readers := model.find_consumers(name)) == 1 and readers[0].op_type in ("Identity", *RESHAPES):
            name = readers[0].output[0]
        return not readers and name == self.model.output

    def _end(self, node: onnx.NodeProto, x: Tensor) -> Tensor:
        if not self._is_last(node):
            raise RefusedError(NOT_LAST)
        self.function = read_ending(node, x.shape, self.model.wrapper.get_opset_imports()[""])
        self.ending, self.result = str(self.function), node.input[0]
        return x

    def finish(self) -> Translation:
        self._value(self.result)
        y = self._integers(self.result)
        network, output = self.builder.finish(y, "the output")
        assert self.entry and not isinstance(output.source, Pending)
        shape = self._tensor(self._value(self.model.output)).shape[1:]
        host = ModelHost(
            self.model.input_shape,
            shape,
            network.input.format,
            self.entry,
            output.in_floats(),
            self.ending,
            self.function,
        )
        tensors = {name: value for name, value in self.values.items() if isinstance(value, Tensor)}
        return Translation(network, host, self.builder.origins, tensors | {self.result: output}, self.result)


def _finite(constants: list[Floats | None]) -> list[Floats]:
    given = [constant for constant in constants if constant is not None]
    if not all(np.isfinite(constant).all() for constant in given):
        raise RefusedError("one of its constants is infinite")
    return given


def _spread(constant: Floats, tensor: Tensor) -> Any:
    """`constant` as fractions that broadcast to the shape of `tensor`."""
    if np.broadcast_shapes(constant.shape, tensor.shape) != tensor.shape:
        raise RefusedError(f"it spreads a tensor of shape {tensor.shape} over a constant of shape {constant.shape}")
    return rationals(compact(np.broadcast_to(_finite([constant])[0], tensor.shape)))


def _rearranged(value: Value, move: Callable[[Any], Any]) -> Value:
    return value.rearranged(move) if isinstance(value, Tensor) else move(value)


def _dequantised(codes: Tensor, quantiser: Quantiser) -> Tensor:
    scale = _spread(quantiser.scale, codes)
    return (codes.affine(2, -1) if quantiser.bipolar else codes).affine(scale, -_spread(quantiser.zero, codes) * scale)


def _normalised(x: Tensor, constants: list[Floats], attributes: Attributes) -> Tensor:
    if attributes.get("training_mode") or not attributes.get("spatial", 1):
        raise RefusedError("only its inference form, with one mean for each channel, is supported")
    gain, bias, mean, variance = (_spread(array.reshape(-1, *[1] * (len(x.shape) - 2)), x) for array in constants)
    spread = variance + Fraction(attributes.get("epsilon", float(np.float32(1e-5))))
    if (spread <= 0).any():
        raise RefusedError("a variance plus epsilon is not above zero")
    return x.affine(1, -mean).affine(gain * np.frompyfunc(inverse_root, 1, 1)(spread), bias)
