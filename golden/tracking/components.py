"""Connected components of a graph whose edges have scores: the specification and the golden model."""

from dataclasses import dataclass
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints

MAX_CAPACITY = 1 << 22


class Status(IntFlag):
    """Why an event has no labels."""

    OVER_CAPACITY = 1
    BAD_INDEX = 2


@dataclass(frozen=True)
class ScoredGraph:
    """One event. Its scores and its cut are both float32, or both integers of the specification's format."""

    nodes: int
    #: 2 x E. Direction means nothing, and duplicates and self-loops are allowed.
    edge_index: Ints
    scores: NDArray[Any]
    cut: np.float32 | int


@dataclass(frozen=True)
class ComponentsSpec:
    """Edges with `score > cut` join their nodes, and each node is labelled with the smallest in its component."""

    #: The most nodes in an event. Edges have no limit.
    capacity: int
    #: The format of integer scores, or None for float32.
    scores: Format | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.capacity <= MAX_CAPACITY:
            raise RefusedError(f"The capacity must be from 1 to {MAX_CAPACITY:,} nodes, not {self.capacity:,}.")
        if not 1 <= self.score_bits <= 32:
            raise RefusedError(f"Scores must have from 1 to 32 bits, not {self.score_bits}.")

    @property
    def score_bits(self) -> int:
        return 32 if self.scores is None else self.scores.width

    def status(self, graph: ScoredGraph) -> Status:
        """An index out of range counts even on an edge that the cut drops."""
        status = Status.OVER_CAPACITY if graph.nodes > self.capacity else Status(0)
        bad = graph.edge_index.size and graph.edge_index.max() >= graph.nodes
        return status | Status.BAD_INDEX if bad else status

    def kept_edges(self, graph: ScoredGraph) -> tuple[Ints, Ints]:
        """The higher and the lower node of each edge that passes the cut and joins two nodes, in order of arrival."""
        passing = np.flatnonzero(graph.scores > graph.cut)
        ends = [row[passing].astype(np.int64, copy=False) for row in graph.edge_index]
        high, low = np.maximum(*ends), np.minimum(*ends)
        sound = (high != low) & (high < graph.nodes) & (graph.nodes <= self.capacity)
        return (high, low) if sound.all() else (high[sound], low[sound])

    def labels(self, graph: ScoredGraph) -> Ints:
        """The labels of an event whose status is clear."""
        return smallest_connected(graph.nodes, *self.kept_edges(graph))


def smallest_connected(nodes: int, high: Ints, low: Ints) -> Ints:
    """For each node, the smallest one that it can reach over the edges `high[k] > low[k]`.

    In each round every node hooks on to its smallest lower neighbour, and each tree so made shrinks to its root.
    Two rounds at least halve the nodes that still have an edge.
    """
    labels, rounds = np.arange(nodes), []
    while len(high):
        np.minimum.at(labels, high, low)
        rounds.append(high)
        tops = _flatten(labels, high)
        bottoms = labels[low]
        apart = np.flatnonzero(tops != bottoms)
        tops, bottoms = tops[apart], bottoms[apart]
        high, low = np.maximum(tops, bottoms), np.minimum(tops, bottoms)
    # A round's roots are either final or hooked in a later round, so going backwards takes one step for each.
    for hooked in reversed(rounds[:-1]):
        labels[hooked] = labels[labels[hooked]]
    return labels


def _flatten(parents: Ints, nodes: Ints) -> Ints:
    """Point each of `nodes` at its root, by doubling, and return those roots."""
    climbing = nodes
    # While much of the graph still climbs, a pass over all of it is cheaper than picking nodes out.
    while 4 * len(climbing) > len(parents):
        higher = parents[parents]
        climbing = np.flatnonzero(higher != parents)
        parents[:] = higher
    above = parents[climbing]
    while len(climbing):
        higher = parents[above]
        moved = np.flatnonzero(higher != above)
        climbing, above = climbing[moved], higher[moved]
        parents[climbing] = above
    return parents[nodes]
