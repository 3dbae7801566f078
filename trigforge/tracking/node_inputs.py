"""What the chain's edge filter and interaction network take of each hit, and the order in which hits are numbered."""

import numpy as np
from numpy.typing import NDArray

from trigforge.tracking.event import Event, Rows

FORMULAS = "(ln(r / mm) - 5.2) / 2, phi / pi, z / 3000 mm and eta / 5"


def outwards(event: Event) -> Rows:
    """The rows by distance from the origin, and then by `hit_id`. So an edge points from a lower to a higher number."""
    return np.lexsort((event.hit_id, event.r**2 + event.z**2))


def node_features(event: Event) -> NDArray[np.float32]:
    """Hits x 4: log r, phi, z and eta, scaled to put the TrackML detector between -1 and 1.

    The logarithms of a segment's curvature and of its z at the beam are nearly linear in these and in the logarithms
    of their differences, so the networks need not learn to divide.
    """
    columns = [(np.log(np.maximum(event.r, 1)) - 5.2) / 2, event.phi / np.pi, event.z / 3000, event.eta / 5]
    return np.stack(columns, axis=1).astype(np.float32)
