"""What the networks learn from: the steps of true tracks, and the candidates that the search makes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.hit_search import HitSearch, SeededEvent
from trigforge.golden.tracking.track_networks import (
    END,
    FEATURE,
    SCORED_HITS,
    SEED_HITS,
    STEP_SHIFTS,
    features,
    mirrors,
    path_features,
    wrapped,
)
from trigforge.hit_search.candidates import Candidates
from trigforge.hit_search.detector import encode, regions
from trigforge.hit_search.search import listed
from trigforge.hit_search.seeds import own_seeds, positions_of, target_seeds, true_roads
from trigforge.tracking.event import Event, Reals
from trigforge.tracking.track_truth import match_tracks

#: In GeV. It lies below the targets' 1 GeV, so that they are not at the edge of what was seen.
LEAST_PT = 0.8
#: Of the host's own seeds, which are mostly slow particles', one in this many is grown.
OWN_SEED_STRIDE = 3


def fast_particles(event: Event, least_pt: float) -> Ints:
    """Each hit's particle, or -1 unless it is a primary with that much pT."""
    particles, rows = event.truth.particles, event.truth.particle_row
    return np.where(np.append(particles.primary & (particles.pt >= least_pt), False)[rows], rows, -1)


@dataclass(frozen=True)
class Steps:
    """The features of three hits in a row, the region that came next, and the mirrored step to the hit there."""

    features: Ints
    region: Ints
    step: Reals


def true_steps(events: Sequence[Event], rng: np.random.Generator) -> Steps:
    """Where modules overlap, one of a particle's hits is drawn."""
    parts = []
    for event in events:
        places = positions_of(event)
        roads = true_roads(places, fast_particles(event, LEAST_PT), rng.random(len(event)))
        roads = np.pad(roads, ((0, 0), (0, 1)), constant_values=-1)
        rows = np.lib.stride_tricks.sliding_window_view(roads, SEED_HITS + 1, axis=1).reshape(-1, SEED_HITS + 1)
        rows = rows[rows[:, SEED_HITS - 1] >= 0]
        hits, region = encode(places)[rows], np.where(rows < 0, END, regions(places)[rows])
        masks = mirrors(hits)
        step = wrapped((hits[:, -1] ^ masks) - (hits[:, -2] ^ masks)) / (1 << np.array(STEP_SHIFTS))
        x = path_features(hits[:, :SEED_HITS], region[:, SEED_HITS - 1])
        parts.append((x, region[:, -1].astype(np.int64), step.clip(FEATURE.lo, FEATURE.hi).astype(np.float32)))
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


def found_candidates(events: Sequence[Event], search: HitSearch) -> tuple[Ints, Reals]:
    """The features of what grows from true seeds and from the host's own, and each candidate's merit.

    A fake has none. Any other has at least a half, and more for each hit of its particle and each stranger fewer.
    """
    parts = []
    for event in events:
        places = positions_of(event)
        seeds = np.vstack([target_seeds(event), own_seeds(places)[::OWN_SEED_STRIDE]])
        grown = search(SeededEvent(encode(places), regions(places), seeds))
        candidates = Candidates(places, **listed(grown.candidates))
        matching, matched = match_tracks(event, candidates.node, candidates.index), np.full(len(candidates.numbers), -1)
        matched[matching.tracks] = matching.particle_row
        own = np.bincount(candidates.index, event.truth.particle_row[candidates.node] == matched[candidates.index])
        merit = (matched >= 0) * (0.5 + 0.5 * (own / candidates.lengths) ** 2 * own / SCORED_HITS)
        parts.append((features(encode(candidates.scored_hits())), merit))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
