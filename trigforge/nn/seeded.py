"""The catalogue's networks with seeded random weights, for trying shapes, formats and foldings."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.steps import Scale
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.hdl_gen.nn.planner import check_weights, plan_network
from trigforge.kernel import Arrays, Review
from trigforge.nn.host import Host
from trigforge.nn.kernel import NetworkKernel, NetworkSettings
from trigforge.settings import Count

Bits = Annotated[int, Meta(ge=1, le=32)]
Size = Annotated[int, Meta(ge=1, le=1 << 16)]


def seeded_network(
    sizes: Sequence[int], activation_bits: Sequence[int], weight_bits: Sequence[int], seed: int, *, narrow: bool = False
) -> Network:
    """Dense layers with ReLU between them, each shifted so that typical sums fill the next format.

    There is a size and a width for the input and for each layer's output, and a weight width for each layer.
    """
    check_weights(sum(before * after for before, after in pairwise(sizes)))
    rng = np.random.default_rng(seed)
    first = vector = Vector(sizes[0], Format.of_bits(activation_bits[0], signed=True))
    sample = rng.integers(vector.format.lo, vector.format.hi + 1, (64, vector.size))
    layers: list[Layer] = []
    for index, (size, bits, width) in enumerate(zip(sizes[1:], activation_bits[1:], weight_bits, strict=True)):
        hidden, allowed = index < len(sizes) - 2, Format.of_bits(width, signed=True, narrow=narrow and width > 1)
        weights = exact(rng.integers(allowed.lo, allowed.hi + 1, (size, vector.size)))
        sums = Dense(weights, np.zeros(size, int)).apply([sample], [vector]).astype(np.float64)
        spread = float(sums.std(axis=0).mean())
        bias = exact([int(value) for value in spread * rng.normal(0, 0.5, size) - sums.mean(axis=0)])
        dense, target = Dense(weights, bias), Format.of_bits(bits, signed=not hidden)
        shift = max(int(2 * spread).bit_length() - target.hi.bit_length(), 0)
        relu = (
            np.array([[0], [dense.result([vector]).format.magnitude]], object).repeat(size, axis=1) if hidden else None
        )
        step = Scale(np.ones(size, int), np.zeros(size, int), shift, target, Rounding.HALF_EVEN, clip=relu)
        layers.append(Layer(f"dense{index}", (layers[-1].name if layers else INPUT,), dense, step))
        sample, _ = step.apply(dense.apply([sample], [vector]), dense.result([vector]).format)
        vector = Vector(size, target)
    return Network(first, tuple(layers))


class SeededSettings(NetworkSettings, frozen=True, kw_only=True):
    weight_seed: Annotated[int, Meta(ge=0)] = 0
    narrow_weights: bool = False


class _Seeded(NetworkKernel):
    def _adopt(self, network: Network, settings: SeededSettings, fixed: dict[str, tuple[int, int]]) -> None:
        self.plan = plan_network(network, settings.ii, pack=settings.pack, fixed=fixed)
        self.host = Host((network.input.size,), (network.vectors[network.output].size,), network.input.format)

    def remarks(self, rows: NDArray[Any]) -> Review:
        return Review(None, facts={"random_weights": True}, notes=["The weights are seeded random numbers."])


class MvauSettings(SeededSettings, frozen=True, kw_only=True):
    input_size: Size = 22
    output_size: Size = 10
    input_bits: Bits = 5
    weight_bits: Bits = 4
    output_bits: Bits = 6
    pe: Count | None = None
    simd: Count | None = None


class Mvau(_Seeded):
    settings_type = MvauSettings

    def __init__(self, settings: MvauSettings, inputs: Arrays | None) -> None:
        sizes, bits = (settings.input_size, settings.output_size), (settings.input_bits, settings.output_bits)
        network = seeded_network(
            sizes, bits, [settings.weight_bits], settings.weight_seed, narrow=settings.narrow_weights
        )
        folding = settings.pe or min(3, settings.output_size), settings.simd or min(4, settings.input_size)
        planned = settings.ii and not (settings.pe or settings.simd)
        self._adopt(network, settings, {} if planned else {network.output: folding})


Numbers = Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,4}(-[1-9][0-9]{0,4})*$")]


class MlpSettings(SeededSettings, frozen=True, kw_only=True):
    shape: Numbers = "16-64-32-32-5"
    activation_bits: Numbers | Bits = 6
    weight_bits: Numbers | Bits = 6


class Mlp(_Seeded):
    settings_type = MlpSettings

    def __init__(self, settings: MlpSettings, inputs: Arrays | None) -> None:
        sizes = [int(size) for size in settings.shape.split("-")]
        if len(sizes) < 2:
            raise RefusedError(f"shape needs an input size and at least one layer, such as 16-5, not {settings.shape}.")

        def widths(key: str, count: int) -> list[int]:
            given = [int(bits) for bits in str(getattr(settings, key)).split("-")]
            if len(given) not in (1, count) or max(given) > 32:
                raise RefusedError(f"{key} takes one width or {count}, each up to 32, not {getattr(settings, key)}.")
            return given * (count // len(given))

        bits = widths("activation_bits", len(sizes)), widths("weight_bits", len(sizes) - 1)
        self._adopt(seeded_network(sizes, *bits, settings.weight_seed, narrow=settings.narrow_weights), settings, {})
