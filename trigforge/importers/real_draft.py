"""A float layer graph while it is being made: layers are added freely, and then merged, pruned and named."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Plain, Previous, Product, Sum, Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.real_graph import REAL, Curve, RealDense, RealLayer, RealNetwork
from trigforge.importers.tensors import Floats

#: The most values in one tensor of one inference, and the most weights in one layer.
MAX_VALUES = 1 << 22


def check_size(count: int, what: str, limit: int = MAX_VALUES) -> None:
    if count > limit:
        raise RefusedError(f"{what} has {count:,} values, and the limit is {limit:,}.")


class Sized(Protocol):
    def result(self, inputs: Sequence[Vector]) -> Vector: ...


@dataclass(frozen=True)
class Activation:
    """`gain * x + offset`, and then a clip or a curve as in RealLayer."""

    clip: tuple[float, float] | None = None
    curve: Curve | None = None
    gain: float = 1.0
    offset: float = 0.0


LINEAR = Activation()


@dataclass(frozen=True)
class Scale:
    """`gain * x[columns] + offset`. It joins the dense layer before it if it can, and else becomes one."""

    columns: tuple[int, ...]
    gain: tuple[float, ...]
    offset: tuple[float, ...]

    def result(self, inputs: Sequence[Vector]) -> Vector:
        return Vector(len(self.columns), REAL, inputs[0].length)

    def after(self, weights: Floats, bias: Floats) -> RealDense:
        gain, columns = np.array(self.gain), list(self.columns)
        return RealDense(gain[:, None] * weights[columns], gain * bias[columns] + self.offset)


@dataclass(frozen=True)
class Part:
    op: Sized
    inputs: tuple[str, ...]
    #: Its gain and offset are already in `op`.
    activation: Activation = LINEAR
    origin: str = field(default="", compare=False)

    @property
    def is_linear(self) -> bool:
        return self.activation == LINEAR


class Draft:
    """A part that is added twice is made once, and dense parts with the very same `op` share their weights."""

    def __init__(self, x: Vector) -> None:
        self.parts: dict[str, Part] = {}
        self.vectors = {INPUT: x}
        #: What the file calls the parts that are added next.
        self.origin = ""
        #: The part behind each state's `of`, which is not made yet when the state is.
        self.feeds: dict[str, str] = {}
        self._names: dict[Part, str] = {}

    def add(self, op: Sized, *inputs: str, then: Activation = LINEAR) -> str:
        part = Part(op, inputs, Activation(then.clip, then.curve), self.origin)
        if part not in self._names:
            name = self._names[part] = f"part{len(self._names)}"
            self.parts[name] = part
            self.vectors[name] = op.result([self.vectors[source] for source in inputs])
        return self._names[part]

    def prune(self, output: str) -> None:
        needed, waiting = set(), [output]
        while waiting:
            if (name := waiting.pop()) not in needed and name != INPUT:
                needed.add(name)
                part = self.parts[name]
                waiting += [self.feeds[part.op.of]] if isinstance(part.op, Previous) else part.inputs
        self.parts = {name: part for name, part in self.parts.items() if name in needed}

    def merge(self, output: str) -> None:
        """Folds each scale and each lone activation into the part before it, if nothing else reads that."""
        self.prune(output)
        readers = Counter(source for part in self.parts.values() for source in part.inputs)
        for name, part in list(self.parts.items()):
            source = part.inputs[0]
            before = self.parts.get(source) if readers[source] == 1 else None
            if isinstance(part.op, Scale) and before and isinstance(before.op, RealDense) and before.is_linear:
                self.parts[name] = replace(before, op=part.op.after(before.op.weights, before.op.bias))
            elif isinstance(part.op, Scale):
                size = self.vectors[source].size
                check_size(size * max(size, len(part.op.columns)), f"The layer for {part.origin}")
                self.parts[name] = replace(part, op=part.op.after(np.eye(size), np.zeros(size)))
            elif part.op == Sum() and before and isinstance(before.op, RealDense | Sum | Product):
                first, second = before.activation.clip, part.activation.clip
                if before.is_linear:
                    self.parts[name] = replace(before, activation=part.activation)
                elif first and second:
                    low, high = np.clip(first, *second).tolist()
                    self.parts[name] = replace(before, activation=Activation((low, high)))
        self.prune(output)

    def network(self, output: str) -> tuple[RealNetwork, dict[str, str]]:
        """The layers that `output` needs, and the name that each part has among them."""
        self.prune(self.add(Sum(), INPUT) if output == INPUT else output)
        names = {INPUT: INPUT}
        for number, (name, part) in enumerate(self.parts.items()):
            kinds: dict[type, str] = {RealDense: "dense", Previous: "state", Window2D: "window", Reduce: "pool"}
            kind = kinds.get(type(part.op), type(part.op).__name__.lower())
            names[name] = f"{kind}{number}"
        layers, owners = [], dict[RealDense, str]()
        for name, part in self.parts.items():
            op, inputs = part.op, tuple(names[source] for source in part.inputs)
            assert isinstance(op, RealDense | Plain | Previous)
            if isinstance(op, Previous):
                op = replace(op, of=names[self.feeds[op.of]])
            elif isinstance(op, RealDense) and owners.setdefault(op, names[name]) != names[name]:
                op = replace(op, shares=owners[op])
            layers.append(RealLayer(names[name], inputs, op, part.origin, part.activation.clip, part.activation.curve))
        return RealNetwork(self.vectors[INPUT], tuple(layers)), names
