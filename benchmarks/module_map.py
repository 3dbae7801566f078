"""The module map and the regions on whole events that the table was not learnt from."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trigforge
from benchmarks.measure import Figure, outside_data, time_sim
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.fatras import make_events
from trigforge.tracking.hits import read_event
from trigforge.tracking.module_map_table import SHIPPED
from trigforge.tracking.region_split_report import TARGET, lie_whole

EVENTS, SEED = 8, 77
_RESOURCES = ("lut", "ff", "dsp", "bram36", "uram")


def _physics(name: str, files: list[Path], *, goals: bool) -> Iterator[Figure]:
    graph, regions = trigforge.load("module-map"), trigforge.load("region-split")
    kept, edges, seconds, whole, sizes = [], [], [], [], []
    for file in files:
        hits, began = graph.kernel.read(file), time.process_time()
        edge_index = graph.predict(hits)["edge_index"]
        seconds.append(time.process_time() - began)
        kept.append(true_edges(read_event(file)).found_in(edge_index))
        edges.append(edge_index.shape[1])
        memberships = regions.predict(hits := regions.kernel.read(file))
        whole.append(lie_whole(memberships, hits[TARGET]))
        sizes.append(len(memberships["node"]) / np.array([len(hits["x"]), regions.kernel.plan.grid.regions]))
    yield Figure(f"{name}: true edges kept", 100 * np.concatenate(kept).mean(), "%", at_least=99 if goals else None)
    yield Figure("  in the worst event", 100 * min(map(np.mean, kept)), "%")
    yield Figure("  edges an event", round(np.mean(edges)), at_most=2_000_000)
    yield Figure("  golden model", max(seconds), "CPU s")
    yield Figure(
        "  targets whole in a region", 100 * np.concatenate(whole).mean(), "%", at_least=99.5 if goals else None
    )
    yield Figure("  memberships a hit", np.mean(sizes, axis=0)[0])
    yield Figure("  hits a region", np.mean(sizes, axis=0)[1])


def _cycles(file: Path) -> Iterator[Figure]:
    for name, goal in (("module-map", 4_000_000), ("region-split", None)):
        # Builds the model, so that the timing does not include that.
        trigforge.simulate(name, engine="native")
        command = time_sim(name, "--input", file)
        yield Figure(f"  {name}, one event", command.report["cycles"], "cycles", at_most=goal)
        yield Figure("    file to verdict", command.seconds, "s")
        yield Figure("    peak memory", command.peak_gb, "GB")


def figures() -> Iterator[Figure]:
    yield Figure("The shipped table", SHIPPED.stat().st_size / 1e6, "MB", at_most=2)
    with tempfile.TemporaryDirectory() as folder:
        files = make_events(Path(folder), count=EVENTS, seed=SEED)
        yield from _physics(f"{EVENTS} events of our own simulation", files, goals=True)
        yield from _cycles(files[0])
    if data := outside_data():
        real = data / "trackml/event000021000-hits.csv.gz"
        yield from _physics("TrackML 21000, with its pixels' truth", [real], goals=False)
        yield from _cycles(real)
    for name, limits in (("module-map", {"bram36": 600, "uram": 250}), ("region-split", {})):
        synthesis = trigforge.synthesise(name)
        yield Figure(f"{name}: path cost", synthesis.path_cost, at_most=synthesis.path_budget)
        yield from (Figure(f"  {key.upper()}", getattr(synthesis, key), at_most=limits.get(key)) for key in _RESOURCES)
