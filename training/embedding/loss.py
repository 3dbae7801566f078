"""Smooth counts of the true edges that an embedding loses, and of the pairs that it makes the radius kernel handle."""

from dataclasses import dataclass

import torch
from scipy.spatial import cKDTree
from torch import Tensor

from training.embedding.batches import Batch

#: The dimensions that the radius kernel sorts on.
SORTED = 3
#: A ball of this many radii holds about as many hits as the 27 cells around one.
_BUCKET_REACH = 1.8
#: Pairs further apart than this in the sorted dimensions add next to nothing to either count.
_SEARCH = 2.6
#: The least deviation, in radii, that the points should have in any direction.
_SPREAD = 0.7


@dataclass(frozen=True)
class Counts:
    #: The share of true edges longer than the radius, smoothed and exact.
    lost: Tensor
    lost_exactly: float
    #: Millions of pairs in a whole event: within the radius, and in adjacent buckets.
    pairs: Tensor
    candidates: Tensor


def count(points: Tensor, batch: Batch, softness: float) -> Counts:
    """`points` are in radii. Each count's step is a sigmoid of the log of squared distance, `softness` wide."""
    lengths = _log_square(points.diff(dim=0))[batch.track.diff() == 0] / softness
    # The sigmoid alone would give up on an edge that is far too long, such as one across the seam in phi.
    lost = (torch.sigmoid(lengths) + 0.15 * torch.nn.functional.softplus(lengths)).mean()

    tree = cKDTree(points.detach()[:, :SORTED].numpy(), balanced_tree=False, compact_nodes=False)
    near = torch.from_numpy(tree.query_pairs(_SEARCH, output_type="ndarray"))
    first, second = near[batch.track[near[:, 0]] != batch.track[near[:, 1]]].T.contiguous()
    millions = batch.weight[first] * batch.weight[second] / 1e6
    apart = points.index_select(0, first) - points.index_select(0, second)
    pairs = millions @ torch.sigmoid(-_log_square(apart) / softness)
    candidates = millions @ torch.sigmoid(-_log_square(apart[:, :SORTED] / _BUCKET_REACH) / 0.3)
    return Counts(lost, float((lengths > 0).float().mean()), pairs, candidates)


def flatness(points: Tensor) -> Tensor:
    """Grows as any direction collapses. It takes eigenvalues, so a copy of another dimension does not pass."""
    variances = torch.linalg.eigvalsh(torch.cov(points.T))
    return torch.relu(-torch.log(variances / _SPREAD**2 + 1e-3)).sum()


def _log_square(vectors: Tensor) -> Tensor:
    return torch.log(vectors.square().sum(1) + 1e-4)
