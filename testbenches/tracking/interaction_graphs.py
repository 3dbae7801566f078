"""Graphs for the graph networks, in codes: random ones, hard ones, and a strategy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.operations import Vector
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_events import Events

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Corner cases and drawn graphs fill a capacity only up to these.
_CORNER_NODES, _CORNER_EDGES, _DRAWN_SIZE = 1 << 18, 1 << 13, 300


def random_edges(nodes: int, edges: int, degree: int, rng: np.random.Generator) -> Ints:
    """Shuffled edges. No node sends or receives more than `degree`, and if there is room some receive just so many."""
    places = np.repeat(rng.permutation(nodes), degree)
    crowded = edges // 3 // degree * degree
    receivers = np.concatenate([places[:crowded], rng.permutation(places[crowded:])[: edges - crowded]])
    return np.stack([rng.permutation(places)[:edges], rng.permutation(receivers)])


@dataclass(frozen=True)
class GraphMaker:
    x: Vector
    edge_attr: Vector
    capacity: int
    edge_capacity: int

    def graph(self, nodes: int, edge_index: Ints, rng: np.random.Generator, spread: float = 0.15) -> Graph:
        """Its features are normal, with `spread` times their format's span for a deviation, and saturate."""

        def rows(count: int, vector: Vector) -> Ints:
            low, high = vector.format.lo, vector.format.hi
            drawn = rng.normal((low + high) / 2, spread * (high - low), (count, vector.size))
            return np.rint(drawn).clip(low, high).astype(np.int64)

        ends = np.asarray(edge_index, np.int64).reshape(2, -1)[:, : self.edge_capacity]
        nodes = min(nodes, self.capacity)
        return Graph(rows(nodes, self.x), ends % max(nodes, 1), rows(ends.shape[1], self.edge_attr))

    def random(self, nodes: int, edges: int, seed: int, degree: int = 16) -> Graph:
        rng, nodes = np.random.default_rng(seed), min(nodes, self.capacity)
        return self.graph(nodes, random_edges(nodes, min(edges, self.edge_capacity, nodes * degree), degree, rng), rng)

    def corners(self) -> dict[str, Events]:
        rng, none = np.random.default_rng(0), np.zeros((2, 0), int)
        nodes, edges = min(self.capacity, _CORNER_NODES), min(self.edge_capacity, _CORNER_EDGES)
        full = self.graph(nodes, np.insert(rng.integers(0, nodes, (2, edges)), 0, [nodes - 1, 0], axis=1), rng)
        # Each lane meets a node again after 1, 2, ... 7 beats, however many lanes there are.
        turns = np.concatenate([np.arange(4 * period) % period for period in range(1, 8)])

        def alike(end: int) -> Graph:
            """All the messages are one, so that their sum is as large as it gets."""
            x, attr = ([vector.format.lo, vector.format.hi][end] for vector in (self.x, self.edge_attr))
            return Graph(
                np.full((1, self.x.size), x), np.zeros((2, edges), int), np.full((edges, self.edge_attr.size), attr)
            )

        graphs = {
            "no node, no edge, one edge and the most, back to back": [
                *(self.graph(0, none, rng), self.graph(5, none, rng), self.graph(2, np.array([0, 1]), rng)),
                *(full, self.graph(0, none, rng), self.random(9, 20, seed=1)),
            ],
            "an isolated node, a self-loop and a duplicate edge": [
                self.graph(6, np.array([[0, 2, 2, 2, 4, 1], [1, 2, 3, 3, 3, 0]]), rng)
            ],
            "messages to one node at every distance": [
                self.graph(8, np.stack([turns[::-1], turns]).repeat(lanes, axis=1), rng) for lanes in (1, 4, 16)
            ],
            "every edge into one node": [alike(0), alike(1)],
            "features at both ends of their formats": [self.graph(20, rng.integers(0, 20, (2, 70)), rng, spread=50)],
        }
        return {name: Events.of(each) for name, each in graphs.items()}

    def strategy(self) -> SearchStrategy[Events]:
        from hypothesis import strategies as st

        def made(nodes: int, edges: int, busy: int, spread: float, seed: int) -> Graph:
            """Its edges go to the last `busy` nodes."""
            rng, edges = np.random.default_rng(seed), edges * bool(nodes)
            ends = [rng.integers(0, max(nodes, 1), edges), nodes - 1 - rng.integers(0, busy, edges)]
            return self.graph(nodes, np.stack(ends), rng, spread)

        def sizes(capacity: int) -> SearchStrategy[int]:
            most = min(capacity, _DRAWN_SIZE)
            return st.integers(0, most) | st.sampled_from([most, 0, 1])

        spreads, seeds = st.sampled_from([0.15, 0.03, 50]), st.integers(0, 1 << 16)
        graphs = st.builds(made, sizes(self.capacity), sizes(self.edge_capacity), st.integers(1, 60), spreads, seeds)
        return st.lists(graphs, min_size=1, max_size=3).map(Events.of)
