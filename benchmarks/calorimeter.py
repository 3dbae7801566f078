"""The calorimeter designs on an orbit of 384 channels of our own simulation, and their resources."""

import time
from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure
from trigforge.lar.pulses import ORBIT
from trigforge.testbenches.build import build
from trigforge.testbenches.run import play

#: The most cycles of latency, and the most multipliers.
GOALS = {
    "lar-of": (None, 5),
    "lar-cnn2": (36, 90),
    "lar-cnn3": (36, 87),
    "lar-cnn4": (36, 78),
    "lar-rnn": (35, 176),
    "lar-lstm": (70, None),
    "lar-lstm-window": (70, None),
}


def figures() -> Iterator[Figure]:
    for name, (latency, _) in GOALS.items():
        design = trigforge.load(name, channels=384, crossings=ORBIT)
        result = trigforge.simulate(design, engine="native")
        assert result.passed
        yield Figure(f"{name}, latency", result.latency, "cycles", at_most=latency)
        yield Figure(f"{name}, fixed against float", 100 * result.review.facts["source_model"]["error"], "%", at_most=1)
        ours, theirs = result.review.facts["resolution_gev"].values()
        for key in ("overall", "close"):
            yield Figure(
                f"{name}, RMS {key}", 1000 * ours[key], "MeV", None if name == "lar-of" else 1000 * theirs[key]
            )
        yield Figure(f"{name}, samples a second", _rate(design), at_least=1_000_000)
    # The sliding LSTM is left out: it is five times the single cell, which takes Yosys minutes.
    for name, weights in (
        *((name, "loadable") for name in list(GOALS)[:-1]),
        ("lar-cnn4", "constant"),
        ("lar-rnn", "constant"),
    ):
        synthesis, label = trigforge.synthesise(trigforge.load(name, weights=weights)), f"{name}, {weights}"
        yield Figure(
            f"{label}, multipliers", synthesis.multipliers, at_most=GOALS[name][1] if weights == "loadable" else 0
        )
        for key in ("lut", "ff", "bram36"):
            yield Figure(f"{label}, {key}", getattr(synthesis, key))
        yield Figure(f"{label}, path cost", synthesis.path_cost, at_most=synthesis.path_budget)


def _rate(design: trigforge.Design) -> int:
    """From the array to the verdict: loading the weights, the golden model, the RTL and the checks."""
    inputs, model = design.kernel.workload(0), build(design.rtl)
    probes = [channel.name for channel in model.channels if channel.role == "probe"]
    began = time.perf_counter()
    assert play(model, design.kernel.bench(inputs).script(), unwatched=probes).passed
    return round(inputs["x"].size / (time.perf_counter() - began))
