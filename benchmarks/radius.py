"""Radius clustering on whole events: cycles, resources, and time and edges beside scipy's cKDTree."""

import tempfile
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import trigforge
from benchmarks.measure import Command, Figure, outside_data, time_sim
from trigforge.golden.formats import Ints
from trigforge.testbenches.tracking.radius_stimuli import track_points

CYCLES = {"bucket-friendly": 1_500_000, "plain": 6_000_000}


def made_up(count: int) -> Ints:
    """Our own simulation: tracks of ten points, at one density whatever their number."""
    return track_points(np.random.default_rng(0), count, 12, radius=16, extent=3.2 * count ** (1 / 3))


def overlaid(points: Ints, count: int) -> Ints:
    """Copies of a real event, each point moved a little. The copies fill the same space, so they are denser."""
    copies = np.resize(points, (count, points.shape[1]))
    return copies + np.random.default_rng(0).integers(-3, 4, copies.shape) * (points.std(axis=0) > 10)


def _event(name: str, points: Ints, radius: int, goal: int | None = None) -> Generator[Figure, None, Command]:
    design, inputs = trigforge.load("radius"), {"points": points, "radius": np.array(radius)}
    if trigforge.load("radius", inputs).kernel.plan != design.kernel.plan:
        raise RuntimeError(f"{name} does not fit the default Verilog")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "event.npz", **inputs)
        # This raises unless the Verilog's edges are the golden model's, which are then compared with scipy's.
        command = time_sim("radius", "--input", file)
    began = time.process_time()
    ours = design.predict(inputs)["edge_index"]
    between = time.process_time()
    theirs = cKDTree(points).query_pairs(radius, output_type="ndarray")
    golden, scipy = between - began, time.process_time() - between
    unlike = np.setxor1d([len(points), 1] @ ours, theirs @ [len(points), 1], assume_unique=True)

    yield Figure(f"{name}, radius {radius}", command.report["cycles"], "cycles", at_most=goal)
    yield Figure("  edges", command.report["edges"])
    yield Figure("  edges unlike scipy's", len(unlike), at_most=0)
    yield Figure("  lane use", 100 * command.report["lane_use"], "%")
    yield Figure("  file to verdict", command.seconds, "s", at_most=30)
    yield Figure("  peak memory", command.peak_gb, "GB", at_most=2)
    yield Figure("  golden model, with its input checks", golden, "CPU s")
    yield Figure("  scipy", scipy, "CPU s")
    yield Figure("  golden model over scipy", golden / scipy, "x", at_most=2)
    return command


def figures() -> Iterator[Figure]:
    # Builds the model, so that no timing below includes that.
    trigforge.simulate("radius", engine="native")
    for name, goal in CYCLES.items() if (data := outside_data()) else ():
        points = np.load(f"{data}/embedding/{name}.npz")["points"]
        at_16 = yield from _event(name, points, 16, goal)
        at_17 = yield from _event(name, points, 17)
        yield Figure("  cycles over radius 16's", at_17.report["cycles"] / at_16.report["cycles"], "x", at_most=1.3)
        # With nearly six times the pairs of a real event, this has no goal for its time.
        yield from _event(f"{name} overlaid to 300,000 points", overlaid(points, 300_000), 16)

    tenth = yield from _event("30,000 made-up points", made_up(30_000), 16)
    whole = yield from _event("300,000 made-up points", made_up(300_000), 16)
    yield Figure("Ten times the points: cycles", whole.report["cycles"] / tenth.report["cycles"], "x", at_most=12)
    yield Figure("  file to verdict", whole.seconds / tenth.seconds, "x", at_most=12)
    yield Figure("  peak memory", whole.peak_gb / tenth.peak_gb, "x", at_most=12)

    synthesis = trigforge.synthesise("radius")
    limits = {"lut": 40_000, "ff": None, "dsp": 140, "bram36": 672, "uram": 320, "path_cost": synthesis.path_budget}
    for name, limit in limits.items():
        yield Figure(name.upper().replace("PATH_COST", "Path cost"), getattr(synthesis, name), at_most=limit)
