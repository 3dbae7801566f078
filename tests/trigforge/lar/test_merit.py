import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from trigforge import RefusedError
from trigforge.lar.merit import gap_profile, gaps, resolution, roc


@pytest.fixture
def measured_and_true():
    """Deposits at gaps of infinity, 19 and 20 in one channel, and of infinity and 2 in the other."""
    energy, error = np.zeros((2, 50, 2))
    where = [3, 22, 42, 30, 32], [0, 0, 0, 1, 1]
    energy[where], error[where] = [1, 2, 3, 4, 0.25], [1, -2, 3, 4, 5]
    energy[40, 0], error[40, 0] = 0.24, 6
    return energy + error, energy


def test_gaps():
    assert gaps([0, 1, 0.24, 0, 2, 3, 0]).tolist() == [np.inf, np.inf, 1, 2, 3, 1, 1]


def test_resolution(measured_and_true):
    merit = resolution(*measured_and_true)
    assert (merit.overall, merit.close, merit.elsewhere) == pytest.approx(np.sqrt([55 / 5, 29 / 2, 36 / 95]))


def test_resolution_without_deposits():
    merit = resolution([0.5, -0.5], [0, 0])
    assert np.isnan([merit.overall, merit.close]).all() and merit.elsewhere == 0.5


def test_gap_profile(measured_and_true):
    profile = gap_profile(*measured_and_true, edges=[1, 2, 20, 30])
    assert profile.count.tolist() == [0, 2, 1]
    assert profile.mean == pytest.approx([np.nan, 1.5, 3], nan_ok=True)
    assert profile.rms == pytest.approx([np.nan, np.sqrt(29 / 2), 3], nan_ok=True)


def test_roc():
    rng = np.random.default_rng(0)
    energy = rng.exponential(0.2, (900, 3))
    # Rounding makes ties, which a cut cannot split.
    scores = np.round(energy + rng.normal(0, 0.2, energy.shape), 2)
    above, below = scores[energy > 0.24], scores[energy <= 0.24]
    curve = roc(scores, energy, points=30)
    assert curve.area == pytest.approx(mannwhitneyu(above, below).statistic / above.size / below.size)
    assert curve.efficiency == pytest.approx([np.mean(above >= cut) for cut in curve.cuts])
    assert curve.false_rate == pytest.approx([np.mean(below >= cut) for cut in curve.cuts])
    assert len(curve.cuts) == 30 and curve.efficiency[[0, -1]].tolist() == curve.false_rate[[0, -1]].tolist() == [0, 1]


def test_refusals():
    with pytest.raises(RefusedError, match="shape"):
        resolution(np.zeros((4, 1)), np.zeros(4))
    with pytest.raises(RefusedError, match="rising"):
        gap_profile([1], [1], edges=[5, 5])
    with pytest.raises(RefusedError, match="both above and below"):
        roc([1, 2], [0, 0])
