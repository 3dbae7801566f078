"""Dense networks.

The engines are timed from an array to the verdict on the built `mvau`, in runs of a few seconds each. TFC_2W2A is a
published QONNX model, timed as `trigforge sim` on seeded random images. Its first run has only the tools and
Verilator's runtime cached.

3-512x4-12 is the dense metric-learning network of ATLAS GNN tracking with seeded random weights: `mlp` with
`shape=3-512-512-512-512-12`, `activation_bits=6-4-4-4-6-6`, `weight_bits=6-4-4-4-6` and `ii=192`. FINN's figures for it
are Vivado's, on a U280.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data, resources, time_sim
from trigforge.testbenches.cache import scratch_cache

EMBEDDING = {"shape": "3-512-512-512-512-12", "activation_bits": "6-4-4-4-6-6", "weight_bits": "6-4-4-4-6", "ii": 192}
FINN = {"lut": "FINN: 25k", "ff": "FINN: 63k", "bram36": "FINN: 166", "dsp": "FINN: 1,547"}
ENGINE_ROWS = {"cocotb": 4_000, "native": 400_000}
FEW, MANY = 1_000, 100_000


def figures() -> Iterator[Figure]:
    yield from _engines()
    if data := outside_data():
        yield from _published_model(data / "qonnx" / "TFC_2W2A.onnx")
    yield from _embedding()


def _engines() -> Iterator[Figure]:
    design, rates = trigforge.load("mvau"), {}
    for engine, rows in ENGINE_ROWS.items():
        x = np.random.default_rng(0).integers(-16, 16, (rows, 22))
        trigforge.simulate(design, {"x": x[:2]}, engine=engine)
        began = time.perf_counter()
        result = trigforge.simulate(design, {"x": x}, engine=engine)
        rates[engine] = result.cycles / (time.perf_counter() - began)
        if not result.passed:
            raise trigforge.FailedError("\n".join(result.diagnosis))
        yield Figure(f"mvau on the {engine} engine", round(rates[engine]), "cycles/s")
    yield Figure("mvau, the native engine's lead over cocotb", rates["native"] / rates["cocotb"], "times", at_least=100)
    yield from resources("mvau", design)


def _published_model(model: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        for rows in (FEW, MANY):
            pixels = rng.integers(0, 256, (rows, 1, 28, 28), np.uint8)
            np.savez(folder / f"{rows}.npz", x=pixels / np.float32(255))
        with scratch_cache():
            first, again, long = (time_sim(model, "--input", folder / f"{rows}.npz") for rows in (FEW, FEW, MANY))
    agreeing = first.report["source_model"]["agree"]
    yield Figure(f"TFC_2W2A, {FEW:,} inputs, rows that agree with qonnx's executor", agreeing)
    yield Figure(f"TFC_2W2A, {FEW:,} inputs, first run", first.seconds, "s", at_most=15)
    yield Figure(f"TFC_2W2A, {FEW:,} inputs, repeated", again.seconds, "s", at_most=2)
    yield Figure(f"TFC_2W2A, {MANY:,} inputs", long.seconds, "s")
    yield Figure(f"TFC_2W2A, {MANY:,} inputs (0.31 GB of them), peak memory", long.peak_gb, "GB", at_most=1)


def _embedding() -> Iterator[Figure]:
    design = trigforge.load("mlp", **EMBEDDING)
    result = in_rtl(design)
    yield Figure("3-512x4-12, II", result.ii, "cycles", at_most=192, beside="FINN: 779")
    yield Figure("3-512x4-12, latency", result.latency, "cycles")
    yield from resources("3-512x4-12", design, {"dsp": 1547}, FINN)
