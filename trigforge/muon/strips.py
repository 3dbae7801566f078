"""A small simulation of parallel strip planes, with muons and three kinds of background.

It is a toy: the pitch, the planes and the angles are those of the ATLAS New Small Wheel, and the rest is our choice.
Positions are in strips, and strip k runs from k to k + 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from trigforge.golden.errors import RefusedError

Floats = NDArray[np.floating]
Whole = NDArray[np.integer]

PITCH_MM, PLANE_MM, GAS_MM = 3.2, 15.0, 5.0
#: The share of crossings that leave charge.
EFFICIENCY = 0.9
#: Charges are in units of the typical charge of a muon's hit.
NOISE, THRESHOLD, FULL_SCALE = 0.01, 0.04, 4.0
#: A strip's level is the square root of its share of the full scale, in this many steps.
LEVELS = 256
#: The standard deviation of the charge that one deposit induces, and how far it is followed, in strips.
SPREAD, REACH = 0.7, 3
#: A crossing leaves this many deposits along its way through the gas, and some also a delta ray at a distance.
DEPOSITS, DELTA_SHARE, DELTA_STRIPS = 3, 0.1, 1.0
#: Of all the events of one call.
MAX_STRIPS = 1 << 26


@dataclass(frozen=True)
class Conditions:
    strips: int
    planes: int
    #: The least and the greatest angle of a muon to the planes' normal, in degrees.
    angles: tuple[float, float]
    #: Mean numbers in 1,000 strips. Photons are counted in each plane, and the others cross several.
    muons: float
    photons: float
    protons: float
    showers: float

    @property
    def slopes(self) -> Floats:
        """The ends of `angles`, in strips a plane."""
        return _slope(np.array(self.angles))

    @property
    def depths(self) -> Floats:
        """Of each plane, counted from the middle."""
        return np.arange(self.planes) - (self.planes - 1) / 2


#: A whole sector, and a narrow road along a trigger's candidate, which is therefore much richer in tracks.
SECTOR = Conditions(3000, 16, (8.0, 28.0), muons=4, photons=15, protons=4, showers=2)
ROAD = Conditions(16, 8, (-6.0, 6.0), muons=40, photons=15, protons=20, showers=5)


@dataclass(frozen=True, eq=False)
class Events:
    """Arrays of events x planes x strips."""

    #: What is read out, from 0 to 1.
    levels: Floats
    #: From a strip's middle to a muon's hit, in the strip that was hit and the two beside it. Elsewhere NaN.
    offsets: Floats

    @cached_property
    def muon(self) -> NDArray[np.bool_]:
        return np.isfinite(self.offsets)


def charges(levels: Floats) -> Floats:
    return FULL_SCALE * np.square(levels)


def _slope(degrees: Floats) -> Floats:
    return np.tan(np.radians(degrees)) * PLANE_MM / PITCH_MM


class _Detector:
    """Collects charge. A row is one plane of one event, with a margin on either side for what falls outside."""

    def __init__(self, conditions: Conditions, events: int, rng: np.random.Generator) -> None:
        self.conditions, self.events, self.rng = conditions, events, rng
        self.charge = np.zeros((events * conditions.planes, conditions.strips + 4 * REACH), np.float32)

    def sources(self, density: float) -> tuple[Whole, Floats]:
        """The event and the position of each."""
        strips = self.conditions.strips
        count = self.rng.poisson(density * strips * self.events / 1000)
        return self.rng.integers(self.events, size=count), self.rng.uniform(0, strips, count)

    def deposit(self, rows: Whole, x: Floats, charge: Floats) -> None:
        seen = (x > -REACH) & (x < self.conditions.strips + REACH)
        edges = np.floor(x[seen]).astype(int)[:, None] + np.arange(-REACH, REACH + 2)
        shares = np.diff(ndtr((edges - x[seen, None]) / SPREAD)) * charge[seen, None]
        places = rows[seen, None] * self.charge.shape[1] + edges[:, :-1] + 2 * REACH
        np.add.at(self.charge.reshape(-1), places.ravel(), shares.astype(np.float32).ravel())

    def cross(
        self, event: Whole, x: Floats, slope: Floats, planes: tuple[Whole, Whole], scatter: float, ionisation: Floats
    ) -> tuple[Whole, Floats]:
        """Tracks that are at `x` in the first of their `planes` and stop before the second. Gives their hits.

        At each plane a track's slope changes by a normal amount of `scatter`.
        """
        rng, plane = self.rng, np.arange(self.conditions.planes)
        first, end = (ends[:, None] for ends in planes)
        slopes = slope[:, None] + (rng.normal(0, scatter, (len(x), len(plane))) * (plane > first)).cumsum(axis=1)
        path = x[:, None] + (slopes * (plane > first)).cumsum(axis=1)
        track, hit = np.nonzero((plane >= first) & (plane < end) & (rng.random(path.shape) < EFFICIENCY))
        rows, x, slopes = event[track] * len(plane) + hit, path[track, hit], slopes[track, hit]
        for depth in (np.arange(DEPOSITS) + 0.5) / DEPOSITS - 0.5:
            # A log-normal charge has a long upper tail, as Landau's has.
            charge = ionisation[track] * rng.lognormal(-0.1, 0.7, len(x)) / DEPOSITS
            self.deposit(rows, x + slopes * depth * GAS_MM / PLANE_MM, charge)
        ray = rng.random(len(x)) < DELTA_SHARE
        self.deposit(rows[ray], rng.laplace(x[ray], DELTA_STRIPS), rng.exponential(1.0, ray.sum()))
        return rows, x

    def muons(self) -> tuple[Whole, Floats]:
        """They cross every plane, nearly straight."""
        conditions, (event, middle) = self.conditions, self.sources(self.conditions.muons)
        slope, ones = _slope(self.rng.uniform(*conditions.angles, len(event))), np.ones_like(event)
        start = middle + slope * conditions.depths[0]
        return self.cross(event, start, slope, (0 * ones, conditions.planes * ones), 0.005, 1.0 * ones)

    def photons(self) -> None:
        """One hit each, of a charge from a fifth of a muon's to five times it."""
        event, x = self.sources(self.conditions.photons * self.conditions.planes)
        rows = event * self.conditions.planes + self.rng.integers(self.conditions.planes, size=len(x))
        self.deposit(rows, x, 5.0 ** self.rng.uniform(-1, 1, len(x)))

    def protons(self) -> None:
        """Slow ones, from about the muons' direction. They scatter, ionise more, and may stop."""
        rng, conditions, (event, middle) = self.rng, self.conditions, self.sources(self.conditions.protons)
        slope = _slope(rng.uniform(*conditions.angles, len(event)) + rng.normal(0, 5, len(event)))
        planes = np.zeros_like(event), rng.geometric(1 / 30, len(event))
        self.cross(event, middle + slope * conditions.depths[0], slope, planes, 0.05, rng.uniform(1.5, 3, len(event)))

    def showers(self) -> None:
        """A cone of about eight electrons from a point in the first half. Each ionises as a muon does."""
        rng, conditions, (event, x) = self.rng, self.conditions, self.sources(self.conditions.showers)
        axis, first = rng.uniform(*conditions.angles, len(x)), rng.integers(conditions.planes // 2, size=len(x))
        of = np.repeat(np.arange(len(x)), rng.poisson(8, len(x)))
        slope = _slope(rng.normal(axis[of], 12).clip(-70, 70))
        planes = first[of], first[of] + rng.geometric(1 / 10, len(of))
        self.cross(event[of], x[of], slope, planes, 0.15, np.ones(len(of)))

    def levels(self) -> Floats:
        charge = self.charge[:, 2 * REACH : -2 * REACH]
        charge = charge + NOISE * self.rng.standard_normal(charge.shape, np.float32)
        codes = np.rint(LEVELS * np.sqrt(np.where(charge > THRESHOLD, charge, 0) / FULL_SCALE))
        return np.minimum(codes, LEVELS - 1) / LEVELS


def simulate(conditions: Conditions, events: int, seed: int) -> Events:
    shape = events, conditions.planes, conditions.strips
    if min(shape) < 1 or np.prod(shape, dtype=object) > MAX_STRIPS:
        raise RefusedError(
            f"{events:,} events of {conditions.planes} x {conditions.strips:,} strips cannot be simulated at once: "
            f"there must be from 1 to {MAX_STRIPS:,} strips in all."
        )
    detector = _Detector(conditions, events, np.random.default_rng(seed))
    rows, x = detector.muons()
    detector.photons()
    detector.protons()
    detector.showers()

    offsets = np.full((events * conditions.planes, conditions.strips), np.nan, np.float32)
    # A hit's own strip is written last, so that it is not lost to a second muon's neighbour.
    for step in (-1, 1, 0):
        strip = np.floor(x).astype(int) + step
        inside = (strip >= 0) & (strip < conditions.strips)
        offsets[rows[inside], strip[inside]] = (x - strip - 0.5)[inside]
    return Events(detector.levels().reshape(shape), offsets.reshape(shape))
