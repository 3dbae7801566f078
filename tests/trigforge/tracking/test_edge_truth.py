"""True edges, against their definition written out in plain Python."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from trigforge.golden.errors import RefusedError
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.hits import SAMPLE_EVENT, read_event


@pytest.fixture(scope="module")
def event():
    return read_event(SAMPLE_EVENT)


@pytest.mark.parametrize("min_pt", [0.0, 1.0, 1000.0])
def test_edges_join_consecutive_hits_of_targets(event, min_pt):
    particles, expected = event.truth.particles, {}
    for identifier, px, py, eta in zip(particles.particle_id, particles.px, particles.py, particles.eta, strict=True):
        if math.hypot(px, py) > min_pt:
            hits = np.flatnonzero(event.truth.particle_id == identifier).tolist()
            hits.sort(key=lambda hit: math.hypot(event.x[hit], event.y[hit], event.z[hit]))
            expected |= dict.fromkeys(pairwise(hits), (np.hypot(px, py), eta))
    edges = true_edges(event, min_pt)
    found = zip(map(tuple, edges.edge_index.T.tolist()), zip(edges.pt, edges.eta, strict=True), strict=True)
    assert dict(found) == expected and len(edges) == len(expected)
    assert edges.found_in([[0], [1]]).shape == (len(expected),)


def test_which_edges_a_graph_holds(event):
    edges, rng = true_edges(event), np.random.default_rng(0)
    inner, outer = edges.edge_index
    skipping = np.stack([inner[:-1], outer[1:]])
    graph = np.hstack(
        [edges.edge_index[:, ::3], edges.edge_index[::-1, 1::3], skipping, rng.integers(2000, size=(2, 9))]
    )
    held = {frozenset(pair) for pair in graph.T.tolist()}
    expected = [frozenset(pair) in held for pair in edges.edge_index.T.tolist()]
    assert edges.found_in(graph).tolist() == expected and 0 < sum(expected) < len(edges)
    assert not edges.found_in(np.zeros((2, 0))).any()


def test_no_truth_is_refused(event):
    with pytest.raises(RefusedError, match="no truth"):
        true_edges(replace(event, truth=None))
