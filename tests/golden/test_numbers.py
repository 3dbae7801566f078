import numpy as np
import pytest
from qonnx.custom_op.general.intquant import resolve_rounding_mode

from trigforge.golden.formats import Format, exact
from trigforge.golden.rounding import Overflow, Rounding, divide, fit

#: -2.5, -1.5, -0.5, 0.5, 1.5 and 2.5 in each mode.
TIES = {
    Rounding.FLOOR: [-3, -2, -1, 0, 1, 2],
    Rounding.CEIL: [-2, -1, 0, 1, 2, 3],
    Rounding.UP: [-3, -2, -1, 1, 2, 3],
    Rounding.DOWN: [-2, -1, 0, 0, 1, 2],
    Rounding.HALF_EVEN: [-2, -2, 0, 0, 2, 2],
    Rounding.HALF_UP: [-3, -2, -1, 1, 2, 3],
    Rounding.HALF_DOWN: [-2, -1, 0, 0, 1, 2],
}


@pytest.mark.parametrize("mode", Rounding)
def test_ties_round_as_written_out_at_any_width(mode):
    halves = np.array([-5, -3, -1, 1, 3, 5])
    assert divide(halves, 2, mode).tolist() == TIES[mode]
    assert divide(halves.astype(object) << 200, 2 << 200, mode).tolist() == TIES[mode]


@pytest.mark.parametrize("mode", Rounding)
@pytest.mark.parametrize("denominator", [1, 3, 6, 8])
def test_rounding_is_that_of_qonnx(mode, denominator):
    values = np.arange(-50, 51)
    assert (divide(values, denominator, mode) == resolve_rounding_mode(mode.name)(values / denominator)).all()


def test_wrap_and_saturate():
    values, target = np.array([-17, -9, -8, 7, 8, 25]), Format(-8, 7)
    assert fit(values, target, Overflow.WRAP).tolist() == [-1, 7, -8, 7, -8, -7]
    assert fit(values, target, Overflow.SATURATE).tolist() == [-8, -8, -8, 7, 7, 7]


@pytest.mark.parametrize(
    ("lo", "hi", "name"),
    [(0, 0, "u1"), (-1, 0, "s1"), (-1, 1, "s2"), (0, 255, "u8"), (0, 256, "u9"), (-128, 127, "s8"), (-129, -5, "s9")],
)
def test_width_follows_from_range(lo, hi, name):
    assert str(Format(lo, hi)) == name


def test_narrow_formats_are_those_of_qonnx():
    assert Format.of_bits(4, signed=True, narrow=True) == Format(-7, 7)
    assert Format.of_bits(4, signed=False, narrow=True) == Format(0, 14)


@pytest.mark.parametrize("value", [127, 128, -128, 2**31, 2**63 - 1, 2**63, -(2**63), 2**64])
def test_exact_arrays_hold_a_value_and_its_negative(value):
    assert (-exact([value])).tolist() == [-value]


def test_floats_are_not_taken_for_integers():
    with pytest.raises(TypeError):
        exact(np.array([1.5]))
