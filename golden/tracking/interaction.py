"""The interaction network: the specification and the golden model."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trigforge.golden.formats import Format, Ints, dtype_for
from trigforge.golden.nn.operations import Values, Vector
from trigforge.golden.tracking.interaction_mlps import (
    Apply,
    Mlp,
    Status,
    check_capacity,
    gathered,
    integer_mlps,
    node_status,
    side_by_side,
)

Aggregation = Literal["sum", "mean", "max"]
#: A mean has this many bits below the last of its messages. The lowest is set if anything was dropped, so that a
#: later rounding to the messages' own step or a coarser one gives what it would on the exact mean.
MEAN_BITS = 2


@dataclass(frozen=True, eq=False)
class Graph:
    """One event, or several side by side. Duplicate edges and self-loops are allowed."""

    x: Values
    #: 2 x E: the senders, then the receivers.
    edge_index: Ints
    #: E x features, of which there may be none.
    edge_attr: Values

    @property
    def nodes(self) -> int:
        return len(self.x)

    @property
    def edges(self) -> int:
        return self.edge_index.shape[1]


@dataclass(frozen=True, eq=False)
class Passed:
    """Each edge's message and each node's state after each step, and the classifier's column."""

    messages: list[Values]
    states: list[Values]
    scores: Values


@dataclass(frozen=True)
class Scheme:
    """Which MLP takes what, whatever the numbers are."""

    steps: int = 1
    aggregation: Aggregation = "sum"
    #: Whether a node also aggregates, separately, the messages of the edges that it sends.
    both: bool = False
    node_encoder: bool = False
    #: What the edge encoder takes, if there is one.
    edge_encoder: Literal["edge_attr", "ends"] | None = None

    def run(self, apply: Apply, graph: Graph) -> Passed:
        x, ends = graph.x, graph.edge_index
        h = side_by_side(apply, "node_encoder", x) if self.node_encoder else x
        e = graph.edge_attr
        if self.edge_encoder == "ends":
            e = gathered(apply, "edge_encoder", x, ends)
        elif self.edge_encoder:
            e = side_by_side(apply, "edge_encoder", e)
        messages, states = [], []
        for _ in range(self.steps):
            e = gathered(apply, "edge_model", h, ends, e)
            targets = ends[::-1][: 1 + self.both]
            h = side_by_side(apply, "node_model", h, *(aggregate(self.aggregation, e, at, len(h)) for at in targets))
            messages.append(e)
            states.append(h)
        return Passed(messages, states, gathered(apply, "classifier", h, ends, e)[:, 0])


def aggregate(how: Aggregation, messages: Values, targets: Ints, nodes: int) -> Values:
    """A row for each node, which is 0 if it has no message."""
    counts, real = np.bincount(targets, minlength=nodes)[:, None], messages.dtype.kind == "f"
    work, start = messages.dtype, 0
    if how == "max":
        start = messages.min(initial=0)
    elif not real and messages.size:
        work = dtype_for((Format.covering(messages).magnitude + 1) * int(counts.max()) << MEAN_BITS)
    columns = np.full((messages.shape[1], nodes), start, work)
    # `at` is many times faster on one axis.
    for column, values in zip(columns, messages.T, strict=True):
        (np.maximum if how == "max" else np.add).at(column, targets, values.astype(work))
    if how != "mean":
        return np.where(counts > 0, columns.T, 0)
    divisors = np.maximum(counts, 1).astype(work)
    if real:
        return columns.T / divisors
    raised = columns.T << MEAN_BITS - 1
    return 2 * (raised // divisors) + (raised % divisors != 0).astype(work)


def aggregate_format(how: Aggregation, messages: Format, edge_capacity: int) -> Format:
    factor = {"sum": edge_capacity, "mean": 1 << MEAN_BITS, "max": 1}[how]
    return messages * Format(0, factor)


@dataclass(frozen=True, eq=False)
class InteractionSpec:
    scheme: Scheme
    #: Those of node_encoder, edge_encoder, edge_model, node_model and classifier that the scheme has.
    mlps: dict[str, Mlp]
    #: The most nodes and the most edges in an event. Degrees have no limit.
    capacity: int
    edge_capacity: int

    def __post_init__(self) -> None:
        check_capacity("capacity", self.capacity)
        check_capacity("edge_capacity", self.edge_capacity)
        scheme, h, e = self.scheme, self.state, self.message
        first_h, _, first_e = self.mlps["edge_model"].inputs
        summary = Vector(e.size, aggregate_format(scheme.aggregation, e.format, self.edge_capacity))
        wanted = {
            "edge_model": (first_h, first_h, first_e),
            "node_model": (first_h, *[summary] * (1 + scheme.both)),
            "classifier": (h, h, e),
        }
        wanted |= {"node_encoder": (self.x,)} if scheme.node_encoder else {}
        if scheme.edge_encoder:
            wanted["edge_encoder"] = (self.x, self.x) if scheme.edge_encoder == "ends" else (self.edge_attr,)
        encoded = {"node_encoder": first_h, "edge_encoder": first_e}
        if (
            scheme.steps < 1
            or wanted != {name: mlp.inputs for name, mlp in self.mlps.items()}
            or any(self.mlps[name].output != vector for name, vector in encoded.items() if name in self.mlps)
            or (scheme.steps > 1 and (first_h, first_e) != (h, e))
        ):
            raise ValueError(f"The MLPs do not fit together as {scheme}")

    @property
    def x(self) -> Vector:
        return self.mlps["node_encoder" if self.scheme.node_encoder else "edge_model"].inputs[0]

    @property
    def edge_attr(self) -> Vector:
        if self.scheme.edge_encoder == "ends":
            return Vector(0, Format(0, 0))
        return self.mlps["edge_encoder" if self.scheme.edge_encoder else "edge_model"].inputs[-1]

    @property
    def state(self) -> Vector:
        return self.mlps["node_model"].output

    @property
    def message(self) -> Vector:
        return self.mlps["edge_model"].output

    @property
    def scores(self) -> Format:
        return self.mlps["classifier"].output.format

    def status(self, graph: Graph) -> Status:
        status = node_status(self.capacity, graph.nodes, graph.edge_index)
        return status | Status.OVER_EDGE_CAPACITY if graph.edges > self.edge_capacity else status

    def run(self, graph: Graph, saturated: Counter[str] | None = None) -> Passed:
        """Of events whose status is clear."""
        return self.scheme.run(integer_mlps(self.mlps, saturated), graph)
