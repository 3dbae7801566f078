"""The arrays that a calorimeter design takes."""

from dataclasses import dataclass

import numpy as np

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.importers.real_graph import RealDense, RealLoaded, RealNetwork
from trigforge.importers.tensors import Floats
from trigforge.kernel import Arrays
from trigforge.settings import suggest

MAX_CROSSINGS = 1 << 17
MAX_SAMPLES = 1 << 25


@dataclass(frozen=True, eq=False)
class Record:
    #: Crossings x channels, in GeV, and the true energies if they are known.
    x: Floats
    energy: Floats | None
    #: The sets of weights in which the channels differ.
    loaded: RealLoaded


def default_arrays(network: RealNetwork) -> dict[str, Floats]:
    """The model's own weights and biases, under the names by which an input gives each channel its own."""
    sets = {layer.weights_name: layer.op for layer in network.layers if isinstance(layer.op, RealDense)}
    return {f"{name}.{part}": getattr(dense, part) for name, dense in sets.items() for part in ("weights", "bias")}


def check_size(crossings: int, channels: int) -> None:
    if crossings > MAX_CROSSINGS or crossings * channels > MAX_SAMPLES:
        raise RefusedError(
            f"{crossings:,} crossings of {channels:,} channels are past the limit of {MAX_CROSSINGS:,} crossings "
            f"and {MAX_SAMPLES:,} samples."
        )


def read_record(inputs: Arrays, network: RealNetwork, channels: int | None, *, loadable: bool) -> Record:
    x = numbers(inputs, "x")
    if x.ndim not in (1, 2) or not x.size:
        raise RefusedError(f"x must be crossings x channels, and has the shape {x.shape}.")
    x = x.reshape(len(x), -1)
    if channels not in (None, x.shape[1]):
        raise RefusedError(f"x must be crossings x channels. It has {x.shape[1]} columns, and channels is {channels}.")
    check_size(*x.shape)

    def shaped(name: str, shape: tuple[int, ...]) -> Floats:
        array = numbers(inputs, name)
        if np.squeeze(array).shape != tuple(size for size in shape if size != 1):
            raise RefusedError(f"{name} must have the shape {shape}, not {array.shape}.")
        return array.reshape(shape).astype(np.float64)

    defaults = default_arrays(network)
    given = [name for name in inputs if name.endswith((".weights", ".bias"))]
    for name in given:
        if name not in defaults:
            raise RefusedError(f"The input has {name!r}, and the network has no such layer. {suggest(name, defaults)}")
        if not loadable:
            raise RefusedError(f"The input has {name!r}, but with weights=constant all channels share the model's.")

    def own(name: str) -> Floats:
        shape = (x.shape[1], *defaults[name].shape)
        return shaped(name, shape) if name in given else np.broadcast_to(defaults[name], shape)

    sets = (name.rpartition(".")[0] for name in given)
    loaded = {name: (own(f"{name}.weights"), own(f"{name}.bias")) for name in dict.fromkeys(sets)}
    return Record(x.astype(np.float64), shaped("energy", x.shape) if "energy" in inputs else None, loaded)
