"""Hit search.

The [hit search](hit-search.md) with its shipped weights, at a stated 300 MHz. A network's latency is taken in RTL
between probes on its input and its output, and its MACs leave out weights of zero. The published figures are Vivado's,
for a U250 at 100 MHz.

The simulated events are six of [our own](events.md#making-events), of 200 collisions and seed 200, which were not
trained on. The first runs in RTL and the others through the golden model. Barrel targets have |eta| up to 1. The two
TrackML events run in RTL from the host's own seeds. The truth of 21000 covers only the pixels, where the seeds lie, so
it says little of the hits that the search adds. Event 1 has all its truth, but is thinned to 5,527 hits.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data, resources
from trigforge.hit_search.review import comparison
from trigforge.kernel import Arrays
from trigforge.tracking.event_arrays import event_arrays, read_event_arrays
from trigforge.tracking.fatras import simulate_events

EVENTS = {"count": 6, "pileup": 200, "seed": 200}
#: The counts before and after ambiguities are resolved.
Resolution = Mapping[str, Mapping[str, int]]


def figures() -> Iterator[Figure]:
    finder = trigforge.load("path-finder")
    yield from _networks("`path-finder`", finder)
    published = {"lut": "ATLAS: 121k", "dsp": "ATLAS: about 2,600"}
    yield from resources("`path-finder`", finder, {"lut": 60_000, "dsp": 1300}, published)
    yield from _networks("`ambiguity`'s stage `score`", trigforge.load("ambiguity", stage="score"))
    published = {"lut": "ATLAS, the network alone: 311k", "dsp": "ATLAS, the network alone: about 3,800"}
    yield from resources("`ambiguity`", trigforge.load("ambiguity"), {"lut": 155_000, "dsp": 1900}, published)
    yield from resources("`hit-search`'s stage `search`", trigforge.load("hit-search", stage="search"))

    first, *others = simulate_events(**EVENTS)
    for seeds, title in (("truth", "true seeds"), ("own", "own seeds")):
        design = trigforge.load("hit-search", seeds=seeds)
        counts = [(yield from _whole_event(f"A simulated event, {title}", design, event_arrays(first)))]
        counts += [comparison(event, design.predict(event_arrays(event))) for event in others]
        yield from _tracks(f"Simulated events, {title}", counts, goals=seeds == "truth")
    for number in (21_000, 1) if (data := outside_data()) else ():
        name, event = f"TrackML {number}", read_event_arrays(data / "trackml" / f"event{number:09}-hits.csv.gz")
        yield from _tracks(name, [(yield from _whole_event(name, design, event))], goals=False)


def _networks(name: str, design: trigforge.Design) -> Iterator[Figure]:
    result = in_rtl(design)
    networks = result.review.facts["networks"]
    for network, facts in networks.items():
        yield Figure(f"The {network}, MACs", facts["macs"], at_least=2500)
        yield Figure(f"The {network}, latency", facts["latency"], "cycles", 24, beside="ATLAS: 50 or 100 ns")
    yield Figure(f"{name}, latency with its features", result.latency, "cycles", at_most=24 * len(networks))
    yield Figure(f"{name}, II", result.ii, "cycles", at_most=1, beside="ATLAS: 1")


def _whole_event(name: str, design: trigforge.Design, event: Arrays) -> Generator[Figure, None, Resolution]:
    result = in_rtl(design, event)
    stages = result.review.facts["stages"]
    yield Figure(f"{name}, bit-exact on {len(event['x']):,} hits", result.cycles, "cycles")
    yield from (Figure(f"{name}, stage `{key}`", stages[key]["cycles"], "cycles") for key in ("search", "overlaps"))
    return result.review.facts["resolution"]


def _tracks(name: str, events: Sequence[Resolution], *, goals: bool) -> Iterator[Figure]:
    before, after = (sum((Counter(each[when]) for each in events), Counter()) for when in ("before", "after"))

    def figure(what: str, part: int, whole: int, unit: str = "%", **goal: float) -> Figure:
        return Figure(f"{name}, {what}", 100 * part / whole if whole else None, unit, **(goal if goals else {}))

    yield figure("barrel targets found", after["barrel_found"], after["barrel_targets"], at_least=90)
    yield figure("all targets found", after["found"], after["targets"])
    for prefix, title in (("barrel_", "barrel targets"), ("", "all targets")):
        lost = before[f"{prefix}found"] - after[f"{prefix}found"]
        yield figure(f"{title} lost in resolution", lost, after[f"{prefix}targets"], "points", at_most=1)
    wrong, left = (each["fakes"] + each["duplicates"] for each in (before, after))
    yield figure("fakes and duplicates removed", wrong - left, wrong, at_least=90)
    yield figure("fake rate after resolution", after["fakes"], after["candidates"])
