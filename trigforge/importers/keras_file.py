"""Finds the architecture and the weights of a saved Keras model. Only JSON and arrays are read, and nothing is run."""

import io
import json
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.importers.keras_config import Architecture, read_architecture
from trigforge.importers.keras_layers import WEIGHTED, to_onnx
from trigforge.importers.onnx_file import MAX_FILE_BYTES, file_bytes, refusing
from trigforge.importers.tensors import Floats

#: What follows the stem of a JSON file in the name of its weights, in the order in which they are tried.
WEIGHTS_ENDINGS = ("_weights.h5", ".weights.h5", ".h5", "_weights.hdf5", ".hdf5")


def open_keras(path: Path) -> onnx.ModelProto:
    with refusing(f"{path} is not a whole, valid Keras model"):
        data = file_bytes(path)
        if path.suffix.lower() == ".json":
            architecture = read_architecture(json.loads(data), str(path))
            beside = _beside(path, "weights", [path.stem + ending for ending in WEIGHTS_ENDINGS])
            with refusing(f"{beside} is not a whole, valid file of weights"):
                store = _Store(file_bytes(beside), beside)
        elif data.startswith(b"PK"):  # Before Keras 2.12, a .keras file was HDF5.
            archive = zipfile.ZipFile(io.BytesIO(data))
            architecture = read_architecture(json.loads(_member(archive, "config.json", path)), str(path))
            store = _Store(_member(archive, "model.weights.h5", path), path)
        else:
            store = _Store(data, path)
            text, described = store.file.attrs.get("model_config"), path
            if text is None:
                stems = [path.name.removesuffix(ending) for ending in WEIGHTS_ENDINGS if path.name.endswith(ending)]
                described = _beside(path, "architecture", [f"{stem}.json" for stem in stems or [path.stem]])
            with refusing(f"{described} is not a whole, valid Keras model"):
                architecture = read_architecture(json.loads(text or file_bytes(described)), str(described))
        return to_onnx(architecture, store.weights(architecture), str(store.path))


def _beside(path: Path, what: str, names: list[str]) -> Path:
    for name in names:
        if path.with_name(name).is_file():
            return path.with_name(name)
    raise RefusedError(f"{path} holds no {what}, and beside it there is no {' or '.join(names)}.")


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> bytes:
    if name not in archive.namelist():
        raise RefusedError(f"{path} is not a whole Keras archive: it has no {name}.")
    if archive.getinfo(name).file_size > MAX_FILE_BYTES:
        raise RefusedError(f"{name} in {path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return archive.read(name)


class _Store:
    """The groups and arrays of an HDF5 file. Visiting them follows no link, to another file or within this one."""

    def __init__(self, data: bytes, path: Path) -> None:
        self.file, self.path, self.room = h5py.File(io.BytesIO(data)), path, MAX_FILE_BYTES
        self.items: dict[str, Any] = {}
        # On Windows, Keras joined some names with backslashes.
        self.file.visititems(lambda name, item: self.items.update({name.replace("\\", "/"): item}))

    def weights(self, architecture: Architecture) -> dict[str, list[Floats]]:
        """The arrays of each layer that has any."""
        weighted = [layer.name for layer in architecture.layers if layer.kind in WEIGHTED]
        root = "model_weights/" if "model_weights" in self.items else ""
        listing = self.items.get("model_weights", self.file).attrs.get("layer_names")
        if listing is None:
            return self._by_kind(architecture)
        # Keras itself matches these by their order, since a model that is built again gets other names.
        groups = [f"{root}{name}" for name in _names(listing)]
        paths = [[f"{group}/{name}" for name in _names(self._item(group).attrs["weight_names"])] for group in groups]
        found = [[*map(self._array, names)] for names in paths if names]
        if len(found) != len(weighted):
            raise RefusedError(f"{self.path} has weights for {len(found)} layers, and the model has {len(weighted)}.")
        return dict(zip(weighted, found, strict=True))

    def _by_kind(self, architecture: Architecture) -> dict[str, list[Floats]]:
        """The newer layout names each layer by its kind and by how many of that kind come before it."""
        root = "layers" if any(name.startswith("layers/") for name in self.items) else "_layer_checkpoint_dependencies"
        found, seen = {}, Counter[str]()
        for layer in architecture.layers:
            kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", layer.saved_kind).lower()
            group = f"{root}/{kind}_{seen[kind]}" if seen[kind] else f"{root}/{kind}"
            seen[kind] += 1
            if layer.kind in WEIGHTED:
                pattern = re.compile(rf"{group}(/cell|/layer)?/vars/\d+")
                found[layer.name] = [*map(self._array, sorted(filter(pattern.fullmatch, self.items)))]
        return found

    def _item(self, name: str) -> Any:
        if name not in self.items:
            raise RefusedError(f"{self.path} does not itself hold {name!r}, and links are not followed.")
        return self.items[name]

    def _array(self, name: str) -> Floats:
        array = self._item(name)
        if array.external or array.is_virtual or array.dtype.kind != "f":
            raise RefusedError(f"{name!r} in {self.path} must be an array of floats that is stored in that file.")
        self.room -= array.size * 8
        if self.room < 0:
            raise RefusedError(f"The weights in {self.path} are larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return np.asarray(array, np.float64)


def _names(attribute: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else name for name in attribute]
