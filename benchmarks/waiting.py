"""The first commands.

Seconds on the clock, with `.venv` set up. The first `make sim` starts from an empty cache, so it also installs
Verilator and its compiler from a nearby mirror of conda-forge, and compiles Verilator's runtime. `--help` and `list`
are the best of five runs.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Figure, time_command, time_make


def figures() -> Iterator[Figure]:
    for word in ("--help", "list"):
        seconds = min(time_command(Path(sys.executable).with_name("trigforge"), word)[0] for _ in range(5))
        yield Figure(f"`trigforge {word}`", seconds, "s", at_most=0.3)
    first, again = time_make("sim", "sim")
    yield Figure("`make sim`, the first time", first, "s", at_most=90)
    yield Figure("`make sim`, repeated", again, "s", at_most=20)
