"""Muon networks.

The [three networks](muons.md) at 8 bits, and an LSTM of 1.3 M parameters with seeded random weights (`muon-lstm` with
`units=560` and `ii=8400`). Accuracy is the golden model's on our own toy simulation: 100 sectors or 5,000 roads that
nothing was trained, tuned or calibrated on. It cannot be set beside ATLAS's.

Cycles run from an inference's first beat in to its last beat out. Hardware times are at a stated 300 MHz and leave out
any transfer to a card, and that of 1,000 inferences follows from the measured II. onnxruntime runs the float32 model on
one core: the median CPU time of as many runs as fit half a second.
"""

import time
from collections.abc import Iterator, Mapping
from statistics import median

import numpy as np
import onnxruntime

import trigforge
from benchmarks.measure import Figure, cpu_seconds, in_rtl, resources

LARGE = {"units": 560, "ii": 8400}
BATCH = 1000
#: onnxruntime runs a batch again and again for this long.
SECONDS = 0.5


def figures() -> Iterator[Figure]:
    for name, events in {"muon-cluster": 100, "muon-lstm": 5000}.items():
        design = trigforge.load(name)
        yield from physics(design, events)
        yield from hardware(name, design)
    large = trigforge.load("muon-lstm", **LARGE)
    published = "ATLAS: 1 ms on a CPU, and no FPGA version"
    yield from hardware("1.3 M LSTM (random weights)", large, {"cycles": 10_000, "dsp": 750}, published)
    cnn = trigforge.load("muon-cnn")
    yield from physics(cnn, 100)
    yield from hardware(cnn.name, cnn, {"cycles": 150_000, "dsp": 2500}, "ATLAS: a few ms on Vitis AI")


def physics(design: trigforge.Design, events: int) -> Iterator[Figure]:
    """From the golden model, on more events than are worth the wait in RTL."""
    name, inputs = design.name, design.kernel.simulated(events, seed=1)
    facts = design.kernel.judge(inputs, design.predict(inputs)["y"]).facts
    if errors := facts.get("resolution_um"):
        tuned = errors["tuned_centroid"]
        beside = f"charge centroid: {tuned:.0f} µm tuned, {errors['centroid']:.0f} µm untuned"
        yield Figure(f"{name}, RMS error of position", errors["this_design"], "µm", at_most=tuned, beside=beside)
        return
    ours, theirs = facts["selection"]["this_design"], facts["selection"]["hough_transform"]
    for key, title in (("f1", "F1"), ("efficiency", "efficiency"), ("purity", "purity")):
        goal, beside = 100 * theirs[key] if key == "f1" else None, f"tuned Hough transform: {theirs[key]:.1%}"
        yield Figure(f"{name}, {title}", 100 * ours[key], "%", at_least=goal, beside=beside)


def hardware(
    name: str, design: trigforge.Design, limits: Mapping[str, int] = {}, published: str = ""
) -> Iterator[Figure]:
    x = design.kernel.simulated(2, seed=0)["x"][:2]
    two = in_rtl(design, {"x": x})
    # Each beat was checked against a schedule in which the second inference is the first, one II later.
    cycles = two.cycles - two.ii
    yield Figure(f"{name}, one inference", cycles, "cycles", limits.get("cycles"), beside=published)
    yield Figure(f"{name}, II", two.ii, "cycles")
    for size, seconds in software(design, x).items():
        microseconds = (cycles + (size - 1) * two.ii) / two.clock_mhz
        yield Figure(f"{name}, a batch of {size:,}", microseconds, "µs", beside=f"onnxruntime: {1e6 * seconds:,.0f} µs")
    yield from resources(name, design, limits)


def software(design: trigforge.Design, x: np.ndarray) -> dict[int, float]:
    """The seconds for each size of batch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(design.kernel.float_model.SerializeToString(), options)

    def seconds(size: int) -> float:
        batch = {"x": np.resize(x.astype(np.float32), (size, *x.shape[1:]))}
        times, end = [], time.process_time() + SECONDS
        while not times or time.process_time() < end:
            times.append(cpu_seconds(lambda: session.run(None, batch)))
        return median(times)

    session.run(None, {"x": x[:1].astype(np.float32)})
    return {size: seconds(size) for size in (1, BATCH)}
