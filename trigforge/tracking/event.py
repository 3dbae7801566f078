"""The hits of one collision event, and what is known of the particles that made them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Rows = NDArray[np.int64]
PLACE_COLUMNS = ("volume_id", "layer_id", "module_id")


def pseudorapidity(transverse: Reals, longitudinal: Reals) -> Reals:
    """Large but finite along the beam, and 0 for a vector of zeros."""
    return np.arcsinh(longitudinal / np.maximum(transverse, 1e-30))


def rows_of(wanted: NDArray[Any], among: NDArray[Any]) -> Rows:
    """Where each of `wanted` stands in `among`, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    rows = order[np.minimum(np.searchsorted(among[order], wanted), len(among) - 1)]
    return np.where(among[rows] == wanted, rows, -1)


@dataclass(frozen=True, eq=False)
class Particles:
    """A row for each particle, as it was made. Momenta are in GeV and vertices in mm."""

    particle_id: NDArray[np.uint64]
    px: Reals
    py: Reals
    pz: Reals
    vx: Reals
    vy: Reals
    vz: Reals
    charge: Reals
    #: The PDG code, or 0 where the file has none.
    particle_type: NDArray[np.int64]
    #: Whether it came from the event generator, and not from the detector's material.
    primary: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.particle_id)

    @cached_property
    def pt(self) -> Reals:
        return np.hypot(self.px, self.py)

    @cached_property
    def phi(self) -> Reals:
        return np.arctan2(self.py, self.px)

    @cached_property
    def eta(self) -> Reals:
        return pseudorapidity(self.pt, self.pz)


@dataclass(frozen=True, eq=False)
class Truth:
    """Which particle made each hit. `particle_id` and `covered` have a row for each hit."""

    #: 0 for noise, and for a hit that is not covered.
    particle_id: NDArray[np.uint64]
    #: Whether the truth says anything of the hit.
    covered: NDArray[np.bool_]
    particles: Particles

    @cached_property
    def particle_row(self) -> Rows:
        """Each hit's row in `particles`. It is -1 for noise, and where the particle is not known or not listed."""
        return np.where(self.particle_id == 0, -1, rows_of(self.particle_id, self.particles.particle_id))


@dataclass(frozen=True, eq=False)
class Event:
    """A row for each hit, in the order of its file. Positions are in mm, with z along the beam."""

    hit_id: NDArray[np.int64]
    x: Reals
    y: Reals
    z: Reals
    volume_id: NDArray[np.int64] | None = None
    layer_id: NDArray[np.int64] | None = None
    module_id: NDArray[np.int64] | None = None
    truth: Truth | None = None

    def __len__(self) -> int:
        return len(self.hit_id)

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Those that it has, by their names in a hits file."""
        columns = {name: getattr(self, name) for name in ("hit_id", "x", "y", "z", *PLACE_COLUMNS)}
        return {name: column for name, column in columns.items() if column is not None}

    def take(self, rows: Rows) -> Event:
        """Those hits, without the truth."""
        return Event(**{name: column[rows] for name, column in self.columns.items()}, truth=None)

    @cached_property
    def r(self) -> Reals:
        return np.hypot(self.x, self.y)

    @cached_property
    def phi(self) -> Reals:
        """From -pi to pi."""
        return np.arctan2(self.y, self.x)

    @cached_property
    def eta(self) -> Reals:
        """As seen from the origin."""
        return pseudorapidity(self.r, self.z)
