"""The bench of a network: vectors to beats, every layer's beats checked, and beats back to vectors."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.operations import Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.ports import Channel
from trigforge.hdl_gen.vectors import beats_for
from trigforge.testbenches.engine import Words
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Difference, Exactly, Script, Step

#: The most elements of one layer, and the most cycles, in one step of the script.
CHUNK = 1 << 17


def row_size(vector: Vector) -> int:
    """The elements of one inference."""
    return vector.size * (vector.length or 1)


def vector_beats(vectors: Ints, lanes: int, length: int = 1) -> Beats:
    """Rows of `length` vectors as beats of `lanes` elements. Each vector begins a beat, and spare lanes are zero."""
    count, size = len(vectors), vectors.shape[1] // length
    data = np.zeros((count * length, beats_for(size, lanes) * lanes), vectors.dtype)
    data[:, :size] = vectors.reshape(-1, size)
    beats = length * beats_for(size, lanes)
    return {"data": data.reshape(-1, lanes), "last": np.tile(np.arange(beats) == beats - 1, count)}


@dataclass(frozen=True)
class _Vectors(Exactly):
    """Names a wrong element by its place in the vector, and in a frame by its position too, not by its lane."""

    length: int = 1

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        wrong = super().compare(channel, actual, complete=complete)
        if wrong is None or not wrong.element.startswith("data["):
            return wrong
        total, lanes = self.beats["data"].shape
        position, beat = divmod(wrong.beat % (total // self.events), total // self.events // self.length)
        index = beat * lanes + int(wrong.element[len("data[") : -1])
        place = f"[{position}][{index}]" if self.length > 1 else f"[{index}]"
        return replace(wrong, element=channel.name + place)


class NetworkBench:
    """Sends the rows of `x` back to back."""

    def __init__(self, plan: Plan, x: Ints) -> None:
        self.plan, self.x = plan, x
        #: By layer, for the rows that have been sent.
        self.saturated: Counter[str] = Counter()

    def script(self) -> Script:
        return Script(self._steps(), "x", "y", len(self.x), linger=self.plan.drain + 2)

    def _steps(self) -> Iterator[Step]:
        plan, network = self.plan, self.plan.network
        lengths = {name: vector.length or 1 for name, vector in network.vectors.items()}
        rows = max(CHUNK // max(plan.ii, *map(row_size, network.vectors.values())), 1)
        self.saturated.clear()
        for start in range(0, len(self.x), rows):
            golden = network.evaluate(self.x[start : start + rows])
            self.saturated.update(golden.saturated)
            beats = {
                name: vector_beats(values, plan.lanes(name), lengths[name]) for name, values in golden.values.items()
            }
            starts = plan.ii * np.arange(start, start + len(golden.values[INPUT]))
            send = {"x": beats.pop(INPUT)}
            schedule = np.add.outer(starts, plan.schedule).ravel()
            expect = {"y": _Vectors(beats.pop(network.output), schedule, lengths[network.output])}
            expect |= {name: _Vectors(inner, length=lengths[name]) for name, inner in beats.items()}
            yield Step(send, expect, bound=len(starts) * plan.ii + (plan.drain + 1) * (start == 0))

    def outputs(self, run: Run) -> Ints | None:
        """The rows that the Verilog put out, or None unless it put out just as many as it should."""
        network, trace = self.plan.network, run.traces["y"]
        if trace.beats != len(self.x) * len(self.plan.schedule):
            return None
        y = network.vectors[network.output]
        return trace.received()["data"].reshape(len(self.x), y.length or 1, -1)[..., : y.size].reshape(len(self.x), -1)
