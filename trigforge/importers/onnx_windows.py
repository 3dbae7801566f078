"""ONNX's convolutions and pooling as windows and reductions, for both importers.

Each function takes the shape of one inference with the channels first, and raises ValueError for what it cannot read.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.golden.nn.operations import Window
from trigforge.importers.onnx_constants import MAX_TOTAL
from trigforge.importers.onnx_rewrites import split_padding
from trigforge.importers.real_draft import MAX_VALUES, check_size
from trigforge.importers.tensors import Floats

Attributes = Mapping[str, Any]
Shape = Sequence[int]

_SLIDING = "auto_pad dilations kernel_shape pads strides"
_NEAREST = "mode scales axes coordinate_transformation_mode nearest_mode keep_aspect_ratio_policy"
_INTERPOLATING = "antialias cubic_coeff_a exclude_outside extrapolation_value"
CONVOLUTIONS = {"Conv": f"{_SLIDING} group", "ConvTranspose": f"{_SLIDING} group output_padding output_shape"}
POOLS = {
    "AveragePool": f"{_SLIDING} ceil_mode count_include_pad",
    "MaxPool": f"{_SLIDING} ceil_mode storage_order",
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), ""),
}
REDUCTIONS = dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceSum"), "axes keepdims noop_with_empty_axes")
RESIZES = dict.fromkeys(("Resize", "Upsample"), f"{_NEAREST} {_INTERPOLATING}")
#: Each of these operators, with the attributes that it may have.
OPERATORS = CONVOLUTIONS | POOLS | REDUCTIONS | RESIZES


class TooShortError(ValueError):
    """The sequence is too short to show all that a convolution does."""

    def __init__(self, span: int, size: int) -> None:
        super().__init__(f"its kernel spans {span} positions, and it gets only {size}")


@dataclass(frozen=True, eq=False)
class Convolution:
    #: One after another. A convolution of one pixel needs none.
    windows: list[Window2D]
    #: A row for each output channel, by tap and then by input channel.
    weights: Floats
    #: Those of the last window.
    axes: list[Axis]

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of the output, without its channels."""
        return tuple(axis.length for axis in self.axes)


@dataclass(frozen=True)
class Pooling:
    window: Window2D | Window
    reduction: Reduce
    #: What each result is still to be multiplied by.
    unit: Fraction
    sizes: tuple[int, ...]


def image_window(axes: Sequence[Axis], channels: int, fill: int | None = 0, *, spread: bool = False) -> Window2D:
    """Along one axis or two."""
    rows, columns = (Axis(1, 1), *axes)[-2:]
    check_size(rows.positions * columns.positions * channels, "A tensor")
    window = Window2D(rows, columns, fill, spread)
    reach = math.prod((axis.length - 1) * axis.stride + axis.span for axis in axes)
    check_size(max(reach, rows.positions * columns.positions * window.taps) * channels, "A window", MAX_TOTAL)
    return window


def changes_nothing(window: Window2D) -> bool:
    return all(
        (axis.positions, axis.kernel, axis.repeat, axis.padded) == (axis.size, 1, 1, False)
        for axis in (window.rows, window.columns)
    )


def _sizes(shape: Shape) -> Shape:
    if len(shape) not in (3, 4) or shape[0] != 1:
        raise ValueError(f"only one sequence or one image in two dimensions is read, and it gets {tuple(shape)}")
    return shape[2:]


def _numbers(given: Attributes, key: str, count: int, least: int) -> list[int]:
    """An attribute with `count` numbers, which are `least` if it is left out."""
    values = list(given.get(key, [least] * count))
    if len(values) != count or not all(least <= value <= MAX_VALUES for value in values):
        raise ValueError(f"its {key} must be {count} numbers from {least} to {MAX_VALUES:,}, not {values[:8]}")
    return values


def _steps(given: Attributes, kernel: Shape) -> list[tuple[int, int, int, int, int]]:
    """For each axis: the kernel, stride, dilation, and the padding before and after."""
    rank, mode = len(kernel), given.get("auto_pad", "NOTSET")
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"its auto_pad {mode!r:.80} is not one of ONNX's")
    if list(given.get("kernel_shape", kernel)) != list(kernel):
        raise ValueError(f"its kernel_shape must be {list(kernel)}, not {given['kernel_shape'][:8]}")
    pads = _numbers(given if mode == "NOTSET" else {}, "pads", 2 * rank, 0)
    strides, dilations = (_numbers(given, key, rank, 1) for key in ("strides", "dilations"))
    return list(zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True))


def _sliding(given: Attributes, sizes: Shape, kernel: Shape) -> list[tuple[Axis, int]]:
    """Each axis, with the padding that the node puts after it."""
    axes, mode = [], given.get("auto_pad", "NOTSET")
    for size, (taps, stride, dilation, before, after) in zip(sizes, _steps(given, kernel), strict=True):
        span = (taps - 1) * dilation + 1
        if mode.startswith("SAME"):
            before, after = split_padding(max((size - 1) // stride * stride + span - size, 0), mode)
        rounds_up = bool(given.get("ceil_mode")) and not mode.startswith("SAME")
        length = (size + before + after - span + (stride - 1) * rounds_up) // stride + 1
        # Rounding up adds no window that starts past the last pixel.
        length -= rounds_up and (length - 1) * stride >= size + before
        if length < 1:
            raise TooShortError(span, size)
        axes.append((Axis(size, length, taps, stride, dilation, before), after))
    return axes


def _transposed(given: Attributes, sizes: Shape, kernel: Shape) -> tuple[list[Axis], list[Axis]]:
    """The axes that put zeros between the pixels, and those of the plain convolution that follows."""
    spreading, axes, mode = [], [], given.get("auto_pad", "NOTSET")
    extras = _numbers(given, "output_padding", len(sizes), 0)
    stated = _numbers({"output_shape": given.get("output_shape", sizes)[-len(sizes) :]}, "output_shape", len(sizes), 1)
    for size, extra, wanted, steps in zip(sizes, extras, stated, _steps(given, kernel), strict=True):
        taps, stride, dilation, before, after = steps
        whole = (size - 1) * stride + (taps - 1) * dilation + 1 + extra
        if "output_shape" in given or mode.startswith("SAME"):
            before, after = split_padding(max(whole - (wanted if "output_shape" in given else size * stride), 0), mode)
        spreading.append(Axis(size, size, repeat=stride))
        axes.append(Axis(size * stride, whole - before - after, taps, 1, dilation, (taps - 1) * dilation - before))
    return spreading, axes


def convolution(kind: str, given: Attributes, shape: Shape, kernel: Floats, margins: Ints | None = None) -> Convolution:
    """`margins` are zeros before and after each axis that `shape` counts, and that the windows are to make instead."""
    sizes, channels, groups, windows = _sizes(shape), shape[1], given.get("group", 1), []
    taken = kernel.ndim == len(shape) and (len(kernel) if kind == "ConvTranspose" else kernel.shape[1] * groups)
    if groups < 1 or taken != channels or len(kernel) % groups:
        raise ValueError(f"its weights of the shape {kernel.shape}, in {groups} groups, do not fit {tuple(shape)}")
    check_size(kernel.size * groups, "A layer")
    grouped = kernel.reshape(groups, -1, kernel.shape[1], math.prod(kernel.shape[2:]))
    if kind == "ConvTranspose":
        spreading, axes = _transposed(given, sizes, kernel.shape[2:])
        windows, grouped = [image_window(spreading, channels, spread=True)], grouped.swapaxes(1, 2)[..., ::-1]
    else:
        axes = [axis for axis, _ in _sliding(given, sizes, kernel.shape[2:])]
    for index, (before, after) in enumerate([] if margins is None else margins.tolist()):
        axes[index] = replace(axes[index], size=axes[index].size - before - after, before=axes[index].before + before)
    # Each group of outputs has zeros for the channels of the other groups.
    weights = np.einsum("gock,gh->gokhc", grouped, np.eye(groups)).reshape(groups * grouped.shape[1], -1)
    needed = [window for window in (*windows, image_window(axes, channels)) if not changes_nothing(window)]
    return Convolution(needed, weights, axes)


def whole_pooling(kind: str, sizes: Shape) -> Pooling:
    """Over all positions. Its window is a flatten, which stores only a few beats."""
    count = math.prod(sizes)
    reduction = Reduce(count, "max" if "Max" in kind else "sum")
    unit = Fraction(1, count if "Average" in kind or "Mean" in kind else 1)
    return Pooling(Window(tuple(range(count)), 1), reduction, unit, (1,) * len(sizes))


def pooling(kind: str, given: Attributes, shape: Shape) -> Pooling:
    if kind.startswith("Global"):
        return whole_pooling(kind, _sizes(shape))
    sliding = _sliding(given, _sizes(shape), _numbers(given, "kernel_shape", len(shape) - 2, 1))
    axes, sizes = [axis for axis, _ in sliding], tuple(axis.length for axis, _ in sliding)
    if all(axis.kernel == axis.size and not axis.padded for axis in axes):
        return whole_pooling(kind, shape[2:])
    window = image_window(axes, shape[1], None if kind == "MaxPool" else 0)
    if not all(axis.inside.any(axis=1).all() for axis in axes):
        raise ValueError("one of its windows holds nothing but padding")
    if kind == "MaxPool":
        return Pooling(window, Reduce(window.taps, "max"), Fraction(1), sizes)
    if given.get("count_include_pad"):
        axes = [replace(axis, size=axis.before + axis.size + after, before=0) for axis, after in sliding]
    counts = math.prod(np.ix_(*(axis.inside.sum(axis=1) for axis in axes)), start=np.ones(1, int)).ravel().tolist()
    common = math.lcm(*set(counts))
    gains = tuple(common // count for count in counts) if min(counts) < common else ()
    return Pooling(window, Reduce(window.taps, "sum", gains), Fraction(1, common), sizes)


def reduced_axes(given: Attributes, operand: Floats | None, rank: int) -> list[int]:
    """Those that a reduction works along."""
    stated = [int(axis) for axis in (given.get("axes", ()) if operand is None else operand.ravel())]
    if not stated or not all(0 < abs(axis) < rank for axis in stated):
        raise ValueError(f"it must name axes that are not the batch, not {stated[:8]}")
    return sorted({axis % rank for axis in stated})
