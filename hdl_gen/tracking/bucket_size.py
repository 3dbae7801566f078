"""The build-time size of a bucket sorter, and the layouts that follow from it."""

from dataclasses import dataclass

from amaranth import Shape, signed
from amaranth.lib import data

from trigforge.golden.tracking.buckets import SCALE_BITS


@dataclass(frozen=True)
class SorterSize:
    """`capacity` points of `dimensions` signed coordinates of `width` bits, read back `banks` at a time.

    The grid has `axes` sorting dimensions of `2**cell_bits` cells each.
    """

    dimensions: int
    width: int
    capacity: int
    banks: int = 8
    axes: int = 3
    cell_bits: int = 6

    def __post_init__(self) -> None:
        if min(self.dimensions, self.capacity, self.cell_bits) < 1 or min(self.width, self.axes) < 2:
            raise ValueError(f"A sorter needs a dimension, a place, two bits, two axes and two cells, unlike {self}")
        if self.banks < 2 or self.banks.bit_count() != 1:
            raise ValueError(f"A sorter's banks must be a power of two from 2 up, not {self.banks}")

    @property
    def side(self) -> int:
        return 1 << self.cell_bits

    @property
    def rows(self) -> int:
        return self.side ** (self.axes - 1)

    @property
    def bank_bits(self) -> int:
        return self.banks.bit_length() - 1

    @property
    def count(self) -> Shape:
        """Holds a number of points, a point's index, or a position in the sorted order."""
        return Shape.cast(range(max(self.capacity, self.banks) + 1))

    @property
    def point(self) -> data.ArrayLayout:
        return data.ArrayLayout(signed(self.width), self.dimensions)

    @property
    def hits(self) -> data.StructLayout:
        """An input beat. An empty event is one beat that is not `used`."""
        return data.StructLayout({"point": self.point, "used": 1, "last": 1})

    @property
    def stored(self) -> data.StructLayout:
        """A point, and its index in the order of arrival."""
        return data.StructLayout({"point": self.point, "index": self.count})

    @property
    def axis(self) -> data.StructLayout:
        """The run-time settings of one axis. `scale` is the reciprocal of a cell's side."""
        dimension = range(max(self.dimensions, 2))
        return data.StructLayout({"dimension": dimension, "scale": SCALE_BITS + 1, "origin": self.cell_bits + 1})

    @property
    def cell(self) -> data.StructLayout:
        """As an integer, this is the cell's number."""
        return data.StructLayout({"column": self.cell_bits, "row": range(self.rows)})

    @property
    def query(self) -> data.StructLayout:
        """The columns `low` to `high` of a row. There are none if `low` is above `high`."""
        return data.StructLayout({"row": range(self.rows), "low": self.cell_bits, "high": self.cell_bits})

    @property
    def span(self) -> data.StructLayout:
        """`count` positions from `start`. Both are zero if there are none."""
        return data.StructLayout({"start": self.count, "count": self.count})
