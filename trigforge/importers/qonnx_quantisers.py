"""QONNX's quantisers, as data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qonnx.custom_op.general.intquant import resolve_rounding_mode

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.rounding import Rounding
from trigforge.importers.tensors import Floats

MAX_BITS = 64


@dataclass(frozen=True, eq=False)
class Quantiser:
    """Rounds `x / scale + zero` to a code in `format`, which then stands for `(code - zero) * scale`.

    A bipolar one has the codes 0 and 1, for -1 and +1, and gives 1 from zero up.
    """

    scale: Floats
    zero: Floats
    format: Format
    rounding: Rounding = Rounding.HALF_EVEN
    bipolar: bool = False

    def __post_init__(self) -> None:
        if not self.scale.all():
            raise RefusedError("its scale is zero")

    def codes(self, x: NDArray[Any]) -> NDArray[Any]:
        """Not yet saturated, and worked out in float32 just as qonnx does it."""
        with np.errstate(over="ignore"):
            scaled = x.astype(np.float32) / self.scale.astype(np.float32) + self.zero.astype(np.float32)
        codes = (scaled >= 0).astype(np.float32) if self.bipolar else resolve_rounding_mode(self.rounding.name)(scaled)
        return codes if self.format.width <= 24 else codes.astype(np.float64)

    def values(self, codes: NDArray[Any]) -> Floats:
        whole = codes.astype(np.float64)
        return ((2 * whole - 1 if self.bipolar else whole) - self.zero) * self.scale


def bit_width(values: Floats) -> int:
    bits = float(values.flat[0])
    if (values != bits).any() or not bits.is_integer() or not 1 <= bits <= MAX_BITS:
        raise RefusedError(f"its bit width must be one whole number from 1 to {MAX_BITS}, not {np.unique(values)}")
    return int(bits)


def rounding_mode(attributes: dict[str, Any], default: str) -> Rounding:
    name = attributes.get("rounding_mode", default).upper()
    name = "HALF_EVEN" if name == "ROUND" else name
    if name not in Rounding.__members__:
        raise RefusedError(f"its rounding mode {name!r} is not one of QONNX's")
    return Rounding[name]


def read_quantiser(op_type: str, constants: list[Floats], attributes: dict[str, Any]) -> Quantiser:
    """Of a Quant, IntQuant or BipolarQuant node, from the inputs after its first."""
    if op_type == "BipolarQuant":
        (scale,) = constants
        if (scale < 0).any():
            raise RefusedError("its scale is negative")
        return Quantiser(scale, np.zeros(()), Format(0, 1), bipolar=True)
    scale, zero, bits = constants
    signed, narrow = bool(attributes.get("signed", 1)), bool(attributes.get("narrow", 1))
    if signed and bit_width(bits) == 1:
        return Quantiser(scale, zero, Format(0, 1), bipolar=True)
    target = Format.of_bits(bit_width(bits), signed=signed, narrow=narrow)
    return Quantiser(scale, zero, target, rounding_mode(attributes, "ROUND"))
