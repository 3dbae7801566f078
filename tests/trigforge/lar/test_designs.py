import json
import shlex
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from typer.testing import CliRunner

import trigforge
from tests.onnx_models import Graph
from training.lar.evaluation import run as onnxruntime_output
from trigforge.cli import app
from trigforge.importers.calibration import relative_error
from trigforge.lar import designs, merit
from trigforge.lar.optimal_filter import design_filter
from trigforge.lar.pulses import ORBIT, Conditions, simulate
from trigforge.testbenches.nn import stream_bench

load = cache(trigforge.load)
WEIGHTS = Path(designs.__file__).parent / "weights"
#: Channels an instance, the most cycles of latency, and the most multipliers with loadable weights.
GOALS = {
    "cnn2": (12, 30, 90),
    "cnn3": (12, 30, 87),
    "cnn4": (12, 30, 78),
    "rnn": (14, 35, 176),
    "lstm": (14, 70, 480),
    "lstm-window": (14, 70, 2360),
}


@pytest.fixture(scope="module")
def cells():
    return simulate(Conditions(), crossings=1000, channels=48, seed=77)


@pytest.mark.parametrize("name", GOALS)
def test_each_network_fits_its_clock_is_near_float_and_beats_the_filter(name, cells):
    design = load(f"lar-{name}")
    plan, (channels, latency, multipliers) = design.kernel.plan, GOALS[name]
    assert plan.channels == channels and plan.latency <= latency and plan.multipliers <= multipliers
    y = design.predict({"x": cells.samples})["y"][:-5]
    assert relative_error(y, onnxruntime_output(WEIGHTS / f"{name}.onnx", cells.samples)[:-5]) < 0.01
    ours, theirs = (
        merit.resolution(found, cells.energy[:-5])
        for found in (y, design_filter(Conditions()).energies(cells.samples)[:-5])
    )
    assert ours.overall < theirs.overall and ours.close < theirs.close


def test_the_filter_is_near_its_float_reference(cells):
    y = trigforge.load("lar-of").predict({"x": cells.samples})["y"]
    assert relative_error(y, design_filter(Conditions()).energies(cells.samples)) < 0.01


@pytest.mark.parametrize("name", ["of", *GOALS])
def test_no_result_uses_a_sample_past_its_look_ahead(name, cells):
    design, x = load(f"lar-{name}"), cells.samples[:60, :8]
    changed = np.concatenate([x[:46], x[46:] + 3])
    before, after = (design.predict({"x": samples})["y"] for samples in (x, changed))
    assert (before[:41] == after[:41]).all() and (before[41:] != after[41:]).any()


def test_an_orbit_of_384_channels_with_their_own_weights():
    result = trigforge.simulate(trigforge.load("lar-cnn4", channels=384, crossings=ORBIT), engine="native")
    facts = result.review.facts
    assert result.passed and result.outputs["y"].shape == (ORBIT, 384)
    assert (result.ii, facts["instances"], facts["within_latency"], facts["lookahead"]) == (1, 32, True, 4)
    assert facts["source_model"]["within_budget"]


def test_a_channels_own_weights_and_pulses_reach_no_other(cells):
    design, x = trigforge.load("lar-rnn"), cells.samples[:100, :15]
    usual = {name: values[:1].repeat(15, axis=0) for name, values in design.kernel.workload(0).items() if "." in name}
    louder = np.where(np.arange(15) == 4, -x, x)
    own = {
        name: values * np.where(np.arange(15) == 13, 0.5, 1).reshape(-1, *[1] * (values.ndim - 1))
        for name, values in usual.items()
    }
    before, after = (trigforge.simulate(design, inputs) for inputs in ({"x": x, **usual}, {"x": louder, **own}))
    assert before.passed and after.passed
    assert np.flatnonzero((before.outputs["y"] != after.outputs["y"]).any(axis=0)).tolist() == [4, 13]


@pytest.mark.parametrize("name", ["lar-cnn4", "lar-rnn"])
def test_constant_weights_need_no_multiplier(name):
    design = trigforge.load(name, weights="constant")
    result = trigforge.simulate(design, engine="native")
    assert result.passed and result.review.facts["source_model"]["within_budget"]
    assert design.kernel.plan.multipliers == 0 and " * " not in design.verilog["trigforge_top.v"]


def test_segments_bring_the_rnn_under_136_multipliers(cells):
    design = trigforge.load("lar-rnn", segments=True)
    assert design.verilog["trigforge_top.v"].count(" * ") == design.kernel.plan.multipliers == 132
    # The float model that it is held to is the plain RNN, here with quite other weights in each channel.
    inputs, rng = design.kernel.workload(0), np.random.default_rng(0)
    for name in ("dense0.weights", "dense0.bias", "dense3.weights"):
        inputs[name] = inputs[name] * rng.uniform(0.8, 1, inputs[name].shape)
    result = trigforge.simulate(design, inputs)
    assert result.passed and result.latency <= 35 and result.review.facts["source_model"]["within_budget"]


@pytest.mark.parametrize("name", ["lar-of", "lar-cnn2", "lar-lstm-window"])
def test_segments_are_refused_for_other_networks(name):
    with pytest.raises(trigforge.RefusedError, match="ReLU RNN on a sliding window"):
        trigforge.load(name, segments=True)


def test_an_lstm_that_cannot_close_is_refused():
    with pytest.raises(trigforge.RefusedError, match=r"cannot close within one bunch crossing at 320 MHz.* 560"):
        trigforge.load("lar-lstm", clock_mhz=320)


def test_a_recurrence_that_needs_it_takes_a_bit_less_if_the_budget_allows():
    assert trigforge.load("lar-lstm", clock_mhz=480).kernel.plan.channels == 12
    with pytest.raises(trigforge.RefusedError, match="cannot close"):
        trigforge.load("lar-lstm", clock_mhz=480, weight_bits=15, internal_bits=15, io_bits=15)


def test_a_long_run_that_fails_still_names_the_first_layer(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(stream_bench, "LEAN_SAMPLES", 1)
    design, inputs = trigforge.load("lar-cnn4"), {"x": cells.samples[:50, :12]}
    assert "dense1" not in trigforge.simulate(design, inputs).run.traces
    for name, text in design.verilog.items():
        (tmp_path / name).write_text(text.replace(") * $signed(", ") + $signed(", 1))
    assert trigforge.simulate(design, inputs, rtl=tmp_path).first_difference == "dense1"


def command(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(Path("build/report.json").read_text())["designs"]


def test_history_is_the_same_on_one_core_and_two_and_in_any_batches(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", x=cells.samples[:200], energy=cells.energy[:200])
    two = command("sim lar-rnn lar-cnn4 --input x.npz --jobs 2")
    monkeypatch.setattr(stream_bench, "VALUES", 1)
    assert command("sim lar-rnn lar-cnn4 --input x.npz --jobs 1") == two
    page = Path("build/report.html").read_text()
    assert all(words in page for words in ("gap in crossings", "tagger", "fixed point less float", "Look-ahead"))


def test_a_spreadsheet_and_a_users_own_file_give_the_same_energies(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = cells.samples[:40, :3].round(4)
    rows = [";".join(map(str, row)) for row in x]
    Path("x.csv").write_text("\r\n".join(["Run 7;;", "", "cell a;cell b;cell c", *rows[:9], ";;", *rows[9:], ""]))
    command(f"sim {WEIGHTS / 'cnn4.onnx'} --input x.csv --set channels=3")
    assert (np.load("build/cnn4/outputs.npz")["y"] == trigforge.load("lar-cnn4").predict({"x": x})["y"]).all()


def lone_pulses(*energies):
    """A channel for each, with its deposit at crossing 30."""
    return {"x": np.outer(np.pad(Conditions().pulse, (30, 10)), energies)}


@pytest.mark.parametrize("name", ["of", *GOALS])
def test_a_pulse_of_any_size_is_read_rightly_or_refused(name):
    def check(design, *energies):
        y = design.predict(lone_pulses(*energies))["y"]
        assert y[30] == pytest.approx(energies, rel=0.04, abs=0.15)
        assert (np.abs(np.delete(y, 30, axis=0)).max(axis=0) < 0.08 * np.array(energies) + 0.1).all()

    check(design := load(f"lar-{name}"), *range(1, 17))
    limited = name in ("cnn3", "lstm", "lstm-window")
    words = "x reaches 17 GeV, at crossing 32 of channel 1.*" + (
        "trained for samples of up to 16" if limited else "Load"
    )
    for run in (design.predict, partial(trigforge.simulate, design)):
        with pytest.raises(trigforge.RefusedError, match=words):
            run(lone_pulses(1, 17))
    if limited:
        with pytest.raises(trigforge.RefusedError, match=words):
            trigforge.load(f"lar-{name}", lone_pulses(1, 17))
    else:
        # The input's format then ends at 512, and all the layers must follow it there.
        check(trigforge.load(f"lar-{name}", lone_pulses(200), io_bits=18, internal_bits=18), 10, 200, 512)


def test_full_scale_sets_the_range_without_inputs():
    for full_scale, form in ((2, "s18.16"), (100, "s18.10")):
        design = trigforge.load("lar-of", full_scale=full_scale)
        assert design.kernel.fixed.describe("x") == form and design.predict(design.kernel.workload(0))
        assert design.predict(lone_pulses(full_scale))["y"][30] == pytest.approx(full_scale, abs=0.1)
    with pytest.raises(trigforge.RefusedError, match="trained for 16 at most"):
        trigforge.load("lar-lstm", full_scale=20)


def test_a_users_model_states_its_own_largest_sample(tmp_path):
    model = onnx.load(WEIGHTS / "cnn4.onnx")
    for text, words in (("3", "up to 3 GeV"), ("-1", "above 0"), ("nan", "above 0"), ("big", "above 0")):
        onnx.helper.set_model_props(model, {"lookahead": "4", "max_sample": text})
        onnx.save(model, tmp_path / "model.onnx")
        with pytest.raises(trigforge.RefusedError, match=words):
            trigforge.load(tmp_path / "model.onnx", lone_pulses(3.5))


def test_a_maximum_that_falls_the_other_way_than_in_float_fails_no_run():
    first = lone_pulses(2)["x"]
    second, amplitudes = np.roll(first, 1), design_filter(Conditions()).amplitudes
    lead, catching = (np.diff(amplitudes(x)[30:32, 0]) for x in (first, second))
    x = first + second * (-lead / catching + np.linspace(-2e-5, 2e-5, 12))
    result = trigforge.simulate(load("lar-of"), {"x": x})
    assert result.passed and result.review.facts["source_model"]["error"] > 0.1


@pytest.mark.parametrize(
    ("inputs", "settings", "words"),
    [
        ({"x": np.zeros((9, 4))}, {"channels": 5}, "4 columns, and channels is 5"),
        ({"x": np.zeros((9, 4, 2))}, {}, "crossings x channels"),
        ({"x": np.zeros((9, 4)), "energy": np.zeros((4, 9))}, {}, r"energy must have the shape \(9, 4\)"),
        ({"x": np.zeros((9, 4)), "dense2.bias": np.zeros(4)}, {}, "Did you mean 'dense1.bias'"),
        ({"x": np.zeros((9, 4)), "dense1.weights": np.zeros((3, 5))}, {}, r"shape \(4, 1, 5\)"),
        ({"x": np.zeros((9, 4)), "dense1.bias": np.zeros(4)}, {"weights": "constant"}, "all channels share"),
        ({"x": np.zeros((1 << 18, 1))}, {}, "past the limit"),
        (None, {"clock_mhz": 30}, "at least the 40 MHz"),
    ],
)
def test_bad_input(inputs, settings, words):
    with pytest.raises(trigforge.RefusedError, match=words):
        trigforge.load("lar-of", inputs, **settings)


def users_model(kind):
    """Sequence and sliding models of our own making."""
    rng = np.random.default_rng(3)

    def weights(*shape):
        return rng.normal(0, 0.4, shape)

    if kind == "strided":
        graph = Graph(1, "T").op("Conv", weights(3, 1, 3), weights(3), pads=[2, 0], strides=[2]).op("Softsign")
        return graph.op("Conv", weights(1, 3, 2), dilations=[2], pads=[2, 0])
    graph = Graph(4 if kind == "sliding GRU" else "T", 1).op("Transpose", perm=[1, 0, 2])
    graph.op("GRU", weights(1, 6, 1), weights(1, 6, 2), weights(1, 12), hidden_size=2, linear_before_reset=1)
    if kind == "sliding GRU":
        return graph.op("Slice", *np.array([[3], [4], [0]])).op("Reshape", np.array([1, 2])).op("MatMul", weights(2, 1))
    return graph.op("Reshape", np.array([1, -1, 2])).op("MatMul", weights(2, 1))


@pytest.mark.parametrize("kind", ["strided", "sliding GRU", "single GRU cell"])
def test_a_users_model_serves_any_number_of_channels(kind, cells, tmp_path):
    path, x = users_model(kind).save(tmp_path / "model.onnx"), cells.samples[:60, :17].astype(np.float32)
    result = trigforge.simulate(trigforge.load(path, {"x": x}, channels=17, lookahead=0, clock_mhz=640))
    assert result.passed and result.review.facts["instances"] == 2

    session = onnxruntime.InferenceSession(path)
    shape = [1, 1, -1] if kind == "strided" else [1, -1, 1]
    for channel in (0, 16):
        record = x[:, channel]
        pieces = sliding_window_view(np.pad(record, (3, 0)), 4) if kind == "sliding GRU" else [record]
        wanted = np.concatenate([session.run(None, {"x": piece.reshape(shape)})[0].ravel() for piece in pieces])
        assert relative_error(result.outputs["y"][:, channel], wanted) < 0.02


def test_a_look_ahead_between_two_strides_is_refused(tmp_path):
    with pytest.raises(trigforge.RefusedError, match="multiple of 2"):
        trigforge.load(users_model("strided").save(tmp_path / "model.onnx"), lookahead=1)


def test_a_design_file_finds_its_pulse_and_a_crossing_is_whole_cycles(tmp_path):
    np.savetxt(tmp_path / "shape.txt", Conditions().pulse)
    (tmp_path / "cell.toml").write_text('design = "lar-of"\n[set]\npulse = "shape.txt"\nclock_mhz = 500\n')
    result = trigforge.simulate(trigforge.load(tmp_path / "cell.toml", crossings=np.int64(50)), engine="native")
    assert result.passed and result.clock_mhz == 480
    assert result.review.facts["latency_ns"] == pytest.approx(result.latency / 0.48)
