"""What the report says of a graph's true edges: how many it holds, in hardware and in float, against pT and eta."""

import numpy as np
from numpy.typing import NDArray

from trigforge.kernel import Review
from trigforge.report.panels import Panel, Share
from trigforge.tracking.edge_truth import TARGET_PT, TrueEdges
from trigforge.tracking.truth_plots import Counted, rate_plots


def review_edges(truth: TrueEdges, found: dict[str, NDArray[np.bool_]], edges: int) -> Review:
    """`found` has the true edges that each version keeps. The first is the hardware, with `edges` in all."""
    if not len(truth):
        return Review(None)
    kept = int(next(iter(found.values())).sum())
    efficiencies = {name: float(flags.mean()) for name, flags in found.items()}
    caption = f"A true edge joins consecutive hits of a particle above {TARGET_PT:g} GeV, as far as the truth goes."
    table = Panel(
        "True edges",
        ("", "Kept", "Of", "Efficiency"),
        [(name, int(found[name].sum()), len(truth), Share(share)) for name, share in efficiencies.items()],
        caption,
    )
    plots = rate_plots("Edge efficiency", {name: Counted(truth.pt, truth.eta, flags) for name, flags in found.items()})
    facts = {"edges": edges, "true_edges": len(truth), "edge_efficiency": efficiencies}
    note = f"{kept:,} of {len(truth):,} true edges ({kept / len(truth):.2%}) are among the {edges:,} edges."
    return Review(None, [table, *plots], facts, [note])
