"""MLPs that train in float and then on the hardware's grids, where every scale is a power of two."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

INPUT_BITS, FRONT_BITS, ACTIVATION_BITS, WEIGHT_BITS, LOGIT_BITS = 16, 8, 7, 6, 9
#: Inputs and the front's outputs lie within 1, activations from 0 to TOP, and logits within 16.
INPUT_STEP, FRONT_STEP, STEP, LOGIT_STEP = 2.0 ** (1 - INPUT_BITS), 2.0 ** (1 - FRONT_BITS), 1 / 32, 1 / 16
TOP = STEP * (2**ACTIVATION_BITS - 1)
#: For log r, phi, z and eta: the gains of their differences. Copies that saturate in turn add up to a logarithm.
GAINS = ((2, 8, 32, 128), (32, 128, 512), (4, 16, 128), (2, 8, 32, 128, 512))
#: The features that tell where a hit is. The detector looks the same at every phi.
PLACE = torch.eye(4)[[0, 2, 3]]
_DIFFERENCES = torch.stack([gain * axis for axis, gains in zip(torch.eye(4), GAINS, strict=True) for gain in gains])
#: From the outer hit's features and then the inner hit's.
PAIR = torch.cat([torch.cat([_DIFFERENCES, -_DIFFERENCES], 1), torch.cat([0 * PLACE, PLACE], 1)])
#: Where the two hits' phi stand among a pair's features, and a whole turn in their units.
OUTER_PHI, INNER_PHI, TURN = 1, 5, 2.0


def rounded(values: Tensor, step: Tensor | float) -> Tensor:
    """Halves go up. The gradient passes as if nothing had happened."""
    return values + ((values / step + 0.5).floor() * step - values).detach()


def _unwrapped(pair: Tensor) -> Tensor:
    """With the outer hit's phi moved to within half a turn of the inner hit's, so that phi = pi is like any other."""
    turns = ((pair[:, OUTER_PHI] - pair[:, INNER_PHI]) / TURN + 0.5).floor()
    return pair - TURN * turns[:, None] * torch.eye(pair.shape[1])[OUTER_PHI]


class _Linear(torch.autograd.Function):
    """On matrices this narrow, numpy's products are twice as fast as PyTorch's."""

    @staticmethod
    def forward(context, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weights)
        return torch.from_numpy(x.detach().numpy() @ weights.detach().numpy().T).add_(bias)

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, ...]:
        slopes, x, weights = (each.detach().numpy() for each in (gradient, *context.saved_tensors))
        return torch.from_numpy(slopes @ weights), torch.from_numpy(slopes.T @ x), gradient.sum(0)


class Mlp(nn.Module):
    """`front` is a fixed first layer. With `carried`, those inputs are added to the outputs. One output is a logit."""

    def __init__(self, sizes: Sequence[int], front: Tensor | None = None, carried: slice | None = None) -> None:
        super().__init__()
        self.front, self.carried = front, carried
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        #: For each layer, the step of each neuron's weights, once they are quantised.
        self.scales: list[Tensor] = []
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.weight)
        with torch.no_grad():
            layer.weight *= 0.1 if carried else 0.5
            layer.bias.fill_(0 if carried else 0.5)

    @property
    def gives_logit(self) -> bool:
        return self.layers[-1].out_features == 1

    @property
    def takes_pair(self) -> bool:
        return self.front is not None and self.front.shape == PAIR.shape

    def quantise(self) -> None:
        """A neuron's few largest weights may be clipped, for a finer step."""
        limit = 2 ** (WEIGHT_BITS - 1)
        largest = (layer.weight.detach().abs().amax(1, keepdim=True).clamp(min=2.0**-4) for layer in self.layers)
        self.scales = [2 ** (0.9 * each / limit).log2().ceil() for each in largest]

    def tensors(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weights and biases, as they are used."""
        if not self.scales:
            return [(layer.weight, layer.bias) for layer in self.layers]
        limit = 2 ** (WEIGHT_BITS - 1)
        return [
            (rounded(layer.weight.clamp(-limit * scale, limit * scale), scale), rounded(layer.bias, scale[:, 0] * STEP))
            for layer, scale in zip(self.layers, self.scales, strict=True)
        ]

    def _narrow(self, values: Tensor, low: float, high: float, step: float) -> Tensor:
        if self.scales:
            # In place and unseen by autograd: the gradient passes as if nothing had happened.
            values.data.div_(step).add_(0.5).floor_().mul_(step)
        return nn.functional.hardtanh(values, low, high)

    def forward(self, x: Tensor) -> Tensor:
        values = x
        if self.front is not None:
            values = self._narrow(x.clone(), -1, 1 - INPUT_STEP, INPUT_STEP)
            values = (_unwrapped(values) if self.takes_pair else values) @ self.front.T
            values = self._narrow(values, -1, 1 - FRONT_STEP, FRONT_STEP)
        *hidden, last = self.tensors()
        for weights, bias in hidden:
            values = self._narrow(_Linear.apply(values, weights, bias), 0, TOP, STEP)
        values = _Linear.apply(values, *last)
        if self.gives_logit:
            return self._narrow(values, -16, 16 - LOGIT_STEP, LOGIT_STEP)[:, 0]
        return self._narrow(values + x[:, self.carried] if self.carried else values, 0, TOP, STEP)
