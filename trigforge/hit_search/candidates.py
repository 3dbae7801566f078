"""Lists of track candidates, and the order in which the scorer reads their hits."""

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_networks import SCORED_HITS
from trigforge.tracking.event import Reals


class Candidates:
    """The rows of each candidate's hits by rising distance from the origin, with each hit once."""

    def __init__(self, positions: Reals, node: Ints, track: Ints) -> None:
        order = np.lexsort((node, np.hypot.reduce(positions[node], axis=1), track))
        node, track = node[order], track[order]
        fresh = (np.diff(node, prepend=-1) != 0) | (np.diff(track, prepend=-1) != 0)
        self.positions, self.node = positions, node[fresh]
        #: Each candidate's own number, and for each row of `node` the place of its candidate among those.
        self.numbers, self._first, self.index, self.lengths = np.unique_all(track[fresh])

    def scored_hits(self) -> Reals:
        """The positions of each candidate's first `SCORED_HITS` hits. A shorter one repeats its last."""
        places = np.minimum(np.arange(SCORED_HITS), self.lengths[:, None] - 1)
        return self.positions[self.node[self._first[:, None] + places]]
