"""The walkthrough and the overlap remover on made-up events of the tracking chain's sizes: cycles and resources."""

import time
from collections.abc import Iterator

import numpy as np

import trigforge
from benchmarks.measure import Figure
from trigforge.testbenches.tracking.components_graphs import Event, back_to_back
from trigforge.testbenches.tracking.overlaps_candidates import found_again
from trigforge.testbenches.tracking.walkthrough_graphs import layers, scored_tracks

NODES, EDGES, REGIONS = 130_000, 250_000, 1353


def _measured(design: trigforge.Design, name: str, event: Event, goal: int | None = None) -> Iterator[Figure]:
    result = trigforge.simulate(design, event)
    if not (result.passed and result.outputs and result.cycles):
        raise RuntimeError("\n".join([name, *result.diagnosis]))
    yield Figure(name, result.cycles, "cycles", at_most=goal)
    yield Figure("  tracks", int(np.count_nonzero(np.diff(result.outputs["track"], prepend=-1))))
    began = time.process_time()
    design.predict(event)
    yield Figure("  golden model, with its input checks", time.process_time() - began, "CPU s", at_most=2)


def _resources(design: trigforge.Design, uram: int | None = None, bram36: int | None = None) -> Iterator[Figure]:
    synthesis = trigforge.synthesise(design)
    yield Figure(f"{design.name}: LUT", synthesis.lut)
    yield Figure("  FF", synthesis.ff)
    yield Figure("  BRAM36", synthesis.bram36, at_most=bram36)
    yield Figure("  URAM", synthesis.uram, at_most=uram)
    yield Figure("  path cost", synthesis.path_cost, at_most=synthesis.path_budget)


def figures() -> Iterator[Figure]:
    design = trigforge.load("walkthrough")
    for tracks, kept in ((2000, 30_000), (6000, 100_000)):
        event = scored_tracks(NODES, EDGES, tracks, kept, seed=0)
        yield from _measured(design, f"Event of {tracks:,} particles, {kept:,} edges kept", event, 1_500_000)
    regions = [scored_tracks(NODES // 100, EDGES // 100, 40, 650, seed) for seed in range(REGIONS)]
    yield from _measured(design, "One region", regions[0])
    yield from _measured(design, f"{REGIONS:,} regions back to back", back_to_back(regions))
    yield from _measured(design, "20 full layers of 32 nodes", layers(20, 32))
    yield from _resources(design, uram=130, bram36=300)

    design = trigforge.load("overlaps")
    for tracks, candidates, longest in ((200, 6000, 18), (2000, 60_000, 18), (6000, 60_000, 18), (2000, 60_000, 32)):
        event = found_again(300_000, tracks, candidates, seed=0, longest=longest)
        name = f"{candidates:,} candidates with {len(event['node']):,} hits, of {tracks:,} particles"
        yield from _measured(design, name, event)
    yield from _resources(design)
