"""A module map's file: the modules and where they lie, and their connections."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from trigforge.arrays import numbers, read_arrays
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import Connections
from trigforge.golden.tracking.polar import RZ_STEPS, TURN, polar, wrapped
from trigforge.kernel import Arrays
from trigforge.tracking.event import Reals, rows_of

SHIPPED = Path(__file__).parent / "data" / "module-map.npz"
FORMAT = 1
#: The arrays that say which module a hit is on, and the bits that each may take.
PLACES = {"volume_id": 12, "layer_id": 16, "module_id": 32}
#: In mm: how far outside a module its own hits may lie, and how far those that bear another number.
_OWN, _NEAR = 2.0, 25.0
#: The modules nearest to a place, by their centres, among which one covers it.
_NEIGHBOURS = 12


def place_keys(places: Ints) -> Ints:
    """One number for each column of 3 x N volumes, layers and modules."""
    keys = np.zeros(places.shape[1], np.int64)
    for values, (name, bits) in zip(places, PLACES.items(), strict=True):
        if ((values < 0) | (values >> bits > 0)).any():
            raise RefusedError(f"{name} must be from 0 to {(1 << bits) - 1:,}.")
        keys = keys << bits | values
    return keys


@dataclass(frozen=True, eq=False)
class ModuleTable:
    """Each module has a column of `places`, and the `centres` and `halves` of a box round it in r, phi and z."""

    places: Ints
    centres: Ints
    halves: Ints
    connections: Connections

    def __post_init__(self) -> None:
        if {part.shape for part in (self.places, self.centres, self.halves)} != {(3, self.connections.modules)}:
            raise RefusedError("A table's places, centres and halves must each be 3 x M.")
        if not np.diff(np.sort(place_keys(self.places))).all():
            raise RefusedError("A table must name each module once.")

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        def whole(name: str) -> Ints:
            if (values := numbers(arrays, name)).dtype.kind not in "iu":
                raise RefusedError(f"A table's {name} must hold integers, not {values.dtype}.")
            return values.astype(np.int64)

        if (version := whole("format").tolist()) != FORMAT:
            raise RefusedError(f"The table has format {version!s:.40}, and this version of trigforge reads {FORMAT}.")
        places = np.atleast_1d(whole("places"))
        connections = Connections(places.shape[-1], whole("pairs"), whole("slope"), whole("reach"))
        return cls(places, whole("centres"), whole("halves"), connections)

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.suffix.lower() != ".npz":
            raise RefusedError(f"{path} is no module map, which is an .npz file.")
        arrays = read_arrays(path, "pairs")
        try:
            return cls.of(arrays)
        except RefusedError as error:
            raise RefusedError(f"Cannot use {path} as a module map. {error}") from error

    @property
    def arrays(self) -> Arrays:
        links = {name: getattr(self.connections, name).astype(np.uint16) for name in ("pairs", "slope", "reach")}
        boxes = {name: getattr(self, name).astype(np.int32) for name in ("centres", "halves")}
        return {"format": np.array(FORMAT), "places": self.places, **boxes, **links}

    def among(self, modules: Ints, most: int) -> ModuleTable:
        """The part that has only these rising module numbers, and at `most` so many connections."""
        links = self.connections
        pairs = rows_of(links.pairs.ravel(), modules).reshape(2, -1)
        kept = np.flatnonzero((pairs >= 0).all(axis=0))[:most]
        part = Connections(len(modules), pairs[:, kept], links.slope[kept], links.reach[kept])
        return ModuleTable(self.places[:, modules], self.centres[:, modules], self.halves[:, modules], part)

    def locate(self, codes: Ints, places: Ints) -> tuple[Ints, int]:
        """The number of each hit's module, and for how many hits that is not the one named.

        TrackML and ACTS number the modules of a disk in different orders. So hits that name one module, and whose
        mean is not on it, go to the module of that layer where it is. If there is none, they get the number past the
        last module.
        """
        own_keys, nowhere = place_keys(self.places), self.connections.modules
        keys, group, sizes = np.unique(place_keys(places), return_inverse=True, return_counts=True)
        x, y, z = (np.bincount(group, row).astype(np.int64) // sizes for row in codes)
        means, named = np.stack([*polar(x, y), z]), rows_of(keys, own_keys)
        astray = (named < 0) | (self._outside(means, named)[0] > _OWN)
        if astray.any():
            layers = [values >> PLACES["module_id"] for values in (own_keys, keys[astray])]
            tree, wanted = cKDTree(_spots(self.centres, layers[0])), _spots(means[:, astray], layers[1])
            near = tree.query(wanted, list(range(1, min(_NEIGHBOURS, nowhere) + 1)))[1]
            outside, off_centre = self._outside(means[:, astray, None], near)
            outside[layers[0][near] != layers[1][:, None]] = np.inf
            best = np.arange(len(near)), (outside + off_centre / 1000).argmin(axis=1)
            named[astray] = np.where(outside[best] <= _NEAR, near[best], nowhere)
        moved = astray & (named < nowhere)
        return named[group], int(sizes[moved].sum())

    def _outside(self, spots: Ints, modules: Ints) -> tuple[Reals, Reals]:
        """The distances in mm from r, phi and z to each module's box, and to its centre."""
        offsets = spots - self.centres[:, modules]
        offsets[1] = wrapped(offsets[1])
        scales = np.ones(offsets.shape) / RZ_STEPS
        scales[1] *= spots[0] * 2 * np.pi / TURN
        beyond = np.maximum(abs(offsets) - self.halves[:, modules], 0)
        return np.linalg.norm(beyond * scales, axis=0), np.linalg.norm(offsets * scales, axis=0)


def _spots(centres: Ints, layers: Ints) -> Reals:
    """Points in space, with a fourth coordinate that keeps layers far apart."""
    r, phi, z = centres
    angle = phi * (2 * np.pi / TURN)
    return np.stack([r * np.cos(angle), r * np.sin(angle), z, layers * 1e6], axis=1)
