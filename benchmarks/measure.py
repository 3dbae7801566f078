"""What the benchmarks share: a figure beside its goal, and a timed run of the command."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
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


#: A process is charged with its parent's peak memory, so the command is started from this small one.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_sim(*arguments: str | Path) -> Command:
    """Run `trigforge sim` in a process of its own, as a user does. It must pass."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "trigforge", "sim", *map(str, arguments), "--out", out]
        seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", _STOPWATCH, *command]).split())
        report = json.loads((Path(out) / "report.json").read_text())["designs"][0]
    return Command(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, report)
