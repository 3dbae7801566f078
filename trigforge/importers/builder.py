"""Turns a model's tensors into integer layers, as late as it can and with nothing approximated."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Sum, Vector
from trigforge.golden.nn.steps import Scale, Step
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.importers.folding import fold
from trigforge.importers.rationals import common_unit, integer_rows, rationals, rounded, whole
from trigforge.importers.tensors import Floats, Pending, Tensor

#: Weights that need more bits than this are taken to be floats that nobody quantised.
MAX_WEIGHT_BITS = 24
#: The widest value that a missing quantiser may lead to.
MAX_EXACT_BITS = 96
#: An activation at the very end is left to the host if it would make the output wider than this.
MAX_OUTPUT_BITS = 48


class Builder:
    """Its methods take and give tensors whose source is not the model's real input."""

    def __init__(self, x: Vector) -> None:
        self.vectors = {INPUT: x}
        self.layers: list[Layer] = []
        #: What the model calls each layer.
        self.origins: dict[str, str] = {}

    def _format(self, tensor: Tensor) -> Format:
        if isinstance(tensor.source, Pending):
            return tensor.source.op.result([self.vectors[name] for name in tensor.source.inputs]).format
        assert tensor.source
        return self.vectors[tensor.source].format

    def _layer(self, source: str | Pending | None, step: Step | None, origin: str) -> str:
        assert source
        pending = source if isinstance(source, Pending) else Pending((source,), Sum(), origin)
        op = pending.op
        if isinstance(op, Dense) and isinstance(step, Scale) and (step.gain == 1).all():
            # An accumulator starts from its bias at no cost.
            op = Dense(op.weights, exact(op.bias.astype(object) + step.bias.astype(object)))
            step = replace(step, bias=np.zeros_like(step.gain))
        kind = "dense" if isinstance(op, Dense) else "sum" if len(pending.inputs) > 1 else "step"
        layer = Layer(f"{kind}{len(self.layers)}", pending.inputs, op, step)
        self.vectors[layer.name] = layer.result([self.vectors[name] for name in layer.inputs])
        self.layers.append(layer)
        self.origins[layer.name] = pending.origin
        return layer.name

    def quantise(self, tensor: Tensor, target: Format | None, mode: Rounding, origin: str) -> Tensor:
        """`tensor` rounded to integers, and saturated to `target` if there is one."""
        flat, sums = tensor.in_source_order(), self._format(tensor)
        reach = np.stack(flat.reach(sums))
        clip = rounded(reach.clip(flat.low, flat.high), mode)
        values = Format.covering(clip)
        target = target or values
        unchanged = whole(flat.gain) and whole(flat.offset) and (clip == reach).all()
        if isinstance(tensor.source, str) and unchanged and values in target:
            return replace(tensor, terms=np.full(tensor.shape, float(values.magnitude)))
        # Only an activation clips. Where the sums merely end, a limit that all channels share costs less.
        low = np.where(flat.low > reach[0], clip[0], min(values.lo, target.lo))
        high = np.where(flat.high < reach[1], clip[1], max(values.hi, target.hi))
        used = Format.covering(clip.clip(target.lo, target.hi))
        name = self._layer(tensor.source, fold(flat.gain, flat.offset, np.stack([low, high]), sums, used, mode), origin)
        return replace(Tensor.of(name, tensor.shape, float(used.magnitude)), index=tensor.index)

    def _unclipped(self, tensor: Tensor, origin: str, most_bits: int) -> Tensor | None:
        """`tensor` as an affine function of a layer's output, or None if that would take too many bits."""
        least, greatest = tensor.reach(self._format(tensor))
        if (tensor.low <= least).all() and (tensor.high >= greatest).all():
            return self._placed(tensor, origin)
        ends = least.clip(tensor.low, tensor.high), greatest.clip(tensor.low, tensor.high)
        units = np.frompyfunc(lambda *values: common_unit(values), 4, 1)(tensor.gain, tensor.offset, *ends)
        if Format.covering(ends[0] / units, ends[1] / units).width > most_bits:
            return None
        integers = self.quantise(tensor.affine(1 / units), None, Rounding.FLOOR, origin)
        return replace(integers.affine(units), terms=tensor.terms)

    def _placed(self, tensor: Tensor, origin: str) -> Tensor:
        """`tensor` with a real layer for its source. A bias that is on the sums' own grid goes into that layer."""
        source = tensor.source
        if not isinstance(source, Pending):
            return tensor
        if isinstance(source.op, Dense) and tensor.gain.all() and whole(tensor.offset / tensor.gain):
            flat = tensor.in_source_order()
            bias = exact(rounded(flat.offset / flat.gain, Rounding.FLOOR))
            source = replace(source, op=Dense(source.op.weights, bias))
            tensor = replace(tensor, offset=tensor.offset * 0)
        return replace(tensor, source=self._layer(source, None, origin))

    def _operand(self, tensor: Tensor, origin: str) -> Tensor:
        operand = self._unclipped(tensor, origin, MAX_EXACT_BITS)
        if operand is None:
            raise RefusedError(
                "its input is an activation with no quantiser, and too fine to hold exactly. Add a Quant"
            )
        return operand

    def matmul(self, tensor: Tensor, weights: Floats, origin: str) -> Tensor:
        """`weights` has a row for each output."""
        codes, units = integer_rows(weights)
        if Format.covering(codes).width > MAX_WEIGHT_BITS:
            raise RefusedError("its weights are not quantised. Put a Quant node before them")
        x = self._operand(tensor, origin)
        assert isinstance(x.source, str)
        flat, codes = x.in_source_order(), codes[:, x.index.ravel().argsort()]
        offsets = np.zeros(len(codes), object)
        if flat.offset.any():
            unit = common_unit(flat.offset)
            offsets = codes.astype(object) @ rounded(flat.offset / unit, Rounding.FLOOR) * unit * units
        unit = common_unit(flat.gain)
        if (flat.gain != unit).any():
            gains = rounded(flat.gain / unit, Rounding.FLOOR)
            if Format.covering(gains).width > MAX_EXACT_BITS:
                raise RefusedError("its inputs have scales with no common grid. Add a Quant with one scale before it")
            codes = exact(codes.astype(object) * gains)
        pending = Pending((x.source,), Dense(codes, np.zeros(len(codes), np.int8)), origin)
        shape = (*tensor.shape[:-1], len(codes))
        result = Tensor.of(pending, shape, 0).affine(units * unit, offsets + rationals(0))
        return replace(result, terms=(np.abs(weights) @ x.terms.ravel()).reshape(shape))

    def add(self, left: Tensor, right: Tensor, origin: str) -> Tensor:
        a, b = self._operand(left, origin), self._operand(right, origin)
        assert isinstance(a.source, str) and isinstance(b.source, str)
        ratio: Fraction = (a.gain.flat[0] / b.gain.flat[0]) if b.gain.all() else Fraction(0)
        if a.shape != b.shape or (a.index != b.index).any() or not ratio or (a.gain != ratio * b.gain).any():
            raise RefusedError("it adds tensors whose order or whose ratio of scales differs between channels")
        pending = Pending((a.source, b.source), Sum(ratio.as_integer_ratio()), origin)
        total = Tensor.of(pending, a.shape, 0).affine(b.gain / ratio.denominator, a.offset + b.offset)
        return replace(total, index=a.index, terms=a.terms + b.terms)

    def finish(self, tensor: Tensor, origin: str) -> tuple[Network, Tensor]:
        """The layers that `tensor` needs, and `tensor` as a function of the last of them."""
        output = self._unclipped(tensor, origin, MAX_OUTPUT_BITS) or self._placed(tensor, origin)
        if output.source == INPUT:
            raise RefusedError("it only quantises its input, so there is no circuit to make")
        needed = {output.source}
        for layer in reversed(self.layers):
            needed.update(layer.inputs if layer.name in needed else ())
        return Network(self.vectors[INPUT], tuple(layer for layer in self.layers if layer.name in needed)), output
