"""A chain of two small networks, through every command."""

import json
import re

import numpy as np
import pytest
from distributed import LocalCluster

import trigforge
from trigforge.chain import make_stage
from trigforge.nn.seeded import Mlp


class Two(trigforge.Chain):
    """Each row goes through both networks by itself."""

    def __init__(self, settings, inputs):
        shapes = {"first": "7-10-3", "second": "3-2"}
        self.stages = {name: make_stage(Mlp, settings, name, shape=shape, ii=12) for name, shape in shapes.items()}

    def flow(self, inputs, run):
        return {"y": np.concatenate([each["y"] for each in run.each([{"x": row[None]} for row in inputs["x"]])])}

    def piece(self, inputs, run):
        return run("second", {"x": run("first", inputs)["y"]})

    def workload(self, seed):
        return {"x": np.random.default_rng(seed).integers(-32, 32, (3, 7))}

    def stimuli(self):
        return self.stages["first"].stimuli()


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(trigforge.CATALOGUE, "two", trigforge.Entry("tests.trigforge.test_chain:Two", ""))


X = {"x": np.random.default_rng(1).integers(-32, 32, (40, 7))}


def test_cycles_are_the_sums_of_the_stages_on_any_number_of_workers(tmp_path):
    design = trigforge.load("two", X)
    alone, shared = (trigforge.simulate(design, jobs=jobs) for jobs in (1, 2))
    assert shared.passed and alone.run.digest == shared.run.digest
    assert np.array_equal(shared.outputs["y"], design.predict(X)["y"]) and len(np.unique(shared.outputs["y"])) > 5
    one = {
        stage: trigforge.simulate(trigforge.load("two", stage=stage), {"x": np.zeros((1, size))}).cycles
        for stage, size in (("first", 7), ("second", 3))
    }
    assert shared.cycles == 40 * sum(one.values())
    assert "first (bottleneck)" in trigforge.write_report([shared], tmp_path).read_text()
    (entry,) = json.loads((tmp_path / "report.json").read_text())["designs"]
    assert {stage: (each["runs"], each["cycles"]) for stage, each in entry["stages"].items()} == {
        stage: (40, 40 * cycles) for stage, cycles in one.items()
    }


def test_a_fault_in_an_exported_stage_is_named(tmp_path):
    trigforge.write_export("two", tmp_path)
    assert trigforge.simulate("two", X, rtl=tmp_path, jobs=1).passed
    file = tmp_path / "second" / "rtl" / "two_second_top.v"
    file.write_text(re.sub(r"(assign m_axis_\w+_tdata = )", r"\1~", file.read_text()))
    result = trigforge.simulate("two", X, rtl=tmp_path, jobs=1)
    assert (result.passed, result.first_difference, result.outputs, result.cycles) == (False, "second", None, None)
    assert result.diagnosis[0].startswith("In the stage second")


def test_the_threads_of_a_dask_worker_count_each_piece_once():
    design = trigforge.load("two", {"x": np.tile(X["x"], (3, 1))})
    with LocalCluster(n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address=None) as cluster:
        shared = trigforge.simulate(design, scheduler=cluster.scheduler_address)
    alone = trigforge.simulate(design, jobs=1)
    assert shared.passed and (shared.cycles, shared.run.digest) == (alone.cycles, alone.run.digest)


def test_an_edited_stage_stops_the_whole_export(tmp_path):
    before = trigforge.write_export("two", tmp_path).read_text()
    (tmp_path / "second" / "README.md").write_text("mine")
    with pytest.raises(trigforge.RefusedError, match="Nothing was written"):
        trigforge.write_export(trigforge.load("two", clock_mhz=299), tmp_path)
    assert (tmp_path / "manifest.json").read_text() == before
    assert json.loads((tmp_path / "first" / "manifest.json").read_text())["clock_mhz"] == 300


def test_a_stage_takes_settings_of_its_own_and_is_named_when_it_refuses(tmp_path):
    (tmp_path / "wide.toml").write_text('design = "two"\n[set]\nsecond.shape = "3-4"')
    for design in (trigforge.load(tmp_path / "wide.toml"), trigforge.load("two", **{"second.shape": "3-4"})):
        assert design.predict(X)["y"].shape == (40, 4)
    with pytest.raises(trigforge.RefusedError, match="no stage 'third'"):
        trigforge.load("two", **{"third.ii": 3})
    with pytest.raises(trigforge.RefusedError, match=r"stage second, whose own settings are second\.KEY: x has"):
        trigforge.load("two", **{"second.shape": "5-4"}).predict(X)


@pytest.mark.slow
def test_resources_are_the_sums_of_the_stages():
    whole, parts = trigforge.synthesise("two"), map(trigforge.synthesise, trigforge.load("two").stages.values())
    assert list(whole.modules) == ["first", "second"] and whole.lut == sum(part.lut for part in parts) > 0


def test_each_stage_is_fuzzed(tmp_path):
    results = trigforge.run_fuzzer("two", minutes=0.01, jobs=1, coverage=False, out=tmp_path)
    assert [(each.name, each.passed, each.trials > 0) for each in results] == [
        ("two-first", True, True),
        ("two-second", True, True),
    ]


def test_what_needs_one_circuit_asks_for_a_stage():
    with pytest.raises(trigforge.RefusedError, match="setting stage: first, second"):
        trigforge.mutate("two")
    with pytest.raises(trigforge.RefusedError, match="Did you mean 'second'"):
        trigforge.load("two", stage="secnd")
