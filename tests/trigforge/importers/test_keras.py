"""Keras files, against the outputs that Keras gave when keras_fixtures.py saved them."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.trigforge.importers.models import kinds, predict, rows, states
from trigforge import RefusedError
from trigforge.importers import keras_file
from trigforge.importers.real_models import open_model, read_real


def unpack(version, folder):
    with zipfile.ZipFile(Path(__file__).with_name(f"keras{version}.zip")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(params=[2, 3])
def saved(request, tmp_path):
    return unpack(request.param, tmp_path)


def read(path, length=None):
    return read_real(open_model(path), path.name, length)


def assert_agrees(path, stem, length=None):
    with np.load(path.with_name(f"{stem}.npz")) as arrays:
        assert np.ptp(arrays["y"], axis=0).max() > 0.01
        np.testing.assert_allclose(predict(read(path, length), arrays["x"]), arrays["y"].reshape(4, -1), atol=1e-5)


@pytest.mark.parametrize("stem", ["branches", "cells", "images", "pooled", "nested"])
@pytest.mark.parametrize("ending", [".keras", ".h5", "-apart.json", "-apart?weights.h5"])
def test_each_kind_of_file_agrees_with_keras(saved, stem, ending):
    (path,) = saved.glob(stem + ending)
    assert_agrees(path, stem)


def test_a_layers_output_keeps_its_name(saved):
    model = read(saved / "branches.keras")
    (layer,) = (layer for layer in model.network.layers if layer.name == model.tensors["tag"])
    assert (layer.origin, layer.curve) == ("Conv 'tag'", "softsign")


def edited(folder, stem, change):
    """The JSON file, after `change` has had the last layer of each kind."""
    path = folder / f"{stem}-apart.json"
    model = json.loads(path.read_text())
    change({layer["class_name"]: layer for layer in model["config"]["layers"]})
    path.write_text(json.dumps(model))
    return path


def test_any_length(saved):
    def change(layers):
        options = layers["InputLayer"]["config"]
        options.get("batch_shape", options.get("batch_input_shape"))[1] = None

    assert_agrees(edited(saved, "cells", change), "cells", 7)


def test_the_older_sequential_form_has_no_input_layer(tmp_path):
    path = unpack(2, tmp_path) / "cells-apart.json"
    first, *layers = json.loads(path.read_text())["config"]["layers"]
    layers[0]["config"]["batch_input_shape"] = first["config"]["batch_input_shape"]
    path.write_text(json.dumps({"class_name": "Sequential", "config": layers}), encoding="utf-16")
    assert_agrees(path, "cells")


def test_one_message_names_every_layer_and_option_that_is_not_read(saved):
    def change(layers):
        layers["Activation"]["class_name"] = "Lambda"
        layers["Conv1D"]["config"].update(data_format="channels_first", activation="sparsemax")
        layers["LSTM"]["config"].update(go_backwards=True)
        layers["GRU"]["config"].update(novelty=1)
        layers["SimpleRNN"].update(module="mine")

    with pytest.raises(RefusedError) as refusal:
        open_model(edited(saved, "cells", change))
    for words in ("Lambda", "'channels_first' and activation='sparsemax'", "go_backwards=True", "novelty=1", "'mine'"):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda layers: layers["ReLU"]["config"].update(negative_slope="0.1"), "negative_slope='0.1'"),
        (lambda layers: layers["Dense"]["config"].update(dtype="int8_from_float32"), "dtype="),
        (lambda layers: layers["Dense"]["config"].update(units=4), "takes weights of any x 4, and the file has 8 x 3"),
        (lambda layers: layers["Dense"]["config"].update(units="3"), "with units='3'"),
        (lambda layers: layers["Dense"]["config"].update(use_bias=False), "more weights"),
        (lambda layers: layers["Dense"]["config"].pop("units"), "'units' is missing"),
        (lambda layers: layers["Conv1D"]["config"].update(padding="full"), "not 'full'"),
        (lambda layers: layers["Softmax"]["config"].update(axis=0), "not the batch"),
        (lambda layers: layers["GRU"]["inbound_nodes"].extend(layers["ReLU"]["inbound_nodes"]), "called twice"),
        (lambda layers: layers["GRU"].update(inbound_nodes=layers["Add"]["inbound_nodes"]), "with a state"),
        (lambda layers: layers["Dropout"].update(inbound_nodes=[[["x", 0, 0, {"training": True}]]]), "training=True"),
        (lambda layers: layers["TimeDistributed"]["config"]["layer"].update(class_name="GRU"), "around GRU"),
    ],
)
def test_what_is_not_read_is_refused(saved, change, words):
    with pytest.raises(RefusedError, match=words):
        read(edited(saved, "branches", change))


def test_files_that_are_not_whole(saved):
    (weights,) = saved.glob("cells-apart?weights.h5")
    (other,) = saved.glob("branches-apart?weights.h5")
    other.replace(weights)
    (saved / "alone.h5").write_bytes(weights.read_bytes())
    (saved / "list.json").write_text("[1, 2]")
    zipfile.ZipFile(saved / "empty.keras", "w").close()
    for name in ("cells.keras", "cells.h5", "branches-apart.json"):
        (saved / f"cut-{name}").write_bytes((saved / name).read_bytes()[:900])
    for name, words in {
        "cells-apart.json": "weights",
        "branches-apart.json": "there is no branches-apart_weights.h5 or",
        "alone.h5": "there is no alone.json",
        "list.json": "does not describe",
        "empty.keras": "has no config.json",
        **{path.name: "not a whole" for path in saved.glob("cut-*")},
    }.items():
        with pytest.raises(RefusedError, match=words):
            open_model(saved / name)


@pytest.mark.parametrize("how", ["link", "storage"])
def test_weights_in_another_file_are_not_followed(saved, how):
    with h5py.File(saved / "branches.h5", "r+") as file, h5py.File(saved / "other.h5", "w") as other:
        group = file["model_weights/tag"]
        name = group.attrs["weight_names"][0]
        other["kernel"] = kernel = group[name][()]
        del group[name]
        if how == "link":
            group[name] = h5py.ExternalLink(other.filename, "kernel")
        else:
            group.create_dataset(name, data=kernel, external=str(saved / "kernel.bin"))
    with pytest.raises(RefusedError, match="not followed" if how == "link" else "stored in that file"):
        open_model(saved / "branches.h5")


@pytest.mark.parametrize("name", ["cells.keras", "cells.h5"])
def test_the_limit_holds_for_what_is_unpacked(saved, name, monkeypatch):
    monkeypatch.setattr(keras_file, "MAX_FILE_BYTES", 500)
    with pytest.raises(RefusedError, match="larger than the limit"):
        open_model(saved / name)


@pytest.mark.parametrize(("name", "last"), [("KERAS_3layer", (5, 32)), ("KERAS_conv1d_small", (5, 5))])
def test_other_peoples_models(name, last, outside_data):
    models = [read(outside_data / f"keras/{name}{ending}") for ending in (".json", "_weights.h5")]
    x = rows(3, *models[0].input_shape)
    assert predict(models[0], x).tolist() == predict(models[1], x).tolist()
    assert (models[0].network.layers[-1].op.weights.shape, str(models[0].ending)) == (last, "Softmax")


def test_a_published_lstm(outside_data):
    model = read(outside_data / "keras/5tagLSTM6FeatFINAL.h5")
    assert [(state.vector.length, state.vector.size) for state in states(model.network)] == [(20, 20)] * 2
    assert (model.input_shape, model.output_shape, kinds(model.network)[-2:]) == ((20, 6), (5,), ["window", "dense"])
