"""Graphs for the connected-components kernel: events of a realistic shape, named hard cases, and a strategy.

Each is a dictionary of the arrays that an input file holds. None comes from a detector or a trained network.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.golden.formats import Ints

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Event = dict[str, NDArray[Any]]
CUT = 0.5


def event(nodes: int, pairs: ArrayLike, scores: ArrayLike = 1.0, cut: float = CUT) -> Event:
    """`pairs` has a row for each edge."""
    edge_index = np.ascontiguousarray(np.asarray(pairs, np.int64).reshape(-1, 2).T)
    every = np.broadcast_to(np.asarray(scores, np.float32), edge_index.shape[1:]).copy()
    return {"edge_index": edge_index, "scores": every, "n_nodes": np.array(nodes), "cut": np.array(cut, np.float32)}


def back_to_back(events: Sequence[Event]) -> Event:
    """Several events in one input, with the cut of the first."""
    return {
        "edge_index": np.concatenate([one["edge_index"] for one in events], axis=1),
        "scores": np.concatenate([one["scores"] for one in events]),
        "n_nodes": np.array([one["n_nodes"] for one in events]),
        "n_edges": np.array([len(one["scores"]) for one in events]),
        "cut": events[0]["cut"],
    }


def path(order: Ints) -> Ints:
    return np.stack([order[:-1], order[1:]], axis=1)


def tracks(nodes: int, edges: int, hits: int, kept: int, seed: int) -> Event:
    """`hits` random nodes form tracks of about 12, whose `kept` edges are shuffled among random ones below the cut.

    Consecutive hits are joined. If that gives too few edges, the rest skip a hit.
    """
    rng = np.random.default_rng(seed)
    members = rng.permutation(nodes)[:hits]
    track = np.repeat(np.arange(hits), rng.integers(6, 19, hits))[:hits]
    within = [np.stack([members[:-gap], members[gap:]], axis=1)[track[:-gap] == track[gap:]] for gap in (1, 2)]
    true = np.concatenate([within[0], rng.permutation(within[1])])[:kept]
    pairs = np.concatenate([true, rng.integers(0, nodes, (edges - len(true), 2))])
    scores = np.concatenate([rng.uniform(0.6, 1, len(true)), rng.uniform(0, 0.4, edges - len(true))])
    order = rng.permutation(edges)
    return event(nodes, pairs[order], scores[order])


def hard_graphs(nodes: int) -> dict[str, Event]:
    """Graphs on `nodes` nodes that make deep trees, long walks, or many steps on one node at once."""
    rng, every, top = np.random.default_rng(0), np.arange(nodes), nodes - 1
    line, star = path(every), np.stack([every, np.full(nodes, top)], axis=1)
    combs = np.concatenate([path(every[::2]), path(every[1::2])])
    return {
        "rising path": event(nodes, line),
        "falling path": event(nodes, line[::-1]),
        "shuffled path": event(nodes, rng.permutation(line)),
        "shuffled path through shuffled nodes": event(nodes, rng.permutation(path(rng.permutation(nodes)))),
        "star on the first node": event(nodes, top - star),
        "star on the last node": event(nodes, star),
        "falling star on the last node": event(nodes, star[::-1]),
        "path, then a star on its far end": event(nodes, np.concatenate([line, star])),
        "two interleaved paths, joined again and again": event(
            nodes, np.concatenate([combs, line[-1:].repeat(nodes, 0)])
        ),
        "random graph": event(nodes, rng.integers(0, nodes, (2 * nodes, 2))),
    }


def around_cut(nodes: int, cut: float, *, floats: bool) -> Event:
    """Scores that differ from `cut` in one bit, with the bits below it all clear, all set or left alone.

    Only `floats` may lie outside 0 to 1. Each score comes in many lanes.
    """
    bits, flips = np.float32(cut).view(np.uint32), np.uint32(1) << np.arange(32, dtype=np.uint32)
    words = np.concatenate([[bits], bits ^ flips, (bits ^ flips) & ~(flips - 1), bits ^ flips | flips - 1])
    scores = words.view(np.float32)
    scores = scores[np.isfinite(scores) if floats else (scores >= 0) & (scores <= 1)]
    scores = np.random.default_rng(0).permutation(np.tile(scores, 8))
    return event(nodes, path(np.arange(len(scores) + 1) % nodes), scores, cut)


def corner_graphs(capacity: int, *, floats: bool = False) -> dict[str, Event]:
    few, top = min(capacity, 200), capacity - 1
    cut = np.float32(CUT)
    near_cut = np.array([np.nextafter(cut, 0), cut, np.nextafter(cut, 1), 0, -0.0, 1e-45, 1])
    nothing, ends = event(0, []), event(capacity, [(0, top), (top, top // 2)])
    # Between them, these set and clear each bit of a float32.
    cuts = [0, 1 / 3, 0.55, 1, *([-0.0, -1e-45, -2.2, -1 / 3, 3e38] if floats else [])]
    return hard_graphs(few) | {
        **{f"scores a bit from a cut of {cut:.3g}": around_cut(few, cut, floats=floats) for cut in cuts},
        "no nodes": nothing,
        "no edges": event(few, []),
        "self-loops, a duplicate and an isolated node": event(few, np.array([(1, 1), (2, 3), (3, 2), (3, 3)]) % few),
        "scores at the cut": event(few, path(np.arange(len(near_cut) + 1) % few), near_cut),
        "both ends of the capacity": ends,
        "events of many sizes": back_to_back([nothing, ends, event(1, [(0, 0)]), nothing, event(few, []), ends]),
    }


def graph_strategy(capacity: int, *, floats: bool = False) -> SearchStrategy[Event]:
    """One to four events. Their edges meet on few nodes, which may lie anywhere below the capacity."""
    from hypothesis import strategies as st

    @st.composite
    def one(draw: st.DrawFn) -> Event:
        nodes = draw(st.integers(0, min(capacity, 40)) | st.integers(0, capacity))
        if not nodes:
            return event(0, [])
        rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
        span = draw(st.integers(1, nodes))
        busy = nodes - 1 - rng.integers(0, span, draw(st.integers(1, 100)))
        edges, kept = draw(st.integers(0, 200)), draw(st.sampled_from([1, 0.5, 0.1]))
        pairs = rng.choice(busy, (edges, 2))
        chosen = np.sort(busy)[:: draw(st.sampled_from([1, -1]))][: draw(st.integers(0, len(busy)))]
        pairs = np.concatenate([path(chosen), pairs])
        high, low = rng.uniform(CUT, 1, len(pairs)), rng.choice([0, 0.25, CUT], len(pairs))
        return event(nodes, pairs, np.where(rng.random(len(pairs)) < kept, high, low))

    cuts = st.floats(0, 1, width=32) | (
        st.floats(allow_nan=False, allow_infinity=False, width=32) if floats else st.nothing()
    )
    moved = cuts.map(lambda cut: around_cut(min(capacity, 40), cut, floats=floats))
    # The first event's cut serves them all.
    firsts = st.one_of(one(), one(), moved)
    return st.builds(lambda first, rest: back_to_back([first, *rest]), firsts, st.lists(one(), max_size=3))
