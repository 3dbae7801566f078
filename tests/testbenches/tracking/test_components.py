import numpy as np

from trigforge.golden.tracking.components import ComponentsSpec, ScoredGraph
from trigforge.hdl_gen.tracking.components_plan import ComponentsPlan
from trigforge.testbenches.tracking.components import CHUNK, edge_beats, label_beats
from trigforge.testbenches.tracking.components_graphs import tracks

PLAN = ComponentsPlan(ComponentsSpec(10), lanes=2, label_lanes=4)
GRAPH = ScoredGraph(6, np.array([[5, 1, 4], [2, 0, 3]]), np.array([1, 0.5, -0.0], np.float32), np.float32(0.5))


def listed(beats):
    return {name: values.tolist() for name, values in beats.items()}


def test_beats_written_out_by_hand():
    assert [listed(chunk) for chunk in edge_beats(PLAN, GRAPH)] == [
        {
            "source": [[5, 1], [4, 0]],
            "target": [[2, 0], [3, 0]],
            "score": [[0x3F800000, 0x3F000000], [0x80000000, 0]],
            "nodes": [6, 6],
            "used": [0b11, 0b01],
            "last": [0, 1],
        }
    ]
    assert listed(label_beats(PLAN, GRAPH)) == {
        "label": [[0, 1, 2, 3], [4, 2, 0, 0]],
        "status": [0, 0],
        "used": [0b1111, 0b0011],
        "last": [0, 1],
    }


def test_an_event_of_any_length_sends_every_edge_and_ends_once():
    for edges in (0, 2 * CHUNK, 2 * CHUNK + 1):
        graph = ScoredGraph(1, np.zeros((2, edges), int), np.zeros(edges, np.float32), np.float32(0.5))
        chunks = list(edge_beats(PLAN, graph))
        used, last = (np.concatenate([chunk[name] for chunk in chunks]) for name in ("used", "last"))
        assert np.bitwise_count(used).sum() == edges
        assert np.flatnonzero(last).tolist() == [len(last) - 1]


def test_made_up_tracks_have_the_sizes_asked_for():
    for hits, kept in ((3200, 2950), (32_000, 30_000)):
        event = tracks(32_000, 200_000, hits, kept, seed=0)
        passing = event["edge_index"][:, event["scores"] > event["cut"]]
        assert event["edge_index"].shape == (2, 200_000)
        assert passing.shape == (2, kept)
        assert 0.99 * hits <= len(np.unique(passing)) <= hits
