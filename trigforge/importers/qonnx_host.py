"""The ends of an imported model that are left to the host."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.importers.endings import Ending
from trigforge.importers.formulas import Formula
from trigforge.importers.qonnx_quantisers import Quantiser
from trigforge.importers.tensors import Floats, FloatTensor
from trigforge.nn.host import Host, saturated


@dataclass(frozen=True, eq=False)
class Entry:
    """How real inputs become the circuit's integers. The quantiser's arrays are flat."""

    scaling: FloatTensor
    quantiser: Quantiser
    #: Where the quantiser comes from: a node, the input's declared type, or the range of some inputs.
    origin: str
    #: Whether the model has no such quantiser itself, and so must be given inputs that are already on its grid.
    snaps: bool = False
    #: Whether a value between two codes is outside the format, as it is for a declared integer type.
    strict: bool = False


@dataclass(frozen=True, eq=False)
class ModelHost(Host):
    entry: Entry
    scaling: FloatTensor
    #: The operators that end the model, if the host does them, and their function.
    ending: str | None
    function: Formula | Ending | None = None

    @property
    def ranged(self) -> bool:
        """Whether the input format had to be chosen from the range of the inputs."""
        return self.entry.snaps and not self.entry.strict

    @property
    def steps(self) -> list[str]:
        quantiser = self.entry.quantiser
        step, zero = _amount(quantiser.scale, "x_step"), _amount(quantiser.zero, "x_zero_point")
        grid = f"{self.format} with step {step}, zero point {zero} and rounding {quantiser.rounding.value}"
        before = [
            *_scaling("x", self.entry.scaling),
            f"quantise to {'1 from zero up and 0 below' if quantiser.bipolar else grid} ({self.entry.origin})",
        ]
        after = [*_scaling("y", self.scaling), *filter(None, [self.ending])]
        return [f"Before: {step}" for step in before] + [f"After: {step}" for step in after]

    @property
    def constants(self) -> dict[str, NDArray[Any]]:
        grid = {"x_step": self.entry.quantiser.scale, "x_zero_point": self.entry.quantiser.zero}
        return _constants("x", self.entry.scaling) | grid | _constants("y", self.scaling)

    def encode(self, x: NDArray[Any]) -> tuple[Ints, int]:
        scaled = self.entry.scaling(as_float32(x))
        codes, outside = saturated(self.entry.quantiser.codes(scaled), self.format)
        if self.entry.strict:
            outside = int(np.count_nonzero(self.entry.quantiser.values(codes) != scaled))
        return codes, outside

    def example(self, codes: Ints) -> Floats:
        return self.entry.scaling.inverse(self.entry.quantiser.values(codes))

    def decode(self, codes: Ints) -> Floats:
        y = self.scaling(codes)
        return self.function(y) if self.function else y


def as_float32(x: NDArray[Any]) -> NDArray[np.float32]:
    """Inputs as the model takes them. One that is too large for that type saturates like any other."""
    most = np.finfo(np.float32).max
    return x if x.dtype == np.float32 else x.astype(np.float64).clip(-most, most).astype(np.float32)


def _constants(name: str, tensor: FloatTensor) -> dict[str, NDArray[Any]]:
    ends = {"low": tensor.low, "high": tensor.high} if tensor.clips else {}
    arrays = {"order": tensor.index, "gain": tensor.gain, "offset": tensor.offset} | ends
    return {f"{name}_{key}": array for key, array in arrays.items()}


def _amount(values: Floats, name: str) -> str:
    """The number, or the constant's name if it has several."""
    return f"{values.flat[0]:.9g}" if (values == values.flat[0]).all() else name


def _scaling(name: str, tensor: FloatTensor) -> list[str]:
    steps = {
        f"reorder {name} by {name}_order": (np.diff(tensor.index) != 1).any(),
        f"multiply {name} by {_amount(tensor.gain, f'{name}_gain')}": (tensor.gain != 1).any(),
        f"add {_amount(tensor.offset, f'{name}_offset')} to {name}": tensor.offset.any(),
        f"clip {name} between {name}_low and {name}_high": tensor.clips,
    }
    return [step for step, needed in steps.items() if needed]
