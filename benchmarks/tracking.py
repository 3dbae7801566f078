"""The tracking chain: on full-size simulated events that it was not trained on, on real ones, and in regions."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import trigforge
from benchmarks.measure import Figure, outside_data, time_sim
from training.tracking.evaluation import counts
from trigforge.tracking.event_arrays import event_arrays
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.hits import write_event
from trigforge.tracking.track_truth import RATES, rates

EVENTS, PILEUP, SEED = 6, 200, 200


def figures() -> Iterator[Figure]:
    events = list(simulate_events(count=EVENTS, pileup=PILEUP, seed=SEED))
    chain = trigforge.load("tracking").body
    each = {kind: [counts(chain, event_arrays(event), in_float=kind) for event in events] for kind in (False, True)}
    whole, real = rates(*each[False]), rates(*each[True])
    yield Figure("simulated events, efficiency", 100 * whole["efficiency"], "%", at_least=90)
    yield Figure("simulated events, fake rate", 100 * whole["fake_rate"], "%", at_most=5)
    yield Figure("simulated events, duplicate rate", 100 * whole["duplicate_rate"], "%")
    yield Figure("efficiency lost against float", 100 * (real["efficiency"] - whole["efficiency"]), "points", at_most=1)

    with tempfile.TemporaryDirectory() as folder:
        run = time_sim("regions", "--input", write_event(events[0], Path(folder) / "event000000000"))
    lost = rates(each[False][0])["efficiency"] - run.report["efficiency"]
    yield Figure("efficiency lost in regions, on one event", 100 * lost, "points", at_most=0.5)
    yield Figure("regions, file to verdict", run.seconds, "s")

    if data := outside_data():
        for name in ("event000000001", "event000021000"):
            run = time_sim("tracking", "--input", data / "trackml" / f"{name}-hits.csv.gz")
            yield from (Figure(f"{name}, {key}", 100 * run.report[key], "%") for key in RATES)
        yield Figure(f"{name}, cycles", run.report["cycles"], at_most=15_000_000)
        yield Figure(f"{name}, file to verdict once built", run.seconds, "s", at_most=600)
        yield Figure(f"{name}, peak memory", run.peak_gb, "GB", at_most=4)
    synthesis = trigforge.synthesise("tracking")
    yield from (
        Figure(f"share of a U280's {kind}", 100 * used, "%", at_most=100) for kind, used in synthesis.shares.items()
    )
    yield Figure("path cost", synthesis.path_cost, at_most=synthesis.path_budget)
