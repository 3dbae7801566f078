"""The operators of quantised models on images and sequences, each as windows around the work on one pixel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.nn.images import Window2D
from trigforge.importers import onnx_windows
from trigforge.importers.builder import Builder
from trigforge.importers.onnx_windows import Attributes, Convolution, Pooling
from trigforge.importers.rationals import common_unit, rationals, whole
from trigforge.importers.resampling import Resampling, padded_axes, passes, resized_axes
from trigforge.importers.staircases import channel_function, samples
from trigforge.importers.tensors import Floats, Pending, Tensor


class FlatImageError(RefusedError):
    """A tensor that is one long vector is taken for an image. `order` is its elements as positions x channels."""

    def __init__(self, order: Ints) -> None:
        super().__init__("its operand is a vector cut into positions, or mixes positions and channels")
        self.order = order


def _image(pixel: Tensor, sizes: Sequence[int]) -> Tensor:
    """Every position of the source that `pixel` is one position of, with the channels first."""
    count, shape = pixel.index.size, (1, pixel.index.size, *sizes)
    image = pixel.rearranged(lambda array: np.broadcast_to(array.reshape(1, count, *[1] * len(sizes)), shape))
    return replace(image, index=image.index + count * np.arange(math.prod(sizes)).reshape(sizes))


class Images:
    """Its methods take and give tensors with the batch and the channels first, unless they say otherwise."""

    def __init__(self, builder: Builder, origin: str) -> None:
        self.builder, self.origin = builder, origin

    def read(self, kind: str, x: Tensor, constants: Sequence[Floats | None], given: Attributes) -> Tensor:
        """`constants` are a node's operands after its first."""
        first, second = [*constants, None, None][:2]
        try:
            if kind in onnx_windows.CONVOLUTIONS:
                assert first is not None
                return self._convolve(x, onnx_windows.convolution(kind, given, x.shape, first), second)
            if kind in onnx_windows.POOLS:
                return self._pool(x, onnx_windows.pooling(kind, given, x.shape))
            if kind in onnx_windows.REDUCTIONS:
                axes = onnx_windows.reduced_axes(given, first, len(x.shape))
                return self._reduce(kind, x, axes, bool(given.get("keepdims", 1)))
            if kind == "Pad":
                return self._move(x, padded_axes(given, x.shape, constants))
            return self._move(x, resized_axes(given, x.shape, constants))
        except RefusedError:
            raise
        except ValueError as error:
            raise RefusedError(str(error)) from error

    def _in_order(self, x: Tensor) -> bool:
        size, index = self.builder.vector(x).size, x.index.reshape(x.shape[1], -1)
        return size == len(index) and bool((index == index[:, :1] % size + size * np.arange(index.shape[1])).all())

    def _pixel(self, x: Tensor) -> Tensor:
        """One position, as a tensor of 1 x channels."""
        if not self._in_order(x):
            raise FlatImageError(x.index.reshape(x.shape[1], -1).T)
        if (flat := x.by_channel(x.shape[1])) is None:
            raise RefusedError("its operand has constants that differ between positions")
        return flat.rearranged(lambda array: array[None, x.index.reshape(x.shape[1], -1)[:, 0]])

    def _through(self, pixel: Tensor, window: Window2D) -> Tensor:
        """The taps of each window side by side. The padding is a real zero, whichever code stands for that."""
        x, builder = self.builder.operand(pixel, self.origin), self.builder
        if (window.rows.padded or window.columns.padded or window.spread) and x.offset.any():
            zeros = -x.offset / x.gain if x.gain.all() else None
            if zeros is not None and whole(zeros) and (zeros == zeros.flat[0]).all():
                window = replace(window, fill=int(zeros.flat[0]))
            else:
                units = np.frompyfunc(lambda *values: common_unit(values), 2, 1)(x.gain, x.offset)
                x = builder.on_grid(x, units, self.origin)
        taps = x.rearranged(lambda array: np.tile(array, window.taps))
        index = np.add.outer(x.index.size * np.arange(window.taps), x.index).reshape(1, -1)
        return replace(taps, source=builder.moved(x, window, self.origin), index=index)

    def _convolve(self, x: Tensor, read: Convolution, bias: Floats | None) -> Tensor:
        if bias is not None and bias.shape != read.weights.shape[:1]:
            raise RefusedError(f"it has {len(read.weights)} outputs, and a bias of the shape {bias.shape}")
        pixel = self._pixel(x)
        for window in read.windows:
            pixel = self._through(pixel, window)
        y = self.builder.dense(pixel, read.weights, self.origin)
        return _image(y if bias is None else y.affine(1, rationals(bias)), read.sizes)

    def _pool(self, x: Tensor, pooling: Pooling) -> Tensor:
        pixel, builder, (window, reduction) = self._pixel(x), self.builder, (pooling.window, pooling.reduction)
        if reduction.mode == "max":
            pixel = self._rising(pixel)
            name = builder.moved(pixel, window, self.origin)
            return _image(pixel.rebased(Pending((name,), reduction, self.origin)), pooling.sizes)
        if isinstance(window, Window2D):
            pixel = self._through(pixel, window).rearranged(lambda array: array[:, : x.shape[1]])
            name = str(pixel.source)
        else:
            pixel = builder.operand(pixel, self.origin)
            name = builder.moved(pixel, window, self.origin)
        # A window that is cut short has a gain that brings its sum up to that of `weight` taps.
        weight = 1 / pooling.unit if reduction.gains else reduction.taps
        if reduction.gains and pixel.offset.any():
            raise RefusedError("it averages windows of several sizes, over values with a zero point")
        summed = Tensor.of(Pending((name,), reduction, self.origin), pixel.shape, 0)
        summed = summed.affine(pixel.gain * pooling.unit, pixel.offset * weight * pooling.unit)
        terms = pixel.terms * float(weight * pooling.unit)
        return _image(replace(summed, index=pixel.index, terms=terms), pooling.sizes)

    def _rising(self, pixel: Tensor) -> Tensor:
        """`pixel` with integers behind it that it rises with, so that the greatest of those gives its maximum."""
        flat, sums, signs = pixel.in_source_order(), self.builder.vector(pixel).format, []
        for channel in range(flat.index.size):
            if isinstance(flat.source, str | Pending):
                signs.append(-1 if flat.gain[channel] < 0 else 1)
                continue
            slopes = np.diff(channel_function(flat, channel)(samples(flat, channel, sums).astype(np.float64)))
            if (slopes > 1e-12).any() and (slopes < -1e-12).any():
                raise RefusedError("it follows a function that both rises and falls. Put a Quant between them")
            signs.append(-1 if (slopes < -1e-12).any() else 1)
        return self.builder.turned(pixel, np.array(signs), self.origin)

    def _either_way(self, x: Tensor, touched: Sequence[bool], work: Callable[[Tensor, list[int]], Tensor]) -> Tensor:
        """For an operator that changes the `touched` axes, with the channels first or last.

        `work` is given the tensor with its channels first, and which axes of `x` its positions lie along.
        """
        rank = len(x.shape)
        if rank not in (3, 4) or touched[0] or (touched[1] and touched[-1]):
            raise RefusedError("it must work on the positions of a sequence or an image, and leave the channels alone")
        if not touched[1] and (touched[-1] or self._in_order(x) or self.builder.vector(x).length == 1):
            return work(x, list(range(2, rank)))
        y = work(x.rearranged(lambda array: np.moveaxis(array, -1, 1)), list(range(1, rank - 1)))
        return y.rearranged(lambda array: np.moveaxis(array, 1, -1))

    def _move(self, x: Tensor, axes: Sequence[Resampling]) -> Tensor:
        """Pads, crops or resizes, with an entry for each of the tensor's axes."""

        def work(image: Tensor, along: list[int]) -> Tensor:
            own, pixel = [axes[each] for each in along], self._pixel(image)
            divisors = [each.divisor for each in own if each.axis is None]
            if math.prod(divisors) > 1:
                pixel = self.builder.operand(pixel, self.origin)
            for copies in passes(own, image.shape[1]):
                (window, gains), *others = copies
                if gains or others:
                    divisor = divisors.pop(0)
                    pixel = pixel.rebased(self.builder.blended(pixel, copies, divisor, self.origin))
                    pixel = replace(pixel, gain=pixel.gain / divisor)
                elif any(each.pads for each in own):
                    pixel = self._through(pixel, window)
                else:
                    pixel = pixel.rebased(self.builder.moved(pixel, window, self.origin))
            return _image(pixel, [each.positions for each in own])

        touched = [each.changes for each in axes]
        return self._either_way(x, touched, work) if any(touched) else x

    def _reduce(self, kind: str, x: Tensor, axes: list[int], keeps: bool) -> Tensor:
        def work(image: Tensor, along: list[int]) -> Tensor:
            if any(x.shape[axis] > 1 for axis in set(along) - set(axes)):
                raise RefusedError("it must work over all the positions")
            return self._pool(image, onnx_windows.whole_pooling(kind, image.shape[2:]))

        y = self._either_way(x, [axis in axes for axis in range(len(x.shape))], work)
        return y if keeps else y.rearranged(lambda array: array.squeeze(tuple(axes)))
