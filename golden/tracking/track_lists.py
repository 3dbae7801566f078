"""Tracks as two arrays with a row for each hit of each track."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from trigforge.golden.formats import Ints


@dataclass(frozen=True)
class TrackList:
    """What a kernel puts out for one event. A track's rows follow each other."""

    node: Ints
    track: Ints
    #: The kernel's flags. With any of them set, the tracks are only those that came before the trouble.
    status: int = 0
    #: The list entries that were looked at to find the tracks, which bounds a circuit's cycles.
    steps: int = 0


def flattened(tracks: Sequence[Sequence[int]], numbers: Sequence[int]) -> tuple[Ints, Ints]:
    """`node` and `track` for these lists of hits."""
    lengths = np.fromiter(map(len, tracks), np.int64, len(tracks))
    return np.fromiter(chain.from_iterable(tracks), np.int64), np.repeat(np.asarray(numbers, np.int64), lengths)
