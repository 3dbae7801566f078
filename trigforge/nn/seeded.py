"""The catalogue's networks with seeded random weights, for trying shapes, formats and foldings."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.steps import Scale
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.hdl_gen.nn.planner import check_weights
from trigforge.kernel import Arrays, Review
from trigforge.nn.host import Host
from trigforge.nn.kernel import NetworkKernel, NetworkSettings, planned
from trigforge.nn.review import RANDOM_WEIGHTS
from trigforge.settings import Count

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Bits = Annotated[int, Meta(ge=1, le=32)]
Size = Annotated[int, Meta(ge=1, le=1 << 16)]


def _scattered(rng: np.random.Generator, allowed: Format, shape: tuple[int, ...], count: int) -> Ints:
    weights, values = np.zeros(shape, int), rng.integers(allowed.lo, allowed.hi, count)
    weights.flat[rng.choice(weights.size, count, replace=False)] = values + (values >= 0)
    return exact(weights)


def seeded_network(
    sizes: Sequence[int],
    activation_bits: Sequence[int],
    weight_bits: Sequence[int],
    seed: int,
    *,
    narrow: bool = False,
    nonzero: Sequence[int] | None = None,
    rounding: Rounding = Rounding.HALF_EVEN,
) -> Network:
    """Dense layers with ReLU between them, each shifted so that typical sums fill the next format.

    There is a size and a width for the input and for each layer's output, and a weight width for each layer. With
    `nonzero`, each layer has that many weights that are not zero, placed at random.
    """
    check_weights(sum(before * after for before, after in pairwise(sizes)))
    rng = np.random.default_rng(seed)
    first = vector = Vector(sizes[0], Format.of_bits(activation_bits[0], signed=True))
    sample = rng.integers(vector.format.lo, vector.format.hi + 1, (64, vector.size))
    layers: list[Layer] = []
    for index, (size, bits, width) in enumerate(zip(sizes[1:], activation_bits[1:], weight_bits, strict=True)):
        hidden, allowed = index < len(sizes) - 2, Format.of_bits(width, signed=True, narrow=narrow and width > 1)
        weights = exact(rng.integers(allowed.lo, allowed.hi + 1, (size, vector.size)))
        if nonzero:
            weights = _scattered(rng, allowed, weights.shape, nonzero[index])
        sums = Dense(weights, np.zeros(size, int)).apply([sample], [vector]).astype(np.float64)
        spread = float(sums.std(axis=0).mean())
        bias = exact([int(value) for value in spread * rng.normal(0, 0.5, size) - sums.mean(axis=0)])
        dense, target = Dense(weights, bias), Format.of_bits(bits, signed=not hidden)
        shift = max(int(2 * spread).bit_length() - target.hi.bit_length(), 0)
        relu = (
            np.array([[0], [dense.result([vector]).format.magnitude]], object).repeat(size, axis=1) if hidden else None
        )
        step = Scale(np.ones(size, int), np.zeros(size, int), shift, target, rounding, clip=relu)
        layers.append(Layer(f"dense{index}", (layers[-1].name if layers else INPUT,), dense, step))
        sample, _ = step.apply(dense.apply([sample], [vector]), dense.result([vector]).format)
        vector = Vector(size, target)
    return Network(first, tuple(layers))


class SeededSettings(NetworkSettings, frozen=True, kw_only=True):
    weight_seed: Annotated[int, Meta(ge=0)] = 0
    narrow_weights: bool = False


class _Seeded(NetworkKernel):
    def _adopt(self, network: Network, settings: SeededSettings, fixed: dict[str, tuple[int, int]]) -> None:
        self.plan = planned(network, settings, fixed)
        self.host = Host((network.input.size,), (network.vectors[network.output].size,), network.input.format)

    def remarks(self, rows: NDArray[Any]) -> Review:
        return RANDOM_WEIGHTS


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

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        def folded(sizes: tuple[int, int]) -> SearchStrategy[dict[str, Any]]:
            keys = {"input_size": st.just(sizes[0]), "simd": st.integers(1, sizes[0]), "output_size": st.just(sizes[1])}
            widths = dict.fromkeys(("input_bits", "weight_bits", "output_bits"), st.integers(1, 8) | st.integers(1, 32))
            rest = {"pe": st.integers(1, sizes[1]), "pack": st.booleans(), "weight_seed": st.integers(0, 999)}
            return st.fixed_dictionaries({**keys, **widths, **rest, "narrow_weights": st.booleans()})

        return st.tuples(st.integers(1, 24), st.integers(1, 14)).flatmap(folded)

    def __init__(self, settings: MvauSettings, inputs: Arrays | None) -> None:
        sizes, bits = (settings.input_size, settings.output_size), (settings.input_bits, settings.output_bits)
        network = seeded_network(
            sizes, bits, [settings.weight_bits], settings.weight_seed, narrow=settings.narrow_weights
        )
        folding = settings.pe or min(3, settings.output_size), settings.simd or min(4, settings.input_size)
        free = (settings.ii or settings.form != "auto") and not (settings.pe or settings.simd)
        self._adopt(network, settings, {} if free else {network.output: folding})


Numbers = Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,6}(-[1-9][0-9]{0,6})*$")]


class MlpSettings(SeededSettings, frozen=True, kw_only=True):
    shape: Numbers = "16-64-32-32-5"
    activation_bits: Numbers | Bits = 6
    weight_bits: Numbers | Bits = 6
    #: The weights that are not zero: in each layer, or in all, shared out by the layers' sizes.
    nonzero: Numbers | Count | None = None
    rounding: Rounding = Rounding.HALF_EVEN


class Mlp(_Seeded):
    settings_type = MlpSettings

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        from trigforge.testbenches.nn.strategies import CHOICES

        def shaped(sizes: list[int]) -> SearchStrategy[dict[str, Any]]:
            weights = sum(before * after for before, after in pairwise(sizes))
            return st.fixed_dictionaries(
                {
                    "shape": st.just("-".join(map(str, sizes))),
                    "nonzero": st.integers(1, max(weights // 3, 1)) | st.integers(1, weights),
                    "ii": st.integers(1, 70),
                    **dict.fromkeys(("activation_bits", "weight_bits"), st.integers(1, 9)),
                    "rounding": st.sampled_from([mode.value for mode in Rounding]),
                    "weight_seed": st.integers(0, 999),
                    **CHOICES,
                }
            )

        return st.lists(st.integers(1, 30), min_size=2, max_size=4).flatmap(shaped)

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
        nonzero = None if settings.nonzero is None else _shared_out(str(settings.nonzero), sizes)
        network = seeded_network(
            sizes,
            *bits,
            settings.weight_seed,
            narrow=settings.narrow_weights,
            nonzero=nonzero,
            rounding=settings.rounding,
        )
        self._adopt(network, settings, {})


def _shared_out(nonzero: str, sizes: Sequence[int]) -> list[int]:
    counts, room = [int(count) for count in nonzero.split("-")], [a * b for a, b in pairwise(sizes)]
    if len(counts) == 1:
        counts = np.diff([0, *(counts[0] * so_far // sum(room) for so_far in accumulate(room))]).tolist()
    if len(counts) != len(room) or any(count > most for count, most in zip(counts, room, strict=True)):
        raise RefusedError(
            f"nonzero takes one number or {len(room)}, within {'-'.join(map(str, room))}, not {nonzero}."
        )
    return counts
