"""The TrackML detector as the hit search sees it: regions, and positions as codes."""

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_networks import ANCHOR_SHIFTS, CODE, END, PHI, RADIUS, wrapped
from trigforge.tracking.event import Reals, pseudorapidity

#: The codes in one unit of log r, in one radian of phi and in one unit of eta.
UNITS = np.array([3200, -CODE.lo / np.pi, 3200])
#: The radius of code zero, in mm.
MIDDLE_RADIUS = 180.0
ENCODING = (
    f"a hit is three signed codes of {CODE.width} bits: {UNITS[0]:g} ln(r / {MIDDLE_RADIUS:g} mm), "
    f"{-CODE.lo} phi / pi and {UNITS[2]:g} eta, each rounded."
)
#: In mm, for pixels, short strips and long strips: each barrel layer's radius, and each pair of discs' |z|.
BARRELS = ((32, 72, 116, 172), (260, 360, 500, 660), (820, 1020))
_STRIP_DISCS = (1220, 1500, 1800, 2150, 2550, 2950)
DISCS = ((600, 700, 820, 960, 1100, 1300, 1500), _STRIP_DISCS, _STRIP_DISCS)
#: The radii that lie between the three systems, and the |z| between each one's barrel and its discs.
_SYSTEM_RADII, _BARREL_ENDS = (215, 730), (550, 1150, 1150)
#: Each region's radius or |z|. The barrel layers come first, from the inside out, and then the discs.
POSITIONS = np.concatenate([*BARRELS, *DISCS])
FIRST_DISC = sum(map(len, BARRELS))
assert len(POSITIONS) == END


def regions(positions: Reals) -> Ints:
    """The region that each x, y and z is nearest to, so that a file needs no layer numbers."""
    r, z = np.hypot(positions[..., 0], positions[..., 1]), abs(positions[..., 2])
    system = np.digitize(r, _SYSTEM_RADII)
    group = system + len(BARRELS) * (z > np.take(_BARREL_ENDS, system))
    found, first = np.zeros(r.shape, np.int8), 0
    for number, layers in enumerate((*BARRELS, *DISCS)):
        chosen, between = group == number, np.add(layers[1:], layers[:-1]) / 2
        found[chosen] = first + np.digitize((r if first < FIRST_DISC else z)[chosen], between)
        first += len(layers)
    return found


def encode(positions: Reals) -> Ints:
    """x, y and z in mm as codes. Radii outside 1.1 mm to 30 m, and |eta| above 5.12, are moved to those limits."""
    x, y, z = np.moveaxis(np.clip(positions, -1e100, 1e100, dtype=np.float64), -1, 0)
    r = np.maximum(np.hypot(x, y), 1e-30)
    codes = np.rint(np.stack([np.log(r / MIDDLE_RADIUS), np.arctan2(y, x), pseudorapidity(r, z)], axis=-1) * UNITS)
    codes[..., PHI] = wrapped(codes[..., PHI].astype(np.int32))
    return codes.clip(CODE.lo, CODE.hi).astype(CODE.dtype)


def decode(codes: Ints) -> Reals:
    log_r, phi, eta = np.moveaxis(codes / UNITS, -1, 0)
    return np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=-1) * (MIDDLE_RADIUS * np.exp(log_r))[..., None]


def places() -> Ints:
    """What the predictor is told of each region: the logarithm of its radius or of half its |z|, and which it is."""
    disc = np.arange(END) >= FIRST_DISC
    where = np.rint(np.log(POSITIONS / (1 + disc) / MIDDLE_RADIUS) * UNITS[RADIUS]).astype(int) >> ANCHOR_SHIFTS[RADIUS]
    return np.vstack([np.column_stack([where, 512 * disc]), [0, 0]]).astype(np.int16)
