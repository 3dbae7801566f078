"""What each muon network is trained on, and how."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.muon.networks import Cluster, Cnn, Lstm
from trigforge.muon.baselines import muon_clusters, peaks
from trigforge.muon.strips import ROAD, SECTOR, Conditions, simulate

#: Training draws its events from this seed up. Smaller seeds are left for tuning, calibration and evaluation.
FIRST_SEED = 1_000_000
#: Only a cluster's peak is judged, so the other strips count this much in the loss.
OTHER_STRIPS = 0.01
#: The strips that are simulated at a time.
STRIPS = 1 << 21

Batch = tuple[Tensor, ...]


def cluster_batches(seed: int) -> Iterator[Batch]:
    """Clusters are a small part of an image, so one sample of them is used many times, half of them mirrored."""
    levels, offsets = map(torch.from_numpy, muon_clusters(simulate(SECTOR, 1000, seed)))
    levels, offsets = torch.cat([levels, levels.flip(1)]), torch.cat([offsets, -offsets])
    while True:
        rows = torch.randint(len(levels), (512,))
        yield levels[rows], offsets[rows]


def image_batches(conditions: Conditions, size: int, seed: int) -> Iterator[Batch]:
    """Levels, truth and each strip's weight in the loss. Where the angles allow it, each batch is also mirrored."""
    for each in count(seed):
        events = simulate(conditions, STRIPS // (conditions.strips * conditions.planes), each)
        judged = torch.from_numpy(peaks(events.levels))
        arrays = torch.from_numpy(events.levels), torch.from_numpy(events.muon).float(), judged + OTHER_STRIPS
        yield from zip(*(array.split(size) for array in arrays), strict=True)
        if sum(conditions.angles) == 0:
            yield from zip(*(array.flip(2).split(size) for array in arrays), strict=True)


def _strip_loss(logits: Tensor, muon: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, muon, weights, reduction="sum") / weights.sum()


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    batches: Callable[[int], Iterator[Batch]]
    loss: Callable[..., Tensor]
    steps: int
    rate: float
    #: It keeps the weights, and so the values, in a range that suits 8 bits.
    decay: float


RECIPES = {
    "cluster": Recipe(Cluster, cluster_batches, functional.mse_loss, steps=8000, rate=0.01, decay=0.02),
    "lstm": Recipe(Lstm, lambda seed: image_batches(ROAD, 256, seed), _strip_loss, steps=5000, rate=0.01, decay=0.02),
    # A convolution is the same everywhere, so short images train the network for long ones.
    "cnn": Recipe(
        Cnn,
        lambda seed: image_batches(replace(SECTOR, strips=512), 2, seed),
        _strip_loss,
        steps=6000,
        rate=0.01,
        decay=0.02,
    ),
}


def _orthogonal(matrix: Tensor) -> Tensor:
    """`matrix` with all its singular values made equal, and elements of a mean square of about 1."""
    values, vectors = torch.linalg.eigh(matrix @ matrix.T)
    scales = (matrix.shape[1] / (values + 1e-4 * values[-1] + 1e-30)).sqrt()
    return (vectors * scales) @ vectors.T @ matrix


def train(recipe: Recipe, seed: int, effort: float = 1.0) -> nn.Module:
    """A trained network. `effort` scales the number of steps.

    The convolutions' momentum is orthogonalised, which takes far fewer steps than Adam does. Adam has the rest.
    """
    torch.manual_seed(seed)
    network, steps = recipe.build(), max(1, round(recipe.steps * effort))
    momenta = {kernel: torch.zeros_like(kernel) for kernel in network.parameters() if kernel.ndim == 4}
    others = [weights for weights in network.parameters() if weights not in momenta]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=recipe.decay, fused=True)
    for step, (x, *truth) in enumerate(islice(recipe.batches(FIRST_SEED * (seed + 1)), steps)):
        progress = step / steps
        adam.param_groups[0]["lr"] = rate = recipe.rate * min(30 * progress + 0.01, 1, 1.4 * (1 - progress))
        network.zero_grad()
        recipe.loss(network(x), *truth).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        adam.step()
        with torch.no_grad():
            for kernel, momentum in momenta.items():
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.1), 0.9)
                kernel -= rate * (0.25 * _orthogonal(ahead.flatten(1)).view_as(kernel) + recipe.decay * kernel)
    return network
