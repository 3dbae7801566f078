"""Chooses the connections and their cuts.

A detector is nearly the same all the way round the beam. So the true edges between two rings are pooled into one class,
which gets one slope and one reach, and any two modules of those rings are connected if that slope can join them. A few
hundred thousand particles then do what would take tens of millions, module by module.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from training.module_map.survey import Survey
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.module_map import REACH, REACH_BITS, SLOPE, SLOPE_BITS, Connections, separations
from trigforge.golden.tracking.polar import TURN, wrapped
from trigforge.golden.tracking.spread import spread
from trigforge.tracking.event import Reals, rows_of
from trigforge.tracking.module_map_table import ModuleTable

#: Costs are those of an event of this many hits, in edges. A cycle of a circuit with so many lanes costs a part of one.
_EVENT_HITS, _LANES, _CYCLE = 130_000, 16, 0.15
#: The random pairs of hits that show how many false edges a class's cuts let through.
_SAMPLES = 400
#: A class's true edges are blurred by this many levels, and joined by this many that are spread as all edges are.
_BLUR, _PRIOR = 0.7, 4.0
#: What was seen once is less likely to be seen again than its count says.
_DISCOUNT = 0.4
#: Each class takes some 40 kB while it is weighed.
_MAX_CLASSES = 60_000


def _levels(room: Format, lowest: int) -> Ints:
    return np.unique(np.rint(np.geomspace(lowest, room.hi, 44)).astype(np.int64))


_SLOPES, _REACHES = _levels(SLOPE, 24), _levels(REACH, 8)


@dataclass(frozen=True)
class Learnt:
    table: ModuleTable
    rings: int
    classes: int
    #: The share of the held-out true edges that the table keeps.
    efficiency: float


def _needs(found: Survey, pairs: Ints) -> tuple[Ints, Ints, Ints]:
    """The span of each pair of hits, and the lowest level of slope and of reach that keeps it."""
    span, bend, offset = separations(*(found.hits[:, ends].astype(np.int64) for ends in pairs))
    return span, np.searchsorted(_SLOPES, -(-bend // span)), np.searchsorted(_REACHES << REACH_BITS, -(-offset // span))


def _gaps(found: Survey, modules: Ints) -> Ints:
    """How far apart in phi the edges of two modules are."""
    first, second = found.centres[1, modules]
    return abs(wrapped(first - second)) - found.halves[1, modules].sum(axis=0)


def _kept(counts: Reals) -> Reals:
    """From each class's true edges by the levels that they need, how many new ones each two levels would keep."""
    sizes = counts.sum(axis=(1, 2), keepdims=True)
    counts = gaussian_filter(counts, (0, _BLUR, _BLUR)) + _PRIOR * counts.sum(axis=0) / sizes.sum()
    counts *= (sizes - _DISCOUNT) / (sizes + _PRIOR)
    return counts[:, :-1, :-1].cumsum(axis=1).cumsum(axis=2)


def _costs(found: Survey, rings: Ints, spans: Reals, rng: np.random.Generator) -> Reals:
    """What each class would cost at each two levels, if hits were spread evenly in phi."""
    ring_of_hit = found.ring[found.module].astype(np.int16)
    hits, modules = np.bincount(ring_of_hit), np.bincount(found.ring)
    drawn = (np.cumsum(hits) - hits)[rings, None] + rng.integers(hits[rings, None], size=(*rings.shape, _SAMPLES))
    span, _, reach = _needs(found, np.argsort(ring_of_hit, kind="stable")[drawn].reshape(2, -1))
    passing = np.zeros((rings.shape[1], len(_REACHES) + 1))
    np.add.at(passing, (np.arange(len(span)) // _SAMPLES, reach), span / _SAMPLES)
    # Where no sample passes, a wider cut must still cost more.
    passing = (passing + spans[:, None] / _SAMPLES / len(_REACHES))[:, :-1].cumsum(axis=1)

    share = 2 * _SLOPES / (TURN << SLOPE_BITS)
    hits, twice = hits * _EVENT_HITS / hits.sum(), 1 + (rings[0] == rings[1])
    edges = (hits[rings].prod(axis=0) / twice)[:, None, None] * share[:, None] * passing[:, None]
    widths = (np.bincount(found.ring, found.halves[1]) / modules)[rings].sum(axis=0) * 2 / TURN
    connections = (modules[rings].prod(axis=0) / twice)[:, None] * (widths[:, None] + share * spans[:, None])
    fewer, more = np.sort((hits / modules)[rings], axis=0)
    cycles = connections * ((1 + fewer) * np.maximum(more / _LANES + 0.5, 1))[:, None]
    return (edges + _CYCLE * cycles[..., None]).astype(np.float32)


def learn(found: Survey, efficiency: float, rng: np.random.Generator) -> Learnt:
    """The cheapest table that keeps `efficiency` of the held-out true edges."""
    count, modules = found.ring.max() + 1, found.module[found.edges]
    low, high = np.sort(found.ring[modules], axis=0)
    learning = ~found.held_out & (modules[0] != modules[1])
    keys = np.unique((low * count + high)[learning])
    if not 0 < len(keys) <= _MAX_CLASSES:
        raise RefusedError(f"The true edges join {len(keys):,} pairs of rings, and 1 to {_MAX_CLASSES:,} are needed.")
    rings, kind = np.stack(np.divmod(keys, count)), rows_of(low * count + high, keys)
    span, slope, reach = _needs(found, found.edges)
    counts = np.zeros((len(keys), len(_SLOPES) + 1, len(_REACHES) + 1), np.float32)
    np.add.at(counts, (kind[learning], slope[learning], reach[learning]), np.float32(1))
    spans = np.bincount(kind[learning], span[learning]) / np.bincount(kind[learning])
    kept, costs = _kept(counts), _costs(found, rings, spans, rng)

    def choose(price: float) -> tuple[Ints, Ints, Reals]:
        """Each class's two levels when an edge costs so many true ones, and the widest gap that it connects."""
        gains = (kept - np.float32(price) * costs).reshape(len(keys), -1)
        slopes, reaches = np.divmod(gains.argmax(axis=1), len(_REACHES))
        return slopes, reaches, np.where(gains.max(axis=1) > 0, _SLOPES[slopes] * spans / 2**SLOPE_BITS, -np.inf)

    tried = found.held_out & (kind >= 0) & (modules[0] != modules[1])
    kind, slope, reach, gap = kind[tried], slope[tried], reach[tried], _gaps(found, modules[:, tried])

    def keeps(price: float) -> float:
        slopes, reaches, gaps = choose(price)
        return ((slope <= slopes[kind]) & (reach <= reaches[kind]) & (gap <= gaps[kind])).sum() / found.held_out.sum()

    cheap, dear = learning.sum() * 1e-11, learning.sum() * 1e-3
    if (most := keeps(cheap)) < efficiency:
        raise RefusedError(
            f"The widest table keeps {most:.2%} of the held-out true edges, not {efficiency:.2%}. "
            "Learn from more events, or ask for less."
        )
    for _ in range(12):
        middle = (cheap * dear) ** 0.5
        cheap, dear = (middle, dear) if keeps(middle) >= efficiency else (cheap, middle)
    slopes, reaches, gaps = choose(cheap)
    pairs, kinds = _connect(found, rings, gaps)
    connections = Connections(len(found.ring), pairs, _SLOPES[slopes[kinds]], _REACHES[reaches[kinds]])
    table = ModuleTable(found.places, found.centres, found.halves, connections)
    return Learnt(table, int(count), int(np.isfinite(gaps).sum()), float(keeps(cheap)))


def _connect(found: Survey, rings: Ints, gaps: Reals) -> tuple[Ints, Ints]:
    """The pairs of modules within their class's gap, in a table's order, and their classes."""
    sizes, members = np.bincount(found.ring), np.argsort(found.ring, kind="stable")
    # The circuit holds the second module's hits in its lanes, so that should be the fuller one.
    fullness = np.bincount(found.ring, np.bincount(found.module)) / sizes
    rings = np.where(fullness[rings[0]] <= fullness[rings[1]], rings, rings[::-1])
    parts = []
    for some in np.array_split(np.flatnonzero(np.isfinite(gaps)), 64):
        kind, place = spread(sizes[rings[:, some]].prod(axis=0))
        kind = some[kind]
        pairs = members[(np.cumsum(sizes) - sizes)[rings[:, kind]] + np.divmod(place, sizes[rings[1, kind]])]
        kept = (_gaps(found, pairs) <= gaps[kind]) & ((rings[0, kind] != rings[1, kind]) | (pairs[0] < pairs[1]))
        parts.append(np.vstack([pairs, kind])[:, kept])
    rows = np.concatenate(parts, axis=1)
    rows = rows[:, np.lexsort(rows[1::-1])]
    return rows[:2], rows[2]
