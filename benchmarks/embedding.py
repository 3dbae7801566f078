"""Embedding and graph builder.

The [trained metric-learning network](embedding.md), 3-512x4-12, at a stated 300 MHz. The random network has that shape
and 30,000 seeded weights placed at random. FINN's figures are Vivado's, for a U280. `graph-builder` runs on TrackML
event 21000, which was not trained on, and whose truth covers the pixels.
"""

from collections.abc import Iterator, Mapping

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data, resources, time_sim

#: Spread evenly, the weights would leave the first layer so few that most of the network could be removed.
RANDOM = {"shape": "3-512-512-512-512-12", "weight_bits": "6-4-4-4-6", "nonzero": "1536-9000-9000-9000-1464", "ii": 128}
FOLDED = {"ii": 128, "lut": 25_000, "bram36": 166, "dsp": 400}
FINN_FOLDED = {"ii": "779", "lut": "25k", "ff": "63k", "bram36": "166", "dsp": "1,547"}
UNROLLED = {"ii": 1, "lut": 176_000, "dsp": 133}
FINN_UNROLLED = {"ii": "10, at 201 MHz", "lut": "352k", "ff": "107k", "dsp": "133"}


def figures() -> Iterator[Figure]:
    yield from _network("`embedding`", trigforge.load("embedding"), FOLDED, FINN_FOLDED)
    yield from _network("30,000 random weights", trigforge.load("mlp", **RANDOM), FOLDED, FINN_FOLDED)
    yield from _network("`embedding-unrolled`", trigforge.load("embedding-unrolled"), UNROLLED, FINN_UNROLLED)
    if data := outside_data():
        # Builds the model, so that the timing does not include that.
        in_rtl(trigforge.load("graph-builder"))
        run = time_sim("graph-builder", "--input", data / "trackml" / "event000021000-hits.csv.gz")
        kept = {name: 100 * share for name, share in run.report["edge_efficiency"].items()}
        yield Figure("`graph-builder`, an event", run.report["cycles"], "cycles", at_most=1_700_000)
        yield Figure("`graph-builder`, edges (the aim; the limit is 2.5 M)", run.report["edges"], at_most=2_000_000)
        yield Figure("`graph-builder`, true edges kept (the aim; the limit is 96.5%)", kept["hardware"], "%", None, 97)
        yield Figure("`graph-builder`, true edges kept in float", kept["float"], "%")
        yield Figure("`graph-builder`, file to verdict once built", run.seconds, "s")


def _network(
    name: str, design: trigforge.Design, limits: Mapping[str, int], finn: Mapping[str, str]
) -> Iterator[Figure]:
    result, published = in_rtl(design), {kind: f"FINN: {figure}" for kind, figure in finn.items()}
    yield Figure(f"{name}, II", result.ii, "cycles", at_most=limits["ii"], beside=published["ii"])
    yield Figure(f"{name}, latency", result.latency, "cycles")
    yield from resources(name, design, limits, published)
