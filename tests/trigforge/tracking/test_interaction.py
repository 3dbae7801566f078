"""The interaction network as users meet it: their model files, their arrays, and its cycles."""

import numpy as np
import pytest

import trigforge
from benchmarks.interaction import elabd_files, elabd_graphs, elabd_scores
from tests.graph_networks import by_onnxruntime, by_qonnx, float_file, plain_interaction, quantised_file, random_event
from training.interaction.graphs import auc, back_to_back, labelled_graph
from trigforge import RefusedError
from trigforge.golden.tracking.interaction_events import Events
from trigforge.tracking.hits import SAMPLE_EVENT, read_event

PLAIN = {"edge_model": (8, 5, 4), "node_model": (7, 5, 2), "classifier": (8, 4, 1)}
ENCODED = {"node_encoder": (4, 2), "edge_encoder": (8, 3), "edge_model": (7, 5, 3), "classifier": (7, 4, 1)}
ENCODED["node_model"] = (8, 5, 2)
#: Shapes, the features of a node and of an edge, settings, and what is unusual in each file.
QUANTISED = {
    "one scale everywhere": (
        *(ENCODED, (4, 0), {"steps": 2, "aggregation": "max", "directions": "both"}),
        {"node_encoder": {"entry": (2**-10, 14)}, "edge_encoder": {"entry": (2**-10, 14)}},
    ),
    "no quantiser at the ends": (
        *(ENCODED, (4, 0), {"steps": 2, "aggregation": "max", "directions": "both"}),
        {role: {"leaving": None, "relu": role == "edge_encoder"} for role in ENCODED},
    ),
    "a mean": (ENCODED, (4, 0), {"steps": 2, "aggregation": "mean", "directions": "both"}, {}),
    "every input quantiser another": (
        *(PLAIN, (3, 2), {}),
        {
            "edge_model": {"entry": (2**-5, 8), "leaving": None},
            "node_model": {"entry": (0.25, 7), "zero": 3},
            "classifier": {"entry": (2**-4, 7), "mode": "FLOOR"},
        },
    ),
}


def files(folder, make, shapes, options=None):
    return {
        role: make(folder / f"{role}.onnx", shape, **(options or {}).get(role, {})) for role, shape in shapes.items()
    }


@pytest.mark.parametrize(("shapes", "features", "settings", "options"), QUANTISED.values(), ids=QUANTISED)
def test_quantised_files_give_what_qonnx_does_to_within_a_code(tmp_path, shapes, features, settings, options):
    paths, event = files(tmp_path, quantised_file, shapes, options), random_event(7, 13, *features)
    wanted = plain_interaction({role: by_qonnx(path) for role, path in paths.items()}, event, **settings)
    scores = trigforge.load("interaction", score_bits=10, **paths, **settings).predict(event)["scores"]
    assert wanted.std() > 0.02 and np.abs(scores - wanted).max() <= 1 / 1023


def test_one_scale_everywhere_is_stored_in_its_own_bits(tmp_path):
    shapes, _, settings, options = QUANTISED["one scale everywhere"]
    spec = trigforge.load("interaction", **files(tmp_path, quantised_file, shapes, options), **settings).kernel.spec
    assert [str(vector.format) for vector in (spec.x, spec.state, spec.message)] == ["s14", "s6", "s6"]
    assert "entry0" not in spec.mlps["node_model"].network.vectors


@pytest.mark.parametrize("aggregation", ["sum", "mean", "max"])
def test_float_files_keep_the_budget_on_an_event_that_did_not_calibrate(tmp_path, aggregation):
    options = {"node_encoder": {"normalised": True}, "node_model": {"activation": "Tanh"}}
    paths = files(tmp_path, float_file, ENCODED, options)
    settings = {"steps": 3, "aggregation": aggregation, "directions": "both"}
    design = trigforge.load("interaction", random_event(300, 700, 4), score_bits=12, **paths, **settings)
    event = random_event(60, 140, 4, seed=1)
    wanted = plain_interaction({role: by_onnxruntime(path) for role, path in paths.items()}, event, **settings)
    assert 0 < (design.predict(event)["scores"] - wanted).std() < 0.01 * wanted.std()


def test_a_design_file_mixes_float_and_quantised_models(tmp_path):
    paths = files(tmp_path, float_file, PLAIN)
    float_file(tmp_path / "classifier.onnx", PLAIN["classifier"], ending="Sigmoid")
    quantised_file(tmp_path / "node_model.onnx", PLAIN["node_model"], entry=(2**-6, 10))
    lines = ['design = "interaction"', "[set]", *(f'{role} = "{role}.onnx"' for role in paths), "error_budget = 0.1"]
    (tmp_path / "mine.toml").write_text("\n".join(lines))
    result = trigforge.simulate(tmp_path / "mine.toml", event := random_event(12, 30, 3, 2))
    float_file(tmp_path / "classifier.onnx", PLAIN["classifier"])
    mlps = {role: (by_qonnx if role == "node_model" else by_onnxruntime)(path) for role, path in paths.items()}
    wanted = plain_interaction(mlps, event)
    error = np.sqrt(np.mean((result.outputs["scores"] - wanted) ** 2)) / wanted.std()
    assert result.passed and error < 0.1
    assert result.review.facts["source_model"]["error"] == pytest.approx(error, rel=0.01)


def test_events_back_to_back_give_what_each_gives_alone():
    design = trigforge.load("interaction", random_width=6)
    events = [random_event(n, e, 3, 4, seed=n) | {"y": np.zeros(e)} for n, e in ((9, 20), (5, 4), (30, 70))]
    alone = np.concatenate([design.predict(event)["scores"] for event in events])
    assert np.array_equal(design.predict(back_to_back(events))["scores"], alone)


@pytest.mark.parametrize(("nodes", "edges", "most"), [(28, 56, 100), (1344, 2688, 600)])
@pytest.mark.slow
def test_the_catalogue_design_takes_half_the_published_time(nodes, edges, most):
    design = trigforge.load("interaction")
    graph = design.kernel.maker.random(nodes, edges, seed=0)
    assert graph.edges == edges and np.bincount(graph.edge_index[1]).max() == 16
    result = trigforge.simulate(design, design.kernel.arrays(Events.of([graph])))
    assert result.passed and result.cycles == design.kernel.plan.cycles(nodes, edges) <= most
    assert max(wire.width for channel in design.rtl.channels for wire in channel.wires) <= 2048


def test_the_shipped_weights_accept_true_edges_and_not_those_that_bend_too_much():
    design, graph = trigforge.load("interaction"), labelled_graph(read_event(SAMPLE_EVENT))
    assert design.predict(graph)["scores"][graph["y"]].min() > 0.9
    graph["edge_attr"][:, 1] = 2
    assert design.predict(graph)["scores"].max() < 0.1


def test_the_published_weights_keep_their_auc(outside_data, tmp_path):
    graphs = elabd_graphs(outside_data)
    design = trigforge.load("interaction", back_to_back(graphs[:2]), **elabd_files(outside_data, tmp_path))
    real, event = np.concatenate([elabd_scores(outside_data, graph) for graph in graphs]), back_to_back(graphs)
    assert auc(real, event["y"]) > 0.98
    assert auc(design.predict(event)["scores"], event["y"]) == pytest.approx(auc(real, event["y"]), abs=0.002)


BAD_INPUTS = {
    r"x must have the shape \(nodes, 3\), not \(9, 2\)": {"x": np.zeros((9, 2))},
    r"edge_attr must have the shape \(edges, 4\), not \(4, 20\). Transpose": {"edge_attr": np.zeros((4, 20))},
    "edge_attr has 19 rows": {"edge_attr": np.zeros((19, 4))},
    r"edge_index\[0, 0\] is 9, out of range": {"edge_index": np.full((2, 20), 9)},
    r"x\[0, 0\] is nan": {"x": np.full((9, 3), np.nan)},
    "x has 31 nodes, .* Set capacity=31": {"x": np.zeros((31, 3))},
    "Set edge_capacity=26": {"edge_index": np.zeros((2, 26), int)},
    "n_nodes adds up to 17, but x has 9 rows": {"n_nodes": [9, 8], "n_edges": [20, 0]},
}


@pytest.mark.parametrize(("message", "change"), BAD_INPUTS.items())
def test_bad_inputs_are_refused(message, change):
    design = trigforge.load("interaction", random_width=2, capacity=30, edge_capacity=25)
    with pytest.raises(RefusedError, match=message):
        design.predict(random_event(9, 20, 3, 4) | change)


BAD_DESIGNS = {
    r"classifier takes 9 values, and is given 8: the node state \(2\)": ({"classifier": (9, 1)}, {}),
    "classifier gives 2 values, and must give one logit": ({"classifier": (8, 2)}, {}),
    "edge_model gives 4 values, and must give 2, as edge_attr has": ({}, {"steps": 2}),
    "leaves none for a node's state": ({}, {"directions": "both"}),
    "needs an edge_encoder": ({}, {"edge_input": "ends"}),
    "Set node_model too": ({}, {"node_model": None}),
}


@pytest.mark.parametrize(("message", "change"), BAD_DESIGNS.items())
def test_mlps_that_do_not_fit_together_are_refused(tmp_path, message, change):
    with pytest.raises(RefusedError, match=message):
        trigforge.load("interaction", **files(tmp_path, float_file, PLAIN | change[0]) | change[1])


def test_edge_features_are_never_dropped_on_a_guess(tmp_path):
    paths, event = files(tmp_path, quantised_file, ENCODED), random_event(7, 13, 4, 8)
    with pytest.raises(RefusedError, match="Set edge_input"):
        trigforge.load("interaction", directions="both", **paths).predict(event)
    assert trigforge.load("interaction", event, directions="both", **paths).kernel.spec.edge_attr.size == 8
