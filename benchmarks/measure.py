"""What the benchmarks share: a figure beside its goal, a checked run, resources, and stopwatches."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trigforge
from trigforge.kernel import Arrays

ROOT = Path(__file__).parents[1]
RESOURCES = ("lut", "ff", "dsp", "bram36", "uram")


@dataclass(frozen=True)
class Figure:
    what: str
    #: None if it could not be measured, which misses any goal.
    value: float | None
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    #: The published or peer figure, and whose it is.
    beside: str = ""
    #: What stands in the way, shown only if the goal is missed.
    why: str = ""

    @property
    def met(self) -> bool:
        if self.value is None:
            return self.at_most is None and self.at_least is None
        too_high = self.at_most is not None and self.value > self.at_most
        return not (too_high or (self.at_least is not None and self.value < self.at_least))


@dataclass(frozen=True)
class Command:
    seconds: float
    peak_gb: float
    #: The first design's entry in report.json.
    report: dict[str, Any]


def outside_data() -> Path | None:
    """The folder of other people's models and events. Figures that need it are left out without it."""
    return Path(folder) if (folder := os.environ.get("TRIGFORGE_TEST_DATA")) else None


def in_rtl(design: trigforge.Design, inputs: Arrays | None = None) -> trigforge.Result:
    """A run on the native engine, which must pass."""
    result = trigforge.simulate(design, inputs, engine="native")
    if not result.passed:
        raise trigforge.FailedError("\n".join([design.name, *result.diagnosis]))
    return result


def resources(
    name: str, design: trigforge.Design, limits: Mapping[str, float] = {}, published: Mapping[str, str] = {}
) -> Iterator[Figure]:
    """Yosys's counts, the path cost and the estimate's error. Kinds of which it has none are left out."""
    counted = trigforge.synthesise(design)
    for kind in (*RESOURCES, *{"multipliers"} & {*limits, *published}):
        if getattr(counted, kind) or kind in limits:
            title = kind.upper() if kind in RESOURCES else kind
            yield Figure(
                f"{name}, {title}", getattr(counted, kind), "", limits.get(kind), None, published.get(kind, "")
            )
    yield Figure(f"{name}, path cost", counted.path_cost, at_most=counted.path_budget)
    if counted.estimate:
        pairs = {kind: (getattr(counted.estimate, kind), getattr(counted, kind)) for kind in RESOURCES}
        errors = {kind: (guess - count) / (count or guess or 1) for kind, (guess, count) in pairs.items()}
        kind = max(errors, key=lambda kind: abs(errors[kind]))
        yield Figure(f"{name}, the estimate's worst error ({kind.upper()})", 100 * errors[kind], "%", 25, -25)


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """With those of the programs that it runs. The least of several runs."""

    def used() -> float:
        return time.process_time() + sum(os.times()[2:4])

    def once() -> float:
        began = used()
        work()
        return used() - began

    return min(once() for _ in range(repeats))


#: A process is charged with its parent's peak memory, so the command is started from this small one.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
if done.returncode:
    sys.exit(done.stdout)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_command(*command: str | Path, cwd: Path | None = None) -> tuple[float, float]:
    """Its seconds on the clock, and the GB of its largest process. It must succeed."""
    seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", _STOPWATCH, *command], cwd=cwd).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def time_make(*targets: str) -> list[float]:
    """The seconds of each in turn, with `.venv` set up and, at first, nothing in the cache: not even the tools."""
    with tempfile.TemporaryDirectory() as cache:
        make = ("env", f"TRIGFORGE_CACHE={cache}", "TRIGFORGE_TEST_DATA=", "TRIGFORGE_TEST_ALL=", "make")
        return [time_command(*make, target, cwd=ROOT)[0] for target in targets]


def time_sim(*arguments: str | Path) -> Command:
    """Run `trigforge sim` in a process of its own, as a user does. It must pass."""
    with tempfile.TemporaryDirectory() as out:
        cost = time_command(sys.executable, "-m", "trigforge", "sim", *arguments, "--out", out)
        return Command(*cost, json.loads((Path(out) / "report.json").read_text())["designs"][0])
