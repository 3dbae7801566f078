"""Unrolled networks beside other tools.

The networks have seeded random weights and 6-bit activations, and take one input a cycle. "Small" is 16-64-32-32-5 with
6-bit weights, and "large" is 3-512x4-12 with 15,000 weights of 4 bits. The peers (alkaid 0.8.2, da4ml 0.6.0, hls4ml 1.3
and qonnx 1.0.0) are installed from PyPI into `build/peers` and timed in the same run. Each tool has one core, all use
one Verilator, and every tool's outputs must equal ours. Times are CPU seconds. da4ml's Verilog goes through the same
Yosys script as ours. On the large network the peers' solvers try one decomposition and not all, which shortens their
builds and may slow what they build. A peer is stopped after ten CPU minutes in one process.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import ROOT, Figure, in_rtl
from trigforge.synth.netlist import read_netlist
from trigforge.synth.resources import count
from trigforge.synth.units import Unit
from trigforge.testbenches.build import toolchain
from trigforge.testbenches.cache import scratch_cache

RUNNERS = Path(__file__).parent / "runners"
PEERS = ROOT / "build" / "peers"
NETWORKS = {
    "small": {"shape": "16-64-32-32-5", "weight_bits": 6},
    "large": {"shape": "3-512-512-512-512-12", "weight_bits": 4, "nonzero": "1000-4300-4300-4300-1100"},
}
ROWS = {"small": 2_048_000, "large": 256_000}


def figures() -> Iterator[Figure]:
    subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    subprocess.run([PEERS / "bin/pip", "install", "--quiet", "-r", RUNNERS / "requirements.txt"], check=True)
    for name in NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            yield from _compare(name, Path(folder))


def prepare(name: str, folder: Path) -> trigforge.Design:
    """Writes the network and its inputs and outputs for the runner."""
    settings = NETWORKS[name] | {"ii": 1, "rounding": "floor"}
    design = trigforge.load("mlp", **settings)
    plan, arrays = design.kernel.plan, {}
    for index, layer in enumerate(plan.source.layers):
        arrays |= {f"w{index}": layer.op.weights.astype(float), f"b{index}": layer.op.bias.astype(float)}
    x = np.random.default_rng(0).integers(-32, 32, (ROWS[name], plan.source.input.size), np.int8)
    shifts = [layer.step.shift for layer in plan.source.layers]
    np.savez(folder / "network.npz", x=x, y=design.predict({"x": x})["y"].astype(np.int8), shifts=shifts, **arrays)
    job = {"settings": settings, "depth": plan.latency, "solver": {"search_all_decompose_dc": name == "small"}}
    (folder / "job.json").write_text(json.dumps(job))
    return design


def timed(tool: str, folder: Path) -> dict[str, float]:
    """Nothing, if it was stopped."""
    tools, python = toolchain(), sys.executable if tool == "trigforge" else PEERS / "bin/python"
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    path = f"{os.environ['PATH']}{os.pathsep}{tools.verilator.parent}"
    with scratch_cache():
        environment = os.environ | one_thread | ({} if tool == "trigforge" else {"PATH": path})
        # A process is charged with its parent's peak memory, so a shell stands between.
        command = [
            "sh",
            "-c",
            'ulimit -S -t 600; "$@" >/dev/null; exit',
            "sh",
            python,
            RUNNERS / "unrolled.py",
            tool,
            folder,
        ]
        if (done := subprocess.run(command, env=environment)).returncode == 128 + signal.SIGXCPU:
            return {}
        done.check_returncode()
    return json.loads((folder / f"{tool}.json").read_text())


def _compare(name: str, folder: Path) -> Iterator[Figure]:
    design = prepare(name, folder)
    results = {tool: timed(tool, folder) for tool in ("trigforge", "alkaid", "da4ml", "hls4ml", "qonnx")}
    titles = {
        "build_s": ("model to running simulator", "CPU s", 4),
        "rtl": ("RTL", "inferences/s", 1.5),
        "software": ("golden model", "inferences/s", 2),
    }
    ours, stopped = results.pop("trigforge"), [f"{tool}: stopped" for tool, result in results.items() if not result]
    for key, (title, unit, goal) in titles.items():
        theirs = {tool: result[key] for tool, result in results.items() if key in result}
        beside = "; ".join([*(f"{tool}: {value:,.0f}" for tool, value in theirs.items()), *stopped])
        yield Figure(f"{name}, {title}", round(ours[key]), unit, beside=beside)
        leads = [value / ours[key] if key == "build_s" else ours[key] / value for value in theirs.values()]
        why = "both simulators spend their time on much the same adders" * (key == "rtl")
        yield Figure(f"{name}, {title}, lead over the fastest", min(leads, default=None), "times", None, goal, why=why)
    yield Figure(f"{name}, RTL with the golden model and every check beside it", round(ours["verdict"]), "inferences/s")
    beside = "; ".join(f"{tool}: {result['build_gb']:.1f}" for tool, result in results.items() if "build_gb" in result)
    yield Figure(f"{name}, peak memory of the build", ours["build_gb"], "GB", at_most=1, beside=beside)
    if name == "small":
        yield from resources(design, folder, results["da4ml"]["depth"])


def resources(design: trigforge.Design, folder: Path, depth: float) -> Iterator[Figure]:
    sources = (
        path for path in sorted((folder / "da4ml/src").rglob("*.v")) if not re.search("wrapper|lookup", path.name)
    )
    mapped = Unit(tuple((path.name, path.read_text().replace("module model ", "module unit ")) for path in sources))
    theirs, ours = count(read_netlist(mapped.synthesise() / "netlist.json")), trigforge.synthesise(design)
    yield Figure("small, latency", in_rtl(design).latency, "cycles", beside=f"da4ml: {depth}")
    for key in ("lut", "ff"):
        most = getattr(theirs, key)
        yield Figure(f"small, {key.upper()}", getattr(ours, key), at_most=most, beside=f"da4ml: {most:,}")
    yield Figure("small, path cost", ours.path_cost, at_most=ours.path_budget)
