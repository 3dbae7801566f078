"""A graph of integer layers as a JSON file, which is how a fuzzer's random network is kept with its failure."""

import json
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.steps import FullTable, Scale, Table, Thresholds
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.kernel import Arrays
from trigforge.limited_files import file_bytes
from trigforge.nn.host import Host
from trigforge.nn.kernel import NetworkKernel, NetworkSettings, planned
from trigforge.testbenches.nn.bench import row_size

SUFFIX = ".layers"
FORMAT, MAX_BYTES = 1, 1 << 24
_KINDS = (Network, Layer, Vector, Format, Dense, Sum, Product, Concat, Window, Previous, Scale, Thresholds, Table)
_MORE_KINDS = (Axis, Window2D, Reduce, FullTable, Rounding, Overflow)
_MAKERS: dict[str, Any] = {kind.__name__: kind for kind in (*_KINDS, *_MORE_KINDS)} | {
    "integers": lambda values: exact(values),
    "flags": lambda values: np.array(values, bool),
}


def layers_text(network: Network) -> str:
    def plain(value: Any) -> Any:
        if is_dataclass(value):
            return {"kind": type(value).__name__, **{each.name: getattr(value, each.name) for each in fields(value)}}
        if isinstance(value, Enum):
            return {"kind": type(value).__name__, "value": value.value}
        return {"kind": "flags" if value.dtype == bool else "integers", "values": value.tolist()}

    return json.dumps({"format": FORMAT, "network": network}, default=plain)


def read_layers(path: Path) -> Network:
    def made(stored: dict[str, Any]) -> Any:
        if "kind" not in stored:
            return stored
        maker = _MAKERS[stored.pop("kind")]
        return maker(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})

    data = file_bytes(path, MAX_BYTES)
    try:
        stored = json.loads(data.decode("utf-8-sig"), object_hook=made)
        if stored["format"] != FORMAT or not isinstance(stored["network"], Network):
            raise ValueError(f"it is not a network in format {FORMAT}")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise RefusedError(f"Cannot read the layers in {path}: {error!r}.") from error
    return stored["network"]


class LayerSettings(NetworkSettings, frozen=True, kw_only=True):
    #: The PE and SIMD of layers, by name.
    fixed: dict[str, tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(ge=1)]]] = {}  # noqa: RUF012


class LayerGraph(NetworkKernel):
    settings_type = LayerSettings

    def __init__(self, settings: LayerSettings, inputs: Arrays | None, path: Path) -> None:
        network = read_layers(path)
        self.plan = planned(network, settings, settings.fixed)
        self.host = Host((row_size(network.input),), (row_size(network.vectors[network.output]),), network.input.format)
