"""Connected components.

The default [`components`](components.md) design, at a stated 300 MHz and with no transfer from the host. The events are
made up to the published sizes: tracks of 6 to 18 random nodes, shuffled among random edges below the cut. A region has
4,000 nodes and 40,000 edges, of which 240 are kept. A whole event has 325,381 nodes and 1.99 M edges. In the sparse one
32,000 nodes keep an edge, and in the dense one 300,000 edges are kept. The hard graphs are paths and stars of 300,000
nodes. "File to verdict" is `trigforge sim` once built. The golden model, with its input checks, and scipy's
`connected_components` are timed in CPU seconds, at the best of seven runs. The published figures are those of a
preliminary HLS kernel for ATLAS on a U280.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import trigforge
from benchmarks.measure import Figure, cpu_seconds, in_rtl, resources
from benchmarks.radius import from_file, tenfold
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


def _unlike_scipy(design: trigforge.Design, event: Event) -> int:
    """The golden model's labels, to which each RTL run is held."""
    return int((design.predict(event)["labels"] != scipy_labels(event)).sum())


def figures() -> Iterator[Figure]:
    design, region = trigforge.load("components"), tracks(4000, 40_000, 262, 240, seed=0)
    yield Figure("A region", in_rtl(design, region).cycles, "cycles", 12_000, beside="ATLAS: 3.39 ms, or 1 M cycles")
    sparse, dense = tracks(NODES, EDGES, 32_000, 29_333, seed=0), tracks(NODES, EDGES, NODES, 300_000, seed=0)
    for name, event, goal, published in (
        ("The sparse event", sparse, 600_000, "ATLAS: 129 ms, or 39 M cycles"),
        ("The dense event", dense, 2_500_000, ""),
    ):
        whole = from_file("components", event)
        ours, scipy = (cpu_seconds(partial(work, event), 7) for work in (design.predict, scipy_components))
        yield Figure(name, whole.report["cycles"], "cycles", at_most=goal, beside=published)
        yield Figure(f"{name}, file to verdict", whole.seconds, "s", at_most=30)
        yield Figure(f"{name}, peak memory", whole.peak_gb, "GB", at_most=2)
        yield Figure(f"{name}, golden model's time over scipy's", ours / scipy, "x", 2, beside=f"scipy: {scipy:.3f} s")
    tenth = from_file("components", tracks(NODES // 10, EDGES // 10, NODES // 10, 30_000, seed=0))
    yield from tenfold("The dense event over one of a tenth the size", tenth, whole)

    hard = hard_graphs(300_000)
    cycles = {name: in_rtl(design, event).cycles for name, event in hard.items()}
    slowest = max(cycles, key=cycles.__getitem__)
    yield Figure(f"The slowest of {len(hard)} hard graphs: {slowest}", cycles[slowest], "cycles")
    unlike = sum(_unlike_scipy(design, event) for event in (region, sparse, dense, *hard.values()))
    yield Figure("Labels unlike scipy's, in the region, both events and the hard graphs", unlike, at_most=0)

    published = {"lut": "ATLAS: 13k", "ff": "ATLAS: 17k", "bram36": "ATLAS: 181"}
    yield from resources("`components`", design, {"lut": 13_000, "dsp": 0}, published)
    counted = trigforge.synthesise(design)
    megabits = (counted.bram36 * BRAM_BITS + counted.uram * URAM_BITS) / 1e6
    yield Figure("`components`, RAM", megabits, "Mbit", at_most=13, beside="ATLAS: 6.7")
