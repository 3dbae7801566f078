"""The stage of `hit-search` that grows seeds into candidates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.tracking.hit_search import WINDOW_BITS, HitSearch, Rules, SeededEvent
from trigforge.golden.tracking.track_networks import CODE, ETA, PHI, SEED_HITS
from trigforge.hdl_gen.registers import addresses
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.hit_search import HitSearchCircuit
from trigforge.hdl_gen.tracking.hit_search_estimate import hit_search_resources
from trigforge.hdl_gen.tracking.hit_search_plan import MAX_CELL_BITS, MAX_QUEUE, HitSearchPlan
from trigforge.hdl_gen.tracking.track_networks import REGION
from trigforge.hit_search.detector import ENCODING, POSITIONS, UNITS
from trigforge.hit_search.networks import NetworksSettings, remarks
from trigforge.hit_search.path_finder import NextHit
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.hit_search import SearchedEvent, candidates_in, overload_script
from trigforge.testbenches.tracking.hit_search_stimuli import corner_events, event_strategy, planted
from trigforge.tracking.event_arrays import check_hits
from trigforge.tracking.panels import count_panel

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

MAX_SEEDS = 1 << 19
_WIDEST = [round(((1 << bits) - 1) / float(unit), 3) for bits, unit in zip(WINDOW_BITS, UNITS[[PHI, ETA]], strict=True)]


class SearchSettings(NetworksSettings, frozen=True, kw_only=True):
    #: The most hits in an event.
    capacity: Annotated[int, Meta(ge=SEED_HITS, le=1 << 20)] = 327_680
    #: Half a window, in radians and in eta. They are written at run time and do not change the Verilog.
    window_phi: Annotated[float, Meta(ge=0, le=_WIDEST[0] - 0.001)] = 0.012
    window_eta: Annotated[float, Meta(ge=0, le=_WIDEST[1] - 0.001)] = 0.025
    branches: Annotated[int, Meta(ge=1, le=4)] = Rules.branches
    forks: Annotated[int, Meta(ge=0, le=10)] = Rules.forks
    misses: Annotated[int, Meta(ge=1, le=8)] = Rules.misses
    layers: Annotated[int, Meta(ge=SEED_HITS, le=24)] = Rules.layers
    least_hits: Annotated[int, Meta(ge=SEED_HITS, le=24)] = Rules.least_hits
    batch: Annotated[int, Meta(ge=1, le=1024)] = 64
    lanes: Literal[2, 4, 8] = 8
    cell_bits: Annotated[int, Meta(ge=1, le=MAX_CELL_BITS)] = 5


def reach_of(settings: Any) -> tuple[int, int]:
    return round(settings.window_phi * UNITS[PHI]), round(settings.window_eta * UNITS[ETA])


def listed(candidates: Ints) -> Arrays:
    """A row for each hit of each candidate."""
    track, place = np.nonzero(candidates >= 0)
    return {"node": candidates[track, place], "track": track}


def whole_numbers(inputs: Arrays, name: str, row: tuple[int, ...], allowed: range) -> Ints:
    """The array `name`, as any number of rows of that shape."""
    values = numbers(inputs, name)
    if not values.size:
        return np.empty((0, *row), np.int64)
    if values.ndim != len(row) + 1 or values.shape[1:] != row:
        raise RefusedError(f"{name} has the shape {values.shape}, and must be ({', '.join(map(str, ('N', *row)))}).")
    if (wrong := (values < allowed.start) | (values >= allowed.stop) | (values % 1 != 0)).any():
        raise RefusedError(
            f"{name} must hold whole numbers from {allowed.start:,} to {allowed.stop - 1:,}, not {values[wrong][0]}."
        )
    return values.astype(np.int64)


def _span(values: Format) -> range:
    return range(values.lo, values.hi + 1)


class Search(Kernel):
    """From the codes of `hits`, their `region` and `seeds`, to the `node` and `track` of each candidate's hits."""

    settings_type: ClassVar[type[Settings]] = SearchSettings

    def __init__(self, settings: SearchSettings, inputs: Arrays | None) -> None:
        if settings.least_hits > settings.layers:
            raise RefusedError(f"No road of {settings.layers} layers can have least_hits={settings.least_hits}.")
        rules = Rules(settings.branches, settings.forks, settings.misses, settings.layers, settings.least_hits)
        if (queue := settings.batch * rules.leaves) > MAX_QUEUE:
            raise RefusedError(
                f"A batch could become {queue:,} roads, and the limit is {MAX_QUEUE:,}. Lower batch, branches or forks."
            )
        self.settings, finder = settings, NextHit(settings, None)
        self.model = HitSearch(finder.model, rules, reach_of(settings))
        sizes = settings.capacity, settings.lanes, settings.cell_bits, settings.batch
        self.plan = HitSearchPlan(finder.plan, rules, *sizes)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        ranges = {"hidden": 8, "branches": 4, "misses": 4, "batch": 40, "cell_bits": MAX_CELL_BITS}
        return st.fixed_dictionaries(
            {
                **{key: st.integers(1, most) for key, most in ranges.items()},
                "capacity": st.integers(SEED_HITS, 700),
                "forks": st.integers(0, 3),
                "layers": st.integers(5, 16),
                "least_hits": st.integers(SEED_HITS, 5),
                "lanes": st.sampled_from([2, 4, 8]),
                "window_phi": st.sampled_from([0, 0.002, 0.012, 0.048]),
                "window_eta": st.sampled_from([0, 0.002, 0.025, 0.158]),
            }
        )

    def circuit(self) -> HitSearchCircuit:
        return HitSearchCircuit(self.plan)

    def estimate(self) -> Resources:
        return hit_search_resources(self.plan)

    def hosting(self) -> Hosting:
        steps = [
            f"Before: {ENCODING}",
            "A hit's region is its place among `positions`: the barrel layers' radii, then the discs' |z|.",
            "Write the window only between events.",
            "Send each hit's three codes and its region on `hits`, with TLAST on an event's last.",
            "Send each seed's hits, the region of its last and their rows on `seeds`, with TLAST on an event's last.",
            "Candidates come in no fixed order, each with its rows from the outside in. A last beat holds the status.",
        ]
        writes = list(zip(addresses(self.plan.registers).values(), self.model.reach, strict=True))
        return Hosting(steps, {"positions": POSITIONS, "capacity": self.plan.capacity}, self.plan.registers, writes)

    def event(self, inputs: Arrays) -> SeededEvent:
        hits, region = (
            whole_numbers(inputs, "hits", (3,), _span(CODE)),
            whole_numbers(inputs, "region", (), _span(REGION)),
        )
        check_hits(len(hits), self.plan.capacity)
        if len(region) != len(hits):
            raise RefusedError(f"region needs a value for each of the {len(hits):,} hits, and has {len(region):,}.")
        seeds = whole_numbers(inputs, "seeds", (SEED_HITS,), range(len(hits)))
        if len(seeds) > MAX_SEEDS:
            raise RefusedError(f"The event has {len(seeds):,} seeds, and the limit is {MAX_SEEDS:,}.")
        return SeededEvent(hits, region, seeds)

    def predict(self, inputs: Arrays) -> Arrays:
        return listed(self.model(self.event(inputs)).candidates)

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self, self.event(inputs))

    def overload(self) -> Script:
        return overload_script(self.plan)

    def workload(self, seed: int) -> Arrays:
        """Made-up tracks, with hits around each place that the path finder predicts."""
        return vars(planted(self.model, self.plan.capacity, 12, 1.5, seed))

    def corners(self) -> Mapping[str, Arrays]:
        return {name: vars(event) for name, event in corner_events(self.model, self.plan.capacity).items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return event_strategy(self.model, self.plan.capacity).map(vars)


class _Bench(SearchedEvent):
    def __init__(self, kernel: Search, event: SeededEvent) -> None:
        super().__init__(kernel.plan, kernel.model, event)
        self.settings, self.declared = kernel.settings, Declared(bound=self.bound)

    def review(self, run: Run) -> Review:
        stages = {"windows": "the path finder or the brancher", "candidates": "the window search or the brancher"}
        if run.traces["candidates"].events != 1:
            return Review(None, stages=stages)
        candidates, growth = candidates_in(run.traces["candidates"].received()), self.growth
        facts = {
            "seeds": len(self.event.seeds),
            "windows": len(growth.inside),
            "hits_in_windows": int(growth.inside.sum()),
            "forks": growth.tally["forks"],
            "candidates": len(candidates),
        }
        return Review(listed(candidates), [count_panel("Search", facts)], facts, stages=stages) + remarks(self.settings)
