"""The Brevitas network, in which every scale is a power of two, and the rounding of its weights."""

from collections.abc import Sequence

import torch
from brevitas import nn as qnn
from brevitas.inject.enum import FloatToIntImplType, ScalingImplType
from brevitas.quant import Int8ActPerTensorFixedPoint, Int8WeightPerTensorFixedPoint, Uint8ActPerTensorFixedPoint
from torch import Tensor, nn

from training.embedding.evaluation import signed_digits
from training.embedding.network import RADIUS_STEPS, STEP
from training.embedding.surgeon import Surgeon

INPUT_BITS, ACTIVATION_BITS, OUTPUT_BITS = 12, 6, 11
WEIGHT_BITS = (6, 4, 4, 4, 6)
INPUT_STEP = 2.0 ** (1 - INPUT_BITS)


class Grid:
    """The values that one layer's weights may take: whole numbers times a power of two for each neuron."""

    def __init__(self, surgeon: Surgeon, bits: int, digit_price: float, *, zero: bool) -> None:
        """`digit_price` is the squared error, in steps, that is worth one digit. `zero` lets weights vanish."""
        self._surgeon = surgeon
        codes = torch.arange(-(1 << bits - 1), 1 << bits - 1).float()
        self._codes = codes if zero else codes[codes != 0]
        self._prices = digit_price * torch.from_numpy(signed_digits(self._codes.long().numpy()))
        self._fan_in = surgeon.free[:, :-1].sum(1)

        weights = surgeon.weights()
        largest = weights[:, :-1].abs().amax(1).clamp(min=2.0**-4)
        options = 2 ** ((largest / codes[-1]).log2().ceil() - torch.arange(2)[:, None])
        costs = [surgeon.costs(self._nearest(weights, scales[:, None])) for scales in options]
        self.scales = options.gather(0, torch.stack(costs).nan_to_num(posinf=0).sum(2).argmin(0, keepdim=True))[0]

    def _nearest(self, weights: Tensor, scales: Tensor) -> Tensor:
        errors = ((weights / scales)[..., None] - self._codes).square() + self._prices
        return self._codes[errors.argmin(-1)] * scales

    def round(self, share: float) -> None:
        """Fixes `share` of each neuron's weights on the grid, the largest first, while the others can still adapt."""
        surgeon = self._surgeon
        while len(rows := torch.nonzero(surgeon.free[:, :-1].sum(1) > (1 - share) * self._fan_in)[:, 0]):
            weights = surgeon.layer.weight.detach()
            columns = weights.abs().masked_fill(~surgeon.free[:, :-1], -1)[rows].argmax(1)
            surgeon.fix(rows, columns, self._nearest(weights[rows, columns], self.scales[rows]))


def _activation(quantiser: type, bits: int, top: float, rounding: FloatToIntImplType) -> qnn.QuantIdentity:
    module = qnn.QuantReLU if quantiser is Uint8ActPerTensorFixedPoint else qnn.QuantIdentity
    return module(
        act_quant=quantiser,
        bit_width=bits,
        scaling_impl_type=ScalingImplType.CONST,
        min_val=0.0,
        max_val=top,
        float_to_int_impl_type=rounding,
    )


class QuantisedNetwork(nn.Module):
    """Activations are rounded down, which takes no logic. Weights pass as they are until `quantise_weights`."""

    def __init__(self, layers: Sequence[nn.Linear], output_step: float = 1 / RADIUS_STEPS) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        floor, signed = FloatToIntImplType.FLOOR, Int8ActPerTensorFixedPoint
        self.entry = _activation(signed, INPUT_BITS, 1.0, FloatToIntImplType.ROUND)
        self.relus = nn.ModuleList(
            _activation(Uint8ActPerTensorFixedPoint, ACTIVATION_BITS, STEP * 2**ACTIVATION_BITS, floor)
            for _ in layers[:-1]
        )
        self.exit = _activation(signed, OUTPUT_BITS, output_step * 2 ** (OUTPUT_BITS - 1), floor)

    def quantise_weights(self, index: int, scales: Tensor) -> qnn.QuantLinear:
        """Makes that layer a Brevitas one with these scales, and the same parameters."""
        plain, bits = self.layers[index], WEIGHT_BITS[index]
        layer = qnn.QuantLinear(
            plain.in_features,
            plain.out_features,
            weight_quant=Int8WeightPerTensorFixedPoint,
            weight_bit_width=bits,
            weight_narrow_range=False,
            weight_scaling_per_output_channel=True,
            weight_scaling_impl_type=ScalingImplType.CONST,
            weight_scaling_const=scales[:, None] * 2 ** (bits - 1),
        )
        layer.weight, layer.bias = plain.weight, plain.bias
        self.layers[index] = layer
        return layer

    def round_biases(self, scales: Sequence[Tensor]) -> None:
        """Puts each bias on the step of its sum, so that float32 evaluates the network exactly."""
        for index, (layer, each) in enumerate(zip(self.layers, scales, strict=True)):
            step = each * (STEP if index else INPUT_STEP)
            layer.bias.data = (layer.bias.data / step).round() * step

    def inputs(self, x: Tensor) -> list[Tensor]:
        values = [self.entry(x)]
        for layer, relu in zip(self.layers, self.relus, strict=False):
            values.append(relu(layer(values[-1])))
        return values

    def forward(self, x: Tensor) -> Tensor:
        return self.exit(self.layers[-1](self.inputs(x)[-1]))
