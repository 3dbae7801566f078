from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import signed, uniform
from trigforge.golden.formats import Format
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.golden.nn.operations import Vector
from trigforge.golden.nn.steps import FullTable
from trigforge.testbenches.nn.strategies import axes


@settings(max_examples=150)
@given(axes(5), axes(3), st.sampled_from([0, None, 200]), st.booleans())
def test_a_window_is_its_definition(rows, columns, fill, spread):
    x, vector = uniform(signed(6), 2, 5, 3, 2), Vector(2, signed(6), 15)
    window = Window2D(rows, columns, fill, spread)
    wanted = np.full(
        (2, rows.positions, columns.positions, rows.kernel, columns.kernel, 2), -32 if fill is None else fill
    )
    for row, column, down, across in product(*map(range, wanted.shape[1:-1])):
        top = row // rows.repeat * rows.stride + down * rows.dilation - rows.before
        left = column // columns.repeat * columns.stride + across * columns.dilation - columns.before
        if 0 <= top < 5 and 0 <= left < 3 and not (spread and (row % rows.repeat or column % columns.repeat)):
            wanted[:, row, column, down, across] = x[:, top, left]
    y, result = window.apply([x.reshape(2, 15, 2)], [vector]), window.result([vector])
    assert y.tolist() == wanted.reshape(2, result.length, result.size).tolist()
    assert Format.covering(y) in result.format


def test_reductions_keep_channels_apart_and_cannot_overflow():
    x, vector = np.array([[[127, -128, 127, -3, 127, -128], [1, 2, 5, -7, 3, 0]]], np.int8), Vector(6, signed(8), 2)
    assert Reduce(3, "max").apply([x], [vector]).tolist() == [[[127, -3], [5, 2]]]
    assert Reduce(3, "sum", (100, 2)).apply([x], [vector]).tolist() == [[[38100, -25900], [18, -10]]]


@pytest.mark.parametrize(
    ("half", "wanted", "beyond"), [(True, [7, 7, -1, 4, 9, 9, 9], 3), (False, [7, 7, 7, 7, -1, 4, 9], 4)]
)
def test_a_full_table_saturates_at_both_ends(half, wanted, beyond):
    y, count = FullTable(np.array([7, -1, 4, 9]), 1, half).apply(np.array([-5, -4, -1, 1, 3, 4, 90]), signed(8))
    assert (y.tolist(), count) == (wanted, beyond)


def test_shapes_that_do_not_fit_are_errors():
    with pytest.raises(ValueError, match="cannot take"):
        Window2D(Axis(3, 3), Axis(4, 4)).result([Vector(1, signed(4), 13)])
    with pytest.raises(ValueError, match="cannot take"):
        Reduce(4, "max").result([Vector(6, signed(4), 2)])
