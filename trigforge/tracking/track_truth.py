"""Matches tracks to the particles that made their hits, by acorn's rules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.tracking.edge_truth import TARGET_PT
from trigforge.tracking.event import Event, Rows

#: The fewest hits of a candidate, and of a target.
CANDIDATE_HITS, TARGET_HITS = 5, 3
TARGET_ETA, ELECTRON = 4.0, 11


@dataclass(frozen=True, eq=False)
class Matching:
    #: The number of each candidate that is judged, and the particle that gave over half its hits, or -1.
    tracks: Rows
    particle_row: Rows
    #: For each particle: whether it is a target, and how many candidates match it.
    target: NDArray[np.bool_]
    matches: Rows

    @property
    def found(self) -> NDArray[np.bool_]:
        return self.target & (self.matches > 0)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "targets": int(self.target.sum()),
            "found": int(self.found.sum()),
            "candidates": len(self.tracks),
            "fakes": int((self.particle_row < 0).sum()),
            "duplicates": int((self.matches[self.found] - 1).sum()),
        }


#: Each rate, as one count over another.
RATES = {
    "efficiency": ("found", "targets"),
    "fake_rate": ("fakes", "candidates"),
    "duplicate_rate": ("duplicates", "found"),
}


def rates(*counts: dict[str, int]) -> dict[str, float | None]:
    """Of all these events together. A rate of nothing is None."""
    total = {key: sum(each[key] for each in counts) for key in counts[0]}
    return {name: total[part] / total[whole] if total[whole] else None for name, (part, whole) in RATES.items()}


def match_tracks(event: Event, rows: Rows, track: Rows) -> Matching:
    """`rows` and `track` list the hits of each track.

    Where the truth covers only some hits, the others count towards a candidate's length and nothing else. A candidate
    is then judged only if it has as many covered hits as a target needs.
    """
    if event.truth is None:
        raise RefusedError("The event has no truth. Put its truth and particles files beside the hits file.")
    particles, makers = event.truth.particles, event.truth.particle_row
    tracks, index, lengths = np.unique(track, return_inverse=True, return_counts=True)
    covered = np.bincount(index, event.truth.covered[rows], len(tracks))
    known = makers[rows] >= 0
    pairs, given = np.unique(np.stack([index[known], makers[rows][known]]), axis=1, return_counts=True)
    majority = 2 * given > covered[pairs[0]]
    particle_row = np.full(len(tracks), -1)
    particle_row[pairs[0, majority]] = pairs[1, majority]
    judged = (lengths >= CANDIDATE_HITS) & (covered >= TARGET_HITS)
    tracks, particle_row = tracks[judged], particle_row[judged]

    target = particles.primary.astype(bool) & (particles.pt >= TARGET_PT) & (abs(particles.eta) <= TARGET_ETA)
    target &= abs(particles.particle_type) != ELECTRON
    target &= np.bincount(makers[makers >= 0], minlength=len(particles)) >= TARGET_HITS
    return Matching(tracks, particle_row, target, np.bincount(particle_row[particle_row >= 0], minlength=len(target)))
