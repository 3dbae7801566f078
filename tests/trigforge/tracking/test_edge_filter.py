"""The edge filter as users meet it."""

import numpy as np
import pytest
from scipy.special import expit

import trigforge
from tests.graph_networks import by_onnxruntime, by_qonnx, float_file, quantised_file, random_event
from trigforge import RefusedError
from trigforge.fuzz.trials import Item, Trial

SMALL = trigforge.CATALOGUE["edge-filter"].small


@pytest.mark.parametrize("outward", [False, True])
def test_a_quantised_file_gives_what_qonnx_does_to_within_a_code(tmp_path, outward):
    path = quantised_file(tmp_path / "filter.onnx", (8, 6, 1), entry=(2**-10, 14), leaving=None, sigmoid=True)
    event = random_event(9, 25, 4)
    pairs = [sorted(pair) if outward else pair for pair in event["edge_index"].T.tolist()]
    wanted = by_qonnx(path)([[*event["x"][r], *event["x"][s]] for s, r in pairs])[:, 0]
    found = trigforge.load("edge-filter", model=path, outward=outward).predict(event)
    assert found["edge_index"].T.tolist() == pairs
    assert wanted.std() > 0.05 and np.abs(found["scores"] - wanted).max() <= 1 / 255


def test_a_float_file_keeps_the_budget_on_an_event_that_did_not_calibrate(tmp_path):
    path, event = float_file(tmp_path / "filter.onnx", (6, 9, 1), normalised=True), random_event(50, 200, 3, seed=1)
    design = trigforge.load("edge-filter", random_event(400, 900, 3), model=path, score_bits=12)
    wanted = expit(by_onnxruntime(path)(np.hstack(event["x"][event["edge_index"][::-1]]))[:, 0])
    assert 0 < (design.predict(event)["scores"] - wanted).std() < 0.01 * wanted.std()


def test_only_scores_above_the_cut_pass_and_the_setting_replaces_the_inputs_cut():
    event = random_event(40, 301, 3)
    everything = trigforge.load("edge-filter", **SMALL).predict(event)
    cut = np.sort(everything["scores"])[150]
    above = everything["scores"] > cut
    for settings, given in (({}, cut), ({"cut": cut}, 0)):
        design = trigforge.load("edge-filter", **SMALL, **settings)
        result = trigforge.simulate(design, event | {"cut": given})
        assert result.passed and result.cycles == design.kernel.plan.cycles(40, 301)
        assert np.array_equal(result.outputs["edge_index"], everything["edge_index"][:, above])
        assert np.array_equal(result.outputs["scores"], everything["scores"][above])
        assert result.outputs["n_edges"].tolist() == [above.sum()]


def test_components_takes_the_scores_exactly():
    found = trigforge.load("edge-filter").predict(random_event(40, 301, 3))
    events = (
        trigforge.load("components", score_bits=8)
        .kernel.bench(found | {"n_nodes": np.array(40), "cut": np.array(0)})
        .events
    )
    assert np.array_equal(events.graphs[0].scores / 255, found["scores"])


def test_a_flagged_event_or_a_reset_leaves_the_next_unharmed():
    design = trigforge.load("edge-filter", **SMALL)
    event = design.kernel.workload(0)
    items = Item(event), Item(None, joined=True), Item(event, joined=True), Item(event, cut=0.6), Item(event)
    assert trigforge.simulate(design, Trial(items, gaps=0.2, stall=0.4)).failures == []


def test_bad_models_and_cuts_are_refused(tmp_path):
    with pytest.raises(RefusedError, match="not 7 values to 1"):
        trigforge.load("edge-filter", model=float_file(tmp_path / "odd.onnx", (7, 1)))
    with pytest.raises(RefusedError, match="ends in Softmax"):
        trigforge.load("edge-filter", model=float_file(tmp_path / "soft.onnx", (6, 2), ending="Softmax"))
    with pytest.raises(RefusedError, match="cut must be one number"):
        trigforge.load("edge-filter").predict(random_event(5, 6, 3) | {"cut": [0.1, 0.2]})
