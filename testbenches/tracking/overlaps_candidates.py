"""Track candidates for the overlap remover: events of a realistic shape, named hard cases, and a strategy.

Each is a dictionary of the arrays that an input file holds. None comes from a detector or a trained network.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.tracking.overlaps import OverlapsSpec
from trigforge.golden.tracking.track_lists import flattened
from trigforge.testbenches.tracking.components_graphs import Event

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def listed(tracks: Sequence[Sequence[int]], scores: ArrayLike | None = None, **more: ArrayLike) -> Event:
    node, track = flattened(tracks, range(len(tracks)))
    optional = more if scores is None else more | {"scores": scores}
    return {"node": node, "track": track} | {name: np.asarray(values) for name, values in optional.items()}


def found_again(hits: int, tracks: int, candidates: int, seed: int, longest: int = 18) -> Event:
    """Tracks of 6 to `longest` random hits, each found several times. A copy lacks 10% of the hits and has another
    track's in place of 3%. There are no scores."""
    rng = np.random.default_rng(seed)
    members, lengths = np.resize(rng.permutation(hits), (tracks, longest)), rng.integers(6, longest + 1, tracks)
    which = rng.integers(0, tracks, candidates)
    track, place = np.nonzero((np.arange(longest) < lengths[which, None]) & (rng.random((candidates, longest)) > 0.1))
    node = np.where(rng.random(len(track)) < 0.03, rng.integers(0, hits, len(track)), members[which[track], place])
    track, node = np.divmod(np.unique(track * hits + node), hits)
    return {"node": node, "track": track}


def within(spec: OverlapsSpec, event: Event) -> Event:
    """As much of `event` as the design surely takes. Its tracks must be numbered 0, 1, 2 and so on."""
    track, node = event["track"], event["node"] % spec.capacity
    rows = np.sort(np.unique(track * spec.capacity + node, return_index=True)[1])
    place = np.arange(len(rows)) - np.searchsorted(track[rows], track[rows])
    rows = rows[(place < spec.longest) & (track[rows] < spec.candidates)][: spec.rows]
    again = np.ones(len(rows), bool)
    again[np.unique(node[rows], return_index=True)[1]] = False
    rows = rows[np.cumsum(again) <= spec.reuses]
    scores = {"scores": event["scores"][: len(np.unique(track[rows]))]} if "scores" in event else {}
    return event | {"node": node[rows], "track": track[rows]} | scores


def corner_candidates(spec: OverlapsSpec) -> dict[str, Event]:
    six, top, many = list(range(6)), spec.capacity - 1, min(spec.candidates, 300)
    codes = [0, spec.scores.hi, *(1 << bit for bit in range(spec.score_bits))]
    events = {
        "no candidates": listed([]),
        "one hit": listed([[top]]),
        "copies of one track": listed([six] * 5),
        "four hits shared, and five": listed([range(8), range(4, 11), [0, 1, 2, 3, 4, 11]]),
        "a loser removes no other": listed([range(6), range(1, 11), range(6, 12)], [0.9, 0.8, 0.7]),
        "hits shared with several, but few with each": listed([range(7), range(7, 14), range(3, 11)], [1, 1, 0]),
        "no hit may be shared": listed([[0, 1], [1, 2], [3], [2, 3, top]], shared=0),
        "one hit in every track": listed([[0, index + 1] for index in range(min(many, 40))]),
        "scores that differ in one bit": listed([[code] for code in range(len(codes))], np.divide(codes, codes[1])),
        "many tracks of one hit": listed([[top - index % spec.capacity] for index in range(many)]),
        "the longest tracks": listed([range(spec.longest - 1), range(spec.longest)], shared=spec.longest - 1),
        "made-up duplicates": found_again(200, 12, 50, seed=0),
    }
    return {name: within(spec, event) for name, event in events.items()}


def candidate_strategy(spec: OverlapsSpec) -> SearchStrategy[Event]:
    """Candidates that draw on few hits, which may lie anywhere below the capacity, with scores that often tie."""
    from hypothesis import strategies as st

    @st.composite
    def one(draw: st.DrawFn) -> Event:
        rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
        busy, count = rng.integers(0, spec.capacity, draw(st.integers(1, 100))), draw(st.integers(0, 60))
        lengths = rng.integers(1, draw(st.integers(1, 20)) + 1, count)
        levels = draw(st.sampled_from([None, 2, 1 << 32]))
        scores = None if levels is None else rng.integers(0, levels + 1, count) / levels
        tracks = [rng.permutation(busy)[:length].tolist() for length in lengths]
        return within(spec, listed(tracks, scores, shared=draw(st.integers(0, 8))))

    return one()
