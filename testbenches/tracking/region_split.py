"""The region splitter's bench: every beat is known, and so is the cycle on which it comes."""

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.region_split import Blocks
from trigforge.hdl_gen.tracking.region_split import RegionSplitPlan
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.script import Exactly, Script, Step
from trigforge.testbenches.tracking.polar import position_beats, position_hits


def membership_beats(plan: RegionSplitPlan, blocks: Blocks, *, overflow: bool = False) -> Beats:
    node, first, length = blocks.runs(plan.lanes)
    if overflow or not len(node):
        node, first, length = (np.append(values, 0) for values in (node, first, length))
    lanes, last = np.arange(plan.lanes), np.arange(len(node)) == len(node) - 1
    used = lanes < length[:, None]
    region = np.where(used, first[:, None] + lanes, 0)
    return {"region": region, "node": node, "used": used, "status": last & overflow, "last": last}


def region_script(plan: RegionSplitPlan, codes: Ints) -> Script:
    """One event. Hits past the capacity take a cycle each, and leave gaps in the output."""
    dropped = max(codes.shape[1] - plan.capacity, 0)
    beats = membership_beats(plan, plan.grid(*codes[:, : plan.capacity]), overflow=bool(dropped))
    count = len(beats["last"])
    expected = Exactly(beats, None if dropped else plan.latency + np.arange(count))
    step = Step({"hits": position_beats(codes)}, {"memberships": expected}, plan.latency + count + dropped + 1)
    return Script([step], "hits", "memberships")


def region_hits(plan: RegionSplitPlan, codes: Ints, blocks: Blocks) -> dict[str, int]:
    """Cases that the grid rules out are not listed."""
    grid, hits = plan.grid, position_hits(codes, plan.capacity)
    hits["a hit in the last slice"] = int((blocks.first_slice + blocks.slices == grid.slices).sum())
    if grid.sectors > 1 and max(grid.sways):
        hits["sectors that wrap round"] = int((blocks.first_sector + blocks.sectors > grid.sectors).sum())
    if grid.slices > plan.lanes and grid.z_margin:
        hits["more slices than lanes"] = int((blocks.slices > plan.lanes).sum())
    return hits


def received_memberships(beats: Beats) -> tuple[Ints, Ints]:
    used = beats["used"] == 1
    return beats["region"][used], np.repeat(beats["node"], used.sum(axis=1))
