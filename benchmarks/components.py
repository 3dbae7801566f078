"""Connected components on made-up events of the published sizes: cycles, resources, and time beside scipy."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import trigforge
from benchmarks.measure import Command, Figure, time_sim
from trigforge.golden.formats import Ints
from trigforge.testbenches.tracking.components_graphs import Event, hard_graphs, tracks

NODES, EDGES = 325_381, 1_990_000
BRAM_BITS, URAM_BITS = 36 * 1024, 288 * 1024


def scipy_components(event: Event) -> Ints:
    """Each node's component, numbered in the order of their smallest nodes."""
    nodes, ends = int(event["n_nodes"]), event["edge_index"].take(np.flatnonzero(event["scores"] > event["cut"]), 1)
    return connected_components(coo_array((np.ones(ends.shape[1]), ends), (nodes, nodes)), directed=False)[1]


def scipy_labels(event: Event) -> Ints:
    _, smallest, which = np.unique(scipy_components(event), return_index=True, return_inverse=True)
    return smallest[which]


def _best_ms(work: Callable[[Event], object], event: Event) -> float:
    def once() -> float:
        began = time.process_time()
        work(event)
        return 1000 * (time.process_time() - began)

    return min(once() for _ in range(7))


def _from_file(event: Event) -> Command:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "event.npz", **event)
        return time_sim("components", "--input", file)


def _in_rtl(design: trigforge.Design, name: str, event: Event, goal: int | None) -> Iterator[Figure]:
    result = trigforge.simulate(design, event)
    if not (result.passed and result.outputs and result.cycles):
        raise RuntimeError("\n".join([name, *result.diagnosis]))
    yield Figure(name, result.cycles, "cycles", at_most=goal)
    yield Figure("  labels unlike scipy's", int((result.outputs["labels"] != scipy_labels(event)).sum()), at_most=0)


def figures() -> Iterator[Figure]:
    design = trigforge.load("components")
    sparse, dense = tracks(NODES, EDGES, 32_000, 29_333, seed=0), tracks(NODES, EDGES, NODES, 300_000, seed=0)
    yield from _in_rtl(design, "Region, 0.6% of edges kept", tracks(4000, 40_000, 262, 240, seed=0), 12_000)
    for name, event, goal in (("32,000 nodes keep an edge", sparse, 600_000), ("300,000 edges kept", dense, 2_500_000)):
        yield from _in_rtl(design, f"Full event, {name}", event, goal)
        ours, theirs = _best_ms(design.predict, event), _best_ms(scipy_components, event)
        yield Figure("  golden model, with its input checks", ours, "CPU ms")
        yield Figure("  scipy", theirs, "CPU ms")
        yield Figure("  golden model over scipy", ours / theirs, "x", at_most=2)
        whole = _from_file(event)
        yield Figure("  file to verdict", whole.seconds, "s", at_most=30)
        yield Figure("  peak memory", whole.peak_gb, "GB", at_most=2)

    small = tracks(NODES // 10, EDGES // 10, NODES // 10, 30_000, seed=0)
    tenth = _from_file(small)
    yield Figure("Ten times the event: cycles", whole.report["cycles"] / tenth.report["cycles"], "x", at_most=12)
    yield Figure("  file to verdict", whole.seconds / tenth.seconds, "x", at_most=12)
    yield Figure("  peak memory", whole.peak_gb / tenth.peak_gb, "x", at_most=12)
    yield Figure("  golden model", ours / _best_ms(design.predict, small), "x")
    yield Figure("  scipy", theirs / _best_ms(scipy_components, small), "x")

    for name, event in hard_graphs(300_000).items():
        yield from _in_rtl(design, f"300,000 nodes, {name}", event, None)

    synthesis = trigforge.synthesise(design)
    yield Figure("LUT", synthesis.lut, at_most=13_000)
    yield Figure("FF", synthesis.ff)
    yield Figure("DSP", synthesis.dsp, at_most=0)
    yield Figure("RAM", (synthesis.bram36 * BRAM_BITS + synthesis.uram * URAM_BITS) / 1e6, "Mbit", at_most=13)
    yield Figure("Path cost", synthesis.path_cost, at_most=synthesis.path_budget)
