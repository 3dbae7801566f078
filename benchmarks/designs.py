"""The seconds that each design takes.

CPU seconds of each step through the Python API, at the default settings and on the default workload, with only the
tools and Verilator's runtime cached at the start. A first `trigforge sim` is the sum of planning, Verilog, compiling
and one engine; a second skips the middle two. Compiling and synthesis use all cores. A stage that two chains share is
built for the first. Synthesis is timed for the default designs only.
"""

import tempfile
from collections.abc import Iterator

import trigforge
from benchmarks.measure import cpu_seconds
from trigforge.report.panels import Cell, Panel
from trigforge.testbenches.build import build, runtime
from trigforge.testbenches.cache import scratch_cache

COLUMNS = ("Design", "Cycles", "Plan", "Verilog", "Compile", "Golden", "Native", "cocotb", "Export", "Synth")


def row(name: str) -> list[Cell]:
    loaded: list[trigforge.Design] = []
    planning = cpu_seconds(lambda: loaded.append(trigforge.load(name)))
    design, results = loaded[0], []
    circuits, inputs = list(design.stages.values()) or [design], design.body.workload(0)
    with tempfile.TemporaryDirectory() as folder:
        steps = [
            lambda: [each.rtl for each in circuits],
            lambda: [build(each.rtl) for each in circuits],
            lambda: design.predict(inputs),
            lambda: results.append(trigforge.simulate(design, engine="native", jobs=1)),
            lambda: results.append(trigforge.simulate(design, engine="cocotb", jobs=1)),
            lambda: trigforge.write_export(design, folder),
        ]
        seconds = [f"{each:.1f}" for each in (planning, *map(cpu_seconds, steps))]
    if not all(result.passed for result in results):
        raise trigforge.FailedError(f"{name} failed its check.")
    synthesis = round(cpu_seconds(lambda: trigforge.synthesise(design))) if trigforge.CATALOGUE[name].default else None
    return [f"`{name}`", results[0].cycles, *seconds, synthesis]


def figures() -> Iterator[Panel]:
    runtime()
    with scratch_cache():
        yield Panel("", COLUMNS, [row(name) for name in trigforge.CATALOGUE])
