"""Chooses the least score that is kept."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import trigforge
from trigforge.hit_search.review import comparison
from trigforge.hit_search.seeds import own_seeds, positions_of, target_seeds
from trigforge.tracking.event import Event, rows_of
from trigforge.tracking.event_arrays import event_arrays
from trigforge.tracking.track_truth import match_tracks

#: The share of the targets that ambiguity resolution may lose.
LOSS = 0.005


def highest_cut(weights: Path, events: Sequence[Event]) -> int:
    """The highest that loses no more than `LOSS`, from true seeds and from the host's own.

    Overlaps are removed best first, so a cut leaves what stays above it unchanged, and one run serves for all cuts.
    """
    design, cuts = trigforge.load("hit-search", weights=str(weights), cut=-(1 << 16)), []
    for seeding in (target_seeds, lambda event: own_seeds(positions_of(event))):
        best, needed = [], 0.0
        for event in events:
            outputs = design.predict({**event_arrays(event), "seeds": seeding(event)})
            matching = match_tracks(event, rows_of(outputs["hit_id"], event.hit_id), outputs["track_id"])
            scores = np.full(len(matching.target) + 1, -np.inf)
            np.maximum.at(scores, matching.particle_row, outputs["scores"][outputs["stays"]][matching.tracks - 1])
            best += scores[:-1][matching.found].tolist()
            before = comparison(event, outputs)["before"]
            needed += before["found"] - LOSS * before["targets"]
        cuts.append(sorted(best)[max(int(len(best) - needed), 0)])
    return int(min(cuts))
