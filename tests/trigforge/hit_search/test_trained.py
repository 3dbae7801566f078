"""The shipped networks: their size, their files, and the tracks that they find."""

import numpy as np
import pytest

import trigforge
from trigforge.golden.tracking.track_networks import FEATURE
from trigforge.hit_search.detector import POSITIONS, decode, encode, regions
from trigforge.hit_search.networks import SIZES, WEIGHTS, NetworksSettings, macs, planned
from trigforge.hit_search.review import comparison
from trigforge.hit_search.seeds import own_seeds, positions_of, target_seeds
from trigforge.importers.qonnx_agreement import Agreement, compare
from trigforge.importers.qonnx_file import read_model
from trigforge.importers.qonnx_graph import translate
from trigforge.tracking.event_arrays import event_arrays
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.hits import SAMPLE_EVENT, read_event


@pytest.fixture(scope="module")
def event():
    pytest.importorskip("acts", reason="the extra 'events' is not installed")
    return next(simulate_events(count=1, pileup=100, seed=200))


@pytest.mark.parametrize("name", SIZES)
def test_each_network_is_large_and_fast_enough_and_needs_no_multiplier(name):
    plan = planned(name, NetworksSettings())
    assert macs(plan) >= 2500 and plan.ii == 1 and plan.latency <= 24 and plan.multipliers == 0


@pytest.mark.parametrize("name", SIZES)
def test_each_network_gives_what_qonnx_makes_of_its_file(name):
    model = read_model(WEIGHTS / f"{name}.onnx")
    x = np.random.default_rng(0).integers(-300, 300, (40, SIZES[name][0])) / 256
    agreement = sum(compare(model, translate(model, FEATURE.width, 1.0), [x]), Agreement())
    assert agreement.agree == len(x)


def test_regions_are_the_layers_of_the_file():
    event = read_event(SAMPLE_EVENT)
    region = regions(positions_of(event))
    assert len(set(region)) == len(POSITIONS)
    layers = set(zip(event.volume_id, event.layer_id, strict=True))
    assert len(set(zip(event.volume_id, event.layer_id, region, strict=True))) == len(layers)


def test_codes_keep_a_position_to_a_part_in_two_thousand():
    positions = positions_of(read_event(SAMPLE_EVENT))
    error = np.linalg.norm(decode(encode(positions)) - positions, axis=1)
    assert (error < np.linalg.norm(positions, axis=1) / 2000).all()


def test_the_next_hit_of_a_helix_is_predicted_within_two_millimetres():
    r, radius = np.array([116, 172, 260, 360]), 2 / 0.0006
    angle = np.arcsin(r / (2 * radius))
    helix = np.column_stack([r * np.cos(3.1 + angle), r * np.sin(3.1 + angle), 20 - 0.5 * 2 * radius * angle])
    outputs = trigforge.load("path-finder").predict({"x": helix[None, :3]})
    assert POSITIONS[outputs["region"]] == [360]
    assert np.linalg.norm(outputs["y"][0] * 360 / np.hypot(*outputs["y"][0, :2]) - helix[3]) < 2


def test_own_seeds_hold_most_of_the_true_ones(event):
    particle, seeds = event.truth.particle_row, own_seeds(positions_of(event))
    seeded = particle[seeds[(particle[seeds] == particle[seeds[:, :1]]).all(axis=1), 0]]
    assert np.isin(particle[target_seeds(event)[:, 0]], seeded).mean() > 0.88 and len(seeds) < len(event) / 4


@pytest.mark.parametrize(("seeds", "least"), [("truth", 0.88), ("own", 0.8)])
def test_targets_are_found_and_ambiguities_resolved(event, seeds, least):
    """One small event has few targets, so the limits here leave room for chance."""
    before, after = comparison(event, trigforge.load("hit-search", seeds=seeds).predict(event_arrays(event))).values()
    assert before["barrel_found"] >= least * before["barrel_targets"]
    assert after["found"] >= before["found"] - 0.015 * before["targets"]
    assert after["fakes"] + after["duplicates"] <= 0.1 * (before["fakes"] + before["duplicates"])
