"""The bench of the overlap remover: candidates to beats, with the tracks to expect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.tracking.overlaps import Candidates
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.hdl_gen.tracking.overlaps_plan import OverlapsPlan
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.registers import configure
from trigforge.testbenches.script import Exactly, Script, Step
from trigforge.testbenches.tracking.beats import joined, one_a_beat
from trigforge.testbenches.tracking.track_lists import track_beats


def candidate_beats(event: Candidates) -> Beats:
    """Only a candidate's last hit has its score."""
    ends = np.cumsum(event.lengths) - 1
    score, end = np.zeros((2, len(event.node)), np.int64)
    score[ends], end[ends] = 0 if event.scores is None else event.scores, 1
    return one_a_beat({"node": event.node, "score": score, "end": end})


def event_bound(plan: OverlapsPlan, event: Candidates, found: TrackList) -> int:
    return plan.bound(len(event.lengths), len(event.node), found.steps)


def overlaps_script(
    plan: OverlapsPlan, shared: int, events: Sequence[Candidates], found: Sequence[TrackList]
) -> Script:
    """The events back to back. All or none of them have scores."""
    bound = sum(event_bound(plan, *event) for event in zip(events, found, strict=True))
    beats, expected = joined([*map(candidate_beats, events)]), Exactly(joined([*map(track_beats, found)]))
    setup = configure(plan.settings, {"shared": shared, "by_length": int(events[0].scores is None)})
    return Script(
        [*setup, Step({"candidates": beats}, {"tracks": expected}, bound)], "candidates", "tracks", len(events)
    )


def overload_script(plan: OverlapsPlan) -> Script:
    """An event past each limit that the design's streams can pass, and then one that is within them all."""
    spec = plan.spec

    def event(rows: int, length: int, hits: int = spec.capacity) -> Candidates:
        return Candidates(np.arange(rows) % hits, np.bincount(np.arange(rows) // length))

    # Copies of one candidate, which all stay, each use all its hits again.
    length = min(spec.longest, spec.capacity, spec.rows)
    copies = min(spec.reuses // length + 3, spec.candidates, spec.rows // length, 1 << 10)
    events = [
        Candidates(np.array([(1 << plan.node_bits) - 1]), np.array([1])),
        event(spec.candidates + 1, 1),
        event(spec.rows + 1, spec.longest),
        event(spec.longest + 2, spec.longest + 1),
        event(copies * length, length, length),
        event(length, length),
    ]
    return overlaps_script(plan, spec.longest, events, [spec.survivors(one, spec.longest) for one in events])


def event_hits(plan: OverlapsPlan, event: Candidates, found: TrackList) -> dict[str, int]:
    owners, stayed = np.unique(found.node, return_counts=True)[1], np.unique(found.track)
    counts: dict[str, ArrayLike] = {
        "an event with no candidate": len(event.lengths) == 0,
        "as many candidates as fit": len(event.lengths) == plan.spec.candidates,
        "a candidate of one hit": event.lengths == 1,
        "a candidate of the most hits": event.lengths == plan.spec.longest,
        "two equally good candidates": np.diff(np.sort(event.merits)) == 0,
        "a candidate that goes": ~np.isin(np.arange(len(event.lengths)), stayed),
        "a hit in three tracks that stay": owners >= 3,
    }
    return {name: int(np.count_nonzero(count)) for name, count in counts.items()}
