"""The three networks' shapes, and what each is trained to give."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.hit_search.network import INPUT_STEP, Network, Shape, fit
from training.hit_search.samples import Steps
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_networks import END, FEATURE
from trigforge.hit_search.detector import places
from trigforge.hit_search.networks import SIZES


def _shape(name: str, hidden: tuple[int, ...], **formats: float) -> Shape:
    return Shape((SIZES[name][0], *hidden, SIZES[name][1]), **formats)


PICKER = _shape("picker", (48, 36), weight_bits=5, activation_bits=6, output_bits=8, output_step=1 / 4)
PREDICTOR = _shape(
    "predictor", (48, 32, 24), weight_bits=6, activation_bits=8, output_bits=FEATURE.width, output_step=INPUT_STEP
)
SCORER = _shape("scorer", (48, 24, 16), weight_bits=6, activation_bits=8, output_bits=10, output_step=1 / 32)
#: The errors of a step, in its codes, past which the loss grows only linearly. A layer's thickness is in the first.
TOLERANCE = torch.tensor([20.0, 8.0, 2.0])


def train_picker(steps: Steps, effort: float) -> Network:
    return fit(PICKER, steps.features, steps.region, functional.cross_entropy, round(8_000 * effort), 0.01)


def train_predictor(steps: Steps, effort: float) -> Network:
    """It is given the true region, so that it never aims between two."""

    def loss(given: Tensor, wanted: Tensor) -> Tensor:
        return (((given / INPUT_STEP - wanted) / TOLERANCE).square() + 1).sqrt().mean()

    x, going = np.hstack([steps.features, places()[steps.region]]), steps.region != END
    return fit(PREDICTOR, x[going], steps.step[going], loss, round(20_000 * effort), 0.004)


def train_scorer(features: Ints, merit: np.ndarray, effort: float) -> Network:
    """Its score is the logit of a candidate's `merit`, which lies from 0 to 1."""
    loss = functional.binary_cross_entropy_with_logits
    return fit(SCORER, features, merit[:, None].astype(np.float32), loss, round(14_000 * effort), 0.006)
