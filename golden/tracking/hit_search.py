"""The hit search: seeds grow into track candidates, a predicted hit and a window around it at a time."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.spread import spread
from trigforge.golden.tracking.track_networks import CODE, END, ETA, PHI, SEED_HITS, PathFinder, wrapped

#: The status of an event with more hits than fit.
OVER_CAPACITY = 1
#: The bits of a window's half-width in phi and in eta.
WINDOW_BITS = (8, 9)
#: The most hits that all the windows of one step may have to be compared with.
MAX_COMPARED = 40_000_000
_TURN = 1 << CODE.width


@dataclass(frozen=True)
class Rules:
    """How a road grows. A road is a candidate that has not ended."""

    #: The most hits of one window that a road forks to, nearest first.
    branches: int = 2
    #: After this many forks, a road takes only the nearest hit.
    forks: int = 3
    #: A road ends at this many empty windows, and at this many layers, with hit or miss.
    misses: int = 2
    layers: int = 13
    #: A road that ends with fewer hits is dropped.
    least_hits: int = 5

    def __post_init__(self) -> None:
        if min(self.branches, self.misses, self.forks + 1) < 1 or not SEED_HITS <= self.least_hits <= self.layers:
            raise ValueError(f"A road needs a branch, a miss and room for its least hits, 3 or more, unlike {self}")

    @property
    def leaves(self) -> int:
        """The most roads that one seed becomes."""
        return self.branches ** min(self.forks, self.layers - SEED_HITS)


@dataclass(frozen=True, eq=False)
class SeededEvent:
    """N x 3 codes of `hits`, the region of each, and S x 3 rows of them that are `seeds`, from the inside out."""

    hits: Ints
    region: Ints
    seeds: Ints


@dataclass(frozen=True, eq=False)
class Growth:
    #: The rows of each candidate's hits, from the inside out and then -1, in the order of `in_order`.
    candidates: Ints
    #: Each window that was opened: its centre, its region, and how many hits lay in it.
    centres: Ints
    regions: Ints
    inside: Ints
    #: How often each rule came into play.
    tally: dict[str, int]


def in_order(candidates: Ints) -> Ints:
    return candidates[np.lexsort(candidates.T[::-1])]


@dataclass(frozen=True)
class _Roads:
    rows: Ints
    #: The last three hits, with the predicted one for a miss, and the region of the last.
    recent: Ints
    region: Ints
    misses: Ints
    forks: Ints

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


class Windows:
    """Finds the hits of a region that lie within `reach` of a centre, in phi and in eta."""

    def __init__(self, event: SeededEvent, reach: tuple[int, int]) -> None:
        self.hits, self.reach = event.hits.astype(np.int32), reach
        # Each hit is listed a turn earlier and a turn later too, so that no window is cut in two.
        keys = np.concatenate([self._key(event.region, self.hits) + turn for turn in (-_TURN, 0, _TURN)])
        order = np.argsort(keys, kind="stable")
        self._keys, self._rows = keys[order], order % max(len(self.hits), 1)

    @staticmethod
    def _key(region: Ints, hits: Ints) -> Ints:
        return region.astype(np.int32) * 4 * _TURN + hits[:, PHI]

    def __call__(self, centres: Ints, region: Ints) -> tuple[Ints, Ints]:
        """A window and a hit's row for each hit inside one: by window, by |d phi| + |d eta|, and then by row."""
        key = self._key(region, centres)
        start = np.searchsorted(self._keys, key - self.reach[0])
        counts = np.searchsorted(self._keys, key + self.reach[0], side="right") - start
        if (compared := int(counts.sum())) > MAX_COMPARED:
            raise RefusedError(
                f"One step of the search would compare {compared:,} hits with their windows, and the limit is "
                f"{MAX_COMPARED:,}. Use fewer seeds or a narrower window, or remove repeated hits."
            )
        window, place = spread(counts)
        row = self._rows[start[window] + place]
        along = abs(self.hits[row, ETA] - centres[window, ETA])
        window, row, along = (values[along <= self.reach[1]] for values in (window, row, along))
        order = np.lexsort((row, along + abs(wrapped(self.hits[row, PHI] - centres[window, PHI])), window))
        return window[order], row[order]


@dataclass(frozen=True, eq=False)
class HitSearch:
    path_finder: PathFinder
    rules: Rules
    #: The half-widths of a window, in codes of phi and of eta. A hit on the edge is inside.
    reach: tuple[int, int]

    def __post_init__(self) -> None:
        if not all(0 <= half < 1 << bits for half, bits in zip(self.reach, WINDOW_BITS, strict=True)):
            raise ValueError(f"A window's half-widths have {WINDOW_BITS} bits, unlike {self.reach}")

    def __call__(self, event: SeededEvent) -> Growth:
        rules, windows, seeds = self.rules, Windows(event, self.reach), event.seeds
        rows, none = np.full((len(seeds), rules.layers), -1), np.zeros(len(seeds), int)
        rows[:, :SEED_HITS] = seeds
        roads = _Roads(rows, windows.hits[seeds], event.region[seeds[:, -1]], none, none)
        ended, opened = [], []
        tally = dict.fromkeys(("forks", "misses", "passed over", "left", "lost", "full", "short"), 0)
        for layer in range(SEED_HITS, rules.layers + 1):
            predicted = self.path_finder(roads.recent, roads.region)
            window, row = windows(predicted.hit, predicted.region)
            inside = np.bincount(window, minlength=len(roads.rows))
            opened.append((predicted.hit, predicted.region, inside))
            left, lost = predicted.region == END, (inside == 0) & (roads.misses == rules.misses - 1)
            ends = left | lost | (layer == rules.layers)
            ended.append(roads.rows[ends])

            ways = np.where(ends, 0, inside.clip(1, np.where(roads.forks < rules.forks, rules.branches, 1)))
            parent, rank = spread(ways)
            found = inside[parent] > 0
            taken = row[((np.cumsum(inside) - inside)[parent] + rank)[found]]
            old, newest = roads[parent], predicted.hit[parent]
            newest[found] = windows.hits[taken]
            old.rows[found, layer - old.misses[found]] = taken
            recent = np.concatenate([old.recent[:, 1:], newest[:, None]], axis=1)
            roads = _Roads(
                old.rows, recent, predicted.region[parent], old.misses + ~found, old.forks + (ways > 1)[parent]
            )

            cases = (ways > 1, ~found, ~ends & (inside > ways), left, lost & ~left, ends & ~left & ~lost)
            for name, case in zip(tally, cases, strict=False):
                tally[name] += int(np.count_nonzero(case))
        rows = np.concatenate(ended)
        long_enough = rows[:, rules.least_hits - 1] >= 0
        tally["short"] = int(np.count_nonzero(~long_enough))
        centres, regions, inside = map(np.concatenate, zip(*opened, strict=True))
        return Growth(in_order(rows[long_enough]), centres, regions, inside, tally)
