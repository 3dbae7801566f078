"""Two unrolled networks beside alkaid, da4ml, hls4ml and qonnx, which get an environment of their own in build/."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import Figure
from trigforge.synth.netlist import read_netlist
from trigforge.synth.resources import count
from trigforge.synth.units import Unit
from trigforge.testbenches.build import toolchain
from trigforge.testbenches.cache import scratch_cache

RUNNERS = Path(__file__).parent / "runners"
PEERS = Path(__file__).parents[1] / "build" / "peers"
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
    (folder / "job.json").write_text(json.dumps({"settings": settings, "depth": plan.latency}))
    return design


def timed(tool: str, folder: Path) -> dict[str, float]:
    """The peers build with our Verilator."""
    tools, python = toolchain(), sys.executable if tool == "trigforge" else PEERS / "bin/python"
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    path = f"{os.environ['PATH']}{os.pathsep}{tools.verilator.parent}"
    with scratch_cache():
        environment = os.environ | one_thread | ({} if tool == "trigforge" else {"PATH": path})
        # A process is charged with its parent's peak memory, so a shell stands between.
        command = ["sh", "-c", '"$@" >/dev/null; exit', "sh", python, RUNNERS / "unrolled.py", tool, folder]
        subprocess.run(command, env=environment, check=True)
    return json.loads((folder / f"{tool}.json").read_text())


def _compare(name: str, folder: Path) -> Iterator[Figure]:
    design = prepare(name, folder)
    results = {tool: timed(tool, folder) for tool in ("trigforge", "alkaid", "da4ml", "hls4ml", "qonnx")}
    titles = {
        "build_s": ("model to running simulator", "CPU s", 4),
        "rtl": ("RTL", "inferences/s", 1.5),
        "software": ("software", "inferences/s", 2),
    }
    for key, (title, unit, goal) in titles.items():
        each = {tool: result[key] for tool, result in results.items() if key in result}
        yield from (Figure(f"{name}, {title}: {tool}", value, unit) for tool, value in each.items())
        ours = each.pop("trigforge")
        lead = min(each.values()) / ours if key == "build_s" else ours / max(each.values())
        yield Figure(f"{name}, {title}: our lead", lead, "times", at_least=goal)
    yield Figure(f"{name}, RTL with the golden model beside it", results["trigforge"]["verdict"], "inferences/s")
    yield Figure(f"{name}, peak memory of our build", results["trigforge"]["build_gb"], "GB", at_most=1)
    if name == "small":
        yield from resources(design, folder, results["da4ml"]["depth"])


def resources(design: trigforge.Design, folder: Path, depth: float) -> Iterator[Figure]:
    """da4ml's Verilog goes through the same Yosys script as ours."""
    sources = (
        path for path in sorted((folder / "da4ml/src").rglob("*.v")) if not re.search("wrapper|lookup", path.name)
    )
    mapped = Unit(tuple((path.name, path.read_text().replace("module model ", "module unit ")) for path in sources))
    theirs, ours = count(read_netlist(mapped.synthesise() / "netlist.json")), trigforge.synthesise(design)
    yield Figure("small, cycles deep: da4ml", depth)
    yield Figure("small, cycles deep: trigforge", trigforge.simulate(design, engine="native").latency)
    for key in ("lut", "ff"):
        yield Figure(f"small, {key.upper()}: da4ml", getattr(theirs, key))
        yield Figure(f"small, {key.upper()}: trigforge", getattr(ours, key), at_most=getattr(theirs, key))
    yield Figure("small, path cost", ours.path_cost, at_most=ours.path_budget)
