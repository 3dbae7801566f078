"""How well energies are measured. Arrays are in GeV, with crossings along the first axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.errors import RefusedError

#: A crossing holds a deposit if its true energy is above this: three times the electronic noise.
THRESHOLD = 0.24
#: A deposit fewer than this many crossings after another sits on that one's pulse.
CLOSE_GAP = 20


@dataclass(frozen=True)
class Resolution:
    """RMS errors. Each is NaN if there is no such crossing."""

    #: Over all deposits.
    overall: float
    #: Over the deposits at gaps under CLOSE_GAP.
    close: float
    #: Over the crossings without a deposit, where the error is fake energy.
    elsewhere: float


@dataclass(frozen=True)
class GapProfile:
    """Residuals, measured less true, of the deposits with `edges[i] <= gap < edges[i + 1]`. An empty bin has NaN."""

    edges: NDArray[np.float64]
    count: NDArray[np.int64]
    mean: NDArray[np.float64]
    rms: NDArray[np.float64]


@dataclass(frozen=True)
class Roc:
    """The shares of crossings with a score of `cuts[i]` or more, from none of them to all."""

    cuts: NDArray[np.float64]
    #: Of the crossings with a deposit.
    efficiency: NDArray[np.float64]
    #: Of those without.
    false_rate: NDArray[np.float64]
    #: Under the whole curve, however few of its points are kept.
    area: float


def gaps(energy: ArrayLike) -> NDArray[np.float64]:
    """The crossings since the channel's previous deposit, or infinity if it has had none."""
    deposits = np.asarray(energy) > THRESHOLD
    time = np.ones(deposits.shape).cumsum(axis=0)
    previous = np.full(deposits.shape, -np.inf)
    previous[1:] = np.maximum.accumulate(np.where(deposits, time, -np.inf), axis=0)[:-1]
    return time - previous


def resolution(measured: ArrayLike, energy: ArrayLike) -> Resolution:
    """The RMS errors of `measured` against the true `energy`."""
    found, true = _paired(measured, energy)
    deposits = true > THRESHOLD
    groups = (deposits, deposits & (gaps(true) < CLOSE_GAP), ~deposits)
    squares = (found - true) ** 2
    return Resolution(*(float(np.sqrt(squares[group].mean())) if group.any() else np.nan for group in groups))


def gap_profile(measured: ArrayLike, energy: ArrayLike, edges: ArrayLike = range(1, 82, 4)) -> GapProfile:
    """The deposits' residuals, binned by the gap to the previous deposit."""
    found, true = _paired(measured, energy)
    bins = np.asarray(edges, np.float64)
    if bins.ndim != 1 or len(bins) < 2 or not (np.diff(bins) > 0).all():
        raise RefusedError(f"The edges of the bins must be two or more rising numbers, not {bins.tolist()}.")
    deposits = true > THRESHOLD
    residuals = (found - true)[deposits]
    index = np.digitize(gaps(true)[deposits], bins)
    count, total, squares = (np.bincount(index, residuals**power, len(bins) + 1)[1:-1] for power in range(3))
    with np.errstate(invalid="ignore"):
        return GapProfile(bins, count.astype(np.int64), total / count, np.sqrt(squares / count))


def roc(scores: ArrayLike, energy: ArrayLike, points: int = 200) -> Roc:
    """How well `scores`, such as tags or measured energies, pick out the deposits, at about `points` cuts."""
    score, true = _paired(scores, energy)
    deposits = true > THRESHOLD
    if deposits.all() or not deposits.any():
        raise RefusedError(f"A ROC curve needs crossings both above and below {THRESHOLD} GeV.")
    cuts = np.append(np.inf, np.unique(score)[::-1])
    efficiency, false_rate = (
        1 - np.searchsorted(np.sort(score[group]), cuts) / group.sum() for group in (deposits, ~deposits)
    )
    # Even steps along the curve: even steps in the cut would leave its steep start with hardly a point.
    kept = np.unique(np.searchsorted(efficiency + false_rate, np.linspace(0, 2, points)))
    return Roc(cuts[kept], efficiency[kept], false_rate[kept], float(np.trapezoid(efficiency, false_rate)))


def _paired(measured: ArrayLike, energy: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    found, true = np.asarray(measured, np.float64), np.asarray(energy, np.float64)
    if found.shape != true.shape:
        raise RefusedError(f"The results have the shape {found.shape}, and the true energies {true.shape}.")
    return found, true
