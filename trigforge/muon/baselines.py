"""What the muon networks are held against: the charge centroid and a Hough transform, and the figures of merit.

The constants of both come from `python -m training.muon baselines`, which tunes them on the figure that is reported.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d, maximum_filter1d

from trigforge.muon.strips import PITCH_MM, Conditions, Events, Floats, Whole, charges

Flags = NDArray[np.bool_]

#: The strips of a cluster that `muon-cluster` and the centroid are given, with the peak in the middle.
CLUSTER_STRIPS = 9
#: The Hough histogram's cells slide along the strips in steps of one in this many.
BINS_A_STRIP = 4


def peaks(levels: Floats) -> Flags:
    """Each cluster's highest strip: one that is above the strip before it and not below the one after."""
    padded = np.pad(levels, ((0, 0), (0, 0), (1, 1)))
    return (levels > padded[..., :-2]) & (levels >= padded[..., 2:])


def around(levels: Floats, places: Flags, strips: int) -> Floats:
    """A row of `strips` levels about each of the `places`."""
    event, plane, strip = (index[:, None] for index in np.nonzero(places))
    return np.pad(levels, ((0, 0), (0, 0), (strips // 2, strips // 2)))[event, plane, strip + np.arange(strips)]


def muon_clusters(events: Events) -> tuple[Floats, Floats]:
    """The levels of each muon's cluster, and the muon's distance from the middle of its peak, in strips."""
    places = peaks(events.levels) & events.muon
    return around(events.levels, places, CLUSTER_STRIPS), events.offsets[places]


@dataclass(frozen=True)
class Centroid:
    """The mean position of the charge in the middle `strips`. The defaults are the textbook's."""

    strips: int = 5
    #: This share of the peak's charge comes off each strip, and the rest is raised to `power`.
    pedestal: float = 0.0
    power: float = 1.0
    #: Makes up for the pull towards the peak's middle.
    gain: float = 1.0

    def offsets(self, levels: Floats) -> Floats:
        steps = np.arange(self.strips) - self.strips // 2
        charge = charges(levels[:, levels.shape[1] // 2 + steps])
        weights = np.maximum(charge - self.pedestal * charge[:, steps == 0], 0) ** self.power
        return self.gain * (weights @ steps) / np.maximum(weights.sum(axis=1), 1e-30)


def resolution_um(offsets: Floats, true: Floats) -> float:
    """The RMS error, tails included."""
    return float(1000 * PITCH_MM * np.sqrt(np.mean(np.square(offsets - true))))


@dataclass(frozen=True)
class Hough:
    """Each cluster votes, at its centroid, for every straight line through it that a muon could take."""

    #: The slopes that are tried, and a cell's width in bins.
    slopes: int
    width: int
    #: A cluster belongs to the cells whose middles are within this many bins of it.
    reach: int
    #: The charge, in its three middle strips, with which a cluster may vote.
    least: float
    most: float
    #: The votes that make a muon.
    cut: int

    def votes(self, levels: Floats, conditions: Conditions) -> Whole:
        """For each of the `peaks`, the votes of the fullest cell that it belongs to."""
        event, plane, strip = np.nonzero(places := peaks(levels))
        cluster = around(levels, places, 3)
        x, charge = strip + 0.5 + Centroid(3).offsets(cluster), charges(cluster).sum(axis=1)
        voting, best = (charge >= self.least) & (charge <= self.most), np.zeros(len(x), np.int16)
        low, high = conditions.slopes
        margin = max(-low, high) * conditions.depths[-1] + 1
        bins = int((levels.shape[2] + 2 * margin) * BINS_A_STRIP) + 1
        for slope in np.linspace(low, high, self.slopes):
            cell = event * bins + ((x - slope * conditions.depths[plane] + margin) * BINS_A_STRIP).astype(int)
            counts = np.bincount(cell[voting], minlength=len(levels) * bins).astype(np.int16).reshape(-1, bins)
            counts = convolve1d(counts, np.ones(self.width), mode="constant")
            best = np.maximum(best, maximum_filter1d(counts, 2 * self.reach + 1).ravel()[cell])
        return best


@dataclass(frozen=True)
class Selection:
    """How well a choice of clusters matches the muons'."""

    efficiency: float
    purity: float
    #: The harmonic mean of the two.
    f1: float

    @classmethod
    def of(cls, chosen: Flags, muon: Flags) -> Selection:
        right, taken, wanted = (int(np.count_nonzero(flags)) for flags in (chosen & muon, chosen, muon))
        return cls(right / max(wanted, 1), right / max(taken, 1), 2 * right / max(taken + wanted, 1))


CENTROID = Centroid(strips=3, pedestal=0.16, power=1.1, gain=1.0)
SECTOR_HOUGH = Hough(slopes=27, width=2, reach=4, least=0, most=1.8, cut=8)
ROAD_HOUGH = Hough(slopes=13, width=2, reach=3, least=0.3, most=1.6, cut=3)
