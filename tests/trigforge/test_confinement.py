"""No reader unpickles, and no model makes one read outside its own folder."""

import pickle
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import trigforge
from tests.damage.originals import normal, saved
from tests.onnx_models import Graph
from tests.trigforge.importers.models import Model
from tests.trigforge.importers.test_keras import unpack
from trigforge import RefusedError
from trigforge.importers.real_models import open_model


class Marker:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("form", ["pickle", "npy", "npz", "keras"])
def test_nothing_is_unpickled(form, tmp_path):
    marker = Marker(tmp_path / "unpickled")
    pickle.loads(pickle.dumps(marker))
    marker.path.unlink()  # This raises if the marker does not work.
    array = np.array([marker], object)
    data = {
        "pickle": pickle.dumps(marker),
        "npy": saved(np.save, array),
        "npz": saved(np.savez, x=array),
        "keras": saved(np.savez, **{"config.json": array, "model.weights.h5": array}),
    }[form]
    for suffix in (".npy", ".npz", ".csv", ".pkl", ".onnx", ".h5", ".keras", ".json", ".toml", ".pt"):
        (path := tmp_path / f"file{suffix}").write_bytes(data)
        for arguments in ([path], ["mlp", path]):
            with pytest.raises(RefusedError):
                trigforge.load(*arguments)
    assert not marker.path.exists()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The model's. The working folder is the one above, where a library that is given no folder would look."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model" / "parts").mkdir(parents=True)
    return tmp_path / "model"


BIAS = np.array([0.5, -1.25, 2.0], np.float32)


def stored_in(location, **more):
    tensor = numpy_helper.from_array(BIAS, "bias")
    onnx.external_data_helper.set_external_data(tensor, location, **more)
    tensor.ClearField("raw_data")
    return tensor


def model_with(tensor, place, quantised, folder):
    """A model that adds `tensor`, or holds it where only a library would look."""
    graph = Graph(2).quant(0.25, 4).dense(2, 3) if quantised else Model(2).linear(2, 3)
    model = onnx.load(graph.op("Add", "bias").save(folder / "model.onnx"))
    constant = helper.make_node("Constant", [], ["bias"], value=tensor)
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.arange(3), "places"), [3])
    inner = helper.make_graph([], "inner", [], [], [tensor])
    first = model.graph.node[0]
    {
        "initialiser": lambda: model.graph.initializer.append(tensor),
        "attribute": lambda: model.graph.node.insert(0, constant),
        "list of tensors": lambda: first.attribute.append(helper.make_attribute("extra", [tensor])),
        "subgraph": lambda: first.attribute.append(helper.make_attribute("extra", inner)),
        "subgraph of no type": lambda: first.attribute.add(name="extra", g=inner),
        "function": lambda: model.functions.add(name="f", node=[constant]),
        "default of a function": lambda: model.functions.add(name="f", attribute_proto=constant.attribute),
        "training": lambda: model.training_info.add(initialization=inner),
        "sparse initialiser": lambda: model.graph.sparse_initializer.append(sparse),
        "sparse attribute": lambda: first.attribute.append(helper.make_attribute("extra", sparse)),
    }[place]()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize("place", ["initialiser", "attribute"])
@pytest.mark.parametrize("location", ["parts/bias.bin", "link.bin"])
def test_external_data_in_the_folder_is_read(location, place, quantised, folder):
    x = {"x": normal(6, 2)}
    wanted = trigforge.load(model_with(numpy_helper.from_array(BIAS, "bias"), place, quantised, folder), x).predict(x)
    (folder / "parts/bias.bin").write_bytes(bytes(5) + BIAS.tobytes() + bytes(3))
    (folder / "link.bin").symlink_to("parts/bias.bin")
    # A library that went for the file itself would find this one.
    (folder.parent / "link.bin").write_bytes(bytes(20))
    path = model_with(stored_in(location, offset=5, length=12), place, quantised, folder)
    assert np.array_equal(trigforge.load(path.relative_to(folder.parent), x).predict(x)["y"], wanted["y"])
    assert location.encode() not in open_model(path).SerializeToString()


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize(
    "location", ["../bias.bin", "parts/../../bias.bin", "{}/bias.bin", "link.bin", "up/bias.bin", "../model2/bias.bin"]
)
def test_external_data_outside_the_folder_is_refused(location, quantised, folder):
    (folder.parent / "model2").mkdir()
    for name in ("bias.bin", "model2/bias.bin"):
        BIAS.tofile(folder.parent / name)
    (folder / "link.bin").symlink_to("../bias.bin")
    (folder / "up").symlink_to("..")
    with pytest.raises(RefusedError, match="leads out of the model's folder"):
        trigforge.load(model_with(stored_in(location.format(folder.parent)), "initialiser", quantised, folder))


@pytest.mark.parametrize(
    "place",
    [
        *("attribute", "list of tensors", "subgraph", "subgraph of no type", "function", "default of a function"),
        *("training", "sparse initialiser", "sparse attribute"),
    ],
)
def test_external_data_is_found_wherever_a_tensor_can_be(place, folder):
    BIAS.tofile(folder.parent / "bias.bin")
    with pytest.raises(RefusedError, match="is sparse" if "sparse" in place else "leads out of the model's folder"):
        trigforge.load(model_with(stored_in("../bias.bin"), place, False, folder))


def test_external_data_is_not_looked_for_in_the_working_folder(folder):
    BIAS.tofile(folder.parent / "bias.bin")
    with pytest.raises(RefusedError, match="has no such file"):
        trigforge.load(model_with(stored_in("bias.bin", basepath=str(folder.parent)), "initialiser", True, folder))


def test_a_quantisers_domain_is_not_imported(folder, monkeypatch):
    (folder / "planted_domain.py").touch()
    monkeypatch.syspath_prepend(folder)
    graph = Graph(2).quant(0.25, 4).dense(2, 3)
    graph.nodes[0].domain = "planted_domain"
    trigforge.load(graph.save(folder / "model.onnx"))
    assert "planted_domain" not in sys.modules


@pytest.mark.parametrize("how", ["link", "link to a group", "soft link to a link", "storage", "virtual"])
def test_hdf5_is_not_followed_to_another_file(how, folder):
    other, model = folder.parent / "other.h5", unpack(3, folder) / "branches.keras"
    with zipfile.ZipFile(model) as archive:
        config, weights = archive.read("config.json"), Path(archive.extract("model.weights.h5", folder))
    other.write_bytes(weights.read_bytes())
    with h5py.File(weights, "r+") as file:
        group, name = "layers/dense/vars", "layers/dense/vars/0"
        kernel = file[name][()]
        del file[group if how == "link to a group" else name]
        if how == "storage":
            file.create_dataset(name, data=kernel, external=str(folder.parent / "kernel.bin"))
        elif how == "virtual":
            layout = h5py.VirtualLayout(kernel.shape, kernel.dtype)
            layout[:] = h5py.VirtualSource(str(other), name, kernel.shape)
            file.create_virtual_dataset(name, layout)
        elif how == "soft link to a link":
            file["away"], file[name] = h5py.ExternalLink(other, name), h5py.SoftLink("/away")
        else:
            linked = name if how == "link" else group
            file[linked] = h5py.ExternalLink(other, linked)
    with h5py.File(weights) as file:
        assert np.array_equal(file[name], kernel)
    with zipfile.ZipFile(model, "w") as archive:
        archive.writestr("config.json", config)
        archive.write(weights, weights.name)
    with pytest.raises(RefusedError, match="too few weights" if "link" in how else "stored in that file"):
        open_model(model)
