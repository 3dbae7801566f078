"""Writes an MLP as QONNX if it is quantised, and as plain ONNX if not."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from training.onnx_writer import Writer
from training.tracking import layers
from training.tracking.layers import Mlp

#: The step, bits and sign of each kind of value.
_INPUT, _FRONT = (layers.INPUT_STEP, layers.INPUT_BITS, True), (layers.FRONT_STEP, layers.FRONT_BITS, True)
_ACTIVATION, _LOGIT = (layers.STEP, layers.ACTIVATION_BITS, False), (layers.LOGIT_STEP, layers.LOGIT_BITS, True)


class _Writer(Writer):
    def __init__(self, quantised: bool) -> None:
        super().__init__()
        self.quantised = quantised

    def narrow(self, value: str | ArrayLike, step: ArrayLike, bits: int, signed: bool, rounding: str = "FLOOR") -> str:
        if self.quantised:
            return self.quant(value, step, bits, signed, rounding)
        return self.node("Clip", value, -step * 2 ** (bits - 1) * signed, step * (2 ** (bits - signed) - 1))

    def dense(self, value: str, weights: Tensor, bias: Tensor, scales: Tensor, result: tuple[float, int, bool]) -> str:
        """Half a step in the bias turns rounding down, which takes no logic, into rounding to the nearest."""
        matrix = weights.T.numpy()
        if self.quantised:
            bits = int((weights / scales).abs().max()).bit_length() + 1
            matrix, bias = self.narrow(matrix, scales.T.numpy(), bits, True, "ROUND"), bias + result[0] / 2
        return self.narrow(self.node("Add", self.node("MatMul", value, matrix), bias.numpy()), *result)

    def with_turns(self, pair: str) -> str:
        """A pair's features, and after them the difference of its phis, rounded to whole turns."""
        each = np.eye(size := layers.PAIR.shape[1])
        matrix = np.column_stack([each, each[layers.OUTER_PHI] - each[layers.INNER_PHI]])
        steps, bias = (
            np.append(np.full(size, layers.INPUT_STEP), layers.TURN),
            np.append(np.zeros(size), layers.TURN / 2),
        )
        weights = self.narrow(matrix, 1, 2, True, "ROUND") if self.quantised else matrix
        value = self.node("Add", self.node("MatMul", pair, weights), bias)
        if self.quantised:
            return self.narrow(value, steps[None], layers.INPUT_BITS, True)
        turns = self.node("Mul", self.node("Floor", self.node("Div", value, layers.TURN)), layers.TURN)
        return self.node("Add", value, self.node("Mul", self.node("Sub", turns, value), steps == layers.TURN))


def _with_carried(network: Mlp) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Carried inputs are never negative, so they pass through the hidden layer as neurons with one weight."""
    scales = network.scales or [torch.ones(layer.out_features, 1) for layer in network.layers]
    plain = [(weights, bias, each) for (weights, bias), each in zip(network.tensors(), scales, strict=True)]
    if not network.carried:
        return plain
    (weights, bias, each), (last, last_bias, last_scales) = plain
    through = torch.eye(weights.shape[1])[network.carried]
    hidden = torch.cat([weights, through]), torch.cat([bias, torch.zeros(len(through))])
    return [
        (*hidden, torch.cat([each, torch.ones(len(through), 1)])),
        (torch.cat([last, torch.eye(len(through))], 1), last_bias, last_scales),
    ]


@torch.no_grad()
def export(network: Mlp, path: Path) -> None:
    writer, front, dense = _Writer(bool(network.scales)), network.front, _with_carried(network)
    if front is None:
        value = writer.narrow("x", *_ACTIVATION)
    else:
        value, matrix = writer.narrow("x", *_INPUT, "ROUND"), front
        if network.takes_pair:
            value, matrix = writer.with_turns(value), torch.column_stack([front, -front[:, layers.OUTER_PHI]])
        value = writer.dense(value, matrix, torch.zeros(len(front)), torch.ones(len(front), 1), _FRONT)
    for layer in dense:
        value = writer.dense(value, *layer, _LOGIT if network.gives_logit and layer is dense[-1] else _ACTIVATION)
    writer.save(path, (dense[0][0] if front is None else front).shape[1], len(layer[1]))
