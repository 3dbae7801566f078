"""The float network, and where it starts from."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from trigforge.tracking.embedding_inputs import SCALES

SHAPE = (3, 512, 512, 512, 512, 12)
#: A hidden activation is a whole number of these steps, up to `TOP`.
STEP = 1 / 64
TOP = 63 * STEP
#: Outputs are in units of the radius that training aims at, and that is this many output steps.
RADIUS_STEPS = 16


class Network(nn.Module):
    """Its ReLUs saturate where the integer ones will. In training it adds as much noise as their rounding will."""

    def __init__(self, hits: Tensor) -> None:
        """On the sample `hits`, every neuron starts within its range, and the outputs near the sketch."""
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(SHAPE))
        self._noise = (torch.rand(1 << 22) - 0.5) * STEP
        with torch.no_grad():
            _lay_ramps(self.layers[0], hits)
            for index, layer in enumerate(self.layers[1:-1], 1):
                sums = self.inputs(hits)[index] @ layer.weight.normal_().T
                spread = 0.3 / sums.std(0)
                layer.weight *= spread[:, None]
                layer.bias.copy_(0.3 - sums.mean(0) * spread)
            last = nn.functional.pad(self.inputs(hits)[-1], (0, 1), value=1.0)
            ridge = 1e-3 * len(last) * torch.eye(last.shape[1])
            fit = torch.linalg.solve(last.T @ last + ridge, last.T @ sketch(hits))
            self.layers[-1].weight.copy_(fit[:-1].T)
            self.layers[-1].bias.copy_(fit[-1])

    def inputs(self, x: Tensor) -> list[Tensor]:
        """What each layer takes."""
        values = [x]
        for layer in self.layers[:-1]:
            sums = layer(values[-1])
            if self.training:
                start = int(torch.randint(len(self._noise) - sums.numel(), ()))
                sums += self._noise[start : start + sums.numel()].view_as(sums)
            values.append(nn.functional.hardtanh(sums, 0, TOP, inplace=True))
        return values

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[-1](self.inputs(x)[-1])


def _lay_ramps(layer: nn.Linear, hits: Tensor) -> None:
    """Six bits cannot resolve the whole detector, so each first neuron starts as a steep ramp through one hit."""
    count = layer.out_features
    anchors = hits[torch.randint(len(hits), (count,))]
    r, _, z = (anchors * torch.tensor(SCALES)).T
    # Half of the ramps in the r-z plane lie along the line of flight, where they measure eta.
    along = torch.rand(count) < 0.5
    angle = torch.where(along, torch.atan2(r, z) + math.pi / 2, math.pi * torch.rand(count))
    length = torch.where(along, 2 * r, 1.5 * torch.hypot(r * angle.sin(), z * angle.cos()) + 50)
    slopes = torch.stack([angle.sin() * SCALES[0] / length, torch.zeros(count), angle.cos() * SCALES[2] / length], 1)
    in_phi = 3 * count // 8
    slopes[:in_phi] = torch.tensor([0.0, 4.0, 0.0])
    anchors[:in_phi, 1] = torch.linspace(-1.05, 1.05, in_phi)
    layer.weight.copy_(slopes * (2 * torch.randint(2, (count, 1)) - 1))
    layer.bias.copy_(0.5 - (layer.weight * anchors).sum(1))


def sketch(x: Tensor) -> Tensor:
    """A rough embedding to imitate first. It is a cylinder, so phi closes on itself and nothing is folded over."""
    r, phi, z = (x * torch.tensor(SCALES)).T
    eta, depth = torch.asinh(z / (r + 30)), torch.log(torch.hypot(r, z) / 300)
    circles = [(20 + 2 * depth, phi), (2, 3 * phi), (1, 5 * phi), (1, 2 * eta)]
    cosines, sines = ([size * turn(angle) for size, angle in circles] for turn in (torch.cos, torch.sin))
    rest = [*cosines[1:], *sines[1:], depth, r / 300, z / 700]
    return torch.stack([cosines[0], sines[0], 5 * eta, *rest], 1)
