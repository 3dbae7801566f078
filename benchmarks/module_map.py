"""Module map and region splitter.

[`module-map` and `region-split`](module-map.md) at a stated 300 MHz. The simulated events are eight of
[our own](events.md#making-events), of about 129,000 hits and seed 77. The truth of TrackML event 21000 covers its
pixels. The table was learnt from none of them. Edges and memberships are the golden models', and cycles are those of
the first event, without the table's loading. "File to verdict" is `trigforge sim` once built.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data, resources, time_sim
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.fatras import make_events
from trigforge.tracking.hits import read_event
from trigforge.tracking.region_split_report import TARGET, lie_whole

EVENTS = {"count": 8, "pileup": 200, "seed": 77}


def _events(name: str, files: Sequence[Path], *, goals: bool) -> Iterator[Figure]:
    graph, regions = trigforge.load("module-map"), trigforge.load("region-split")
    kept, edges, whole, spread = [], [], [], []
    for file in files:
        edge_index = graph.predict(file)["edge_index"]
        kept.append(true_edges(read_event(file)).found_in(edge_index))
        edges.append(edge_index.shape[1])
        memberships = regions.predict(hits := regions.kernel.read(file))
        whole.append(lie_whole(memberships, hits[TARGET]))
        spread.append(len(memberships["node"]) / len(hits["x"]))
    efficiency, published = 100 * np.concatenate(kept).mean(), "ATLAS, in the ITk: above 99.5%"
    yield Figure(f"{name}, true edges kept", efficiency, "%", at_least=99 if goals else None, beside=published * goals)
    yield Figure(f"{name}, edges an event", round(np.mean(edges)))
    yield Figure(f"{name}, targets that lie whole in a region", 100 * np.concatenate(whole).mean(), "%")
    yield Figure(f"{name}, regions a hit", np.mean(spread))
    for design in (graph, regions):
        run = time_sim(design.name, "--input", files[0])
        yield Figure(f"{name}, `{design.name}`", run.report["cycles"], "cycles")
        yield Figure(f"{name}, `{design.name}`, file to verdict", run.seconds, "s")


def figures() -> Iterator[Figure]:
    for name in ("module-map", "region-split"):
        # Builds the model, so that no timing below includes that.
        in_rtl(design := trigforge.load(name))
        yield from resources(f"`{name}`", design)
    with tempfile.TemporaryDirectory() as folder:
        yield from _events("Simulated events", make_events(Path(folder), **EVENTS), goals=True)
    if data := outside_data():
        yield from _events("TrackML 21000", [data / "trackml" / "event000021000-hits.csv.gz"], goals=False)
