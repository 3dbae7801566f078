import numpy as np
import pytest
from scipy import signal

from trigforge import RefusedError
from trigforge.lar.pulses import (
    ORBIT,
    Conditions,
    filled_crossings,
    read_pulse,
    shaped_autocorrelation,
    shaped_pulse,
    simulate,
)

STEP_NS = 0.05
TIME_NS = np.arange(0, 900, STEP_NS)
CROSSING = round(25 / STEP_NS)
# One differentiator and two integrators of 19 ns.
SHAPER = signal.lti([19, 0], np.poly1d([19, 1]) ** 3)


def autocorrelation(x, lags):
    return [np.mean(x[lag:] * x[:-lag]) / np.mean(x**2) for lag in range(1, lags + 1)]


def test_the_pulse_is_scipys_response_to_a_triangle():
    response = signal.lsim(SHAPER, np.maximum(1 - TIME_NS / 440, 0), TIME_NS)[1]
    sampled = response[response.argmax() - CROSSING :: CROSSING][:31] / response.max()
    assert shaped_pulse() == pytest.approx([0, *sampled], abs=2e-3)


def test_the_autocorrelation_is_that_of_scipys_impulse_response():
    response = signal.impulse(SHAPER, T=TIME_NS)[1]
    overlaps = signal.correlate(response, response)[len(response) - 1 :: CROSSING]
    assert shaped_autocorrelation() == pytest.approx(overlaps[1:13] / overlaps[0], abs=1e-4)


def test_the_pulse_is_close_to_every_one_in_the_atlas_table(outside_data):
    path = outside_data / "lar/shape_hec.txt"
    table = np.loadtxt(path, skiprows=1)[:, 4:36]
    assert read_pulse(path, row=152) == pytest.approx(table[152])
    assert np.sqrt(np.mean((table - shaped_pulse()) ** 2, axis=1)).max() < 0.025


def test_every_autocorrelation_in_the_atlas_table_is_taken(outside_data):
    table = np.loadtxt(outside_data / "lar/autocorr_hec.txt", skiprows=1)[:, 4:]
    assert [Conditions(autocorrelation=row).autocorrelation for row in table] == list(map(tuple, table))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("0\n2\n4\n1\n-1\n", 0),
        ("Cell 7;;\n\n1;9;3;2;1\n0;2;4;1;-1\n", 1),
        ("Layer Region Eta Gain DATA\n   1  0  7  2  0 0.5 1 0.25 -0.25" + " 0" * 27 + " 0.02" * 32 + " \n", 0),
    ],
)
def test_pulse_files(text, row, tmp_path):
    (tmp_path / "pulse.txt").write_text(text)
    assert np.trim_zeros(read_pulse(tmp_path / "pulse.txt", row), "b") == (0, 0.5, 1, 0.25, -0.25)


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        ("0 1 0.5\n", 1, "from 0 to 0, not 1"),
        ("0 1 0.5\n", -1, "from 0 to 0, not -1"),
        ("0 -1 -0.5\n", 0, "no positive sample"),
        ("0 nan 0.5\n", 0, "finite"),
        ("0 0\n25 0.4\n50 1\n", 0, "one column of samples"),
        ("", 0, "no row of numbers"),
    ],
)
def test_bad_pulse_files(text, row, cause, tmp_path):
    (tmp_path / "pulse.txt").write_text(text)
    with pytest.raises(RefusedError, match=cause):
        read_pulse(tmp_path / "pulse.txt", row)


def test_the_orbit_has_39_trains_and_an_abort_gap():
    filled = filled_crossings()
    starts, ends = np.flatnonzero(np.diff(filled, prepend=False)).reshape(-1, 2).T
    assert len(filled) == ORBIT and (ends - starts).tolist() == [72] * 39
    assert set(starts[1:] - ends[:-1]) == {8, 38, 39} and ORBIT - ends[-1] == 119


def test_only_filled_crossings_have_energy():
    energy = simulate(Conditions(), crossings=2 * ORBIT, channels=32).energy
    assert np.array_equal(energy.any(axis=1), np.tile(filled_crossings(), 2))


@pytest.mark.parametrize("crossings", [1, 3, 500])
def test_samples_are_the_energies_convolved_with_the_pulse(crossings):
    pulse = (0.25, 1, 0.5, -0.125)
    readout = simulate(Conditions(noise=0, pulse=pulse), crossings=crossings, channels=7)
    assert readout.samples.shape == (crossings, 7) and readout.energy.any()
    assert readout.samples == pytest.approx(signal.lfilter(pulse, 1, readout.energy, axis=0))


@pytest.mark.parametrize("wanted", [shaped_autocorrelation(), (-0.15, -0.27, -0.06), ()])
def test_noise(wanted):
    noise = simulate(Conditions(pileup=0, max_signal=0, autocorrelation=wanted), channels=64).samples
    assert noise.std() == pytest.approx(0.08, rel=0.01)
    assert autocorrelation(noise, 14) == pytest.approx(np.pad(wanted, (0, 14 - len(wanted))), abs=0.01)


@pytest.mark.parametrize("settings", [{"pileup": 0}, {}, {"pileup": 200, "max_signal": 0}])
def test_deposits_have_the_stated_moments(settings):
    conditions = Conditions(**settings)
    energy = simulate(conditions, channels=128).energy[conditions.filled]
    assert (energy.mean(), energy.var()) == pytest.approx(conditions.deposit_moments(), rel=0.03)


def test_signals_come_at_the_gaps_asked_for():
    readout = simulate(Conditions(trains=False, min_gap=3, max_gap=6, max_signal=2), channels=3)
    for channel in readout.signal.T:
        times = np.flatnonzero(channel)
        assert set(np.diff(times)) == {3, 4, 5, 6} and times[0] < 6 and times[-1] >= ORBIT - 6
    assert 1.99 < readout.signal.max() <= 2


def test_a_seed_repeats_and_channels_do_not():
    first, again, other = (simulate(Conditions(), channels=5, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.samples, again.samples)
    assert np.corrcoef(first.samples.T, other.samples.T) == pytest.approx(np.eye(10), abs=0.15)
    assert np.array_equal(first.signal, simulate(Conditions(pileup=20), channels=5, seed=1).signal)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pileup": 201}, "pileup must be a number from 0 to 200, not 201"),
        ({"pileup": "high"}, "pileup"),
        ({"noise": np.nan}, "noise"),
        ({"max_signal": np.inf}, "max_signal"),
        ({"min_gap": 1.5}, "min_gap must be a whole number"),
        ({"min_gap": 9, "max_gap": 8}, "max_gap must be a whole number of 9 or more"),
        ({"pulse": ()}, "positive sample"),
        ({"pulse": [[0, 1]]}, "one row"),
        ({"autocorrelation": (1, 0.2)}, "without the leading 1"),
    ],
)
def test_bad_conditions(settings, cause):
    with pytest.raises(RefusedError, match=cause):
        Conditions(**settings)


@pytest.mark.parametrize(("name", "value"), [("crossings", 0), ("channels", 0), ("seed", -1)])
def test_bad_sizes(name, value):
    with pytest.raises(RefusedError, match=name):
        simulate(Conditions(), **{name: value})
