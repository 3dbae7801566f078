"""Simulates a design's Verilog and checks it against its golden model."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from trigforge.designs import Design, Inputs, Source, load, read_inputs
from trigforge.foreign import read_rtl
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Arrays, Declared, Review
from trigforge.testbenches.build import build
from trigforge.testbenches.run import EngineName, Run, play
from trigforge.testbenches.scoreboard import Failure
from trigforge.testbenches.script import random_stalls

MAX_STALL = 0.99


@dataclass(frozen=True)
class Result:
    """The verdict on one design. Figures are in cycles, measured in RTL simulation, and None if not measured."""

    name: str
    engine: EngineName
    clock_mhz: float
    stall: float
    seed: int
    declared: Declared
    run: Run
    review: Review
    #: The files that were simulated, unless they came from the user's own folder.
    verilog: dict[str, str] | None
    #: The command that repeats the run with waveforms, if its inputs are in a file.
    replay: str | None

    @property
    def failures(self) -> list[Failure]:
        return [*self.run.failures, *self.review.failures]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def outputs(self) -> Arrays | None:
        """Decoded from what the Verilog put out, or None if it stopped short."""
        return self.review.outputs

    @property
    def latency(self) -> int | None:
        return self.run.latency

    @property
    def ii(self) -> float | None:
        return self.run.ii

    @property
    def cycles(self) -> int | None:
        return self.run.cycles

    @property
    def first_difference(self) -> str | None:
        """The first stage on the way from input to output, such as a layer, that puts out a wrong value."""
        wrong = (failure.stream for failure in self.failures if failure.kind == "value")
        return next((self.review.stages.get(stream, stream) for stream in wrong), None)

    @property
    def diagnosis(self) -> list[str]:
        """What went wrong and how to look at it, a line each."""
        lines = [failure.message for failure in self.failures]
        if self.first_difference:
            lines.append(f"The first stage that differs is {self.first_difference}.")
        if lines and self.replay:
            lines.append(f"Replay with waveforms: {self.replay}")
        return lines


def simulate(
    design: Design | Source,
    inputs: Inputs | None = None,
    *,
    engine: EngineName | None = None,
    stall: float = 0.0,
    seed: int = 0,
    waves: Source | None = None,
    rtl: Source | None = None,
    progress: Callable[[str, float], None] = lambda phase, share: None,
) -> Result:
    """Check `design` on `inputs`, on those that it was loaded with, or on its own workload.

    The engine is `native` for given inputs and `cocotb` otherwise. Each port stalls on the share `stall` of cycles.
    `waves` names a VCD file to write. `rtl` names a folder of Verilog to check in place of ours, whose timing is
    then measured and not assumed.
    """
    if not 0 <= stall <= MAX_STALL:
        raise RefusedError(f"The stall share must be from 0 to {MAX_STALL}, not {stall}.")
    if seed < 0:
        raise RefusedError(f"The seed must be 0 or more, not {seed}.")
    if engine not in (None, *get_args(EngineName)):
        raise RefusedError(f"The engine must be cocotb or native, not {engine!r}.")
    if not isinstance(design, Design):
        design = load(design, inputs)
    elif inputs is not None:
        design = replace(design, inputs=read_inputs(design.kernel, inputs), arguments=None)
    engine = engine or ("cocotb" if design.inputs is None else "native")
    bench = design.kernel.bench(design.kernel.workload(seed) if design.inputs is None else design.inputs)

    progress("writing Verilog", 0)
    sources = design.rtl if rtl is None else read_rtl(Path(rtl), design.rtl.channels)
    progress("compiling", 0)
    model = build(sources, waves=waves is not None)
    if waves is not None:
        Path(waves).parent.mkdir(parents=True, exist_ok=True)
    attempt = partial(
        play,
        model,
        engine=engine,
        stalls=random_stalls(model.channels, stall, seed),
        seed=seed,
        waves=None if waves is None else Path(waves),
        foreign=rtl is not None,
        progress=lambda share: progress("simulating", share),
    )
    probes = {channel.name for channel in design.rtl.channels if channel.role == "probe"}
    script, absent = bench.script(), probes - {channel.name for channel in model.channels}
    run = attempt(script, unwatched=probes if script.lean else absent)
    if script.lean and not run.passed:
        run = attempt(bench.script(), unwatched=absent)
    progress("reviewing", 1)
    review = bench.review(run)

    options = ["--engine", engine, "--stall", str(stall), "--seed", str(seed), *(["--rtl", str(rtl)] if rtl else [])]
    return Result(
        name=design.name,
        engine=engine,
        clock_mhz=design.settings.running_mhz,
        stall=stall,
        seed=seed,
        declared=bench.declared if rtl is None else Declared(),
        run=run,
        review=review,
        verilog=sources.files if rtl is None else None,
        replay=shlex.join(["trigforge", "sim", *design.arguments, *options, "--waves"]) if design.arguments else None,
    )
