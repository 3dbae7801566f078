"""The optimal filter and its maximum finder in floating point: the baseline that the networks have to beat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.errors import RefusedError
from trigforge.lar.pulses import Conditions

TAPS = 5
#: No result may depend on a sample more than this many crossings after its own.
MAX_LOOKAHEAD = 5


@dataclass(frozen=True)
class OptimalFilter:
    """f[t] = pedestal + the sum of coefficients[i] * x[t + first + i], where samples outside the record are 0."""

    #: The oldest sample's comes first.
    coefficients: tuple[float, ...]
    pedestal: float
    first: int

    @property
    def lookahead(self) -> int:
        """`energies` at crossing t depends on no sample after t + lookahead. The maximum finder adds one."""
        return self.first + len(self.coefficients)

    def amplitudes(self, samples: ArrayLike) -> NDArray[np.float64]:
        """f[t] for each crossing of `samples`, whose first axis is time."""
        return self._with_neighbours(samples)[1:-1]

    def energies(self, samples: ArrayLike) -> NDArray[np.float64]:
        """f[t] where f[t] > f[t - 1] and f[t] >= f[t + 1], and 0 elsewhere."""
        f = self._with_neighbours(samples)
        return np.where((f[1:-1] > f[:-2]) & (f[1:-1] >= f[2:]), f[1:-1], 0.0)

    def _with_neighbours(self, samples: ArrayLike) -> NDArray[np.float64]:
        """f[-1] to f[len(samples)]."""
        x = np.asarray(samples, np.float64)
        margin = abs(self.first) + len(self.coefficients)
        padded = np.pad(x, [(margin + 1, margin + 1)] + [(0, 0)] * (x.ndim - 1))
        f = np.full((len(x) + 2, *x.shape[1:]), self.pedestal, np.float64)
        for start, coefficient in enumerate(self.coefficients, margin + self.first):
            f += coefficient * padded[start : start + len(f)]
        return f


def design_filter(conditions: Conditions) -> OptimalFilter:
    """The filter of least variance that has a gain of 1 and no bias, in the best place that the look-ahead allows.

    Its noise is all that disturbs a measurement: the electronics, pile-up and the other injected signals.
    """
    pulse = np.array(conditions.pulse)
    if not pulse[:MAX_LOOKAHEAD].max() == pulse.max():
        raise RefusedError(f"The pulse peaks at sample {pulse.argmax()}; the filter needs {MAX_LOOKAHEAD - 1} at most.")
    mean, variance = conditions.deposit_moments()
    # The share of filled crossings among those a given distance before or after a filled one.
    delays = np.arange(-TAPS, len(pulse) + TAPS)
    filled = conditions.filled
    occupancy = np.array([np.roll(filled, delay)[filled].mean() for delay in delays])
    occupancy[delays == 0] = 0
    lags = np.abs(np.subtract.outer(np.arange(TAPS), np.arange(TAPS)))
    electronic = conditions.noise**2 * np.array((1, *conditions.autocorrelation, *(0,) * TAPS))[lags]

    candidates = []
    for first in range(int(pulse.argmax()) - TAPS + 1, MAX_LOOKAHEAD - TAPS + 1):
        # What 1 GeV, deposited each of `delays` crossings earlier, leaves in the window.
        seen = np.pad(pulse, 2 * TAPS)[2 * TAPS + first + np.add.outer(delays, np.arange(TAPS))]
        own = seen[delays == 0][0]
        # Counting the deposit's own pulse as noise moves no optimum at a gain of 1, and covers the noiseless case.
        covariance = electronic + variance * (seen.T * occupancy) @ seen + np.outer(own, own)
        direction = np.linalg.lstsq(covariance, own)[0]
        coefficients = direction / (direction @ own)
        pedestal = -mean * occupancy @ seen @ coefficients
        candidate = OptimalFilter(tuple(coefficients.tolist()), float(pedestal), first)
        candidates.append((coefficients @ covariance @ coefficients, candidate))
    return min(candidates, key=lambda scored: scored[0])[1]
