"""The ONNX operators of float models that compute something, each as a function from elements to elements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.nn.operations import Product, Sum
from trigforge.importers.real_cells import Cell, Gate
from trigforge.importers.real_draft import LINEAR, Activation
from trigforge.importers.real_elements import ELEMENT, Elements, Gatherer, affine
from trigforge.importers.tensors import Floats

#: For each recurrent operator: its gates, and its activations when it names none.
CELLS = {"RNN": (1, ["Tanh"]), "GRU": (3, ["Sigmoid", "Tanh"]), "LSTM": (4, ["Sigmoid", "Tanh", "Tanh"])}
ACTIVATIONS = {
    "Relu": Activation(clip=(0.0, np.inf)),
    **{name: Activation(curve=name.lower()) for name in ("Sigmoid", "Tanh", "Softsign")},
}
MAX_STEPS = 8192


@dataclass(frozen=True)
class Call:
    """A node with its operands: elements, constants, or None for those that are left out."""

    kind: str
    operands: list[NDArray[Any] | None]
    attributes: Mapping[str, Any]
    gatherer: Gatherer
    #: The length that is being read stands for any length.
    endless: bool

    def operand(self, index: int) -> NDArray[Any] | None:
        return self.operands[index] if index < len(self.operands) else None

    def is_live(self, index: int) -> bool:
        value = self.operand(index)
        return value is not None and value.dtype == ELEMENT

    def live(self, index: int = 0) -> Elements:
        value = self.operand(index)
        if value is None or value.dtype != ELEMENT:
            raise ValueError(f"its operand {index} must depend on the input")
        return value

    def constant(self, index: int, default: Floats | float | None = None, *, finite: bool = True) -> Floats:
        given = self.operand(index)
        if self.is_live(index) or (given is None and default is None):
            raise ValueError(f"its operand {index} must be a constant")
        value = np.asarray(default if given is None else given, np.float64)
        if np.isnan(value).any() or (finite and np.isinf(value).any()):
            raise ValueError(f"its operand {index} has values that are not finite")
        return value

    def require(self, **only: object) -> None:
        for key, value in only.items():
            if self.attributes.get(key, value) != value:
                raise ValueError(f"its {key} must be {value!r}, not {self.attributes[key]!r}")


def _arithmetic(call: Call) -> Elements:
    sign = -1 if call.kind == "Sub" else 1
    if call.kind == "Div":
        return affine(call.live(), 1 / call.constant(1))
    if call.is_live(0) and call.is_live(1):
        return call.gatherer.elementwise(Product() if call.kind == "Mul" else Sum((1, sign)), call.live(), call.live(1))
    if call.is_live(0):
        x, constant, signs = call.live(), call.constant(1), (1, sign)
    else:
        x, constant, signs = call.live(1), call.constant(0), (sign, 1)
    return affine(x, constant) if call.kind == "Mul" else affine(x, signs[0], signs[1] * constant)


def _batch_norm(call: Call) -> Elements:
    call.require(training_mode=0, spatial=1)
    x = call.live()
    gain, offset, mean, variance = (call.constant(index).reshape(-1, *[1] * (x.ndim - 2)) for index in range(1, 5))
    gain = gain / np.sqrt(variance + call.attributes.get("epsilon", 1e-5))
    return affine(x, gain, offset - mean * gain)


def _hard_sigmoid(alpha: float, beta: float) -> Activation:
    """It needs no table: its slope goes into the weights, and a clip does the rest."""
    return Activation(clip=(0.0, 1.0), gain=alpha, offset=beta)


def _activation(call: Call) -> Elements:
    given = call.attributes
    if call.kind == "HardSigmoid":
        activation = _hard_sigmoid(given.get("alpha", 0.2), given.get("beta", 0.5))
    elif call.kind == "Clip":
        usual = given.get("min", -np.inf), given.get("max", np.inf)
        ends = (call.constant(index, end, finite=False) for index, end in enumerate(usual, 1))
        # Exporters write the greatest float32 for an end that is not there.
        low, high = (end.item() * (np.inf if abs(end) >= np.finfo(np.float32).max else 1) for end in ends)
        activation = Activation(clip=(min(low, high), high))
    else:
        activation = ACTIVATIONS[call.kind]
    return call.gatherer.activate(call.live(), activation)


def _bound(call: Call) -> Elements:
    """Min and Max, which is how TensorFlow writes a clip."""
    side = int(call.is_live(1))
    x, bounds = call.live(side), np.unique(call.constant(1 - side))
    if len(call.operands) != 2 or len(bounds) != 1:
        raise ValueError("it must compare with one constant, the same for all elements")
    clip = (-np.inf, bounds.item()) if call.kind == "Min" else (bounds.item(), np.inf)
    return call.gatherer.activate(affine(x, np.ones_like(call.constant(1 - side))), Activation(clip=clip))


def _leaky(call: Call) -> Elements:
    """PRelu with a slope for each channel, which one table cannot hold."""
    x, slope = call.live(), call.constant(1)
    rectified = call.gatherer.activate(x, ACTIVATIONS["Relu"])
    return call.gatherer.elementwise(Sum((1, 1)), affine(x, slope), affine(rectified, 1 - slope))


def _product(call: Call) -> Elements:
    """MatMul and Gemm, with the weights on either side."""
    given, left = call.attributes, call.is_live(0)
    a, b = (call.live(), call.constant(1)) if left else (call.constant(0), call.live(1))
    a, b = a.T if given.get("transA") else a, b.T if given.get("transB") else b
    if not (a.ndim and b.ndim):
        raise ValueError("one of its operands is a scalar")
    x, weights = (a, b.T) if left else (b.swapaxes(-1, -2), a)
    if weights.ndim > 2:
        raise ValueError(f"its weights must be a matrix, not of the shape {weights.shape[:: -1 if left else 1]}")
    matrix = np.atleast_2d(weights) * given.get("alpha", 1.0)
    y = call.gatherer.dense(x.reshape(-1, x.shape[-1]), matrix, np.zeros(len(matrix)))
    y = y.reshape(*x.shape[:-1], *weights.shape[:-1])
    y = y if left or weights.ndim == 1 else y.swapaxes(-1, -2)
    return affine(y, offset=call.constant(2, 0.0) * given.get("beta", 1.0))


def _cell_activations(call: Call) -> list[Activation]:
    usual = CELLS[call.kind][1]
    alphas, betas = (iter(call.attributes.get(key, ())) for key in ("activation_alpha", "activation_beta"))
    found, names = [], call.attributes.get("activations", usual)
    if len(names) < len(usual):
        raise ValueError(f"it needs {len(usual)} activations, and has {len(names)}")
    for name in names[: len(usual)]:
        if name.lower() == "hardsigmoid":
            found.append(_hard_sigmoid(next(alphas, 0.2), next(betas, 0.5)))
        elif name.lower() == "affine":
            found.append(Activation(gain=next(alphas, 1.0), offset=next(betas, 0.0)))
        elif name.capitalize() in ACTIVATIONS:
            found.append(ACTIVATIONS[name.capitalize()])
        else:
            raise ValueError(f"its activation {name} is none of {', '.join(ACTIVATIONS)}, HardSigmoid and Affine")
    return found


def _recurrent(call: Call) -> tuple[Elements, Elements]:
    """The output at every step and at the last."""
    x, weights, recurrent, count = call.live(), call.constant(1), call.constant(2), CELLS[call.kind][0]
    call.require(direction="forward", input_forget=0, layout=0)
    width = count * (units := recurrent.shape[-1] if recurrent.ndim else 0)
    if x.ndim != 3 or (weights.shape, recurrent.shape) != ((1, width, x.shape[2]), (1, width, units)):
        raise ValueError(f"its weights of the shapes {weights.shape} and {recurrent.shape} do not fit {x.shape}")
    call.require(hidden_size=units)
    weights, recurrent = weights[0], recurrent[0]
    if x.shape[1] != 1:
        raise ValueError(f"it gets {x.shape[1]} sequences from one inference: the model's first axis must be the batch")
    if len(x) > MAX_STEPS:
        raise ValueError(f"it has {len(x):,} steps, and the limit is {MAX_STEPS:,}")
    if (call.constant(4, len(x)) != len(x)).any():
        raise ValueError("its sequence_lens must be the whole sequence")
    if any(call.constant(index, 0.0).any() for index in (5, 6, 7)):
        raise ValueError("its initial states and peepholes must be zero")
    bias, recurrent_bias = call.constant(3, np.zeros(2 * len(weights))).reshape(2, -1)
    resets_after = bool(call.attributes.get("linear_before_reset"))
    apart = recurrent_bias * (resets_after & (np.arange(len(bias)) >= 2 * recurrent.shape[1]))
    gathered = call.gatherer.gather(x[:, 0])
    pieces = (*gathered.absorb(weights, bias + (recurrent_bias - apart)), recurrent, apart)
    functions = _cell_activations(call)
    activations = [functions[0]] * (count - 1) + [functions[min(count - 1, 1)]]
    gates = tuple(map(Gate, *(np.split(piece, count) for piece in pieces), activations, strict=False))
    cell = Cell(call.kind, gates, functions[2] if call.kind == "LSTM" else LINEAR, resets_after)
    y = call.gatherer.elements(call.gatherer.draft.add(cell, gathered.part))
    return y[:, None, None], y[-1:, None]


def _unchanged(call: Call) -> Elements:
    call.require(to=1)  # A cast to float32.
    if call.kind == "Dropout" and call.constant(2, 0.0):
        raise ValueError("it is in training mode")
    return call.live()


_CELL = "activations activation_alpha activation_beta direction hidden_size layout"
#: Each operator's function, and the attributes that it may have.
COMPUTING: dict[str, tuple[Callable[[Call], Elements | tuple[Elements, ...]], str]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), (_arithmetic, "")),
    **dict.fromkeys(ACTIVATIONS, (_activation, "")),
    **dict.fromkeys(("Min", "Max"), (_bound, "")),
    "BatchNormalization": (_batch_norm, "epsilon momentum spatial training_mode"),
    "Cast": (_unchanged, "to saturate"),
    "Clip": (_activation, "min max"),
    "Dropout": (_unchanged, "ratio seed"),
    "Gemm": (_product, "alpha beta transA transB"),
    "GRU": (_recurrent, f"{_CELL} linear_before_reset"),
    "HardSigmoid": (_activation, "alpha beta"),
    "Identity": (_unchanged, ""),
    "LSTM": (_recurrent, f"{_CELL} input_forget"),
    "MatMul": (_product, ""),
    "Neg": (lambda call: affine(call.live(), -1.0), ""),
    "PRelu": (_leaky, ""),
    "RNN": (_recurrent, _CELL),
}
