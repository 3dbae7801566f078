"""What the report says of a graph's true edges: how many it holds, in hardware and in float, against pT and eta."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.kernel import Review
from trigforge.report.panels import Panel, Plot, Series, Share
from trigforge.tracking.edge_truth import TARGET_PT, TrueEdges

#: Each axis's label and the edges of its bins.
_AXES = {
    "pt": ("pT (GeV)", np.array([1, 1.25, 1.5, 2, 3, 5, 10])),
    "eta": ("\N{GREEK SMALL LETTER ETA}", np.arange(-4, 4.1, 0.5)),
}


def _binned(name: str, values: NDArray[Any], found: NDArray[np.bool_], bins: NDArray[Any]) -> Series:
    counts, held = (np.histogram(some.clip(bins[0], bins[-1]), bins)[0] for some in (values, values[found]))
    filled = counts > 0
    share = held[filled] / counts[filled]
    return Series(name, (bins[1:] + bins[:-1])[filled] / 2, share, spread=np.sqrt(share * (1 - share) / counts[filled]))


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
    plots = [
        Plot(
            f"Edge efficiency against {label}",
            label,
            "Edge efficiency",
            [_binned(name, getattr(truth, key), flags, bins) for name, flags in found.items()],
            "The bands are binomial errors. The end bins hold all that lies beyond them.",
        )
        for key, (label, bins) in _AXES.items()
    ]
    facts = {"edges": edges, "true_edges": len(truth), "edge_efficiency": efficiencies}
    note = f"{kept:,} of {len(truth):,} true edges ({kept / len(truth):.2%}) are among the {edges:,} within the radius."
    return Review(None, [table, *plots], facts, [note])
