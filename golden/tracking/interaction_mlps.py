"""What the graph networks share: an MLP on gathered rows, the sigmoid that ends them, and an event's status."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntFlag
from functools import partial

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Values, Vector
from trigforge.golden.nn.steps import Table

MAX_CAPACITY = 1 << 22
MAX_SCORE_BITS = 16
#: The address bits of the largest table of the sigmoid.
MAX_TABLE_BITS = 12
#: The rows that go through an MLP at a time. Its activations then stay in the processor's cache.
CHUNK = 1 << 13

#: Takes the name of an MLP and its input rows to its output rows, in integers or in floats.
Apply = Callable[[str, Values], Values]


class Status(IntFlag):
    """Why an event's result is void."""

    OVER_CAPACITY = 1
    BAD_INDEX = 2
    OVER_EDGE_CAPACITY = 4


def node_status(capacity: int, nodes: int, edge_index: Ints) -> Status:
    """The indices of an event that is over capacity are not looked at."""
    if nodes > capacity:
        return Status.OVER_CAPACITY
    return Status.BAD_INDEX if edge_index.size and edge_index.max() >= nodes else Status(0)


def check_capacity(name: str, capacity: int) -> None:
    if not 1 <= capacity <= MAX_CAPACITY:
        raise RefusedError(f"{name} must be from 1 to {MAX_CAPACITY:,}, not {capacity:,}.")


@dataclass(frozen=True, eq=False)
class Mlp:
    """A network whose input is several vectors side by side, and whose result is kept as `output`."""

    inputs: tuple[Vector, ...]
    network: Network
    output: Vector

    def __post_init__(self) -> None:
        taken, given = self.network.input, self.network.vectors[self.network.output]
        fits = all(part.format in taken.format for part in self.inputs if part.size)
        if not fits or sum(part.size for part in self.inputs) != taken.size:
            raise ValueError(f"A network that takes {taken} cannot take {self.inputs}")
        if given.size != self.output.size or given.format not in self.output.format:
            raise ValueError(f"A network that gives {given} cannot give {self.output}")


def integer_mlps(mlps: Mapping[str, Mlp], saturated: Counter[str] | None = None) -> Apply:
    """What does not fit a layer's format is counted in `saturated`, under `<MLP>.<layer>`."""
    return partial(_evaluate, mlps, Counter() if saturated is None else saturated)


def _evaluate(mlps: Mapping[str, Mlp], saturated: Counter[str], name: str, rows: Ints) -> Ints:
    mlp = mlps[name]
    if not len(rows):
        return np.zeros((0, mlp.output.size), mlp.output.format.dtype)
    evaluation = mlp.network.evaluate(rows)
    saturated.update({f"{name}.{layer}": count for layer, count in evaluation.saturated.items()})
    return evaluation.values[mlp.network.output].astype(mlp.output.format.dtype, copy=False)


def gathered(apply: Apply, name: str, nodes: Values, edge_index: Ints, *own: Values) -> Values:
    """For each edge, the MLP `name` on its receiver's row of `nodes`, its sender's, and its own rows."""

    def chunk(rows: slice) -> Values:
        senders, receivers = edge_index[:, rows]
        parts = [nodes.take(receivers, axis=0), nodes.take(senders, axis=0), *(values[rows] for values in own)]
        return apply(name, np.concatenate(parts, axis=1))

    return _in_chunks(chunk, edge_index.shape[1])


def side_by_side(apply: Apply, name: str, *parts: Values) -> Values:
    """The MLP `name` on each row of `parts`."""
    return _in_chunks(lambda rows: apply(name, np.concatenate([part[rows] for part in parts], axis=1)), len(parts[0]))


def _in_chunks(chunk: Callable[[slice], Values], count: int) -> Values:
    return np.concatenate([chunk(slice(start, start + CHUNK)) for start in range(0, max(count, 1), CHUNK)])


def sigmoid_table(score_bits: int) -> tuple[Table, int]:
    """A table that gives `(2 ** score_bits - 1) * sigmoid`, and the fractional bits of its argument, which is floored.

    It reaches to where the curve has come within half a code of its end. Up to 10 bits, it is also fine enough to be
    within one code everywhere.
    """
    if not 2 <= score_bits <= MAX_SCORE_BITS:
        raise RefusedError(f"Scores must have from 2 to {MAX_SCORE_BITS} bits, not {score_bits}.")
    top = (1 << score_bits) - 1
    whole = max(int(np.ceil(np.log2(np.log(2 * top)))), 2)
    fraction = min(score_bits - 2, MAX_TABLE_BITS - whole)
    middles = np.ldexp(np.arange(1 << whole + fraction) + 0.5, -fraction)
    return Table(exact(np.rint(top / (1 + np.exp(-middles))).astype(np.int64)), 0, top), fraction


def score_vector(score_bits: int) -> Vector:
    return Vector(1, Format.of_bits(score_bits, signed=False))
