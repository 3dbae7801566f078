"""Several events as one graph with no edge between them, which the golden models then run in one go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.interaction import Graph


@dataclass(frozen=True, eq=False)
class Events:
    #: Its nodes are numbered on from one event to the next.
    whole: Graph
    node_counts: Ints
    edge_counts: Ints

    @classmethod
    def of(cls, graphs: Sequence[Graph]) -> Self:
        nodes, edges = np.array([(graph.nodes, graph.edges) for graph in graphs]).T
        ends = np.concatenate([graph.edge_index for graph in graphs], axis=1) + np.repeat(nodes.cumsum() - nodes, edges)
        x, edge_attr = (np.concatenate([getattr(graph, name) for graph in graphs]) for name in ("x", "edge_attr"))
        return cls(Graph(x, ends, edge_attr), nodes, edges)

    def __len__(self) -> int:
        return len(self.node_counts)

    def __iter__(self) -> Iterator[tuple[Graph, slice, slice]]:
        """Each event with its own numbering, and which of the whole's nodes and edges it has."""
        whole, node, edge = self.whole, 0, 0
        for node_count, edge_count in zip(self.node_counts.tolist(), self.edge_counts.tolist(), strict=True):
            nodes, edges = slice(node, node + node_count), slice(edge, edge + edge_count)
            yield Graph(whole.x[nodes], whole.edge_index[:, edges] - node, whole.edge_attr[edges]), nodes, edges
            node, edge = nodes.stop, edges.stop

    @property
    def own_index(self) -> Ints:
        """All the edges, each in its own event's numbering."""
        if len(self) == 1:
            return self.whole.edge_index
        return self.whole.edge_index - np.repeat(self.node_counts.cumsum() - self.node_counts, self.edge_counts)
