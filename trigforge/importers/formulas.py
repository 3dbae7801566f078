"""Finds the chains of element-wise nodes that are one function of one tensor, which a table can then hold."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from trigforge.importers.onnx_rewrites import attributes_of

Floats = NDArray[np.float64]
#: A longer chain is cut, and its parts get a table each.
MAX_STEPS = 64
_SELU = 1.67326319217681884765625, 1.05070102214813232421875


def _erf(x: Floats) -> Floats:
    from scipy.special import erf

    return erf(x)


def _gelu(x: Floats, approximate: str = "none") -> Floats:
    rising = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)) if approximate == "tanh" else _erf(x / np.sqrt(2))
    return x * (1 + rising) / 2


def _elu(x: Floats, alpha: float = 1.0) -> Floats:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


def _clip(x: Floats, low: float | None = None, high: float | None = None, **ends: float) -> Floats:
    lower, upper = ends.get("min", -np.inf) if low is None else low, ends.get("max", np.inf) if high is None else high
    return np.minimum(np.maximum(x, lower), upper)


_NUMPY = "Abs Add Ceil Cos Cosh Equal Exp Floor Greater Less Log Reciprocal Round Sign Sin Sinh Sqrt Tanh Where"
#: Each element-wise operator as a function of its operands and attributes, and the attributes that it may have.
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    **{kind: (getattr(np, kind.lower()), "") for kind in _NUMPY.split()},
    "And": (np.logical_and, ""),
    "Atan": (np.arctan, ""),
    "Cast": (lambda x, **_: x, "to saturate"),
    "Celu": (lambda x, alpha=1.0: alpha * _elu(x / alpha) if alpha > 0 else np.nan * x, "alpha"),
    "Clip": (_clip, "min max"),
    "Div": (np.divide, ""),
    "Elu": (_elu, "alpha"),
    "Erf": (_erf, ""),
    "Gelu": (_gelu, "approximate"),
    "GreaterOrEqual": (np.greater_equal, ""),
    "HardSigmoid": (lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1), "alpha beta"),
    "HardSwish": (lambda x: x * np.clip(x / 6 + 0.5, 0, 1), ""),
    "Identity": (lambda x: x, ""),
    "LeakyRelu": (lambda x, alpha=0.01: np.where(x < 0, alpha * x, x), "alpha"),
    "LessOrEqual": (np.less_equal, ""),
    "Max": (lambda *x: reduce(np.maximum, x), ""),
    "Min": (lambda *x: reduce(np.minimum, x), ""),
    "Mish": (lambda x: x * np.tanh(np.logaddexp(0, x)), ""),
    "Mul": (np.multiply, ""),
    "Neg": (np.negative, ""),
    "Not": (np.logical_not, ""),
    "Or": (np.logical_or, ""),
    "Pow": (np.power, ""),
    "PRelu": (lambda x, slope: np.where(x < 0, slope * x, x), ""),
    "Relu": (lambda x: np.maximum(x, 0), ""),
    "Selu": (lambda x, alpha=_SELU[0], gamma=_SELU[1]: gamma * _elu(x, alpha), "alpha gamma"),
    "Shrink": (lambda x, bias=0.0, lambd=0.5: np.where(np.abs(x) > lambd, x - np.sign(x) * bias, 0), "bias lambd"),
    "Sigmoid": (_sigmoid, ""),
    "Softplus": (lambda x: np.logaddexp(0, x), ""),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ""),
    "Sub": (np.subtract, ""),
    "Swish": (lambda x, alpha=1.0: x * _sigmoid(alpha * x), "alpha"),
    "ThresholdedRelu": (lambda x, alpha=1.0: np.where(x > alpha, x, 0), "alpha"),
}
ATTRIBUTES = {kind: known for kind, (_, known) in FUNCTIONS.items()}
NOT_A_FORMULA = "it becomes a table, so it must be a function of one tensor, with constants that are single numbers"


@dataclass(frozen=True)
class _Step:
    output: str
    kind: str
    #: Tensors by their names, and constants.
    operands: tuple[str | float | None, ...]
    attributes: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Formula:
    """A function of the tensor `argument`, element by element."""

    argument: str
    steps: tuple[_Step, ...]

    def __call__(self, x: Floats) -> Floats:
        values = {self.argument: x}
        with np.errstate(all="ignore"):
            for step in self.steps:
                operands = (values[each] if isinstance(each, str) else each for each in step.operands)
                values[step.output] = np.asarray(FUNCTIONS[step.kind][0](*operands, **dict(step.attributes)), float)
        return values[self.steps[-1].output]

    def __str__(self) -> str:
        return ", ".join(step.kind for step in self.steps if step.kind != "Identity")


class Chains:
    """Is shown a graph's nodes in order. An importer has cheaper ways than a table for its `native` operators.

    Among those, "Square" stands for the product of a tensor with itself.
    """

    def __init__(self, native: Collection[str]) -> None:
        self._native, self._formulas = native, dict[str, Formula]()

    def table_for(self, node: onnx.NodeProto, constants: Mapping[str, NDArray[Any]], rank: int) -> Formula | None:
        """What `node` is, if that needs a table. Its operands that are not `constants` have `rank` axes."""
        given = attributes_of(node)
        if node.op_type not in FUNCTIONS or given.get("to", onnx.TensorProto.FLOAT) != onnx.TensorProto.FLOAT:
            return None
        if any(value.size != 1 or value.ndim > rank or np.isnan(value).any() for value in constants.values()):
            return None
        live = [name for name in node.input if name and name not in constants]
        before = [self._formulas.get(name, Formula(name, ())) for name in live]
        if sum(len(each.steps) for each in before) >= MAX_STEPS:
            before = [Formula(name, ()) for name in live]
        if len({each.argument for each in before}) != 1:
            return None
        operands = tuple(float(constants[name].flat[0]) if name in constants else name or None for name in node.input)
        own = _Step(node.output[0], node.op_type, operands, tuple(given.items()))
        steps = (*dict.fromkeys(step for each in before for step in each.steps), own)
        self._formulas[own.output] = formula = Formula(before[0].argument, steps)
        return None if all(map(self._is_native, steps)) else formula

    def _is_native(self, step: _Step) -> bool:
        live = [each for each in step.operands if isinstance(each, str)]
        if step.kind not in self._native or (step.kind == "Div" and isinstance(step.operands[1], str)):
            return False
        squares = step.kind == "Mul" and live[0] == live[-1] and "Square" in self._native
        return len(live) == 1 or step.kind in ("Add", "Sub") or squares
