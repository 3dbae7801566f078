"""Simulates a design's Verilog and checks it against its golden model."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from trigforge.designs import Design, Inputs, Source, load, read_inputs
from trigforge.devices import DeviceName
from trigforge.foreign import read_rtl
from trigforge.fuzz.trials import Staged, Trial, stream_hits
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.top import without_power_up
from trigforge.kernel import Arrays, Bench, Declared, Review
from trigforge.testbenches.build import build
from trigforge.testbenches.coverage import Coverage, measure_coverage
from trigforge.testbenches.engine import Engine, Setup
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
    device: DeviceName
    stall: float
    seed: int
    declared: Declared
    run: Run
    review: Review
    #: How often each named corner case came up.
    corners: Mapping[str, int]
    coverage: Coverage | None
    #: From the plan, not from synthesis.
    estimate: Resources | None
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


class Harness:
    """A design's Verilog, or the Verilog in `folder`, compiled once for any number of runs.

    With `scrambled`, our registers have no power-up values, so that only the reset puts them right.
    """

    def __init__(self, design: Design, folder: Path | None, *, waves: bool = False, scrambled: bool = False) -> None:
        self.foreign = folder is not None
        self.sources = design.rtl if folder is None else read_rtl(folder, design.rtl.channels)
        self.model = build(
            without_power_up(self.sources) if scrambled and not self.foreign else self.sources, waves=waves
        )
        self.probes = {channel.name for channel in design.rtl.channels if channel.role == "probe"}
        self._absent = self.probes - {channel.name for channel in self.model.channels}

    def play_trial(self, staged: Staged, **options: Any) -> Run:
        return staged.play(self.model, foreign=self.foreign, unwatched=self._absent, **options)

    def play_bench(self, bench: Bench, **options: Any) -> Run:
        script, options = bench.script(), {**options, "foreign": self.foreign}
        run = play(self.model, script, unwatched=self.probes if script.lean else self._absent, **options)
        if script.lean and not run.passed:
            return play(self.model, bench.script(), unwatched=self._absent, **options)
        return run


def simulate(
    design: Design | Source,
    inputs: Inputs | Trial | None = None,
    *,
    engine: EngineName | None = None,
    stall: float = 0.0,
    seed: int = 0,
    waves: Source | None = None,
    rtl: Source | None = None,
    coverage: bool = False,
    progress: Callable[[str, float], None] = lambda phase, share: None,
) -> Result:
    """Check `design` on `inputs`, on those that it was loaded with, or on its own workload.

    The engine is `native` for given inputs and `cocotb` otherwise. Each port stalls on the share `stall` of cycles,
    but a trial has its own stalls and seed. `waves` names a VCD file to write. `rtl` names a folder of Verilog to
    check in place of ours, whose timing is then measured and not assumed.
    """
    if engine not in (None, *get_args(EngineName)):
        raise RefusedError(f"The engine must be cocotb or native, not {engine!r}.")
    options = {"stall": stall, "seed": seed, "waves": waves, "rtl": rtl, "coverage": coverage, "progress": progress}
    return simulate_on(engine, design, inputs, **options)  # type: ignore[arg-type]


def simulate_on(
    engine: EngineName | Callable[[Setup], Engine] | None,
    design: Design | Source,
    inputs: Inputs | Trial | None,
    *,
    stall: float,
    seed: int,
    waves: Source | None = None,
    rtl: Source | None = None,
    coverage: bool = False,
    progress: Callable[[str, float], None] = lambda phase, share: None,
) -> Result:
    """`simulate`, on any engine."""
    if not 0 <= stall <= MAX_STALL:
        raise RefusedError(f"The stall share must be from 0 to {MAX_STALL}, not {stall}.")
    if seed < 0:
        raise RefusedError(f"The seed must be 0 or more, not {seed}.")
    design = _with_inputs(design, inputs)
    kernel, trial, folder = design.kernel, design.trial, design.folder if rtl is None else Path(rtl)
    engine = engine or ("cocotb" if design.inputs is None and trial is None else "native")
    staged = Staged(kernel, trial) if trial else None
    bench = staged or kernel.bench(kernel.workload(seed) if design.inputs is None else design.inputs)

    progress("writing Verilog", 0)
    assert design.rtl
    progress("compiling", 0)
    harness = Harness(design, folder, waves=waves is not None, scrambled=trial is not None)
    if waves is not None:
        Path(waves).parent.mkdir(parents=True, exist_ok=True)
    options = {"engine": engine, "waves": waves and Path(waves), "progress": partial(progress, "simulating")}
    channels = harness.model.channels
    if isinstance(bench, Staged):
        stalls, stall, seed = bench.trial.stalls(channels), max(bench.trial.gaps, bench.trial.stall), bench.trial.seed
        run = harness.play_trial(bench, **options)
        declared, hits, review = Declared(), dict(bench.hits(run)), bench.review(run)
    else:
        run = harness.play_bench(bench, stalls=(stalls := random_stalls(channels, stall, seed)), seed=seed, **options)
        progress("reviewing", 1)
        declared, hits, review = bench.declared, {**stream_hits(run), **bench.hits()}, bench.review(run)
    covered = None
    if coverage:
        progress("measuring coverage", 1)
        script = bench.script if isinstance(bench, Staged) else bench.script()
        covered = measure_coverage(harness.sources, [(script, stalls)], foreign=harness.foreign)

    name = "cocotb" if callable(engine) else engine
    words = ["--engine", name, *(() if trial else ("--stall", str(stall), "--seed", str(seed)))]
    words += ["--rtl", str(rtl)] if rtl else []
    return Result(
        name=design.name,
        engine=name,
        clock_mhz=design.settings.running_mhz,
        device=design.settings.device,
        stall=stall,
        seed=seed,
        declared=Declared() if harness.foreign else declared,
        run=run,
        review=review,
        corners=hits,
        coverage=covered,
        estimate=None if harness.foreign else kernel.estimate(),
        verilog=None if harness.foreign else harness.sources.files,
        replay=shlex.join(["trigforge", "sim", *design.arguments, *words, "--waves"]) if design.arguments else None,
    )


def _with_inputs(design: Design | Source, inputs: Inputs | Trial | None) -> Design:
    if isinstance(inputs, Trial):
        return replace(_with_inputs(design, None), trial=inputs, arguments=None)
    if not isinstance(design, Design):
        return load(design, inputs)
    if inputs is None:
        return design
    return replace(design, inputs=read_inputs(design.kernel, inputs), trial=None, arguments=None)
