"""The bench of a network: vectors to beats, every layer's beats checked, and beats back to vectors."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.ports import Channel
from trigforge.hdl_gen.vectors import beats_for
from trigforge.testbenches.engine import Words
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Difference, Exactly, Script, Step

#: The most cycles in one step of the script, and the most elements of one layer that the golden model takes at a time,
#: which keeps them in the processor's cache. A step may have several such pieces.
CHUNK, PIECES = 1 << 17, 8
#: With more inner values than this a cycle, on this many rows, those are compared only if the output is wrong.
LEAN_VALUES, LEAN_ROWS = 64, 2000


def row_size(vector: Vector) -> int:
    """The elements of one inference."""
    return vector.size * (vector.length or 1)


def heaviest_row(network: Network) -> Ints | None:
    """The weights of the first layer's output that has the widest range, if that layer is dense."""
    if not isinstance(first := network.layers[0].op, Dense):
        return None
    return first.weights[np.argmax(np.subtract(*first.reaches(Format(0, 1))[::-1]))]


def end_hits(x: Ints, values: Format) -> dict[str, int]:
    ends = {"an input at the bottom of its format": values.lo, "an input at the top of its format": values.hi}
    return {name: int(np.count_nonzero(x == end)) for name, end in ends.items()}


def vector_beats(vectors: Ints, lanes: int, length: int = 1) -> Beats:
    """Rows of `length` vectors as beats of `lanes` elements. Each vector begins a beat, and spare lanes are zero."""
    count, size = len(vectors), vectors.shape[1] // length
    data = np.zeros((count * length, beats_for(size, lanes) * lanes), vectors.dtype)
    data[:, :size] = vectors.reshape(-1, size)
    beats = length * beats_for(size, lanes)
    return {"data": data.reshape(-1, lanes), "last": np.tile(np.arange(beats) == beats - 1, count)}


@dataclass(frozen=True)
class _Vectors:
    """Rows of the golden model that the layer `name` must put out. They become beats only if they are compared."""

    plan: Plan
    name: str
    pieces: list[Ints]
    schedule: Ints | None = None

    @property
    def events(self) -> int:
        return sum(map(len, self.pieces))

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        """Names a wrong element by its place in the layer as it was given, not by its lane."""
        vector, lanes = self.plan.source.vectors[self.name], self.plan.lanes(self.name)
        length, kept = vector.length or 1, self.plan.kept.get(self.name, slice(None))
        rows = np.concatenate(self.pieces).reshape(self.events, length, -1)[..., kept].reshape(self.events, -1)
        wrong = Exactly(vector_beats(rows, lanes, length)).compare(channel, actual, complete=complete)
        if wrong is None or not wrong.element.startswith("data["):
            return wrong
        places = np.arange(vector.size)[kept]
        position, beat = divmod(wrong.beat % (length * (beats := beats_for(len(places), lanes))), beats)
        index = beat * lanes + int(wrong.element[len("data[") : -1])
        element = f"[{places[index]}]" if index < len(places) else "[a spare lane]"
        return replace(wrong, element=channel.name + f"[{position}]" * (length > 1) + element)


class NetworkBench:
    """Sends the rows of `x` back to back."""

    def __init__(self, plan: Plan, x: Ints) -> None:
        self.plan, self.x = plan, x
        #: By layer, for the rows that have been sent.
        self.saturated: Counter[str] = Counter()

    def script(self) -> Script:
        inner = sum(map(row_size, list(self.plan.network.vectors.values())[1:-1]))
        lean = inner > LEAN_VALUES * self.plan.ii and len(self.x) >= LEAN_ROWS
        return Script(self._steps(), "x", "y", len(self.x), self.plan.drain + 2, lean)

    def _steps(self) -> Iterator[Step]:
        plan, network = self.plan, self.plan.source
        piece = max(CHUNK // max(plan.ii, *map(row_size, network.vectors.values())), 1)
        rows = min(piece * PIECES, max(CHUNK // plan.ii, 1))
        self.saturated.clear()
        for start in range(0, len(self.x), rows):
            x, values = self.x[start : start + rows], defaultdict[str, list[Ints]](list)
            for golden in (network.evaluate(x[first : first + piece]) for first in range(0, len(x), piece)):
                self.saturated.update(golden.saturated)
                for name in plan.foldings:
                    values[name].append(golden.values[name])
            schedule = np.add.outer(plan.ii * np.arange(start, start + len(x)), plan.schedule).ravel()
            expect = {name: _Vectors(plan, name, values[name]) for name in list(plan.foldings)[:-1]}
            expect["y"] = _Vectors(plan, network.output, values[network.output], schedule)
            send = {"x": vector_beats(x, plan.lanes(INPUT), network.input.length or 1)}
            yield Step(send, expect, bound=len(x) * plan.ii + (plan.drain + 1) * (start == 0))

    def hits(self) -> dict[str, int]:
        values, weights = self.plan.network.input.format, heaviest_row(self.plan.network)
        hits = end_hits(self.x, values) | {"inferences back to back": len(self.x) - 1}
        if weights is not None:
            x = self.x.reshape(-1, len(weights))
            lowest, highest = x == values.lo, x == values.hi
            for name, rising, falling in (("largest", highest, lowest), ("smallest", lowest, highest)):
                reached = rising[:, weights > 0].all(axis=1) & falling[:, weights < 0].all(axis=1)
                hits[f"the widest first sum at its {name}"] = int(reached.sum())
        return hits | {"a value that saturates": self.saturated.total()}

    def outputs(self, run: Run) -> Ints | None:
        """The rows that the Verilog put out, or None unless it put out just as many as it should."""
        network, trace = self.plan.network, run.traces["y"]
        if trace.beats != len(self.x) * len(self.plan.schedule):
            return None
        y = network.vectors[network.output]
        return trace.received()["data"].reshape(len(self.x), y.length or 1, -1)[..., : y.size].reshape(len(self.x), -1)
