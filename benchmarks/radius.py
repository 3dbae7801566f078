"""Radius clustering.

The default [`radius`](radius.md) design, one Verilog for every row, at a stated 300 MHz and with no transfer from the
host. `bucket-friendly` and `plain` are TrackML event 21000, of 125,576 hits, through two trained embeddings: the first
was trained to spread its first three dimensions, and the second was not. An overlay is jittered copies of one in the
same space, and so is denser. The made-up points are tracks of ten, at one density whatever their number. The radius is
16 unless a row says otherwise. "File to verdict" is `trigforge sim` once built. The golden model, with its input
checks, and scipy's `cKDTree.query_pairs` are timed in CPU seconds. The published resources are those of a preliminary
HLS kernel for ATLAS, which has no published time.
"""

import tempfile
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import trigforge
from benchmarks.measure import Command, Figure, in_rtl, outside_data, resources, time_sim
from trigforge.golden.formats import Ints
from trigforge.kernel import Arrays
from trigforge.testbenches.tracking.radius_stimuli import track_points

CYCLES = {"bucket-friendly": 1_500_000, "plain": 6_000_000}
FRNN = "FRNN on a GPU, with another embedding: 40 ms, or 12 M cycles"
#: The RAM is that of one die of a U280.
LIMITS = {"lut": 40_000, "dsp": 140, "bram36": 672, "uram": 320}
PUBLISHED = {"lut": "ATLAS: 27k", "ff": "ATLAS: 35k", "dsp": "ATLAS: 140", "bram36": "ATLAS: 871"}


def _made_up(count: int) -> Ints:
    return track_points(np.random.default_rng(0), count, 12, radius=16, extent=3.2 * count ** (1 / 3))


def _overlaid(points: Ints, count: int) -> Ints:
    copies = np.resize(points, (count, points.shape[1]))
    return copies + np.random.default_rng(0).integers(-3, 4, copies.shape) * (points.std(axis=0) > 10)


def from_file(design: str, inputs: Arrays) -> Command:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "event.npz", **inputs)
        return time_sim(design, "--input", file)


def tenfold(name: str, tenth: Command, whole: Command) -> Iterator[Figure]:
    yield Figure(f"{name}, cycles", whole.report["cycles"] / tenth.report["cycles"], "x", at_most=12)
    yield Figure(f"{name}, file to verdict", whole.seconds / tenth.seconds, "x", at_most=12)
    yield Figure(f"{name}, peak memory", whole.peak_gb / tenth.peak_gb, "x", at_most=12)


def _simulated(points: Ints, radius: int) -> Command:
    inputs = {"points": points, "radius": np.array(radius)}
    if trigforge.load("radius", inputs).kernel.plan != trigforge.load("radius").kernel.plan:
        raise RuntimeError("The event does not fit the default Verilog")
    return from_file("radius", inputs)


def _event(name: str, points: Ints, goal: int | None = None) -> Generator[Figure, None, Command]:
    # This raises unless the Verilog's edges are the golden model's, which are then compared with scipy's.
    command, design = _simulated(points, 16), trigforge.load("radius")
    began = time.process_time()
    ours = design.predict({"points": points, "radius": 16})["edge_index"]
    between = time.process_time()
    theirs = cKDTree(points).query_pairs(16, output_type="ndarray")
    golden, scipy = between - began, time.process_time() - between
    unlike = np.setxor1d([len(points), 1] @ ours, theirs @ [len(points), 1], assume_unique=True)

    yield Figure(f"{name}, an event", command.report["cycles"], "cycles", at_most=goal, beside=FRNN if goal else "")
    yield Figure(f"{name}, edges unlike scipy's {len(theirs):,}", len(unlike), at_most=0)
    yield Figure(f"{name}, lane use", 100 * command.report["lane_use"], "%")
    yield Figure(f"{name}, file to verdict", command.seconds, "s", at_most=30)
    yield Figure(f"{name}, peak memory", command.peak_gb, "GB", at_most=2)
    yield Figure(f"{name}, golden model's time over scipy's", golden / scipy, "x", 2, beside=f"scipy: {scipy:.2f} s")
    return command


def figures() -> Iterator[Figure]:
    # Builds the model, so that no timing below includes that.
    in_rtl(design := trigforge.load("radius"))
    for key, goal in CYCLES.items() if (data := outside_data()) else ():
        name, points = f"`{key}`", np.load(data / "embedding" / f"{key}.npz")["points"]
        at_16 = yield from _event(name, points, goal)
        dearer = _simulated(points, 17).report["cycles"] / at_16.report["cycles"]
        yield Figure(f"{name}, cycles at radius 17 over those at 16", dearer, "x", at_most=1.3)
        yield from _event(f"{name} overlaid to 300,000 points", _overlaid(points, 300_000))
    whole = yield from _event("300,000 made-up points", _made_up(300_000))
    yield from tenfold("300,000 made-up points over 30,000", _simulated(_made_up(30_000), 16), whole)
    yield from resources("`radius`", design, LIMITS, PUBLISHED)
