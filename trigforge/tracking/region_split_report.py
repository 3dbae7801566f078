"""What the report says of regions: how large they are, and how many targets lie whole in one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.region_split import MAX_ETA, RegionGrid
from trigforge.kernel import Arrays, Review
from trigforge.report.panels import Plot, Series
from trigforge.tracking.edge_truth import TARGET_PT
from trigforge.tracking.event import Event
from trigforge.tracking.event_arrays import positions
from trigforge.tracking.panels import count_panel

#: The array that gives the target of each hit: any number from 0, or -1 for a hit of none.
TARGET = "target"


def hits_with_targets(event: Event) -> Arrays:
    if event.truth is None:
        return positions(event)
    rows = event.truth.particle_row
    return {
        **positions(event),
        TARGET: np.where(np.isin(rows, np.flatnonzero(event.truth.particles.pt > TARGET_PT)), rows, -1),
    }


def lie_whole(memberships: Arrays, targets: Ints) -> NDArray[np.bool_]:
    """For each target that has a hit, in the order of their numbers, whether one region holds all its hits."""
    numbers, owner, sizes = np.unique(targets, return_inverse=True, return_counts=True)
    wanted = targets[memberships["node"]] >= 0
    keys, held = np.unique(
        memberships["region"][wanted] * len(numbers) + owner[memberships["node"][wanted]], return_counts=True
    )
    whole, owners = np.zeros(len(numbers), bool), keys % max(len(numbers), 1)
    whole[owners[held == sizes[owners]]] = True
    return whole[numbers >= 0]


def review_regions(grid: RegionGrid, memberships: Arrays, hits: int, targets: Ints | None) -> Review:
    sizes = np.bincount(memberships["region"], minlength=grid.regions)
    facts: dict[str, Any] = {
        "regions": grid.regions,
        "hits": hits,
        "memberships": int(sizes.sum()),
        "memberships_a_hit": float(sizes.sum() / hits) if hits else None,
        "mean_hits_a_region": float(sizes.mean()),
        "most_hits_in_a_region": int(sizes.max()),
    }
    notes = []
    if targets is not None and len(whole := lie_whole(memberships, targets)):
        facts |= {"targets": len(whole), "whole_targets": int(whole.sum())}
        notes.append(
            f"{whole.sum():,} of {len(whole):,} targets ({whole.mean():.2%}) lie whole in at least one region."
        )
    by_slice, eta = sizes.reshape(grid.sectors, grid.slices), "\N{GREEK SMALL LETTER ETA}"
    centres = np.linspace(-MAX_ETA, MAX_ETA, 2 * grid.slices + 1)[1::2]
    series = [Series("mean", centres, by_slice.mean(axis=0)), Series("most", centres, by_slice.max(axis=0))]
    plot = Plot(f"Hits in a region against {eta}", eta, "Hits", series)
    return Review(None, [count_panel("Regions", facts), plot], facts, notes)
