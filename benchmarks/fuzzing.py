"""How fast the fuzzer tries a small built kernel, and how soon it finds and shrinks a planted fault."""

import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import trigforge
from benchmarks.measure import Figure
from trigforge.fuzz.rounds import Fuzzer
from trigforge.fuzz.saved import read_failure

#: In the union-find's memory of parents, what forwards one union's write to the read of the next.
FORWARD = r"write_node == node3(?=\)\) \?)"


def figures() -> Iterator[Figure]:
    for name in ("mvau", "mlp", "components", "radius", "lar-of"):
        result = Fuzzer(trigforge.load(name, **trigforge.CATALOGUE[name].small), None).run(0, 10)
        assert not result.fault
        yield Figure(f"small {name}, on one core", result.trials / result.seconds, "trials/s")
    with tempfile.TemporaryDirectory() as folder:
        file = trigforge.write_export("components", Path(folder) / "planted").with_name("rtl") / "components_top.v"
        file.write_text(re.sub(FORWARD, "1'h0", file.read_text(), count=1))
        began = time.perf_counter()
        (fuzzed,) = trigforge.run_fuzzer("components", minutes=1, rtl=file.parents[1], coverage=False, out=folder)
        yield Figure("a missing forward, built, found and shrunk in", time.perf_counter() - began, "s", at_most=60)
        items = read_failure(fuzzed.failures[0].file).trial.items
        yield Figure(
            "a missing forward, shrunk to", sum(len(item.inputs["scores"]) for item in items), "edges", at_most=5
        )
