"""Draws the charged particles of proton collisions, from distributions fitted to one TrackML event."""

from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from trigforge.tracking.event import Particles, Reals

#: The charged particles of one collision with pT above `_MIN_PT` GeV and |eta| below `_MAX_ETA`.
PARTICLES_A_COLLISION = 49.3
_MIN_PT, _MAX_ETA = 0.1, 4.0
#: The beam spot's standard deviations in mm.
_BEAM_SPOT = (0.015, 0.015, 55.0)
#: pT is a beta prime variable of these shapes, times a scale in GeV that falls with eta squared.
_PT_SHAPES, _PT_SCALE, _PT_FALL = (3.22, 3.65), 0.499, 0.0107
#: PDG code of the positive particle: (share, mass in GeV).
SPECIES = {
    211: (0.841, 0.13957),
    321: (0.091, 0.49368),
    2212: (0.061, 0.93827),
    -11: (0.006, 0.000511),
    -13: (0.001, 0.10566),
}
#: Decay products: their share, the mean and deviation of log(radius / mm), and their kick from the parent in GeV.
_DECAY_SHARE, _DECAY_RADIUS, _DECAY_KICK = 0.087, (2.95, 1.35), 0.14
#: Decays stay inside this radius and half length, in mm.
_DECAY_VOLUME = (600.0, 2500.0)
#: What a nuclear interaction knocks out: the shape and scale of a gamma variable for pT, and the deviation of eta.
_KNOCK_ON_PT, _KNOCK_ON_ETA = (2.5, 0.08), 0.8


def primaries(pileup: int, rng: np.random.Generator) -> Particles:
    """The particles of `pileup` collisions. Their total is fixed, but collisions share it very unevenly."""
    count = round(PARTICLES_A_COLLISION * pileup)
    collision = np.sort(rng.choice(pileup, count, p=rng.dirichlet(np.full(pileup, 0.7))))
    vertex = rng.normal(0, _BEAM_SPOT, (pileup, 3))[collision]

    # About one in twenty falls below the least pT, so these are always enough.
    drawn = 2 * count + 100
    eta = rng.uniform(-_MAX_ETA, _MAX_ETA, drawn)
    pt = _PT_SCALE * (1 - _PT_FALL * eta**2) * rng.gamma(_PT_SHAPES[0], size=drawn)
    pt /= rng.gamma(_PT_SHAPES[1], size=drawn)
    kept = np.flatnonzero(pt > _MIN_PT)[:count]
    pt, eta, phi = pt[kept], eta[kept], rng.uniform(-np.pi, np.pi, count)

    parent_phi, parent_eta = rng.normal([phi, eta], _DECAY_KICK / pt)
    slope = np.sinh(parent_eta)
    radius = rng.lognormal(*_DECAY_RADIUS, count)
    radius *= (
        (rng.random(count) < _DECAY_SHARE) & (radius < _DECAY_VOLUME[0]) & (radius * abs(slope) < _DECAY_VOLUME[1])
    )
    vertex += (radius * [np.cos(parent_phi), np.sin(parent_phi), slope]).T

    sign = rng.choice([-1, 1], count)
    kind = sign * rng.choice(list(SPECIES), count, p=[share for share, _ in SPECIES.values()])
    # TrackML's identifier: the collision, then the particle's number in it, then zeros for a primary.
    number = np.arange(count) - np.searchsorted(collision, collision)
    ids = ((collision + 1) << 52 | (number + 1) << 36).astype(np.uint64)
    return _particles(ids, pt, eta, phi, vertex, sign, kind, primary=True)


def knock_ons(parent_id: NDArray[np.uint64], vertex: Reals, rng: np.random.Generator) -> Particles:
    """One slow pion or proton from each N x 3 `vertex`, where a hadron struck a nucleus."""
    count = len(parent_id)
    pt = rng.gamma(*_KNOCK_ON_PT, 10 * count + 100)
    kind = rng.choice([211, -211, 2212], count, p=[0.27, 0.27, 0.46])
    eta, phi = rng.normal(0, _KNOCK_ON_ETA, count), rng.uniform(-np.pi, np.pi, count)
    ids = parent_id | np.uint64(1 << 24)
    return _particles(ids, pt[pt > _MIN_PT][:count], eta, phi, vertex, np.sign(kind), kind, primary=False)


def masses(particles: Particles) -> Reals:
    by_code = {abs(code): mass for code, (_, mass) in SPECIES.items()}
    return np.array([by_code[code] for code in abs(particles.particle_type).tolist()])


def chosen(particles: Particles, flags: NDArray[np.bool_]) -> Particles:
    return Particles(**{field.name: getattr(particles, field.name)[flags] for field in fields(Particles)})


def joined(first: Particles, second: Particles) -> Particles:
    names = [field.name for field in fields(Particles)]
    return Particles(**{name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names})


def _particles(
    ids: NDArray[np.uint64],
    pt: Reals,
    eta: Reals,
    phi: Reals,
    vertex: Reals,
    charge: NDArray[np.int64],
    kind: NDArray[np.int64],
    *,
    primary: bool,
) -> Particles:
    px, py, pz = pt * [np.cos(phi), np.sin(phi), np.sinh(eta)]
    vx, vy, vz = vertex.T
    return Particles(ids, px, py, pz, vx, vy, vz, charge.astype(np.float64), kind, np.full(len(ids), primary))
