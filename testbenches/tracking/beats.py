"""An event's rows as beats with `used` and `last`."""

from collections.abc import Mapping, Sequence

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.testbenches.packing import Beats


def _padded(values: Ints, rows: int) -> Ints:
    return np.concatenate([values, np.zeros((rows - len(values), *values.shape[1:]), values.dtype)])


def in_beats(lanes: int, **fields: Ints) -> dict[str, Ints]:
    """One event, with a row of each field in each lane. The beats are filled from the front, and padded with zeros."""
    count = len(next(iter(fields.values())))
    left = count - np.arange(0, max(count, 1), lanes)
    beats = {
        name: _padded(values, len(left) * lanes).reshape(len(left), lanes, *values.shape[1:])
        for name, values in fields.items()
    }
    return beats | {"used": (1 << np.minimum(left, lanes)) - 1, "last": (left <= lanes).astype(np.int8)}


def lanes_in_use(beats: Beats, lanes: int) -> Ints:
    return (beats["used"][:, None] >> np.arange(lanes)) & 1 == 1


def joined(events: Sequence[Beats]) -> Beats:
    return {name: np.concatenate([beats[name] for beats in events]) for name in events[0]}


def one_a_beat(fields: Mapping[str, Ints], *, closing: bool = False) -> Beats:
    """An event with `used` and `last`. It ends with a beat that is not used if it is empty, or with `closing`."""
    count = len(next(iter(fields.values())))
    place = np.arange(count + (closing or not count))
    beats = {name: _padded(values, len(place)) for name, values in fields.items()}
    return beats | {"used": (place < count).astype(np.int8), "last": (place == place[-1]).astype(np.int8)}
