"""Resizing and padding of every kind, as sums of shifted copies of an image, for both importers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.importers.onnx_windows import Attributes, Shape, image_window
from trigforge.importers.real_draft import MAX_VALUES
from trigforge.importers.tensors import Floats

#: The most shifted copies along one axis. Each is a layer or two.
MAX_COPIES = 16
#: A window of one tap, and then any factor for each of its positions.
Copy = tuple[Window2D, Reduce | None]


@dataclass(frozen=True, eq=False)
class Resampling:
    """Along an axis of `size` pixels, output i is the sum of the pixels `places[i]` times `gains[i] / divisor`."""

    size: int
    places: Ints
    gains: Ints
    divisor: int = 1

    @property
    def positions(self) -> int:
        return len(self.places)

    @property
    def changes(self) -> bool:
        return self.axis != Axis(self.size, self.size)

    @property
    def pads(self) -> bool:
        """Whether any output is a zero."""
        return not self.gains.any(axis=1).all()

    @cached_property
    def axis(self) -> Axis | None:
        """The windows of one tap that do it all, if there are any."""
        places = np.where(self.gains.any(axis=1), self.places[:, 0], -1)
        real = np.flatnonzero(places >= 0)
        if self.divisor > 1 or not real.size:
            return None
        repeat = int(np.count_nonzero(places == places[real[0]]))
        stride = max(int(places[real[repeat]] - places[real[0]]), 1) if len(real) > repeat else 1
        before = int(real[0] // repeat * stride - places[real[0]])
        axis = Axis(self.size, max(len(places) // repeat, 1), 1, stride, 1, before, repeat)
        return axis if np.array_equal(np.where(axis.inside[:, 0], axis.starts, -1).repeat(repeat), places) else None

    def copies(self) -> Iterator[tuple[Axis, Ints]]:
        """Each shifted copy, with its gain at each position. All are upsampled or strided alike, if that saves any."""
        count, out = self.positions, np.arange(self.positions)[:, None]
        repeat = count // self.size if count % self.size == 0 else 1
        options = {
            (repeats, stride): self.places - out // repeats * stride
            for repeats, stride in ((1, max(self.size // count, 1)), (repeat, 1))
        }
        (repeat, stride), shifts = min(options.items(), key=lambda each: np.unique(each[1][self.gains != 0]).size)
        used = np.unique(shifts[self.gains != 0]).tolist()
        if not 0 < len(used) <= MAX_COPIES:
            raise ValueError(
                f"going from {self.size} pixels to {count} takes {len(used)} shifted copies of its operand, and the "
                f"limit is {MAX_COPIES}. Resizing by a whole factor takes 3 at most"
            )
        for shift in used:
            axis = Axis(self.size, count // repeat, 1, stride, 1, -shift, repeat)
            yield axis, (self.gains * (shifts == shift)).sum(axis=1)


def picking(places: Ints, size: int) -> Resampling:
    """Each output is one pixel, or a zero if its place is outside."""
    inside = (places >= 0) & (places < size)
    return Resampling(size, places[:, None], inside[:, None].astype(np.int64))


def passes(axes: Sequence[Resampling], channels: int) -> Iterator[list[Copy]]:
    """For one axis or two. A pass is the sum of its copies of the pass before, and leaves out the divisor."""
    first = [each.axis or Axis(each.size, each.size) for each in axes]
    if any(each.axis and each.changes for each in axes):
        yield [(image_window(first, channels), None)]
    sizes = [axis.positions for axis in first]
    for index, each in enumerate(axes):
        if each.axis is None:
            sizes[index], copies = each.positions, list[Copy]()
            for axis, gains in each.copies():
                moved = [axis if other == index else Axis(size, size) for other, size in enumerate(sizes)]
                window = image_window(moved, channels)
                factors = np.broadcast_to(gains.reshape(-1, *[1] * (len(axes) - 1 - index)), sizes)
                needed = (gains != axis.inside[:, 0].repeat(axis.repeat)).any()
                copies.append((window, Reduce(1, "sum", tuple(factors.ravel().tolist())) if needed else None))
            yield copies


def padded_axes(given: Attributes, shape: Shape, operands: Sequence[Floats | None]) -> list[Resampling]:
    """Of a Pad node, for each axis of the shape. `operands` are those after the first."""
    (pads, value, chosen), mode = [*operands, None, None, None][:3], given.get("mode", "constant")
    if mode == "constant" and (given.get("value") or (value is not None and value.any())):
        raise ValueError("its constant must be zero")
    margins, axes = np.zeros((2, len(shape)), int), []
    stated = np.reshape(given["pads"] if pads is None else pads, (2, -1))
    margins[:, slice(None) if chosen is None else chosen.astype(int)] = stated
    for size, (before, after) in zip(shape, margins.T.tolist(), strict=True):
        if not 0 < before + size + after <= MAX_VALUES:
            raise ValueError(f"its pads must leave each axis 1 to {MAX_VALUES:,} values")
        places = np.arange(-before, size + after)
        reflected = size - 1 - abs(size - 1 - places % max(2 * size - 2, 1))
        modes = {"constant": places, "edge": places.clip(0, size - 1), "reflect": reflected, "wrap": places % size}
        if mode not in modes:
            raise ValueError(f"its mode {mode!r:.80} is not one of ONNX's")
        axes.append(picking(modes[mode], size))
    return axes


def resized_axes(given: Attributes, shape: Shape, operands: Sequence[Floats | None]) -> list[Resampling]:
    """Of a Resize or Upsample node, likewise."""
    if (mode := given.get("mode", "nearest")) not in ("nearest", "linear"):
        raise ValueError(f"its mode must be 'nearest' or 'linear', not {mode!r:.80}")
    if given.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise ValueError("it must not keep the aspect ratio")
    # Before operator set 11 there is at most one such operand, and the nearest pixel is the one before.
    old, chosen = len(operands) < 2, list(given.get("axes", range(len(shape))))
    stated = [np.array(given["scales"])] if "scales" in given else [*(operands if old else operands[1:])]
    scales, lengths = (None if each is None or not each.size else each for each in [*stated, None, None][:2])
    factors = np.ones(len(shape))
    if lengths is not None:
        factors[chosen] = lengths / np.array(shape)[chosen]
        factors[0] = 1
    elif scales is not None:
        factors[chosen] = scales
    if not ((factors * shape >= 1) & (factors * shape <= MAX_VALUES)).all():
        raise ValueError(f"its scales {factors.tolist()} must leave each axis 1 to {MAX_VALUES:,} values")
    if mode == "linear" and given.get("antialias") and (factors < 1).any():
        raise ValueError("it shrinks with antialiasing")
    coordinates = "asymmetric" if old else given.get("coordinate_transformation_mode", "half_pixel")
    rounding = "floor" if old else given.get("nearest_mode", "round_prefer_floor")
    places = [_places(size, factor, coordinates) for size, factor in zip(shape, factors, strict=True)]
    return [
        _linear(each, size) if mode == "linear" else _nearest(each, size, rounding)
        for each, size in zip(places, shape, strict=True)
    ]


def _places(size: int, factor: float, mode: str) -> Floats:
    """Where each output lies among the pixels."""
    out = np.arange(int(size * factor + 1e-9), dtype=np.float64)
    centred = (out + 0.5) / factor - 0.5
    modes = {
        "align_corners": out * (size - 1) / max(len(out) - 1, 1),
        "asymmetric": out / factor,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + (size - len(out) / factor) / 2,
        "pytorch_half_pixel": centred * (len(out) > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
    }
    if mode not in modes:
        raise ValueError(f"its coordinate_transformation_mode {mode!r:.80} is not read")
    return (out if factor == 1 else modes[mode]).clip(0, size - 1)


def _nearest(places: Floats, size: int, rounding: str) -> Resampling:
    ways = {"floor": (1, 0), "ceil": (-1, 0), "round_prefer_ceil": (1, 0.5), "round_prefer_floor": (-1, 0.5)}
    if rounding not in ways:
        raise ValueError(f"its nearest_mode {rounding!r:.80} is not one of ONNX's")
    sign, half = ways[rounding]
    return picking((sign * np.floor(sign * places + half + 1e-9)).astype(int), size)


def _linear(places: Floats, size: int) -> Resampling:
    for divisor in (2 * len(places), max(len(places) - 1, 1)):
        whole = np.rint(places * divisor).astype(np.int64)
        if np.abs(whole / divisor - places).max() < 1e-9:
            below, share = np.divmod(whole, divisor)
            unit = math.gcd(divisor, int(np.gcd.reduce(share)))
            gains = np.stack([divisor - share, share], axis=1) // unit
            return Resampling(size, np.stack([below, below + 1], axis=1), gains, divisor // unit)
    raise ValueError(f"its scale times {size} pixels must be a whole number")
