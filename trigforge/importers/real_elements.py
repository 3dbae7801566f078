"""A tensor as an array that says where each of its elements comes from, and the layers that bring those together.

Shape operators only move such elements about and constants only change their gains and offsets, so neither makes a
layer. Layers are made when an operator needs its operand as a matrix of positions x features.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.formats import Ints
from trigforge.golden.nn.operations import Concat, Sum, Vector, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.real_draft import LINEAR, Activation, Draft, Scale, Sized, check_size
from trigforge.importers.real_graph import REAL, RealDense
from trigforge.importers.real_pixels import resampled, separated, unfolded
from trigforge.importers.tensors import Floats

#: `gain * source[position, channel] + offset`. Sources are numbered from 1, and number 0 is zero everywhere.
ELEMENT = np.dtype([("source", "i4"), ("position", "i4"), ("channel", "i4"), ("gain", "f8"), ("offset", "f8")])
Elements = NDArray[Any]
#: The most pixels that are folded into the channels of one.
MAX_FOLDED = 32


class MisfitError(ValueError):
    """No sliding window gives these positions and features."""

    def __init__(self) -> None:
        super().__init__("its operand mixes positions and channels, or has constants that differ between positions")


def as_elements(value: NDArray[Any]) -> Elements:
    if value.dtype == ELEMENT:
        return value
    elements = np.zeros(value.shape, ELEMENT)
    elements["offset"] = value
    return elements


def affine(x: Elements, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Elements:
    shape = np.broadcast_shapes(x.shape, np.shape(gain), np.shape(offset))
    check_size(math.prod(shape), "A tensor")
    y = np.broadcast_to(x, shape).copy()
    y["gain"], y["offset"] = y["gain"] * gain, y["offset"] * gain + offset
    if not (np.isfinite(y["gain"]).all() and np.isfinite(y["offset"]).all()):
        raise ValueError("it gives values that are not finite")
    return y


def _is_plain(x: Elements) -> bool:
    return bool((x["gain"] == 1).all() and not x["offset"].any())


@dataclass(frozen=True)
class Gathered:
    """A matrix whose features are `gain * part[columns] + offset`."""

    part: str
    size: int
    columns: Ints
    gain: Floats
    offset: Floats

    def absorb(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """Weights and biases for the features, restated for the part."""
        check_size(len(weights) * self.size, "A layer")
        spread = np.zeros((self.size, len(weights)))
        np.add.at(spread, self.columns, (weights * self.gain).T)
        return spread.T.copy(), bias + weights @ self.offset


class Gatherer:
    """Adds layers to a draft. `layout` gives the model's flat input index at each position and channel.

    That of an image has two axes of positions. The host of a `stream` has one gain and one offset for all positions.
    A `lavish` one spends layers on pixels that no window gives, and so would also make do with a wrong layout.
    """

    def __init__(self, layout: Ints, *, stream: bool, lavish: bool = False) -> None:
        self.layout, self._stream, self.lavish = layout, stream, lavish
        self.draft = Draft(Vector(layout.shape[-1], REAL, layout.size // layout.shape[-1]))
        #: Whether two axes of a tensor may together be its positions.
        self.has_images = layout.ndim > 2
        self.sources = ["", INPUT]
        #: The host's gains and offsets. They are those that the input has when a layer first reads it.
        self.host: Elements | None = None

    def elements(self, part: str) -> Elements:
        """All of a part, as positions x channels."""
        if part not in self.sources:
            self.sources.append(part)
        vector = self.draft.vectors[part]
        shape = (vector.length or 0, vector.size)
        check_size(shape[0] * shape[1], "A tensor")
        x = np.zeros(shape, ELEMENT)
        x["source"], x["gain"], (x["position"], x["channel"]) = self.sources.index(part), 1, np.indices(shape)
        return x

    def whole(self, x: Elements) -> str | None:
        """The part that `x` is, in whatever order, if it is one."""
        part = self.sources[x["source"].max()]
        if part in ("", INPUT) or np.ptp(x["source"]) or not _is_plain(x):
            return None
        vector = self.draft.vectors[part]
        if x.size != vector.size * (vector.length or 0):
            return None
        return part if np.bincount((x["position"] * vector.size + x["channel"]).ravel()).max() == 1 else None

    def dense(self, matrix: Elements, weights: Floats, bias: Floats) -> Elements:
        if matrix.shape[1] != weights.shape[1]:
            raise ValueError(f"it has weights for {weights.shape[1]} inputs, and gets {matrix.shape[1]}")
        if bias.shape != weights.shape[:1]:
            raise ValueError(f"it has {len(weights)} outputs, and a bias of the shape {bias.shape}")
        x = self.gather(matrix)
        return self.elements(self.draft.add(RealDense(*x.absorb(weights, bias)), x.part))

    def activate(self, x: Elements, activation: Activation) -> Elements:
        return self.elementwise(Sum(), affine(x, activation.gain, activation.offset), then=activation)

    def elementwise(self, op: Sized, *operands: Elements, then: Activation = LINEAR) -> Elements:
        operands = np.broadcast_arrays(*operands)
        places, parts = self.arrange(*operands)
        y = np.empty(places.size, ELEMENT)
        y[places] = self.elements(self.draft.add(op, *parts, then=then))
        return y.reshape(operands[0].shape)

    def arrange(self, *operands: Elements) -> tuple[Ints, list[str]]:
        """For operands of one shape: their flat indices as positions x channels, and a part for each in that order."""
        check_size(operands[0].size, "A tensor")
        *frames, flat = layouts(shape := operands[0].shape)
        for layout in [*(image_layouts(shape) if self.has_images else ()), *frames, *self._as_made(operands[0]), flat]:
            places, width = layout.reshape(-1, layout.shape[-1]), layout.shape[1] if layout.ndim > 2 else None
            # In the order of the first operand's sources, so that no layer is spent on a permutation.
            row = operands[0].ravel()[places[len(places) // 2]]
            places = places[:, np.lexsort((row["channel"], row["position"], row["source"]))]
            with suppress(MisfitError):
                return places, [self.plain(self.gather(x.ravel()[places], width)).part for x in operands]
        raise AssertionError("A single position always fits")

    def _as_made(self, x: Elements) -> list[Ints]:
        """The layout of the part that an image is a shuffle of, if it is one."""
        if not self.has_images or x.ndim < 3 or np.ptp(x["source"]) or not x["source"].any():
            return []
        vector = self.draft.vectors[self.sources[x["source"].flat[0]]]
        order = np.lexsort((x["channel"].ravel(), x["position"].ravel()))
        return [order.reshape(-1, vector.size)] if x.size == vector.size * (vector.length or 0) else []

    def plain(self, x: Gathered) -> Gathered:
        """The same features as a whole part, in order and with no gain or offset."""
        if np.array_equal(x.columns, np.arange(x.size)) and (x.gain == 1).all() and not x.offset.any():
            return x
        part, size = self.draft.add(Scale(tuple(x.columns), tuple(x.gain), tuple(x.offset)), x.part), len(x.columns)
        return Gathered(part, size, np.arange(size), np.ones(size), np.zeros(size))

    def gather(self, matrix: Elements, width: int | None = None, *, lavish: bool = False) -> Gathered:
        """A window on each source of a matrix of positions x features, and those windows side by side.

        With a `width`, the positions are the pixels of an image.
        """
        matrix = self._scaled_at_source(self._hosted(matrix))
        if width and lavish:
            matrix = self._unfolded(matrix, width)
        real = matrix["source"] > 0
        first_row = real.argmax(axis=0)
        heads = matrix[first_row, np.arange(matrix.shape[1])]
        same = np.all([matrix[key] == heads[key] for key in ("source", "channel", "gain")], axis=0)
        if not real.any():
            raise ValueError("its operand does not depend on the input")
        if not same[real].all() or (matrix["offset"] != heads["offset"]).any():
            raise MisfitError
        parts, size, columns = [], 0, np.zeros(len(heads), np.int64)
        groups = heads["source"]
        if width and lavish:
            # Features may come from different pixels of one source, as when pixels have been folded into channels.
            places = np.vstack([groups, np.where(real, matrix["position"], -1)])
            groups = np.unique(places, axis=1, return_inverse=True)[1].ravel()
            if groups.max() >= MAX_FOLDED:
                raise MisfitError
        for group in dict.fromkeys(groups[heads["source"] > 0]):
            own = groups == group
            source = self.sources[heads["source"][own][0]]
            if width:
                part, columns[own] = self._pixels(source, matrix[:, own], width, lavish), heads["channel"][own]
            else:
                part, columns[own] = self._window(source, matrix[:, own], first_row[own])
            columns[own] += size
            parts.append(part)
            size += self.draft.vectors[part].size
        joined = self.draft.add(Concat(), *parts) if parts[1:] else parts[0]
        return Gathered(joined, size, columns, heads["gain"], heads["offset"])

    def _pixels(self, part: str, matrix: Elements, width: int, lavish: bool) -> str:
        """`part` itself, or padded, cropped or upsampled."""
        length, places = self.draft.vectors[part].length or 0, np.where(matrix["source"] > 0, matrix["position"], -1)
        if (places != places[:, :1]).any():
            raise MisfitError
        if np.array_equal(places[:, 0], np.arange(length)):
            return part
        ways = separated(places[:, 0].reshape(-1, width), length)
        if usable := [axes for axes in ways if all(each.axis for each in axes)] + ways * lavish:
            return resampled(self.draft, part, usable[0])
        raise MisfitError

    def _unfolded(self, matrix: Elements, width: int) -> Elements:
        """With a part of its own for each source whose channels have been spread over blocks of pixels."""
        # Before the first layer, it is the input's layout that does not fit.
        if not any(isinstance(part.op, RealDense) for part in self.draft.parts.values()):
            return matrix
        for source in np.unique(matrix["source"][0]):
            own = (matrix["source"] == source).all(axis=0)
            x = matrix[:, own].reshape(len(matrix) // width, width, -1)
            if not source or (x["channel"] == x["channel"][0, 0]).all():
                continue
            name, first = self.sources[source], x["position"][..., 0] == 0
            block = x[: max(first[:, 0].sum(), 1), : max(first[0].sum(), 1)]
            sizes = len(x) // len(block), width // block.shape[1]
            tiled = np.tile(block, (*sizes, 1))
            pixels = np.arange(math.prod(sizes)).reshape(*sizes, 1)
            tiled["position"] = pixels.repeat(len(block), axis=0).repeat(block.shape[1], axis=1)
            if pixels.size != self.draft.vectors[name].length or not np.array_equal(tiled, x):
                raise MisfitError
            # A gain and an offset that all the pixels share are left to the next layer.
            shared = all((block[key] == block[key][0, 0]).all() for key in ("gain", "offset"))
            inner = (np.ones(block.shape), np.zeros(block.shape)) if shared else (block["gain"], block["offset"])
            y = self.elements(unfolded(self.draft, name, sizes, block["channel"], *inner))
            matrix[:, own] = affine(y, block["gain"][0, 0], block["offset"][0, 0]) if shared else y
        return matrix

    def _window(self, part: str, matrix: Elements, first_row: Ints) -> tuple[str, Ints]:
        vector, real, rows = self.draft.vectors[part], matrix["source"] > 0, len(matrix)
        length, heads = vector.length or 0, matrix[first_row, np.arange(matrix.shape[1])]
        used = matrix["position"][real]
        low, count = int(used.min()), int(np.ptp(used)) + 1
        steps = np.diff(matrix["position"], axis=0)[real[1:] & real[:-1]]
        # Where no feature has two positions, any stride that steps right over the source will do.
        stride = int(steps[0]) if steps.size else length if rows > 1 else 1
        taps = heads["position"] - first_row * stride
        reached = np.add.outer(stride * np.arange(rows), taps)
        inside = (reached >= 0) & (reached < length)
        # Padding may stand where positions were cropped. A stream has no first position to crop.
        if (inside != real).any() and count < length and not (self._stream and low):
            cropped = matrix.copy()
            cropped["position"] -= low
            return self._window(self.draft.add(Window((low,), count), part), cropped, first_row)
        if stride < 1 or (inside != real).any() or (reached != matrix["position"])[real].any():
            raise MisfitError
        distinct, which = np.unique(taps, return_inverse=True)
        window = Window(tuple(distinct.tolist()), rows, stride)
        needed = window != Window((0,), length)
        return self.draft.add(window, part) if needed else part, which * vector.size + heads["channel"]

    def _hosted(self, matrix: Elements) -> Elements:
        """Restates the input's elements for the input as the host gives it."""
        matrix = matrix.copy()
        own = matrix["source"] == self.sources.index(INPUT)
        x = matrix[own]
        if not x.size:
            return matrix
        if self.host is None:
            self.host, usable = self.elements(INPUT), x[x["gain"] != 0]
            if not self._stream:
                self.host[usable["position"], usable["channel"]] = usable
            elif usable.size and not (np.ptp(usable["gain"]) or np.ptp(usable["offset"])):
                self.host = affine(self.host, usable["gain"][0], usable["offset"][0])
        host = self.host[x["position"], x["channel"]]
        x["gain"] /= host["gain"]
        x["offset"] -= x["gain"] * host["offset"]
        matrix[own] = x
        return matrix

    def _scaled_at_source(self, matrix: Elements) -> Elements:
        """Moves gains and offsets to their source, if that is a dense layer or if padding must be left out of them."""
        for source in np.unique(matrix["source"][matrix["source"] > 0]):
            own, name = matrix["source"] == source, self.sources[source]
            x, padding = matrix[own], matrix[own.any(axis=0) & ~own]
            part = self.draft.parts.get(name)
            absorbs = part and isinstance(part.op, RealDense) and part.is_linear
            if _is_plain(x) or padding["offset"].any() or not (absorbs or (padding.size and x["offset"].any())):
                continue
            channels = self.elements(name)[0]
            channels[x["channel"]] = x
            if all((channels[key][x["channel"]] == x[key]).all() for key in ("gain", "offset")):
                scale = Scale(*(tuple(channels[key]) for key in ("channel", "gain", "offset")))
                matrix[own] = self.elements(self.draft.add(scale, name))[x["position"], x["channel"]]
        return matrix


def image_layouts(shape: tuple[int, ...]) -> list[Ints]:
    """A tensor's flat indices as rows x columns x channels, with each two axes in a row as the pixels."""
    index, axes = np.arange(math.prod(shape)).reshape(shape), [axis for axis, size in enumerate(shape) if size > 1]
    return [np.moveaxis(index, pair, (0, 1)).reshape(shape[pair[0]], shape[pair[1]], -1) for pair in pairwise(axes)]


def layouts(shape: tuple[int, ...]) -> list[Ints]:
    """A tensor's flat indices as positions x channels: with each axis as the positions, and last as a plain vector."""
    index = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    frames = [np.moveaxis(index, axis, 0).reshape(size, -1) for axis, size in enumerate(shape) if size > 1]
    return [*frames, index.reshape(1, -1)]
