import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import signed, unsigned
from trigforge.golden.formats import Format
from trigforge.golden.rounding import Rounding
from trigforge.importers.folding import floor_sum, fold
from trigforge.importers.rationals import integer_rows

HALF = Fraction(1, 2)
#: Each mode from its definition, for values that are not negative and then for those that are.
MODES = {
    Rounding.FLOOR: (math.floor, math.floor),
    Rounding.CEIL: (math.ceil, math.ceil),
    Rounding.UP: (math.ceil, math.floor),
    Rounding.DOWN: (math.floor, math.ceil),
    Rounding.HALF_EVEN: (round, round),
    Rounding.HALF_UP: (lambda v: math.floor(v + HALF), lambda v: math.ceil(v - HALF)),
    Rounding.HALF_DOWN: (lambda v: math.ceil(v - HALF), lambda v: math.floor(v + HALF)),
}
WIDE = 10**30


def folded(lines, sums, target, mode=Rounding.HALF_EVEN, low=-WIDE):
    """The step for these lines, once it has given their codes and their saturation on every one of the sums."""
    gain, offset = np.array([[Fraction(value) for value in line] for line in lines], object).T
    step = fold(gain, offset, np.array([[low], [WIDE]], object).repeat(len(lines), 1), sums, target, mode)
    x = np.arange(sums.lo, sums.hi + 1)[:, None].repeat(len(lines), 1)
    codes = np.array([[max(MODES[mode][v < 0](v), low) for v in row] for row in x.astype(object) * gain + offset])
    y, saturated = step.apply(x, sums)
    assert (y == codes.clip(target.lo, target.hi)).all()
    assert saturated == np.count_nonzero(y != codes)
    return step


@given(st.integers(0, 50), st.integers(-99, 99), st.integers(-99, 99), st.integers(1, 99))
def test_floor_sum(length, slope, start, divisor):
    assert floor_sum(length, slope, start, divisor) == sum((slope * k + start) // divisor for k in range(length))


NUMBERS = st.fractions(-3, 3, max_denominator=12) | st.floats(-3, 3, width=32).filter(lambda v: v == 0 or abs(v) > 1e-6)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=3),
    st.sampled_from([signed(2), Format(-1, 1), unsigned(4), signed(6), unsigned(8)]),
    st.sampled_from(Rounding),
    st.sampled_from([-WIDE, 0]),
)
def test_a_step_equals_the_mathematics_on_every_sum(lines, target, mode, low):
    assert folded(lines, Format(-70, 90), target, mode, low).format.hi == target.hi


@pytest.mark.parametrize(
    ("lines", "target", "form"),
    [
        ([(1 / 32, 0.3), (1 / 32, -2)], signed(3), "shift"),
        ([(1 / 32, 0.3), (0.1, -2)], signed(3), "thresholds"),
        ([(Fraction(1, 6), 0)], signed(8), "multiply and shift"),
        ([(1 / Fraction(float(np.float32(0.1))) / 64, 0)], signed(8), "multiply and shift"),
    ],
)
def test_the_cheapest_form_is_chosen(lines, target, form):
    assert folded(lines, signed(11), target).form == form


def test_a_multiplier_is_no_wider_than_it_needs_to_be():
    gains = np.random.default_rng(0).uniform(0.03, 0.1, 8).astype(np.float32).tolist()
    assert Format.covering(folded([(gain, gain * 3.3) for gain in gains], signed(12), signed(8)).gain).width <= 26


def test_weights_come_back_as_their_codes():
    codes, scales = np.array([[3, -8, 0], [0, 0, 0], [1, 2, -1]]), np.float32([0.1, 0.5, 0.37]).astype(float)
    assert integer_rows(codes * scales[:, None])[0].tolist() == codes.tolist()
    shared, units = integer_rows(np.array([[2, 4], [3, -5]]) * scales[0])
    assert shared.tolist() == [[2, 4], [3, -5]] and units.tolist() == [Fraction(scales[0])] * 2
