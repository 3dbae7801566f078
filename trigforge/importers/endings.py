"""A last Softmax, which both importers leave to the host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from trigforge.importers.onnx_rewrites import attributes_of
from trigforge.importers.tensors import Floats

ENDINGS = ("Softmax", "LogSoftmax")
NOT_LAST = "it is left to the host, so it must be the last node"


@dataclass(frozen=True)
class Ending:
    """A function of flat rows, each of which it takes as `shape`. It works along the middle axis of that."""

    kind: str
    shape: tuple[int, int, int]

    def __call__(self, y: Floats) -> Floats:
        groups = y.reshape(len(y), *self.shape)
        logs = (groups - np.logaddexp.reduce(groups, axis=2, keepdims=True)).reshape(y.shape)
        return np.exp(logs) if self.kind == "Softmax" else logs

    def __str__(self) -> str:
        if self.shape[0] == self.shape[2] == 1:
            return self.kind
        return f"{self.kind} along the middle axis of y as {' x '.join(map(str, self.shape))}"


def read_ending(node: onnx.NodeProto, shape: Sequence[int], opset: int) -> Ending:
    """`shape` is that of its operand for one inference."""
    axis = attributes_of(node).get("axis", -1 if opset >= 13 else 1)
    if not -len(shape) <= axis < len(shape) or (axis % len(shape) == 0 and shape[0] == 1):
        raise ValueError(f"its axis {axis} must be one of its operand's {len(shape)}, and not the batch")
    # Before operator set 13 it flattens everything from its axis on.
    start = axis % len(shape)
    end = start + 1 if opset >= 13 else len(shape)
    return Ending(node.op_type, (math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:])))
