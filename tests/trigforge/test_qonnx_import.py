from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import trigforge
from tests.onnx_models import Graph, execute
from trigforge.golden.nn.operations import Dense

RNG = np.random.default_rng(0)


def vector(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape)


def start(*shape, **options):
    return Graph(*shape, **options).quant(0.125, 5)


def norm(graph, size):
    return graph.op(
        "BatchNormalization", vector(-2, 2, size), vector(-1, 1, size), vector(-1, 1, size), vector(0.5, 4, size)
    )


def residual():
    graph = start(5).dense(5, 4).op("Relu").quant(0.25, 4, signed=0)
    return graph.dense(4, 4, seed=1).quant(0.75, 3).op("Sub", "tensor4").quant(0.5, 6)


def gemm(**attributes):
    graph = start(5)
    weights = graph.weights(vector(-1, 1, 5, 5), 0.125, 4)
    return graph.op("Gemm", weights, graph.weights(vector(-1, 1, 5), 2**-6, 8), **attributes)


def per_channel():
    graph = Graph(5).op("Sub", vector(-1, 1, 5)).op("Div", vector(1, 2, 5)).quant(0.031, 6, zero=3, kind="IntQuant")
    weights = graph.weights(vector(-1, 1, 7, 5), vector(0.1, 0.3, 7, 1), 4, narrow=1, kind="IntQuant")
    graph.op("Gemm", weights, vector(-1, 1, 7), transB=1)
    return graph.quant(vector(0.02, 0.06, 7), 7, zero=-2).dense(7, 3).op("Softmax")


def bipolar():
    graph = Graph(6).op("BipolarQuant", 0.5)
    graph.op("MatMul", graph.weights(vector(-1, 1, 6, 9), 0.3, 1))
    return norm(graph, 9).op("BipolarQuant", 0.7).dense(9, 2)


MODELS = {
    "gemm": gemm,
    "gemm transposed": lambda: gemm(transB=1),
    "gemm scaled": lambda: gemm(alpha=0.5, beta=-2.0),
    "per channel": per_channel,
    "bipolar": bipolar,
    "residual": residual,
    "batch norm": lambda: norm(start(5).dense(5, 7), 7).op("Relu").quant(0.1, 3, signed=0).dense(7, 2),
    "norm after relu": lambda: norm(start(5).dense(5, 7).op("Relu"), 7).quant(0.07, 6).dense(7, 2),
    "norm after quantiser": lambda: norm(start(5).dense(5, 3).quant(0.25, 4), 3).dense(3, 2),
    "relu with no quantiser": lambda: (
        start(5).dense(5, 4).op("Add", vector(-1, 1, 4)).op("Relu").dense(4, 2).op("Relu")
    ),
    "clip": lambda: start(5).dense(5, 4).op("Neg").op("Clip", -0.3, 1.1).quant(0.1, 8),
    "constant first": lambda: start(5).dense(5, 4).op("Sub", "tensor2", on=vector(-1, 1, 4)).quant(0.1, 8),
    "two quantisers": lambda: start(5).op("Mul", 0.7).quant(0.3, 4).dense(5, 3),
    "old trunc": lambda: start(5).dense(5, 3).op("Trunc", 2**-5, 0, 9, 6, rounding_mode="FLOOR"),
    "new trunc": lambda: start(5).dense(5, 3).op("Trunc", 2**-6, 4, 10, 2**-3, 4, rounding_mode="ROUND", signed=1),
    "squeezed ending": lambda: start(5).dense(5, 1).op("Sigmoid").op("Squeeze", np.array([1])),
    "flatten": lambda: start(2, 3).op("Flatten").dense(6, 4).op("Sigmoid"),
    "transpose": lambda: start(2, 3).op("Transpose", perm=[0, 2, 1]).op("Reshape", np.array([1, -1])).dense(6, 4),
    "square transpose": lambda: (
        start(3, 3).op("Mul", vector(1, 2, 3).round()).op("Transpose", perm=[0, 2, 1]).quant(0.5, 5)
    ),
    "shaped output": lambda: start(5).dense(5, 6).op("Reshape", np.array([1, 2, 3])).op("Transpose", perm=[0, 2, 1]),
    **{
        mode: lambda mode=mode: start(5).dense(5, 3).quant(2**-4, 6, mode=mode)
        for mode in ("FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN", "ROUND")
    },
}


def load(graph, tmp_path, x=None, **settings):
    return trigforge.load(graph.save(tmp_path / "model.onnx"), None if x is None else {"x": x}, **settings)


def agrees(graph, tmp_path, x):
    design = load(graph, tmp_path, x)
    np.testing.assert_allclose(design.predict({"x": x})["y"], execute(tmp_path / "model.onnx", x), rtol=1e-5, atol=1e-5)
    return design


def agreement(design, x):
    return design.kernel.remarks(x.reshape(len(x), -1)).facts["source_model"]


@pytest.mark.parametrize("name", MODELS)
def test_the_golden_model_agrees_with_qonnx(name, tmp_path):
    graph = MODELS[name]()
    design = agrees(graph, tmp_path, vector(-2.5, 2.5, 12, *graph.shape[1:]))
    counts = agreement(design, vector(-2.5, 2.5, 2000, *graph.shape[1:]))
    assert counts["unexplained"] == 0 and counts["agree"] > 1900


@pytest.mark.parametrize(
    "name", ["per channel", "bipolar", "residual", "norm after relu", "relu with no quantiser", "shaped output"]
)
def test_the_verilog_gives_what_the_golden_model_does(name, tmp_path):
    graph = MODELS[name]()
    x = {"x": vector(-2.5, 2.5, 300, *graph.shape[1:])}
    design = load(graph, tmp_path, ii=4)
    result = trigforge.simulate(design, x)
    assert result.passed and result.ii <= 4
    assert np.array_equal(result.outputs["y"], design.predict(x)["y"])


@pytest.mark.parametrize(("bias", "gain", "offset"), list(product([0, 1], repeat=3)))
def test_bias_gain_and_offset_each_present_and_absent(bias, gain, offset, tmp_path):
    graph = start(5)
    graph.op("Gemm", graph.weights(vector(-1, 1, 5, 3), 0.125, 4), *[vector(-2, 1, 3)] * bias)
    graph.op("BatchNormalization", vector(-2, 2, 3) ** gain, vector(1, 2, 3) * offset, vector(0, 1, 3), vector(1, 3, 3))
    assert len(agrees(graph.quant(0.1, 6), tmp_path, vector(-2, 2, 8, 5)).kernel.plan.foldings) == 1


def test_gains_of_plus_one_minus_one_and_zero_with_sums_on_each_threshold(tmp_path):
    graph = Graph(2).quant(1, 3)
    graph.op("MatMul", graph.weights([[-2, -2, -2], [1, 1, 1]], 1, 2))
    graph.op("BatchNormalization", [1.0, -1, 0], [0.5, 0.5, 1.0], [0.0, 0, 0], [1.0, 1, 1], epsilon=0.0).quant(1, 3)
    x = np.array(list(product(range(-4, 4), repeat=2)), float)
    result = trigforge.simulate(load(graph, tmp_path, x))
    assert result.passed and result.review.facts["layers"][0]["step"] == "thresholds"
    assert np.array_equal(result.outputs["y"], execute(tmp_path / "model.onnx", x))


def tenths():
    graph = Graph(1).quant(2**-8, 12)
    return graph.op("MatMul", graph.weights([[1]], 1, 2)).quant(0.1, 8), np.arange(-2048, 2048)[:, None] / 256


def test_rows_that_float32_moves_across_a_step_are_counted(tmp_path):
    graph, x = tenths()
    design, scale = load(graph, tmp_path), np.float32(0.1)
    ours, theirs = np.rint(design.predict({"x": x})["y"] / float(scale)), np.rint(x.astype(np.float32) / scale)
    assert (ours == np.rint(x / float(scale))).all()
    counts = agreement(design, x)
    assert counts["float32_at_step"] == np.count_nonzero(ours != theirs) > 0
    assert counts["unexplained"] == 0 and counts["largest_difference"] == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("name", ["gemm", "batch norm", "ROUND"])
def test_a_wrong_import_is_not_put_down_to_float32(name, tmp_path):
    kernel = load(MODELS[name](), tmp_path).kernel
    first, *rest = kernel.translation.network.layers
    off_by_one = replace(first, op=Dense(first.op.weights, first.op.bias.astype(int) + 1))
    kernel.translation = replace(
        kernel.translation, network=replace(kernel.translation.network, layers=(off_by_one, *rest))
    )
    review = kernel.remarks(vector(-2, 2, 200, 5))
    assert review.facts["source_model"]["unexplained"] > 0 and review.failures[0].kind == "source"


def test_no_input_quantiser_gives_sixteen_bits_ranged_on_the_input(tmp_path):
    x = vector(-3, 5, 20, 5)
    design = load(Graph(5).dense(5, 3).quant(2**-10, 16), tmp_path, x)
    assert design.kernel.plan.network.input.format.width == 16
    assert np.array_equal(design.predict({"x": x})["y"], execute(tmp_path / "model.onnx", np.rint(x * 4096) / 4096))


def test_normalised_inputs_are_snapped_after_the_host_has_scaled_them(tmp_path):
    x = vector(0, 1, 500, 5) * [1, 10, 100, 1000, 0.01]
    graph = Graph(5).op("Sub", x.mean(axis=0)).op("Div", x.std(axis=0)).dense(5, 3).quant(0.125, 6)
    design = load(graph, tmp_path, x)
    assert "Before: multiply x by x_gain" in design.kernel.host.steps
    assert agreement(design, x)["unexplained"] == 0


def test_a_large_offset_on_the_input_is_no_false_alarm(tmp_path):
    x = vector(998, 1002, 500, 5)
    design = load(Graph(5).op("Sub", 1000.1).op("Div", 0.9).dense(5, 3), tmp_path, x)
    assert agreement(design, x)["unexplained"] == 0
    with pytest.raises(trigforge.RefusedError, match="above 1e\\+30"):
        trigforge.load(tmp_path / "model.onnx", {"x": x * 1e200})


@pytest.mark.parametrize("batch", ["N", 8])
def test_any_batch_size_in_the_file(batch, tmp_path):
    x, target = vector(-2, 2, 5, 2, 3), np.array([-1 if batch == "N" else batch, 6])
    expected = agrees(start(2, 3).op("Flatten").dense(6, 2), tmp_path, x).predict({"x": x})["y"]
    assert (
        load(start(2, 3, batch=batch).op("Reshape", target).dense(6, 2), tmp_path).predict({"x": x})["y"] == expected
    ).all()


@pytest.mark.parametrize(("scale", "reach", "where"), [(2**-4, 1.5, "dense1"), (1, 2.5, "x")])
def test_the_report_says_where_values_saturate_and_how_many(scale, reach, where, tmp_path):
    graph = start(2)
    for step in (0.125, scale, 1):
        graph.op("MatMul", graph.weights(np.eye(2), 1, 2)).quant(step, 5)
    x = np.array([[0.25, reach], [-reach, 0.5], [reach, 0]])
    facts = trigforge.simulate(load(graph, tmp_path, x)).review.facts
    counts = {"x": facts["inputs_outside_format"]} | {layer["name"]: layer["saturated"] for layer in facts["layers"]}
    assert counts == dict.fromkeys(("x", "dense0", "dense1", "dense2"), 0) | {where: 3}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: start(4).dense(4, 4).op("Tan", name="a").dense(4, 4).op("Asin", name="b"), "Tan 'a', Asin 'b'"),
        (lambda: start(4).dense(4, 4).op("Softmax").dense(4, 2), "must be the last node"),
        (lambda: start(4).op("MatMul", RNG.normal(size=(4, 3))), "weights are not quantised"),
        (lambda: start(4).dense(4, 4).op("Relu", alpha=0.1), "attribute 'alpha'"),
        (lambda: start(4).dense(4, 4).op("Mul", "tensor0"), "not linear"),
        (lambda: start(4).dense(4, 4).op("Add", [1, np.nan, 2, 3]), "NaN"),
        (lambda: start(4).dense(4, 4).op("Div", 0), "divides by zero"),
        (lambda: start(4).dense(4, 4).quant(0, 4), "scale is zero"),
        (lambda: start(4).dense(4, 4).quant(1, 2.5), "bit width"),
        (lambda: start(4).dense(4, 4).quant(1, 4, mode="SIDEWAYS"), "rounding mode"),
        (lambda: start(3, 4).dense(4, 2), "one vector by a matrix"),
        (lambda: start(4).dense(4, 4).op("Transpose"), "batch axis"),
        (lambda: start(4), "no circuit to make"),
    ],
)
def test_what_is_not_read_is_refused(make, words, tmp_path):
    with pytest.raises(trigforge.RefusedError, match=words):
        load(make(), tmp_path)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = gemm().save(tmp_path / "model.onnx").read_bytes()
    for length in range(0, len(whole) - 40, 13):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(trigforge.RefusedError, match="not a whole, valid ONNX model"):
            trigforge.load(tmp_path / "cut.onnx")
