"""The native engine.

The share of a large run's processor time that goes into the compiled model and the C++ loop that clocks it, from arrays
in to the verdict, with the model built. The rest is Python on any thread: input checks, the golden model, packing, the
scoreboard and decoding. Each is the better of two runs. Network inputs are random, and the graphs are made up.
"""

import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import trigforge
from benchmarks.measure import Figure, in_rtl
from benchmarks.shell import components_events, radius_events
from trigforge.kernel import Arrays
from trigforge.testbenches.build import runtime
from trigforge.testbenches.native import load_runtime

ROWS = {"mvau": 400_000, "mlp": 100_000}


def seconds(design: trigforge.Design, inputs: Arrays) -> tuple[float, float]:
    """The processor time of a whole run, and the part of it that is spent clocking the model."""
    library, inside = load_runtime(runtime()), []
    move = library.loop_move

    def timed(*arguments: object) -> object:
        began = time.thread_time()
        outcome = move(*arguments)
        inside.append(time.thread_time() - began)
        return outcome

    with patch.object(library, "loop_move", timed):
        began = time.process_time()
        in_rtl(design, inputs)
        return time.process_time() - began, sum(inside)


def runs() -> Iterator[tuple[str, str, Arrays]]:
    for name, count in ROWS.items():
        rows = trigforge.load(name).kernel.workload(0)["x"]
        drawn = np.random.default_rng(0).choice(rows.ravel(), (count, *rows.shape[1:]))
        yield name, f"{count:,} inputs", {"x": drawn}
    yield "radius", *next(iter(radius_events().items()))
    for title, event in list(components_events().items())[1:]:
        yield "components", title, event


def figures() -> Iterator[Figure]:
    for name, title, inputs in runs():
        design = trigforge.load(name)
        trigforge.simulate(design, engine="native")
        whole, inside = min(seconds(design, inputs) for _ in range(2))
        yield Figure(f"`{name}` on {title}, arrays to verdict", whole, "CPU s")
        yield Figure(f"`{name}` on {title}, share inside the compiled model", 100 * inside / whole, "%", at_least=70)
