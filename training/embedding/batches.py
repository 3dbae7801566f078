"""Batches of whole target tracks, each turned and mirrored at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trigforge.golden.tracking.spread import spread
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.embedding_inputs import features
from trigforge.tracking.event import Event


@dataclass(frozen=True)
class Batch:
    x: Tensor
    #: Consecutive rows of one track make a true edge.
    track: Tensor
    #: How many of a whole event's hits each row stands for.
    weight: Tensor


class Tracks:
    """The hits of the target particles of some events.

    Nearly all false pairs join unrelated hits, so the hits of different tracks can stand for all of an event's, once
    they are weighted to its density. Every row of a batch then serves both sides of the loss.
    """

    def __init__(self, events: Sequence[Event], rng: np.random.Generator) -> None:
        self._rng = rng
        rows, regions, lengths, everywhere = [], [], [], []
        for event in events:
            edges = true_edges(event)
            _, first, count = np.unique(edges.particle_row, return_index=True, return_counts=True)
            hits = np.insert(edges.edge_index[1], first, edges.edge_index[0, first])
            everywhere.append(_region(event))
            rows.append(features(event)[hits])
            regions.append(everywhere[-1][hits])
            lengths.append(count + 1)
        self._x, region, self._lengths = map(np.concatenate, (rows, regions, lengths))
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._weight = np.bincount(np.concatenate(everywhere))[region] / np.bincount(region)[region] / len(events)

    def draw(self, count: int) -> Batch:
        chosen = self._rng.integers(len(self._lengths), size=count)
        track, place = spread(self._lengths[chosen])
        rows = self._starts[chosen][track] + place
        x = self._x[rows]
        x[:, 1:] *= self._rng.choice(np.float32([-1, 1]), (count, 2))[track]
        # The feature is phi / pi. Turning shows the network the seam at -1 and 1 as often as any other place.
        x[:, 1] = (x[:, 1] + self._rng.uniform(0, 2, count)[track]) % 2 - 1
        weight = self._weight[rows] * len(self._lengths) / count
        return Batch(torch.from_numpy(x), torch.from_numpy(track), torch.from_numpy(weight).float())


def _region(event: Event) -> np.ndarray:
    """A number for each layer and half unit of |eta|."""
    return (event.volume_id * 16 + event.layer_id) * 16 + (2 * abs(event.eta)).astype(np.int64)
