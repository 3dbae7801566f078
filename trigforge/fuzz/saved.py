"""A failure as a small JSON file, which `trigforge sim` replays."""

import os
from math import isfinite, prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from trigforge.fuzz.trials import Item, Trial
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Arrays
from trigforge.limited_files import file_bytes

SUFFIX = ".failure.json"
MAX_BYTES = 1 << 26

_Share = Annotated[float, Meta(ge=0, le=0.99)]


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    type: Annotated[str, Meta(pattern=r"^(bool|object|u?int(8|16|32|64)|float(16|32|64))$")]
    shape: list[Annotated[int, Meta(ge=0, le=MAX_BYTES)]]
    #: JSON has no number for the last three.
    values: list[bool | int | float | Literal["inf", "-inf", "nan"]]

    def __post_init__(self) -> None:
        if prod(self.shape) != len(self.values):
            raise ValueError(f"an array of shape {self.shape} has {len(self.values)} values")

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        values = [
            str(each) if isinstance(each, float) and not isfinite(each) else each for each in array.ravel().tolist()
        ]
        return cls(array.dtype.name, list(array.shape), values)  # type: ignore[arg-type]

    def array(self) -> NDArray[Any]:
        values = [float(each) if isinstance(each, str) else each for each in self.values]
        try:
            with np.errstate(over="raise"):
                return np.array(values, self.type).reshape(self.shape)
        except (ArithmeticError, ValueError) as error:
            raise RefusedError(f"An array of the saved failure does not fit its type or shape: {error}.") from None


class _Item(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    inputs: dict[str, _Array] | None
    joined: bool = False
    pause: Annotated[int, Meta(ge=0, le=1 << 20)] = 0
    cut: Annotated[float, Meta(ge=0, le=1)] | None = None
    registers: bool = False


class SavedFailure(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Paths start from the file's own folder."""

    format: Literal[1] = 1
    message: str
    #: A catalogue name, a model file or a design file, with the input that calibrated it and any other Verilog.
    design: str
    set: dict[str, Any] = {}
    input: str | None = None
    rtl: str | None = None
    gaps: _Share = 0.0
    stall: _Share = 0.0
    seed: Annotated[int, Meta(ge=0)] = 0
    #: None at all, if the design failed before it could be given any.
    items: list[_Item] = []

    @property
    def trial(self) -> Trial | None:
        items = (Item(_arrays(item.inputs), item.joined, item.pause, item.cut, item.registers) for item in self.items)
        return Trial(tuple(items), self.gaps, self.stall, self.seed) if self.items else None

    def with_trial(self, trial: Trial) -> Self:
        items = [_Item(_stored(item.inputs), item.joined, item.pause, item.cut, item.registers) for item in trial.items]
        return msgspec.structs.replace(self, items=items, gaps=trial.gaps, stall=trial.stall, seed=trial.seed)


def _stored(inputs: Arrays | None) -> dict[str, _Array] | None:
    return None if inputs is None else {name: _Array.of(array) for name, array in inputs.items()}


def _arrays(stored: dict[str, _Array] | None) -> Arrays | None:
    return None if stored is None else {name: each.array() for name, each in stored.items()}


def read_failure(path: Path) -> SavedFailure:
    data = file_bytes(path, MAX_BYTES)
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=SavedFailure)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"Cannot read the saved failure {path}: {error}.") from error


def relative(path: str | os.PathLike[str], folder: Path) -> str:
    return os.path.relpath(Path(path).resolve(), folder.resolve())
