"""A trial: several inputs of one design in one run, with stalls, pauses and resets. It needs nothing of a kernel
but its bench."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.ports import Channel
from trigforge.kernel import Arrays, Bench, Kernel, Review
from trigforge.testbenches.build import Model
from trigforge.testbenches.cache import fingerprint
from trigforge.testbenches.engine import Words
from trigforge.testbenches.register_script import register_script
from trigforge.testbenches.run import Run, play
from trigforge.testbenches.scoreboard import Failure
from trigforge.testbenches.script import Difference, Expected, Script, Step, random_stalls

#: A prime. Trials are short, and a longer pattern would take longer to make than they do to run.
_STALL_PERIOD = 509


@dataclass(frozen=True, eq=False)
class Item:
    """One input. With none, it is the kernel's event past its capacity, or with `registers` a check of those."""

    inputs: Arrays | None
    #: Whether it follows the item before at once, instead of after that one's outputs.
    joined: bool = False
    #: Idle cycles after it is sent.
    pause: int = 0
    #: If set, only this share of it is sent, and the circuit is reset after the pause.
    cut: float | None = None
    registers: bool = False


@dataclass(frozen=True, eq=False)
class Trial:
    items: tuple[Item, ...]
    #: The shares of cycles on which inputs have gaps and outputs are stalled.
    gaps: float = 0.0
    stall: float = 0.0
    #: Seeds those, and what every register and RAM holds at power-up.
    seed: int = 0

    @property
    def plain(self) -> Arrays | None:
        """Its inputs, if it is no more than a run of `trigforge sim` on them."""
        return self.items[0].inputs if len(self.items) == 1 and self.items[0].cut is None else None

    def stalls(self, channels: Sequence[Channel]) -> dict[str, NDArray[np.bool_]]:
        patterns: dict[str, NDArray[np.bool_]] = {}
        for seed, (role, share) in enumerate((("source", self.gaps), ("sink", self.stall)), 2 * self.seed):
            if share:
                patterns |= random_stalls([each for each in channels if each.role == role], share, seed, _STALL_PERIOD)
        return patterns


@dataclass(frozen=True)
class _AnyTime:
    """What is expected, less its schedule, which counts from a quiet circuit."""

    expected: Expected
    schedule: None = None

    @property
    def events(self) -> int:
        return self.expected.events

    def compare(self, channel: Channel, actual: Words, *, complete: bool) -> Difference | None:
        return self.expected.compare(channel, actual, complete=complete)


class Staged:
    """A trial with its golden results, ready to be played any number of times."""

    def __init__(self, kernel: Kernel, trial: Trial) -> None:
        self.kernel, self.trial = kernel, trial
        self.benches: list[Bench] = []
        scripts = []
        for item in trial.items:
            if item.inputs is not None:
                self.benches.append(kernel.bench(item.inputs))
                scripts.append(self.benches[-1].script())
            elif item.registers and (settings := kernel.hosting().registers):
                scripts.append(register_script(settings, trial.seed))
            elif not item.registers and (overload := kernel.overload()):
                scripts.append(overload)
            else:
                raise RefusedError("An item has no inputs, and this kernel has no capacity to go past or no registers.")
        self.script = replace(scripts[-1], steps=list(self._steps(scripts)), lean=False)

    def _steps(self, scripts: list[Script]) -> Iterator[Step]:
        # The registers' contents, and the cycles that the item before may still need.
        configured, busy = None, 0
        for item, script in zip(self.trial.items, scripts, strict=True):
            steps = list(script.steps)
            first = next(index for index, step in enumerate(steps) if script.input in step.send)
            setup, work = steps[:first], steps[first:]
            wanted = setup and fingerprint([step.send for step in setup])
            if item.joined and busy and not item.registers and (wanted == configured or not setup):
                steps = [replace(step, expect=_any_time(step)) for step in work]
            else:
                yield from [Step(barrier=True)] * bool(busy)
                configured = wanted
            # An input may set the circuit up again on its way, as for each group of channels.
            if {name for step in setup for name in step.send} & {name for step in work for name in step.send}:
                configured = None
            # A bound counts from a reset, and a circuit may have to clear up after the item before.
            steps = [replace(step, bound=step.bound + busy) for step in steps] if busy else steps
            busy = sum(step.bound for step in work) + 1
            if item.cut is None:
                yield from (*steps, Step(pause=item.pause))
            else:
                yield from (*steps[:-1], _cut_short(steps[-1], item.cut), Step(pause=item.pause), Step(reset=True))
                configured, busy = None, 0

    def play(self, model: Model, **options: Any) -> Run:
        """`options` are those of `play`."""
        run = play(model, self.script, stalls=self.trial.stalls(model.channels), seed=self.trial.seed, **options)
        # A reset may rightly leave nothing to check.
        if self.trial.items[-1].cut is None:
            return run
        return replace(run, failures=tuple(failure for failure in run.failures if failure.kind != "empty"))

    def review(self, run: Run) -> Review:
        """That of the kernel for a plain trial that has passed, with its outputs held to the prediction too."""
        if self.trial.plain is None or not run.passed:
            return Review(None)
        review, wanted = self.benches[0].review(run), self.kernel.predict(self.trial.plain)
        wrong = [
            Failure("source", run.output, None, f"{name}, as decoded from the Verilog's beats, is not the prediction.")
            for name in wanted
            if review.outputs is None or not np.array_equal(review.outputs[name], wanted[name], equal_nan=True)
        ]
        return review + Review(None, failures=wrong)

    def hits(self, run: Run) -> Counter[str]:
        """How often each corner case came up: those of any circuit, and the kernel's own."""
        items, hits = self.trial.items, stream_hits(run)
        hits["a reset in mid-event"] = sum(item.cut is not None for item in items)
        hits["an input with no reset after the one before"] = sum(item.cut is None for item in items[:-1])
        names = {False: "an event past the capacity", True: "byte writes and stray addresses"}
        hits.update(names[item.registers] for item in items if item.inputs is None)
        for bench in self.benches:
            hits.update(bench.hits())
        return hits


def stream_hits(run: Run) -> Counter[str]:
    names = {run.input: "the input is held back", run.output: "the output is stalled"}
    return Counter({title: run.traces[name].stalled for name, title in names.items() if run.traces[name].channel.ready})


def _any_time(step: Step) -> dict[str, Expected]:
    return {name: _AnyTime(expected) for name, expected in step.expect.items()}


def _cut_short(step: Step, share: float) -> Step:
    send = {
        name: {field: values[: max(round(share * len(values)), 1)] for field, values in beats.items()}
        for name, beats in step.send.items()
    }
    return replace(step, send=send, barrier=False, stranded=len(send) > 1)
