"""One kernel's Verilog, compiled, and its check against the golden model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from trigforge.designs import Design
from trigforge.foreign import read_rtl
from trigforge.fuzz.trials import Staged, stream_hits
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.top import without_power_up
from trigforge.kernel import Bench, Declared
from trigforge.result import Result
from trigforge.testbenches.build import build
from trigforge.testbenches.coverage import measure_coverage
from trigforge.testbenches.engine import Engine, Setup
from trigforge.testbenches.run import EngineName, Run, play
from trigforge.testbenches.script import random_stalls

MAX_STALL = 0.99
#: Takes the name of a phase, and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Conditions:
    """How a design is simulated."""

    engine: EngineName | Callable[[Setup], Engine]
    stall: float = 0.0
    seed: int = 0
    waves: Path | None = None
    #: Verilog to check in place of ours.
    folder: Path | None = None
    coverage: bool = False

    def __post_init__(self) -> None:
        if not callable(self.engine) and self.engine not in ("cocotb", "native"):
            raise RefusedError(f"The engine must be cocotb or native, not {self.engine!r}.")
        if not 0 <= self.stall <= MAX_STALL:
            raise RefusedError(f"The stall share must be from 0 to {MAX_STALL}, not {self.stall}.")
        if self.seed < 0:
            raise RefusedError(f"The seed must be 0 or more, not {self.seed}.")

    @property
    def engine_name(self) -> EngineName:
        return "cocotb" if callable(self.engine) else self.engine


class Harness:
    """A design's Verilog, or the Verilog in `folder`, compiled once for any number of runs.

    With `scrambled`, our registers have no power-up values, so that only the reset puts them right.
    """

    def __init__(self, design: Design, folder: Path | None, *, waves: bool = False, scrambled: bool = False) -> None:
        self.design, self.foreign = design, folder is not None
        self.sources = design.rtl if folder is None else read_rtl(folder, design)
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

    @cached_property
    def _estimate(self) -> Resources | None:
        return None if self.foreign else self.design.kernel.estimate()

    def check(self, bench: Bench | Staged, how: Conditions, progress: Progress) -> Result:
        if how.waves is not None:
            how.waves.parent.mkdir(parents=True, exist_ok=True)
        options = {"engine": how.engine, "waves": how.waves, "progress": partial(progress, "simulating")}
        if isinstance(bench, Staged):
            trial = bench.trial
            stalls, stall, seed = trial.stalls(self.model.channels), max(trial.gaps, trial.stall), trial.seed
            run = self.play_trial(bench, **options)
            declared, hits, review = Declared(), dict(bench.hits(run)), bench.review(run)
        else:
            stalls, stall, seed = random_stalls(self.model.channels, how.stall, how.seed), how.stall, how.seed
            run = self.play_bench(bench, stalls=stalls, seed=seed, **options)
            progress("reviewing", 1)
            declared, hits, review = bench.declared, {**stream_hits(run), **bench.hits()}, bench.review(run)
        covered = None
        if how.coverage:
            progress("measuring coverage", 1)
            script = bench.script if isinstance(bench, Staged) else bench.script()
            covered = measure_coverage(self.sources, [(script, stalls)], foreign=self.foreign)
        return Result(
            name=self.design.name,
            engine=how.engine_name,
            clock_mhz=self.design.settings.running_mhz,
            device=self.design.settings.device,
            stall=stall,
            seed=seed,
            declared=Declared() if self.foreign else declared,
            run=run,
            review=review,
            corners=hits,
            coverage=covered,
            estimate=self._estimate,
            verilog=None if self.foreign else self.sources.files,
            replay=None,
        )


def compiled(design: Design, how: Conditions, progress: Progress) -> Harness:
    progress("writing Verilog", 0)
    assert design.rtl
    progress("compiling", 0)
    return Harness(design, how.folder, waves=how.waves is not None, scrambled=design.trial is not None)
