"""Evaluates layers in order, and those inside a recurrence one position at a time. It serves integers and floats."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from trigforge.golden.nn.images import Window2D
from trigforge.golden.nn.operations import Previous, Values, Window

#: The name under which layers read the network's input.
INPUT = "x"


class Node(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def op(self) -> object: ...


def groups[AnyLayer: Node](layers: Sequence[AnyLayer]) -> list[Sequence[AnyLayer]]:
    """Each recurrence, from its first state to the last layer that feeds one, and every other layer by itself."""
    places = {layer.name: index for index, layer in enumerate(layers)}
    found, start, end = [], 0, 0
    for index, layer in enumerate(layers):
        if isinstance(layer.op, Previous):
            if places.get(layer.op.of, -1) <= index:
                raise ValueError(f"{layer.name} must come before {layer.op.of}, whose state it is")
            end = max(end, places[layer.op.of])
        elif isinstance(layer.op, Window | Window2D) and index > start:
            raise ValueError(f"The window {layer.name} lies inside a recurrence")
        if index >= end:
            found.append(layers[start : index + 1])
            start = index + 1
    return found


def walk[AnyLayer: Node](
    layers: Sequence[AnyLayer], x: Values, apply: Callable[[AnyLayer, list[Values]], Values]
) -> dict[str, Values]:
    """The input and each layer's output, as rows x positions x elements. `apply` is never asked for a state."""
    values = {INPUT: x}
    for group in groups(layers):
        first = group[0]
        if not isinstance(first.op, Previous):
            values[first.name] = apply(first, [values[name] for name in first.inputs])
            continue
        steps: dict[str, list[Values]] = {layer.name: [] for layer in group}
        for position in range(first.op.vector.length or x.shape[1]):
            for layer in group:
                if not isinstance(state := layer.op, Previous):
                    now = [
                        steps[name][-1] if name in steps else values[name][:, position, None] for name in layer.inputs
                    ]
                    steps[layer.name].append(apply(layer, now))
                elif position < state.lag + state.start:
                    steps[layer.name].append(np.zeros((len(x), 1, state.vector.size), np.int8))
                else:
                    steps[layer.name].append(steps[state.of][position - state.lag])
        values |= {name: np.concatenate(parts, axis=1) for name, parts in steps.items()}
    return values
