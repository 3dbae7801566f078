"""Events for a hit search with any weights: hits are planted where its path finder will look."""

from typing import TYPE_CHECKING

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.hit_search import HitSearch, SeededEvent
from trigforge.golden.tracking.track_networks import CODE, END, ETA, PHI, REGION_BITS, SEED_HITS, wrapped
from trigforge.testbenches.tracking.track_networks import random_walks

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def _scatter(rng: np.random.Generator, count: int, reach: tuple[int, int]) -> Ints:
    """Offsets from a window's centre: anywhere inside, on its edges, just past them, and many equally far."""
    offsets = rng.integers(-40, 41, (count, 3))
    for axis, half in zip((PHI, ETA), reach, strict=True):
        sizes = np.where(
            rng.random(count) < 0.5, rng.integers(0, half + 1, count), rng.choice([0, 1, 1, half, half + 1], count)
        )
        offsets[:, axis] = sizes * rng.choice([-1, 1], count)
    return offsets


def planted(
    search: HitSearch, capacity: int, seeds: int, crowd: float, seed: int, *, at_pi: bool = False
) -> SeededEvent:
    """Each seed's road meets `crowd` hits a window on average. With `at_pi`, its first window is where phi wraps."""
    rng = np.random.default_rng(seed)
    recent, region = random_walks(seeds, SEED_HITS, 1500, seed), rng.integers(0, END, seeds)
    if at_pi:
        recent[..., PHI] = wrapped(recent[..., PHI] + CODE.lo - search.path_finder(recent, region).hit[:, None, PHI])
    hits, regions = [recent.reshape(-1, 3)], [region.repeat(SEED_HITS)]
    for _ in range(SEED_HITS, search.rules.layers):
        predicted = search.path_finder(recent, region)
        road = np.arange(seeds).repeat(rng.poisson(crowd, seeds))
        offsets, region = _scatter(rng, len(road), search.reach), predicted.region
        hits.append(wrapped(predicted.hit[road] + offsets))
        # Some lie in the right place but in another region.
        regions.append(region[road] ^ (rng.random(len(road)) < 0.1) << rng.integers(0, REGION_BITS, len(road)))
        size, newest = abs(offsets[:, [PHI, ETA]]), predicted.hit.copy()
        inside = np.flatnonzero((size <= search.reach).all(axis=1) & (regions[-1] == region[road]))
        farthest_first = inside[np.argsort(-size[inside].sum(axis=1))]
        newest[road[farthest_first]] = hits[-1][farthest_first]
        recent = np.concatenate([recent[:, 1:], newest[:, None]], axis=1)
    codes, region = np.concatenate(hits)[:capacity], np.concatenate(regions)[:capacity]
    order = rng.permutation(len(codes))
    rows = np.argsort(order)[: min(len(codes) // SEED_HITS, seeds) * SEED_HITS]
    return SeededEvent(codes[order], region[order], rows.reshape(-1, SEED_HITS))


def corner_events(search: HitSearch, capacity: int) -> dict[str, SeededEvent]:
    few = planted(search, capacity, 4, 1.5, 1)
    full = np.arange(min(capacity, 2000)) % len(few.hits)
    return {
        "no hits": planted(search, capacity, 0, 1, 0),
        "no seeds": SeededEvent(few.hits, few.region, few.seeds[:0]),
        "seeds and nothing to find": planted(search, capacity, 9, 0, 2),
        "windows across phi = pi": planted(search, capacity, 8, 2, 3, at_pi=True),
        "crowded windows": planted(search, capacity, 3, 12, 4),
        "one seed again and again": SeededEvent(few.hits, few.region, few.seeds[:1].repeat(150, axis=0)),
        "every hit many times": SeededEvent(few.hits[full], few.region[full], few.seeds),
    }


def event_strategy(search: HitSearch, capacity: int) -> SearchStrategy[SeededEvent]:
    from hypothesis import strategies as st

    sizes = st.integers(0, 30), st.sampled_from([1.5, 0.5, 3, 10]), st.integers(0, 1 << 30)
    return st.builds(planted, st.just(search), st.just(capacity), *sizes, at_pi=st.booleans())
