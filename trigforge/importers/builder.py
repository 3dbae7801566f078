"""Turns a model's tensors into integer layers, as late as it can and with nothing approximated."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Sum, Vector, Window
from trigforge.golden.nn.steps import Scale, Step
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.importers.folding import fold
from trigforge.importers.formulas import Formula
from trigforge.importers.rationals import Rationals, common_unit, integer_rows, rationals, rounded, whole
from trigforge.importers.resampling import Copy
from trigforge.importers.staircases import as_table, as_thresholds, one_way, staircase
from trigforge.importers.tensors import Bent, Floats, Pending, Tensor

#: Weights that need more bits than this are taken to be floats that nobody quantised.
MAX_WEIGHT_BITS = 24
#: The widest value that a missing quantiser may lead to.
MAX_EXACT_BITS = 96
#: An activation at the very end is left to the host if it would make the output wider than this.
MAX_OUTPUT_BITS = 48
#: The most elements at one position. Each is worked on as a few exact fractions.
MAX_ELEMENTS = 1 << 16
_KINDS: dict[type, str] = {Dense: "dense", Window: "window", Window2D: "window", Reduce: "pool", Concat: "concat"}


class UnquantisedError(RefusedError):
    """A value has no quantiser, and cannot be held exactly."""


class Builder:
    """Its methods take and give tensors whose source is not the model's real input."""

    def __init__(self, x: Vector) -> None:
        self.vectors = {INPUT: x}
        self.layers: list[Layer] = []
        #: What the model calls each layer.
        self.origins: dict[str, str] = {}

    def vector(self, tensor: Tensor) -> Vector:
        """Of the integers behind `tensor`."""
        if isinstance(root := tensor.root, Pending):
            return root.op.result([self.vectors[name] for name in root.inputs])
        assert root
        return self.vectors[root]

    def _format(self, tensor: Tensor) -> Format:
        return self.vector(tensor).format

    def _layer(self, source: str | Pending | None, step: Step | None, origin: str) -> str:
        assert source
        pending = source if isinstance(source, Pending) else Pending((source,), Sum(), origin)
        op = pending.op
        if isinstance(op, Dense) and isinstance(step, Scale) and (step.gain == 1).all():
            # An accumulator starts from its bias at no cost.
            op = Dense(op.weights, exact(op.bias.astype(object) + step.bias.astype(object)))
            step = replace(step, bias=np.zeros_like(step.gain))
        kind = _KINDS.get(type(op), "sum" if len(pending.inputs) > 1 else "step")
        layer = Layer(f"{kind}{len(self.layers)}", pending.inputs, op, step)
        self.vectors[layer.name] = layer.result([self.vectors[name] for name in layer.inputs])
        self.layers.append(layer)
        self.origins[layer.name] = pending.origin
        return layer.name

    def _named(self, tensor: Tensor, origin: str) -> str:
        return tensor.root if isinstance(tensor.root, str) else self._layer(tensor.root, None, origin)

    def moved(self, tensor: Tensor, window: Window | Window2D, origin: str) -> str:
        """Adds a window on the integers behind `tensor`."""
        return self._layer(Pending((self._named(tensor, origin),), window, origin), None, origin)

    def blended(self, tensor: Tensor, copies: Sequence[Copy], total: int, origin: str) -> str:
        """Adds the sum of `copies` of the integers behind `tensor`. At each position their gains add up to `total`."""
        source, vector, terms = self._named(tensor, origin), self.vector(tensor), []
        for window, gains in copies:
            name = self._layer(Pending((source,), window, origin), None, origin)
            terms.append(self._layer(Pending((name,), gains, origin), None, origin) if gains else name)
        ones = np.ones(vector.size, int)
        step = Scale(ones, 0 * ones, 0, vector.format * Format(total, total))
        return self._layer(Pending(tuple(terms), Sum((1,) * len(terms)), origin), step, origin)

    def flattened(self, tensor: Tensor, origin: str) -> Tensor:
        """`tensor` with a plain vector behind it."""
        if tensor.index.size > MAX_ELEMENTS:
            raise RefusedError(f"it needs a vector of {tensor.index.size:,} values, and the limit is {MAX_ELEMENTS:,}")
        if (length := self.vector(tensor).length or 1) == 1:
            return tensor
        if isinstance(tensor.source, Bent):
            raise UnquantisedError("it mixes the positions of a function that has no quantiser. Add a Quant")
        return replace(tensor, source=self.moved(tensor, Window(tuple(range(length)), 1), origin))

    def _channels(self, tensor: Tensor, origin: str) -> tuple[Tensor, Tensor]:
        """`tensor`, flattened if its constants differ between positions, and an element for each of its channels."""
        size = self.vector(tensor).size
        if size <= MAX_ELEMENTS and (flat := tensor.by_channel(size)):
            return tensor, flat
        tensor = self.flattened(tensor, origin)
        return tensor, tensor.in_source_order()

    def turned(self, tensor: Tensor, signs: Ints, origin: str) -> Tensor:
        """The same values, from integers that have been multiplied by a sign for each channel."""
        root = tensor.root
        if (signs > 0).all():
            return tensor
        if isinstance(root, Pending) and isinstance(op := root.op, Dense):
            weights, bias = op.weights.astype(object) * signs[:, None], op.bias.astype(object) * signs
            return tensor.rebased(replace(root, op=Dense(exact(weights), exact(bias))), signs)
        step = Scale(exact(signs), exact(0 * signs), 0, self._format(tensor) * Format(-1, 1))
        return tensor.rebased(self._layer(root, step, origin), signs)

    def bend(self, tensor: Tensor, formula: Formula, origin: str) -> Tensor:
        tensor, flat = self._channels(tensor, origin)
        # An activation's slope is about 1 at most, and its own float32 error is that of a value of 1.
        return replace(Tensor.of(Bent(flat, formula), tensor.shape, 2 * tensor.terms + 1), index=tensor.index)

    def _curve(self, flat: Tensor, target: Format, mode: Rounding, origin: str) -> str:
        """Adds the layers that give the codes of a function."""
        sums = self._format(flat)
        if table := as_table(flat, sums, target, mode):
            return self._layer(flat.root, table, origin)
        stairs = [staircase(flat, channel, sums, target, mode) for channel in range(flat.index.size)]
        if all(np.abs(each.rises).sum() == abs(each.rises.sum()) for each in stairs):
            return self._layer(flat.root, as_thresholds(stairs, sums), origin)
        name, ones = self._named(flat, origin), np.ones(len(stairs), int)
        halves = tuple(self._layer(name, as_thresholds(one_way(stairs, sign), sums), origin) for sign in (1, -1))
        return self._layer(Pending(halves, Sum((1, 1)), origin), Scale(ones, 0 * ones, 0, target), origin)

    def quantise(self, tensor: Tensor, target: Format | None, mode: Rounding, origin: str) -> Tensor:
        """`tensor` rounded to integers, and saturated to `target` if there is one."""
        tensor, flat = self._channels(tensor, origin)
        if isinstance(tensor.source, Bent):
            if target is None:
                raise UnquantisedError("its input is a function with no quantiser. Add a Quant")
            name = self._curve(flat, target, mode, origin)
            return replace(Tensor.of(name, tensor.shape, float(target.magnitude)), index=tensor.index)
        sums = self._format(tensor)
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
        if isinstance(tensor.source, Bent):
            raise UnquantisedError(f"its input is a function with no quantiser: {tensor.source.formula}. Add a Quant")
        least, greatest = tensor.reach(self._format(tensor))
        if (tensor.low <= least).all() and (tensor.high >= greatest).all():
            return self._placed(tensor, origin)
        ends = least.clip(tensor.low, tensor.high), greatest.clip(tensor.low, tensor.high)
        units = np.frompyfunc(lambda *values: common_unit(values), 4, 1)(tensor.gain, tensor.offset, *ends)
        if Format.covering(ends[0] / units, ends[1] / units).width > most_bits:
            return None
        return self.on_grid(tensor, units, origin)

    def on_grid(self, tensor: Tensor, units: Rationals, origin: str) -> Tensor:
        """`tensor`, whose values are whole multiples of `units`, from a layer that gives those multiples."""
        integers = tensor.affine(1 / units)
        if isinstance(tensor.source, str) and ((integers.gain != 1).any() or integers.offset.any()):
            # A layer to be is never left out, as one whose gains and offsets are whole would otherwise be.
            integers = replace(integers, source=Pending((tensor.source,), Sum(), origin))
        integers = self.quantise(integers, None, Rounding.FLOOR, origin)
        return replace(integers.affine(units), terms=tensor.terms)

    def _placed(self, tensor: Tensor, origin: str) -> Tensor:
        """`tensor` with a real layer for its source. A bias that is on the sums' own grid goes into that layer."""
        source = tensor.source
        if not isinstance(source, Pending):
            return tensor
        flat = tensor.by_channel(self.vector(tensor).size)
        if isinstance(source.op, Dense) and flat and flat.gain.all() and whole(flat.offset / flat.gain):
            bias = exact(rounded(flat.offset / flat.gain, Rounding.FLOOR))
            source = replace(source, op=Dense(source.op.weights, bias))
            tensor = replace(tensor, offset=tensor.offset * 0)
        return replace(tensor, source=self._layer(source, None, origin))

    def operand(self, tensor: Tensor, origin: str) -> Tensor:
        """`tensor` as an affine function of a layer's output."""
        operand = self._unclipped(tensor, origin, MAX_EXACT_BITS)
        if operand is None:
            raise UnquantisedError(
                "its input is an activation with no quantiser, and too fine to hold exactly. Add a Quant"
            )
        return operand

    def matmul(self, tensor: Tensor, weights: Floats, origin: str) -> Tensor:
        """`weights` has a row for each output, and a column for each element of `tensor`."""
        return self.dense(self.flattened(self.operand(tensor, origin), origin), weights, origin)

    def dense(self, tensor: Tensor, weights: Floats, origin: str) -> Tensor:
        """As `matmul`, for a `tensor` that is one position of its source and stands for them all."""
        codes, units = integer_rows(weights)
        if Format.covering(codes).width > MAX_WEIGHT_BITS:
            raise RefusedError("its weights are not quantised. Put a Quant node before them")
        x = self.operand(tensor, origin)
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
                raise UnquantisedError(
                    "its inputs have scales with no common grid. Add a Quant with one scale before it"
                )
            codes = exact(codes.astype(object) * gains)
        pending = Pending((x.source,), Dense(codes, np.zeros(len(codes), np.int8)), origin)
        shape = (*tensor.shape[:-1], len(codes))
        result = Tensor.of(pending, shape, 0).affine(units * unit, offsets + rationals(0))
        return replace(result, terms=(np.abs(weights) @ x.terms.ravel()).reshape(shape))

    def _alike(self, tensors: Sequence[Tensor], origin: str) -> list[Tensor]:
        """Operands with as many positions as each other."""
        operands = [self.operand(tensor, origin) for tensor in tensors]
        same = len({self.vector(operand).length for operand in operands}) == 1
        return operands if same else [self.flattened(operand, origin) for operand in operands]

    def concat(self, tensors: Sequence[Tensor], axis: int, origin: str) -> Tensor:
        operands = self._alike(tensors, origin)
        sizes = [self.vector(operand).size for operand in operands]
        indices = (
            operand.index // size * sum(sizes) + sum(sizes[:way]) + operand.index % size
            for way, (operand, size) in enumerate(zip(operands, sizes, strict=True))
        )
        index = np.concatenate(list(indices), axis)

        def joined(arrays: list[Rationals]) -> Rationals:
            shape = [max(lengths) for lengths in zip(*(array.shape for array in arrays), strict=True)]
            shapes = ([*shape[:axis], operand.shape[axis], *shape[axis + 1 :]] for operand in operands)
            return np.concatenate(list(map(np.broadcast_to, arrays, shapes, strict=False)), axis)

        pending = Pending(tuple(str(operand.source) for operand in operands), Concat(), origin)
        gain, offset = joined([each.gain for each in operands]), joined([each.offset for each in operands])
        terms = np.concatenate([operand.terms for operand in operands], axis)
        return replace(Tensor.of(pending, index.shape, 0).affine(gain, offset), index=index, terms=terms)

    def add(self, left: Tensor, right: Tensor, origin: str) -> Tensor:
        a, b = self._alike([left, right], origin)
        if a.shape != b.shape or (a.index != b.index).any():
            raise RefusedError("it adds tensors whose shapes or orders differ")
        ratio: Fraction = (a.gain.flat[0] / b.gain.flat[0]) if b.gain.all() else Fraction(0)
        if not ratio or (a.gain != ratio * b.gain).any():
            # The ratio of the scales differs between channels, so each channel of both goes onto a grid of its own.
            units, ratio = np.frompyfunc(lambda *gains: common_unit(gains), 2, 1)(a.gain, b.gain), Fraction(1)
            if Format.covering(a.gain / units, b.gain / units).width > MAX_EXACT_BITS:
                raise UnquantisedError("it adds tensors whose scales have no common grid. Add a Quant before it")
            regridded = (self.on_grid(x.affine(1, -x.offset), units, origin).affine(1, x.offset) for x in (a, b))
            a, b = self._alike(list(regridded), origin)
        assert isinstance(a.source, str) and isinstance(b.source, str)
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
