"""The engines, a published model from file to verdict, and the dense embedding network."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import Figure, outside_data, time_sim
from trigforge.testbenches.cache import scratch_cache

EMBEDDING = {"shape": "3-512-512-512-512-12", "activation_bits": "6-4-4-4-6-6", "weight_bits": "6-4-4-4-6", "ii": 192}


def figures() -> Iterator[Figure]:
    yield from _engines()
    if data := outside_data():
        yield from _published_model(data / "qonnx" / "TFC_2W2A.onnx")
    yield from _embedding()


def _engines() -> Iterator[Figure]:
    """From an array to the verdict, on runs of a few seconds each, so that start-up counts for little."""
    design, rates = trigforge.load("mvau"), {}
    for engine, rows in (("cocotb", 4_000), ("native", 400_000)):
        x = np.random.default_rng(0).integers(-16, 16, (rows, 22))
        trigforge.simulate(design, {"x": x[:2]}, engine=engine)
        began = time.perf_counter()
        result = trigforge.simulate(design, {"x": x}, engine=engine)
        assert result.passed
        rates[engine] = result.cycles / (time.perf_counter() - began)
        yield Figure(f"mvau on {engine}", round(rates[engine]), "cycles/s")
    yield Figure("native over cocotb", rates["native"] / rates["cocotb"], "times", at_least=100)
    yield Figure("mvau, path cost", trigforge.synthesise(design).path_cost, at_most=6)


def _published_model(model: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        for rows in (1_000, 100_000):
            pixels = rng.integers(0, 256, (rows, 1, 28, 28), np.uint8)
            np.savez(folder / f"{rows}.npz", x=pixels / np.float32(255))
        with scratch_cache():
            first, again, long = (
                time_sim(model, "--input", folder / f"{rows}.npz") for rows in (1_000, 1_000, 100_000)
            )
    yield Figure("TFC_2W2A, 1,000 inputs, first run", first.seconds, "s", at_most=15)
    yield Figure("TFC_2W2A, 1,000 inputs, repeated", again.seconds, "s", at_most=2)
    yield Figure("TFC_2W2A, 100,000 inputs", long.seconds, "s")
    yield Figure("TFC_2W2A, 100,000 inputs, peak memory", long.peak_gb, "GB", at_most=1)


def _embedding() -> Iterator[Figure]:
    design = trigforge.load("mlp", **EMBEDDING)
    result = trigforge.simulate(design, engine="native")
    assert result.passed
    yield Figure("3-512x4-12, II", result.ii, "cycles", at_most=192)
    yield Figure("3-512x4-12, latency", result.latency, "cycles")
    synthesis = trigforge.synthesise(design)
    yield Figure("3-512x4-12, DSP", synthesis.dsp, at_most=1547)
    yield Figure("3-512x4-12, LUT", synthesis.lut)
    yield Figure("3-512x4-12, FF", synthesis.ff)
    yield Figure("3-512x4-12, BRAM36", synthesis.bram36)
    yield Figure("3-512x4-12, path cost", synthesis.path_cost, at_most=6)
