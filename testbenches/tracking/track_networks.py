"""The benches of the path finder and the scorer: hits as beats, and hits that are hard for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_networks import (
    CODE,
    FEATURE,
    PHI,
    PathFinder,
    Scorer,
    features,
    mirrors,
    wrapped,
)
from trigforge.hdl_gen.tracking.track_networks import PathFinderPlan, ScorerPlan
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Exactly, Script, Step

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: The tracks that are worked out and packed at a time.
CHUNK = 1 << 14


def _vectors(values: Ints) -> Exactly:
    return Exactly({"data": values, "last": np.ones(len(values), int)})


def _chunks(count: int, latency: int) -> Iterator[tuple[slice, Ints, int]]:
    """Some rows, the cycle on which each one's result is due, and the cycles that they add."""
    for start in range(0, count, CHUNK):
        due = latency + np.arange(start, min(start + CHUNK, count))
        yield slice(start, start + CHUNK), due, len(due) + (latency + 1) * (start == 0)


def path_finder_script(plan: PathFinderPlan, model: PathFinder, hits: Ints, region: Ints) -> Script:
    def steps() -> Iterator[Step]:
        for rows, due, bound in _chunks(len(hits), plan.latency):
            made = model(hits[rows], region[rows])
            inner = {
                "picker_x": made.features,
                "picker_y": made.scores,
                "predictor_x": made.placed,
                "predictor_y": made.step,
            }
            expect = {name: _vectors(values) for name, values in inner.items()}
            expect["next"] = Exactly({"hit": made.hit, "region": made.region}, due)
            yield Step({"recent": {"hits": hits[rows], "region": region[rows]}}, expect, bound)

    return Script(steps(), "recent", "next", len(hits), plan.latency + 2)


def cut_word(plan: ScorerPlan, cut: int) -> int:
    return min(max(cut, plan.score.lo), plan.score.hi + 1) % (1 << plan.cut.width)


def scorer_script(plan: ScorerPlan, model: Scorer, hits: Ints, cut: int) -> Script:
    def steps() -> Iterator[Step]:
        yield from configure(plan.registers, {"cut": cut_word(plan, cut)})
        for rows, due, bound in _chunks(len(hits), plan.latency):
            scores = model(hits[rows])
            expect = {"scorer_x": _vectors(features(hits[rows])), "scorer_y": _vectors(scores[:, None])}
            expect["scores"] = Exactly({"score": scores, "kept": scores >= cut}, due)
            yield Step({"candidates": {"hits": hits[rows]}}, expect, bound)

    return Script(steps(), "candidates", "scores", len(hits), plan.latency + 2)


def feature_hits(hits: Ints) -> dict[str, int]:
    """The corner cases of the features."""
    _, clockwise, backward = mirrors(hits).T
    return {
        "a track that turns clockwise": int(np.count_nonzero(clockwise)),
        "a track at negative eta": int(np.count_nonzero(backward)),
        "a step across phi = pi": int(np.count_nonzero(abs(np.diff(hits[..., PHI].astype(int))) > CODE.hi)),
        "a feature at an end of its format": int(np.isin(features(hits), (FEATURE.lo, FEATURE.hi)).sum()),
    }


def random_walks(count: int, length: int, spread: int, seed: int) -> Ints:
    """Tracks that start anywhere, and move by up to `spread` codes from hit to hit."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(-spread, spread + 1, (count, length, 3))
    steps[:, 0] = rng.integers(CODE.lo, CODE.hi + 1, (count, 3)) >> rng.integers(0, 3, (count, 1))
    return wrapped(steps.cumsum(axis=1))


def corner_walks(length: int) -> dict[str, Ints]:
    ends = np.array([CODE.lo, CODE.hi, 0, -1])
    return {
        "codes at the ends of their format": np.random.default_rng(0).choice(ends, (40, length, 3)),
        "one hit again and again": random_walks(8, length, 0, 1),
        "steps that saturate": random_walks(40, length, CODE.hi, 2),
    }


def walk_strategy(length: int) -> SearchStrategy[Ints]:
    from hypothesis import strategies as st

    spreads = st.sampled_from([1, 100, 1000, 4000, CODE.hi])
    return st.builds(random_walks, st.integers(1, 80), st.just(length), spreads, st.integers(0, 1 << 30))
