"""Verilator's line and toggle coverage of some runs."""

import ctypes
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trigforge.hdl_gen.top import Rtl
from trigforge.testbenches.build import build
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Script

#: A point of Verilator's coverage file: its keys, each after \x01 and with \x02 before its value, and its count.
_POINT = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)
_PAGE = re.compile(r"\x01page\x02v_(line|branch|toggle)/([^\x01]+)")


@dataclass(frozen=True)
class Counted:
    hit: int = 0
    points: int = 0

    @property
    def share(self) -> float | None:
        return self.hit / self.points if self.points else None


@dataclass(frozen=True)
class Coverage:
    """`line` counts blocks of statements and the arms of conditions, and `toggle` each bit's rise and its fall."""

    line: Counted
    toggle: Counted
    #: The same two for each module.
    modules: dict[str, tuple[Counted, Counted]]


def measure_coverage(
    rtl: Rtl, runs: Iterable[tuple[Script, Mapping[str, NDArray[np.bool_]]]], *, foreign: bool = False
) -> Coverage:
    """Each run is a script with its stalls. They are played on a build of their own, which is several times slower."""
    model, counts = build(rtl, coverage=True), Counter[str]()
    probes = [channel.name for channel in rtl.channels if channel.role == "probe"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "coverage.dat"
        ctypes.CDLL(str(model.library)).model_coverage_to(os.fsencode(file))
        for script, stalls in runs:
            play(model, script, stalls=stalls, foreign=foreign, unwatched=probes)
            counts.update({point: int(count) for point, count in _POINT.findall(file.read_text(errors="replace"))})
    tally: Counter[tuple[str, bool, bool]] = Counter()
    for point, count in counts.items():
        if page := _PAGE.search(point):
            # Verilator adds a module's parameters to its name.
            tally[re.sub(r"(_ram)__\w+", r"\1", page[2]), page[1] == "toggle", count > 0] += 1

    def counted(modules: Iterable[str]) -> tuple[Counted, Counted]:
        line, toggle = (
            Counted(
                hit := sum(tally[name, kind, True] for name in modules),
                hit + sum(tally[name, kind, False] for name in modules),
            )
            for kind in (False, True)
        )
        return line, toggle

    names = sorted({name for name, _, _ in tally})
    return Coverage(*counted(names), {name: counted([name]) for name in names})
