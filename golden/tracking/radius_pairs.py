"""Every pair of points within a radius, by a method that has nothing in common with the circuit's grid.

The points are halved again and again into a balanced tree of boxes. Pairs of boxes that are near enough are followed
down to the leaves, and each pair of leaves is one small matrix product.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints

#: The most pairs that an event may have, and the most distances that may be taken to find them.
MAX_PAIRS = 40_000_000
MAX_DISTANCES = 20_000_000_000

_LEAF = 32
#: Pairs of leaves in one product, so that its result stays in the processor's cache, and pairs of boxes in one test.
_LEAF_BATCH, _BOX_BATCH = 128, 1 << 14

Reals = NDArray[np.floating[Any]]


def refuse_pairs(points: int) -> RefusedError:
    return RefusedError(
        f"The {points:,} points have more than {MAX_PAIRS:,} pairs within the radius, which is the limit. "
        "Use a smaller radius, or remove repeated points."
    )


def pairs_within(points: NDArray[Any], radius_squared: float) -> Ints:
    """The pairs with d^2 <= `radius_squared`, as sorted keys `i * len(points) + j` with i < j.

    Integer points give the exact answer: every product and sum is a whole number that its float type holds.
    """
    count = len(points)
    if count < 2:
        return np.empty(0, np.int64)
    centred = _centred(points, radius_squared)
    leaves = _leaves(centred)
    real, index = leaves < count, leaves % count
    blocks = centred[index]
    # With these two extra columns, a row of `left` times a column of `right` is the squared distance.
    norms = np.where(real, (blocks**2).sum(axis=2), 0)[..., None]
    left = np.concatenate([-2 * blocks, norms, np.ones_like(norms)], axis=2)
    right = np.concatenate([blocks, np.ones_like(norms), norms], axis=2).transpose(0, 2, 1).copy()
    left[~real], right.transpose(0, 2, 1)[~real] = np.nan, np.nan

    size, flat = leaves.shape[1], index.ravel()
    above = np.triu(np.ones((size, size), bool), 1)
    found, pairs, distances = [], 0, 0
    for first, second in _near_leaves(blocks, radius_squared):
        near = left[first] @ right[second] <= radius_squared
        near[first == second] &= above
        line, column = np.divmod(np.flatnonzero(near).astype(np.int32), np.int32(size))
        batch = line // size
        i, j = index[first].ravel()[line], flat[second[batch] * size + column]
        found.append(np.minimum(i, j) * count + np.maximum(i, j))
        pairs, distances = pairs + len(i), distances + near.size
        if pairs > MAX_PAIRS:
            raise refuse_pairs(count)
        if distances > MAX_DISTANCES:
            raise RefusedError(f"The search needs more than {MAX_DISTANCES:,} distances. Use a smaller radius.")
    keys = np.concatenate(found)
    keys.sort()
    return keys


def _centred(points: NDArray[Any], radius_squared: float) -> Reals:
    """The dimensions that vary, about their middle, in the narrowest float type that is exact."""
    low, high = points.min(axis=0).astype(np.float64), points.max(axis=0).astype(np.float64)
    varies = (high > low) | (np.arange(len(low)) == 0)
    if points.dtype.kind == "f":
        return np.asarray(points[:, varies] - np.median(points[:, varies], axis=0).astype(np.float64))
    largest_sum = max(((high - low + 1) ** 2).sum(), radius_squared)
    if largest_sum >= 2**53 or np.abs([low, high]).max() >= 2**53:
        raise RefusedError("Integer points must be small enough for their squared distances to be below 2^53.")
    return (points - (low + high) // 2)[:, varies].astype(np.float32 if largest_sum < 2**24 else np.float64)


def _leaves(points: Reals) -> Ints:
    """Point numbers, a leaf a row. Numbers past the last point are fillers, and stand where the first points do."""
    levels = ((len(points) - 1) // _LEAF).bit_length()
    nodes = np.arange(-(-len(points) >> levels) << levels)[None]
    padded = np.resize(points, (nodes.size, points.shape[1]))
    for _ in range(levels):
        # A sample is enough to find a wide dimension, and the mean deviation is not swayed by one far outlier.
        sample = padded[nodes[:, :: max(nodes.shape[1] // 64, 1)].T]
        widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax(axis=1)
        order = np.argpartition(padded[nodes, widest[:, None]], nodes.shape[1] // 2, axis=1)
        nodes = np.take_along_axis(nodes, order, axis=1).reshape(2 * len(nodes), -1)
    return nodes


def _near_leaves(blocks: Reals, radius_squared: float) -> Iterator[tuple[Ints, Ints]]:
    """Batches of the pairs of leaves whose boxes are within the radius. Depth first, so that few are held at once."""
    boxes = [(blocks.min(axis=1), blocks.max(axis=1))]
    while len(boxes[-1][0]) > 1:
        low, high = boxes[-1]
        boxes.append((np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])))

    def descend(level: int, first: Ints, second: Ints) -> Iterator[tuple[Ints, Ints]]:
        low, high = boxes[level]
        gap = np.maximum(np.maximum(low[first] - high[second], low[second] - high[first]), 0)
        near = (np.einsum("pd,pd->p", gap, gap) <= radius_squared) & (first <= second)
        first, second = first[near], second[near]
        batch = _BOX_BATCH if level else _LEAF_BATCH
        for start in range(0, len(first), batch):
            one, other = first[start : start + batch], second[start : start + batch]
            if level:
                children = (2 * one[:, None] + [0, 0, 1, 1]).ravel(), (2 * other[:, None] + [0, 1, 0, 1]).ravel()
                yield from descend(level - 1, *children)
            else:
                yield one, other

    return descend(len(boxes) - 1, np.zeros(1, np.int64), np.zeros(1, np.int64))
