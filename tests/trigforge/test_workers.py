"""Many inputs in this process, in several, and on a Dask cluster of the test's own."""

import json
import os
import time
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from typer.testing import CliRunner

import trigforge
from trigforge.cli import app
from trigforge.workers import LIVES, Workers

SMALL = trigforge.CATALOGUE["mlp"].small
ROWS = [{"x": np.random.default_rng(seed).integers(-32, 32, (5 + seed, 7))} for seed in range(4)]


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["processes", "dask"])
def where(request):
    return {"jobs": 2} if request.param == "processes" else {"scheduler": request.getfixturevalue("scheduler")}


def test_results_do_not_depend_on_the_workers(where):
    design = trigforge.load("mlp", **SMALL)
    alone, shared = (trigforge.simulate_each(design, ROWS, **options) for options in ({"jobs": 1}, where))
    assert [result.name for result in shared] == ["mlp/0", "mlp/1", "mlp/2", "mlp/3"]
    for rows, one, other in zip(ROWS, alone, shared, strict=True):
        assert other.passed and (one.run.digest, one.cycles) == (other.run.digest, other.cycles)
        assert np.array_equal(other.outputs["y"], design.predict(rows)["y"])


def test_a_worker_that_dies_loses_nothing(where, tmp_path):
    def work(number):
        if number == 3 and not (mark := tmp_path / "died").exists():
            mark.touch()
            os._exit(1)
        return number**2, os.getpid()

    squares, workers = zip(*Workers(**where).map(work, range(7), lambda share: None), strict=True)
    assert squares == (0, 1, 4, 9, 16, 25, 36) and (tmp_path / "died").exists() and os.getpid() not in workers


def test_an_item_that_kills_every_worker_is_given_up():
    with pytest.raises(trigforge.RefusedError, match=f"died {LIVES} times"):
        Workers(2).map(lambda code: os._exit(code), [1, 1], lambda share: None)


def test_an_interruption_does_not_wait_for_an_item():
    calls = []

    def progress(share):
        if len(calls) == 2:
            raise CancelledError
        calls.append(share)

    with pytest.raises(CancelledError):
        Workers(2).map(time.sleep, [3600, 3600], progress)
    assert calls == [0, 0]


def test_a_bad_input_is_named(where):
    with pytest.raises(trigforge.RefusedError, match=r"^1: .*no array 'x'"):
        trigforge.simulate_each(trigforge.load("mlp", **SMALL), [ROWS[0], {"z": [1]}], **where)


def test_the_command_takes_several_inputs_of_one_name(tmp_path):
    files = [tmp_path / folder / "rows.npz" for folder in "ab"]
    for file, rows in zip(files, ROWS, strict=False):
        file.parent.mkdir()
        np.savez(file, **rows)
    words = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]
    words += [word for file in files for word in ("--input", str(file))]
    assert CliRunner().invoke(app, ["sim", "mlp", *words, "--jobs", "2", "--out", str(tmp_path)]).exit_code == 0
    names = [entry["name"] for entry in json.loads((tmp_path / "report.json").read_text())["designs"]]
    assert names == ["mlp/rows", "mlp/rows-1"]
    assert [len(np.load(tmp_path / Path(name) / "outputs.npz")["y"]) for name in names] == [5, 6]
