"""Walkthrough and overlap removal.

The default [`walkthrough` and `overlaps`](walkthrough.md) designs, at a stated 300 MHz. The events are made up: none
comes from a detector or a trained network. A whole event for `walkthrough` has 130,000 nodes and 250,000 edges, and a
region a hundredth of that. The candidates for `overlaps` have up to 18 of 300,000 hits. The golden models are timed in
CPU seconds, with their input checks.
"""

from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure, cpu_seconds, in_rtl, resources
from trigforge.testbenches.tracking.components_graphs import Event
from trigforge.testbenches.tracking.overlaps_candidates import found_again
from trigforge.testbenches.tracking.walkthrough_graphs import layers, scored_tracks

NODES, EDGES = 130_000, 250_000


def _design(name: str, events: dict[str, Event]) -> Iterator[Figure]:
    design = trigforge.load(name)
    for title, event in events.items():
        yield Figure(f"`{name}`, {title}", in_rtl(design, event).cycles, "cycles")
    slowest = max(cpu_seconds(lambda event=event: design.predict(event)) for event in events.values())
    yield Figure(f"`{name}`, golden model on the slowest of those", slowest, "s")
    yield from resources(f"`{name}`", design)


def figures() -> Iterator[Figure]:
    events = {
        "a region, 650 edges above the cut": scored_tracks(NODES // 100, EDGES // 100, 40, 650, seed=0),
        "2,000 particles, 30,000 edges above the cut": scored_tracks(NODES, EDGES, 2000, 30_000, seed=0),
        "6,000 particles, 100,000 edges above the cut": scored_tracks(NODES, EDGES, 6000, 100_000, seed=0),
        "20 full layers of 32 nodes, with 32^20 paths": layers(20, 32),
    }
    yield from _design("walkthrough", events)
    events = {
        f"{candidates:,} candidates of {tracks:,} particles": found_again(
            300_000, tracks, candidates, seed=0, longest=18
        )
        for tracks, candidates in ((200, 6000), (2000, 60_000))
    }
    yield from _design("overlaps", events)
