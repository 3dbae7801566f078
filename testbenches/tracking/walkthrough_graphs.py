"""Graphs for the walkthrough: events of a realistic shape, named hard cases, and a strategy.

Each is a dictionary of the arrays that an input file holds. None comes from a detector or a trained network.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.tracking.walkthrough import THRESHOLDS, WalkthroughSpec
from trigforge.testbenches.tracking.components_graphs import Event, back_to_back, event, hard_graphs, path

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

FAINT, WEAK, STRONG = 0.05, 0.4, 0.9


def scored(nodes: int, pairs: ArrayLike, scores: ArrayLike = STRONG) -> Event:
    return event(nodes, pairs, scores, THRESHOLDS["cut"])


def scored_tracks(nodes: int, edges: int, tracks: int, kept: int, seed: int) -> Event:
    """Tracks of 6 to 14 random nodes, with `kept` edges above the cut among `edges`, all shuffled.

    Consecutive hits are joined, mostly by high scores, and one hit in six is also skipped. The other kept edges join
    random nodes, and the higher a score the rarer it is among them: 25% are above 0.1 and 3% above 0.6.
    """
    rng = np.random.default_rng(seed)
    track = np.repeat(np.arange(tracks), rng.integers(6, 15, tracks))[:nodes]
    hits = rng.permutation(nodes)[: len(track)]
    hits = hits[np.lexsort((hits, track))]
    steps, skips = (np.stack([hits[:-gap], hits[gap:]], axis=1)[track[:-gap] == track[gap:]] for gap in (1, 2))
    true = np.concatenate([steps, skips[rng.random(len(skips)) < 1 / 6]])[:kept]
    fakes = 0.011 * 90 ** rng.beta(1, 2, kept - len(true))
    scores = np.concatenate([rng.beta(6, 1, len(true)), fakes, rng.uniform(0, 0.009, edges - kept)])
    pairs, order = np.concatenate([true, rng.integers(0, nodes, (edges - len(true), 2))]), rng.permutation(edges)
    return scored(nodes, pairs[order], scores[order])


def layers(depth: int, width: int) -> Event:
    """Each layer is fully joined to the next by strong edges, so that there are `width ** depth` longest paths."""
    low, step = np.divmod(np.arange((depth - 1) * width * width), width)
    return scored(depth * width, np.stack([low, (low // width + 1) * width + step], axis=1))


def within(spec: WalkthroughSpec, graph: Event) -> Event:
    """`graph` folded on to as many nodes, and cut to as many edges, as the design surely takes."""
    edges, nodes = slice(spec.edge_capacity), min(int(graph["n_nodes"]), spec.capacity)
    pairs = graph["edge_index"][:, edges] % max(nodes, 1)
    if len(np.unique(pairs)) > spec.longest:
        pairs %= spec.longest
    return graph | {"edge_index": pairs, "scores": graph["scores"][edges], "n_nodes": np.array(nodes)}


def corner_graphs(spec: WalkthroughSpec) -> dict[str, Event]:
    few, top, code = min(spec.capacity, spec.longest, 200), spec.capacity - 1, 1 / spec.scores.hi
    near = np.clip([round(score / code) * code + step * code for score in THRESHOLDS.values() for step in (0, 1)], 0, 1)
    # In each group of six nodes, the score on trial leads to the longer way and decides whether it is taken.
    fork = np.array([(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)])
    forks = np.concatenate([fork + 6 * index for index in range(len(near))])
    graphs = {name: graph | {"cut": scored(0, [])["cut"]} for name, graph in hard_graphs(few).items()} | {
        "no nodes": scored(0, []),
        "no edges": scored(few, []),
        "a faint chain with duplicates and a self-loop": scored(5, [(1, 0), (0, 1), (1, 1), (3, 1), (1, 3)], FAINT),
        "a faint fork": scored(5, [(0, 1), (1, 2), (2, 3), (2, 4)], [STRONG, STRONG, FAINT, FAINT]),
        "scores at each threshold, in a chain": scored(7, path(np.arange(7)), near),
        "scores at each threshold, first": scored(36, forks, [(s, 1, 1, 1, 1)[k] for s in near for k in range(5)]),
        "scores at each threshold, beside": scored(36, forks, [(1, 1, s, 1, 1)[k] for s in near for k in range(5)]),
        "the best weak edge leads to a used hit": scored(
            8, [(0, 2), (2, 4), (1, 3), (3, 4), (3, 5), (3, 6), (6, 7)], [1, 1, 1, 0.5, 0.2, 0.3, 1]
        ),
        "equal paths through full layers": layers(12, 4),
        "a weak tie": scored(5, [(0, 1), (1, 4), (1, 2), (1, 3), (3, 4)], WEAK),
        "both ends of the capacity": scored(
            spec.capacity, [(0, top // 2), (top, top // 2), (top // 2, top - 1 + (not top))]
        ),
        "as many edges as fit": scored(
            few, np.resize(path(np.arange(few + 1) % few), (min(spec.edge_capacity, 4096), 2))
        ),
        "made-up tracks": scored_tracks(200, 400, 14, 250, seed=0),
    }
    graphs = {name: within(spec, graph) for name, graph in graphs.items()}
    several = ("no nodes", "equal paths through full layers", "no edges", "no nodes", "a weak tie")
    return graphs | {"events of many sizes": back_to_back([graphs[name] for name in several])}


def graph_strategy(spec: WalkthroughSpec) -> SearchStrategy[Event]:
    """One to three events. Their edges mostly join near neighbours among few nodes, and their scores often tie."""
    from hypothesis import strategies as st

    @st.composite
    def one(draw: st.DrawFn) -> Event:
        nodes = draw(st.integers(0, min(spec.capacity, 40)) | st.integers(0, min(spec.capacity, 40_000)))
        if not nodes:
            return scored(0, [])
        rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
        busy = np.sort(rng.permutation(nodes)[: draw(st.integers(1, 80))])
        edges, reach = draw(st.integers(0, 3 * len(busy))), draw(st.sampled_from([1, 2, 4, 30]))
        low = np.sort(rng.integers(0, len(busy), edges)) if draw(st.booleans()) else rng.integers(0, len(busy), edges)
        pairs = busy[np.stack([low, np.minimum(low + rng.integers(1, reach + 1, edges), len(busy) - 1)], axis=1)]
        scores = rng.choice([0, FAINT, WEAK, 0.5, STRONG, 1, *THRESHOLDS.values()], edges)
        scores = np.where(rng.random(edges) < draw(st.sampled_from([0, 0.5, 1])), scores, rng.random(edges))
        return within(spec, scored(nodes, rng.permuted(pairs, axis=1), scores))

    @st.composite
    def several(draw: st.DrawFn) -> Event:
        graphs = draw(st.lists(one(), min_size=1, max_size=3))
        arrays = graphs[0] if len(graphs) == 1 else back_to_back(graphs)
        if draw(st.booleans()):
            cut, follow, branch = sorted(draw(st.floats(0, 1)) ** power for power in (3, 2, 1))
            rules = {"cut": cut, "follow": follow, "branch": branch, "min_hits": draw(st.integers(3, 6))}
            rules["min_hits"] = min(rules["min_hits"], spec.longest)
            arrays = arrays | {name: np.array(value) for name, value in rules.items()}
        if draw(st.integers(0, 3)) == 3:
            arrays = arrays | {"distance": np.arange(arrays["n_nodes"].sum()) * 7 % 11}
        return arrays

    return several()
