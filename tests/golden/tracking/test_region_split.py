"""The regions against plain loops, and against helices."""

import numpy as np
import pytest

from trigforge.golden.tracking.polar import TURN, polar
from trigforge.golden.tracking.region_split import SLOPE_BITS, SWAY_SHIFT, RegionGrid
from trigforge.testbenches.tracking.polar import extremes, scattered

TRACKS = {"min_pt": 1, "field": 2, "z_margin": 150, "d0_margin": 1, "eta_margin": 0.02, "phi_margin": 0.01}


def plain(grid, codes):
    found = set()
    for node, (r, phi, z) in enumerate(zip(*polar(*codes[:2]), codes[2], strict=True)):
        sway = grid.sways[r >> SWAY_SHIFT]
        sectors = np.unique(np.arange(phi - sway, phi + sway + 1) % TURN * grid.sectors // TURN)
        for part in range(grid.slices):
            above = part == 0 or (z + grid.z_margin) * 2**SLOPE_BITS >= grid.floors[part - 1] * r
            below = part == grid.slices - 1 or (z - grid.z_margin) * 2**SLOPE_BITS < grid.ceilings[part] * r
            found |= {(sector * grid.slices + part, node) for sector in sectors if above and below}
    return found


@pytest.mark.parametrize(
    ("slices", "sectors", "changes"),
    [(41, 33, {}), (1, 1, {}), (8, 3, {"min_pt": 0.1, "phi_margin": 2}), (5, 16, {"z_margin": 0, "eta_margin": 0})],
)
def test_memberships_are_those_of_plain_loops(slices, sectors, changes):
    grid = RegionGrid.for_tracks(slices, sectors, **TRACKS | changes)
    codes = np.hstack([extremes(), scattered(np.random.default_rng(1), 150)])
    region, node = grid(*codes).memberships()
    wanted = plain(grid, codes)
    assert len(region) == len(wanted) and set(zip(region, node, strict=True)) == wanted
    assert set(node) == set(range(codes.shape[1]))


def holds_its_hits(grid, pt, z0):
    """For each of some helices, whether the region of its own eta and phi holds all its hits."""
    rng, count = np.random.default_rng(2), 400
    eta, phi, sign = rng.uniform(-4, 4, count), rng.uniform(0, 2 * np.pi, count), rng.choice([-1, 1], (2, count))
    r = np.minimum(1000, 2900 / abs(np.sinh(eta))) * np.geomspace(0.03, 1, 8)[:, None]
    diameter = 2 * pt * 1000 / (0.2998 * 2)
    bend = np.arcsin(r / diameter)
    x, y = r * np.cos(phi + sign[0] * bend), r * np.sin(phi + sign[0] * bend)
    z = sign[1] * z0 + diameter * bend * np.sinh(eta)
    region, node = grid(*np.rint([64 * x, 64 * y, 8 * z]).astype(int).reshape(3, -1)).memberships()
    own = (phi / (2 * np.pi) * 33).astype(int) * 41 + ((eta + 4.1) / 0.2).astype(int)
    return np.bincount(node[region == own[node % count]] % count, minlength=count) == len(r)


def test_a_track_within_the_margins_lies_whole_in_its_own_region_and_others_need_not():
    grid = RegionGrid.for_tracks(41, 33, **TRACKS)
    assert grid.regions == 1353 and holds_its_hits(grid, pt=1, z0=149).all()
    assert holds_its_hits(grid, pt=0.5, z0=0).mean() < 0.7 and holds_its_hits(grid, pt=5, z0=250).mean() < 0.7


@pytest.mark.parametrize(
    "changes", [{"floors": (5, 1), "ceilings": (6, 7)}, {"ceilings": (-9, 7)}, {"sectors": 0}, {"sways": (1,)}]
)
def test_bad_grids(changes):
    fields = {"floors": (1, 5), "ceilings": (2, 6), "z_margin": 3, "sectors": 2, "sways": (1,) * 512}
    RegionGrid(**fields)
    with pytest.raises(ValueError):
        RegionGrid(**fields | changes)
