"""One round of fuzzing: one design is built once, and given as many trials as there is time for."""

import itertools
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.strategies import SearchStrategy

from trigforge import strategies
from trigforge.designs import Design
from trigforge.fuzz.shrinking import shrink
from trigforge.fuzz.trials import Item, Staged, Trial
from trigforge.golden.errors import RefusedError
from trigforge.harness import Harness
from trigforge.testbenches.cache import fingerprint
from trigforge.testbenches.coverage import Coverage, measure_coverage

#: For Hypothesis's shrinking, and as much again for ours.
SHRINK_SECONDS = 10
#: After its first ten examples Hypothesis mostly makes near copies, at twice the cost. So it starts again this soon.
BATCH = 20
#: Coverage is measured on the directed trials and on this many of the random ones.
COVERAGE_TRIALS = 60


@dataclass
class Round:
    """What came of one."""

    trials: int = 0
    cycles: int = 0
    #: Spent on trials, after the build.
    seconds: float = 0.0
    hits: Counter[str] = field(default_factory=Counter)
    coverage: Coverage | None = None
    #: What went wrong, and the smallest trial found that shows it.
    fault: str | None = None
    trial: Trial | None = None


class _Fails(AssertionError):
    pass


class _OutOfTime(BaseException):
    """Hypothesis lets it through, as it does Ctrl-C."""


def examples(strategy: SearchStrategy[Any], seed: int, count: int, test: Any, *, shrinking: bool = False) -> None:
    """Gives `test` up to `count` examples, the same ones for the same seed."""
    quiet = hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate, *[Phase.shrink] * shrinking],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    hypothesis.seed(seed)(quiet(hypothesis.given(strategy)(lambda example: test(example))))()


def crash(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {error}"


class Fuzzer:
    def __init__(self, design: Design, rtl: Path | None) -> None:
        self.design, self.harness, self.result = design, Harness(design, rtl, scrambled=True), Round()
        self._played: list[Trial] = []

    def fault(self, trial: Trial, *, review: bool = False) -> str | None:
        """Only with `review` are the outputs decoded and the source model asked, which takes far longer."""
        try:
            staged = Staged(self.design.kernel, trial)
            run = self.harness.play_trial(staged)
            self.result.trials += 1
            self.result.cycles += run.cycles or 0
            self.result.hits.update(staged.hits(run))
            failures = [*run.failures, *(staged.review(run).failures if review else ())]
        except RefusedError:
            raise
        except Exception as error:
            return crash(error)
        return failures[0].message if failures else None

    def run(self, seed: int, seconds: float) -> Round:
        """The kernel's workload and corners, and then random trials until `seconds` have passed or one fails."""
        kernel, result, began = self.design.kernel, self.result, time.monotonic()
        directed = [Trial((Item(inputs),), seed=seed) for inputs in (*kernel.corners().values(), kernel.workload(seed))]
        # Other people's Verilog may answer a stray address in its own way.
        if kernel.hosting().registers and not self.harness.foreign:
            directed.append(Trial((Item(None, registers=True), *directed[-1].items), 0.5, 0.5, seed))
        self._played += directed
        failing = next((trial for trial in directed if self.fault(trial, review=True)), None)
        review, strategy, batch = failing is not None, strategies.trials(self.design), 0
        while not failing and time.monotonic() < began + seconds:
            failing, batch = self._search(strategy, seed << 20 | batch, began + seconds), batch + 1
        result.seconds = time.monotonic() - began
        if failing:
            counted, deadline = replace(result, hits=result.hits.copy()), time.monotonic() + SHRINK_SECONDS

            def fails(trial: Trial) -> bool:
                with suppress(RefusedError):
                    return time.monotonic() < deadline and self.fault(trial, review=review) is not None
                return False

            trial = shrink(failing, fails)
            return replace(counted, trial=trial, fault=self.fault(trial, review=review))
        return result

    def _search(self, strategy: SearchStrategy[Trial], seed: int, deadline: float) -> Trial | None:
        failing: dict[str, Trial] = {}
        last: list[Trial] = []
        numbers = itertools.count()

        def test(trial: Trial) -> None:
            nonlocal deadline
            late = time.monotonic() > deadline
            if late and not failing:
                raise _OutOfTime
            # Every batch begins with the simplest example.
            if next(numbers) == 0 and seed % (1 << 20):
                return
            if len(self._played) < COVERAGE_TRIALS:
                self._played.append(trial)
            # Once the time for shrinking is up, whatever is new passes at once, and so Hypothesis comes to an end.
            if fingerprint(trial) in failing if late else self.fault(trial):
                deadline = deadline if failing else time.monotonic() + SHRINK_SECONDS
                last[:] = [failing.setdefault(fingerprint(trial), trial)]
                raise _Fails

        with suppress(_Fails, _OutOfTime):
            examples(strategy, seed, BATCH, test, shrinking=True)
        return next(iter(last), None)

    def coverage(self) -> Coverage:
        """Of the first trials, played as one: once freely, once with stalls and once with gaps too."""
        items = tuple(item for trial in self._played for item in trial.items)
        harness, script = self.harness, Staged(self.design.kernel, Trial(items)).script
        shares = ((0.0, 0.0), (0.0, 0.9), (0.5, 0.5))
        stalls = [Trial(items, *pair).stalls(harness.model.channels) for pair in shares]
        return measure_coverage(harness.sources, [(script, each) for each in stalls], foreign=harness.foreign)
