"""The chain and its regions, on the small event that ships with the package."""

import csv
import gzip
import json
from functools import cache

import numpy as np
import pytest
from scipy.spatial import cKDTree
from typer.testing import CliRunner

import trigforge
from tests.onnx_models import Graph
from training.tracking.evaluation import InFloat, counts
from trigforge.chain import Stages
from trigforge.cli import app
from trigforge.devices import DEVICES
from trigforge.tracking.embedding_inputs import features
from trigforge.tracking.event_arrays import as_event, read_event_arrays
from trigforge.tracking.hits import SAMPLE_EVENT

load = cache(trigforge.load)
EVENT = read_event_arrays(SAMPLE_EVENT)


def tracks(outputs):
    return {frozenset(outputs["hit_id"][outputs["track_id"] == number]) for number in set(outputs["track_id"])}


def rewritten(path, change):
    """The small event's hits, with `change` done to the rows of its table, the header first."""
    with gzip.open(SAMPLE_EVENT, "rt") as source, (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        csv.writer(file).writerows(change(list(csv.reader(source))))
    return path


@pytest.mark.slow
def test_the_command_writes_tracks_their_figures_and_each_stage(tmp_path):
    done = CliRunner().invoke(app, ["sim", "tracking", "--input", str(SAMPLE_EVENT), "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    (entry,) = json.loads((tmp_path / "report.json").read_text())["designs"]
    assert list(entry["stages"]) == ["embedding", "radius", "filter", "interaction", "components", "walkthrough"]
    assert entry["cycles"] == sum(stage["cycles"] for stage in entry["stages"].values())
    assert entry["efficiency"] > 0.85 and entry["fake_rate"] < 0.05

    outputs = np.load(tmp_path / "tracking" / "outputs.npz")
    table = np.loadtxt(tmp_path / "tracking" / "submission.csv", int, delimiter=",", skiprows=1)
    assert table[:, 1].tolist() == sorted(EVENT["hit_id"])
    assert tracks({"hit_id": table[table[:, 2] > 0, 1], "track_id": table[table[:, 2] > 0, 2]}) == tracks(outputs)
    page = (tmp_path / "report.html").read_text()
    assert all(words in page for words in ("(bottleneck)", "Fake rate against pT", "The event from the side"))


def test_the_chain_is_estimated_to_fit_its_device():
    assert max(DEVICES["u280"].shares(load("tracking").body.estimate()).values()) <= 1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("reversed.csv", lambda rows: [row[::-1] for row in rows]),
        ("capitals.csv.gz", lambda rows: [[word.upper() for word in rows[0]], *rows[1:]]),
        ("upside-down.csv", lambda rows: [rows[0], *rows[:0:-1]]),
    ],
)
def test_the_layout_of_the_file_changes_no_track(name, change, tmp_path):
    plain, other = (load("tracking").predict(path) for path in (SAMPLE_EVENT, rewritten(tmp_path / name, change)))
    assert len(plain["hit_id"]) > 100 and all(np.array_equal(plain[key], other[key]) for key in plain)


def test_a_missing_column_is_named(tmp_path):
    file = rewritten(tmp_path / "hits.csv", lambda rows: [row[:3] + row[4:] for row in rows])
    with pytest.raises(trigforge.RefusedError, match="column 'z'"):
        load("tracking").predict(file)


def test_too_many_hits_are_refused():
    with pytest.raises(trigforge.RefusedError, match=r"is 163,840\. Set capacity=163841 and edge_capacity=780000,"):
        load("tracking").predict(dict.fromkeys("xyz", np.ones(163_841)))
    with pytest.raises(trigforge.RefusedError, match=r"A region has 8,193 hits.* Set capacity=8193"):
        load("regions").predict(dict.fromkeys("xyz", np.ones(8193)))


@pytest.mark.parametrize("in_float", [False, True])
def test_a_track_across_phi_equal_to_pi_stays_whole(in_float):
    target = as_event(load("regions").body.workload(0))
    turned = (target.x + 1j * target.y) * np.exp(1j * (np.pi - np.median(target.phi)))
    assert 3 < np.count_nonzero(turned.imag > 0) < len(target) - 3
    chain = load("tracking").body
    outputs = chain.flow({"x": turned.real, "y": turned.imag, "z": target.z}, (InFloat if in_float else Stages)(chain))
    assert outputs["track_id"].tolist() == [1] * len(target)


def test_only_edges_above_the_cut_make_tracks():
    target = load("regions").body.workload(0)
    assert load("regions").predict(target)["hit_id"].size and not load("regions", cut=1).predict(target)["hit_id"].size


def test_no_hits_give_no_tracks():
    for name in ("tracking", "regions"):
        assert load(name).predict(dict.fromkeys("xyz", np.ones(0)))["hit_id"].size == 0


def test_the_float_networks_and_the_module_map_find_as_many():
    found = counts(load("tracking").body, EVENT)["found"]
    assert found > 10
    assert abs(counts(load("tracking").body, EVENT, in_float=True)["found"] - found) <= 1
    assert abs(counts(load("tracking", graph="module-map").body, EVENT)["found"] - found) <= 1


def test_an_embeddings_radius_counts_in_its_own_steps(tmp_path):
    path = Graph(3).quant(1 / 64, 7).dense(3, 2).quant(1 / 32, 7).save(tmp_path / "mine.onnx")
    chain = trigforge.load("tracking", embedding=str(path), **{"embedding.radius": 1}).body
    event = as_event(EVENT).take(np.arange(0, 1800, 9))
    points = trigforge.load(path).predict({"x": features(event)})["y"] * 32
    run = Stages(chain)
    pairs = run("radius", {"points": run("embedding", {"x": features(event)})["y"]})["edge_index"]
    assert set(map(tuple, pairs.T.tolist())) == cKDTree(points).query_pairs(1)


@pytest.mark.slow
def test_regions_find_each_target_once_on_any_number_of_workers():
    design = trigforge.load("regions", SAMPLE_EVENT, eta_regions=6, phi_regions=6)
    alone, shared = (trigforge.simulate(design, jobs=jobs) for jobs in (1, 2))
    assert shared.passed and shared.run.digest == alone.run.digest
    facts = shared.review.facts
    assert facts["stages"]["interaction"]["runs"] > 30 and facts["duplicates"] == 0
    assert facts["found"] >= counts(load("tracking").body, EVENT)["found"]


@pytest.mark.slow
def test_regions_load_the_module_map_once():
    design = trigforge.load("regions", load("regions").body.workload(0), graph="module-map")
    result = trigforge.simulate(design, jobs=1)
    stages = result.review.facts["stages"]
    assert result.passed and stages["module-map"]["runs"] == 1 < stages["filter"]["runs"]
    assert result.outputs["track_id"].tolist() == [1] * len(design.inputs["x"])
