"""Aggregation and the sigmoid, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit

from trigforge.golden.formats import Format
from trigforge.golden.tracking.interaction import aggregate
from trigforge.golden.tracking.interaction_mlps import sigmoid_table


def test_aggregates_do_not_overflow_and_are_zero_with_no_message():
    messages, targets = np.array([[-128, 127]] * 300 + [[-7, -9], [-3, -20]], np.int8), np.array([0] * 300 + [2, 2])
    assert aggregate("sum", messages, targets, 3).tolist() == [[-38400, 38100], [0, 0], [-10, -29]]
    assert aggregate("max", messages, targets, 3).tolist() == [[-128, 127], [0, 0], [-3, -9]]
    assert aggregate("mean", messages, targets, 3).tolist() == [[-512, 508], [0, 0], [-20, -58]]


def test_a_mean_rounds_as_the_exact_one_does():
    rng = np.random.default_rng(0)
    messages, targets = rng.integers(-9, 9, (900, 1)), np.append(np.arange(200), rng.integers(0, 200, 700))
    for node, (code,) in enumerate(aggregate("mean", messages, targets, 200).tolist()):
        exact = Fraction(int(messages[targets == node].sum()), int((targets == node).sum()))
        for rounding in (round, Fraction.__floor__, Fraction.__ceil__):
            assert rounding(Fraction(code, 4)) == rounding(exact)


@pytest.mark.parametrize("bits", range(2, 17))
def test_the_sigmoid_is_within_a_code_or_a_part_in_two_thousand(bits):
    (table, fraction), top = sigmoid_table(bits), (1 << bits) - 1
    logits = np.linspace(-20, 20, 40_001)
    codes = np.floor(np.ldexp(logits, fraction)).astype(int)
    scores = table.apply(codes, Format.covering(codes))[0] / top
    assert (scores[0], scores[-1]) == (0, 1)
    assert np.abs(scores - expit(logits)).max() <= (1 / top if bits <= 10 else 0.5 / top + 1 / 2000)
