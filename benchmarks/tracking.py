"""Tracking chain.

The default [`tracking` and `regions`](tracking.md) chains, at a stated 300 MHz. A chain's cycles and resources are the
sums of its stages'. The simulated events are four of [our own](events.md#making-events), of about 129,000 hits and
seed 200, which were not trained on. Their rates are the golden model's. `regions` takes the last alone, and its cut was
chosen on the first. Float is the chain of networks before quantisation. The TrackML events run in RTL. The truth of
21000 covers its pixels, so a candidate is judged by its hits there. Event 1 has all its truth, but is thinned to 5,527
hits. "File to verdict" is `trigforge sim` once built.
"""

from collections.abc import Iterator, Mapping

import trigforge
from benchmarks.measure import Figure, outside_data, resources, time_sim
from training.tracking.evaluation import counts
from trigforge.tracking.event_arrays import event_arrays
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.track_truth import RATES, rates

EVENTS = {"count": 4, "pileup": 200, "seed": 200}
GOALS = {"efficiency": {"at_least": 90}, "fake_rate": {"at_most": 5}}
GPU = "Exa.TrkX on a GPU, with far larger networks: 700 ms, or 210 M cycles"


def _rates(name: str, shares: Mapping[str, float], *, goals: bool = False) -> Iterator[Figure]:
    for key in RATES:
        yield Figure(f"{name}, {key.replace('_', ' ')}", 100 * shares[key], "%", **GOALS.get(key, {}) if goals else {})


def figures() -> Iterator[Figure]:
    design, events = trigforge.load("tracking"), [event_arrays(event) for event in simulate_events(**EVENTS)]
    fixed, real = ([counts(design.body, event, in_float=kind) for event in events] for kind in (False, True))
    yield from _rates("Simulated events", rates(*fixed), goals=True)
    lost = rates(*real)["efficiency"] - rates(*fixed)["efficiency"]
    yield Figure("Simulated events, efficiency lost against float", 100 * lost, "points", at_most=1)

    split = rates(counts(trigforge.load("regions").body, events[-1]))
    yield from _rates("`regions`", split, goals=True)
    lost = rates(fixed[-1])["efficiency"] - split["efficiency"]
    yield Figure("`regions`, efficiency lost against the whole event", 100 * lost, "points", 0.5, beside="ATLAS: 0.05")

    if data := outside_data():
        # The small event also builds the stages, so that the timing of the large one does not include that.
        small, run = (
            time_sim("tracking", "--input", data / "trackml" / f"event{n:09}-hits.csv.gz") for n in (1, 21_000)
        )
        yield from _rates("TrackML 1", small.report)
        yield from _rates(name := "TrackML 21000", run.report)
        yield Figure(f"{name}, bit-exact at every stage", run.report["cycles"], "cycles", 15_000_000, beside=GPU)
        for stage, facts in run.report["stages"].items():
            yield Figure(f"{name}, stage `{stage}`", facts["cycles"], "cycles")
        yield Figure(f"{name}, file to verdict", run.seconds, "s", at_most=600)
        yield Figure(f"{name}, peak memory", run.peak_gb, "GB", at_most=4)
    yield from resources("`tracking`", design)
    shares = trigforge.synthesise(design).shares
    kind = max(shares, key=shares.__getitem__)
    yield Figure(f"`tracking`, largest share of a U280 ({kind.upper()})", 100 * shares[kind], "%", at_most=100)
