"""The hit search's networks, its RTL on a whole event, and the tracks that it finds in events not trained on."""

from collections import Counter
from collections.abc import Iterator, Sequence

import trigforge
from benchmarks.measure import Figure
from trigforge.hit_search.review import comparison
from trigforge.tracking.event import Event
from trigforge.tracking.event_arrays import event_arrays
from trigforge.tracking.fatras import simulate_events

#: The shipped networks were trained on the events of seed 100.
EVENTS = {"count": 6, "pileup": 200, "seed": 200}


def figures() -> Iterator[Figure]:
    yield from networks("path-finder", trigforge.load("path-finder"), {"lut": 60_000, "dsp": 1300})
    yield from networks("scorer", trigforge.load("ambiguity", stage="score"), {"lut": 155_000, "dsp": 1900})
    yield from resources("ambiguity", trigforge.load("ambiguity"), {"lut": 155_000, "dsp": 1900})
    yield from resources("search", trigforge.load("hit-search", stage="search"), {})
    events = list(simulate_events(**EVENTS))
    for seeds in ("truth", "own"):
        yield from tracks(events, seeds)
        yield from whole_event(events[0], seeds)


def resources(name: str, design: trigforge.Design, limits: dict[str, int]) -> Iterator[Figure]:
    synthesis = trigforge.synthesise(design)
    for kind in ("lut", "ff", "dsp", "bram36", "uram"):
        yield Figure(f"{name}, {kind.upper()}", getattr(synthesis, kind), at_most=limits.get(kind))
    yield Figure(f"{name}, path cost", synthesis.path_cost, at_most=synthesis.path_budget)


def networks(name: str, design: trigforge.Design, limits: dict[str, int]) -> Iterator[Figure]:
    result = trigforge.simulate(design, engine="native")
    assert result.passed
    for network, facts in result.review.facts["networks"].items():
        yield Figure(f"{network} network, MACs", facts["macs"], at_least=2500)
        yield Figure(f"{network} network, latency", facts["latency"], "cycles", at_most=24)
    yield Figure(f"{name}, II", result.ii, "cycles", at_most=1)
    yield Figure(f"{name}, latency", result.latency, "cycles", at_most=24 * len(result.review.facts["networks"]))
    yield from resources(name, design, limits)


def whole_event(event: Event, seeds: str) -> Iterator[Figure]:
    result = trigforge.simulate(trigforge.load("hit-search", seeds=seeds), event_arrays(event))
    yield Figure(f"{seeds} seeds, failures of the RTL on {len(event):,} hits", len(result.failures), at_most=0)
    for stage in result.stages:
        yield Figure(f"{seeds} seeds, {stage.name}", stage.cycles, "cycles")


def tracks(events: Sequence[Event], seeds: str) -> Iterator[Figure]:
    """From the golden model. The goals are for true seeds."""
    design, before, after = trigforge.load("hit-search", seeds=seeds), Counter(), Counter()
    for event in events:
        counts = comparison(event, design.predict(event_arrays(event)))
        before.update(counts["before"])
        after.update(counts["after"])

    def figure(what: str, value: float, unit: str = "%", **goal: float) -> Figure:
        return Figure(f"{seeds} seeds, {what}", value, unit, **(goal if seeds == "truth" else {}))

    for part, title, goal in (("barrel_", "barrel targets", {"at_least": 90}), ("", "all targets", {})):
        found = [100 * each[f"{part}found"] / each[f"{part}targets"] for each in (before, after)]
        yield figure(f"{title} found by the search", found[0], **goal)
        yield figure(f"{title} found after resolution", found[1], **goal)
        yield figure(f"{title} lost in resolution", found[0] - found[1], "points", at_most=1)
    for kind in ("candidates", "fakes", "duplicates"):
        yield figure(f"{kind} an event, before", before[kind] / len(events), "")
        yield figure(f"{kind} an event, after", after[kind] / len(events), "")
    left = (after["fakes"] + after["duplicates"]) / (before["fakes"] + before["duplicates"])
    yield figure("fakes and duplicates removed", 100 * (1 - left), at_least=90)
    for kind in ("fakes", "duplicates"):
        yield figure(f"{kind} removed", 100 * (1 - after[kind] / before[kind]))
