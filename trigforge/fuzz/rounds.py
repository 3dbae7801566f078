"""One round of fuzzing: one design is built once, and given as many trials as there is time for."""

import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trigforge import strategies
from trigforge.designs import Design
from trigforge.fuzz.drawing import endless, smallest
from trigforge.fuzz.shrinking import shrink
from trigforge.fuzz.trials import Item, Staged, Trial
from trigforge.golden.errors import RefusedError
from trigforge.harness import Harness
from trigforge.testbenches.coverage import Coverage, measure_coverage

#: For Hypothesis's shrinking, and as much again for ours.
SHRINK_SECONDS = 10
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


def crash(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {error}"


class Fuzzer:
    def __init__(self, design: Design, rtl: Path | None) -> None:
        self.design, self.harness, self.result = design, Harness(design, rtl, scrambled=True), Round()
        self._strategy, self._played = strategies.trials(design), list[Trial]()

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
        """The kernel's workload and corners, and then random trials for `seconds`, or until one of them fails."""
        began = time.monotonic()
        for batch, trial in self._trials(seed, seconds):
            fault = self.fault(trial, review=batch is None)
            self.result.seconds = time.monotonic() - began
            if fault:
                return self._shrunk(trial, fault, batch)
        return self.result

    def _trials(self, seed: int, seconds: float) -> Iterator[tuple[int | None, Trial]]:
        """Each comes after the seed of the batch in which it was drawn, or None if it is directed."""
        kernel = self.design.kernel
        usual = Item(kernel.workload(seed), joined=True)
        directed = [Trial((Item(inputs),), seed=seed) for inputs in (*kernel.corners().values(), usual.inputs)]
        # Some circuits hold an input back only while they work on one before it that has the same settings.
        directed.append(Trial((usual, usual), seed=seed))
        # Other people's Verilog may answer a stray address in its own way.
        if kernel.hosting().registers and not self.harness.foreign:
            directed.append(Trial((Item(None, registers=True), Item(usual.inputs)), 0.5, 0.5, seed))
        self._played += directed
        yield from ((None, trial) for trial in directed)
        drawn, deadline = endless(self._strategy, seed), time.monotonic() + seconds
        while time.monotonic() < deadline:
            batch, trial = next(drawn)
            if len(self._played) < COVERAGE_TRIALS:
                self._played.append(trial)
            yield batch, trial

    def _shrunk(self, trial: Trial, fault: str, batch: int | None) -> Round:
        """The round as it stands, with the least of `trial` that fails. A fault that does not come again is kept."""
        result = replace(self.result, hits=self.result.hits.copy(), trial=trial, fault=fault)

        def fails(smaller: Trial) -> bool:
            with suppress(RefusedError):
                if fault := self.fault(smaller, review=batch is None):
                    result.trial, result.fault = smaller, fault
                    return True
            return False

        if batch is not None:
            trial = smallest(self._strategy, batch, fails, SHRINK_SECONDS) or trial
        deadline = time.monotonic() + SHRINK_SECONDS
        shrink(trial, lambda smaller: time.monotonic() < deadline and fails(smaller))
        return result

    def coverage(self) -> Coverage:
        """Of the first trials, played as one: once freely, once with stalls and once with gaps too."""
        items = tuple(item for trial in self._played for item in trial.items)
        harness, script = self.harness, Staged(self.design.kernel, Trial(items)).script
        shares = ((0.0, 0.0), (0.0, 0.9), (0.5, 0.5))
        stalls = [Trial(items, *pair).stalls(harness.model.channels) for pair in shares]
        return measure_coverage(harness.sources, [(script, each) for each in stalls], foreign=harness.foreign)
