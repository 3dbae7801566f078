"""Quantised MLPs with seeded random weights, to try the circuits in any shape."""

from itertools import pairwise

import numpy as np

from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.steps import Scale
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.tracking.interaction_grids import Line, Reading
from trigforge.tracking.interaction_models import FixedModel

NOTE = "The weights are seeded random numbers, so the scores mean nothing."
_WEIGHT_REACH, _BITS = 7, 7
#: The codes in 1.0, which is also about the deviation of every value.
_UNIT = 16


def seeded_mlp(shape: list[int], seed: int) -> FixedModel:
    """Each layer is centred and scaled on normal inputs, so that values neither die away nor saturate."""
    rng, signed = np.random.default_rng([seed, *shape]), Format.of_bits(_BITS, signed=True)
    values = np.rint(rng.normal(0, _UNIT, (256, shape[0]))).astype(int)
    layers: list[Layer] = []
    for number, (inputs, outputs) in enumerate(pairwise(shape)):
        weights = rng.integers(1, _WEIGHT_REACH + 1, (outputs, inputs)) * rng.choice([-1, 1], (outputs, inputs))
        sums = values @ weights.T
        bias = np.rint(rng.normal(0, 0.3, outputs) * sums.std() - sums.mean(axis=0)).astype(int)
        shift = max(int(np.log2(max((sums + bias).std(), 1) / _UNIT)), 0)
        hidden = number < len(shape) - 2
        codes, ones = Format(0, signed.hi) if hidden else signed, np.ones(outputs, np.int8)
        relu = np.outer([0, 1 << 20], ones.astype(int)) if hidden else None
        step = Scale(ones, 0 * ones, shift, codes, clip=relu)
        source = layers[-1].name if layers else INPUT
        layers.append(Layer(f"dense{number}", (source,), Dense(exact(weights), exact(bias)), step))
        values = (sums + bias >> shift).clip(codes.lo, codes.hi)
    reading = Reading(Line.of(np.full(shape[0], _UNIT)), signed, Rounding.HALF_EVEN)
    return FixedModel(Network(Vector(shape[0], signed), tuple(layers)), reading, Line.of(np.full(shape[-1], 1 / _UNIT)))
