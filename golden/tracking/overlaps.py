"""Removal of track candidates that share hits with better ones: the specification and the golden model."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntFlag
from operator import eq

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.track_lists import TrackList, flattened

MAX_CAPACITY, MAX_CANDIDATES, MAX_ROWS, MAX_LONGEST = 1 << 20, 1 << 20, 1 << 21, (1 << 12) - 1
#: The hits that two candidates may have in common, unless the user says otherwise.
SHARED = 4


class Status(IntFlag):
    """Why an event has no tracks, or with `TOO_MANY_REUSES` only the best of them."""

    BAD_INDEX = 1
    TOO_MANY_CANDIDATES = 2
    TOO_MANY_ROWS = 4
    TOO_LONG = 8
    TOO_MANY_REUSES = 16


@dataclass(frozen=True)
class Candidates:
    """One event. The candidates are numbered from 0, and each has at least one hit."""

    #: The hits of one candidate after another.
    node: Ints
    lengths: Ints
    #: A code for each candidate. With None, its length takes that place.
    scores: Ints | None = None

    @property
    def merits(self) -> Ints:
        return self.lengths if self.scores is None else self.scores


@dataclass(frozen=True)
class OverlapsSpec:
    """Candidates are taken best first, and the earlier first among equals. Each stays unless it has more than
    `shared` hits in common with any one candidate that has stayed. A candidate that went removes no other.
    """

    #: Node indices are below this.
    capacity: int
    #: The most candidates in an event, the most hits in all of them together, and the most in one.
    candidates: int
    rows: int
    longest: int
    #: The most times in an event that a candidate which stays has a hit that a better one which stays has too.
    reuses: int
    scores: Format

    def __post_init__(self) -> None:
        limits = {
            "capacity": MAX_CAPACITY,
            "candidates": MAX_CANDIDATES,
            "rows": MAX_ROWS,
            "longest": MAX_LONGEST,
            "reuses": MAX_ROWS,
            "score_bits": 32,
        }
        for name, most in limits.items():
            if not 1 <= getattr(self, name) <= most:
                raise RefusedError(f"{name} must be from 1 to {most:,}, not {getattr(self, name):,}.")

    @property
    def score_bits(self) -> int:
        return self.scores.width

    def status(self, event: Candidates) -> Status:
        """The flags that show as the event comes in."""
        raised = {
            Status.BAD_INDEX: event.node.max(initial=0) >= self.capacity,
            Status.TOO_MANY_CANDIDATES: len(event.lengths) > self.candidates,
            Status.TOO_MANY_ROWS: len(event.node) > self.rows,
            Status.TOO_LONG: event.lengths.max(initial=0) > self.longest,
        }
        return Status(sum(flag for flag, holds in raised.items() if holds))

    def survivors(self, event: Candidates, shared: int) -> TrackList:
        """The candidates that stay, best first. Each verdict depends on those before it, so this is a loop."""
        if status := self.status(event):
            return TrackList(*flattened([], []), status)
        nodes, bounds = event.node.tolist(), [0, *np.cumsum(event.lengths).tolist()]
        owners: dict[int, list[int]] = defaultdict(list)
        staying: dict[int, list[int]] = {}
        steps = rows = 0
        for number in np.argsort(-event.merits, kind="stable").tolist():
            hits = nodes[bounds[number] : bounds[number + 1]]
            rivals = sorted([owner for hit in hits if hit in owners for owner in owners[hit]])
            steps += len(rivals)
            if any(map(eq, rivals, rivals[shared:], strict=False)):
                continue
            staying[number] = hits
            for hit in hits:
                owners[hit].append(number)
            rows += len(hits)
            if rows - len(owners) > self.reuses:
                status = Status.TOO_MANY_REUSES
                break
        return TrackList(*flattened(list(staying.values()), list(staying)), status, steps)
