"""The edge filter, which scores each edge from its two nodes: the specification and the golden model."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.operations import Values, Vector
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_mlps import (
    Apply,
    Mlp,
    Status,
    check_capacity,
    gathered,
    integer_mlps,
    node_status,
)


def turned_outward(edge_index: Ints) -> Ints:
    """Each edge with its lower node as the sender."""
    return np.stack([np.minimum(*edge_index), np.maximum(*edge_index)])


def pair_scores(apply: Apply, graph: Graph, *, outward: bool) -> Values:
    return gathered(apply, "model", graph.x, turned_outward(graph.edge_index) if outward else graph.edge_index)[:, 0]


@dataclass(frozen=True, eq=False)
class EdgeFilterSpec:
    """An edge passes if its score is at least a threshold that is set at run time."""

    #: Takes the receiver's features and then the sender's.
    model: Mlp
    #: The most nodes in an event. Edges have no limit.
    capacity: int
    #: Whether each edge is first turned so that its sender is the lower node.
    outward: bool = False

    def __post_init__(self) -> None:
        check_capacity("capacity", self.capacity)
        if self.model.inputs != (self.x, self.x) or self.model.output.size != 1:
            raise ValueError(f"A filter takes two nodes to a score, not {self.model.inputs} to {self.model.output}")

    @property
    def mlps(self) -> dict[str, Mlp]:
        return {"model": self.model}

    @property
    def x(self) -> Vector:
        return self.model.inputs[0]

    @property
    def scores(self) -> Format:
        return self.model.output.format

    def status(self, graph: Graph) -> Status:
        return node_status(self.capacity, graph.nodes, graph.edge_index)

    def ends(self, edge_index: Ints) -> Ints:
        """The edges as they are scored and put out."""
        return turned_outward(edge_index) if self.outward else edge_index

    def run(self, graph: Graph, saturated: Counter[str] | None = None) -> Ints:
        """The score of every edge of events whose status is clear."""
        return pair_scores(integer_mlps(self.mlps, saturated), graph, outward=self.outward)

    def threshold(self, cut: float | None) -> int:
        """The lowest code whose value is above `cut`. With no cut all pass."""
        if cut is None:
            return 0
        return int(np.searchsorted(np.arange(self.scores.hi + 1) / self.scores.hi, cut, "right"))
