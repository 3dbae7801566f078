"""What decides the module-map circuit, the layouts that follow from it, and a bound on its cycles."""

from dataclasses import dataclass

import numpy as np
from amaranth import Shape
from amaranth.lib import data

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import REACH, SLOPE, Connections
from trigforge.golden.tracking.polar import PHI
from trigforge.hdl_gen.arithmetic import signed_width
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.tracking.bucket_occupancy import CLEAR_ROW, WALK_CELL, WALK_ROW
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_sorter import sorting_bound
from trigforge.hdl_gen.tracking.polar import hit_layout

BUDGET = path_budget(300)
#: The cycles between the last word of one module's list and the first of the next.
LIST_GAP = 3
#: The sorter's grid has this many axes, and each takes a third of a module's number.
_AXES = 3
#: Covers the filling and emptying of every pipeline in an event.
_PIPELINES = 128
CUTS = {"slope": SLOPE.width, "reach": REACH.width}


@dataclass(frozen=True)
class ModuleMapPlan:
    """Room for `capacity` hits, and for a table of `modules` and `connections`. `lanes` pairs are tried a cycle."""

    capacity: int
    modules: int
    connections: int
    lanes: int

    @property
    def sorter(self) -> SorterSize:
        """A point is r, phi, z and the module, and a cell is a module."""
        return SorterSize(
            4, signed_width(PHI), self.capacity, self.lanes, _AXES, -(-self.modules.bit_length() // _AXES)
        )

    @property
    def module_bits(self) -> int:
        return _AXES * self.sorter.cell_bits

    @property
    def words(self) -> int:
        return self.modules + self.connections

    @property
    def hits(self) -> data.StructLayout:
        return hit_layout(module=self.module_bits)

    @property
    def word(self) -> data.StructLayout:
        """Each module has a `head`, followed by a word for each other `module` that it is connected with."""
        return data.StructLayout({"module": self.module_bits, **CUTS, "head": 1})

    @property
    def table(self) -> data.StructLayout:
        return data.StructLayout({**self.word.members, "last": 1})

    @property
    def listed(self) -> data.StructLayout:
        """Where a module's head is among the words, and how many follow it."""
        return data.StructLayout({"start": range(self.words + 1), "more": range(self.connections + 1)})

    @property
    def pairs(self) -> Shape:
        """Holds a number of pairs of hits."""
        return Shape.cast(range(self.capacity**2 // 2 + 2))

    @property
    def edges(self) -> data.StructLayout:
        """An output beat. Only an event's `last` beat has a `cut` or a `status`, and it has no lane in use."""
        ends, used = data.ArrayLayout(self.sorter.count, self.lanes), data.ArrayLayout(1, self.lanes)
        return data.StructLayout(
            {"source": ends, "target": ends, "cut": self.pairs, "used": used, "status": 1, "last": 1}
        )

    @property
    def clearing(self) -> int:
        """The most cycles that the sorter takes after one event to be ready for the next."""
        return CLEAR_ROW * self.sorter.rows

    def sweeps(self, table: Connections, module: Ints) -> int:
        """The cycles on which the lanes are loaded or try pairs."""
        first, second = table.occupancies(module)[table.pairs]
        return int((first + (first > 0)) @ -(-second // self.lanes))

    def bound(self, table: Connections, module: Ints) -> int:
        """The most cycles for an event, which is reached only if no stage ever works beside another."""
        cells, size = int(np.count_nonzero(np.bincount(module))), self.sorter
        words = np.count_nonzero(table.occupancies(module)[table.pairs[0]]) + (1 + LIST_GAP) * cells
        walk = WALK_CELL * cells + (WALK_ROW + 1) * min(cells, size.rows)
        return int(sorting_bound(size, len(module), cells) + walk + words + self.sweeps(table, module) + _PIPELINES)
