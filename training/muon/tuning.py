"""Tunes the baselines on the figures by which the networks are judged. It needs no PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from trigforge.muon.baselines import Centroid, Hough, Selection, muon_clusters, peaks, resolution_um
from trigforge.muon.strips import Conditions, Events

CENTROIDS = {
    "strips": (3, 5, 7, 9),
    "pedestal": [step / 50 for step in range(25)],
    "power": [step / 10 for step in range(5, 31)],
    "gain": [step / 50 for step in range(25, 76)],
}
HOUGHS = {
    "slopes": (3, 5, 9, 13, 19, 27, 39, 55),
    "width": range(1, 11),
    "reach": range(9),
    "least": (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    "most": (1.2, 1.4, 1.6, 1.8, 2, 2.25, 2.5, 3, 4, 6, 12),
}


def descend[Tuned: (Centroid, Hough)](
    start: Tuned, choices: Mapping[str, Sequence[Any]], loss: Callable[[Tuned], float]
) -> Tuned:
    """Tries every value of one constant at a time, until none gains."""
    best, before, known = start, None, cache(loss)
    while best != before:
        before = best
        for key, values in choices.items():
            best = min([best, *(replace(best, **{key: value}) for value in values)], key=known)
    return best


def tune_centroid(events: Events) -> Centroid:
    levels, true = muon_clusters(events)

    def loss(centroid: Centroid) -> float:
        return resolution_um(centroid.offsets(levels), true)

    return min((descend(Centroid(strips), CENTROIDS, loss) for strips in CENTROIDS["strips"]), key=loss)


def tune_hough(events: Events, conditions: Conditions) -> Hough:
    muon = events.muon[peaks(events.levels)]

    def best_cut(hough: Hough) -> tuple[float, int]:
        votes = hough.votes(events.levels, conditions)
        scores = [Selection.of(votes >= cut, muon).f1 for cut in range(conditions.planes + 1)]
        return max(scores), int(np.argmax(scores))

    tuned = descend(Hough(13, 4, 3, 0, 12, 0), HOUGHS, lambda hough: -best_cut(hough)[0])
    return replace(tuned, cut=best_cut(tuned)[1])
