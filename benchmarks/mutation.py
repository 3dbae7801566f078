"""Mutation testing.

The share of 130 random single faults that each kernel's bench [catches](mutation.md#method), in its `small` settings.
Only faults proved to be equivalent leave the count. The seed is not one whose survivors guided the corner cases. A
sample of this size leaves a score of 97% uncertain by about three points. The benchmark prints each survivor.
"""

from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure

#: Enough that 100 are left without the equivalent ones.
COUNT, SEED = 130, 10
#: A catalogue design, which is built small, and the parts of it that count.
KERNELS = {
    "MVAU": ("mvau", {}),
    "Bucket sorter": ("radius", {"parts": ["sorter"]}),
    "Radius search": ("radius", {"without": ["sorter"]}),
    "Components": ("components", {}),
    "Calorimeter CNN": ("lar-cnn4", {}),
    "Calorimeter RNN": ("lar-rnn", {}),
}


def campaign(kernel: str, count: int = COUNT, seed: int = SEED) -> Iterator[Figure]:
    name, parts = KERNELS[kernel]
    design = trigforge.load(name, **trigforge.CATALOGUE[name].small)
    result = trigforge.mutate(design, count=count, seed=seed, **parts)
    for fate in ("retimed", "silent"):
        for mutant in getattr(result, fate):
            print(f"{kernel}, {fate} survivor {mutant.number}: {mutant}", flush=True)
    why = f"{len(result.retimed)} only change timing within its bound, and {len(result.silent)} changed no trace"
    yield Figure(f"{kernel}, mutants counted", len(result.caught) + len(result.missed), at_least=100)
    yield Figure(f"{kernel}, mutants caught", 100 * result.score, "%", at_least=95, why=why)


def figures() -> Iterator[Figure]:
    for kernel in KERNELS:
        yield from campaign(kernel)
