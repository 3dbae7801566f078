"""Graph construction from a table of connected modules, each connection with its own two cuts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.polar import RZ_STEPS, polar, wrapped
from trigforge.golden.tracking.radius import Edges
from trigforge.golden.tracking.spread import spread

#: One more number is left for hits on none of them.
MAX_MODULES = (1 << 15) - 1
#: A slope counts steps of phi for each step of r, with `SLOPE_BITS` fraction bits: about 0.003 mrad a millimetre.
SLOPE, SLOPE_BITS = Format.of_bits(11, signed=False), 8
#: A reach counts 2 to the power `REACH_BITS` steps of z: 4 mm.
REACH, REACH_BITS = Format.of_bits(10, signed=False), 5
#: Added to each difference in r. Hits in overlapping modules are so close that only their resolution matters.
SLACK = 4 * RZ_STEPS
#: An event of 130,000 hits has under 40 million candidates and a million edges.
MAX_CANDIDATES, MAX_EDGES = 1 << 30, 1 << 26
#: So many candidates at a time stay in a processor's cache.
_CHUNK = 1 << 16


def separations(one: Ints, other: Ints) -> tuple[Ints, Ints, Ints]:
    """For two 3 x N arrays of r, phi and z: the span in r, and what is held to a slope and to a reach times that.

    The second is the difference in phi. The third is z0 times the difference in r, where z0 is the place at which the
    line through the two hits meets the beam. None changes when the two are swapped, and each fits 32 bits.
    """
    (r, phi, z), (other_r, other_phi, other_z) = one, other
    return abs(other_r - r) + SLACK, np.abs(wrapped(other_phi - phi)) << SLOPE_BITS, abs(z * other_r - other_z * r)


@dataclass(frozen=True, eq=False)
class Connections:
    """2 x C `pairs` of module numbers below `modules`, by rising first module, and each pair's `slope` and `reach`.

    Two hits are joined if their modules are connected, their phis differ by at most the slope times their span, and
    their z0 times their difference in r is at most the reach times their span.
    """

    modules: int
    pairs: Ints
    slope: Ints
    reach: Ints

    def __post_init__(self) -> None:
        if not 1 <= self.modules <= MAX_MODULES:
            raise RefusedError(f"A table has 1 to {MAX_MODULES:,} modules, not {self.modules:,}.")
        if self.slope.ndim != 1 or (self.pairs.shape, self.reach.shape) != ((2, len(self.slope)), self.slope.shape):
            raise RefusedError("A table's pairs must be 2 x C, and its slope and reach must each have C values.")
        for name, room in (("pairs", Format(0, self.modules - 1)), ("slope", SLOPE), ("reach", REACH)):
            if len(self) and Format.covering(getattr(self, name)) not in room:
                raise RefusedError(f"A table's {name} must be from {room.lo} to {room.hi:,}.")
        if (np.diff(self.pairs[0]) < 0).any():
            raise RefusedError("A table's pairs must be in rising order of their first modules.")
        if (self.pairs[0] == self.pairs[1]).any() or not np.diff(np.sort(self._keys(self.pairs))).all():
            raise RefusedError("A table must hold each pair of modules once, and connect no module with itself.")

    def __len__(self) -> int:
        return len(self.slope)

    def _keys(self, pairs: Ints) -> Ints:
        return np.minimum(*pairs) * self.modules + np.maximum(*pairs)

    @cached_property
    def _by_key(self) -> tuple[Ints, Ints]:
        return np.unique(self._keys(self.pairs), return_index=True)

    def rows_of(self, pairs: Ints) -> Ints:
        """Where each of 2 x N connected pairs of modules, either way round, stands in the table."""
        keys, rows = self._by_key
        return rows[np.searchsorted(keys, self._keys(pairs))]

    def occupancies(self, module: Ints) -> Ints:
        """The hits on each module. A number past the last module counts for none."""
        return np.bincount(module, minlength=self.modules)[: self.modules]

    def __call__(self, codes: Ints, module: Ints) -> Edges:
        """For 3 x N `codes` of x, y and z. Its `cut` counts the candidates on connected modules that failed a cut."""
        counts, order = self.occupancies(module), np.argsort(module, kind="stable")
        sizes = counts[self.pairs].prod(axis=0)
        if (candidates := int(sizes.sum())) > MAX_CANDIDATES:
            raise RefusedError(
                f"The hits make {candidates:,} candidate pairs, and the limit is {MAX_CANDIDATES:,}. "
                f"The fullest module holds {counts.max():,} of them."
            )
        hits = np.stack([*polar(codes[0], codes[1]), codes[2]])[:, order].astype(np.int32)
        live, starts = np.flatnonzero(sizes), np.cumsum(counts) - counts
        # A row is one hit of a connection's first module, which meets all those of the second.
        connection, place = spread(counts[self.pairs[0, live]])
        connection = live[connection]
        own, others, lengths = (
            starts[self.pairs[0, connection]] + place,
            *(values[self.pairs[1, connection]] for values in (starts, counts)),
        )
        slopes, reaches = self.slope.astype(np.int32)[connection], self.reach.astype(np.int32)[connection] << REACH_BITS
        stops = np.searchsorted(np.cumsum(lengths), np.arange(0, candidates + _CHUNK, _CHUNK), side="right")
        parts, found = [np.empty(0, np.int64)], 0
        for start, stop in pairwise(stops):
            row, place = spread(lengths[start:stop])
            row += start
            first, second = own[row], others[row] + place
            span, bend, offset = separations(hits.take(first, axis=1), hits.take(second, axis=1))
            kept = (bend <= slopes[row] * span) & (offset <= reaches[row] * span)
            first, second = order[first[kept]], order[second[kept]]
            parts.append(np.minimum(first, second) * len(module) + np.maximum(first, second))
            if (found := found + len(first)) > MAX_EDGES:
                raise RefusedError(f"The hits make more edges than the limit of {MAX_EDGES:,}.")
        return Edges(len(module), np.sort(np.concatenate(parts)), cut=candidates - found)
