"""The trained embedding, folded and unrolled, a network of the same size with random zeros, and the graph builder."""

from collections.abc import Iterator

import trigforge
from benchmarks.measure import Figure, outside_data, time_sim

#: Spread evenly, the weights would leave the first layer so few that most of the network could be removed.
RANDOM = {"shape": "3-512-512-512-512-12", "weight_bits": "6-4-4-4-6", "nonzero": "1536-9000-9000-9000-1464", "ii": 128}
FOLDED = {"ii": 128, "lut": 25_000, "bram36": 166, "dsp": 400}


def figures() -> Iterator[Figure]:
    yield from _network("embedding", trigforge.load("embedding"), FOLDED)
    yield from _network("30,000 random weights", trigforge.load("mlp", **RANDOM), FOLDED)
    yield from _network(
        "embedding-unrolled", trigforge.load("embedding-unrolled"), {"ii": 1, "lut": 176_000, "dsp": 133}
    )
    if data := outside_data():
        hits = data / "trackml" / "event000021000-hits.csv.gz"
        _, run = (time_sim("graph-builder", "--input", hits) for _ in range(2))
        yield Figure("graph-builder, cycles", run.report["cycles"], at_most=1_700_000)
        yield Figure("graph-builder, edges", run.report["edges"], at_most=2_500_000)
        for name, efficiency in run.report["edge_efficiency"].items():
            yield Figure(f"graph-builder, true pixel edges, {name}", 100 * efficiency, "%", at_least=96.5)
        yield Figure("graph-builder, file to verdict once built", run.seconds, "s")


def _network(name: str, design: trigforge.Design, limits: dict[str, int]) -> Iterator[Figure]:
    result, synthesis = trigforge.simulate(design, engine="native"), trigforge.synthesise(design)
    assert result.passed
    yield Figure(f"{name}, II", result.ii, "cycles", at_most=limits["ii"])
    yield Figure(f"{name}, latency", result.latency, "cycles")
    for kind in ("lut", "ff", "bram36", "dsp"):
        yield Figure(f"{name}, {kind.upper()}", getattr(synthesis, kind), at_most=limits.get(kind))
    yield Figure(f"{name}, path cost", synthesis.path_cost, at_most=synthesis.path_budget)
