import numpy as np
import onnx
import pytest
from scipy.spatial import cKDTree

import trigforge
from tests.onnx_models import Graph
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.hits import SAMPLE_EVENT, read_event


@pytest.mark.parametrize(("name", "ii", "weights"), [("embedding", 128, 30_000), ("embedding-unrolled", 1, 15_000)])
@pytest.mark.slow
def test_the_shipped_networks_keep_their_ii_and_agree_with_qonnx(name, ii, weights):
    result = trigforge.simulate(name, engine="native")
    facts = result.review.facts
    assert result.passed and result.ii <= ii and facts["source_model"]["agree"] == facts["inferences"]
    assert 0.9 * weights < sum(layer["weights"] for layer in facts["layers"]) <= weights
    assert facts["edge_efficiency"].keys() == {"hardware", "float"}


@pytest.mark.slow
def test_the_graph_of_the_small_event_is_scipys_and_holds_its_true_edges(tmp_path):
    design = trigforge.load("graph-builder", SAMPLE_EVENT)
    result, points = trigforge.simulate(design), trigforge.load("embedding-unrolled").predict(SAMPLE_EVENT)["y"]
    pairs = cKDTree(points).query_pairs(design.kernel.embedding.radius)
    assert result.passed and set(map(tuple, result.outputs["edge_index"].T.tolist())) == pairs
    truth = true_edges(read_event(SAMPLE_EVENT)).edge_index.T.tolist()
    kept = sum(tuple(sorted(edge)) in pairs for edge in truth) / len(truth)
    assert result.review.facts["edge_efficiency"]["hardware"] == pytest.approx(kept) and kept > 0.9
    page = trigforge.write_report([result], tmp_path).read_text()
    assert "Edge efficiency against pT" in page and page.count(">float<") == 3


def test_the_real_event_keeps_its_true_edges(outside_data):
    hits = outside_data / "trackml" / "event000021000-hits.csv.gz"
    edges = trigforge.load("graph-builder").predict(hits)["edge_index"]
    assert edges.shape[1] <= 2_500_000 and true_edges(read_event(hits)).found_in(edges).mean() >= 0.965


def test_a_users_own_model_needs_a_radius_and_three_inputs(tmp_path):
    path = Graph(3).quant(1 / 64, 7).dense(3, 2).quant(1 / 32, 7).save(tmp_path / "mine.onnx")
    with pytest.raises(trigforge.RefusedError, match="Set radius"):
        trigforge.load("graph-builder", model=str(path))
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"radius": "2"})
    onnx.save(model, path)
    x = np.random.default_rng(0).uniform(-1, 1, (30, 3))
    result = trigforge.simulate(trigforge.load("graph-builder", model=str(path), capacity=40, lanes=2, ii=3), {"x": x})
    points = trigforge.load(path).predict({"x": x})["y"] * 32
    assert result.passed and set(map(tuple, result.outputs["edge_index"].T.tolist())) == cKDTree(points).query_pairs(2)
    with pytest.raises(trigforge.RefusedError, match="takes r, phi and z"):
        trigforge.load("embedding", shape="4-2")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": np.zeros((41, 3))}, "41 hits"),
        ({"x": np.zeros((4, 3)), "true_edges": [[0], [4]], "true_pt": [1], "true_eta": [0]}, "row numbers of x"),
    ],
)
def test_bad_events_are_refused(inputs, words):
    with pytest.raises(trigforge.RefusedError, match=words):
        trigforge.simulate(trigforge.load("graph-builder", **trigforge.CATALOGUE["graph-builder"].small), inputs)
