"""Seeds, as the host makes them: from the inner pixel layers with no truth, or from the truth."""

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.spread import spread
from trigforge.golden.tracking.track_networks import SEED_HITS
from trigforge.hit_search.detector import DISCS, FIRST_DISC, POSITIONS, regions
from trigforge.tracking.event import Event, Reals, pseudorapidity
from trigforge.tracking.track_truth import match_tracks

#: The regions that a straight track from the beam spot can cross first, and the barrel without its first layer.
_DISC = FIRST_DISC
TRIPLES = (
    *((0, 1, 2), (1, 2, 3), (0, 1, _DISC), (0, _DISC, _DISC + 1)),
    *((disc, disc + 1, disc + 2) for disc in range(_DISC, _DISC + len(DISCS[0]) - 2)),
)
#: The most that phi changes in a mm of radius: that of 0.9 GeV in 2 T.
_BEND = 0.3e-3 / 0.9
#: The radius in mm within which a track may pass through the middle of a pixel disc.
_DISC_HOLE = 33.0
#: How far along the beam a track may start, in mm.
_BEAM_LENGTH = 200.0
#: How far the third hit may be from where the first two point, across the beam and along it. Each is an angle, for
#: scattering on the way from the second hit, and a length in mm, for the resolution.
_ACROSS, _ALONG = (0.006, 0.12), (0.006, 0.08)
#: The search for that hit looks this far in phi and in eta.
_REACH = np.array([0.007, 0.02])
MAX_PAIRS = 30_000_000


def positions_of(event: Event) -> Reals:
    return np.column_stack([event.x, event.y, event.z])


def own_seeds(positions: Reals) -> Ints:
    """S x 3 rows of hits that lie on a helix from the beam line with a pT of 0.9 GeV or more."""
    region = regions(positions)
    x, y, z = positions.T
    polar = np.stack([np.hypot(x, y), np.arctan2(y, x), z])
    # A track that has crossed an earlier disc is seeded there.
    disc = region > FIRST_DISC
    first = ~disc | (polar[0] * POSITIONS[region - 1] / POSITIONS[region] < _DISC_HOLE)
    found = []
    for triple in TRIPLES:
        inner, middle, outer = (np.flatnonzero(region == each) for each in triple)
        found.append(_triplets(polar, [inner[first[inner]], middle, outer], triple[-1]))
    return np.concatenate(found)


def _turned(phi: Reals) -> Reals:
    return (phi + np.pi) % (2 * np.pi) - np.pi


def _check_pairs(count: int) -> None:
    if count > MAX_PAIRS:
        raise RefusedError(f"Seeding would try {count:,} pairs of hits in two layers, and the limit is {MAX_PAIRS:,}.")


def _doublets(polar: Reals, inner: Ints, middle: Ints) -> Ints:
    r, phi, z = polar
    inner = inner[np.argsort(phi[inner], kind="stable")]
    ring = np.concatenate([phi[inner] + turn for turn in (-2 * np.pi, 0, 2 * np.pi)])
    # Between discs a track gains far less radius than the inner one spans.
    least = np.maximum(r[inner].min(), r[middle] * (abs(z[inner]).min() - _BEAM_LENGTH) / (abs(z[middle]) + 1))
    reach = (_BEND * (r[middle] - least)).clip(0, 1) + 0.001
    start = np.searchsorted(ring, phi[middle] - reach)
    counts = np.searchsorted(ring, phi[middle] + reach) - start
    _check_pairs(int(counts.sum()))
    owner, place = spread(counts)
    a, b = inner[(start[owner] + place) % len(inner)], middle[owner]
    rise = r[b] - r[a]
    from_the_beam = abs(z[a] * rise - r[a] * (z[b] - z[a])) < _BEAM_LENGTH * rise
    return np.stack([a, b])[:, from_the_beam & (abs(_turned(phi[b] - phi[a])) < _BEND * rise + 0.001)]


def _triplets(polar: Reals, layers: list[Ints], last: int) -> Ints:
    from scipy.spatial import KDTree

    inner, middle, outer = layers
    if not all(map(len, layers)):
        return np.empty((0, SEED_HITS), np.int64)
    (r, phi, z), (a, b) = polar, _doublets(polar, inner, middle)
    bend, slope = _turned(phi[b] - phi[a]) / (r[b] - r[a]), (z[b] - z[a]) / (r[b] - r[a])
    rise = (POSITIONS[last] - abs(z[b])) / abs(slope).clip(0.1) if last >= FIRST_DISC else POSITIONS[last] - r[b]

    def tree(phi: Reals, r: Reals, z: Reals) -> KDTree:
        box = np.array([2 * np.pi, 400]) / _REACH
        return KDTree(np.column_stack([phi + 4 * np.pi, pseudorapidity(r, z) + 200]) / _REACH % box, boxsize=box)

    aimed, there = tree(phi[b] + bend * rise, r[b] + rise, z[b] + slope * rise), tree(phi[outer], r[outer], z[outer])
    _check_pairs(int(aimed.count_neighbors(there, 1, p=np.inf)))
    near = np.sort(aimed.sparse_distance_matrix(there, 1, p=np.inf, output_type="ndarray"), order=("i", "j"))
    a, b, bend, slope, c = a[near["i"]], b[near["i"]], bend[near["i"]], slope[near["i"]], outer[near["j"]]
    rise, stretch = r[c] - r[b], np.hypot(1, slope)
    across, along = r[c] * _turned(phi[c] - phi[b] - bend * rise), (z[c] - z[b] - slope * rise) / stretch
    aligned = (abs(across) < _ACROSS[0] * rise + _ACROSS[1]) & (abs(along) < _ALONG[0] * rise + _ALONG[1])
    return np.column_stack([a, b, c])[aligned]


def true_roads(positions: Reals, particle: Ints, order: Reals | None = None) -> Ints:
    """For each particle that is not -1, a row of its hits from the inside out, one a region, and then -1.

    Of its hits in one region, that with the least `order` is taken: by default the one nearest to the origin.
    """
    rows = np.flatnonzero(particle >= 0)
    distance, region = np.linalg.norm(positions, axis=1), regions(positions)
    rows = rows[np.argsort((distance if order is None else order)[rows], kind="stable")]
    rows = rows[np.unique(particle[rows] * len(POSITIONS) + region[rows], return_index=True)[1]]
    rows = rows[np.lexsort((distance[rows], particle[rows]))]
    _, first, road = np.unique(particle[rows], return_index=True, return_inverse=True)
    place = np.arange(len(rows)) - first[road]
    roads = np.full((len(first), max(int(place.max(initial=0)) + 1, SEED_HITS)), -1)
    roads[road, place] = rows
    return roads


def target_seeds(event: Event) -> Ints:
    """Each target's hits in the first three regions that it crosses, if it crosses three."""
    target = match_tracks(event, *np.empty((2, 0), np.int64)).target
    assert event.truth
    particle = event.truth.particle_row
    seeds = true_roads(positions_of(event), np.where(np.append(target, False)[particle], particle, -1))[:, :SEED_HITS]
    return seeds[seeds[:, -1] >= 0]
