"""Takes dead neurons out of a network, and puts a sparse layer's rows in order of length. No output changes."""

from dataclasses import replace

import numpy as np

from trigforge.golden.formats import Ints, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense
from trigforge.golden.nn.steps import Scale, Thresholds
from trigforge.golden.rounding import Overflow


def is_sparse(dense: Dense) -> bool:
    return 2 * int(dense.row_counts.sum()) < dense.weights.size


def trim(network: Network) -> tuple[Network, dict[str, Ints]]:
    """The trimmed network, and for each layer that changed, which of its outputs remain, in their new order.

    Only a dense layer that feeds nothing but dense layers can change.
    """
    layers, kept = {layer.name: layer for layer in network.layers}, dict[str, Ints]()

    def constant(name: str) -> bool:
        op = layers[name].op
        return isinstance(op, Dense) and not op.loadable

    readers = {name: [reader for reader, _ in network.readers(name)] for name in layers}
    free = [name for name in layers if name != network.output and all(map(constant, [name, *readers[name]]))]

    def dense(name: str) -> Dense:
        op = layers[name].op
        assert isinstance(op, Dense)
        return op

    def keep(name: str, rows: Ints, values: Ints | None = None) -> None:
        """Each output that goes is unread, or always has its entry of `values`."""
        layer, op = layers[name], dense(name)
        if np.array_equal(rows := rows if len(rows) else np.zeros(1, int), np.arange(len(op.bias))):
            return
        layers[name] = replace(
            layer, op=Dense(op.weights[rows], op.bias[rows]), step=layer.step and layer.step.of(rows)
        )
        kept[name] = kept[name][rows] if name in kept else rows
        gone = np.setdiff1d(np.arange(len(op.bias)), rows)
        for reader in readers[name]:
            weights, bias = dense(reader).weights, dense(reader).bias
            if values is not None:
                bias = exact(bias + weights[:, gone].astype(object) @ values[gone].astype(object))
            layers[reader] = replace(layers[reader], op=Dense(weights[:, rows], bias))

    for name in free:
        fixed, values = _constant_outputs(network, layers[name], dense(name))
        keep(name, np.flatnonzero(~fixed), values)
    for name in reversed(free):
        keep(name, np.flatnonzero(np.any([dense(reader).weights.any(axis=0) for reader in readers[name]], axis=0)))
    for name in free:
        if is_sparse(dense(name)):
            keep(name, np.argsort(-dense(name).row_counts, kind="stable"))
    return (Network(network.input, tuple(layers.values())) if kept else network), kept


def _constant_outputs(network: Network, layer: Layer, dense: Dense) -> tuple[Ints, Ints]:
    """Which outputs have one value whatever the input, and that value."""
    step, ends = layer.step, exact(np.array(dense.reaches(network.inputs_of(layer)[0].format)))
    low, high = ends if step is None else step.apply(ends, network.sums[layer.name].format)[0]
    monotonic = isinstance(step, Thresholds) or (isinstance(step, Scale) and step.overflow is Overflow.SATURATE)
    return (low == high) if monotonic else (ends[0] == ends[1]), low
