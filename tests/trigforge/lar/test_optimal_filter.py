import numpy as np
import pytest

from trigforge import RefusedError
from trigforge.lar.merit import THRESHOLD, resolution
from trigforge.lar.optimal_filter import OptimalFilter, design_filter
from trigforge.lar.pulses import Conditions, simulate


def test_amplitudes_by_hand():
    taps = OptimalFilter((1, 10, 100, 1000, 10000), pedestal=0.5, first=-1)
    assert taps.amplitudes([1, 2, 3, 4, 5, 6]).tolist() == [43210.5, 54321.5, 65432.5, 6543.5, 654.5, 65.5]


def test_the_maximum_finder_keeps_the_first_of_equals():
    copy = OptimalFilter((1, 0, 0, 0, 0), pedestal=0, first=0)
    assert copy.energies([2, 1, 3, 3, 0, -4, -2, -3, 5]).tolist() == [2, 0, 3, 0, 0, 0, -2, 0, 5]


@pytest.mark.parametrize("conditions", [Conditions(), Conditions(max_signal=0), Conditions(pulse=(1, 0.5))])
def test_the_lookahead_is_as_declared(conditions):
    taps = design_filter(conditions)
    x = simulate(conditions, crossings=40, channels=200).samples
    changed = x.copy()
    changed[20:] = simulate(conditions, crossings=20, channels=200, seed=1).samples
    first_changed = (taps.energies(x) != taps.energies(changed)).any(axis=1).argmax()
    assert 20 - first_changed == taps.lookahead <= 5


def test_in_white_noise_it_is_the_matched_filter():
    pulse = np.array([0.25, 0.5, 1, 0.75, -0.5])
    taps = design_filter(Conditions(pileup=0, max_signal=0, autocorrelation=(), pulse=pulse))
    assert (taps.first, taps.pedestal) == (0, 0)
    assert taps.coefficients == pytest.approx(pulse / (pulse @ pulse))


@pytest.mark.parametrize("settings", [{}, {"pileup": 0, "max_signal": 0, "noise": 0}])
def test_a_lone_pulse_gives_its_energy(settings):
    conditions = Conditions(**settings)
    taps = design_filter(conditions)
    y = taps.energies(3 * np.pad(conditions.pulse, 10))
    assert y.argmax() == 10 and y[10] - taps.pedestal == pytest.approx(3)


@pytest.mark.parametrize("pileup", [0, 140, 200])
def test_it_has_no_bias(pileup):
    conditions = Conditions(pileup=pileup)
    readout = simulate(conditions, channels=64)
    residuals = design_filter(conditions).amplitudes(readout.samples) - readout.energy
    assert abs(residuals[conditions.filled].mean()) < 0.002


@pytest.mark.parametrize("first", [-2, -1, 0])
def test_five_taps_fitted_to_the_true_deposits_gain_under_three_percent(first):
    readout = simulate(Conditions(), channels=128)
    deposits = readout.energy > THRESHOLD
    windows = [np.roll(readout.samples, -first - tap, axis=0)[deposits] for tap in range(5)]
    *coefficients, pedestal = np.linalg.lstsq(np.c_[*windows, np.ones(deposits.sum())], readout.energy[deposits])[0]
    ours, fitted = (
        resolution(taps.energies(readout.samples), readout.energy)
        for taps in (design_filter(Conditions()), OptimalFilter(tuple(coefficients), pedestal, first))
    )
    assert fitted.overall > 0.97 * ours.overall and fitted.close > 0.97 * ours.close


def test_a_pulse_that_peaks_too_late_is_refused():
    with pytest.raises(RefusedError, match="peaks at sample 5"):
        design_filter(Conditions(pulse=(0, 0, 0, 0, 0.5, 1, 0.5)))
