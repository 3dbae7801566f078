"""Float models from file to verified Verilog, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import trigforge
from tests.onnx_models import Graph
from trigforge.importers.calibration import relative_error
from trigforge.importers.real_models import open_model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def in_floats(path, x):
    session = onnxruntime.InferenceSession(open_model(path).SerializeToString())
    return np.stack([session.run(None, {session.get_inputs()[0].name: row[None]})[0].ravel() for row in x])


def check(path, calibration, x, **settings):
    """Calibrates on some rows, and holds the Verilog to the budget on others."""
    result = trigforge.simulate(trigforge.load(path, {"x": calibration}, **settings), {"x": x})
    assert result.passed
    error = relative_error(result.outputs["y"].reshape(len(x), -1), in_floats(path, x))
    assert 0 < error < 0.01 and result.review.facts["source_model"]["error"] == pytest.approx(error, rel=0.01)
    return result


def test_a_convolution_with_a_pruned_channel(tmp_path):
    kernels = normal(3, 2, 3) * [[[1]], [[0]], [[1]]]
    graph = Graph(2, 7).op("Conv", kernels, [0.1, 0, -0.2], dilations=[2], pads=[4, 0]).op("Relu").op("Flatten")
    check(
        graph.op("Gemm", normal(21, 4), normal(4)).op("Softmax").save(tmp_path / "m.onnx"),
        normal(500, 2, 7),
        normal(200, 2, 7),
    )


def test_an_open_time_axis_takes_its_length_from_the_input(tmp_path):
    path = Graph(1, "T").op("Conv", normal(2, 1, 3), strides=[2]).op("Tanh").save(tmp_path / "m.onnx")
    assert check(path, normal(300, 1, 9), normal(100, 1, 9)).outputs["y"].shape == (100, 2, 4)


def test_an_lstm_of_two_units_with_a_bias_for_each_gate(tmp_path):
    graph = Graph(4, 3).op("Transpose", perm=[1, 0, 2])
    graph.op("LSTM", normal(1, 8, 3), normal(1, 8, 2), np.linspace(-1, 1.5, 16)[None], hidden_size=2)
    path = graph.op("Reshape", np.array([1, 8])).save(tmp_path / "m.onnx")
    check(path, normal(500, 4, 3), normal(100, 4, 3), formats={"x": "s15.11"})


@pytest.mark.parametrize(("operator", "curve"), [("Sigmoid", lambda x: 1 / (1 + np.exp(-x))), ("Tanh", np.tanh)])
def test_every_input_code_of_a_table_through_files_in_another_folder(operator, curve, tmp_path, monkeypatch):
    design = trigforge.load(
        Graph(1).op(operator).save(tmp_path / "m.onnx"), formats={"x": "s12.8"}, io_bits=12, table_bits=11
    )
    x = np.arange(-2048, 2048)[:, None] / 256
    trigforge.write_report([trigforge.simulate(design, {"x": x[:1]})], tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    result = trigforge.simulate(design, {"x": x}, rtl="m/rtl")
    assert result.passed and np.abs(result.outputs["y"] - curve(x)).max() < 2**-8


@pytest.mark.parametrize(
    ("file", "shape"),
    [
        ("keras/KERAS_3layer.json", (16,)),
        ("keras/KERAS_conv1d_small.json", (10, 4)),
        ("keras/5tagLSTM6FeatFINAL.h5", (20, 6)),
        ("onnx/three_layer_keras.onnx", (16,)),
        ("onnx/conv1d_small_keras.onnx", (10, 4)),
        ("onnx/duplicateClassifier.onnx", (8,)),
    ],
)
def test_other_peoples_models(file, shape, outside_data):
    tracks = (
        (np.array([3, 3, 1, 1, 6, 1, 1.5, 1.8]), np.array([14, 12, 1, 1, 24, 2, 0, 0])) if shape == (8,) else (1, 0)
    )
    calibration, x = ((normal(rows, *shape) * tracks[0] + tracks[1]).astype(np.float32) for rows in (1000, 200))
    check(outside_data / file, calibration, x)
