"""Each catalogue design's estimate beside Yosys's count, and its path cost."""

from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure


def figures() -> Iterator[Figure]:
    for name in trigforge.CATALOGUE:
        counted = trigforge.synthesise(name)
        for kind in ("lut", "ff", "dsp", "bram36", "uram"):
            if (guess := getattr(counted.estimate, kind)) + (count := getattr(counted, kind)):
                error = 100 * (guess - count) / (count or guess)
                yield Figure(f"{name}, {kind}: estimate against {count:,}", error, "%", at_most=25, at_least=-25)
        yield Figure(f"{name}, path cost", counted.path_cost, at_most=counted.path_budget)
