"""Events as labelled graphs, and batches cut from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event import Event, Rows
from trigforge.tracking.node_inputs import node_features, outwards

#: The edges of particles above this are taught as true. It is below the targets' 1 GeV, to leave a margin.
TAUGHT_PT = 0.9
FALSE, TRUE, EITHER = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are numbered outwards, and each edge has its inner node first."""

    x: NDArray[np.float32]
    edges: Rows
    #: Any other edge between two hits of one particle is EITHER: it makes no fake, and no target needs it.
    label: NDArray[np.int8]

    def only(self, kept: NDArray[np.bool_] | Rows | slice) -> Graph:
        return replace(self, edges=self.edges[:, kept], label=self.label[kept])


def labelled(event: Event, edge_index: Rows) -> Graph:
    """`edge_index` holds rows of the event."""
    assert event.truth
    order = outwards(event)
    number = np.argsort(order).astype(np.int32)
    inner, outer = edges = np.sort(number[edge_index], axis=0)
    following = np.full(len(event), -1)
    first, second = np.sort(number[true_edges(event, TAUGHT_PT).edge_index], axis=0)
    following[first] = second
    maker = event.truth.particle_row[order]
    alike = (maker[inner] == maker[outer]) & (maker[inner] >= 0)
    label = np.where(following[inner] == outer, TRUE, EITHER * alike).astype(np.int8)
    return Graph(node_features(event)[order], edges, label)


def mirrored(x: NDArray[np.float32], rng: np.random.Generator, count: int = 1) -> NDArray[np.float32]:
    """In phi and in z at random: all rows alike, or each of `count` by itself."""
    phi, z = rng.choice(np.float32([-1, 1]), (2, count))
    return x * np.tile(np.stack([np.ones_like(z), phi, z, z], axis=1), x.shape[1] // 4)


class Wedges:
    """Parts of graphs: a slice in phi that widens outwards as tracks bend."""

    def __init__(self, graphs: Sequence[Graph], rng: np.random.Generator) -> None:
        self._rng, self._graphs = rng, [graph.only(np.argsort(graph.x[graph.edges[0], 1])) for graph in graphs]
        self._phis = [graph.x[graph.edges[0], 1] for graph in self._graphs]

    def draw(self, half_width: float) -> Graph:
        """`half_width` is at the beam, as a share of pi."""
        index, middle = self._rng.integers(len(self._graphs)), self._rng.uniform(-1, 1)
        graph, reach = self._graphs[index], half_width + 0.05
        near = graph.only(slice(*np.searchsorted(self._phis[index], np.float32([middle - reach, middle + reach]))))
        ends = graph.x[near.edges]
        inside = abs(ends[..., 1] - middle) < half_width + 0.05 * np.exp(2 * ends[..., 0] - 1.75)
        part = near.only(inside.all(axis=0))
        nodes, edges = np.unique(part.edges, return_inverse=True)
        return Graph(mirrored(graph.x[nodes], self._rng), edges.reshape(2, -1), part.label)
