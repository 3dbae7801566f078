"""What the report says of a radius search: where the cycles went, lane use, cell occupancy and rounding."""

from typing import Any

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.buckets import Buckets
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.report.panels import Panel, Share
from trigforge.testbenches.run import Run
from trigforge.testbenches.tracking.radius import RadiusEvent
from trigforge.tracking.panels import phase_panel


def phase_cycles(run: Run) -> dict[str, int] | None:
    """The cycles of the first event, which add up to the run's. None if it did not end, or there is no probe."""
    probe, hits, edges = run.traces.get("phases"), run.traces["hits"], run.traces["edges"]
    if probe is None or probe.events < 2 or not (hits.events and edges.events):
        return None
    marks = [hits.starts[0], hits.finishes[0], *probe.finishes[:2], edges.finishes[0]]
    return dict(zip(("load", "sort", "search", "drain"), np.diff(marks).tolist(), strict=True))


def search_report(plan: RadiusPlan, event: RadiusEvent, run: Run) -> tuple[list[Panel], dict[str, Any]]:
    """Panels for the page, and the same figures for report.json."""
    buckets, phases, received = event.buckets, phase_cycles(run), event.expected.received
    candidates, beats = buckets.candidates(), run.traces["edges"].beats - 1
    edges = None if received is None else len(received.keys)
    lane_use = None if phases is None else candidates / (plan.lanes * phases["search"])
    beat_use = edges / (plan.sorter.banks * beats) if edges and beats else None
    facts = {
        "points": len(event.points),
        "edges": edges,
        "edges_cut": None if received is None else received.cut,
        "sorted_on": [axis.dimension for axis in buckets.grid.axes],
        "phase_cycles": phases,
        "candidate_pairs": candidates,
        "lane_use": lane_use,
        "occupied_cells": len(buckets.occupied),
        "fullest_cell": int(buckets.counts.max(initial=0)),
    }
    lanes = Panel(
        "Lane use",
        ("", "Lanes", "Pairs", "In use"),
        [
            ("Comparing", plan.lanes, candidates, None if lane_use is None else Share(lane_use)),
            ("Output", plan.sorter.banks, edges, None if beat_use is None else Share(beat_use)),
        ],
        "Pairs in the same or adjacent cells, as the golden grid counts them, over the measured cycles of the search; "
        "and edges over the beats that carried them.",
    )
    return [*([_phases(phases)] if phases else []), lanes, _occupancy(buckets)], facts


def _phases(phases: dict[str, int]) -> Panel:
    caption = "Measured in RTL. Points are counted into cells as they load, and edges leave during the search."
    return phase_panel(phases, {name: name.capitalize() for name in phases}, caption)


def _occupancy(buckets: Buckets) -> Panel:
    counts, grid = buckets.counts, buckets.grid
    rows = []
    for bits in range(int(counts.max(initial=0)).bit_length()):
        low, high = 1 << bits, (2 << bits) - 1
        these = counts[(low <= counts) & (counts <= high)]
        rows.append((f"{low:,} to {high:,}" if bits else "1", len(these), Share(float(these.sum() / counts.sum()))))
    return Panel(
        "Cell occupancy",
        ("Points in a cell", "Cells", "Share of the points"),
        rows,
        f"Sorted on dimensions {', '.join(str(axis.dimension) for axis in grid.axes)}: {len(counts):,} of "
        f"{grid.side ** len(grid.axes):,} cells are occupied, and the fullest holds {counts.max(initial=0):,}.",
    )


def rounding_effect(step: float, real: Ints, rounded: Ints) -> tuple[str, dict[str, Any]]:
    """How the pairs of the rounded points differ from those of the real ones: a note, and its figures."""
    shared = int((np.searchsorted(real, rounded, side="right") - np.searchsorted(real, rounded)).sum())
    lost, gained = len(real) - shared, len(rounded) - shared
    note = (
        f"The points were rounded to steps of {step:.4g}. Of the {len(real):,} pairs within the radius before that, "
        f"{lost:,} were lost, and {gained:,} others were gained."
    )
    return note, {"step": step, "real_pairs": len(real), "lost": lost, "gained": gained}
