"""The operators of float models on images and sequences: convolutions, pooling and resizing."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.images import Axis
from trigforge.importers import onnx_windows
from trigforge.importers.onnx_windows import Pooling
from trigforge.importers.real_draft import check_size
from trigforge.importers.real_elements import Elements, Gathered, MisfitError, affine
from trigforge.importers.real_graph import RealDense
from trigforge.importers.real_operators import Call
from trigforge.importers.real_pixels import resampled
from trigforge.importers.resampling import resized_axes


def _gathered(call: Call, x: Elements) -> Gathered:
    """Of one inference with the channels first."""
    call.gatherer.has_images |= sum(size > 1 for size in x.shape[2:]) > 1
    return call.gatherer.gather(x.reshape(x.shape[1], -1).T, x.shape[-1], lavish=call.gatherer.lavish)


def _margins(x: Elements) -> Ints:
    """For each axis of an image, the zeros that a Pad node has put before it and after it."""
    used = ((x["source"] > 0) | (x["offset"] != 0)).any(axis=(0, 1))
    lines = [np.moveaxis(used, axis, 0).reshape(size, -1).any(axis=1) for axis, size in enumerate(used.shape)]
    return np.array([[line.argmax(), line[::-1].argmax()] for line in lines])


def _convolution(call: Call) -> Elements:
    x, kernel, gatherer = call.live(), call.constant(1), call.gatherer
    read = onnx_windows.convolution(call.kind, call.attributes, x.shape, kernel)
    if (bias := call.constant(2, np.zeros(len(read.weights)))).shape != read.weights.shape[:1]:
        raise ValueError(f"it has {len(read.weights)} outputs, and a bias of the shape {bias.shape}")
    if call.kind == "Conv":
        # An image that is one pixel high is a sequence, whose convolution can also run on a stream.
        along = [axis for axis in read.axes if axis.size * axis.kernel * axis.length > 1 or axis.padded] or read.axes[
            :1
        ]
        if not along[1:]:
            with suppress(*[MisfitError] * gatherer.lavish):
                return gatherer.dense(_windows(call, along[0]), read.weights, bias).T.reshape(1, -1, *read.sizes)
        margins = _margins(x)
        read = onnx_windows.convolution(call.kind, call.attributes, x.shape, kernel, margins)
        x = x[(slice(None), slice(None), *map(slice, margins[:, 0], x.shape[2:] - margins[:, 1], strict=False))]
    pixels = _gathered(call, x)
    if pixels.offset.any() and any(each.rows.padded or each.columns.padded or each.spread for each in read.windows):
        # The padding has no offset, so that cannot go into the bias.
        pixels = gatherer.plain(pixels)
    for window in read.windows:
        columns = np.add.outer(pixels.size * np.arange(window.taps), pixels.columns).ravel()
        gain, offset = np.tile([pixels.gain, pixels.offset], window.taps)
        pixels = Gathered(gatherer.draft.add(window, pixels.part), pixels.size * window.taps, columns, gain, offset)
    y = gatherer.elements(gatherer.draft.add(RealDense(*pixels.absorb(read.weights, bias)), pixels.part))
    return y.T.reshape(1, -1, *read.sizes)


def _windows(call: Call, axis: Axis) -> Elements:
    """A row for each window of a sequence, with its taps side by side."""
    frame = call.live().reshape(-1, axis.size).T
    if call.endless and (real := frame["source"].any(axis=1).sum()) < 2 * (axis.span + axis.stride):
        raise onnx_windows.TooShortError(axis.span, int(real))
    check_size(axis.length * axis.kernel * frame.shape[1], "A convolution's window")
    reached = np.add.outer(axis.starts, axis.dilation * np.arange(axis.kernel))
    return np.concatenate([frame, np.zeros_like(frame[:1])])[np.where(axis.inside, reached, -1)].reshape(
        axis.length, -1
    )


def _pooled(call: Call, x: Elements, pooling: Pooling) -> Elements:
    pixels, gatherer, reduction = _gathered(call, x), call.gatherer, pooling.reduction
    if reduction.mode == "max":
        commutes = bool((pixels.gain >= 0).all())
    else:
        # An offset would have to be left out of the padding.
        axes = [getattr(pooling.window, key, None) for key in ("rows", "columns")]
        commutes = not (pixels.offset.any() and any(axis and axis.padded for axis in axes))
    pixels = pixels if commutes else gatherer.plain(pixels)
    if reduction.mode == "sum":
        pixels = replace(pixels, offset=pixels.offset * reduction.taps)
    y = gatherer.elements(gatherer.draft.add(reduction, gatherer.draft.add(pooling.window, pixels.part)))
    y = affine(y[:, pixels.columns], pixels.gain * float(pooling.unit), pixels.offset * float(pooling.unit))
    return y.T.reshape(1, -1, *pooling.sizes)


def _pool(call: Call) -> Elements:
    return _pooled(call, call.live(), onnx_windows.pooling(call.kind, call.attributes, call.live().shape))


def _reduce(call: Call) -> Elements:
    x = call.live()
    axes = onnx_windows.reduced_axes(call.attributes, None if call.operand(1) is None else call.constant(1), x.ndim)
    sizes = [x.shape[axis] for axis in axes]
    image = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(1, -1, *sizes)
    y = _pooled(call, image, onnx_windows.whole_pooling(call.kind, sizes))
    y = y.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return y if call.attributes.get("keepdims", 1) else y.squeeze(tuple(axes))


def _resize(call: Call) -> Elements:
    x, gatherer = call.live(), call.gatherer
    operands = [None if value is None else call.constant(index) for index, value in enumerate(call.operands[1:], 1)]
    axes = resized_axes(call.attributes, x.shape, operands)
    if x.ndim not in (3, 4) or axes[0].positions != 1:
        raise ValueError(f"only one sequence or one image in two dimensions is read, and it gets {x.shape}")

    def with_channels(axis: int) -> Elements:
        channels, *others = axes[axis], *axes[1:axis], *axes[axis + 1 :]
        if channels.changes:
            raise MisfitError
        pixels = _gathered(call, np.moveaxis(x, axis, 1))
        y = gatherer.elements(resampled(gatherer.draft, pixels.part, others))
        y = affine(y[:, pixels.columns], pixels.gain / math.prod(other.divisor for other in others), pixels.offset)
        return np.moveaxis(y.T.reshape(1, -1, *(other.positions for other in others)), 1, axis)

    with suppress(MisfitError):
        return with_channels(1)
    return with_channels(x.ndim - 1)


#: As `COMPUTING` in real_operators.py.
ON_IMAGES: dict[str, tuple[Callable[[Call], Elements | tuple[Elements, ...]], str]] = {
    kind: (function, known)
    for function, kinds in (
        (_convolution, onnx_windows.CONVOLUTIONS),
        (_pool, onnx_windows.POOLS),
        (_reduce, onnx_windows.REDUCTIONS),
        (_resize, onnx_windows.RESIZES),
    )
    for kind, known in kinds.items()
}
