import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.components import scipy_labels
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.tracking.components import MAX_CAPACITY, ComponentsSpec, ScoredGraph, Status
from trigforge.testbenches.tracking.components_graphs import event, hard_graphs, tracks

SPEC = ComponentsSpec(327_680)
HARD = hard_graphs(5001)


def graph_of(arrays):
    return ScoredGraph(int(arrays["n_nodes"]), arrays["edge_index"], arrays["scores"], arrays["cut"][()])


def test_a_graph_worked_by_hand():
    graph = graph_of(event(7, [(5, 2), (3, 3), (6, 5), (2, 5), (0, 4), (4, 1)], [0.9, 0.9, 0.6, 0.7, 0.5, 0.51]))
    assert SPEC.labels(graph).tolist() == [0, 1, 2, 3, 1, 2, 2]
    assert np.transpose(SPEC.kept_edges(graph)).tolist() == [[5, 2], [6, 5], [5, 2], [4, 1]]


@settings(max_examples=200)
@given(st.integers(1, 300), st.floats(0, 3), st.integers(0, 2**32))
def test_random_graphs_equal_scipy(nodes, density, seed):
    rng, edges = np.random.default_rng(seed), int(nodes * density)
    arrays = event(nodes, rng.integers(0, nodes, (edges, 2)), rng.random(edges))
    assert np.array_equal(SPEC.labels(graph_of(arrays)), scipy_labels(arrays))


@pytest.mark.parametrize("name", HARD)
def test_hard_graphs_equal_scipy(name):
    assert np.array_equal(SPEC.labels(graph_of(HARD[name])), scipy_labels(HARD[name]))


def test_a_whole_event_equals_scipy():
    arrays = tracks(300_000, 600_000, 300_000, 290_000, seed=1)
    assert np.array_equal(SPEC.labels(graph_of(arrays)), scipy_labels(arrays))


@pytest.mark.parametrize(
    ("nodes", "pairs", "status"),
    [
        (10, [(9, 0)], Status(0)),
        (0, [], Status(0)),
        (11, [(9, 0)], Status.OVER_CAPACITY),
        (9, [(0, 9)], Status.BAD_INDEX),
        (11, [(11, 0)], Status.OVER_CAPACITY | Status.BAD_INDEX),
    ],
)
def test_status_does_not_depend_on_the_cut(nodes, pairs, status):
    assert ComponentsSpec(10).status(graph_of(event(nodes, pairs, scores=0))) == status


@pytest.mark.parametrize(
    ("arguments", "cause"), [((0,), "capacity"), ((MAX_CAPACITY + 1,), "capacity"), ((5, Format(0, 2**32)), "32 bits")]
)
def test_a_bad_specification_is_refused(arguments, cause):
    with pytest.raises(RefusedError, match=cause):
        ComponentsSpec(*arguments)
