"""Chooses a float network's formats: ranges from calibration data, and the fewest bits that keep an error budget."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from trigforge.golden.nn.operations import Window
from trigforge.golden.nn.steps import Scale
from trigforge.importers.quantiser import Narrowing, Precision, Quantised, Ranges, quantise
from trigforge.importers.real_graph import RealDense, RealLayer, RealLoaded, RealNetwork
from trigforge.importers.tensors import Floats, check_range
from trigforge.report.panels import Panel
from trigforge.settings import Settings

#: Formats reach this much further than the calibration data, and the search aims for this share of the budget. Both
#: leave room for inputs that were not seen.
HEADROOM, AIM = 1.5, 0.7
#: Loadable weights can be this much larger than the model's own.
WEIGHT_HEADROOM = 1.1
MOST_BITS, MOST_TABLE_BITS = 24, 12

Bits = Annotated[int, Meta(ge=3, le=MOST_BITS)]


class FloatSettings(Settings, frozen=True, kw_only=True):
    #: The RMS error against the float model, as a share of the standard deviation of its output.
    error_budget: Annotated[float, Meta(gt=0, le=1)] = 0.01
    weight_bits: Bits | None = None
    internal_bits: Bits | None = None
    io_bits: Bits | None = None
    table_bits: Annotated[int, Meta(ge=2, le=14)] | None = None
    weight_rounding: Narrowing = "round"
    internal_rounding: Narrowing = "round"
    io_rounding: Narrowing = "round"
    formats: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)


def relative_error(fixed: Floats, real: Floats) -> float:
    """The RMS error over the standard deviation of `real`, or over its size if it is constant."""
    spread, size = real.std(), np.abs(real).max()
    return float(np.sqrt(np.mean((fixed - real) ** 2)) / (spread if spread > 1e-9 * size else size or 1))


def measure_ranges(real: RealNetwork, pieces: Iterable[tuple[Floats, RealLoaded]], *, loadable: bool = False) -> Ranges:
    """From pieces of calibration data: flat rows, and any weights that those rows have of their own."""
    largest: dict[Any, Any] = {}

    def note(key: object, sizes: Floats | float) -> None:
        check_range(sizes)
        largest[key] = np.maximum(largest.get(key, 0), sizes)

    dense = [layer for layer in real.layers if isinstance(layer.op, RealDense)]
    for x, loaded in pieces:
        with np.errstate(over="ignore", invalid="ignore"):  # `note` refuses what has overflowed.
            values = real.evaluate(x, loaded)
        for name, array in values.items():
            note(name, np.abs(array).max())
        for layer in (layer for layer in real.layers if layer.curve):
            inputs = [values[name].reshape(len(x), -1, real.vectors[name].size) for name in layer.inputs]
            note(("argument", layer.name), np.abs(layer.sums(inputs, loaded)).max())
        for layer in dense:
            assert isinstance(layer.op, RealDense)
            for weights, bias in ((layer.op.weights, layer.op.bias), *filter(None, [loaded.get(layer.weights_name)])):
                note(("weights", layer.weights_name), np.abs(weights).reshape(-1, weights.shape[-1]).max(axis=0))
                note(("bias", layer.weights_name), np.abs(bias).max())

    # Layers that share their weights need inputs of one format.
    layers = {layer.name: layer for layer in real.layers}

    def source(layer: RealLayer) -> str:
        before = layers.get(layer.inputs[0])
        return source(before) if before and isinstance(before.op, Window) else layer.inputs[0]

    for layer, other in product(dense, dense):
        if layer.weights_name == other.weights_name:
            note(source(layer), largest[source(other)])
    spare = WEIGHT_HEADROOM if loadable else 1
    return Ranges(
        {name: HEADROOM * float(largest[name]) for name in real.vectors},
        {layer.name: HEADROOM * float(largest["argument", layer.name]) for layer in real.layers if layer.curve},
        {
            name: (spare * largest["weights", name], spare * float(largest["bias", name]))
            for name in {d.weights_name for d in dense}
        },
    )


@dataclass(frozen=True, eq=False)
class Calibration:
    real: RealNetwork
    ranges: Ranges
    #: The flat rows on which precisions are tried.
    trial: Floats
    #: Takes the network's flat output to the values whose error counts.
    finish: Callable[[Floats], Floats] = lambda y: y
    loadable: bool = False

    def quantised(self, precision: Precision) -> Quantised:
        return quantise(self.real, self.ranges, precision, loadable=self.loadable)

    def errors(self) -> Callable[[Quantised], float]:
        wanted = self.finish(self.real.outputs(self.trial))

        def error(fixed: Quantised) -> float:
            pieces = (fixed.network.evaluate(fixed.encode(x)[0]) for x in self.real.pieces(self.trial))
            codes = np.concatenate([piece.values[fixed.network.output] for piece in pieces])
            return relative_error(self.finish(fixed.decode(codes)), wanted)

        return error

    def choose(self, settings: FloatSettings, most_bits: int = MOST_BITS) -> Quantised:
        """The fewest bits, of those that are not set, that keep the budget; or the most, if none do."""
        errors = cache(self.errors)

        def uniform(bits: int) -> Precision:
            return Precision(
                settings.weight_bits or bits,
                settings.internal_bits or bits,
                settings.io_bits or bits,
                settings.table_bits or min(bits - 1, MOST_TABLE_BITS),
                *(settings.weight_rounding, settings.internal_rounding, settings.io_rounding),
                settings.formats,
            )

        def least(options: list[Precision]) -> Precision:
            if options[0] == options[-1]:
                return options[0]
            keeps = bisect_left(
                options[:-1], True, key=lambda option: errors()(self.quantised(option)) <= AIM * settings.error_budget
            )
            return options[keeps]

        chosen = least([uniform(bits) for bits in range(5, most_bits + 1)])
        if settings.table_bits is None and self.ranges.arguments:
            chosen = least([replace(chosen, table_bits=bits) for bits in range(4, chosen.table_bits + 1)])
        return self.quantised(chosen)

    def roundings(self, chosen: Precision) -> tuple[Panel, list[dict[str, Any]]]:
        """Every choice of rounding or truncation at the chosen widths, for the page and for report.json."""
        error, rows = self.errors(), []
        modes: tuple[Narrowing, ...] = ("round", "truncate")
        for weights, internal, io in product(modes, repeat=3):
            fixed = self.quantised(replace(chosen, weight_rounding=weights, internal_rounding=internal, io_rounding=io))
            adders = sum(fixed.network.vectors[layer.name].size for layer in fixed.network.layers if _adds(layer.step))
            rows.append({"weights": weights, "internal": internal, "io": io, "error": error(fixed), "adders": adders})
        cells = [(*map(row.get, ("weights", "internal", "io")), f"{row['error']:.3%}", row["adders"]) for row in rows]
        caption = (
            "At the chosen widths, from the golden model on calibration data. The cost is the values at each position "
            "that need an adder to round. A dense layer rounds through its bias, and the host rounds the rest."
        )
        return Panel(
            "Rounding against truncation",
            ("Weights", "Internal", "Input and output", "Error", "Adders"),
            cells,
            caption,
        ), rows


def _adds(step: object) -> bool:
    """Whether a step needs an adder that truncation would not. A truncated table is mirrored by inverting its bits."""
    return bool(step.bias.any()) if isinstance(step, Scale) else getattr(step, "mirror", 1) % 2 == 0
