"""The share of random single faults that each kernel's bench catches. Run as a module, it lists the survivors."""

import sys
from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure
from trigforge.mutation.stimuli import REGISTER_CHECK

#: Enough that 100 are left without the equivalent ones.
COUNT = 150
#: A catalogue design, which is built small, and the parts of it that count.
KERNELS = {
    "MVAU": ("mvau", {}),
    "bucket sorter": ("radius", {"parts": ["sorter"]}),
    "radius search": ("radius", {"without": ["sorter"]}),
    "components": ("components", {}),
    "CNN": ("lar-cnn4", {}),
    "RNN": ("lar-rnn", {}),
}


def campaign(kernel: str) -> trigforge.Mutation:
    name, parts = KERNELS[kernel]
    return trigforge.mutate(trigforge.load(name, **trigforge.CATALOGUE[name].small), count=COUNT, seed=0, **parts)


def _figures(kernel: str, result: trigforge.Mutation) -> Iterator[Figure]:
    yield Figure(f"{kernel}, caught", 100 * result.score, "%", at_least=95)
    yield Figure(f"{kernel}, mutants counted", len(result.caught) + len(result.missed), at_least=100)
    yield Figure(f"{kernel}, shown equivalent", len(result.equivalent))
    yield Figure(f"{kernel}, missed with other timing", len(result.retimed))
    yield Figure(f"{kernel}, missed with the same trace", len(result.silent))
    late = sum(how.startswith(REGISTER_CHECK) for _, how in result.caught)
    yield Figure(f"{kernel}, caught only by {REGISTER_CHECK}", late)


def figures() -> Iterator[Figure]:
    for kernel in KERNELS:
        yield from _figures(kernel, campaign(kernel))


if __name__ == "__main__":
    for kernel in sys.argv[1:] or KERNELS:
        result = campaign(kernel)
        lines = [f"{figure.what}: {figure.value:.4g} {figure.unit}" for figure in _figures(kernel, result)]
        for fate in ("equivalent", "retimed", "silent"):
            lines += [f"  {fate} {mutant.number}: {mutant}" for mutant in getattr(result, fate)]
        print(*lines, sep="\n", flush=True)
