"""Two nested loops as whole arrays."""

import numpy as np

from trigforge.golden.formats import Ints


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """Each index `counts[index]` times, and beside it a count from 0."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
