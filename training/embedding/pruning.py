"""Chooses which neurons and weights go."""

from collections.abc import Sequence

import torch

from training.embedding.surgeon import Surgeon


def drop_neurons(surgeons: Sequence[Surgeon], widths: Sequence[int]) -> None:
    """Narrows the hidden layers of a dense network to `widths`."""
    pairs = zip(surgeons[1:], widths, strict=True)
    hidden = [~reader.least_needed(reader.layer.in_features - width) for reader, width in pairs]
    inputs = torch.ones(surgeons[0].layer.in_features, dtype=torch.bool)
    outputs = torch.ones(surgeons[-1].layer.out_features, dtype=torch.bool)
    for surgeon, before, after in zip(surgeons, [inputs, *hidden], [*hidden, outputs], strict=True):
        surgeon.keep(after, before)


def limit_fan_in(surgeons: Sequence[Surgeon], most: int) -> None:
    for surgeon in surgeons:
        while len(rows := torch.nonzero(surgeon.free[:, :-1].sum(1) > most)[:, 0]):
            surgeon.fix(rows, surgeon.costs()[rows].argmin(1))


def free_weights(surgeons: Sequence[Surgeon]) -> int:
    return sum(int(surgeon.free[:, :-1].sum()) for surgeon in surgeons)


def prune(surgeons: Sequence[Surgeon], weights: int) -> None:
    """Leaves exactly `weights`, by removing the cheapest of all layers. A neuron loses one at a time."""
    while (surplus := free_weights(surgeons) - weights) > 0:
        costs = [surgeon.costs() for surgeon in surgeons]
        cheapest = [each.min(1) for each in costs]
        lowest = torch.cat([each.values for each in cheapest])
        chosen = lowest <= torch.cat([each.flatten() for each in costs]).kthvalue(surplus).values
        chosen &= chosen.cumsum(0) <= surplus
        for surgeon, each, rows in zip(surgeons, cheapest, chosen.split([len(each) for each in costs]), strict=True):
            if rows.any():
                surgeon.fix(torch.nonzero(rows)[:, 0], each.indices[rows])
