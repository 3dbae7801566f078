"""The shipped ONNX files, run by onnxruntime on pulses that they were not trained on."""

import re
from dataclasses import astuple

import numpy as np
import onnx
import pytest
from scipy.special import expit

from training.lar.evaluation import WEIGHTS, run
from trigforge.lar.merit import resolution, roc
from trigforge.lar.optimal_filter import design_filter
from trigforge.lar.pulses import FULL_SCALE, Conditions, simulate
from trigforge.lar.scale import max_sample

PARAMETERS = {"cnn2": 94, "cnn3": 94, "cnn4": 88, "rnn": 89, "lstm": 491, "lstm-window": 491}
SAMPLES_SEEN = {"cnn2": 29, "cnn3": 28, "cnn4": 13, "rnn": 5, "lstm-window": 5}
FILES = {name: WEIGHTS / f"{name}.onnx" for name in PARAMETERS}
FILTER = design_filter(Conditions())


@pytest.fixture(scope="module", params=range(3))
def readout(request):
    return simulate(Conditions(pileup=140), channels=16, seed=request.param)


def tensors(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.mark.parametrize("name", FILES)
def test_it_beats_the_optimal_filter(name, readout):
    network = resolution(run(FILES[name], readout.samples), readout.energy)
    baseline = resolution(FILTER.energies(readout.samples), readout.energy)
    assert network.overall < 0.85 * baseline.overall and network.close < 0.85 * baseline.close
    assert network.elsewhere < 0.6 * baseline.elsewhere
    # The maximum finder drops deposits, and the networks must not owe their lead to that alone.
    unselected = resolution(FILTER.amplitudes(readout.samples), readout.energy)
    assert network.overall < unselected.overall and network.close < unselected.close


@pytest.mark.parametrize("name", FILES)
def test_it_beats_the_filter_on_the_largest_signals_that_it_takes(name):
    limit = max_sample(onnx.load(FILES[name]), name)
    assert limit >= FULL_SCALE
    for largest in {FULL_SCALE, min(limit, 1000)}:
        conditions = Conditions(max_signal=largest)
        cells = simulate(conditions, channels=16)
        network, baseline = (
            np.array(astuple(resolution(found, cells.energy)))
            for found in (run(FILES[name], cells.samples), design_filter(conditions).energies(cells.samples))
        )
        assert (network < baseline).all()


@pytest.mark.parametrize("name", ["cnn3", "cnn4"])
def test_the_tag_finds_deposits_better_than_the_filter(name, readout):
    tag = run(FILES[name], readout.samples, "tag")
    assert tag.min() >= 0 and tag.max() <= 1
    assert roc(tag, readout.energy).area > roc(FILTER.amplitudes(readout.samples), readout.energy).area


@pytest.mark.parametrize("name", FILES)
def test_parameters(name):
    weights = tensors(onnx.load(FILES[name])).values()
    # ONNX gives a recurrent cell two bias vectors, and ours leave the second at zero.
    assert sum(map(np.count_nonzero, weights)) == PARAMETERS[name]
    assert all(array.dtype == np.float32 and np.abs(array).max() < 8 for array in weights)


@pytest.mark.parametrize("name", SAMPLES_SEEN)
def test_the_samples_that_a_result_depends_on(name):
    lookahead = int({entry.key: entry.value for entry in onnx.load(FILES[name]).metadata_props}["lookahead"])
    x = simulate(Conditions(max_gap=8), crossings=80, channels=64).samples
    changed = x.copy()
    changed[40] += 1
    moved = np.flatnonzero((run(FILES[name], x) != run(FILES[name], changed)).any(axis=1))
    assert lookahead <= 5 and moved.tolist() == list(range(40 - lookahead, 40 - lookahead + SAMPLES_SEEN[name]))


def test_the_single_cell_forgets_a_burst():
    x = simulate(Conditions(), crossings=600, channels=16).samples
    burst = simulate(Conditions(max_signal=15, max_gap=4), crossings=200, channels=16, seed=1).samples
    difference = np.abs(run(FILES["lstm"], np.r_[burst, x[200:]]) - run(FILES["lstm"], x)).max(axis=1)
    assert difference[200:220].max() > 0.1 and difference[450:].max() < 0.001


def test_the_single_cells_state_stays_small():
    model = onnx.load(FILES["lstm"])
    cell = next(node for node in model.graph.node if node.op_type == "LSTM")
    w, r, b = (tensors(model)[name][0] for name in cell.input[1:4])
    hidden = state = np.zeros((16, 10))
    largest = 0
    for x in simulate(Conditions(pileup=200), channels=16).samples:
        i, o, f, c = np.split(x[:, None] @ w.T + hidden @ r.T + b[:40], 4, axis=1)
        state = expit(f) * state + expit(i) * np.tanh(c)
        hidden = expit(o) * np.tanh(state)
        largest = max(largest, np.abs(state).max())
    assert largest < 8


@pytest.mark.parametrize("name", FILES)
def test_no_source_path_is_left_in_the_file(name):
    assert not re.search(rb"\.py\b|site-packages", FILES[name].read_bytes())
