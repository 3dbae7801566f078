"""Finds the smallest FIFOs that keep a network's schedule."""

from collections.abc import Callable, Mapping

from trigforge.golden.nn.graph import Network
from trigforge.hdl_gen.nn.plan import Folding, Plan, link_name
from trigforge.hdl_gen.nn.timing import simulate
from trigforge.hdl_gen.tokens import Timetable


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


def size_fifos(network: Network, foldings: Mapping[str, Folding], table: Timetable) -> Plan:
    """Shrinks one FIFO after another, from no limit as in `table`, as far as it costs no cycle."""
    least: dict[str, int] = {}
    for name, folding in foldings.items():
        for way, source in enumerate(folding.sources):
            # Forks and joins lengthen the paths of valid and ready, so a FIFO always cuts those.
            forked = len(network.readers(source)) + (source == network.output) > 1
            least[link_name(name, way)] = int(forked or len(folding.inputs) > 1)
    least |= {name: 1 for name in table.filled if name not in least}
    depths: dict[str, int] = {}
    too_small: set[tuple[str, int]] = set()

    def keeps(name: str, depth: int) -> bool:
        nonlocal table
        if depth < table.filled[name]:
            if (name, depth) in too_small:
                return False
            trial = simulate(network, foldings, depths | {name: depth}).timetable(table.ii, table.schedule)
            if trial is None:
                too_small.add((name, depth))
                return False
            table = trial
        if depth == 0:
            # Only a link that loses its FIFO gains a cycle, and so can let another FIFO shrink after all.
            too_small.clear()
        depths[name] = depth
        return True

    def shrink(name: str) -> None:
        depths[name] = most = table.filled[name]
        # Most FIFOs need either all the places that they fill, or very few.
        if most > least[name] and keeps(name, most - 1) and most > 2:
            nearest(1, most - 1, lambda depth: keeps(name, depth))

    # A link with no FIFO at all is a cycle shorter, so that is tried everywhere before any depth is settled.
    for name, depth in least.items():
        keeps(name, depth)
    settled = None
    while settled != depths:
        settled = dict(depths)
        for name in least:
            if depths.get(name) != 0:
                shrink(name)
    return Plan(network, dict(foldings), {name: depths[name] for name in least}, table.ii, table.schedule, table.drain)
