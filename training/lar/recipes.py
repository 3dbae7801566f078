"""What each calorimeter network is trained on, and how."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from training.lar.networks import WINDOW, Rectifier, Recurrent, TaggedCnn, energy_layers, lstm, rnn
from trigforge.lar.merit import THRESHOLD
from trigforge.lar.pulses import Conditions, simulate

#: Training draws its pulses from this seed up. Smaller seeds are left for evaluation.
FIRST_SEED = 1_000_000
CHANNELS = 512
#: Crossings in one training sequence, and how many of them only fill the network's memory.
SEQUENCE, WARM_UP = 160, 32

#: Deposits are one crossing in 25, so an even loss would serve mostly the empty ones.
DEPOSIT_WEIGHT = 4.0
#: Keeps the tag a tag while the energy layers pull on it.
TAG_WEIGHT = 0.03
WEIGHT_DECAY = 1e-3
#: For fixed point: the largest weight, and where penalties start on an LSTM's gates and on its forget gate.
MAX_WEIGHT, MAX_GATE, MAX_FORGET = 7.9, 8.0, 3.0


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    #: The output on sample s is the energy of crossing s - lookahead.
    lookahead: int
    steps: int
    rate: float


RECIPES = {
    "cnn2": Recipe(lambda: energy_layers((1, 3, 8), (3, 1, 22)), lookahead=5, steps=6000, rate=0.01),
    "cnn3": Recipe(lambda: TaggedCnn((2, 1, 21)), lookahead=4, steps=6000, rate=0.02),
    "cnn4": Recipe(lambda: TaggedCnn((2, 3, 4), (3, 1, 3)), lookahead=4, steps=6000, rate=0.02),
    "rnn": Recipe(rnn, lookahead=4, steps=8000, rate=0.01),
    "lstm": Recipe(lambda: lstm(sliding=False), lookahead=5, steps=6000, rate=0.02),
    "lstm-window": Recipe(lambda: lstm(sliding=True), lookahead=4, steps=6000, rate=0.02),
}


class Batches:
    """Random pieces of simulated orbits, each sample paired with the energy that is due when it arrives."""

    def __init__(self, lookahead: int, seed: int) -> None:
        readout = simulate(Conditions(), channels=CHANNELS, seed=FIRST_SEED + seed)
        # An orbit ends in the abort gap, so the channels join into one long record with no pulse cut short.
        self.samples = torch.from_numpy(readout.samples.T.astype(np.float32).ravel())
        self.energy = torch.from_numpy(readout.energy.T.astype(np.float32).ravel()).roll(lookahead)

    def sequences(self, count: int = 24, length: int = SEQUENCE) -> tuple[Tensor, Tensor]:
        """Samples and energies, both count x length."""
        index = torch.randint(len(self.samples) - length, (count, 1)) + torch.arange(length)
        return self.samples[index], self.energy[index]


def train(recipe: Recipe, seed: int, effort: float = 1.0) -> nn.Module:
    """A trained network. `effort` scales the number of steps."""
    torch.manual_seed(seed)
    network = recipe.build()
    batches = Batches(recipe.lookahead, seed)
    steps = max(1, round(recipe.steps * effort))
    if isinstance(network, TaggedCnn):
        _fit(network.tagger, lambda: _tagger_loss(network, batches), steps // 3, 5 * recipe.rate)
    _fit(network, lambda: _loss(network, batches), steps, recipe.rate)
    return network


def _fit(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    rectifiers = [module for module in network.modules() if isinstance(module, Rectifier)]
    optimiser = torch.optim.AdamW(weights, rate, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)
    for step in range(steps):
        progress = step / steps
        optimiser.param_groups[0]["lr"] = rate * min(20 * progress + 0.01, 1, 2 * (1 - progress))
        _set_leak(rectifiers, max(0, 0.5 - 2 * progress))
        optimiser.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(weights, 0.3)
        optimiser.step()
        with torch.no_grad():
            for weight in weights:
                weight.clamp_(-MAX_WEIGHT, MAX_WEIGHT)
    _set_leak(rectifiers, 0)


def _set_leak(rectifiers: Iterable[Rectifier], leak: float) -> None:
    for rectifier in rectifiers:
        rectifier.leak = leak


def _tagger_loss(network: TaggedCnn, batches: Batches) -> Tensor:
    x, energy = batches.sequences()
    return _tag_error(network.tagger(x[:, None]), energy)


def _loss(network: nn.Module, batches: Batches) -> Tensor:
    if isinstance(network, Recurrent) and network.sliding:
        x, energy = batches.sequences(1024, WINDOW)
        states, y = network.states_and_energy(x[..., None])
        return _energy_error(y[:, 0], energy[:, -1])
    x, energy = batches.sequences()
    if isinstance(network, Recurrent):
        states, y = network.states_and_energy(x[..., None])
        penalty = _gate_penalty(network.gates(x[..., None], states))
    elif isinstance(network, TaggedCnn):
        logit, y = network.logit_and_energy(x[:, None])
        penalty = TAG_WEIGHT * _tag_error(logit, energy)
    else:
        y, penalty = network(x[:, None]), torch.zeros(())
    return _energy_error(y.flatten(1)[:, WARM_UP:], energy[:, WARM_UP:]) + penalty


def _energy_error(y: Tensor, energy: Tensor) -> Tensor:
    return (torch.where(energy > THRESHOLD, DEPOSIT_WEIGHT, 1.0) * (y - energy) ** 2).mean()


def _tag_error(logit: Tensor, energy: Tensor) -> Tensor:
    deposits = (energy[:, WARM_UP:] > THRESHOLD).float()
    return nn.functional.binary_cross_entropy_with_logits(logit[:, 0, WARM_UP:], deposits)


def _gate_penalty(gates: Tensor) -> Tensor:
    """A forget gate that stays below 1 bounds the cell state, and lets rounding errors die away."""
    forget = gates.chunk(4, dim=-1)[1]
    return 0.01 * (gates.abs() - MAX_GATE).relu().square().mean() + 0.1 * (forget - MAX_FORGET).relu().square().mean()
