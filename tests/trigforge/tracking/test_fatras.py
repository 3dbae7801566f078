"""Events made through ACTS Fatras."""

import importlib.util
import sys

import numpy as np
import pytest

from trigforge.golden.errors import RefusedError
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.fatras import MAX_HITS, MAX_PILEUP, make_events, simulate_events
from trigforge.tracking.hits import read_event

needs_acts = pytest.mark.skipif(not importlib.util.find_spec("acts"), reason="pyacts is not installed")
PILEUP = 100


@pytest.fixture(scope="module")
def event():
    return next(simulate_events(count=1, pileup=PILEUP, seed=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pileup": 0}, "pile-up"),
        ({"pileup": MAX_PILEUP + 1}, "300,000"),
        ({"count": 0}, "count"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_requests(arguments, message, tmp_path):
    with pytest.raises(RefusedError, match=message):
        make_events(tmp_path / "new", **arguments)
    assert not (tmp_path / "new").exists()


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "acts.examples", None)
    with pytest.raises(RefusedError, match=r"trigforge\[events\]"):
        make_events(tmp_path)


@needs_acts
def test_a_seed_repeats_and_nothing_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    told = []
    first, second = make_events(tmp_path / "a", count=2, pileup=1, seed=4, progress=lambda path, _: told.append(path))
    (again,) = make_events(tmp_path / "b", pileup=1, seed=4)
    assert told == [first, second] and again.read_bytes() == first.read_bytes() != second.read_bytes()
    assert read_event(second).truth.covered.all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]

    for path in first.parent.glob("event000000000-*"):
        path.unlink()
    with pytest.raises(RefusedError, match=r"event000000001-hits\.csv\.gz exists"):
        make_events(tmp_path / "a", count=2, pileup=1)
    assert not first.exists()


@needs_acts
def test_the_largest_pileup_nearly_fills_the_limit(event):
    assert 0.97 * MAX_HITS < len(event) * MAX_PILEUP / PILEUP < MAX_HITS


@needs_acts
def test_tracks_bend_as_their_truth_says(event):
    particles, rows = event.truth.particles, event.truth.particle_row
    prompt = particles.primary & (particles.pt > 1) & (np.hypot(particles.vx, particles.vy) < 0.1)
    hits = (rows >= 0) & prompt[rows] & (event.volume_id == 8) & (event.r > 100)
    turned = np.angle(np.exp(1j * (event.phi[hits] - particles.phi[rows[hits]])))
    tesla = -2 * np.sin(turned) * (particles.pt / particles.charge)[rows[hits]] / (0.0003 * event.r[hits])
    assert np.quantile(tesla, [0.1, 0.9]) == pytest.approx([2, 2], abs=0.25)


@needs_acts
def test_likeness_to_a_real_event(event, outside_data):
    def traits(each, pileup):
        particles, pixels = each.truth.particles, each.volume_id < 10
        return [
            *np.unique(each.volume_id, return_counts=True)[1] / pileup,
            *np.quantile(particles.pt, [0.1, 0.5, 0.9, 0.99]),
            *np.quantile(abs(particles.eta), [0.25, 0.5, 0.9]),
            len(particles) / pileup,
            particles.primary.mean(),
            np.mean(each.truth.particle_id[pixels & each.truth.covered] == 0),
            pixels[true_edges(each).edge_index].all(axis=0).sum() / pileup,
        ]

    real = read_event(outside_data / "trackml/event000021000-hits.csv.gz")
    assert traits(event, PILEUP) == pytest.approx(traits(real, 200), rel=0.15)
