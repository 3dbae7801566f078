"""Checks the arrays of a graph network's input, and turns them into the events that the kernel is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.components import ComponentsSpec
from trigforge.golden.tracking.interaction import Graph
from trigforge.golden.tracking.interaction_events import Events
from trigforge.golden.tracking.interaction_mlps import MAX_CAPACITY
from trigforge.kernel import Arrays
from trigforge.tracking.components_inputs import advice, read_events
from trigforge.tracking.interaction_grids import Reading


def read_graphs(arrays: Arrays, sizes: Mapping[str, int], capacity: int, edge_capacity: int | None = None) -> Events:
    """`sizes` has the features of `x`, and those of `edge_attr` if that is read."""
    x = _rows(arrays, "x", "nodes", sizes["x"])
    if "n_nodes" not in arrays and len(x) > capacity:
        raise RefusedError(f"x has {len(x):,} nodes, {_over('capacity', capacity, len(x))}")
    edge_index = arrays["edge_index"] if "edge_index" in arrays else numbers(arrays, "edge_index")
    edges = edge_index.shape[-1] if edge_index.ndim else 0
    # Events are laid out as for connected components, whose reader knows the rules.
    unscored = {"n_nodes": np.array(len(x)), **arrays, "scores": np.zeros(edges, np.float32), "cut": np.zeros(())}
    graphs = read_events(ComponentsSpec(capacity), unscored).graphs
    node_counts, edge_counts = np.array([(graph.nodes, len(graph.scores)) for graph in graphs]).T
    if node_counts.sum() != len(x):
        raise RefusedError(f"n_nodes adds up to {node_counts.sum():,}, but x has {len(x):,} rows.")
    if edge_capacity and (most := int(edge_counts.max())) > edge_capacity:
        raise RefusedError(f"An event has {most:,} edges, {_over('edge_capacity', edge_capacity, most)}")

    features = sizes.get("edge_attr")
    edge_attr = _rows(arrays, "edge_attr", "edges", features) if features else np.zeros((edges, 0))
    if len(edge_attr) != edges:
        raise RefusedError(f"edge_attr has {len(edge_attr):,} rows, but edge_index has {edges:,} edges.")
    starts = (np.cumsum(node_counts) - node_counts).tolist()
    ends = [graph.edge_index.astype(np.int32) + start for graph, start in zip(graphs, starts, strict=True)]
    return Events(Graph(x, np.concatenate(ends, axis=1), edge_attr), node_counts, edge_counts)


def _over(setting: str, limit: int, count: int) -> str:
    return f"over this design's capacity of {limit:,}. {advice(setting, count, MAX_CAPACITY)}"


def _rows(arrays: Arrays, name: str, what: str, features: int) -> NDArray[Any]:
    array = numbers(arrays, name)
    if array.ndim == 1 and (features == 1 or not array.size):
        return array.reshape(-1, features)
    if array.shape[1:] != (features,):
        hint = " Transpose it." if array.ndim == 2 and len(array) == features else ""
        raise RefusedError(f"{name} must have the shape ({what}, {features}), not {array.shape}.{hint}")
    return array


def encoded(hosted: Mapping[str, Reading], graph: Graph) -> tuple[Graph, dict[str, int]]:
    """The graph in codes, and how many values of each array lay outside its format."""
    found = {name: reading.encode(getattr(graph, name)) for name, reading in hosted.items()}
    edge_attr = found["edge_attr"][0] if "edge_attr" in found else np.zeros((graph.edges, 0), np.int8)
    return Graph(found["x"][0], graph.edge_index, edge_attr), {name: count for name, (_, count) in found.items()}
