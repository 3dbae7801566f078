"""Overlapping regions in eta and phi, and the hits that each one's tracks could have made."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.polar import PHI, RZ_STEPS, TURN, R, Z, polar
from trigforge.golden.tracking.spread import spread

#: The slices share this much eta on either side of zero. The two at the ends also take all that lies beyond.
MAX_ETA = 4.1
#: A slope is z over r, with this many fraction bits.
SLOPE_BITS = 11
SLOPE = Format.of_bits(18, signed=True)
#: One entry of `sways` serves all radii that differ only in this many low bits.
SWAY_SHIFT = 6
#: A track's radius of curvature in mm, at 1 GeV in 1 T.
_BENDING = 1000 / 0.299792458


@dataclass(frozen=True)
class RegionGrid:
    """Region `sector * slices + slice` has the tracks of one sector in phi and one slice in eta.

    Between each slice and the next lie two lines in the r-z plane. The later slice takes the hits on or above
    `z = floor * r - z_margin`, and the earlier one those below `z = ceiling * r + z_margin`. A hit is in each sector
    that comes within `sways[r >> SWAY_SHIFT]` of its phi. So every hit is in at least one region.
    """

    floors: tuple[int, ...]
    ceilings: tuple[int, ...]
    z_margin: int
    sectors: int
    sways: tuple[int, ...]

    def __post_init__(self) -> None:
        slopes = np.array([self.floors, self.ceilings], np.int64)
        if (np.diff(slopes) < 0).any() or (slopes[0] > slopes[1]).any() or (abs(slopes) > SLOPE.hi).any():
            raise ValueError(f"Slopes must rise within {SLOPE}, each floor at or below its ceiling, unlike {slopes}")
        if self.sectors < 1 or not 0 <= self.z_margin <= Z.hi:
            raise ValueError(f"A grid needs a sector and a margin within {Z}, not {self.sectors} and {self.z_margin}")
        if len(self.sways) != R.hi + 1 >> SWAY_SHIFT or not 0 <= min(self.sways) <= max(self.sways) <= TURN // 2:
            raise ValueError("Each radius needs a sway of at most half a turn")

    @classmethod
    def for_tracks(
        cls,
        slices: int,
        sectors: int,
        *,
        min_pt: float,
        field: float,
        z_margin: float,
        d0_margin: float,
        eta_margin: float,
        phi_margin: float,
    ) -> Self:
        """For tracks above `min_pt` GeV in `field` T that pass within `z_margin` and `d0_margin` mm of the origin."""
        borders = np.linspace(-MAX_ETA, MAX_ETA, slices + 1)[1:-1]
        floors = np.floor(np.sinh(borders - eta_margin) * 2**SLOPE_BITS)
        ceilings = np.ceil(np.sinh(borders + eta_margin) * 2**SLOPE_BITS)
        radii = np.arange(0, R.hi + 2, 1 << SWAY_SHIFT) / RZ_STEPS
        bend = np.arcsin(np.minimum(radii[1:] * field / (2 * _BENDING * min_pt), 1))
        miss = np.arcsin(np.minimum(d0_margin / np.maximum(radii[:-1], 1e-9), 1))
        sways = np.minimum(np.ceil((bend + miss + phi_margin) / (2 * np.pi) * TURN), TURN // 2)
        low, high, sway = (tuple(values.astype(int).tolist()) for values in (floors, ceilings, sways))
        return cls(low, high, round(z_margin * RZ_STEPS), sectors, sway)

    @property
    def slices(self) -> int:
        return len(self.floors) + 1

    @property
    def regions(self) -> int:
        return self.slices * self.sectors

    def __call__(self, x: Ints, y: Ints, z: Ints) -> Blocks:
        r, phi = polar(x, y)

        def passed(slopes: tuple[int, ...], height: Ints) -> Ints:
            # A whole slope times r is at most the height just when it is at most their quotient, rounded down.
            quotient = np.where(
                r > 0, (height << SLOPE_BITS) // np.maximum(r, 1), np.where(height < 0, SLOPE.lo, SLOPE.hi)
            )
            return np.searchsorted(slopes, quotient, side="right")

        first, last = passed(self.ceilings, z - self.z_margin), passed(self.floors, z + self.z_margin)
        sway = np.array(self.sways)[r >> SWAY_SHIFT]
        low, high = ((phi + sign * sway) * self.sectors >> PHI.width for sign in (-1, 1))
        return Blocks(self, first, last - first + 1, low % self.sectors, np.minimum(high - low + 1, self.sectors))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each hit's regions: some `slices` from a first one up, in each of some `sectors` from a first one round."""

    grid: RegionGrid
    first_slice: Ints
    slices: Ints
    first_sector: Ints
    sectors: Ints

    def runs(self, longest: int) -> tuple[Ints, Ints, Ints]:
        """The hit, first region and length of each run of consecutive regions, by hit, then sector, then slice."""
        pieces = -(-self.slices // longest)
        node, place = spread(pieces * self.sectors)
        turn, piece = np.divmod(place, pieces[node])
        sector = (self.first_sector[node] + turn) % self.grid.sectors
        first = sector * self.grid.slices + self.first_slice[node] + piece * longest
        return node, first, np.minimum(self.slices[node] - piece * longest, longest)

    def memberships(self) -> tuple[Ints, Ints]:
        """The region and the hit of each membership."""
        node, region, _ = self.runs(1)
        return region, node
