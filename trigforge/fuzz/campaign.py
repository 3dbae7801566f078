"""Fuzzes subjects in turn on all cores until the time is up, and saves each failure."""

import itertools
import logging
import os
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trigforge.catalogue import CATALOGUE
from trigforge.designs import Source
from trigforge.fuzz.rounds import Fuzzer, Round, crash
from trigforge.fuzz.saved import SUFFIX, SavedFailure, relative
from trigforge.fuzz.subjects import Configuration, Subject, every_subject, named_subjects
from trigforge.golden.errors import RefusedError
from trigforge.report.files import write_bytes
from trigforge.testbenches.build import runtime
from trigforge.testbenches.cache import cache_root, fingerprint, scratch_cache
from trigforge.testbenches.coverage import Coverage
from trigforge.workers import ShortLived, Workers

log = logging.getLogger("trigforge")

#: A round's trials take as long as its build did, and at least this many seconds.
LEAST_SECONDS = 4
MAX_MINUTES = 7 * 24 * 60
#: A compiled model cannot be unloaded, so a worker is replaced after this many.
ROUNDS_A_WORKER = 20


@dataclass(frozen=True)
class Found:
    message: str
    file: Path

    @property
    def replay(self) -> str:
        return shlex.join(["trigforge", "sim", str(self.file), "--waves"])


@dataclass
class Fuzzed:
    """The sums over one subject's rounds."""

    name: str
    builds: int = 0
    #: Drawn configurations that were refused, as they may be.
    refused: int = 0
    trials: int = 0
    cycles: int = 0
    trial_seconds: float = 0.0
    corners: Counter[str] = field(default_factory=Counter)
    coverage: Coverage | None = None
    failures: list[Found] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures


@dataclass(frozen=True)
class _Job:
    subject: Subject
    turn: int
    seed: int
    #: When to stop, by the clock that processes share.
    deadline: float
    #: The longest that its trials may take.
    seconds: float
    coverage: bool
    #: For all temporary files. A worker that is killed cannot remove its own.
    scratch: str


_Outcome = tuple[Configuration, Round | None]


def _work(job: _Job) -> _Outcome:
    """A drawn configuration that is refused has no round."""
    tempfile.tempdir = os.environ["TMPDIR"] = job.scratch
    # Hypothesis would otherwise leave a folder of its own in the working directory.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_root() / "hypothesis"))
    chosen, began = job.subject.configuration(job.turn, job.seed), time.time()
    own = chosen == job.subject.own
    with tempfile.TemporaryDirectory() as folder, nullcontext() if own else scratch_cache():
        design = None
        try:
            design = chosen.load(Path(folder))
            fuzzer = Fuzzer(design, chosen.rtl)
            now = time.time()
            seconds = min(max(now - began, LEAST_SECONDS), job.seconds) if job.subject.varies else job.seconds
            result = fuzzer.run(job.seed, max(min(seconds, job.deadline - now), 1))
            if job.coverage and own and not result.fault:
                result.coverage = fuzzer.coverage()
        except Exception as error:
            if isinstance(error, RefusedError) and own:
                raise
            return chosen, None if isinstance(error, RefusedError) and not design else Round(fault=crash(error))
    return chosen, result


def _save(name: str, chosen: Configuration, result: Round, folder: Path) -> Found:
    assert result.fault
    stem = f"{name}-{fingerprint([chosen, result.trial])[:8]}"
    if chosen.model is not None:
        design = stem + Path(chosen.source).suffix
        write_bytes(folder / design, chosen.model)
    else:
        design = chosen.source if chosen.source in CATALOGUE else relative(chosen.source, folder)
    inputs, rtl = (None if path is None else relative(path, folder) for path in (chosen.inputs, chosen.rtl))
    files = chosen.path_settings
    settings = {key: relative(str(value), folder) if key in files else value for key, value in chosen.settings.items()}
    saved = SavedFailure(message=result.fault, design=design, set=settings, input=inputs, rtl=rtl)
    file = folder / (stem + SUFFIX)
    write_bytes(file, msgspec.json.encode(saved.with_trial(result.trial) if result.trial else saved))
    return Found(result.fault, file)


def run_fuzzer(
    *designs: Source,
    minutes: float = 2,
    settings: Mapping[str, object] | None = None,
    inputs: Source | None = None,
    rtl: Source | None = None,
    seed: int = 0,
    jobs: int | None = None,
    coverage: bool = True,
    out: Source = "build",
    progress: Callable[[Sequence[Fuzzed], float], None] = lambda results, share: None,
) -> list[Fuzzed]:
    """Fuzz `designs`, or with none every kernel, for `minutes`. Each gets one round, however long that takes.

    A subject is dropped at its first failure, which is shrunk and saved in `out`/failures.
    """
    if not 0 < minutes <= MAX_MINUTES or seed < 0:
        raise RefusedError(f"The minutes must be above 0 and at most {MAX_MINUTES:,}, and the seed 0 or more.")
    if (settings or inputs or rtl) and not designs:
        raise RefusedError("Name the design that --set, --input or --rtl is for.")
    data, folder = (None if path is None else Path(path) for path in (inputs, rtl))
    subjects = [each for source in designs for each in named_subjects(os.fspath(source), settings or {}, data, folder)]
    subjects = subjects or every_subject()
    results, workers = [Fuzzed(subject.name) for subject in subjects], Workers(jobs).count
    runtime()
    began = time.time()
    deadline, slice_seconds = began + 60 * minutes, min(60 * minutes * min(workers / len(subjects), 1), 15)
    numbers, running = itertools.count(), dict[Future[_Outcome], tuple[int, _Job, ShortLived]]()

    def start(worker: ShortLived) -> None:
        """The next subject's next round, unless there is none or no time for it."""
        for number in itertools.islice(numbers, len(subjects)):
            turn, index = divmod(number, len(subjects))
            unbuilt = not results[index].builds and all(index != other for other, _, _ in running.values())
            if results[index].passed and (unbuilt or time.time() < deadline):
                own_seed, covering = seed * 1_000_003 + number, coverage and not turn
                job = _Job(subjects[index], turn, own_seed, deadline, slice_seconds, covering, scratch)
                running[worker.submit(_work, job)] = index, job, worker
                return

    with tempfile.TemporaryDirectory(prefix="trigforge-", ignore_cleanup_errors=True) as scratch, ExitStack() as stack:
        for _ in range(workers):
            start(stack.enter_context(ShortLived(ROUNDS_A_WORKER)))
        while running:
            progress(results, (time.time() - began) / (deadline - began))
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                index, job, worker = running.pop(future)
                try:
                    chosen, result = future.result()
                except BrokenExecutor:
                    chosen = job.subject.configuration(job.turn, job.seed)
                    result = Round(fault="The process that built and simulated it died.")
                _add(results[index], chosen, result, Path(out) / "failures")
                start(worker)
    return results


def _add(total: Fuzzed, chosen: Configuration, result: Round | None, folder: Path) -> None:
    if result is None:
        total.refused += 1
        return
    total.builds += 1
    total.trials += result.trials
    total.cycles += result.cycles
    total.trial_seconds += result.seconds
    total.corners.update(result.hits)
    total.coverage = total.coverage or result.coverage
    if result.fault and total.passed:
        total.failures.append(found := _save(total.name, chosen, result, folder))
        log.warning("%s failed, and the failure is saved in %s", total.name, found.file)
