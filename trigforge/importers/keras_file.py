"""Finds the architecture and the weights of a saved Keras model. Only JSON and arrays are read, and nothing is run."""

import json
import re
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.importers.hdf5_file import Item, read_hdf5
from trigforge.importers.keras_config import Architecture, KerasLayer, read_architecture
from trigforge.importers.keras_layers import to_onnx
from trigforge.importers.onnx_file import MAX_FILE_BYTES, refusing
from trigforge.importers.tensors import Floats
from trigforge.limited_files import check_bytes, file_bytes, open_archive

#: What follows the stem of a JSON file in the name of its weights, in the order in which they are tried.
WEIGHTS_ENDINGS = ("_weights.h5", ".weights.h5", ".h5", "_weights.hdf5", ".hdf5")
#: JSON takes tens of times its own size once it is parsed.
MAX_JSON_BYTES = 16 << 20


def open_keras(path: Path) -> onnx.ModelProto:
    with refusing(f"{path} is not a whole, valid Keras model"):
        data = file_bytes(path, MAX_FILE_BYTES)
        if path.suffix.lower() == ".json":
            architecture = _architecture(data, path)
            beside = _beside(path, "weights", [path.stem + ending for ending in WEIGHTS_ENDINGS])
            with refusing(f"{beside} is not a whole, valid file of weights"):
                store = _Store(file_bytes(beside, MAX_FILE_BYTES), beside)
        elif data.startswith(b"PK"):  # Before Keras 2.12, a .keras file was HDF5.
            with open_archive(path, MAX_FILE_BYTES) as archive:
                text, data = (_member(archive, name, path) for name in ("config.json", "model.weights.h5"))
            architecture, store = _architecture(text, path), _Store(data, path)
        else:
            store = _Store(data, path)
            config, described = store.items[""].attributes.get("model_config"), path
            if config is None:
                stems = [path.name.removesuffix(ending) for ending in WEIGHTS_ENDINGS if path.name.endswith(ending)]
                described = _beside(path, "architecture", [f"{stem}.json" for stem in stems or [path.stem]])
            text = file_bytes(described, MAX_JSON_BYTES) if config is None else str(config).encode()
            architecture = _architecture(text, described)
        return to_onnx(architecture, store.weights(architecture), str(store.path))


def _architecture(text: bytes, path: Path) -> Architecture:
    check_bytes(f"The architecture in {path}", len(text), MAX_JSON_BYTES)
    with refusing(f"{path} is not a whole, valid Keras model"):
        try:
            return read_architecture(json.loads(text), str(path))
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None


def _beside(path: Path, what: str, names: list[str]) -> Path:
    for name in names:
        if path.with_name(name).is_file():
            return path.with_name(name)
    raise RefusedError(f"{path} holds no {what}, and beside it there is no {' or '.join(names)}.")


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> bytes:
    if name not in archive.namelist():
        raise RefusedError(f"{path} is not a whole Keras archive: it has no {name}.")
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size)


def _is_of(weight: str, layer: KerasLayer) -> bool:
    """Whether a path such as `model_weights/outer/inner/kernel` is of a nested layer."""
    scopes = weight.removeprefix("model_weights/").split("/")[1:-1]
    # Keras 2 leaves the name of an adapted Normalization out of its weights'.
    return layer.path[-1][1] in scopes if scopes else layer.kind == "Normalization"


class _Store:
    """The groups and arrays of an HDF5 file, as Keras lays them out."""

    def __init__(self, data: bytes, path: Path) -> None:
        self.items, self.path, self.taken = read_hdf5(data, MAX_FILE_BYTES), path, 0

    def weights(self, architecture: Architecture) -> dict[str, list[Floats]]:
        """The arrays of each layer that has any."""
        weighted = [layer for layer in architecture.layers if layer.has_weights]
        root = "model_weights/" if "model_weights" in self.items else ""
        if "layer_names" not in self._item(root.rstrip("/")).attributes:
            return self._by_kind(architecture)
        # Keras itself matches these by their order, since a model that is built again gets other names.
        groups = [f"{root}{name}" for name in self._names(root.rstrip("/"), "layer_names")]
        paths = [[f"{group}/{name}" for name in self._names(group, "weight_names")] for group in groups]
        saved, outermost = [*filter(None, paths)], dict[tuple[str, str], list[KerasLayer]]()
        for layer in weighted:
            outermost.setdefault(layer.path[0], []).append(layer)
        if len(saved) != len(outermost):
            raise RefusedError(f"{self.path} has weights for {len(saved)} layers, and the model has {len(outermost)}.")
        # A nested model has all its layers' weights in one group, the trainable ones first, and so those go by name.
        return {
            layer.name: [self._array(name) for name in names if not layer.path[1:] or _is_of(name, layer)]
            for layers, names in zip(outermost.values(), saved, strict=True)
            for layer in layers
        }

    def _by_kind(self, architecture: Architecture) -> dict[str, list[Floats]]:
        """The newer layout names each layer by its kind and by how many of that kind come before it in its model."""
        root = "layers" if any(name.startswith("layers/") for name in self.items) else "_layer_checkpoint_dependencies"
        found, seen = {}, defaultdict[str, dict[str, int]](dict)
        for layer in architecture.layers:
            group = ""
            for saved_kind, name in layer.path:
                group += f"{root}/" + re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", saved_kind).lower()
                number = seen[group].setdefault(name, len(seen[group]))
                group += f"_{number}/" if number else "/"
            if layer.has_weights:
                pattern = re.compile(rf"{group}(cell/|layer/)?vars/\d+")
                found[layer.name] = [*map(self._array, sorted(filter(pattern.fullmatch, self.items)))]
        return found

    def _item(self, name: str) -> Item:
        if name not in self.items:
            raise RefusedError(f"{self.path} does not itself hold {name!r}, and links are not followed.")
        return self.items[name]

    def _names(self, group: str, key: str) -> list[str]:
        names = self._item(group).attributes.get(key)
        if not isinstance(names, list):
            raise RefusedError(f"The group {group!r:.80} of {self.path} must have a list of names as its {key}.")
        return names

    def _array(self, name: str) -> Floats:
        item = self._item(name)
        if item.objection:
            raise RefusedError(f"{name!r} in {self.path} {item.objection}.")
        # A list of names can ask for one array any number of times.
        self.taken += len(item.data) // np.dtype(item.dtype).itemsize * 8
        check_bytes(f"What {self.path} gives as float64 weights", self.taken, MAX_FILE_BYTES)
        return np.frombuffer(item.data, item.dtype).reshape(item.shape).astype(np.float64)
