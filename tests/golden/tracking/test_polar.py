"""CORDIC against numpy's own functions."""

import numpy as np

from trigforge.golden.tracking.polar import PHI, RZ_STEPS, TURN, XY_STEPS, R, polar, wrapped
from trigforge.testbenches.tracking.polar import extremes, scattered


def test_r_and_phi_are_as_close_as_stated_and_within_their_formats():
    x, y, _ = np.hstack([extremes(), scattered(np.random.default_rng(0), 100_000)])
    r, phi = polar(x, y)
    real = np.hypot(x, y) / XY_STEPS
    assert abs(r / RZ_STEPS - real).max() < 0.14
    assert abs(np.angle(np.exp(1j * (phi * 2 * np.pi / TURN - np.arctan2(y, x)))))[real > 20].max() < 1e-3
    assert (r.min(), phi.min()) == (0, 0) and r.max() <= R.hi and phi.max() == PHI.hi


def test_differences_wrap_round():
    assert wrapped(np.array([3 - (TURN - 2), TURN - 5, TURN // 2, 7])).tolist() == [5, -5, -TURN // 2, 7]
