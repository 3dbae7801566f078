"""A float model as a layer graph: what the float importers give, and what quantisation starts from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Plain, Previous, Vector
from trigforge.golden.nn.walk import INPUT, walk
from trigforge.importers.endings import Ending
from trigforge.importers.formulas import Formula
from trigforge.importers.tensors import Floats

#: Stands in a `Vector` of real values, which have no format yet.
REAL = Format(0, 0)

#: Activations that become tables. Each rises, levels off, and has f(x) + f(-x) = 2 f(0).
CURVES: dict[str, Callable[[Floats], Floats]] = {
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "tanh": np.tanh,
    "softsign": lambda x: x / (1 + np.abs(x)),
}

#: One of those by its name, or any other function.
Curve = str | Formula
#: Many rows are worked on in pieces that give about this many values in all the layers.
PIECE_VALUES = 1 << 23

#: For each set of weights, by its name: the weights and the biases of every row.
RealLoaded = Mapping[str, tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class RealDense:
    """`weights @ x + bias`. Layers that share their weights, as the cells of a sliding window do, name `shares`."""

    weights: Floats
    bias: Floats
    #: The name of the first layer that has these weights, if that is another.
    shares: str | None = None

    def result(self, inputs: Sequence[Vector]) -> Vector:
        return Vector(len(self.weights), REAL, inputs[0].length)


@dataclass(frozen=True, eq=False)
class RealLayer:
    """An operation, and then at most one of a `clip` (ReLU is 0 to infinity) and a `curve`."""

    #: Lower-case letters and then digits.
    name: str
    inputs: tuple[str, ...]
    op: RealDense | Plain | Previous
    #: What the model file calls it.
    origin: str
    clip: tuple[float, float] | None = None
    curve: Curve | None = None

    @property
    def weights_name(self) -> str:
        return (self.op.shares if isinstance(self.op, RealDense) else None) or self.name

    def sums(self, values: Sequence[Floats], loaded: RealLoaded) -> Floats:
        """What the operation gives, before the activation."""
        assert not isinstance(self.op, Previous)
        if not isinstance(self.op, RealDense):
            return self.op.compute(values)
        weights, bias = loaded.get(self.weights_name, (self.op.weights, self.op.bias))
        return values[0] @ weights.swapaxes(-1, -2) + bias[..., None, :]

    def activate(self, sums: Floats) -> Floats:
        if self.curve:
            return CURVES[self.curve](sums) if isinstance(self.curve, str) else self.curve(sums)
        return sums.clip(*self.clip) if self.clip else sums


@dataclass(frozen=True, eq=False)
class RealNetwork:
    """The layers keep the rules of `Network`."""

    input: Vector
    layers: tuple[RealLayer, ...]

    @cached_property
    def vectors(self) -> dict[str, Vector]:
        vectors = {INPUT: self.input}
        for layer in self.layers:
            vectors[layer.name] = layer.op.result([vectors[name] for name in layer.inputs])
        return vectors

    @property
    def output(self) -> str:
        return self.layers[-1].name

    @property
    def row_values(self) -> int:
        """Those of one inference, in all the layers."""
        return sum(vector.size * (vector.length or 1) for vector in self.vectors.values())

    def pieces(self, x: Floats) -> Iterator[Floats]:
        rows = max(PIECE_VALUES // self.row_values, 1)
        return (x[start : start + rows] for start in range(0, len(x), rows))

    def outputs(self, x: Floats) -> Floats:
        return np.concatenate([self.evaluate(piece)[self.output] for piece in self.pieces(x)])

    def evaluate(self, x: Floats, loaded: RealLoaded | None = None) -> dict[str, Floats]:
        """The input and each layer's output, in flat rows as `Network.evaluate` has them."""

        def apply(layer: RealLayer, values: list[Floats]) -> Floats:
            return layer.activate(layer.sums(values, loaded or {}))

        values = walk(self.layers, x.reshape(len(x), -1, self.input.size), apply)
        return {name: array.reshape(len(x), -1) for name, array in values.items()}


@dataclass(frozen=True, eq=False)
class RealModel:
    """A network on vectors or finite frames, and what is left to the host on either side of it."""

    network: RealNetwork
    #: Of one inference, without the batch axis, as the file has them.
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    #: The network's flat input is `x[:, input_index] * input_gain + input_offset`, for flat rows x.
    input_index: Ints
    input_gain: Floats
    input_offset: Floats
    #: The model's flat output is the network's flat output `[:, output_index]`, and then the `ending`.
    output_index: Ints
    ending: Ending | None = None
    #: The layer that holds each of the file's tensors, for those that are just one whole layer.
    tensors: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class RealStream:
    """A network on one unbounded stream of samples for each channel, with one output for each sample."""

    network: RealNetwork
    #: The output that is worked out as sample `s` arrives is the model's for position `s - lookahead`.
    lookahead: int
    #: The model has an output for one position in this many. The network works out those between as well.
    stride: int = 1
    #: Zeros that the host sends first, so that the first windows of a sliding model are whole.
    lead_in: int = 0
    #: The network's input is `x * input_gain + input_offset`.
    input_gain: float = 1.0
    input_offset: float = 0.0
    tensors: Mapping[str, str] = field(default_factory=dict)
