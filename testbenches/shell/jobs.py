"""A kernel's own script as runs of its shell, and the check of what those leave in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.shell.plan import RESULT, SETTINGS, ShellPlan, Status
from trigforge.testbenches.engine import PAYLOAD, TAKEN, Words
from trigforge.testbenches.packing import pack
from trigforge.testbenches.scoreboard import Scoreboard
from trigforge.testbenches.script import Expected, Script, Step
from trigforge.testbenches.shell.buffers import from_buffers, read_result, settings_buffer, to_buffers


@dataclass(frozen=True)
class Job:
    """One run: the writes to the kernel's registers, each source's packed beats, and each sink's due events."""

    plan: ShellPlan
    writes: Ints
    beats: dict[str, Words]
    expected: dict[str, list[Expected]]
    #: The most cycles that the kernel alone takes, with no stalls.
    bound: int

    @property
    def inputs(self) -> dict[str, bytes]:
        """The contents of each buffer that the shell reads."""
        contents = {SETTINGS.name: settings_buffer(self.writes)} if self.plan.has_settings else {}
        for source in self.plan.sources:
            contents |= to_buffers(source, self.beats[source.name])
        return contents

    def counts(self, capacity: int) -> dict[str, int]:
        """The arguments that are not pointers, for output buffers of `capacity` beats."""
        sizes = {source.size: len(self.beats[source.name]) for source in self.plan.sources}
        sizes |= {sink.size: capacity for sink in self.plan.sinks}
        return sizes | {"settings_count": len(self.writes), "timeout": 0}

    def faults(self, outputs: Mapping[str, bytes]) -> list[str]:
        """What is wrong with the buffers that the shell wrote, by the checks of the kernel's own bench."""
        result = read_result(self.plan, outputs[RESULT.name])
        faults = [f"The status is {Status(result['status']).name}."] if result["status"] else []
        for sink in self.plan.sinks:
            board, count = Scoreboard(sink.channel), result[f"{sink.name}_written"]
            for expected in self.expected[sink.name]:
                board.expect(expected)
            offers = np.zeros((count, PAYLOAD + sink.channel.words), np.uint64)
            offers[:, TAKEN], offers[:, PAYLOAD:] = 1, from_buffers(sink, outputs, count)
            board.observe(offers)
            if board.failure:
                faults.append(board.failure.message)
            elif board.trace.events != board.goal:
                faults.append(f"Buffer {sink.name} holds {board.trace.events} events, and should hold {board.goal}.")
        return faults


def jobs(plan: ShellPlan, script: Script) -> Iterator[Job]:
    """A run for each stretch of `script` between two barriers or resets. A register is written after a barrier.

    The kernel is reset after a run, so each one repeats all the writes since the script's own last reset.
    """
    writes, stretch = np.empty((0, 2), np.int64), list[Step]()

    def ended() -> Iterator[Job]:
        beats, expected = {}, {}
        for source in plan.sources:
            chunks = [pack(source.channel, step.send[source.name]) for step in stretch if source.name in step.send]
            beats[source.name] = np.concatenate([np.empty((0, source.channel.words), np.uint64), *chunks])
        for sink in plan.sinks:
            expected[sink.name] = [step.expect[sink.name] for step in stretch if sink.name in step.expect]
        if any(map(len, beats.values())):
            yield Job(plan, writes, beats, expected, sum(step.bound for step in stretch))
        stretch.clear()

    for step in script.steps:
        if step.reset:
            yield from ended()
            writes = writes[:0]
        if "axi_aw" in step.send:
            writes = np.vstack([writes, np.column_stack([step.send["axi_aw"]["addr"], step.send["axi_w"]["data"]])])
        stretch.append(step)
        if step.barrier:
            yield from ended()
    yield from ended()
