"""The design `module-map` as users meet it, its shipped table, and the recipe."""

import importlib.util
import sys

import numpy as np
import pytest

import trigforge
from training.module_map.__main__ import main
from trigforge.golden.errors import RefusedError
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event import Event, Particles, Truth
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.hits import SAMPLE_EVENT, read_event, write_event
from trigforge.tracking.module_map import ModuleMap
from trigforge.tracking.module_map_table import PLACES, SHIPPED, ModuleTable


@pytest.fixture(scope="module")
def design():
    return trigforge.load("module-map")


@pytest.fixture(scope="module")
def hits():
    return dict(ModuleMap.read(SAMPLE_EVENT))


def efficiency(design, path):
    return true_edges(read_event(path)).found_in(design.predict(path)["edge_index"]).mean()


def test_the_whole_table_in_the_verilog_and_the_report(design):
    result = trigforge.simulate(design, SAMPLE_EVENT)
    assert result.passed and np.array_equal(result.outputs["edge_index"], design.predict(SAMPLE_EVENT)["edge_index"])
    assert result.review.facts["edge_efficiency"]["hardware"] == efficiency(design, SAMPLE_EVENT) > 0.95


@pytest.mark.skipif(not importlib.util.find_spec("acts"), reason="pyacts is not installed")
def test_it_keeps_the_true_edges_of_new_events(design, tmp_path):
    event = next(simulate_events(count=1, pileup=400, seed=3, min_pt=1))
    assert event.truth.particles.pt.min() > 1
    assert efficiency(design, write_event(event, tmp_path / "new")) > 0.99


def test_a_real_event_whose_disks_are_numbered_in_another_order(design, outside_data):
    assert efficiency(design, outside_data / "trackml/event000021000-hits.csv.gz") > 0.97


def test_the_order_of_hits_and_the_numbers_of_modules_in_disks_change_no_edge(design, hits):
    edges, order = design.predict(hits)["edge_index"], np.random.default_rng(0).permutation(len(hits["x"]))
    shuffled = {name: values[order] for name, values in hits.items() if not name.startswith("true")}
    assert set(map(frozenset, order[design.predict(shuffled)["edge_index"]].T)) == set(map(frozenset, edges.T))
    in_disk = ~np.isin(hits["volume_id"], (8, 13, 17))
    renumbered = hits | {"module_id": np.where(in_disk, 171 - hits["module_id"], hits["module_id"])}
    assert np.array_equal(design.predict(renumbered)["edge_index"], edges)


def test_several_events_back_to_back_give_the_edges_of_each_alone(design):
    inputs, names = design.kernel.workload(0), (*"xyz", *PLACES)
    parts = [np.arange(300), np.arange(0), np.arange(200, 500)]
    alone = [design.predict(inputs | {name: inputs[name][rows] for name in names})["edge_index"] for rows in parts]
    inputs |= {name: inputs[name][np.concatenate(parts)] for name in names} | {"n_hits": [300, 0, 300]}
    result = trigforge.simulate(design, inputs)
    assert result.passed and result.outputs["n_edges"].tolist() == [edges.shape[1] for edges in alone]
    assert alone[0].size and np.array_equal(result.outputs["edge_index"], np.hstack(alone))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hits: hits.update(n_hits=[5, 6]), "n_hits adds up to 11"),
        (lambda hits: hits.pop("layer_id"), "no array 'layer_id'"),
        (lambda hits: hits.update(y=hits["y"][1:]), "x and y must each have one value a hit"),
        (lambda hits: hits.update(z=hits["z"] * 10), r"z\[0\] is .* mm"),
        (lambda hits: hits.update(module_id=hits["module_id"] + 0.5), "whole numbers"),
        (lambda hits: hits.update(volume_id=-hits["volume_id"]), "volume_id must be from 0"),
        (lambda hits: hits.update({axis: hits[axis] / 10 for axis in "xyz"}), "on no module"),
        (lambda hits: hits.update(volume_id=hits["volume_id"] + 100), "on no module"),
    ],
)
def test_bad_hits(design, hits, change, message):
    change(changed := dict(hits))
    with pytest.raises(RefusedError, match=message):
        design.predict(changed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"capacity": 9}, "capacity is 9"),
        ({"modules": 9}, "modules"),
        ({"connections": 9}, "holds 9"),
        ({"lanes": 3}, "two"),
    ],
)
def test_circuits_that_cannot_serve(hits, settings, message):
    with pytest.raises(RefusedError, match=message):
        trigforge.load("module-map", **settings).predict(hits)


def test_bad_files(tmp_path):
    (tmp_path / "hits.csv").write_text("x,y,z\n1,2,3\n")
    with pytest.raises(RefusedError, match="no column 'volume_id'"):
        ModuleMap.read(tmp_path / "hits.csv")
    arrays = ModuleTable.load(SHIPPED).among(np.arange(50), 99).arrays
    changes = {"format 2": {"format": 2}, "integers": {"slope": [0.5]}, "once": {"places": 0 * arrays["places"]}}
    for message, change in changes.items():
        np.savez(tmp_path / "table.npz", **arrays | change)
        with pytest.raises(RefusedError, match=rf"table\.npz.*{message}"):
            trigforge.load("module-map", table=str(tmp_path / "table.npz"))


def cylinders(seed, tracks=1500):
    """Another detector: three barrels of 12 staves, each of 4 modules."""
    rng, radius = np.random.default_rng(seed), np.array([[50], [100], [200]])
    pt, phi, slope = 1 / rng.uniform(0.1, 1, tracks), rng.uniform(0, 2 * np.pi, tracks), rng.uniform(-1, 1, tracks)
    charge, z0, zeros = rng.choice([-1.0, 1.0], tracks), rng.normal(0, 10, tracks), np.zeros(tracks)
    angle, z = (phi + charge * 0.0003 * radius / pt) % (2 * np.pi), z0 + radius * slope
    module = (angle * 6 / np.pi).astype(int) + 12 * (z / radius + 2).clip(0, 3).astype(int) + 1
    ids, kind = np.arange(1, tracks + 1, dtype=np.uint64) << 36, np.full(tracks, 211)
    momenta = pt * [np.cos(phi), np.sin(phi), slope]
    particles = Particles(ids, *momenta, zeros, zeros, z0, charge, kind, zeros == 0)
    columns = np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), z, 1, radius, module)
    truth = Truth(np.tile(ids, 3), np.ones(3 * tracks, bool), particles)
    return Event(np.arange(3 * tracks), *(column.ravel() for column in columns), truth)


def test_a_table_learnt_from_the_files_of_another_detector(tmp_path, monkeypatch, capsys):
    new, *files = (write_event(cylinders(seed), tmp_path / f"event{seed}") for seed in range(5))
    monkeypatch.setattr(sys, "argv", ["", *map(str, files), "--out", str(tmp_path / "own.npz"), "--efficiency", "0.99"])
    main()
    assert "144 modules" in capsys.readouterr().out
    design = trigforge.load("module-map", table=str(tmp_path / "own.npz"))
    # Under 1% of the pairs on adjacent layers.
    assert efficiency(design, new) > 0.98 and design.predict(new)["edge_index"].shape[1] < 45_000
    with pytest.raises(SystemExit):
        main()
    assert "must be a new .npz file" in capsys.readouterr().err
