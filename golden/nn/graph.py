"""A network: a directed acyclic graph of integer layers, each a linear part and then a step that narrows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.golden.nn.steps import Step

#: The name under which layers read the network's input.
INPUT = "x"


@dataclass(frozen=True)
class Vector:
    size: int
    format: Format


@dataclass(frozen=True, eq=False)
class Dense:
    """`weights @ x + bias`, with a row of weights for each output."""

    weights: Ints
    bias: Ints

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or not self.weights.size or self.bias.shape != self.weights.shape[:1]:
            raise ValueError(f"Each row of weights needs one bias, unlike {self.weights.shape} and {self.bias.shape}")

    @cached_property
    def _sums(self) -> tuple[Ints, Ints]:
        """The sums of each row's positive weights, and of its negative ones."""
        wide = self.weights.astype(dtype_for(Format.covering(self.weights).magnitude * self.weights.shape[1]))
        return np.maximum(wide, 0).sum(axis=1).astype(object), np.minimum(wide, 0).sum(axis=1).astype(object)

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if [vector.size for vector in inputs] != [self.weights.shape[1]]:
            raise ValueError(f"Weights of shape {self.weights.shape} cannot take the inputs {inputs}")
        (rising, falling), x, bias = self._sums, inputs[0].format, self.bias.astype(object)
        ends = (rising * x.lo + falling * x.hi + bias, rising * x.hi + falling * x.lo + bias)
        return Vector(len(self.weights), Format.covering(*ends))

    def apply(self, values: Sequence[Ints], inputs: Sequence[Vector]) -> Ints:
        rising, falling = self._sums
        reach = (int((rising - falling).max()) + 1) * (inputs[0].format.magnitude + 1)
        # Floating point is many times faster, and exact while every partial sum is an integer that it can hold.
        work = np.float32 if reach <= 1 << 24 else np.float64 if reach <= 1 << 53 else dtype_for(reach)
        whole = dtype_for(reach + Format.covering(self.bias).magnitude)
        products = values[0].astype(work) @ self.weights.T.astype(work)
        return products.astype(dtype_for(reach), copy=False).astype(whole, copy=False) + self.bias.astype(whole)


@dataclass(frozen=True)
class Sum:
    """Its inputs added element by element, each times its gain. With the one gain 1, a layer is only its step."""

    gains: tuple[int, ...] = (1,)

    def result(self, inputs: Sequence[Vector]) -> Vector:
        if len(inputs) != len(self.gains) or len({vector.size for vector in inputs}) != 1:
            raise ValueError(f"A sum with the gains {self.gains} needs as many inputs of one size, not {inputs}")
        terms = [vector.format * Format(gain, gain) for vector, gain in zip(inputs, self.gains, strict=True)]
        return Vector(inputs[0].size, Format(sum(term.lo for term in terms), sum(term.hi for term in terms)))

    def apply(self, values: Sequence[Ints], inputs: Sequence[Vector]) -> Ints:
        work = dtype_for(sum(vector.format.magnitude + 1 for vector in inputs) * (max(map(abs, self.gains)) + 1))
        return sum((x.astype(work) * gain for x, gain in zip(values, self.gains, strict=True)), np.zeros(1, work))


Linear = Dense | Sum


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    inputs: tuple[str, ...]
    linear: Linear
    step: Step | None = None

    def __post_init__(self) -> None:
        # The name goes into Verilog as it is. Users' own names for their nodes stay in the reports.
        if not re.fullmatch(r"[a-z]+[0-9]+", self.name):
            raise ValueError(f"A layer's name is lower-case letters and then digits, not {self.name!r}")

    def result(self, inputs: Sequence[Vector]) -> Vector:
        sums = self.linear.result(inputs)
        if self.step and self.step.channels != sums.size:
            raise ValueError(f"{self.name} has {sums.size} sums, and a step for {self.step.channels} channels")
        return Vector(sums.size, self.step.format) if self.step else sums


@dataclass(frozen=True)
class Evaluation:
    #: The input and each layer's output, a row for each inference.
    values: dict[str, Ints]
    #: For each layer, the values that did not fit its format.
    saturated: dict[str, int]


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer reads the input or earlier layers, and the last one gives the output."""

    input: Vector
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        unread = [name for name in list(self.vectors)[:-1] if not self.readers(name)]
        if unread or not self.layers:
            raise ValueError(f"A network needs a layer, and all but the last must be read, unlike {unread}")

    @cached_property
    def vectors(self) -> dict[str, Vector]:
        """The input and each layer's output."""
        vectors = {INPUT: self.input}
        for layer in self.layers:
            if layer.name in vectors or not vectors.keys() >= set(layer.inputs):
                raise ValueError(f"{layer.name} must have a name of its own and come after {layer.inputs}")
            vectors[layer.name] = layer.result([vectors[name] for name in layer.inputs])
        return vectors

    @property
    def output(self) -> str:
        return self.layers[-1].name

    def inputs_of(self, layer: Layer) -> tuple[Vector, ...]:
        return tuple(self.vectors[name] for name in layer.inputs)

    def readers(self, source: str) -> list[tuple[str, int]]:
        """Each layer that reads `source`, and as which of its inputs."""
        return [(layer.name, way) for layer in self.layers for way, name in enumerate(layer.inputs) if name == source]

    def evaluate(self, x: Ints) -> Evaluation:
        """Exact at any width."""
        given, allowed = Format.covering(x), self.input.format
        if x.shape[1:] != (self.input.size,) or given.lo < allowed.lo or given.hi > allowed.hi:
            raise ValueError(f"Rows of {self.input} are needed, not {x.shape} of {given!r}")
        values, saturated = {INPUT: x}, {}
        for layer in self.layers:
            inputs = self.inputs_of(layer)
            sums = layer.linear.apply([values[name] for name in layer.inputs], inputs)
            narrowed = layer.step.apply(sums, layer.linear.result(inputs).format) if layer.step else (sums, 0)
            values[layer.name], saturated[layer.name] = narrowed
        return Evaluation(values, saturated)
