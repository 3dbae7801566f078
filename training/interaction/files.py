"""Writes an MLP, with a ReLU between its layers, as float ONNX or as QONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numpy.typing import NDArray

from training.onnx_writer import Writer


class Grid(NamedTuple):
    step: float
    bits: int
    signed: bool = True


def write_mlp(path: Path, layers: Sequence[tuple[NDArray, NDArray]], grids: Sequence[Grid] = ()) -> Path:
    """Each layer has a row of weights for each output, and biases. `grids` are of the input and of each layer."""
    writer = Writer()

    def on_grid(value: str, number: int) -> str:
        return writer.quant(value, *grids[number], "ROUND") if grids else value

    value = on_grid("x", 0)
    for number, (weights, bias) in enumerate(layers, 1):
        value = writer.node("Gemm", value, weights, bias, transB=1)
        value = on_grid(writer.node("Relu", value) if number < len(layers) else value, number)
    return writer.save(path, layers[0][0].shape[1], len(layers[-1][1]))
