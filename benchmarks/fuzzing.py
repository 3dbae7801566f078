"""Fuzzing.

Rates are of [trials](fuzzing.md#what-is-drawn) on one core, each of one to four inputs, with a design's `small`
settings and its model built. The planted fault takes the forward between two unions out of the exported Verilog of
`components`, at full size. The long run is `trigforge fuzz --seed 10 --no-coverage`, for `FUZZ_MINUTES` or else an
hour.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import trigforge
from benchmarks.measure import Figure, cpu_seconds
from trigforge.fuzz.drawing import endless
from trigforge.fuzz.rounds import Fuzzer
from trigforge.fuzz.saved import read_failure

#: In the union-find's memory of parents, what forwards one union's write to the read of the next.
FORWARD = r"write_address == choosing1(?=\)\) \?)"
SMALL = ("mvau", "mlp", "lar-of", "components", "radius")
SLOW = "the time is spread over Hypothesis, the golden model and the checks, which run in Python for each input"


def rate(name: str, count: int = 600) -> float:
    """Random trials that are drawn, modelled, played and checked in a second of processor time."""
    design = trigforge.load(name, **trigforge.CATALOGUE[name].small)
    fuzzer, drawn = Fuzzer(design, None), endless(trigforge.strategies.trials(design), 0)

    def play(count: int) -> None:
        for _, trial in islice(drawn, count):
            if fault := fuzzer.fault(trial):
                raise trigforge.FailedError(f"{name}: {fault}")

    # The first trials import and fill caches.
    play(20)
    return count / cpu_seconds(lambda: play(count))


def planted_fault() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        file = trigforge.write_export("components", Path(folder) / "planted").with_name("rtl") / "components_top.v"
        file.write_text(re.sub(FORWARD, "1'h0", file.read_text(), count=1))
        began = time.perf_counter()
        (fuzzed,) = trigforge.run_fuzzer("components", minutes=1, rtl=file.parents[1], coverage=False, out=folder)
        seconds, edges = None, None
        if fuzzed.failures:
            seconds, items = time.perf_counter() - began, read_failure(fuzzed.failures[0].file).trial.items
            edges = sum(len(item.inputs["scores"]) for item in items if item.inputs)
    yield Figure("A planted fault, time to build, find and shrink it", seconds, "s", at_most=60)
    yield Figure("A planted fault, size of the shrunk failure", edges, "edges", at_most=5)


def long_run(minutes: float, *designs: str) -> Iterator[Figure]:
    began = time.monotonic()
    results = trigforge.run_fuzzer(*designs, minutes=minutes, seed=10, coverage=False)
    lasted = (time.monotonic() - began) / 60
    failed = [result.name for result in results if not result.passed]
    unhit = [f"{result.name} ({corner})" for result in results for corner, hits in result.corners.items() if not hits]
    yield Figure("Fuzzing of all kernels, its length", lasted, "minutes", at_least=60, why="a shorter run was made")
    yield Figure("Fuzzing of all kernels, subjects", len(results))
    yield Figure("Fuzzing of all kernels, builds", sum(result.builds for result in results))
    yield Figure("Fuzzing of all kernels, trials", sum(result.trials for result in results))
    yield Figure("Fuzzing of all kernels, subjects that failed", len(failed), at_most=0, why=", ".join(failed))
    yield Figure("Fuzzing of all kernels, named corners never hit", len(unhit), at_most=0, why=", ".join(unhit))


def figures() -> Iterator[Figure]:
    for name in SMALL:
        yield Figure(f"Small `{name}`, rate of fuzzing", rate(name), "trials/s", at_least=200, why=SLOW)
    yield from planted_fault()
    yield from long_run(float(os.environ.get("FUZZ_MINUTES", 60)))
