"""The bench of a network on streams. One instance is simulated for each group of channels in turn."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.nn.graph import Loaded, loaded_rows
from trigforge.golden.nn.operations import Dense, Previous
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.loadable import load_words, load_writes
from trigforge.hdl_gen.nn.stream_network import probed
from trigforge.hdl_gen.nn.stream_plan import StreamPlan, longest_lag
from trigforge.testbenches.nn.bench import end_hits
from trigforge.testbenches.registers import write
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Exactly, Script, Step

#: The golden model of a recurrence, which is slow on few channels, works on about this many values at a time.
VALUES = 1 << 25
#: Any other works on one instance at a time, or on as many as have this many values, which fit the processor's cache.
CACHED = 1 << 16
#: From this many samples on, inner layers are compared only if the output is wrong.
LEAN_SAMPLES = 100_000


def channel_words(plan: StreamPlan, loaded: Loaded, channels: int) -> Ints:
    """A row of words for each channel: its weights in `loaded`, and the network's own for the other sets."""
    defaults = {
        op.loadable.name: (op.weights[None].repeat(channels, axis=0), op.bias[None].repeat(channels, axis=0))
        for layer in plan.network.layers
        if isinstance(op := layer.op, Dense) and op.loadable
    }
    return load_words(plan.sets, {**defaults, **loaded})


class StreamBench:
    """`x` has a row for each channel. `loaded` holds each channel's weights, for any sets that differ.

    The golden model's values of the layer `keep` are kept.
    """

    def __init__(self, plan: StreamPlan, x: Ints, loaded: Loaded | None = None, keep: str | None = None) -> None:
        self.plan, self.channels, self.length = plan, len(x), x.shape[1] // plan.network.input.size
        self.instances = -(-len(x) // plan.channels)
        # The last instance's spare turns repeat the last channel.
        rows = np.minimum(np.arange(self.instances * plan.channels), len(x) - 1)
        self.x, self.loaded = x[rows], loaded_rows(loaded or {}, rows)
        self.saturated: Counter[str] = Counter()
        self._keep, self._kept = keep, list[Ints]()

    @property
    def kept(self) -> Ints:
        """A row for each channel, once the script has been played."""
        return np.concatenate(self._kept)[: self.channels]

    def hits(self) -> dict[str, int]:
        own = {"channels with weights of their own": self.channels * bool(self.loaded)} if self.plan.sets else {}
        return {
            **end_hits(self.x, self.plan.network.input.format),
            "a record longer than the history": int(self.length > longest_lag(self.plan.network)),
            "a record straight after another": self.instances - 1,
            **own,
        }

    def script(self) -> Script:
        samples = len(self.x) * self.length
        return Script(self._steps(), "x", "y", samples, self.plan.depth + 2, lean=samples >= LEAN_SAMPLES)

    def _steps(self) -> Iterator[Step]:
        plan, network = self.plan, self.plan.network
        each = plan.channels * self.length * sum(vector.size for vector in network.vectors.values())
        recurs = any(isinstance(layer.op, Previous) for layer in network.layers)
        batch = max((VALUES if recurs else CACHED) // each, 1) * plan.channels
        self.saturated.clear()
        self._kept.clear()
        for start in range(0, len(self.x), batch):
            rows = slice(start, start + batch)
            loaded = loaded_rows(self.loaded, rows)
            golden = network.evaluate(self.x[rows], loaded)
            self.saturated.update(golden.saturated)
            if self._keep:
                self._kept.append(golden.values[self._keep])
            words = channel_words(plan, loaded, len(self.x[rows])) if plan.sets else None
            for first in range(0, len(self.x[rows]), plan.channels):
                own = slice(first, first + plan.channels)
                if words is not None and (loaded or start + first == 0):
                    yield write(*load_writes(words[own]))
                yield self._record({name: values[own] for name, values in golden.values.items()})

    def _record(self, values: dict[str, Ints]) -> Step:
        plan, count = self.plan, self.plan.channels * self.length

        def beats(name: str) -> dict[str, Ints]:
            return {"data": values[name].reshape(plan.channels, self.length, -1).swapaxes(0, 1).reshape(count, -1)}

        y = beats(plan.network.output) | {"status": np.arange(count) % plan.channels}
        inner = {name: Exactly(beats(name)) for name in probed(plan.network)}
        expect = inner | {"y": Exactly(y, plan.latency + np.arange(count))}
        return Step({"x": beats(INPUT)}, expect, bound=count + plan.depth + 1, barrier=True)

    def outputs(self, run: Run) -> Ints | None:
        """What the Verilog put out, with a row for each channel, or None unless it is all there."""
        if run.traces["y"].beats != len(self.x) * self.length:
            return None
        beats = run.traces["y"].received()["data"].reshape(self.instances, self.length, self.plan.channels, -1)
        return beats.swapaxes(1, 2).reshape(len(self.x), -1)[: self.channels]
