"""The muon networks in PyTorch. Each gives logits or an offset, and can write itself as ONNX."""

from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from trigforge.muon import models
from trigforge.muon.baselines import CLUSTER_STRIPS
from trigforge.muon.strips import ROAD, SECTOR


def _weights(layer: nn.Module) -> models.Weights:
    return layer.weight.detach().numpy(), layer.bias.detach().numpy()


def _dense(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())))[:-1]


class Cluster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = _dense(CLUSTER_STRIPS, 24, 16, 1)

    def forward(self, levels: Tensor) -> Tensor:
        return self.layers(levels)[:, 0]

    def model(self) -> onnx.ModelProto:
        return models.cluster_model([_weights(layer) for layer in self.layers[::2]])


class Lstm(nn.Module):
    """Only after the last plane can the first one's hits be judged, so the head takes the states of all the steps."""

    units = 32
    #: Levels are small, and most are zero. The gain ends up in the weights.
    gain = 4.0

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTM(ROAD.strips, self.units, batch_first=True)
        self.head = _dense(ROAD.planes * self.units, 64, ROAD.planes * ROAD.strips)

    def forward(self, levels: Tensor) -> Tensor:
        return self.head(self.cell(self.gain * levels)[0].flatten(1)).view_as(levels)

    def model(self) -> onnx.ModelProto:
        cell = self.cell
        # PyTorch has the gates as input, forget, cell and output, and ONNX as input, output, forget and cell.
        order = torch.arange(4 * self.units).view(4, -1)[[0, 3, 1, 2]].ravel()
        gates = torch.hstack([self.gain * cell.weight_ih_l0, cell.weight_hh_l0]), cell.bias_ih_l0 + cell.bias_hh_l0
        weights, bias = (values.detach()[order].numpy() for values in gates)
        return models.lstm_model((weights, bias), [_weights(layer) for layer in self.head[::2]], ROAD.planes)


class Cnn(nn.Module):
    """BatchNorm speeds the training, and is folded into the convolutions at the end."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [1, *(shape.channels for shape in models.AUTOENCODER)]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, shape.channels, shape.kernel)
            for before, shape in zip(sizes, models.AUTOENCODER, strict=False)
        )
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, sizes[1:-1]))
        # Two channels of wide random kernels would blur the hits away, so the first layers start by passing them on.
        with torch.no_grad():
            for layer, shape in zip(self.convolutions[:3], models.AUTOENCODER, strict=False):
                own = torch.arange(layer.in_channels)
                layer.weight[own, own, *shape.pads[:2]] += 1.5
            # Where two channels are all there is, both start alive.
            self.norms[-1].bias.fill_(1.0)

    def forward(self, levels: Tensor) -> Tensor:
        x = levels.transpose(1, 2)[:, None]
        for shape, convolution, norm in zip(models.AUTOENCODER, self.convolutions, [*self.norms, None], strict=True):
            if shape.up:
                x = functional.interpolate(x, scale_factor=shape.up)
            top, left, bottom, right = shape.pads
            x = convolution(functional.pad(x, (left, right, top, bottom)))
            if norm:
                x = norm(x).relu()
            if shape.pool:
                x = functional.max_pool2d(x, shape.pool)
        return x[:, 0].transpose(1, 2)

    def model(self) -> onnx.ModelProto:
        self.eval()
        fused = [*map(fuse_conv_bn_eval, self.convolutions, self.norms, strict=False), self.convolutions[-1]]
        return models.cnn_model([_weights(layer) for layer in fused], SECTOR.strips, SECTOR.planes)
