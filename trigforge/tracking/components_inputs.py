"""Checks the arrays of a connected-components input, and turns them into the events that the kernel is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.components import MAX_CAPACITY, ComponentsSpec, ScoredGraph
from trigforge.kernel import Arrays

#: The most labels that the events of one input may ask for together. A few bytes of node counts could fill any memory.
MAX_LABELS = 1 << 25


@dataclass(frozen=True)
class Events:
    graphs: list[ScoredGraph]
    #: All the scores and the cut as they were given, before any rounding.
    scores: NDArray[Any]
    cut: NDArray[Any]

    @property
    def changed_by_rounding(self) -> int:
        """The edges that fall on the other side of the cut than they do in the precision that they came in."""
        kept = np.concatenate([graph.scores > graph.cut for graph in self.graphs])
        return int(np.count_nonzero(kept != (self.scores > self.cut)))


def read_events(spec: ComponentsSpec, arrays: Arrays, cut: float | None = None) -> Events:
    """`cut`, if given, replaces the input's own."""
    edge_index, scores = whole_numbers(arrays, "edge_index"), numbers(arrays, "scores")
    if edge_index.shape == (0,):
        edge_index = edge_index.reshape(2, 0)
    if edge_index.ndim != 2 or len(edge_index) != 2:
        hint = " Transpose it." if edge_index.shape[1:] == (2,) else ""
        raise RefusedError(f"edge_index must have the shape (2, edges), not {edge_index.shape}.{hint}")
    edges = edge_index.shape[1]
    if scores.shape not in ((edges,), (edges, 1)):
        raise RefusedError(f"scores must have one value for each of the {edges:,} edges, not the shape {scores.shape}.")
    threshold = numbers(arrays if cut is None else {"cut": np.array(cut)}, "cut")
    if threshold.size != 1:
        raise RefusedError(f"cut must be one number, not an array of shape {threshold.shape}.")
    scores, threshold = scores.reshape(edges), threshold.reshape(())

    node_counts, edge_counts = _sizes(spec, arrays, edges)
    codes, cut_code = encode_scores(spec, scores, "scores"), encode_scores(spec, threshold, "cut").flat[0]
    graphs, start = [], 0
    for nodes, count in zip(node_counts, edge_counts, strict=True):
        ends = edge_index[:, start : start + count]
        _check_indices(ends, nodes, start)
        graphs.append(ScoredGraph(nodes, ends, codes[start : start + count], cut_code))
        start += count
    return Events(graphs, scores, threshold)


def advice(setting: str, needed: int, most: int) -> str:
    """What to do about an input that is past a limit of the design."""
    return f"Set {setting}={needed}." if needed <= most else f"No design holds more than {most:,}."


def whole_numbers(arrays: Arrays, name: str) -> Ints:
    # An event's indices are its largest array, and the usual types need neither a check nor a copy.
    if name in arrays and arrays[name].dtype in (np.int32, np.int64):
        return arrays[name]
    array = numbers(arrays, name)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64)
    if (wrong := whole != array).any():
        raise RefusedError(f"{name} must hold whole numbers below 2^63, not {array[wrong].flat[0]}.")
    return whole


def event_sizes(arrays: Arrays, name: str) -> list[int]:
    counts = whole_numbers(arrays, name)
    if counts.ndim > 1 or not counts.size:
        raise RefusedError(f"{name} must be one number, or one for each event, not an array of shape {counts.shape}.")
    if counts.min() < 0:
        raise RefusedError(f"{name} must be 0 or more, not {counts.min()}.")
    return counts.reshape(-1).tolist()


def _sizes(spec: ComponentsSpec, arrays: Arrays, edges: int) -> tuple[list[int], list[int]]:
    """The nodes and the edges of each event."""
    node_counts = event_sizes(arrays, "n_nodes")
    edge_counts = event_sizes(arrays, "n_edges") if "n_edges" in arrays else [edges]
    if len(edge_counts) != len(node_counts):
        raise RefusedError(
            f"n_nodes lists {len(node_counts):,} events, so n_edges must give the edges of each of them."
        )
    if sum(edge_counts) != edges:
        raise RefusedError(f"n_edges adds up to {sum(edge_counts):,}, but edge_index has {edges:,} edges.")
    if (most := max(node_counts)) > spec.capacity:
        raise RefusedError(
            f"n_nodes is {most:,}, over this design's capacity of {spec.capacity:,} nodes. "
            + advice("capacity", most, MAX_CAPACITY)
        )
    if sum(node_counts) > MAX_LABELS:
        raise RefusedError(f"The events have {sum(node_counts):,} nodes in all, and the limit is {MAX_LABELS:,}.")
    return node_counts, edge_counts


def _check_indices(ends: Ints, nodes: int, first_edge: int) -> None:
    # Seen as unsigned, a negative index is a huge one, so one pass finds both kinds.
    unsigned = ends.view(f"u{ends.itemsize}")
    if ends.size and unsigned.max() >= nodes:
        edge, row = np.argwhere((unsigned >= nodes).T)[0]
        raise RefusedError(
            f"edge_index[{row}, {first_edge + edge}] is {ends[row, edge]}, out of range: "
            f"a node index must be 0 or more and below n_nodes, which is {nodes}."
        )


def encode_scores(spec: ComponentsSpec, values: NDArray[Any], name: str) -> NDArray[Any]:
    """The nearest float32, or the nearest of the integer codes that span 0 to 1."""
    if spec.scores is None:
        try:
            with np.errstate(over="raise"):
                return values.astype(np.float32, copy=False)
        except FloatingPointError as error:
            raise RefusedError(f"{name} reaches {np.abs(values).max():g}, which is too large for float32.") from error
    if values.size and not 0 <= values.min() <= values.max() <= 1:
        raise RefusedError(f"With score_bits, {name} must be from 0 to 1, not {values.min():g} to {values.max():g}.")
    return np.rint(values.astype(np.float64) * spec.scores.hi).astype(np.int64)
