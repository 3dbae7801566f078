"""The calorimeter networks in PyTorch. Samples go in and energies come out, both in GeV."""

import torch
from torch import Tensor, nn

WINDOW = 5


class CausalConv(nn.Conv1d):
    """A convolution that pads the past with zeros, so that each output ends on its own sample."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(nn.functional.pad(x, (self.kernel_size[0] - 1, 0)))


class Rectifier(nn.Module):
    """A ReLU with a leak that training closes, because so few units cannot afford to lose one early."""

    leak = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.leaky_relu(x, self.leak) if self.leak else x.relu()


def energy_layers(*shapes: tuple[int, int, int]) -> nn.Sequential:
    """Rectified convolutions, each given as (inputs, outputs, kernel), on N x channels x time."""
    return nn.Sequential(*(layer for shape in shapes for layer in (CausalConv(*shape), Rectifier())))


class TaggedCnn(nn.Module):
    """A tagger, whose verdict joins the samples as the input of the energy layers."""

    def __init__(self, *shapes: tuple[int, int, int]) -> None:
        super().__init__()
        self.tagger = nn.Sequential(CausalConv(1, 5, 3), nn.Sigmoid(), CausalConv(5, 1, 6))
        self.energy = energy_layers(*shapes)

    def measure(self, logit: Tensor, x: Tensor) -> Tensor:
        return self.energy(torch.cat([logit.sigmoid(), x], dim=1))

    def forward(self, x: Tensor) -> Tensor:
        return self.measure(self.tagger(x), x)


class Recurrent(nn.Module):
    """A cell and a dense layer on N x time x 1: one value a window if `sliding`, and otherwise one a sample."""

    def __init__(self, cell: nn.RNN | nn.LSTM, *, sliding: bool) -> None:
        super().__init__()
        self.cell = cell
        self.dense = nn.Linear(cell.hidden_size, 1)
        self.sliding = sliding
        # The published cells have one bias vector, and PyTorch's have two.
        cell.bias_hh_l0.requires_grad_(False).zero_()

    def states_and_energy(self, x: Tensor) -> tuple[Tensor, Tensor]:
        states = self.cell(x)[0]
        return states, self.dense(states[:, -1] if self.sliding else states)

    def forward(self, x: Tensor) -> Tensor:
        return self.states_and_energy(x)[1]

    def gates(self, x: Tensor, states: Tensor) -> Tensor:
        """The pre-activations behind `states`, which PyTorch's fused cells do not give out."""
        previous = nn.functional.pad(states[:, :-1], (0, 0, 1, 0))
        return x @ self.cell.weight_ih_l0.T + previous @ self.cell.weight_hh_l0.T + self.cell.bias_ih_l0


def rnn() -> Recurrent:
    return Recurrent(nn.RNN(1, 8, nonlinearity="relu", batch_first=True), sliding=True)


def lstm(*, sliding: bool) -> Recurrent:
    return Recurrent(nn.LSTM(1, 10, batch_first=True), sliding=sliding)
