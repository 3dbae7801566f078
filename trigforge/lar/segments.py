"""The first recurrent product of a sliding ReLU RNN, with one multiplier for each unit.

The first cell's state is `relu(w * x + b)` of a single sample. So `U @ state` is a straight line in x between any two
samples at which a unit switches: its slope is `(U * w) @ on` and its offset `(U * b) @ on`, where `on` says which
units are above zero. Those are sums of loaded numbers, and only `slope * x` is left to multiply.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Concat, Product, Sum, Window
from trigforge.golden.nn.steps import Thresholds
from trigforge.importers.real_graph import RealDense, RealLayer, RealLoaded, RealNetwork

ON, SLOPES, OFFSETS = "on0", "slopes0", "offsets0"
#: A float graph has no step function, so a clip of a ramp this steep stands for one, and is quantised to whole numbers.
STEEPNESS, FORMATS = 1 << 30, {ON: "u2.0"}


@dataclass(frozen=True)
class Segments:
    """The four layers of `source` that lead from the sample to the first recurrent product."""

    source: RealNetwork
    entry: RealLayer
    state: RealLayer
    delay: RealLayer
    product: RealLayer

    @classmethod
    def of(cls, network: RealNetwork) -> Segments:
        match network.layers:
            case (
                RealLayer(op=RealDense(), clip=None, curve=None) as entry,
                RealLayer(op=Sum(gains=(1,)), clip=(0, math.inf)) as state,
                RealLayer(op=Window(taps=(_,))) as delay,
                RealLayer(op=RealDense(), clip=None, curve=None) as product,
                *rest,
            ) if [layer.inputs for layer in (state, delay, product)] == [(entry.name,), (state.name,), (delay.name,)]:
                if not any({state.name, delay.name} & set(layer.inputs) for layer in rest):
                    return cls(network, entry, state, delay, product)
        raise RefusedError("segments needs a network that begins with a ReLU RNN on a sliding window.")

    def loaded(self, given: RealLoaded) -> RealLoaded:
        """The weights that are `given` for the source's layers, and the slopes and offsets that follow from them."""
        layers = self.entry, self.product
        if not any(layer.weights_name in given for layer in layers):
            return given
        channels = len(next(iter(given.values()))[0])
        derived = {
            name: (
                np.broadcast_to(weights, (channels, *weights.shape[-2:])),
                np.broadcast_to(bias, (channels, bias.shape[-1])),
            )
            for name, (weights, bias) in self._lines(given).items()
        }
        return {**given, **derived}

    def _lines(self, given: RealLoaded) -> RealLoaded:
        (w, b), (u, bias) = (
            given.get(layer.weights_name, (layer.op.weights, layer.op.bias))
            for layer in (self.entry, self.product)
            if isinstance(layer.op, RealDense)
        )
        return {SLOPES: (u * w.swapaxes(-1, -2), np.zeros_like(bias)), OFFSETS: (u * b[..., None, :], bias)}

    @property
    def network(self) -> RealNetwork:
        """It gives what the source does, once the window is whole."""
        origin, units = self.product.origin, self.source.vectors[self.product.name].size
        lines = (
            RealLayer(ON, (self.entry.name,), Sum((STEEPNESS,)), origin, clip=(0, 1)),
            *(RealLayer(name, (ON,), RealDense(*parts), origin) for name, parts in self._lines({}).items()),
            RealLayer("samples0", self.entry.inputs * units, Concat(), origin),
            RealLayer("rises0", (SLOPES, "samples0"), Product(), origin),
            RealLayer("lines0", ("rises0", OFFSETS), Sum((1, 1)), origin),
            RealLayer(self.product.name, ("lines0",), self.delay.op, origin),
        )
        return replace(self.source, layers=(self.entry, *lines, *self.source.layers[4:]))


def switched(network: Network) -> Network:
    """The quantised network with a comparison in place of the ramp, so that `on` is one bit for each unit."""
    units = network.vectors[ON].size
    step = Thresholds(np.ones((units, 1), np.int64), np.zeros(units, bool), Format(0, 1))
    layers = (replace(layer, op=Sum(), step=step) if layer.name == ON else layer for layer in network.layers)
    return replace(network, layers=tuple(layers))
