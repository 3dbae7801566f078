"""The walkthrough's model against a plain one that lists every path."""

import numpy as np
import pytest
from hypothesis import given, settings

import trigforge
from tests.harness import unsigned
from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.walkthrough import THRESHOLDS, WalkthroughSpec
from trigforge.testbenches.tracking.walkthrough_graphs import graph_strategy, layers, scored, scored_tracks
from trigforge.tracking.walkthrough import Walkthrough, WalkthroughSettings

KERNEL = Walkthrough(WalkthroughSettings(score_bits=8), None)


def plain_tracks(nodes, pairs, scores, cut, follow, branch, min_hits):
    score = {}
    for (one, other), value in zip(pairs, scores, strict=True):
        if value > cut and one != other:
            edge = min(one, other), max(one, other)
            score[edge] = max(value, score.get(edge, 0))
    after = [[high for low, high in score if low == node] for node in range(nodes)]
    before = [[low for low, high in score if high == node] for node in range(nodes)]
    used, tracks = set(), []
    for node in range(nodes):
        component = {node}
        while grown := {near for one in component for near in after[one] + before[one]} - component:
            component |= grown
        straight = all(len(after[one]) < 2 and len(before[one]) < 2 for one in component)
        if straight and node == min(component) and len(component) >= 3:
            tracks.append(sorted(component))
            used |= component

    def paths(node):
        """In order of preference."""
        free = sorted(set(after[node]) - used, key=lambda high: (-score[node, high], high))
        onward = [high for rank, high in enumerate(free) if score[node, high] > (branch if rank else follow)]
        return [[node, *rest] for high in onward for rest in paths(high)] or [[node]]

    for node in range(nodes):
        if node not in used:
            tracks.append(max(paths(node), key=len))
            used |= set(tracks[-1])
    return sorted(track for track in tracks if len(track) >= min_hits)


def expected(arrays):
    """The rows (event, track, node)."""
    rules = [round(float(arrays.get(name, default)) * 255) for name, default in THRESHOLDS.items()]
    codes, rows, first_edge, first_node = np.rint(arrays["scores"].astype(float) * 255), [], 0, 0
    sizes = zip(arrays["n_nodes"].flat, arrays.get("n_edges", [len(codes)]), strict=True)
    for event, (nodes, edges) in enumerate(sizes):
        distance = arrays.get("distance", np.zeros(first_node + nodes))[first_node:]
        order = sorted(range(nodes), key=distance.__getitem__)
        pairs = [[*map(order.index, pair)] for pair in arrays["edge_index"].T[first_edge : first_edge + edges]]
        tracks = plain_tracks(nodes, pairs, codes[first_edge : first_edge + edges], *rules, arrays.get("min_hits", 3))
        rows += [(event, number, order[node]) for number, track in enumerate(tracks) for node in track]
        first_edge, first_node = first_edge + edges, first_node + nodes
    return rows


def predicted(arrays):
    outputs = KERNEL.predict(arrays)
    return list(zip(outputs.get("event", 0 * outputs["node"]), outputs["track"], outputs["node"], strict=True))


@settings(max_examples=150)
@given(graph_strategy(WalkthroughSpec(24, 60, 24, unsigned(8))))
def test_any_graph_gives_the_tracks_of_the_plain_model(arrays):
    assert predicted(arrays) == expected(arrays)


@pytest.mark.parametrize("seed", range(4))
def test_crowded_tracks_are_those_of_the_plain_model(seed):
    arrays = scored_tracks(120, 400, 10, 100 + 80 * seed, seed)
    assert predicted(arrays) == expected(arrays) != []


@pytest.mark.parametrize(
    ("edges", "tracks"),
    [
        ({(0, 1): 0.02, (2, 1): 0.02}, [[0, 1, 2]]),
        ({(0, 1): 0.02, (1, 2): 0.02, (1, 3): 0.02}, []),
        ({(0, 1): 0.9, (1, 2): 0.9, (1, 3): 0.5, (3, 4): 0.9, (4, 5): 0.9}, [[0, 1, 2], [3, 4, 5]]),
        ({(0, 1): 0.9, (1, 2): 0.9, (1, 3): 0.7, (3, 4): 0.9, (4, 5): 0.9}, [[0, 1, 3, 4, 5]]),
        ({(0, 1): 0.9, (1, 2): 0.7, (1, 3): 0.8}, [[0, 1, 3]]),
        ({(0, 1): 0.9, (1, 3): 0.8, (1, 2): 0.8}, [[0, 1, 2]]),
        ({(0, 3): 0.9, (1, 2): 0.9, (2, 3): 0.9, (2, 4): 0.2}, [[1, 2, 4]]),
    ],
    ids=["unbranched", "faint fork", "weak way", "strong way", "higher score", "lower index", "a pair uses its hits"],
)
def test_small_cases_worked_out_from_the_rule(edges, tracks):
    rows = [(0, number, node) for number, track in enumerate(tracks) for node in track]
    assert predicted(scored(6, list(edges), list(edges.values()))) == rows


def test_four_to_the_hundred_paths_take_no_time():
    assert predicted(layers(100, 4)) == [(0, track, 4 * layer + track) for track in range(4) for layer in range(100)]


def test_the_labels_of_components_are_taken_at_scores_around_the_cut():
    arrays = scored(6, [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)], np.array([4, 3.6, 3.4, 3, 2]) / 255)
    labels = trigforge.load("components", score_bits=8).predict(arrays)["labels"]
    assert predicted(arrays | {"labels": labels}) == [(0, 0, 0), (0, 0, 1), (0, 0, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 0, 0, 3, 4]}, r"labels\[3\] is 3, but at a cut of 0.01"),
        ({"labels": [0]}, "labels must have one value for each of 5 nodes"),
        ({"distance": [1, 2, np.nan, 4, 5]}, r"distance\[2\] is nan"),
        ({"distance": np.zeros((5, 3))}, "distance must have one value"),
        ({"scores": [1, 2, 1]}, "scores must be from 0 to 1"),
        ({"follow": 0.7}, "branch is 0.6, and must not be below follow, 0.7"),
        ({"branch": [0.7, 0.8]}, "branch must be one number"),
        ({"min_hits": 2}, "min_hits must be a whole number from 3"),
        ({"n_nodes": 3}, "out of range"),
        ({"n_nodes": 11}, "Set capacity=11"),
        ({"n_nodes": 2_000_000}, "no design has a capacity of more than 1,048,576"),
        (scored(5, [(0, 1)] * 6), "Set edge_capacity=6"),
        (scored(5, [(0, 1), (1, 2), (2, 3), (3, 4)]), "more hits than this design's limit of 4"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    kernel = Walkthrough(WalkthroughSettings(capacity=10, edge_capacity=5, longest=4), None)
    with pytest.raises(RefusedError, match=message):
        kernel.predict(scored(5, [(0, 1), (1, 2), (2, 3)]) | {name: np.array(value) for name, value in change.items()})
