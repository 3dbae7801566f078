"""Quantisation after training: a float layer graph, at a given precision, as an integer one.

Every scale is a power of two, so a value is its code times `2 ** -fraction` and every step is a shift or a table.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Loadable, Operation, Peak, Previous, Product, Sum, Window
from trigforge.golden.nn.steps import FullTable, Scale, Step, Table
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.formulas import Formula
from trigforge.importers.real_graph import CURVES, RealDense, RealLayer, RealNetwork
from trigforge.importers.tensors import LARGEST, Floats
from trigforge.nn.host import saturated
from trigforge.settings import suggest

#: Rounding is to the nearest, with a tie going up. Truncation goes down.
Narrowing = Literal["round", "truncate"]
#: Bits that are kept, beyond the internal width, of a value that is only added to others.
GUARD_BITS = 3


@dataclass(frozen=True)
class Precision:
    """Widths count a sign bit, which a value that is never negative then does without."""

    weight_bits: int
    internal_bits: int
    io_bits: int
    table_bits: int
    weight_rounding: Narrowing = "round"
    internal_rounding: Narrowing = "round"
    io_rounding: Narrowing = "round"
    #: Such as `{"dense0": "s16.10"}`: for `x`, a layer, or `<layer>.weights`.
    formats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ranges:
    """The largest size to allow for: of each tensor, of each curve's argument, and of each set's weights and biases."""

    values: Mapping[str, float]
    arguments: Mapping[str, float]
    weights: Mapping[str, tuple[Floats, float]]


def to_codes(values: Floats, fraction: Ints | int, mode: Narrowing) -> Floats:
    return np.floor(np.ldexp(values, fraction) + 0.5 * (mode == "round"))


@dataclass(frozen=True, eq=False)
class WeightScale:
    """How the real weights of one set become its integers."""

    fractions: Ints
    bias_fraction: int
    #: Half of the step that follows, so that dropping bits rounds.
    nudge: int
    mode: Narrowing

    def codes(self, weights: Floats, bias: Floats) -> tuple[Ints, Ints]:
        biases = np.frompyfunc(int, 1, 1)(to_codes(bias, self.bias_fraction, self.mode)) + self.nudge
        return exact(to_codes(weights, self.fractions, self.mode).astype(np.int64)), exact(biases)


@dataclass(frozen=True, eq=False)
class Quantised:
    network: Network
    precision: Precision
    #: For each element of each tensor.
    fractions: dict[str, Ints]
    scales: dict[str, WeightScale]

    def encode(self, x: Floats) -> tuple[Ints, int]:
        """The input's codes, and how many values lay outside its format."""
        codes = to_codes(x, int(self.fractions[INPUT][0]), self.precision.io_rounding)
        return saturated(codes, self.network.input.format)

    def decode(self, codes: Ints, name: str | None = None) -> Floats:
        """The real values of flat rows of the output, or of the tensor `name`."""
        fractions = self.fractions[name or self.network.output]
        return np.ldexp(codes.astype(np.float64), -np.tile(fractions, codes.shape[1] // len(fractions)))

    @property
    def steps(self) -> dict[str, Floats]:
        """The real value of one code, for each element of the input and of the output."""
        return {"x_step": 0.5 ** self.fractions[INPUT], "y_step": 0.5 ** self.fractions[self.network.output]}

    def describe(self, name: str) -> str:
        """A tensor's format, as `formats` takes it."""
        return f"{self.network.vectors[name].format}.{'/'.join(map(str, np.unique(self.fractions[name])))}"


def _fraction(largest: float, codes: Format) -> int:
    """The most fractional bits with which `codes` reach `largest`."""
    return math.floor(math.log2(max(codes.hi, 1) / largest)) if largest > 1 / LARGEST else 0


def quantise(real: RealNetwork, ranges: Ranges, precision: Precision, *, loadable: bool = False) -> Quantised:
    weighted = {f"{layer.weights_name}.weights" for layer in real.layers if isinstance(layer.op, RealDense)}
    known = {INPUT, *weighted, *(layer.name for layer in real.layers if not _moves(layer.op))}
    for name in precision.formats.keys() - known:
        raise RefusedError(f"formats names {name!r}, which has no format of its own. {suggest(name, known)}")
    return _Quantiser(real, ranges, precision, loadable).run()


def _moves(op: object) -> bool:
    """Whether it only passes on values that it is given, which keep their formats."""
    return op.mode == "max" if isinstance(op, Reduce) else isinstance(op, Window | Window2D | Concat | Peak | Previous)


class _Quantiser:
    def __init__(self, real: RealNetwork, ranges: Ranges, precision: Precision, loadable: bool) -> None:
        self.real, self.ranges, self.precision, self.loadable = real, ranges, precision, loadable
        self.by_name = {layer.name: layer for layer in real.layers}
        codes, fraction = self._format(INPUT)
        self.vectors = {INPUT: replace(real.input, format=codes)}
        self.fractions: dict[str, Ints] = {INPUT: np.full(real.input.size, fraction)}
        self.layers: list[Layer] = []
        self.scales: dict[str, WeightScale] = {}
        self.shared: dict[str, Dense] = {}

    def run(self) -> Quantised:
        for layer in self.real.layers:
            self._convert(layer)
        return Quantised(Network(self.vectors[INPUT], tuple(self.layers)), self.precision, self.fractions, self.scales)

    def _given(self, name: str) -> tuple[Format, int] | None:
        if name not in self.precision.formats:
            return None
        match = re.fullmatch(r"([su])([2-9]|[12][0-9]|3[0-2])\.(-?[0-9]{1,2})", self.precision.formats[name])
        if not match:
            raise RefusedError(
                f"The format of {name} must be like s16.10 (signed, 16 bits, 10 of them after the point), "
                f"with 2 to 32 bits, not {self.precision.formats[name]!r}."
            )
        return Format.of_bits(int(match[2]), signed=match[1] == "s"), int(match[3])

    def _format(self, name: str) -> tuple[Format, int]:
        """The codes and the fractional bits of a tensor that is narrowed."""
        layer = self.by_name.get(name)
        bits = self.precision.io_bits if name in (INPUT, self.real.output) else self.precision.internal_bits
        curve = CURVES[layer.curve] if layer and isinstance(layer.curve, str) else None
        positive = curve(np.array(0.0)) > 0 if curve else bool(layer and layer.clip and layer.clip[0] >= 0)
        if layer and isinstance(layer.curve, Formula):
            positive = not (layer.curve(np.linspace(-1, 1, 4097) * self.ranges.arguments[name]) < 0).any()
        codes = Format.of_bits(bits - 1, signed=False) if positive else Format.of_bits(bits, signed=True)
        return self._given(name) or (codes, bits - 1 if curve else _fraction(self.ranges.values[name], codes))

    def _add(self, layer: Layer, fractions: Ints | int) -> str:
        self.layers.append(layer)
        self.vectors[layer.name] = vector = layer.result([self.vectors[name] for name in layer.inputs])
        self.fractions[layer.name] = np.broadcast_to(fractions, vector.size)
        return layer.name

    def _aligned(self, name: str) -> str:
        """`name` with one fraction for all its elements, which after a concatenation it may lack."""
        fractions = self.fractions[name]
        if (fractions == fractions[0]).all():
            return name
        gains = exact([1 << int(bits) for bits in fractions.max() - fractions])
        step = Scale(gains, np.zeros_like(gains), 0, self.vectors[name].format * Format.covering(gains))
        return self._add(Layer(f"aligned{len(self.layers)}", (name,), Sum(), step), fractions.max())

    def _convert(self, layer: RealLayer) -> None:
        op, inputs = layer.op, layer.inputs
        if isinstance(op, Previous):
            codes, fraction = self._format(op.of)
            self._add(Layer(layer.name, (), replace(op, vector=replace(op.vector, format=codes))), fraction)
            return
        if not isinstance(op, RealDense) and _moves(op):
            joined = np.concatenate([self.fractions[name] for name in inputs])
            activated = layer.clip or layer.curve
            moved = Layer(f"moved{len(self.layers)}" if activated else layer.name, inputs, op)
            self._add(moved, np.resize(joined, self.real.vectors[layer.name].size))
            if not activated:
                return
            op, inputs = Sum(), (moved.name,)
        if isinstance(op, RealDense):
            self._dense(layer, op)
            return
        inputs = tuple(map(self._aligned, inputs))
        given = [int(self.fractions[name][0]) for name in inputs]
        fraction = sum(given) if isinstance(op, Product) else max(given)
        if isinstance(op, Sum):
            op = Sum(tuple(gain << fraction - own for gain, own in zip(op.gains, given, strict=True)))
        self._finish(layer, inputs, op, fraction)

    def _dense(self, layer: RealLayer, real: RealDense) -> None:
        name, given = layer.weights_name, self.fractions[layer.inputs[0]]
        (columns, bias), bits = self.ranges.weights[name], self.precision.weight_bits
        codes, wanted = self._given(f"{name}.weights") or (Format.of_bits(bits, signed=True), None)
        # Each input's weights make up for that input's own scale, so that all the products have one.
        limits = [
            _fraction(float(largest), codes) + int(own) for largest, own in zip(columns, given, strict=True) if largest
        ]
        fraction = min(limits, default=0) if wanted is None else wanted + int(given.min())
        if name not in self.shared:
            shift = fraction - self._format(layer.name)[1]
            rounds = self._narrows(layer) and not layer.curve and self._mode(layer) == "round" and shift > 0
            self.scales[name] = scale = WeightScale(
                fraction - given, fraction, rounds << max(shift - 1, 0), self.precision.weight_rounding
            )
            weights, biases = scale.codes(real.weights, real.bias)
            if Format.covering(weights) not in codes:
                raise RefusedError(
                    f"The weights of {name} reach {np.abs(real.weights).max():.4g}, beyond their format."
                )
            room = Format.of_bits((int(math.ldexp(bias, fraction)) + scale.nudge + 1).bit_length() + 1, signed=True)
            self.shared[name] = Dense(weights, biases, Loadable(name, codes, room) if self.loadable else None)
        elif (self.scales[name].fractions != fraction - given).any():
            raise RefusedError(f"The layers that share the weights of {name} need inputs of one format.")
        self._finish(layer, layer.inputs, self.shared[name], fraction, nudged=self.scales[name].nudge)

    def _mode(self, layer: RealLayer) -> Narrowing:
        return self.precision.io_rounding if layer.name == self.real.output else self.precision.internal_rounding

    def _narrows(self, layer: RealLayer) -> bool:
        """A value that is only added to others needs no format, and so no rounding and no clamp."""
        readers = [
            other.op for other in self.real.layers if layer.name in (*other.inputs, getattr(other.op, "of", None))
        ]
        only_added = readers and all(isinstance(op, Sum) for op in readers)
        return bool(layer.clip or layer.curve or layer.name in self.precision.formats or not only_added)

    def _finish(self, layer: RealLayer, inputs: tuple[str, ...], op: Operation, fraction: int, nudged: int = 0) -> None:
        sums = op.result([self.vectors[name] for name in inputs])
        (codes, wanted), ones = self._format(layer.name), np.ones(sums.size, object)
        step: Step
        if isinstance(layer.curve, Formula):
            step = self._full_table(layer, fraction, codes, wanted)
        elif layer.curve:
            step = self._table(layer, fraction, codes, wanted)
        elif self._narrows(layer):
            shift = max(fraction - wanted, 0)
            nudge = (self._mode(layer) == "round") << shift >> 1
            reach = sums.format.magnitude << max(wanted - fraction, 0)
            ends = (int(np.clip(np.rint(math.ldexp(end, wanted)), -reach - 1, reach + 1)) for end in layer.clip or ())
            clip = exact(np.outer(np.array(list(ends), object), ones)) if layer.clip else None
            step = Scale(
                exact(ones << max(wanted - fraction, 0)), exact(ones * (nudge - nudged)), shift, codes, clip=clip
            )
        else:
            wanted = min(wanted + GUARD_BITS, fraction)
            kept = Format(sums.format.lo >> fraction - wanted, sums.format.hi >> fraction - wanted)
            step = Scale(exact(ones), exact(ones * 0), fraction - wanted, kept)
        self._add(Layer(layer.name, inputs, op, step), wanted)

    def _full_table(self, layer: RealLayer, fraction: int, codes: Format, wanted: int) -> FullTable:
        """It reaches as far as the arguments do, on both sides of zero."""
        whole_bits = max(int(math.ldexp(self.ranges.arguments[layer.name], fraction)).bit_length(), 1)
        shift = max(whole_bits - self.precision.table_bits, 0)
        starts = np.arange(-1 << whole_bits - shift, 1 << whole_bits - shift, dtype=np.float64)
        # Where a function has no value, as a logarithm below zero, the entry is that of zero.
        values = np.nan_to_num(layer.activate(np.ldexp(starts + (1 - 0.5**shift) / 2, shift - fraction)))
        entries = to_codes(values.clip(-LARGEST, LARGEST), wanted, self._mode(layer)).clip(codes.lo, codes.hi)
        return FullTable(exact(entries.astype(np.int64)), shift, signed=True)

    def _table(self, layer: RealLayer, fraction: int, codes: Format, wanted: int) -> Table:
        assert isinstance(layer.curve, str)
        curve, bits, mode = CURVES[layer.curve], self.precision.table_bits, self._mode(layer)
        # The table ends where the arguments do, or where cutting off the curve's tail costs less than a wider step.
        spans: Floats = np.exp2(np.arange(-24.0, 25.0))
        far_enough = (spans >= self.ranges.arguments[layer.name]) | (
            1 - curve(spans) <= curve(spans / (2 << bits)) - curve(np.zeros(1))
        )
        whole_bits = max(int(np.log2(spans[far_enough.argmax()])) + fraction, 1)
        shift = max(whole_bits - bits, 0)
        middles = (np.arange(1 << whole_bits - shift, dtype=np.float64) + 0.5) * 2.0 ** (shift - fraction)
        mirror = round(math.ldexp(2 * float(curve(np.array(0.0))), wanted)) - (mode == "truncate")
        entries = to_codes(curve(middles), wanted, mode).clip(
            max(codes.lo, mirror - codes.hi), min(codes.hi, mirror - codes.lo)
        )
        return Table(exact(entries.astype(np.int64)), shift, mirror)
