"""Lists of tracks to beats, and back."""

import numpy as np

from trigforge.golden.tracking.track_lists import TrackList
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.trace import Trace
from trigforge.testbenches.tracking.beats import one_a_beat


def track_beats(found: TrackList) -> Beats:
    ends = (np.diff(found.track, append=-1) != 0).astype(np.int64)
    beats = one_a_beat({"node": found.node, "track": found.track, "end": ends}, closing=True)
    return {**beats, "status": beats["last"] * int(found.status)}


def received_tracks(trace: Trace) -> list[TrackList]:
    """What the Verilog put out for each event that it closed."""
    beats = trace.received()
    closes = np.flatnonzero(beats["last"]).tolist()
    return [
        TrackList(beats["node"][before + 1 : close], beats["track"][before + 1 : close], int(beats["status"][close]))
        for before, close in zip([-1, *closes], closes, strict=False)
    ]
