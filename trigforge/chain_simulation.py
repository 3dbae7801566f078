"""Simulates a chain: each stage's RTL is checked on what the RTL of the stage before it put out."""

import copy
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from trigforge.chain import Chain, Stages
from trigforge.designs import Design
from trigforge.harness import Conditions, Harness, Progress, compiled
from trigforge.hdl_gen.resources import RESOURCES
from trigforge.kernel import Arrays, Declared, Review
from trigforge.report.panels import Panel, Share
from trigforge.result import Result
from trigforge.testbenches.run import Run
from trigforge.workers import Workers

#: A worker takes this many pieces at a time.
BATCH = 16


@dataclass
class _Tally:
    """All the runs of one stage."""

    #: The first, or the one that failed.
    shown: Result
    cycles: list[int] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)


class _FailedStageError(Exception):
    pass


class _Simulated(Stages):
    def __init__(self, design: Design, how: Conditions, workers: Workers, progress: Progress) -> None:
        assert isinstance(design.body, Chain)
        super().__init__(design.body)
        self.design, self.how, self.workers, self.progress = design, how, workers, progress
        self.tallies: dict[str, _Tally] = {}
        self._harnesses: dict[str, Harness] = {}

    def outputs(self, stage: str, inputs: Arrays) -> Arrays:
        def progress(phase: str, share: float) -> None:
            self.progress(f"{stage}: {phase}", share)

        how, bench = self.how, self.chain.stages[stage].bench(inputs)
        waves = how.waves and how.waves.with_stem(f"{how.waves.stem}-{stage}")
        first = stage not in self._harnesses
        how = replace(how, waves=waves, folder=how.folder and how.folder / stage, coverage=how.coverage and first)
        if first:
            self._harnesses[stage] = compiled(self.design.stages[stage], how, progress)
        result = self._harnesses[stage].check(bench, how, progress)
        shown = replace(result, name=stage, review=replace(result.review, outputs=None))
        self._add(stage, _Tally(shown, [result.cycles or 0], [result.run.digest]))
        assert result.outputs is not None
        return result.outputs

    def _add(self, stage: str, more: _Tally) -> None:
        tally = self.tallies.setdefault(stage, _Tally(more.shown))
        tally.cycles += more.cycles
        tally.digests += more.digests
        if not more.shown.passed:
            tally.shown = more.shown
            raise _FailedStageError

    def each(self, pieces: Sequence[Arrays]) -> list[Arrays]:
        # The first piece builds every stage, once. A file of waveforms is left with the run that failed.
        near = len(pieces) if self.how.waves else 1
        outputs = super().each(pieces[:near])
        elsewhere = _Simulated(replace(self.design, inputs=None), replace(self.how, coverage=False), Workers(1), _quiet)
        batches = [pieces[start : start + BATCH] for start in range(near, len(pieces), BATCH)]
        tell = partial(self.progress, f"simulating {len(pieces):,} pieces")
        for made, tallies in self.workers.map(elsewhere._batch, batches, tell):
            for stage, tally in tallies.items():
                self._add(stage, tally)
            outputs += made
        return outputs

    def _batch(self, pieces: Sequence[Arrays]) -> tuple[list[Arrays], dict[str, _Tally]]:
        # The threads of a Dask worker share this object, and with it the compiled stages.
        mine, made = copy.copy(self), []
        mine.tallies = {}
        with suppress(_FailedStageError):
            made = Stages.each(mine, pieces)
        return made, {key: replace(each, shown=each.shown.without_verilog()) for key, each in mine.tallies.items()}


def _quiet(phase: str, share: float) -> None:
    pass


def simulate_chain(design: Design, inputs: Arrays, how: Conditions, workers: Workers, progress: Progress) -> Result:
    """It ends at the first stage that fails."""
    run, outputs = _Simulated(design, how, workers, progress), None
    with suppress(_FailedStageError):
        outputs = run.chain.flow(inputs, run)
    tallies = {stage: run.tallies[stage] for stage in run.chain.stages if stage in run.tallies}
    failures = tuple(
        replace(failure, stream=stage, message=f"In the stage {stage}: {failure.message}")
        for stage, tally in tallies.items()
        for failure in tally.shown.failures
    )
    digest = hashlib.sha256("".join(each for tally in tallies.values() for each in tally.digests).encode()).hexdigest()
    review, cycles = Review(outputs), None
    if outputs is not None:
        progress("reviewing", 1)
        cycles = sum(sum(tally.cycles) for tally in tallies.values())
        review = review + run.chain.assess(inputs, outputs) + _stage_review(tallies, cycles)
    return Result(
        name=design.name,
        engine=how.engine_name,
        clock_mhz=design.settings.running_mhz,
        device=design.settings.device,
        stall=how.stall,
        seed=how.seed,
        declared=Declared(),
        run=Run(failures, {}, "", "", None, None, cycles, digest),
        review=review,
        corners={},
        coverage=None,
        estimate=None if how.folder else run.chain.estimate(),
        verilog=None,
        replay=None,
        stages=tuple(tally.shown for tally in tallies.values()),
    )


def _stage_review(tallies: dict[str, _Tally], cycles: int) -> Review:
    slowest, kinds = max(tallies, key=lambda stage: sum(tallies[stage].cycles), default=None), RESOURCES[:-1]
    facts: dict[str, dict[str, Any]] = {
        stage: {
            "runs": len(tally.cycles),
            "cycles": sum(tally.cycles),
            "estimate": tally.shown.estimate,
            "coverage": tally.shown.coverage,
        }
        for stage, tally in tallies.items()
    }
    rows = [
        (
            stage + " (bottleneck)" * (stage == slowest),
            each["runs"],
            each["cycles"],
            Share(each["cycles"] / max(cycles, 1)),
            *(getattr(each["estimate"], kind, None) for kind in kinds),
        )
        for stage, each in facts.items()
    ]
    caption = "Cycles are measured in RTL simulation, a stage at a time. Resources are estimates from the plans."
    panel = Panel("Stages", ("Stage", "Runs", "Cycles", "Share", *kinds), rows, caption)
    return Review(None, [panel], {"stages": facts, "bottleneck": slowest})
