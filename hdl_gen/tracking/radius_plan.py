"""What decides the radius circuit, its registers, and a bound on its cycles."""

from dataclasses import dataclass

from amaranth import Shape
from amaranth.lib import data

from trigforge.golden.tracking.buckets import Buckets, later_rows
from trigforge.golden.tracking.radius import RadiusSearch
from trigforge.hdl_gen.registers import Setting
from trigforge.hdl_gen.tracking.bucket_occupancy import WALK_ROW
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_sorter import sorting_bound

#: The radius after a reset, unless the circuit was built for less.
DEFAULT_RADIUS = 16
#: Covers the filling and emptying of every pipeline in an event.
_PIPELINES = 128


@dataclass(frozen=True)
class RadiusPlan:
    """Each cycle compares a `group` of points from one cell with a window of `sorter.banks` others."""

    sorter: SorterSize
    group: int = 4
    max_radius: int = 31

    def __post_init__(self) -> None:
        if self.group.bit_count() != 1 or not 1 <= self.group <= self.sorter.banks:
            raise ValueError(f"A group must be a power of two up to the {self.sorter.banks} banks, not {self.group}")
        if self.max_radius < 1:
            raise ValueError(f"The largest radius must be 1 or more, not {self.max_radius}")

    @property
    def lanes(self) -> int:
        return self.group * self.sorter.banks

    @property
    def reach_bits(self) -> int:
        return self.max_radius.bit_length()

    @property
    def pairs(self) -> Shape:
        """Holds a number of pairs of points."""
        return Shape.cast(range(self.sorter.capacity**2 // 2 + 2))

    @property
    def edges(self) -> data.StructLayout:
        """An output beat. Only an event's `last` beat has a `cut` or a `status`, and it has no lane in use."""
        ends = data.ArrayLayout(self.sorter.count, self.sorter.banks)
        used = data.ArrayLayout(1, self.sorter.banks)
        return data.StructLayout(
            {"source": ends, "target": ends, "cut": self.pairs, "used": used, "status": 1, "last": 1}
        )

    @property
    def registers(self) -> dict[str, Setting]:
        size = self.sorter
        settings = {
            "radius": Setting(self.reach_bits, min(DEFAULT_RADIUS, self.max_radius), "The whole part of the radius."),
            "excess": Setting(self.reach_bits + 1, about="Pairs with d^2 <= radius^2 + excess are joined."),
            "most_neighbours": Setting(size.count.width, about="The most pairs that a point keeps. 0 is no limit."),
        }
        for axis in range(size.axes):
            settings[f"dimension{axis}"] = Setting(
                size.axis["dimension"].width, axis % size.dimensions, f"The coordinate that axis {axis} sorts on."
            )
            settings[f"origin{axis}"] = Setting(
                size.axis["origin"].width, size.side // 2, f"The cell of axis {axis} in which coordinate 0 falls."
            )
        return settings

    def values(self, search: RadiusSearch) -> dict[str, int]:
        """What to write into the registers for `search`."""
        size, grid = self.sorter, search.grid
        if search.reach > self.max_radius or (len(grid.axes), grid.bits) != (size.axes, size.cell_bits):
            raise ValueError(f"{search} does not fit {self}")
        values = {
            "radius": search.reach,
            "excess": search.radius_squared - search.reach**2,
            "most_neighbours": min(search.most_neighbours or 0, size.capacity),
        }
        for number, axis in enumerate(grid.axes):
            values |= {f"dimension{number}": axis.dimension, f"origin{number}": axis.origin}
        return values

    def windows(self, buckets: Buckets) -> int:
        """The most cycles on which the lanes compare."""
        per_group = (-(-buckets.later_neighbours() // self.sorter.banks)).sum(axis=0)
        return int((-(-buckets.counts // self.group) * per_group).sum())

    def bound(self, buckets: Buckets, points: int, edges: int) -> int:
        """The most cycles for an event of `points`, which is reached only if no stage ever works beside another."""
        cells, windows = len(buckets.occupied), self.windows(buckets)
        asking = (len(later_rows(self.sorter.axes)) + 2) * cells + (WALK_ROW + 1) * min(cells, self.sorter.rows)
        sending = min(edges, self.group * windows)
        return sorting_bound(self.sorter, points, cells) + asking + windows + sending + _PIPELINES
