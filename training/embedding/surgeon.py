"""Moves, prunes and rounds one layer's weights, all by the covariance of its inputs.

Each neuron keeps the inverse covariance of the inputs whose weights are still free. That whitens its gradient. As in
Optimal Brain Surgeon, it also says what fixing a weight costs, and how the other weights best make up for it.
"""

import torch
from torch import Tensor, nn

_MOMENTUM, _MEMORY = 0.9, 0.99
#: Added to each input's variance. Without it, weights grow large to cancel one another, and round badly.
_DAMPING = 3e-3


class Surgeon:
    """The bias is a last column of weights, on an input of 1, and always stays free."""

    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer
        self.free = torch.ones_like(self.weights(), dtype=torch.bool)
        self.covariance = torch.zeros(0)
        self._momentum = torch.zeros(self.free.shape)
        #: For each neuron, the mean square of the loss's gradient by its sum.
        self.sensitivity = torch.zeros(len(self.free))
        self._steps = 0

    def weights(self) -> Tensor:
        return torch.cat([self.layer.weight.detach(), self.layer.bias.detach()[:, None]], 1)

    def _add(self, change: Tensor) -> None:
        self.layer.weight.data += change[:, :-1]
        self.layer.bias.data += change[:, -1]

    def observe(self, inputs: Tensor) -> None:
        inputs = nn.functional.pad(inputs, (0, 1), value=1.0)
        fresh = inputs.T @ inputs / len(inputs)
        self.covariance = self.covariance.lerp(fresh, 0.5) if len(self.covariance) else fresh
        self._invert()

    def _damped(self) -> Tensor:
        return self.covariance + torch.diag(
            nn.functional.pad(torch.full((len(self.covariance) - 1,), _DAMPING), (0, 1))
        )

    def _invert(self, shared: bool = True) -> None:
        """Packs each neuron's free columns to the left. A dense layer needs only one inverse for all."""
        self._fan_in = self.free.sum(1)
        self._columns = torch.argsort(~self.free, dim=1, stable=True)[:, : self._fan_in.max()]
        self._used = self.free.gather(1, self._columns)
        if shared and self.free.all():
            self._inverse = torch.linalg.inv(self._damped())
            return
        both = self._used[:, :, None] & self._used[:, None, :]
        blocks = self._damped()[self._columns[:, :, None], self._columns[:, None, :]]
        blocks = torch.where(both, blocks, torch.eye(both.shape[1]))
        self._inverse = (torch.cholesky_inverse(torch.linalg.cholesky(blocks)) * both).contiguous()

    def _unpacked(self, packed: Tensor) -> Tensor:
        return torch.zeros(self.free.shape, dtype=packed.dtype).scatter_(1, self._columns, packed)

    def step(self, rate: float, l1: float) -> None:
        """Changes each neuron's sum by about `rate`, whatever the size of its gradient. `l1` weighs the L1 loss."""
        gradient = torch.cat([self.layer.weight.grad, self.layer.bias.grad[:, None]], 1)
        pull = nn.functional.pad(l1 * self.layer.weight.detach().sign(), (0, 1))
        self._momentum.lerp_(gradient + pull, 1 - _MOMENTUM)
        both = torch.stack([gradient.gather(1, self._columns), self._momentum.gather(1, self._columns)], 1)
        whitened = both @ self._inverse
        self._steps += 1
        size = (whitened[:, 0] * both[:, 0]).sum(1).clamp(min=0) / self._fan_in
        self.sensitivity.lerp_(size, max(1 - _MEMORY, 1 / self._steps))
        # The floor keeps a neuron that has almost no gradient from being thrown about.
        norm = ((self.sensitivity + 0.01 * self.sensitivity.mean()) * self._fan_in).sqrt()
        self._add(self._unpacked(whitened[:, 1] * (-rate / norm[:, None])))

    def costs(self, targets: Tensor | float = 0.0) -> Tensor:
        """What moving each free weight to its target would add to the loss, in proportion. Infinite for the others."""
        slack = self._unpacked(self._inverse.diagonal(dim1=-2, dim2=-1).expand(self._columns.shape))
        costs = (self.sensitivity[:, None] + 1e-20) * (self.weights() - targets).square() / slack
        costs[:, -1] = torch.inf
        return costs.masked_fill(~self.free, torch.inf)

    def fix(self, rows: Tensor, columns: Tensor, values: Tensor | float = 0.0) -> None:
        """Sets one weight of each of `rows` for good, and refits the free ones to keep those neurons' sums."""
        if self._inverse.dim() == 2:
            self._invert(shared=False)
        place = (self._columns[rows] == columns[:, None]).int().argmax(1)
        line = torch.zeros(self._columns.shape)
        line[rows] = self._inverse[rows, place]
        pivot, error = torch.ones(len(line)), torch.zeros(len(line))
        pivot[rows], error[rows] = line[rows, place], values - self.layer.weight.detach()[rows, columns]
        self._add(self._unpacked(line * (error / pivot)[:, None]))
        self._inverse.baddbmm_(line[:, :, None], (line / pivot[:, None])[:, None], alpha=-1)
        self._inverse[rows, place] = self._inverse[rows, :, place] = 0
        self.layer.weight.data[rows, columns] = values
        self.free[rows, columns] = False

    def least_needed(self, count: int) -> Tensor:
        """The inputs of a dense layer that it can best do without, taken one by one. The layer is refitted."""
        inverse, weights = torch.linalg.inv(self._damped().double()), self.weights().double()
        gone = torch.zeros(len(inverse), dtype=torch.bool)
        for _ in range(count):
            costs = (self.sensitivity.double() @ weights.square() / inverse.diagonal()).masked_fill(gone, torch.inf)
            column = costs[:-1].argmin()
            line = inverse[column] / inverse[column, column]
            weights -= torch.outer(weights[:, column], line)
            inverse -= torch.outer(inverse[column], line)
            gone[column] = True
        self._add(weights.float() - self.weights())
        return gone[:-1]

    def keep(self, rows: Tensor, inputs: Tensor) -> None:
        """Shrinks the layer to these neurons and inputs."""
        columns = nn.functional.pad(inputs, (0, 1), value=True)
        self.layer.weight = nn.Parameter(self.layer.weight.detach()[rows][:, inputs])
        self.layer.bias = nn.Parameter(self.layer.bias.detach()[rows])
        self.layer.out_features, self.layer.in_features = self.layer.weight.shape
        self.free, self._momentum = self.free[rows][:, columns], self._momentum[rows][:, columns]
        self.covariance, self.sensitivity = self.covariance[columns][:, columns], self.sensitivity[rows]
        self._invert()
