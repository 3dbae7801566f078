"""The keys that `--set` and design files take."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from trigforge.devices import DeviceName
from trigforge.golden.errors import RefusedError

Clock = Annotated[float, Meta(ge=1, le=2000)]
Count = Annotated[int, Meta(ge=1, le=1 << 32)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Each kernel's settings extend these."""

    clock_mhz: Clock = 300.0
    device: DeviceName = "u280"
    #: The keys whose values are files.
    paths: ClassVar[tuple[str, ...]] = ()

    @property
    def running_mhz(self) -> float:
        """The clock at which the circuit runs, which the stated one may only limit."""
        return self.clock_mhz


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not one of `choices`."""
    names = sorted(choices)
    close = get_close_matches(word, names, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"The choices are: {', '.join(names)}."


def parse_settings[Chosen: Settings](kind: type[Chosen], values: Mapping[str, object], design: str) -> Chosen:
    """Values may be text, as they are on the command line."""
    values = {key: value.item() if isinstance(value, np.generic) else value for key, value in values.items()}
    for key, value in values.items():
        if key not in kind.__struct_fields__:
            raise RefusedError(f"{design} has no setting {key!r}. {suggest(key, kind.__struct_fields__)}")
        try:
            msgspec.convert({key: value}, kind, strict=False)
        except msgspec.ValidationError as error:
            raise RefusedError(f"{design} cannot take {key}={value}: {str(error).partition(' - at ')[0]}.") from error
    return msgspec.convert(values, kind, strict=False)
