"""What the host does on either side of a network's circuit: real values to integers, and back."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.kernel import Arrays

Reals = NDArray[np.floating[Any]]


def input_rows(inputs: Arrays, shape: tuple[int, ...]) -> NDArray[Any]:
    """`x` with one flat row for each inference. A row may come in the model's `shape`, or flat."""

    def squeezed(sizes: tuple[int, ...]) -> list[int]:
        return [size for size in sizes if size != 1]

    x = numbers(inputs, "x")
    accepted = (squeezed(shape), squeezed((prod(shape),)))
    if not x.size:
        raise RefusedError(f"x has the shape {x.shape}, so there is nothing to check.")
    if squeezed(x.shape[1:]) in accepted or squeezed(x.shape) in accepted:
        return x.reshape(-1, prod(shape))
    raise RefusedError(f"x has the shape {x.shape}, and this design takes (N, {', '.join(map(str, shape))}).")


def saturated(whole: Reals, codes: Format) -> tuple[Ints, int]:
    """Whole numbers as integers of `codes`, and how many lay outside it."""
    fitted = whole.clip(codes.lo, codes.hi)
    return fitted.astype(codes.dtype), int(np.count_nonzero(fitted != whole))


def ended(y: NDArray[np.float64], ending: str | None) -> NDArray[np.float64]:
    """Flat rows after the operator with which a model ends, if the host does it."""
    if ending is None:
        return y
    if ending == "Sigmoid":
        return np.exp(-np.logaddexp(0, -y))
    logs = y - np.logaddexp.reduce(y, axis=1, keepdims=True)
    return np.exp(logs) if ending == "Softmax" else logs


@dataclass(frozen=True, eq=False)
class Host:
    """For a network whose integers stand for themselves. Rows are flat on both sides of each method."""

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    format: Format

    @property
    def steps(self) -> list[str]:
        """What is done here, in order, for the report."""
        return [f"Before: round x to integers from {self.format.lo} to {self.format.hi}"]

    @property
    def constants(self) -> dict[str, NDArray[Any]]:
        """The numbers behind `steps`, with an entry for each element of the circuit's input or of the result."""
        return {}

    def encode(self, x: NDArray[Any]) -> tuple[Ints, int]:
        """The circuit's input, and how many values lay outside its format."""
        return saturated(np.rint(x.astype(np.float64)), self.format)

    def example(self, codes: Ints) -> NDArray[Any]:
        """Real inputs that stand for `codes`."""
        return codes

    def decode(self, codes: Ints) -> NDArray[np.float64]:
        return codes.astype(np.float64)
