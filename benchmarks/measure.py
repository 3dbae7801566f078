"""What the benchmarks share: a figure beside its goal, and a timed run of the command."""

import json
import os
import subprocess
import sys
import tempfile
import time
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


def time_sim(*arguments: str | Path) -> Command:
    """Run `trigforge sim` in a process of its own, as a user does. It must pass."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "trigforge", "sim", *map(str, arguments), "--out", out]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Command(seconds, peak / 1e9, json.loads((Path(out) / "report.json").read_text())["designs"][0])
