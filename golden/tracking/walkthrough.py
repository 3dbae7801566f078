"""Track building from scored edges and their connected components: the specification and the golden model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.components import ComponentsSpec, ScoredGraph
from trigforge.golden.tracking.track_lists import TrackList, flattened

MAX_CAPACITY, MAX_EDGES, MAX_LONGEST = 1 << 20, 1 << 21, 1 << 14
#: The hits that make an unbranched component a track.
FEWEST_HITS = 3
#: The published scores for `Rules`.
THRESHOLDS = {"cut": 0.01, "follow": 0.1, "branch": 0.6}


class Status(IntFlag):
    """Why an event has no tracks, or with `TOO_LONG` only the first of them."""

    OVER_CAPACITY = 1
    BAD_INDEX = 2
    TOO_MANY_EDGES = 4
    TOO_LONG = 8


@dataclass(frozen=True)
class Rules:
    """The run-time settings. The first three are codes of scores, and a score must be strictly above them."""

    cut: int
    follow: int
    branch: int
    min_hits: int = FEWEST_HITS


@dataclass(frozen=True)
class LabelledGraph:
    """One event. Its nodes are numbered outwards, so each edge leads from its lower node to its higher one."""

    #: 2 x E, with either end first. Duplicates and self-loops are allowed.
    edge_index: Ints
    scores: Ints
    #: For each node, a number below the count of nodes that it shares with just its component above the cut.
    labels: Ints

    @property
    def nodes(self) -> int:
        return len(self.labels)

    def kept_edges(self, cut: int) -> tuple[Ints, Ints, Ints]:
        """The lower node, the higher node and the score of each edge above the cut that is no self-loop."""
        one, other = self.edge_index
        kept = np.flatnonzero((self.scores > cut) & (one != other))
        one, other = one[kept].astype(np.int64), other[kept].astype(np.int64)
        return np.minimum(one, other), np.maximum(one, other), self.scores[kept]


@dataclass(frozen=True)
class WalkthroughSpec:
    """Only edges above `cut` count, and copies of an edge count as one with the highest of their scores.

    A component in which no node has two successors or two predecessors is a path as it stands. In the others, each
    unused node in turn starts the longest path that it can, whose hits are then used. From a node, a path may go to
    any unused successor above `branch`, or if there is none to the best one above `follow`. Between successors that
    serve equally well, the higher score wins, and then the lower index.

    The tracks are the paths of `min_hits` or more, numbered from 0 in the order of their first hits.
    """

    #: The most nodes, and the most edges above the cut, in an event.
    capacity: int
    edge_capacity: int
    #: The most hits in a path.
    longest: int
    scores: Format

    def __post_init__(self) -> None:
        limits = {
            "capacity": (1, MAX_CAPACITY),
            "edge_capacity": (1, MAX_EDGES),
            "longest": (FEWEST_HITS, MAX_LONGEST),
            "score_bits": (1, 32),
        }
        for name, (least, most) in limits.items():
            if not least <= getattr(self, name) <= most:
                raise RefusedError(f"{name} must be from {least} to {most:,}, not {getattr(self, name):,}.")

    @property
    def score_bits(self) -> int:
        return self.scores.width

    @property
    def components(self) -> ComponentsSpec:
        """The kernel whose labels this one takes."""
        return ComponentsSpec(self.capacity, self.scores)

    def labelled(self, graph: ScoredGraph) -> LabelledGraph:
        return LabelledGraph(graph.edge_index, graph.scores, self.components.labels(graph))

    def tracks(self, graph: LabelledGraph, rules: Rules) -> TrackList:
        low, high, scores = graph.kept_edges(rules.cut)
        status = Status(0)
        if graph.nodes > self.capacity:
            status = Status.OVER_CAPACITY
        elif max(graph.edge_index.max(initial=-1), graph.labels.max(initial=-1)) >= graph.nodes:
            status = Status.BAD_INDEX
        elif len(low) > self.edge_capacity:
            status = Status.TOO_MANY_EDGES
        if status:
            return TrackList(*flattened([], []), status)

        whole = unbranched(graph.labels, low, high)[low]
        usable = np.flatnonzero(whole | (scores > rules.follow))
        usable = usable[np.lexsort((high[usable], -scores[usable], low[usable]))]
        walk, found = _Walk(graph.nodes, low[usable], high[usable], scores[usable] > rules.branch), []
        for path in walk.paths():
            if len(path) > self.longest:
                status = Status.TOO_LONG
                break
            if len(path) >= rules.min_hits:
                found.append(path)
        return TrackList(*flattened(found, range(len(found))), status, walk.steps)


def unbranched(labels: Ints, low: Ints, high: Ints) -> NDArray[np.bool_]:
    """For each node, whether its component has no node with two successors or two predecessors."""
    successor, predecessor = np.empty_like(labels), np.empty_like(labels)
    successor[low], predecessor[high] = high, low
    plain = np.ones(len(labels), bool)
    plain[labels[low[(successor[low] != high) | (predecessor[high] != low)]]] = False
    return plain[labels]


class _Walk:
    """The edges come sorted by their lower node, and then best first. `strong` marks those above `branch`.

    Each path depends on all those before it, so this is a loop. A start looks at each edge that it can reach once.
    """

    def __init__(self, nodes: int, low: Ints, high: Ints, strong: NDArray[np.bool_]) -> None:
        self.edges: dict[int, list[tuple[int, bool]]] = defaultdict(list)
        for node, edge in zip(low.tolist(), zip(high.tolist(), strong.tolist(), strict=True), strict=True):
            self.edges[node].append(edge)
        self.used = bytearray(nodes)
        self.steps = 0

    def paths(self) -> Iterator[list[int]]:
        for start in self.edges:
            if not self.used[start]:
                path = self._longest(start)
                for node in path:
                    self.used[node] = True
                yield path

    def _choices(self, start: int) -> dict[int, list[int]]:
        """Where a path may go from each node that it can reach, best first."""
        choices: dict[int, list[int]] = {}
        waiting, used = [start], self.used
        while waiting:
            if (node := waiting.pop()) not in choices:
                onward = choices.setdefault(node, [])
                edges = self.edges.get(node, ())
                self.steps += 1 + len(edges)
                for successor, strong in edges:
                    if not used[successor] and (strong or not onward):
                        onward.append(successor)
                waiting += onward
        return choices

    def _longest(self, start: int) -> list[int]:
        choices = self._choices(start)
        length: dict[int, int] = {}
        after: dict[int, int] = {}
        for node in sorted(choices, reverse=True):
            most = 0
            for successor in choices[node]:
                if length[successor] > most:
                    most, after[node] = length[successor], successor
            length[node] = most + 1
        path = [start]
        while path[-1] in after:
            path.append(after[path[-1]])
        return path
