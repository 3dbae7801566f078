"""What each calorimeter network is trained on, and how."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from training.lar.networks import WINDOW, Rectifier, Recurrent, TaggedCnn, energy_layers, lstm, rnn
from trigforge.lar.merit import THRESHOLD
from trigforge.lar.pulses import FULL_SCALE, Conditions, simulate

#: Training draws its pulses from this seed up. Smaller seeds are left for evaluation.
FIRST_SEED = 1_000_000
#: The simulated channels for each largest signal, in GeV. These suffice for a network that extrapolates well.
USUAL = {Conditions.max_signal: 512}
#: A deposit on the undershoot of another can be above full scale while its samples are not.
TO_FULL_SCALE = {Conditions.max_signal: 448, 1.25 * FULL_SCALE: 64}
ANY_SIZE = {**TO_FULL_SCALE, 1000.0: 16}
#: Crossings in one training sequence, and how many of them only fill the network's memory.
SEQUENCE, WARM_UP = 160, 32

#: Deposits are one crossing in 25, so an even loss would serve mostly the empty ones.
DEPOSIT_WEIGHT = 4.0
#: Keeps the tag a tag while the energy layers pull on it.
TAG_WEIGHT = 0.1
WEIGHT_DECAY = 1e-3
#: For fixed point: the largest weight, and where penalties start on a table's input and on a forget gate's.
MAX_WEIGHT, MAX_PREACTIVATION, MAX_FORGET = 7.9, 8.0, 3.0


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    #: The output on sample s is the energy of crossing s - lookahead.
    lookahead: int
    steps: int
    rate: float
    signals: Mapping[float, int]
    #: In GeV, for a network that cannot follow a pulse of any size. trigforge refuses larger samples.
    max_sample: float | None = None


_LIMITED = partial(Recipe, steps=6000, rate=0.02, signals=TO_FULL_SCALE, max_sample=FULL_SCALE)
RECIPES = {
    "cnn2": Recipe(lambda: energy_layers((1, 3, 8), (3, 1, 22)), lookahead=5, steps=6000, rate=0.01, signals=ANY_SIZE),
    "cnn3": _LIMITED(lambda: TaggedCnn((2, 1, 21)), lookahead=4),
    "cnn4": Recipe(lambda: TaggedCnn((2, 3, 4), (3, 1, 3)), lookahead=4, steps=6000, rate=0.02, signals=USUAL),
    "rnn": Recipe(rnn, lookahead=4, steps=8000, rate=0.01, signals=USUAL),
    "lstm": _LIMITED(lambda: lstm(sliding=False), lookahead=5),
    "lstm-window": _LIMITED(lambda: lstm(sliding=True), lookahead=4),
}


class Batches:
    """Random pieces of simulated orbits, each sample paired with the energy that is due when it arrives."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        parts = []
        for index, (largest, channels) in enumerate(recipe.signals.items()):
            readout = simulate(Conditions(max_signal=largest), channels=channels, seed=FIRST_SEED * (1 + index) + seed)
            # An orbit ends in the abort gap, so the channels join into one long record with no pulse cut short.
            samples, energy = readout.samples.T.ravel(), np.roll(readout.energy.T.ravel(), recipe.lookahead)
            parts.append(np.column_stack([samples, energy, np.full_like(energy, largest / Conditions.max_signal)]))
        self.record = torch.from_numpy(np.concatenate(parts, dtype=np.float32))

    def sequences(self, count: int = 24, length: int = SEQUENCE) -> Tensor:
        """Samples, energies, and the scale by which an error is divided, each count x length.

        That scale grows with a channel's signals, so that large ones do not crowd out the usual ones.
        """
        index = torch.randint(len(self.record) - length, (count, 1)) + torch.arange(length)
        return self.record.index_select(0, index.ravel()).T.contiguous().view(-1, count, length)


def train(recipe: Recipe, seed: int, effort: float = 1.0) -> nn.Module:
    """A trained network. `effort` scales the number of steps."""
    torch.manual_seed(seed)
    network = recipe.build()
    batches = Batches(recipe, seed)
    steps = max(1, round(recipe.steps * effort))
    if isinstance(network, TaggedCnn):
        _fit(network.tagger, lambda: _tag(network, *batches.sequences())[1], steps // 3, 5 * recipe.rate)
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


def _loss(network: nn.Module, batches: Batches) -> Tensor:
    if isinstance(network, Recurrent) and network.sliding:
        x, energy, scale = batches.sequences(1024, WINDOW)
        states, y = network.states_and_energy(x[..., None])
        error = _energy_error(y, energy[:, -1:], scale[:, -1:]).mean()
        if isinstance(network.cell, nn.RNN):
            return error
        return error + _excess(network.gates(x[..., None], states) / scale[..., None])
    x, energy, scale = batches.sequences()
    if isinstance(network, Recurrent):
        states, y = network.states_and_energy(x[..., None])
        gates = network.gates(x[..., None], states)
        # A forget gate that stays below 1 bounds the cell state, and lets rounding errors die away.
        forgetting = 0.1 * (gates.chunk(4, dim=-1)[1] - MAX_FORGET).relu().square().mean()
        penalty = _excess(gates / scale[..., None]) + forgetting
    elif isinstance(network, TaggedCnn):
        logit, tagger_loss = _tag(network, x, energy, scale)
        y, penalty = network.measure(logit, x[:, None]), TAG_WEIGHT * tagger_loss
    else:
        y, penalty = network(x[:, None]), torch.zeros(())
    return _energy_error(y.flatten(1), energy, scale)[:, WARM_UP:].mean() + penalty


def _energy_error(y: Tensor, energy: Tensor, scale: Tensor) -> Tensor:
    return torch.where(energy > THRESHOLD, DEPOSIT_WEIGHT, 1.0) * ((y - energy) / scale) ** 2


def _tag(network: TaggedCnn, x: Tensor, energy: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The tagger's logits and its loss."""
    hidden = network.tagger[0](x[:, None])
    logit = network.tagger[1:](hidden)
    errors = nn.functional.binary_cross_entropy_with_logits(logit[:, 0], (energy > THRESHOLD).float(), reduction="none")
    return logit, (errors / scale)[:, WARM_UP:].mean() + _excess(hidden / scale[:, None])


def _excess(preactivations: Tensor) -> Tensor:
    """A sigmoid or tanh is flat out there, so larger values only cost the hardware integer bits."""
    return 0.01 * (preactivations.abs() - MAX_PREACTIVATION).relu().square().mean()
