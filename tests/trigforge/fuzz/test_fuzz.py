import json
import os
import re
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import trigforge
from tests.commands import run
from tests.exports import DEFAULT, slow_but
from trigforge import Item, Trial
from trigforge.fuzz.campaign import _save
from trigforge.fuzz.drawing import endless
from trigforge.fuzz.rounds import Fuzzer, Round
from trigforge.fuzz.saved import read_failure
from trigforge.fuzz.shrinking import shrink
from trigforge.fuzz.subjects import DRAWN, Configuration, every_subject
from trigforge.hdl_gen.top import without_power_up

SUBJECTS = {subject.name: subject for subject in every_subject()}
#: That network's formats hold all that its inputs give it, even at their extremes.
UNREACHED = {"muon-lstm": ["a value that saturates"]}


pytestmark = pytest.mark.usefixtures("elsewhere")


def tried(design, count):
    """The corner cases hit by the design's directed trials and by `count` seeded ones, which must all pass."""
    fuzzer = Fuzzer(design, None)
    assert fuzzer.run(0, 0).fault is None
    for _, trial in islice(endless(trigforge.strategies.trials(design), 0), count):
        assert fuzzer.fault(trial) is None
    return fuzzer.result.hits


@pytest.mark.parametrize("name", slow_but(DEFAULT, [name for name in SUBJECTS if name not in DRAWN]))
def test_each_small_design_passes_a_seeded_slice_that_hits_every_corner(name):
    hits = tried(SUBJECTS[name].own.load(Path()), 80)
    assert len(hits) > 5 and [corner for corner, count in hits.items() if not count] == UNREACHED.get(name, [])


@pytest.mark.parametrize("name", [*DRAWN, "mlp", "radius", "components"])
def test_a_drawn_configuration_passes(name):
    drawn = SUBJECTS[name].configuration(1, seed=3)
    assert drawn == SUBJECTS[name].configuration(1, seed=3) != SUBJECTS[name].configuration(1, seed=4)
    assert tried(drawn.load(Path()), 15)


def test_fuzzed_registers_start_as_junk():
    ours = trigforge.load("mvau").rtl
    before, after = (
        re.findall(r"reg .*= \d+'h", "".join(rtl.files.values())) for rtl in (ours, without_power_up(ours))
    )
    assert len(before) > 50 and not after


def planted(name, pattern, replacement):
    """The arguments for a small design's export with one fault in it."""
    small = trigforge.CATALOGUE[name].small
    trigforge.write_export(trigforge.load(name, **small), "planted", name="dut")
    file = Path("planted/rtl/dut_top.v")
    text, count = re.subn(pattern, replacement, file.read_text(), count=1)
    assert count
    file.write_text(text)
    return " ".join([name, *(f"--set {key}={value}" for key, value in small.items()), "--rtl planted"])


def test_a_missing_forward_between_two_unions_is_found_shrunk_and_replayed_on_both_engines():
    arguments = planted("components", r"write_address == choosing1(?=\)\) \?)", "1'h0")
    said = run(f"fuzz {arguments} --minutes 1 --seed 0 --jobs 1 --no-coverage", status=1)
    (file,) = Path("build/failures").iterdir()
    saved = read_failure(file)
    assert f"saved in {file}" in said
    assert saved.message in said and f"trigforge sim {file} --waves" in said and file.stat().st_size < 2000
    assert sum(len(item.inputs["scores"]) for item in saved.trial.items) <= 5
    assert json.loads(Path("build/fuzz.json").read_text())["subjects"][0]["failures"][0]["file"] == str(file)
    for engine in ("native", "cocotb"):
        assert saved.message in run(f"sim {file} --engine {engine} --waves", status=1)
        assert next(Path("build").glob("components-*/waves.vcd")).stat().st_size
    trigforge.write_export(trigforge.load("components", **saved.set), "mended")
    assert "PASS" in run(f"sim {file} --rtl mended")


def test_a_fault_that_only_a_reset_in_mid_event_shows_is_found():
    arguments = planted("mvau", r"\n +if \(rst\) begin\n +row <= \S+\n +end", "")
    assert "PASS" in run(f"sim {arguments} --engine native --stall 0.5")
    run(f"fuzz {arguments} --minutes 1 --seed 0 --jobs 1 --no-coverage", status=1)
    first, _ = read_failure(*Path("build/failures").iterdir()).trial.items
    assert first.cut is not None and len(first.inputs["x"]) == 1


def test_the_command_reports_corners_and_coverage():
    said = run("fuzz mvau --minutes 0.01 --seed 1 --jobs 1")
    (subject,) = json.loads(Path("build/fuzz.json").read_text())["subjects"]
    line, toggle = (subject["coverage"][kind] for kind in ("line", "toggle"))
    assert "PASS" in said and subject["trials"] > 3 and subject["corners"]["inferences back to back"]
    assert 0.9 < line["hit"] / line["points"] <= 1 and 0.8 < toggle["hit"] / toggle["points"] < 1
    assert "a reset in mid-event" in Path("build/fuzz.html").read_text()


def test_coverage_follows_the_inputs():
    little, much = (trigforge.simulate("mvau", x, engine="native", coverage=True) for x in ({"x": np.zeros(22)}, None))
    assert little.coverage.toggle.points == much.coverage.toggle.points
    assert 0 < little.coverage.toggle.hit < 0.9 * much.coverage.toggle.hit
    assert "Coverage" in trigforge.write_report([much]).read_text()


@pytest.mark.parametrize("name", DRAWN)
def test_a_failure_of_a_drawn_network_is_saved_with_it_and_moves_with_it(name):
    drawn = SUBJECTS[name].configuration(1, seed=3)
    design = drawn.load(Path())
    trial = Trial((Item(design.kernel.workload(0), pause=3, cut=0.5), Item(design.kernel.workload(1))), 0.1, 0.5, 7)
    found = _save(name, drawn, Round(fault="made up", trial=trial), Path("here"))
    Path("here").rename("there")
    again = trigforge.simulate(Path("there") / found.file.name)
    assert again.passed and again.run.digest == trigforge.simulate(design, trial).run.digest


def test_a_saved_array_comes_back_exactly():
    inputs = {"a": np.array([[-np.inf, np.nan, 1 / 3]], np.float32), "b": np.array([1 << 70, -3]), "c": np.array(True)}
    found = _save("mvau", Configuration("mvau"), Round(fault="made up", trial=Trial((Item(inputs),))), Path())
    for name, array in read_failure(found.file).trial.plain.items():
        np.testing.assert_array_equal(array, inputs[name], strict=True)


def test_ctrl_c_in_a_build_leaves_no_process_and_no_file(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "trigforge", "fuzz", "layers", "--minutes", "9", "--jobs", "1", "--seed", "0"]
    options = {"env": os.environ | {"TMPDIR": str(scratch)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **options) as fuzz:
        while fuzz.poll() is None and not list(scratch.glob("*/*/models/*/cpp/piece*")):
            time.sleep(0.05)
        os.killpg(fuzz.pid, signal.SIGINT)
        assert "Traceback" not in fuzz.communicate()[1] and fuzz.returncode == 130
    states = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    assert [line for line in states if int(line.split()[0]) == fuzz.pid and "Z" not in line] == []
    assert list(scratch.iterdir()) == [] and not Path(".hypothesis").exists()


def test_shrinking_keeps_just_what_the_fault_needs():
    rows = np.arange(120).reshape(40, 3)
    noise = Item({"x": rows + 500, "weights": np.ones(40)}, joined=True, pause=9)
    trial = Trial((noise, Item({"x": rows, "weights": np.arange(40)}), noise), 0.5, 0.5)

    def fails(trial):
        return any({7, 31} <= set(item.inputs.get("weights", ())) and "x" in item.inputs for item in trial.items)

    small = shrink(trial, fails)
    (item,) = small.items
    assert item.inputs["weights"].tolist() == [7, 31] and item.inputs["x"].shape == (2, 1) and not small.stall


GOOD = {
    "message": "",
    "design": "mvau",
    "items": [{"inputs": {"x": {"type": "int8", "shape": [22], "values": [0] * 22}}}],
}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"message"', '"format": 2, "message"', "format"),
        ("[22]", "[22, 9]", "has 22 values"),
        ("[0, ", "[300, ", "does not fit its type"),
        ("[0, ", '["inf", ', "does not fit its type"),
        ("int8", "O", "type"),
        ('"mvau"', '"a.failure.json"', "no saved failure"),
        (json.dumps(GOOD["items"][0]["inputs"]), "null", "no capacity"),
        ("}]}", "", "truncated"),
    ],
)
def test_a_damaged_failure_file_is_refused(old, new, words):
    Path("a.failure.json").write_text(json.dumps(GOOD))
    assert "PASS" in run("sim a.failure.json")
    Path("a.failure.json").write_text(json.dumps(GOOD).replace(old, new))
    assert words in run("sim a.failure.json", status=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("mvua", "Did you mean"),
        ("mvau --minutes 0", "minutes"),
        ("--set ii=2", "Name the design"),
        ("mvau --rtl .", "no Verilog"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    assert words in run(f"fuzz {arguments}", status=2)


def test_a_configuration_is_kept_apart_from_its_subjects_own():
    assert SUBJECTS["mvau"].configuration(4, 0) == Configuration("mvau", trigforge.CATALOGUE["mvau"].small)


def test_a_stage_of_a_chain_is_drawn_too():
    own, drawn = (SUBJECTS["hit-search-search"].configuration(turn, 0).load(Path()).kernel for turn in (0, 1))
    assert type(own) is type(drawn) and own.settings != drawn.settings


def test_a_fault_that_does_not_come_again_is_still_reported(monkeypatch):
    fuzzer, faults = Fuzzer(SUBJECTS["mvau"].own.load(Path()), None), iter([None] * 30 + ["once"])
    monkeypatch.setattr(fuzzer, "fault", lambda trial, review: next(faults, None))
    result = fuzzer.run(0, 60)
    assert result.fault == "once" and result.trial.items


def test_a_subject_whose_first_draws_are_refused_is_still_built():
    (result,) = trigforge.run_fuzzer("qonnx", minutes=0.001, jobs=1, coverage=False)
    assert result.passed and result.builds == 1 and result.trials


@pytest.mark.parametrize("arguments", ["layers --set ii=3", "old.failure.json"])
def test_what_would_be_ignored_is_refused(arguments):
    assert "Error" in run(f"fuzz {arguments}", 2)


def test_an_input_that_loads_weights_twice_is_followed_by_a_fresh_load():
    design, rng = trigforge.load("lar-of", **trigforge.CATALOGUE["lar-of"].small), np.random.default_rng(0)
    inputs = {"x": rng.uniform(-1, 1, (5, 13)), "dense1.weights": rng.uniform(-1, 1, (13, 1, 5))}
    inputs["dense1.bias"] = np.zeros((13, 1))
    trial = trigforge.Trial((trigforge.Item(inputs), trigforge.Item(inputs, joined=True)))
    assert trigforge.simulate(design, trial).failures == []
