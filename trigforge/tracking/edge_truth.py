"""The edges that a graph of an event's hits should have, and which of them it does have."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Arrays
from trigforge.tracking.event import Event, Reals, Rows

#: A particle is a target if its transverse momentum, in GeV, is above this.
TARGET_PT = 1.0
#: The arrays that carry true edges: 2 x T rows of `x`, and each edge's pT and eta.
TRUTH = ("true_edges", "true_pt", "true_eta")


@dataclass(frozen=True, eq=False)
class TrueEdges:
    """`edge_index` is 2 x T row numbers of hits, the inner hit first. The rest are of each edge's particle."""

    edge_index: Rows
    particle_row: Rows
    pt: Reals
    eta: Reals

    def __len__(self) -> int:
        return self.edge_index.shape[1]

    def found_in(self, edge_index: ArrayLike) -> NDArray[np.bool_]:
        """For each true edge, whether the 2 x E `edge_index` holds it, either way round."""
        first, second = np.asarray(edge_index, np.int64)
        # A hit is the inner end of at most one true edge, so one look-up for each end settles a pair.
        starts_at = np.full(max(ends.max(initial=0) for ends in (self.edge_index, first, second)) + 1, -1)
        starts_at[self.edge_index[0]] = np.arange(len(self))
        outer = np.append(self.edge_index[1], -1)
        found = np.zeros(len(self), bool)
        for one, other in ((first, second), (second, first)):
            edges = starts_at[one]
            found[edges[outer[edges] == other]] = True
        return found


def true_edges(event: Event, min_pt: float = TARGET_PT) -> TrueEdges:
    """Joins consecutive hits, by distance from the origin, of each particle above `min_pt`.

    Hits that the truth does not cover take no part.
    """
    if event.truth is None:
        raise RefusedError("The event has no truth. Put its truth and particles files beside the hits file.")
    particles, rows = event.truth.particles, event.truth.particle_row
    hits = np.flatnonzero(np.isin(rows, np.flatnonzero(particles.pt > min_pt)))
    hits = hits[np.lexsort((np.hypot(event.r[hits], event.z[hits]), rows[hits]))]
    edges = np.stack([hits[:-1], hits[1:]])[:, rows[hits[:-1]] == rows[hits[1:]]]
    makers = rows[edges[0]]
    return TrueEdges(edges, makers, particles.pt[makers], particles.eta[makers])


def truth_arrays(event: Event) -> Arrays:
    """Empty if the event has no truth."""
    if event.truth is None:
        return {}
    truth = true_edges(event)
    return dict(zip(TRUTH, (truth.edge_index, truth.pt, truth.eta), strict=True))


def truth_in(inputs: Arrays, hits: int) -> TrueEdges | None:
    if TRUTH[0] not in inputs:
        return None
    edges, pt, eta = (numbers(inputs, name) for name in TRUTH)
    shaped = pt.ndim == 1 and (edges.shape, eta.shape) == ((2, len(pt)), pt.shape)
    if not shaped or edges.dtype.kind not in "iu" or ((edges < 0) | (edges >= hits)).any():
        raise RefusedError(
            "true_edges must be 2 x T row numbers of x, and true_pt and true_eta must each have T values."
        )
    return TrueEdges(edges.astype(np.int64), np.arange(len(pt)), pt, eta)
