"""A network: a graph of integer layers, each an operation and then a step that narrows its result."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Dense, Operation, Previous, Vector
from trigforge.golden.nn.steps import Step
from trigforge.golden.nn.walk import INPUT, groups, walk

#: For each set of loadable weights, by its name: the weights and the biases of every row.
Loaded = Mapping[str, tuple[Ints, Ints]]


def loaded_rows(loaded: Loaded, rows: slice | Ints) -> Loaded:
    """The weights and biases of some of the rows."""
    return {name: (weights[rows], bias[rows]) for name, (weights, bias) in loaded.items()}


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    inputs: tuple[str, ...]
    op: Operation
    step: Step | None = None

    def __post_init__(self) -> None:
        # The name goes into Verilog as it is. Users' own names for their nodes stay in the reports.
        if not re.fullmatch(r"[a-z]+[0-9]+", self.name):
            raise ValueError(f"A layer's name is lower-case letters and then digits, not {self.name!r}")
        if self.step and isinstance(self.op, Previous):
            raise ValueError(f"The state {self.name} cannot have a step")

    def result(self, inputs: Sequence[Vector]) -> Vector:
        sums = self.op.result(inputs)
        if self.step and self.step.channels not in (None, sums.size):
            raise ValueError(f"{self.name} has {sums.size} sums, and a step for {self.step.channels} channels")
        return replace(sums, format=self.step.format) if self.step else sums


@dataclass(frozen=True)
class Evaluation:
    #: The input and each layer's output. Each row is flat, with the elements of one position together.
    values: dict[str, Ints]
    #: For each layer, the values that did not fit its format.
    saturated: dict[str, int]


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer reads the input or earlier layers, and the last one gives the output. Only states look ahead."""

    input: Vector
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        groups(self.layers)
        unread = [name for name in list(self.vectors)[:-1] if not self.readers(name)]
        if unread or not self.layers:
            raise ValueError(f"A network needs a layer, and all but the last must be read, unlike {unread}")
        for layer in self.layers:
            if isinstance(state := layer.op, Previous):
                given, room = self.vectors[state.of], state.vector.format
                if given.format not in room or replace(given, format=room) != state.vector:
                    raise ValueError(f"{layer.name} declares {state.vector}, and {state.of} gives {given}")

    @cached_property
    def vectors(self) -> dict[str, Vector]:
        """The input and each layer's output."""
        vectors = {INPUT: self.input}
        for layer in self.layers:
            if layer.name in vectors or not vectors.keys() >= set(layer.inputs):
                raise ValueError(f"{layer.name} must have a name of its own and come after {layer.inputs}")
            vectors[layer.name] = layer.result([vectors[name] for name in layer.inputs])
        return vectors

    @cached_property
    def sums(self) -> dict[str, Vector]:
        """What each layer's operation gives to its step."""
        return {layer.name: layer.op.result(self.inputs_of(layer)) for layer in self.layers}

    @property
    def output(self) -> str:
        return self.layers[-1].name

    def inputs_of(self, layer: Layer) -> tuple[Vector, ...]:
        return tuple(self.vectors[name] for name in layer.inputs)

    def readers(self, source: str) -> list[tuple[str, int]]:
        """Each layer that reads `source`, and as which of its inputs. A state reads the layer that it is of."""
        return [
            (layer.name, way)
            for layer in self.layers
            for way, name in enumerate((layer.op.of,) if isinstance(layer.op, Previous) else layer.inputs)
            if name == source
        ]

    def evaluate(self, x: Ints, loaded: Loaded | None = None) -> Evaluation:
        """Exact at any width. A row of `x` is one inference, or the whole record of one channel of a stream."""
        given, size = Format.covering(x), self.input.size
        whole = x.ndim == 2 and x.shape[1] == size * (self.input.length or x.shape[1] // size)
        if not whole or given not in self.input.format:
            raise ValueError(f"Rows of {self.input} are needed, not {x.shape} of {given!r}")
        saturated = Counter(dict.fromkeys((layer.name for layer in self.layers), 0))

        def apply(layer: Layer, values: list[Ints]) -> Ints:
            op, inputs = layer.op, self.inputs_of(layer)
            assert not isinstance(op, Previous)
            if isinstance(op, Dense) and op.loadable and loaded:
                sums = op.apply(values, inputs, loaded.get(op.loadable.name))
            else:
                sums = op.apply(values, inputs)
            if layer.step is None:
                return sums
            narrowed, count = layer.step.apply(sums, self.sums[layer.name].format)
            saturated[layer.name] += count
            return narrowed

        values = walk(self.layers, x.reshape(len(x), -1, size), apply)
        return Evaluation({name: array.reshape(len(x), -1) for name, array in values.items()}, dict(saturated))
