"""The schedule: imitate a sketch, train dense, prune, and round. The smaller network goes on from the larger."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from training.embedding import loss, pruning
from training.embedding.batches import Tracks
from training.embedding.network import STEP, Network, sketch
from training.embedding.quantised import WEIGHT_BITS, Grid, QuantisedNetwork
from training.embedding.surgeon import Surgeon


@dataclass(frozen=True)
class Size:
    name: str
    weights: int
    #: See `Grid`. Only a network that is to be unrolled pays for its digits.
    digit_price: float


SIZES = (Size("embedding-30k", 30_000, 0.0), Size("embedding-15k", 15_000, 0.5))

#: The neurons that each hidden layer keeps, and the most weights that one neuron keeps.
WIDTHS, FAN_IN = (256, 192, 160, 128), 96
#: The share of true edges that is worth a million pairs, and a million candidates (the bucket loss).
PAIR_PRICE, CANDIDATE_PRICE = 0.027, 0.0007
FLATNESS_PRICE, L1 = 0.003, 1e-6
TRACKS_A_BATCH = 128
RATE = 0.007
#: An output spans many radii, and a hidden activation less than 1.
_OUTPUT_RATE = 4.0
#: Steps between updates of the covariances. Pruning and rounding happen then too.
_ROUND = 50
#: The part of the quantised phase in which each layer's weights are rounded. The finer outputs adapt the longest.
_ROUNDING = ((0.0, 0.3), (0.05, 0.55), (0.15, 0.65), (0.25, 0.75), (0.6, 0.9))


@dataclass(frozen=True)
class Trained:
    size: Size
    real: Network
    quantised: QuantisedNetwork
    scales: list[Tensor]


@dataclass
class Trainer:
    network: Network | QuantisedNetwork
    surgeons: list[Surgeon]
    tracks: Tracks
    effort: float

    def fork(self) -> Trainer:
        return Trainer(*copy.deepcopy((self.network, self.surgeons)), self.tracks, self.effort)

    @torch.no_grad()
    def observe(self) -> None:
        for surgeon, inputs in zip(self.surgeons, self.network.inputs(self.tracks.draw(256).x), strict=True):
            surgeon.observe(inputs)

    def _descend(self, objective: Tensor, rate: float, output_rate: float) -> None:
        self.network.zero_grad()
        objective.backward()
        for surgeon in self.surgeons:
            surgeon.step(rate * (output_rate if surgeon is self.surgeons[-1] else 1), L1)

    def imitate(self, steps: int) -> None:
        for step in range(steps):
            if step % _ROUND == 0:
                self.observe()
            x = self.tracks.draw(TRACKS_A_BATCH // 2).x
            self._descend((self.network(x) - sketch(x)).square().mean(), 0.003 * min(1, 1.5 - 1.5 * step / steps), 20)

    def run(
        self,
        name: str,
        steps: int,
        rates: tuple[float, float],
        softness: tuple[float, float],
        between: Callable[[float], object] = lambda done: None,
    ) -> None:
        """Rate and softness go from their first value to their second. `between` is given the share done."""
        rounds = max(2, round(steps * self.effort / _ROUND))
        recent = []
        for index, done in enumerate(np.linspace(0, 1, rounds)):
            self.observe()
            between(done)
            rate, soft = (float(np.interp(done, (0, 1), ends)) for ends in (rates, softness))
            for _ in range(_ROUND):
                batch = self.tracks.draw(TRACKS_A_BATCH)
                points = self.network(batch.x)
                counts = loss.count(points, batch, soft)
                objective = counts.lost + PAIR_PRICE * counts.pairs + CANDIDATE_PRICE * counts.candidates
                self._descend(objective + FLATNESS_PRICE * loss.flatness(points), RATE * rate, _OUTPUT_RATE)
                recent.append((objective.item(), counts.lost_exactly, counts.pairs.item(), counts.candidates.item()))
            if (rounds - 1 - index) % 20 == 0:
                total, lost, pairs, candidates = np.mean(recent[-4 * _ROUND :], axis=0)
                print(
                    f"{time.process_time():5.0f} s, {name} {done:4.0%}: loss {total:.4f}, efficiency {1 - lost:.2%}, "
                    f"{pairs:.2f} M pairs, {candidates:.1f} M candidates",
                    flush=True,
                )


def train(tracks: Tracks, seed: int, effort: float) -> Iterator[Trained]:
    torch.manual_seed(seed)
    trainer = start(tracks, effort)
    trainer.run("dense", 2500, (1, 0.8), (0.35, 0.35))
    pruning.limit_fan_in(trainer.surgeons, FAN_IN)
    for size in SIZES:
        thin(trainer, size)
        yield finish(trainer.fork(), size)


def start(tracks: Tracks, effort: float) -> Trainer:
    network = Network(tracks.draw(500).x)
    trainer = Trainer(network, [Surgeon(layer) for layer in network.layers], tracks, effort)
    trainer.imitate(60)
    pruning.drop_neurons(trainer.surgeons, WIDTHS)
    trainer.imitate(300)
    return trainer


def thin(trainer: Trainer, size: Size) -> None:
    surplus = pruning.free_weights(trainer.surgeons) - size.weights

    def prune(done: float) -> None:
        pruning.prune(trainer.surgeons, size.weights + round(surplus * (1 - done) ** 2))

    trainer.run(f"{size.name}, pruning", 2500, (0.8, 0.6), (0.35, 0.3), prune)


def finish(trainer: Trainer, size: Size) -> Trained:
    trainer.run(f"{size.name}, settling", 2000, (0.6, 0.02), (0.3, 0.25))
    real = copy.deepcopy(trainer.network)

    for layer in trainer.network.layers[:-1]:
        # With this, rounding down is rounding to nearest.
        layer.bias.data += STEP / 2
    trainer.network = network = QuantisedNetwork(trainer.network.layers)
    grids: dict[int, Grid] = {}

    def round_weights(done: float) -> None:
        for index, (surgeon, (first, last)) in enumerate(zip(trainer.surgeons, _ROUNDING, strict=True)):
            if done < first or surgeon.layer is not network.layers[index]:
                continue
            if index not in grids:
                # A first neuron that is nearly blind to one coordinate is better left so.
                grids[index] = Grid(surgeon, WEIGHT_BITS[index], size.digit_price, zero=index == 0)
            grids[index].round(min(1, (done - first) / (last - first)))
            if done >= last:
                network.quantise_weights(index, grids[index].scales)

    trainer.run(f"{size.name}, quantised", 2500, (0.2, 0.015), (0.25, 0.25), round_weights)
    scales = [grids[index].scales for index in range(len(grids))]
    network.round_biases(scales)
    return Trained(size, real.eval(), network.eval(), scales)
