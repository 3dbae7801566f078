"""A small quantised MLP in which every scale is a power of two, how it is fitted, and its QONNX file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from training.onnx_writer import Writer
from trigforge.golden.tracking.track_networks import FEATURE

#: The real value of one code of a feature, and that at which a hidden neuron saturates.
INPUT_STEP, TOP = 2.0**-8, 2.0
BATCH = 512
#: The share of the steps that come before any weight is rounded, and the share of the weights after each rounding.
_FREE_SHARE, _ROUNDED = 0.6, (0.2, 0.35, 0.5, 0.62, 0.73, 0.82, 0.9, 0.95, 1.0)


@dataclass(frozen=True)
class Shape:
    sizes: tuple[int, ...]
    weight_bits: int
    activation_bits: int
    output_bits: int
    output_step: float


class Layer(nn.Module):
    """Its result is rounded down to `step`, which takes no logic, and held to `bits`."""

    def __init__(self, inputs: int, outputs: int, step: float, bits: int, *, signed: bool) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs)), nn.Parameter(torch.zeros(outputs))
        self.step, self.bits, self.signed = step, bits, signed
        self.ends = (-signed << bits - 1) * step, ((1 << bits - signed) - 1) * step
        self.fixed, self.values, self.scales = torch.zeros(outputs, inputs, dtype=bool), self.weight.detach(), None

    def weights(self) -> Tensor:
        return self.weight if self.scales is None else torch.where(self.fixed, self.values, self.weight)

    def forward(self, x: Tensor) -> Tensor:
        sums = torch.addmm(self.bias, x, self.weights().T)
        with torch.no_grad():
            # Outside the graph, so the gradient passes straight through the rounding.
            sums.div_(self.step).floor_().mul_(self.step)
        return sums if self.signed and self.training else nn.functional.hardtanh(sums, *self.ends)

    @torch.no_grad()
    def round(self, share: float, bits: int) -> None:
        """Fixes that share of each neuron's weights on its grid, the largest first, while the others can adapt."""
        weights, most = self.weights(), (1 << bits - 1) - 1
        if self.scales is None:
            self.scales = 2 ** (weights.abs().amax(1, keepdim=True) / (most + 0.5)).log2().ceil()
        order = weights.abs().masked_fill(self.fixed, torch.inf).argsort(dim=1, descending=True, stable=True)
        self.fixed = order.argsort(1) < round(share * weights.shape[1])
        self.values = (weights / self.scales).round().clamp(-most - 1, most) * self.scales


class Network(nn.Sequential):
    def __init__(self, shape: Shape, sample: Tensor) -> None:
        """On `sample`, every hidden neuron starts within its range."""
        *hidden, last = pairwise(shape.sizes)
        step = TOP / (1 << shape.activation_bits)
        layers = [Layer(*sizes, step, shape.activation_bits, signed=False) for sizes in hidden]
        super().__init__(*layers, Layer(*last, shape.output_step, shape.output_bits, signed=True))
        self.shape = shape
        with torch.no_grad():
            for layer in self:
                layer.weight *= (0.05 if layer.signed else 0.5) / (sample @ layer.weight.T).std(0)[:, None]
                layer.bias.copy_(0.3 * (not layer.signed) - (sample @ layer.weight.T).mean(0))
                sample = layer(sample)


def fit(
    shape: Shape, x: np.ndarray, y: np.ndarray, loss: Callable[[Tensor, Tensor], Tensor], steps: int, rate: float
) -> Network:
    """A network that takes the features `x` to `y`, with all its weights rounded."""
    inputs, wanted = torch.from_numpy(x).float() * INPUT_STEP, torch.from_numpy(y)
    network = Network(shape, inputs[torch.randint(len(x), (4096,))])
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.95, 0.99), fused=True)

    def descend(rates: Sequence[float]) -> None:
        for each in rates:
            optimiser.param_groups[0]["lr"] = each
            rows = torch.randint(len(x), (BATCH,))
            optimiser.zero_grad()
            loss(network(inputs[rows]), wanted[rows]).backward()
            optimiser.step()

    free = np.linspace(0, 1, max(int(_FREE_SHARE * steps), 2))
    descend(rate * np.minimum(free * 30, 1.02 - free))
    for share in _ROUNDED:
        for layer in network:
            layer.round(share, shape.weight_bits)
        descend(rate * np.linspace(0.12, 0.005, max((steps - len(free)) // len(_ROUNDED), 1)))
    return network.eval()


def export(network: Network, path: Path) -> None:
    """Each bias is put on the step of its sum, so that float32 evaluates the file exactly."""
    writer, step, shape = Writer(), INPUT_STEP, network.shape
    value = writer.quant("x", step, FEATURE.width, True, "ROUND")
    for layer in network:
        scales = layer.scales.T.numpy()
        weights = writer.quant(layer.values.T.numpy(), scales, shape.weight_bits, True, "ROUND")
        bias = np.rint(layer.bias.detach().numpy() / (scales * step)) * scales * step
        value = writer.node("Add", writer.node("MatMul", value, weights), bias)
        value = value if layer.signed else writer.node("Relu", value)
        value = writer.quant(value, step := layer.step, layer.bits, layer.signed, "FLOOR")
    writer.save(path, shape.sizes[0], shape.sizes[-1])
