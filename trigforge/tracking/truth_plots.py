"""Plots of a rate against pT and eta."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.report.panels import Plot, Series
from trigforge.tracking.event import Reals

#: Each axis's label and the edges of its bins.
_AXES = {
    "pt": ("pT (GeV)", np.array([0, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10])),
    "eta": ("\N{GREEK SMALL LETTER ETA}", np.arange(-4, 4.1, 0.5)),
}


@dataclass(frozen=True, eq=False)
class Counted:
    """Things with a pT and an eta, and what each adds to the rate's numerator."""

    pt: Reals
    eta: Reals
    counts: NDArray[Any]


def _binned(name: str, values: Reals, counts: NDArray[Any], bins: NDArray[Any]) -> Series:
    values = values.clip(bins[0], bins[-1])
    whole, part = (np.histogram(values, bins, weights=weights)[0] for weights in (None, counts.astype(float)))
    share = part[whole > 0] / whole[whole > 0]
    spread = np.sqrt(share * (1 - share).clip(0) / whole[whole > 0])
    return Series(name, (bins[1:] + bins[:-1])[whole > 0] / 2, share, spread=spread)


def rate_plots(rate: str, versions: Mapping[str, Counted], caption: str = "") -> list[Plot]:
    return [
        Plot(
            f"{rate} against {label}",
            label,
            rate,
            [_binned(name, getattr(each, key), each.counts, bins) for name, each in versions.items()],
            f"The bands are binomial errors. The end bins hold all that lies beyond them. {caption}".strip(),
        )
        for key, (label, bins) in _AXES.items()
    ]
