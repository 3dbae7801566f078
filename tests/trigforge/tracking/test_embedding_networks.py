"""The shipped metric-learning networks keep what the circuits and the manual rely on."""

import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

from training.embedding import evaluation
from trigforge.tracking.embedding_inputs import features
from trigforge.tracking.hits import SAMPLE_EVENT, read_event

SIZES = {"embedding-30k": 30_000, "embedding-15k": 15_000}


def shipped(name):
    return evaluation.WEIGHTS / f"{name}.onnx"


def test_signed_digits():
    assert evaluation.signed_digits(np.array([0, 1, -8, 3, -7, 11, 21, 31])).tolist() == [0, 1, 1, 2, 2, 3, 3, 2]


def test_candidate_pairs():
    points = np.random.default_rng(0).integers(-40, 60, (300, 5)).astype(float)
    cells = points[:, :3] // 16
    adjacent = (abs(cells[:, None] - cells) <= 1).all(axis=2)
    assert evaluation.candidate_pairs(points, 16) == np.triu(adjacent, 1).sum()


@pytest.mark.parametrize("name", SIZES)
def test_shape_sparsity_and_scales(name):
    graph = onnx.load(shipped(name)).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantisers = [node.input for node in graph.node if node.op_type == "Quant"]
    matrices = [
        (constants[weights].shape, constants[bits]) for weights, _, _, bits in quantisers if weights in constants
    ]
    assert matrices == [((512, 3), 6), *[((512, 512), 4)] * 3, ((12, 512), 6)]
    assert all((np.frexp(constants[scale])[0] == 0.5).all() for _, scale, _, _ in quantisers)
    assert 0.97 * SIZES[name] <= sum(evaluation.cost(shipped(name)).weights) <= SIZES[name]


def test_the_smaller_network_is_cheap_to_unroll():
    assert evaluation.cost(shipped("embedding-15k")).digits < 21_000


@pytest.mark.parametrize("name", SIZES)
def test_on_the_sample_event(name):
    event = read_event(SAMPLE_EVENT)
    whole, real = (evaluation.embed(shipped(name + suffix), event) for suffix in ("", "-float"))
    model = cleanup_model(ModelWrapper(str(shipped(name))))
    for row in (0, 700, 1400):
        (outputs,) = execute_onnx(model, {model.graph.input[0].name: features(event)[row : row + 1]}).values()
        assert outputs[0].tolist() == whole[row].tolist()
    for points, suffix in ((whole, ""), (real, "-float")):
        radius = evaluation.stored_radius(shipped(name + suffix))
        assert np.mean(evaluation.squared_lengths(points, event) <= radius**2) > 0.95
        assert evaluation.pairs_within(points, radius) < 2 * len(event)


@pytest.mark.parametrize("name", SIZES)
def test_on_a_real_event(name, outside_data):
    event = read_event(outside_data / "trackml/event000021000-hits.csv.gz")
    points, radius = evaluation.embed(shipped(name), event), evaluation.stored_radius(shipped(name))
    assert np.mean(evaluation.squared_lengths(points, event) <= radius**2) >= 0.97
    assert evaluation.pairs_within(points, radius) <= 2_000_000
    assert evaluation.candidate_pairs(points, radius) <= 30_000_000
