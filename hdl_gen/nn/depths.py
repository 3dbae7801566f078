"""Finds the smallest FIFOs that keep a network's schedule."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise

from trigforge.golden.nn.graph import Network
from trigforge.hdl_gen.nn.plan import Folding, link_name, source_lanes, store_name
from trigforge.hdl_gen.nn.timetable import Cycles, Simulation, Timetable
from trigforge.hdl_gen.nn.timing import simulate
from trigforge.hdl_gen.nn.unrolled_plan import chains


def nearest(start: int, known: int, holds: Callable[[int], bool]) -> int:
    """Of the numbers from `start` to `known`, the first that `holds`, as all later ones do. A near one costs least."""
    way, failed, leap = (1 if known > start else -1), -1, 1
    good = abs(known - start)
    while good - failed > 1:
        trial = min(failed + leap, (failed + good) // 2)
        if holds(start + way * trial):
            good = trial
        else:
            failed, leap = trial, max(2 * trial, 1)
    return start + way * good


class _Sizer:
    """Holds the depths that are set so far, with their simulation and its timetable."""

    def __init__(
        self, network: Network, foldings: Mapping[str, Folding], simulation: Simulation, table: Timetable
    ) -> None:
        self.network, self.foldings, self.simulation, self.table = network, foldings, simulation, table
        self.depths: dict[str, int] = {}
        # Smaller FIFOs only bring the latest cycles forward, so old ones still bound a depth from below.
        self._latest: dict[str, Cycles] = {}
        self._fresh = False
        self._failed: dict[str, int] = {}

    def _at_least(self, name: str) -> int:
        if not self._latest:
            self._latest, self._fresh = self.simulation.latest(self.table), True
        return max(self.table.filled(name, self._latest[name]), self._failed.get(name, 0) + 1)

    def keeps(self, name: str, depth: int) -> bool:
        """Sets the depth if that costs no cycle. A depth for which the timetable has no use changes nothing in it."""
        if depth < self.table.filled(name):
            if depth and depth < self._at_least(name):
                return False
            simulation = simulate(self.network, self.foldings, self.depths | {name: depth})
            if (table := simulation.timetable(self.table.ii, self.table.schedule)) is None:
                self._failed[name] = max(depth, self._failed.get(name, 0))
                return False
            self.simulation, self.table, self._fresh = simulation, table, False
        if depth == 0:
            # A link that loses its FIFO gains a cycle, and so may let another FIFO shrink after all.
            self._latest, self._failed = {}, {}
        self.depths[name] = depth
        return True

    def shrink(self, name: str) -> None:
        """To the least depth above zero."""
        most = self.table.filled(name)
        if most > 1 and not self.keeps(name, self._at_least(name)):
            if not self._fresh and most - self._at_least(name) > 2:
                self._latest = {}
            most = nearest(self._at_least(name), most, partial(self.keeps, name))
        self.depths[name] = min(most, self.table.filled(name))


def _links(network: Network, foldings: Mapping[str, Folding]) -> tuple[dict[str, bool], dict[str, int]]:
    """For each link, whether it must have a FIFO; and the depths of those that do not exist."""
    # Within a chain of unrolled layers there is nothing to size.
    pairs = [pair for chain in chains(network, foldings).values() for pair in pairwise(f.layer.name for f in chain)]
    absent = {name: 0 for before, after in pairs for name in (before, link_name(after, 0))}
    links: dict[str, bool] = {}
    for name, folding in foldings.items():
        for way, source in enumerate(folding.sources):
            # Forks and joins lengthen the paths of valid and ready, so a FIFO always cuts those.
            forked = len(network.readers(source)) + (source == network.output) > 1
            if link_name(name, way) not in absent:
                links[link_name(name, way)] = forked or len(folding.inputs) > 1
    return links, absent


def plain_links(network: Network, foldings: Mapping[str, Folding]) -> dict[str, int]:
    """The FIFOs that a network on images does without: an outlet serves a reader that takes its beats as they are."""
    links, absent = _links(network, foldings)
    converted = {
        link_name(name, way)
        for name, folding in foldings.items()
        for way, source in enumerate(folding.sources)
        if folding.lanes(way) != source_lanes(network, foldings, source)
    }
    return absent | {name: 0 for name, needed in links.items() if not needed and name not in converted}


def size_fifos(
    network: Network, foldings: Mapping[str, Folding], simulation: Simulation, table: Timetable
) -> tuple[dict[str, int], Timetable]:
    """Shrinks one FIFO after another, from no limit as in `simulation`, as far as it costs no cycle of `table`."""
    links, absent = _links(network, foldings)
    # What must be buffered ends up in what is shrunk last, and a window's ring holds each value only once.
    names = [*links, *(name for name in (*foldings, *map(store_name, foldings)) if name in table.freed)]
    sizer = _Sizer(network, foldings, simulation, table)

    # A link with no FIFO at all is a cycle shorter, so that is tried everywhere before any depth is settled.
    for name in (name for name, needed in links.items() if not needed):
        sizer.keeps(name, 0)
    settled = None
    while settled != sizer.depths:
        settled = dict(sizer.depths)
        for name in (name for name in names if sizer.depths.get(name) != 0):
            sizer.shrink(name)
            if sizer.depths[name] == 1 and not links.get(name, True):
                sizer.keeps(name, 0)
    return {name: sizer.depths[name] for name in names} | absent, sizer.table
