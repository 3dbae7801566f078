"""Adam in the eigenbases of each layer's gradients (SOAP, by Vyas et al.), which small networks can well afford."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

MOMENTUM, MEMORY, REFRESH = 0.9, 0.98, 10


@dataclass
class _State:
    mean: Tensor
    square: Tensor
    covariances: list[Tensor]
    bases: list[Tensor]


class Soap:
    """A layer's bias is one more column of its weights."""

    def __init__(self, network: nn.Module) -> None:
        self._layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
        self._states, self._steps = [], 0
        for layer in self._layers:
            shape = (layer.out_features, layer.in_features + 1)
            sides = [torch.zeros(size, size) for size in shape], [torch.eye(size) for size in shape]
            self._states.append(_State(torch.zeros(shape), torch.zeros(shape), *sides))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._steps += 1
        for layer, state in zip(self._layers, self._states, strict=True):
            gradient = torch.cat([layer.weight.grad, layer.bias.grad[:, None]], 1)
            left, right = state.bases
            state.mean.lerp_(gradient, 1 - MOMENTUM)
            state.square.lerp_((left.T @ gradient @ right).square(), 1 - MEMORY)
            spread = (state.square / (1 - MEMORY**self._steps)).sqrt() + 1e-8
            change = rate * left @ (left.T @ state.mean @ right / spread).clamp(-2, 2) @ right.T
            layer.weight -= change[:, :-1]
            layer.bias -= change[:, -1]
            layer.zero_grad()
            for covariance, side in zip(state.covariances, (gradient, gradient.T), strict=True):
                covariance.lerp_(side @ side.T, 1 - MEMORY)
            if self._steps % REFRESH == 1:
                state.bases = [torch.linalg.eigh(each.double())[1].float() for each in state.covariances]
                turns = [(new.T @ old).square() for new, old in zip(state.bases, (left, right), strict=True)]
                state.square = turns[0] @ state.square @ turns[1].T
