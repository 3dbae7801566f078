"""Our own simulation of calorimeter cells: deposits, the pulses that they leave, and noise.

Energies are in GeV, there is one sample a bunch crossing, and arrays are crossings x channels.
"""

from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers, read_arrays
from trigforge.golden.errors import RefusedError

CROSSING_NS = 25.0
#: Bunch crossings in one turn of the LHC.
ORBIT = 3564
MAX_PILEUP = 200
#: In GeV: the samples that every design's formats hold, and that every shipped network is trained on.
FULL_SCALE = 16.0

DRIFT_NS = 440.0
SHAPING_NS = 19.0

#: Our assumption for pile-up: a collision hits the cell with this chance, and a hit's energy is exponential.
HIT_CHANCE = 0.005
MEAN_HIT_GEV = 0.06

# A row of an ATLAS shape table: layer, region, eta and gain, then the samples, then as many derivatives.
_LABELS, _SAMPLES = 4, 32
# A measured autocorrelation is rounded and cut short, so no noise may have exactly those values.
_AUTOCORRELATION_SLACK = 0.02
# A real undershoot is a fraction of the peak. Far beyond this, the filter's equations overflow.
_DEEPEST = 100


def shaped_pulse() -> tuple[float, ...]:
    """The triangular ionisation current after the CR-(RC)^2 shaper, timed so that sample 2 is its peak of 1."""
    drift = DRIFT_NS / SHAPING_NS
    peak = 2 / (1 + 1 / drift)
    time = np.maximum(peak + (np.arange(_SAMPLES) - 2) * CROSSING_NS / SHAPING_NS, 0)

    def ramp_response(x: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 - np.exp(-x) * (1 + x + x**2 / 2)

    # The triangle is a step, less a ramp that stops when the last electrons have drifted across the gap.
    step_response = time**2 / 2 * np.exp(-time)
    pulse = step_response - (ramp_response(time) - ramp_response(np.maximum(time - drift, 0))) / drift
    return tuple((pulse / pulse.max()).tolist())


def shaped_autocorrelation() -> tuple[float, ...]:
    """The autocorrelation of white noise after the shaper, at lags of 1, 2... crossings."""
    lag = np.arange(1, 13) * CROSSING_NS / SHAPING_NS
    return tuple(((1 + lag - lag**2) * np.exp(-lag)).tolist())


def read_pulse(path: Path, row: int = 0) -> tuple[float, ...]:
    """A measured pulse, scaled to a peak of 1.

    The file holds one column of samples, or a pulse in each row, or is an ATLAS shape table. `row` counts from 0.
    """
    table = np.atleast_2d(numbers(read_arrays(Path(path), "pulse"), "pulse"))
    if table.shape[1] == 1:
        table = table.T
    if table.ndim != 2 or table.shape[1] < 3 or not len(table):
        raise RefusedError(f"{path} has the shape {table.shape}. Give one column of samples, or a pulse in each row.")
    if table.shape[1] == _LABELS + 2 * _SAMPLES and not (table[:, :_LABELS] % 1).any():
        table = table[:, _LABELS : _LABELS + _SAMPLES]
    _check_range(f"The row of {path}", row, 0, len(table) - 1, whole=True)
    pulse = table[row].astype(np.float64)
    if pulse.max() <= 0:
        raise RefusedError(f"The pulse in row {row} of {path} has no positive sample.")
    if len(pulse) > ORBIT:
        raise RefusedError(f"The pulse in {path} has {len(pulse):,} samples, and the limit is one orbit, {ORBIT:,}.")
    if pulse.min() / _DEEPEST < -pulse.max():
        raise RefusedError(f"The pulse in row {row} of {path} goes over {_DEEPEST} times as far below zero as above.")
    return tuple((pulse / pulse.max()).tolist())


def filled_crossings() -> NDArray[np.bool_]:
    """Which crossings of an orbit have collisions, in the LHC's nominal scheme of 39 trains of 72 bunches."""
    train = [True] * 72 + [False] * 8
    filled: list[bool] = []
    for trains in (2, 3, 4, *(3, 3, 4) * 3):
        filled += train * trains + [False] * (31 if trains == 4 else 30)
    return np.pad(filled, (0, ORBIT - len(filled)))


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """A cell and the beam that it sees."""

    #: Mean collisions in a filled crossing.
    pileup: float = 140
    #: RMS of the electronic noise in one sample.
    noise: float = 0.08
    #: Of the electronic noise, at lags of 1, 2... crossings. Empty for white noise.
    autocorrelation: tuple[float, ...] = field(default_factory=shaped_autocorrelation)
    #: What a deposit of 1 GeV adds to the sample of its own crossing and to those that follow.
    pulse: tuple[float, ...] = field(default_factory=shaped_pulse)
    #: False fills every crossing.
    trains: bool = True
    #: Injected signals are uniform from 0 to this energy.
    max_signal: float = 5.0
    #: The crossings from one injected signal to the next are uniform from `min_gap` to `max_gap`, both included.
    min_gap: int = 1
    max_gap: int = 80

    def __post_init__(self) -> None:
        _check_range("pileup", self.pileup, 0, MAX_PILEUP)
        _check_range("noise", self.noise, 0)
        _check_range("max_signal", self.max_signal, 0)
        _check_range("min_gap", self.min_gap, 1, whole=True)
        _check_range("max_gap", self.max_gap, self.min_gap, whole=True)
        for name in ("pulse", "autocorrelation"):
            values = numbers(vars(self), name)
            if values.ndim != 1:
                raise RefusedError(f"{name} must be one row of numbers, not of the shape {values.shape}.")
            object.__setattr__(self, name, tuple(values.astype(np.float64).tolist()))
        if max(self.pulse, default=0) <= 0:
            raise RefusedError("pulse must have a positive sample.")
        wanted = np.array((1, *self.autocorrelation))
        nearest = np.fft.irfft(_noise_power(self.autocorrelation, 64 * len(wanted)))[: len(wanted)]
        if np.abs(nearest - wanted).max() > _AUTOCORRELATION_SLACK:
            raise RefusedError(
                f"No noise has the autocorrelation {self.autocorrelation}. Give it from lag 1, without the leading 1."
            )

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which crossings of an orbit have collisions."""
        return filled_crossings() if self.trains else np.ones(ORBIT, np.bool_)

    def deposit_moments(self) -> tuple[float, float]:
        """The mean and variance of the energy in a filled crossing, from pile-up and injected signals."""
        hits = self.pileup * HIT_CHANCE
        rate = 2 / (self.min_gap + self.max_gap)
        signal = rate * self.max_signal / 2
        variance = hits * 2 * MEAN_HIT_GEV**2 + rate * self.max_signal**2 / 3 - signal**2
        return hits * MEAN_HIT_GEV + signal, variance


@dataclass(frozen=True)
class Readout:
    """Simulated samples and the truth behind them."""

    samples: NDArray[np.float64]
    #: All that is deposited at each crossing, pile-up included. The pulse of `energy[t]` starts at `samples[t]`.
    energy: NDArray[np.float64]
    #: The injected part of `energy`.
    signal: NDArray[np.float64]


def simulate(conditions: Conditions, *, crossings: int = ORBIT, channels: int = 1, seed: int = 0) -> Readout:
    """Independent channels from the start of an orbit, with nothing deposited before it."""
    _check_range("crossings", crossings, 1, whole=True)
    _check_range("channels", channels, 1, whole=True)
    _check_range("seed", seed, 0, whole=True)
    # With a generator each, the same signals can be studied under different pile-up and noise.
    for_signal, for_pileup, for_noise = np.random.default_rng(seed).spawn(3)
    shape = (crossings, channels)
    filled = np.resize(conditions.filled, crossings)[:, None]
    signal = _signals(conditions, shape, for_signal) * filled
    hits = for_pileup.poisson(conditions.pileup * HIT_CHANCE * filled, shape)
    # The sum of n exponential hits is a gamma variable of shape n.
    energy = signal + for_pileup.gamma(hits, MEAN_HIT_GEV)
    samples = _noise(conditions, shape, for_noise)
    for delay, height in enumerate(conditions.pulse[:crossings]):
        samples[delay:] += height * energy[: crossings - delay]
    return Readout(samples, energy, signal)


def _signals(conditions: Conditions, shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float64]:
    crossings, channels = shape
    gaps = rng.integers(conditions.min_gap, conditions.max_gap + 1, (crossings // conditions.min_gap + 1, channels))
    # A random start keeps the channels out of step even when the gap is fixed.
    gaps[0] = rng.integers(gaps[0])
    times = gaps.cumsum(axis=0)
    inside = times < crossings
    signal = np.zeros(shape)
    signal[times[inside], np.nonzero(inside)[1]] = rng.uniform(0, conditions.max_signal, inside.sum())
    return signal


def _noise(conditions: Conditions, shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float64]:
    crossings, channels = shape
    # The transform is circular, and the spare samples keep the last ones independent of the first.
    length = 1 << (crossings + 2 * len(conditions.autocorrelation)).bit_length()
    gain = conditions.noise * np.sqrt(_noise_power(conditions.autocorrelation, length))
    coloured = np.fft.irfft(np.fft.rfft(rng.standard_normal((channels, length))) * gain)
    return np.ascontiguousarray(coloured[:, :crossings].T)


def _noise_power(autocorrelation: tuple[float, ...], length: int) -> NDArray[np.float64]:
    return np.maximum(1 + 2 * np.fft.rfft((0, *autocorrelation), length).real, 0)


def _check_range(name: str, value: float, least: float, most: float = np.inf, *, whole: bool = False) -> None:
    if not (isinstance(value, Integral if whole else Real) and least <= value <= most and value < np.inf):
        span = f"from {least} to {most}" if most < np.inf else f"of {least} or more"
        raise RefusedError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")
