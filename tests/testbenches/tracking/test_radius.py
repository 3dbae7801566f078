"""The check of edges must fail on each kind of fault, and say which."""

import numpy as np
import pytest

from trigforge.golden.tracking.radius import Edges
from trigforge.hdl_gen.ports import Channel, Field, Wire
from trigforge.testbenches.packing import pack
from trigforge.testbenches.script import Difference
from trigforge.testbenches.tracking.radius import SameEdges, hit_beats


def wire(name, **shapes):
    fields = [
        Field(key, 8 * place, 1 if key in ("used", "last") else 4, False, shape)
        for place, (key, shape) in enumerate(shapes.items())
    ]
    return Wire(name, 8 * len(fields), tuple(fields))


CHANNEL = Channel(
    "edges",
    "sink",
    "valid",
    "ready",
    (wire("data", source=(2,), target=(2,), cut=()), wire("user", used=(2,), status=()), wire("last", last=())),
)
EDGES = Edges(10, np.array([13, 25, 47]), cut=2)


def compare(*changes, beats=3):
    fields = {
        "source": np.array([[7, 1], [0, 2], [0, 0]]),
        "target": np.array([[4, 3], [0, 5], [0, 0]]),
        "used": np.array([[1, 1], [0, 1], [0, 0]]),
        "cut": np.array([0, 0, 2]),
        "status": np.array([0, 0, 0]),
        "last": np.array([0, 0, 1]),
    }
    for name, index, value in changes:
        fields[name][index] = value
    return SameEdges(EDGES).compare(CHANNEL, pack(CHANNEL, fields)[:beats], complete=beats == 3)


def lane(index, source, target, used=1):
    return [("source", index, source), ("target", index, target), ("used", index, used)]


def test_any_order_and_direction_passes_and_so_does_an_unfinished_event():
    assert compare() is None and compare(beats=1) is None


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        (lane((0, 1), 0, 0, used=0), Difference(2, "edge (1, 3)", "by this beat", "missing")),
        (lane((1, 0), 9, 8), Difference(1, "edge (8, 9)", "no such edge", "surplus")),
        (lane((1, 0), 6, 6), Difference(1, "edge (6, 6)", "no such edge", "surplus")),
        (lane((1, 0), 4, 7), Difference(1, "edge (4, 7)", "only once", "repeated")),
        (lane((0, 1), 0, 13), Difference(0, "target[1]", "an index below 10", 13)),
        (lane((1, 0), 3, 0, used=0), Difference(1, "source[0]", "0 in an unused lane", 3)),
        (lane((1, 1), 0, 0, used=0), Difference(1, "last", "1 in a beat with no edge", 0)),
        (lane((2, 0), 1, 2), Difference(2, "used[0]", "0 in the last beat", 1)),
        ([("status", 2, 1)], Difference(2, "status", 0, 1)),
        ([("status", 0, 1)], Difference(0, "status", "0 before the last beat", 1)),
        ([("cut", 2, 3)], Difference(2, "cut", 2, 3)),
    ],
)
def test_each_fault_is_named(changes, difference):
    assert compare(*changes) == difference


def test_a_surplus_edge_shows_in_an_unfinished_event():
    assert compare(*lane((0, 0), 8, 9), beats=1).actual == "surplus"


def test_an_empty_event_is_one_unused_beat():
    beats = hit_beats(np.empty((0, 2), int), dimensions=3)
    assert {name: values.tolist() for name, values in beats.items()} == {"point": [[0, 0, 0]], "used": [0], "last": [1]}
