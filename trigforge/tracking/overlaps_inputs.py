"""Checks the arrays of a list of track candidates, and turns them into the event that the kernel is given."""

from dataclasses import dataclass

import numpy as np

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.components import ComponentsSpec
from trigforge.golden.tracking.overlaps import (
    MAX_CANDIDATES,
    MAX_CAPACITY,
    MAX_LONGEST,
    MAX_ROWS,
    SHARED,
    Candidates,
    OverlapsSpec,
)
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.kernel import Arrays
from trigforge.tracking.components_inputs import advice, encode_scores, whole_numbers
from trigforge.tracking.walkthrough_inputs import one_number


@dataclass(frozen=True)
class Contest:
    """The candidates of one input, with what the golden model makes of them."""

    event: Candidates
    shared: int
    found: TrackList
    #: The input's track number of each candidate, rising.
    numbers: Ints

    def outputs(self, found: TrackList) -> dict[str, Ints]:
        """The circuit gives the best first. This is in the order of the track numbers."""
        order = np.argsort(found.track, kind="stable")
        return {"node": found.node[order], "track": self.numbers[found.track[order]]}


def read_contest(spec: OverlapsSpec, arrays: Arrays, chosen: int | None = None) -> Contest:
    """`chosen`, if given, replaces the input's `shared`."""
    node, track = (whole_numbers(arrays, name).astype(np.int64, copy=False) for name in ("node", "track"))
    if node.ndim != 1 or node.shape != track.shape:
        raise RefusedError(f"node and track must be two lists of one length, not {node.shape} and {track.shape}.")
    for name, values in (("node", node), ("track", track)):
        if values.min(initial=0) < 0:
            raise RefusedError(f"{name}[{values.argmin()}] is {values.min()}, and must be 0 or more.")
    shared = one_number(arrays, "shared", chosen, SHARED)
    if shared % 1 or shared < 0:
        raise RefusedError(f"shared must be a whole number of hits, 0 or more, not {shared}.")

    tracks, lengths = np.unique(track, return_counts=True)
    event = Candidates(node[np.argsort(track, kind="stable")], lengths, _scores(spec, arrays, len(tracks)))
    _check_sizes(spec, event)
    pairs = np.sort(np.repeat(np.arange(len(tracks)), lengths) * spec.capacity + event.node)
    if len(twice := pairs[1:][pairs[1:] == pairs[:-1]]):
        candidate, hit = divmod(int(twice[0]), spec.capacity)
        raise RefusedError(f"Track {tracks[candidate]} has node {hit} twice. List each hit of a track once.")
    # No two candidates can share more than the longest has, so a larger limit means the same.
    limit = int(min(shared, spec.longest))
    found = spec.survivors(event, limit)
    if found.status:
        raise RefusedError(
            f"The tracks that stay use each other's hits more than this design's limit of {spec.reuses:,} times. "
            f"Set reuses={len(node) - len(np.unique(node))}, which is enough for any choice of them, or lower `shared`."
        )
    return Contest(event, limit, found, tracks)


def _scores(spec: OverlapsSpec, arrays: Arrays, tracks: int) -> Ints | None:
    if "scores" not in arrays:
        return None
    if (scores := numbers(arrays, "scores")).shape not in ((tracks,), (tracks, 1)):
        raise RefusedError(f"scores must have one value for each of {tracks:,} tracks, not the shape {scores.shape}.")
    return encode_scores(ComponentsSpec(spec.capacity, spec.scores), scores.reshape(tracks), "scores")


def _check_sizes(spec: OverlapsSpec, event: Candidates) -> None:
    needs = {
        "capacity": ("The node indices span {:,} hits", int(event.node.max(initial=0)) + 1, MAX_CAPACITY),
        "candidates": ("There are {:,} tracks", len(event.lengths), MAX_CANDIDATES),
        "rows": ("The tracks have {:,} hits in all", len(event.node), MAX_ROWS),
        "longest": ("A track has {:,} hits", int(event.lengths.max(initial=0)), MAX_LONGEST),
    }
    for name, (what, needed, most) in needs.items():
        if needed > (limit := getattr(spec, name)):
            raise RefusedError(
                f"{what.format(needed)}, over this design's limit of {limit:,}. {advice(name, needed, most)}"
            )
