"""What the shipped metric-learning networks take of each hit."""

import numpy as np
from numpy.typing import NDArray

from trigforge.tracking.event import Event

#: r in mm, phi and z in mm are divided by these, which puts the TrackML detector between -1 and 1.
SCALES = (1100.0, np.pi, 3000.0)


def features(event: Event) -> NDArray[np.float32]:
    """Hits x 3: the scaled r, phi and z."""
    return (np.stack([event.r, event.phi, event.z], axis=1) / SCALES).astype(np.float32)
