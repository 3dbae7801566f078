"""Radius clustering: the graph that joins every two points within a radius."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.buckets import Buckets, Grid
from trigforge.golden.tracking.radius_pairs import pairs_within

#: The bit of an event's status word that says it had more points than the circuit holds. It then has no edges.
OVER_CAPACITY = 1


@dataclass(frozen=True)
class Edges:
    """The edges of one event, as sorted keys `i * points + j` with i < j, and how many the neighbour limit cut."""

    points: int
    keys: Ints
    cut: int = 0
    status: int = 0

    @property
    def edge_index(self) -> Ints:
        ends = np.empty((2, len(self.keys)), np.int64)
        np.divmod(self.keys, max(self.points, 1), out=(ends[0], ends[1]))
        return ends


@dataclass(frozen=True)
class RadiusSearch:
    """Joins points with d^2 <= `radius_squared`.

    With `most_neighbours`, the points are put in order of cell number and then of arrival. Each keeps its edges to
    the first `most_neighbours` of its neighbours that come after it. Without a limit, the grid changes no edge.
    """

    radius_squared: int
    grid: Grid
    most_neighbours: int | None = None

    def __post_init__(self) -> None:
        if self.radius_squared < 0:
            raise ValueError(f"A squared radius must be 0 or more, not {self.radius_squared}")
        if any(axis.side != self.reach for axis in self.grid.axes):
            raise ValueError(f"A cell's side must be the whole part of the radius, {self.reach}, unlike {self.grid}")
        if self.most_neighbours is not None and self.most_neighbours < 1:
            raise ValueError(f"A limit on neighbours must be 1 or more, not {self.most_neighbours}")

    @property
    def reach(self) -> int:
        """The most that two joined points differ by in any one dimension."""
        return isqrt(self.radius_squared)

    def __call__(self, points: Ints) -> Edges:
        edges = Edges(len(points), pairs_within(points, self.radius_squared))
        if self.most_neighbours is None:
            return edges
        places = np.argsort(Buckets(self.grid, points).order)[edges.edge_index]
        places.sort(axis=0)
        order = np.argsort(places[0] * len(points) + places[1])
        owners = places[0, order]
        kept = order[np.arange(len(order)) - np.searchsorted(owners, owners) < self.most_neighbours]
        return Edges(len(points), np.sort(edges.keys[kept]), cut=len(order) - len(kept))
