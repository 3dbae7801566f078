"""A small case of each kind of damage to models, with the words that its refusal must have."""

import json

import h5py
import numpy as np
import onnx
import pytest

import trigforge
from tests.onnx_models import Graph
from tests.trigforge.importers.models import Model, ints
from tests.trigforge.importers.test_keras import edited, unpack
from trigforge import RefusedError
from trigforge.importers import keras_file, onnx_file
from trigforge.importers.real_models import open_model


def refusal(graph, folder, change=lambda model: None):
    model = onnx.load(graph.save(folder / "model.onnx"))
    change(model)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(RefusedError) as error:
        trigforge.load(folder / "model.onnx")
    return str(error.value)


@pytest.fixture(params=["float", "quantised"])
def graph(request):
    return Model(4).linear(4, 3) if request.param == "float" else Graph(4).quant(0.25, 4).dense(4, 3)


def add(graph, kind, first, *others):
    """Adds the result of an operator on constants."""
    last = graph.last
    return graph.op("Add", graph.op(kind, *others, on=first).last, on=last)


GRAPHS = {
    "an attribute of another type": (lambda g: g.op("Softmax", axis=[1]), "'axis' must be INT, not INTS"),
    "an attribute of another version": (lambda g: g.op("Clip", min="low"), "not of the operator set"),
    "a missing attribute": (lambda g: g.op("Cast"), "'to' is missing"),
    "a missing operand": (lambda g: g.op("Mul"), "inputs must be 2"),
    "an operand with no name": (lambda g: g.op("Mul", ""), "inputs must be 2"),
    "an operand that nothing gives": (lambda g: g.op("Mul", "absent"), "nothing gives 'absent'"),
    "a cycle": (lambda g: g.op("Add", f"tensor{len(g.nodes)}"), "is in a cycle"),
    "too many axes": (lambda g: g.op("Mul", np.ones([1] * 40)), "40 axes"),
    "an empty constant": (lambda g: g.op("Mul", np.ones((0, 3))), "is empty"),
    "a vast constant from a shape": (lambda g: add(g, "ConstantOfShape", ints(1 << 40)), "the limit is"),
    "a vast range": (lambda g: add(g, "Range", 0, 2.0**40, 1), "the limit is"),
    "a vast broadcast": (lambda g: add(g, "Add", np.ones((1, 10**5)), np.ones((10**5, 1))), "the limit is"),
}


@pytest.mark.parametrize("case", GRAPHS)
def test_graphs(case, graph, tmp_path):
    change, words = GRAPHS[case]
    assert words in refusal(change(graph), tmp_path)


def first(model):
    return model.graph.initializer[0]


def axis(model, index):
    return model.graph.input[0].type.tensor_type.shape.dim[index]


FILES = {
    "a shape beyond the data": (lambda m: first(m).dims.append(1000), "does not hold the values of its shape"),
    "a vast shape": (lambda m: first(m).dims.extend([0, 1 << 40]), "the limit is"),
    "a negative size": (lambda m: first(m).dims.append(-1), "negative size"),
    "complex numbers": (lambda m: setattr(first(m), "data_type", onnx.TensorProto.COMPLEX64), "real numbers"),
    "a vast input": (lambda m: setattr(axis(m, 1), "dim_value", 1 << 25), "the limit is"),
    "an unknown operator set": (lambda m: setattr(m.opset_import[0], "version", 1 << 40), "operator set"),
    "one name given twice": (lambda m: m.graph.node.append(m.graph.node[-1]), "also given"),
    "too many nodes": (lambda m: m.graph.node.extend([onnx.NodeProto()] * 20_000), "the limit is 16,384"),
}


@pytest.mark.parametrize("case", FILES)
def test_files(case, graph, tmp_path):
    change, words = FILES[case]
    assert words in refusal(graph, tmp_path, change)


def repeated(graph):
    """Each node is within the limit on one tensor."""
    last = graph.last
    ones = graph.op("ConstantOfShape", on=ints(1 << 22)).last
    for _ in range(20):
        graph.op("ReduceMax", on=ones)
    return graph.op("Relu", on=last)


def test_all_the_tensors_count_together(graph, tmp_path):
    assert "read in one inference" in refusal(repeated(graph), tmp_path)


@pytest.mark.parametrize(("length", "words"), [(3000, "larger than the limit"), (1 << 40, "which has 3,000")])
def test_external_data_counts_towards_the_limit(length, words, graph, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "MAX_FILE_BYTES", 2000)
    (tmp_path / "data").write_bytes(bytes(3000))
    store = onnx.external_data_helper.set_external_data
    assert words in refusal(graph, tmp_path, lambda model: store(first(model), "data", 0, length))


def test_a_location_that_is_not_text(graph, tmp_path):
    model = onnx.load(graph.save(tmp_path / "model.onnx"))
    onnx.external_data_helper.set_external_data(first(model), "beside")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString().replace(b"beside", b"\xffeside"))
    with pytest.raises(RefusedError, match="not UTF-8"):
        open_model(tmp_path / "model.onnx")


def scaled(times, gain):
    graph = Graph(4).quant(0.25, 4).dense(4, 3)
    for _ in range(times):
        graph.op("Mul", gain)
    return graph


OTHERS = {
    "scales that overflow together": (scaled(12, 1e38), "too large for a float"),
    "too many nodes for qonnx": (scaled(1024, 1.0), "the limit is 1,024"),
    "a rounding mode that is a number": (Graph(4).quant(0.25, 4, mode=0.5), "must be STRING, not FLOAT"),
    "a vast batch": (Model(4, batch=1 << 40).linear(4, 3), "the limit is"),
    "a kernel with too few axes": (Model(2, 5).op("Conv", np.ones((3, 2))), "do not fit"),
    "too few strides": (Model(2, 1, 5).op("Conv", np.ones((3, 2, 1, 2)), strides=[1]), "strides must be 2 numbers"),
    "a bias with more axes": (Model(2, 5).op("Conv", np.ones((3, 2, 2)), np.ones((4, 1, 1))), "bias of the shape"),
    "a cell with scalar weights": (Model(3, 2).op("GRU", 1.0, 1.0), "do not fit"),
    "a product with a scalar": (Model(3).op("MatMul", 2.0), "is a scalar"),
    "an axis that is not there": (Model(3).linear(3, 2).op("Softmax", axis=7), "its axis 7 must"),
    "a gain that vanishes": (Model(3).op("Mul", 1e-45).linear(3, 2), "scales its input by so little"),
}


@pytest.mark.parametrize("case", OTHERS)
def test_operators(case, tmp_path):
    graph, words = OTHERS[case]
    assert words in refusal(graph, tmp_path)


def options(kind, **values):
    return lambda layers: layers[kind]["config"].update(values)


LAYERS = {
    "a type that is a number": (options("Dense", dtype=0.5), "dtype=0.5"),
    "a switch that is text": (options("Dense", use_bias="false"), "use_bias='false'"),
    "a vast padding": (options("ZeroPadding1D", padding=[1 << 70, 0]), "padding="),
    "a negative size": (options("InputLayer", batch_input_shape=[None, -6, 2]), "batch_input_shape="),
    "a layer with no name": (lambda layers: layers["Dense"]["config"].pop("name"), "field `name`"),
    "an empty wrapper": (options("TimeDistributed", layer=None), "no whole layer inside"),
    "an unknown source": (lambda layers: layers["ReLU"].update(inbound_nodes=[[["a", 0, 0]]]), "no layer 'a'"),
    "a cycle": (lambda layers: layers["ReLU"].update(inbound_nodes=layers["Dense"]["inbound_nodes"]), "in a cycle"),
}


@pytest.mark.parametrize("case", LAYERS)
def test_keras_layers(case, tmp_path):
    change, words = LAYERS[case]
    with pytest.raises(RefusedError, match=words):
        open_model(edited(unpack(2, tmp_path), "branches", change))


@pytest.mark.parametrize(
    ("text", "words"),
    [("[" * 100_000, "nested too deeply"), (json.dumps([0] * 100_000), "larger than the limit")],
    ids=["deep", "large"],
)
def test_keras_json(text, words, tmp_path, monkeypatch):
    monkeypatch.setattr(keras_file, "MAX_JSON_BYTES", 200_000)
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(RefusedError, match=words):
        open_model(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("form", "words"),
    [({"shape": (1 << 40,)}, "larger than the limit"), ({"compression": "gzip"}, "compressed"), (None, "array of")],
    ids=["vast", "compressed", "a group"],
)
def test_hdf5_arrays(form, words, tmp_path):
    with h5py.File(unpack(2, tmp_path) / "branches.h5", "r+") as file:
        group = file["model_weights/tag"]
        del group[name := group.attrs["weight_names"][0]]
        group.create_dataset(name, **{"shape": (2, 2, 2), "dtype": "f4"} | form) if form else group.create_group(name)
    with pytest.raises(RefusedError, match=words):
        open_model(tmp_path / "branches.h5")


def test_a_file_on_which_hdf5_loops_for_ever(tmp_path):
    data = bytearray((unpack(3, tmp_path) / "cells.h5").read_bytes())
    # The first object in the heap of strings becomes free space of no length.
    start = data.index(b"GCOL") + 16
    data[start : start + 16] = bytes(16)
    (tmp_path / "cells.h5").write_bytes(data)
    with pytest.raises(RefusedError, match=r"not a whole, valid Keras model: .*HDF5 library"):
        open_model(tmp_path / "cells.h5")
