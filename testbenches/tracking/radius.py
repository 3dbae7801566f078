"""The radius kernel's bench: events as beats, and a check of edges that come in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.buckets import Buckets
from trigforge.golden.tracking.radius import OVER_CAPACITY, Edges, RadiusSearch
from trigforge.hdl_gen.ports import Channel
from trigforge.hdl_gen.tracking.bucket_occupancy import CLEAR_ROW
from trigforge.hdl_gen.tracking.bucket_sorter import sorting_bound
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.testbenches.engine import Words
from trigforge.testbenches.packing import Beats, unpack
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Difference, Script, Step
from trigforge.testbenches.tracking.beats import one_a_beat

#: The most cycles of comparing that an event may ask of a simulation.
MAX_WINDOWS = 200_000_000
#: Beats are unpacked this many at a time, since their fields take several times the memory of their bits.
_CHUNK = 1 << 14
#: Corner cases of pairs are counted among this many of an event's edges.
_EDGES_LOOKED_AT = 1 << 16


def hit_beats(points: Ints, dimensions: int) -> Beats:
    """One event, a point a beat. Dimensions that the points lack are zero."""
    return one_a_beat({"point": np.pad(points, ((0, 0), (0, dimensions - points.shape[1])))})


def edge_keys(beats: Beats, points: int) -> Ints:
    """The edges in `beats` as the keys of `Edges`, in the order in which they came."""
    used = beats["used"] == 1
    source, target = beats["source"][used], beats["target"][used]
    return np.minimum(source, target) * points + np.maximum(source, target)


@dataclass
class SameEdges:
    """One event with each of `edges` once, in any order and either way round, and nothing else."""

    edges: Edges
    events: int = 1
    schedule: None = None
    #: What the Verilog put out, right or wrong, once the whole event has come with no malformed beat.
    received: Edges | None = None

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        parts = []
        for start, beats in _chunks(channel, actual):
            if wrong := self._malformed(beats):
                return Difference(start + wrong.beat, wrong.element, wrong.expected, wrong.actual)
            parts.append(edge_keys(beats, self.edges.points))
        keys = np.concatenate(parts)
        parts.clear()
        keys.sort()
        if complete:
            self.received = Edges(self.edges.points, keys, int(beats["cut"][-1]), int(beats["status"][-1]))
        if not np.array_equal(keys, self.edges.keys) and (wrong := self._first_wrong(channel, actual, keys, complete)):
            return wrong
        for name in ("status", "cut"):
            if complete and beats[name][-1] != getattr(self.edges, name):
                return Difference(len(actual) - 1, name, getattr(self.edges, name), int(beats[name][-1]))
        return None

    def _malformed(self, beats: Beats) -> Difference | None:
        """The first field that no correct beat could hold, whatever the edges."""
        used, last, points = beats["used"] == 1, beats["last"] == 1, self.edges.points
        rules: list[tuple[str, Ints, int | str]] = [
            ("used", used & last[:, None], "0 in the last beat"),
            ("last", ~last & ~used.any(axis=1), "1 in a beat with no edge"),
            *((name, ~last & (beats[name] != 0), "0 before the last beat") for name in ("cut", "status")),
            *((end, ~used & (beats[end] != 0), "0 in an unused lane") for end in ("source", "target")),
            *((end, used & (beats[end] >= points), f"an index below {points}") for end in ("source", "target")),
        ]
        for name, broken, expected in rules:
            if broken.any():
                beat, *lane = np.argwhere(broken)[0].tolist()
                return Difference(beat, name + str(lane or ""), expected, int(beats[name][(beat, *lane)]))
        return None

    def _first_wrong(self, channel: Channel, actual: Words, keys: Ints, complete: bool) -> Difference | None:
        def named(key: int) -> str:
            return f"edge {divmod(int(key), self.edges.points)}"

        wanted = self.edges.keys
        suspects = np.union1d(keys[~np.isin(keys, wanted)], keys[1:][keys[1:] == keys[:-1]])
        seen: set[int] = set()
        for start, beats in _chunks(channel, actual) if len(suspects) else ():
            came, beat_of = edge_keys(beats, self.edges.points), np.nonzero(beats["used"])[0]
            suspect = np.isin(came, suspects)
            for key, beat in zip(came[suspect].tolist(), beat_of[suspect].tolist(), strict=True):
                if key in seen:
                    return Difference(start + beat, named(key), "only once", "repeated")
                if np.searchsorted(wanted, key) == np.searchsorted(wanted, key, side="right"):
                    return Difference(start + beat, named(key), "no such edge", "surplus")
                seen.add(key)
        if complete:
            return Difference(len(actual) - 1, named(wanted[~np.isin(wanted, keys)][0]), "by this beat", "missing")
        return None


def _chunks(channel: Channel, words: Words) -> Iterator[tuple[int, Beats]]:
    return ((start, unpack(channel, words[start : start + _CHUNK])) for start in range(0, len(words), _CHUNK))


class RadiusEvent:
    """One event for the circuit of `plan`: what must come of it, and within how many cycles."""

    def __init__(self, plan: RadiusPlan, search: RadiusSearch, points: Ints) -> None:
        self.size, self.search, self.points = plan.sorter, search, points
        self.buckets = Buckets(search.grid, points[: plan.sorter.capacity])
        if len(points) > plan.sorter.capacity:
            edges = Edges(len(points), np.empty(0, np.int64), status=OVER_CAPACITY)
        elif (windows := plan.windows(self.buckets)) > MAX_WINDOWS:
            raise RefusedError(
                f"The points are so crowded that the search would take about {windows:,} cycles, and the limit is "
                f"{MAX_WINDOWS:,}. The fullest cell holds {self.buckets.counts.max():,} of them. Use a smaller "
                "radius, or remove repeated points."
            )
        else:
            edges = search(points)
        self.expected = SameEdges(edges)
        self.bound = plan.bound(self.buckets, len(points), len(edges.keys))

    def hits(self) -> dict[str, int]:
        size, edges, count = self.size, self.expected.edges, len(self.points)
        first, second = self.points[Edges(count, edges.keys[:_EDGES_LOOKED_AT]).edge_index].astype(np.int64)
        squares, room = ((first - second) ** 2).sum(axis=1), Format.of_bits(size.width, signed=True)
        return {
            "an event with no point": int(count == 0),
            "an event that fills the capacity": int(count == size.capacity),
            "a coordinate at an end of its format": int(np.isin(self.points, (room.lo, room.hi)).sum()),
            "two points in one place": int((squares == 0).sum()),
            "a pair exactly on the radius": int((squares == self.search.radius_squared).sum()),
            "a cell with more points than banks": int((self.buckets.counts > size.banks).sum()),
        } | ({"an edge that the limit on neighbours cuts": edges.cut} if self.search.most_neighbours else {})


def radius_steps(plan: RadiusPlan, events: Sequence[RadiusEvent]) -> Iterator[Step]:
    """The events from a reset on, back to back but for a pause wherever the registers must change."""
    settings, wiping = None, plan.sorter.rows
    for event in events:
        if (values := plan.values(event.search)) != settings:
            yield from configure(plan.registers, settings := values)
        beats = hit_beats(event.points, plan.sorter.dimensions)
        # An event that follows a pause may still have to wait for the rows of the one before to be cleared.
        yield Step({"hits": beats}, {"edges": event.expected}, bound=event.bound + wiping)
        wiping = CLEAR_ROW * min(len(event.buckets.occupied), plan.sorter.rows)


def overload_script(plan: RadiusPlan) -> Script:
    """One point more than fits. Whatever the registers hold, only a last beat with the flag may come of it."""
    size = plan.sorter
    points = np.zeros((size.capacity + 1, 1), np.int8)
    flagged = SameEdges(Edges(len(points), np.empty(0, np.int64), status=OVER_CAPACITY))
    bound = sorting_bound(size, len(points), 1) + size.rows + 128
    return Script([Step({"hits": hit_beats(points, size.dimensions)}, {"edges": flagged}, bound)], "hits", "edges")


def radius_script(plan: RadiusPlan, events: Sequence[RadiusEvent]) -> Script:
    return Script(radius_steps(plan, events), "hits", "edges", events=len(events))
