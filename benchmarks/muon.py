"""The muon networks: each beside its baseline, and its hardware time beside onnxruntime's on one core of this CPU.

Hardware times are cycles of RTL simulation at the stated clock, and leave out any transfer to and from a card.
"""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np
import onnxruntime

import trigforge
from benchmarks.measure import Figure

#: The LSTM of 1.3 M parameters, with seeded random weights.
LARGE = {"units": 560, "ii": 8400}
BATCH = 1000
#: onnxruntime runs a batch again and again for this long.
SECONDS = 0.5


def figures() -> Iterator[Figure]:
    for name, events in {"muon-cluster": 100, "muon-lstm": 5000, "muon-cnn": 100}.items():
        design = trigforge.load(name)
        yield from physics(name, design, events)
        yield from hardware(name, design, {"cycles": 150_000, "dsp": 2500} if name == "muon-cnn" else {})
        yield from software(name, design)
    name, design = "1.3 M LSTM (random weights)", trigforge.load("muon-lstm", **LARGE)
    yield from hardware(name, design, {"cycles": 10_000, "dsp": 750})
    yield from software(name, design)


def physics(name: str, design: trigforge.Design, events: int) -> Iterator[Figure]:
    """From the golden model, on more events than are worth the wait in RTL."""
    inputs = design.kernel.simulated(events, seed=1)
    facts = design.kernel.judge(inputs, design.predict(inputs)["y"]).facts
    if errors := facts.get("resolution_um"):
        yield Figure(f"{name}, RMS error", errors["this_design"], "um", at_most=errors["tuned_centroid"])
        yield Figure(f"{name}, RMS error of the untuned centroid", errors["centroid"], "um")
        return
    ours, theirs = facts["selection"]["this_design"], facts["selection"]["hough_transform"]
    yield Figure(f"{name}, F1", 100 * ours["f1"], "%", at_least=100 * theirs["f1"])
    for key in ("efficiency", "purity"):
        yield Figure(f"{name}, {key}", 100 * ours[key], "%")
        yield Figure(f"{name}, {key} of the Hough transform", 100 * theirs[key], "%")


def hardware(name: str, design: trigforge.Design, limits: dict[str, int]) -> Iterator[Figure]:
    x = design.kernel.simulated(2, seed=0)["x"]
    one, two = (trigforge.simulate(design, {"x": x[:rows]}) for rows in (1, 2))
    assert one.passed and two.passed
    yield Figure(f"{name}, one inference", one.cycles, "cycles", at_most=limits.get("cycles"))
    yield Figure(f"{name}, II", two.ii, "cycles")
    yield Figure(f"{name}, hardware, batch 1", one.cycles / one.clock_mhz, "us")
    batch_cycles = one.cycles + (BATCH - 1) * two.ii
    yield Figure(f"{name}, hardware, batch {BATCH:,} (from the II)", batch_cycles / one.clock_mhz, "us")
    synthesis = trigforge.synthesise(design)
    for kind in ("lut", "ff", "bram36", "dsp"):
        yield Figure(f"{name}, {kind.upper()}", getattr(synthesis, kind), at_most=limits.get(kind))
    yield Figure(f"{name}, path cost", synthesis.path_cost, at_most=synthesis.path_budget)


def software(name: str, design: trigforge.Design) -> Iterator[Figure]:
    """The float32 model, in CPU time, so that a busy machine matters less."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(design.kernel.float_model.SerializeToString(), options)
    x = design.kernel.simulated(2, seed=0)["x"].astype(np.float32)
    session.run(None, {"x": x[:1]})
    for size in (1, BATCH):
        batch, times, end = {"x": np.resize(x, (size, *x.shape[1:]))}, [], time.process_time() + SECONDS
        while not times or time.process_time() < end:
            began = time.process_time()
            session.run(None, batch)
            times.append(time.process_time() - began)
        yield Figure(f"{name}, onnxruntime, batch {size:,}", 1e6 * median(times), "us")
