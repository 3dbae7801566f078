"""The catalogue design `regions`: the tracking chain on overlapping parts of an event, less the duplicate tracks."""

from typing import ClassVar

import numpy as np

from trigforge.chain import ChainSettings, Stages, make_stage
from trigforge.kernel import Arrays
from trigforge.settings import Count
from trigforge.tracking.event_arrays import as_event, event_arrays
from trigforge.tracking.node_inputs import outwards
from trigforge.tracking.overlaps import Overlaps
from trigforge.tracking.region_split import RegionSplit
from trigforge.tracking.tracking import Tracking, TrackingSettings


class RegionsSettings(TrackingSettings, frozen=True, kw_only=True):
    #: Of one region.
    capacity: Count = 8192
    edge_capacity: Count = 65_536
    eta_regions: Count = 41
    phi_regions: Count = 33
    #: Of two tracks that share more hits than this, only the longer stays.
    shared: Count = 2
    #: Shorter tracks are mostly the ends of ones that leave the region.
    min_hits: Count = 5


class Regions(Tracking):
    settings_type: ClassVar[type[ChainSettings]] = RegionsSettings

    def __init__(self, settings: RegionsSettings, inputs: Arrays | None) -> None:
        super().__init__(settings, inputs)
        split = make_stage(RegionSplit, settings, eta_regions=settings.eta_regions, phi_regions=settings.phi_regions)
        self.stages = {
            "split": split,
            **self.stages,
            "duplicates": make_stage(Overlaps, settings, shared=settings.shared),
        }

    def flow(self, inputs: Arrays, run: Stages) -> Arrays:
        event = as_event(inputs)
        event = event.take(outwards(event))
        members = run("split", event_arrays(event))
        order = np.lexsort((members["node"], members["region"]))
        regions = np.split(members["node"][order], np.flatnonzero(np.diff(members["region"][order])) + 1)
        found = run.each([event_arrays(event.take(rows)) for rows in regions])
        firsts = np.cumsum([0, *(int(each["track"].max(initial=0)) + bool(each["track"].size) for each in found)])
        node = np.concatenate([rows[each["node"]] for rows, each in zip(regions, found, strict=True)])
        track = np.concatenate([first + each["track"] for first, each in zip(firsts, found, strict=False)])
        kept = run("duplicates", {"node": node, "track": track})
        return {"hit_id": event.hit_id[kept["node"]], "track_id": np.unique(kept["track"], return_inverse=True)[1] + 1}
