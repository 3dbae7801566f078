"""The build-time size of a hit search, and the layouts, bounds and estimates that follow from it."""

from dataclasses import dataclass

import numpy as np
from amaranth.lib import data

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.buckets import Axis, Buckets, Grid
from trigforge.golden.tracking.hit_search import WINDOW_BITS, Growth, Rules, SeededEvent
from trigforge.golden.tracking.track_networks import CODE, ETA, PHI, REGION_BITS, SEED_HITS, wrapped
from trigforge.hdl_gen.registers import Setting
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.bucket_sorter import sorting_bound
from trigforge.hdl_gen.tracking.track_networks import HIT, RECENT, TARGET, PathFinderPlan

#: With more, a window could reach over three cells of phi.
MAX_CELL_BITS = CODE.width - WINDOW_BITS[0] - 1
#: The most roads that the queue may have to hold.
MAX_QUEUE = 1 << 15
#: The sorter holds a hit's region as a fourth coordinate.
REGION_DIMENSION = 3
#: The most cycles that a road needs to go round once, outside the path finder and with nothing in its way.
ROUND_TRIP = 64


@dataclass(frozen=True, eq=False)
class HitSearchPlan:
    path_finder: PathFinderPlan
    rules: Rules
    capacity: int
    #: The hits that are compared with a window in one cycle.
    lanes: int
    cell_bits: int
    #: A seed is taken while fewer roads than this are in flight.
    batch: int

    def __post_init__(self) -> None:
        if not (1 <= self.cell_bits <= MAX_CELL_BITS and 1 <= self.queue <= MAX_QUEUE):
            raise ValueError(f"A search has up to {MAX_CELL_BITS} cell bits and {MAX_QUEUE} roads in its queue")

    @property
    def queue(self) -> int:
        """Room for every road that a batch of seeds can become, so that it never overflows."""
        return self.batch * self.rules.leaves

    @property
    def sorter(self) -> SorterSize:
        return SorterSize(REGION_DIMENSION + 1, CODE.width, self.capacity, self.lanes, 3, self.cell_bits)

    @property
    def region_shift(self) -> int:
        """Regions share cells if there are too few for one each."""
        return max(REGION_BITS - self.cell_bits, 0)

    @property
    def grid(self) -> Grid:
        """A row is a region and a cell of phi. The cells span all the codes, so nothing is folded."""
        side, middle = 1 << CODE.width - self.cell_bits, 1 << self.cell_bits - 1
        axes = Axis(REGION_DIMENSION, 1 << self.region_shift), Axis(PHI, side, middle), Axis(ETA, side, middle)
        return Grid(axes, self.cell_bits)

    @property
    def registers(self) -> dict[str, Setting]:
        names = zip(("phi", "eta"), WINDOW_BITS, strict=True)
        return {f"{name}_reach": Setting(bits, about=f"Half a window in {name}, in codes") for name, bits in names}

    @property
    def seed(self) -> data.StructLayout:
        """An input beat. An event with no seed has one beat that is not `used`."""
        rows = data.ArrayLayout(self.sorter.count, SEED_HITS)
        return data.StructLayout({**RECENT.members, "rows": rows, "used": 1, "last": 1})

    @property
    def match(self) -> data.StructLayout:
        """A hit in a window. Of two, the nearer has the lower `distance`, or else the lower `row`."""
        return data.StructLayout({"row": self.sorter.count, "distance": max(WINDOW_BITS) + 1, "hit": HIT})

    @property
    def findings(self) -> data.StructLayout:
        """A window, and its nearest hits. Bit k of `present` says whether it has more than k."""
        nearest = data.ArrayLayout(self.match, self.rules.branches)
        return data.StructLayout({"target": TARGET, "nearest": nearest, "present": self.rules.branches})

    @property
    def road(self) -> data.StructLayout:
        """All of a road but the oldest of its `RECENT` hits. Its `rows` are those of a `candidate`."""
        rules = self.rules
        counts = {"count": rules.layers, "layers": rules.layers, "misses": rules.misses, "forks": rules.forks}
        sized = {name: most.bit_length() or 1 for name, most in counts.items()}
        return data.StructLayout({"hits": data.ArrayLayout(HIT, SEED_HITS - 1), "rows": self._rows, **sized})

    @property
    def candidate(self) -> data.StructLayout:
        """An output beat: `count` rows of hits from the outside in, and then zeros. The last beat holds none."""
        return data.StructLayout({"rows": self._rows, "count": self.rules.layers.bit_length(), "status": 1, "last": 1})

    @property
    def _rows(self) -> data.ArrayLayout:
        return data.ArrayLayout(self.sorter.count, self.rules.layers)

    def reads(self, buckets: Buckets, growth: Growth, reach: tuple[int, int]) -> int:
        """The cycles that the lanes spend on an event's windows."""
        grid, centres = self.grid, np.column_stack([growth.centres, growth.regions])
        ends = [centres + sign * np.array([0, *reach, 0]) for sign in (-1, 1)]
        for end in ends:
            end[:, PHI], end[:, ETA] = wrapped(end[:, PHI]), end[:, ETA].clip(CODE.lo, CODE.hi)
        (first, low), (second, high) = (np.divmod(grid.cells(end), grid.side) for end in ends)

        def cycles(row: Ints) -> Ints:
            start, stop = buckets.span(row, low, high)
            return np.maximum(-((start - stop) // self.lanes), 1)

        return int((cycles(first) + cycles(second) * (first != second)).sum())

    def bound(self, event: SeededEvent, growth: Growth, reach: tuple[int, int]) -> int:
        """The most cycles that an event takes with no stalls.

        Each stage is counted as if no other worked meanwhile. While they all wait, a whole batch goes round, or else
        the seeds have run out and every road gains a layer.
        """
        buckets, windows = Buckets(self.grid, np.column_stack([event.hits, event.region])), len(growth.inside)
        work = 2 * self.reads(buckets, growth, reach) + int(growth.inside.sum()) + 2 * windows + len(event.seeds)
        rounds = windows // self.batch + self.rules.layers + 1
        sorting = sorting_bound(self.sorter, len(event.hits), len(buckets.occupied))
        return sorting + work + rounds * (self.path_finder.latency + ROUND_TRIP)
