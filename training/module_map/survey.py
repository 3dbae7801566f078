"""What events say of a detector: where its modules lie, which make a ring round the beam, and the true edges."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import MAX_MODULES
from trigforge.golden.tracking.polar import PHI, polar, wrapped
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event import Event
from trigforge.tracking.event_arrays import encode
from trigforge.tracking.module_map import hits_with_modules, places_in
from trigforge.tracking.module_map_table import PLACES, place_keys

#: One event in this many is not learnt from, and sets how wide the cuts are.
HELD_OUT = 4


@dataclass(frozen=True, eq=False)
class Survey:
    """All the events' `hits` as 3 x N r, phi and z, with each one's `module`, and their true `edges` as 2 x T hits."""

    hits: Ints
    module: Ints
    edges: Ints
    held_out: Ints
    #: Of each module, as in a `ModuleTable`.
    places: Ints
    centres: Ints
    halves: Ints
    ring: Ints


def survey(events: Iterable[Event], min_pt: float) -> Survey:
    parts, count = [], 0
    for number, event in enumerate(events):
        arrays, edges = hits_with_modules(event), true_edges(event, min_pt).edge_index
        x, y, z = encode(arrays)
        hits, held_out = np.stack([*polar(x, y), z]), np.full(edges.shape[1], number % HELD_OUT == 1)
        parts.append((hits.astype(np.int32), place_keys(places_in(arrays)), edges + count, held_out))
        count += len(event)
    if len(parts) < 2:
        raise RefusedError("Learning takes two events or more, since some are held out.")
    hits, keys, edges, held_out = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    keys, module = np.unique(keys, return_inverse=True)
    if len(keys) > MAX_MODULES:
        raise RefusedError(f"The events have {len(keys):,} modules, and the limit is {MAX_MODULES:,}.")
    if held_out.all() or not held_out.any():
        raise RefusedError(f"The events have too few particles above {min_pt:g} GeV to learn from.")

    bits = list(PLACES.values())
    places = np.stack([keys >> sum(bits[index + 1 :]) & (1 << width) - 1 for index, width in enumerate(bits)])
    centres, halves = _boxes(hits, module, len(keys))
    ring = _rings(keys >> bits[-1], centres, halves, np.bincount(module))
    # A module with few hits seems smaller than it is.
    usual = np.stack([np.median(halves[:, ring == each], axis=1) for each in range(ring.max() + 1)], axis=1)
    return Survey(hits, module, edges, held_out, places, centres, np.maximum(halves, usual.astype(int)[:, ring]), ring)


def _boxes(hits: Ints, module: Ints, modules: int) -> tuple[Ints, Ints]:
    # Measured from one of its hits, a module's phi does not wrap round.
    origins = np.zeros((3, modules), hits.dtype)
    origins[:, module] = hits
    offsets = hits - origins[:, module]
    offsets[1] = wrapped(offsets[1])
    low, high = np.zeros((2, 3, modules), hits.dtype)
    for axis in range(3):
        np.minimum.at(low[axis], module, offsets[axis])
        np.maximum.at(high[axis], module, offsets[axis])
    centres = origins + (low + high) // 2
    centres[1] &= PHI.hi
    return centres.astype(np.int64), (high - low + 1).astype(np.int64) // 2


def _rings(layers: Ints, centres: Ints, halves: Ints, counts: Ints) -> Ints:
    """Numbers the sets of modules of one layer that lie at one r and z. The fullest module left founds each."""
    ring, nearest = np.zeros(len(layers), int), np.full(len(layers), np.inf)
    free, rings = np.ones(len(layers), bool), 0
    while free.any():
        founder = np.where(free, counts, 0).argmax()
        beside = layers == layers[founder]
        size = np.quantile(np.hypot(*halves[::2, beside]), 0.9)
        distance = np.where(beside, np.hypot(*(centres[::2] - centres[::2, founder, None])), np.inf)
        ring[distance < nearest] = rings
        nearest, free, rings = np.minimum(distance, nearest), free & (distance > size), rings + 1
    return ring
