"""The layers of a float model that bring its values to other pixels."""

from collections.abc import Sequence

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.operations import Sum
from trigforge.importers.onnx_windows import changes_nothing, convolution
from trigforge.importers.real_draft import LINEAR, Draft, Scale, check_size
from trigforge.importers.real_graph import RealDense
from trigforge.importers.resampling import Resampling, passes, picking
from trigforge.importers.tensors import Floats


def resampled(draft: Draft, part: str, axes: Sequence[Resampling]) -> str:
    """The result is still to be divided by the axes' divisors."""
    for copies in passes(axes, draft.vectors[part].size):
        terms = []
        for window, gains in copies:
            moved = part if changes_nothing(window) else draft.add(window, part)
            terms.append(draft.add(gains, moved) if gains else moved)
        part = draft.add(Sum((1,) * len(terms)), *terms) if terms[1:] else terms[0]
    return part


def separated(image: Ints, length: int) -> list[list[Resampling]]:
    """The ways to make an image of positions, with -1 for zeros, by picking rows and columns of `length` pixels."""
    ways = []
    # A part does not say how wide its own image is.
    for wide in (wide for wide in range(length, 0, -1) if length % wide == 0):
        rows, columns = (image // wide).max(axis=1), np.where(image < 0, -1, image % wide).max(axis=0)
        if (np.where(np.outer(rows >= 0, columns >= 0), np.add.outer(rows * wide, columns), -1) == image).all():
            ways.append([picking(rows, length // wide), picking(columns, wide)])
    return ways


def unfolded(draft: Draft, part: str, sizes: Sequence[int], channels: Ints, gain: Floats, offset: Floats) -> str:
    """Makes a block of pixels of each of the `sizes` pixels of `part`, by a transposed convolution.

    The block is `gain * pixel[channels] + offset`, which are all rows x columns x features.
    """
    activation, before = LINEAR, draft.parts.get(part)
    # A vector's own dense layer becomes that convolution, which otherwise has to pick among all the vector's values.
    if draft.vectors[part].length == 1:
        if before and before.op == Sum() and (gain == 1).all() and not offset.any():
            activation, before = before.activation, draft.parts.get(part := before.inputs[0])
        if before and isinstance(scale := before.op, Scale):
            offset, gain = offset + gain * np.take(scale.offset, channels), gain * np.take(scale.gain, channels)
            channels, before = np.take(scale.columns, channels), draft.parts.get(part := before.inputs[0])
    if draft.vectors[part].length == 1 and before and isinstance(dense := before.op, RealDense) and before.is_linear:
        part, offset = before.inputs[0], offset + gain * dense.bias[channels]
        check_size(channels.size * draft.vectors[part].size, "A layer")
        weights = gain[..., None] * dense.weights[channels]
    else:
        check_size(channels.size * draft.vectors[part].size, "A layer")
        weights = gain[..., None] * (channels[..., None] == np.arange(draft.vectors[part].size))

    bias, size = offset[0, 0], weights.shape[-1]
    if (offset != bias).any():
        # A bias that differs between pixels is the weight of one more input, which is always 1.
        part = draft.add(Scale((*range(size), 0), (*[1.0] * size, 0.0), (*[0.0] * size, 1.0)), part)
        weights, bias = np.concatenate([weights, offset[..., None]], axis=-1), np.zeros_like(bias)
    kernel = weights.transpose(3, 2, 0, 1)
    read = convolution("ConvTranspose", {"strides": kernel.shape[2:]}, (1, len(kernel), *sizes), kernel)
    for window in read.windows:
        part = draft.add(window, part)
    return draft.add(RealDense(read.weights, bias), part, then=activation)
