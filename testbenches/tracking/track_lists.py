"""Lists of tracks to beats, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.trace import Trace


def joined(events: Sequence[Beats]) -> Beats:
    return {name: np.concatenate([beats[name] for beats in events]) for name in events[0]}


def one_a_beat(fields: Mapping[str, Ints], *, closing: bool = False) -> Beats:
    """An event with `used` and `last`. It ends with a beat that is not used if it is empty, or with `closing`."""
    count = len(next(iter(fields.values())))
    place = np.arange(count + (closing or not count))
    beats = {name: np.concatenate([values, 0 * place[count:]]) for name, values in fields.items()}
    return beats | {"used": (place < count).astype(np.int64), "last": (place == place[-1]).astype(np.int64)}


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
