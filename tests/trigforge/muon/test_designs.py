"""The muon designs: their shapes, their reports, and each against its baseline."""

from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest

import trigforge
from benchmarks.muon import LARGE
from trigforge.golden.nn.operations import Dense
from trigforge.muon.designs import WEIGHTS
from trigforge.muon.models import random_lstm
from trigforge.muon.strips import ROAD

load = cache(trigforge.load)


def judged(design, events):
    """The golden model's figures on events that nothing was trained, tuned or calibrated on."""
    inputs = design.kernel.simulated(events, seed=2)
    return design.kernel.judge(inputs, design.predict(inputs)["y"]).facts


def test_the_cluster_network_beats_the_tuned_centroid_in_its_report():
    design = load("muon-cluster")
    inputs = design.kernel.simulated(20, seed=2)
    result = trigforge.simulate(design, inputs)
    errors = result.review.facts["resolution_um"]
    assert result.passed and errors["this_design"] < 0.93 * errors["tuned_centroid"] < 0.9 * errors["centroid"]
    assert errors["this_design"] == pytest.approx(
        3200 * np.sqrt(np.mean((result.outputs["y"].T - inputs["offset"]) ** 2))
    )
    assert result.review.facts["source_model"]["within_budget"]


def test_the_lstm_beats_the_tuned_hough_transform():
    selection = judged(load("muon-lstm"), 2000)["selection"]
    assert selection["this_design"]["f1"] > selection["hough_transform"]["f1"] + 0.02 > 0.85


@pytest.mark.parametrize("name", ["muon-cluster", "muon-lstm", "muon-cnn"])
def test_weights_and_stored_values_have_8_bits(name):
    network = load(name).kernel.plan.source
    dense = [layer for layer in network.layers if isinstance(layer.op, Dense)]
    assert all(np.abs(layer.op.weights).max() <= 128 and layer.step.format.width <= 8 for layer in dense)
    assert network.input.format.width == 8


def test_the_inputs_do_not_change_the_circuit():
    given = trigforge.load("muon-cluster", {"x": np.full((2, 9), 0.01)})
    x = {"x": load("muon-cluster").kernel.workload(0)["x"]}
    assert np.array_equal(given.predict(x)["y"], load("muon-cluster").predict(x)["y"])


def test_the_golden_model_alone_also_reports_inputs_outside_their_format(caplog):
    load("muon-cluster").predict({"x": np.eye(9)[:2] * 3})
    assert "2 of 18 input values lay outside" in caplog.text


def test_inputs_without_truth_are_not_judged_and_truth_of_another_shape_is_refused():
    design = load("muon-cluster")
    inputs = design.kernel.workload(0)
    assert "resolution_um" not in trigforge.simulate(design, {"x": inputs["x"]}).review.facts
    with pytest.raises(trigforge.RefusedError, match="offset must have the shape of y"):
        design.kernel.bench({**inputs, "offset": inputs["offset"][1:]})


def test_random_weights_are_labelled_and_not_judged():
    result = trigforge.simulate(load("muon-lstm", **trigforge.CATALOGUE["muon-lstm"].small), engine="native")
    assert result.passed and result.review.facts["random_weights"] and "selection" not in result.review.facts
    assert any("random" in note for note in result.review.notes) and result.outputs["y"].std() > 0.02


def test_the_large_lstm_has_the_published_number_of_parameters():
    sizes = {each.name: np.prod(each.dims) for each in random_lstm(LARGE["units"], ROAD.strips, 8).graph.initializer}
    assert round(sum(sizes.values()), -4) == 1_300_000 and sizes["lstm1_1"] == 4 * 560 * 560


def test_the_autoencoder_has_the_published_shapes_and_parameter_counts():
    graph = onnx.shape_inference.infer_shapes(onnx.load(WEIGHTS / "cnn.onnx")).graph
    sizes = {each.name: int(np.prod(each.dims)) for each in graph.initializer}
    shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim[1:]] for each in graph.value_info}
    found = [(shapes[n.output[0]], sum(map(sizes.get, n.input[1:]))) for n in graph.node if n.op_type == "Conv"]
    assert found[:-1] == [
        ([2, 3000, 16], 194),
        ([4, 1500, 16], 100),
        ([8, 1500, 16], 392),
        ([16, 750, 16], 6160),
        ([16, 750, 8], 32784),
        ([16, 750, 16], 2064),
        ([8, 1500, 16], 1032),
        ([2, 3000, 16], 130),
    ]


@pytest.mark.parametrize("name", ["cluster", "lstm", "cnn"])
def test_a_recipe_runs_and_writes_what_it_trained(name):
    torch = pytest.importorskip("torch")
    from training.muon.recipes import RECIPES, train

    network = train(RECIPES[name], seed=0, effort=0.001)
    session = onnxruntime.InferenceSession(network.model().SerializeToString())
    x = torch.rand({"cluster": (3, 9), "lstm": (3, 8, 16), "cnn": (1, 16, 3000)}[name])
    y = network(x)[:, None] if name == "cluster" else network(x).sigmoid()
    if name == "cnn":
        x, y = (image.transpose(1, 2)[:, None] for image in (x, y))
    assert np.allclose(session.run(None, {"x": x.numpy()})[0], y.detach().numpy(), atol=1e-4)


def test_the_autoencoder_beats_the_tuned_hough_transform():
    selection = judged(load("muon-cnn"), 30)["selection"]
    assert selection["this_design"]["f1"] > selection["hough_transform"]["f1"] > 0.9


def test_the_autoencoder_is_planned_within_its_goals():
    kernel = load("muon-cnn").kernel
    assert kernel.plan.schedule[-1] < 150_000 and kernel.estimate().dsp <= 2500
