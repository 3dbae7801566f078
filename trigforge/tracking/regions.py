"""The catalogue design `regions`: the tracking chain on overlapping parts of an event, less the duplicate tracks."""

from typing import ClassVar

import numpy as np

from trigforge.chain import ChainSettings, Stages, make_stage
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Arrays
from trigforge.settings import Count
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event_arrays import as_event, event_arrays
from trigforge.tracking.node_inputs import outwards
from trigforge.tracking.overlaps import Overlaps
from trigforge.tracking.region_split import RegionSplit
from trigforge.tracking.tracking import Tracking, TrackingSettings
from trigforge.tracking.walkthrough import Threshold


class RegionsSettings(TrackingSettings, frozen=True, kw_only=True):
    #: Of one region.
    capacity: Count = 8192
    edge_capacity: Count = 65_536
    eta_regions: Count = 41
    phi_regions: Count = 33
    #: Of two tracks that share more hits than this, only the longer stays.
    shared: Count = 2
    #: At a region's border, hits whose true partners lie outside get weak false edges, which would make fakes.
    cut: Threshold = 0.25
    #: Shorter tracks are mostly the ends of ones that leave the region.
    min_hits: Count = 5


class Regions(Tracking):
    settings_type: ClassVar[type[ChainSettings]] = RegionsSettings

    def __init__(self, settings: RegionsSettings, inputs: Arrays | None) -> None:
        super().__init__(settings, inputs)
        split = make_stage(
            RegionSplit, settings, "split", eta_regions=settings.eta_regions, phi_regions=settings.phi_regions
        )
        self.stages = {
            "split": split,
            **self.stages,
            "duplicates": make_stage(Overlaps, settings, "duplicates", shared=settings.shared),
        }

    def flow(self, inputs: Arrays, run: Stages) -> Arrays:
        event = as_event(inputs)
        event = event.take(outwards(event))
        members = run("split", event_arrays(event))
        regions = np.split(members["node"], np.flatnonzero(np.diff(members["region"])) + 1)
        regions = [rows for rows in regions if len(rows) >= self.settings.min_hits]
        if (most := max(map(len, regions), default=0)) > self.settings.capacity:
            raise RefusedError(
                f"A region has {most:,} hits, and the capacity is {self.settings.capacity:,}. "
                f"Set capacity={most}, or more eta_regions and phi_regions."
            )
        each = run.each(self.pieces(event, regions, run)) if regions else []
        node, track, tracks = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for rows, found in zip(regions, each, strict=True):
            node.append(rows[found["node"]])
            track.append(tracks + found["track"].astype(np.int64))
            tracks += len(np.unique(found["track"]))
        kept = run("duplicates", {"node": np.concatenate(node), "track": np.concatenate(track)})
        return {"hit_id": event.hit_id[kept["node"]], "track_id": np.unique(kept["track"], return_inverse=True)[1] + 1}

    def host_steps(self) -> list[str]:
        first, *rest = super().host_steps()
        each = (
            f"Run each region of {self.settings.min_hits} or more hits through the stages between the first and last."
        )
        return [first, each, *rest, "The last stage takes the tracks of all the regions."]

    def workload(self, seed: int) -> Arrays:
        """One target of the small event. The whole event would start the simulator thousands of times."""
        event = as_event(super().workload(seed))
        edges = true_edges(event)
        particles, counts = np.unique(edges.particle_row, return_counts=True)
        chosen = np.roll(particles[counts >= 8], seed)[0]
        return event_arrays(event.take(np.unique(edges.edge_index[:, edges.particle_row == chosen])))
