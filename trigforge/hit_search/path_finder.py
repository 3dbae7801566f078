"""The catalogue design `path-finder`, and the scorer of `ambiguity`: networks that take one track a cycle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.golden.tracking.track_networks import END, SCORED_HITS, SEED_HITS, PathFinder, Scorer
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.track_networks import PathFinderCircuit, PathFinderPlan, ScorerCircuit, ScorerPlan
from trigforge.hit_search.candidates import Candidates
from trigforge.hit_search.detector import ENCODING, POSITIONS, decode, encode, places, regions
from trigforge.hit_search.networks import NetworksSettings, macs, planned, remarks
from trigforge.hit_search.seeds import positions_of, true_roads
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.nn.host import input_rows
from trigforge.report.panels import Panel
from trigforge.settings import Settings
from trigforge.testbenches.packing import Beats
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.track_networks import (
    corner_walks,
    cut_word,
    feature_hits,
    path_finder_script,
    scorer_script,
    walk_strategy,
)
from trigforge.tracking.hits import SAMPLE_EVENT, read_event

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class _TrackKernel(Kernel):
    """`x` holds the x, y and z in mm of `length` hits of each track, from the inside out."""

    length: ClassVar[int]
    output: ClassVar[str]
    settings: Any
    #: The plan of each network in it.
    networks: Mapping[str, Plan]

    def script(self, positions: Any) -> Script:
        raise NotImplementedError

    def decoded(self, beats: Beats) -> Arrays:
        raise NotImplementedError

    def positions(self, inputs: Arrays) -> Any:
        return input_rows(inputs, (self.length, 3)).reshape(-1, self.length, 3)

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self, self.positions(inputs), Declared(latency=self.plan.latency, ii=1))

    def estimate(self) -> Resources:
        return self.plan.resources

    def workload(self, seed: int) -> Arrays:
        """True tracks of the small event."""
        event = read_event(SAMPLE_EVENT)
        assert event.truth
        roads = true_roads(positions_of(event), event.truth.particle_row)
        roads = np.roll(roads[roads[:, SEED_HITS - 1] >= 0], seed, axis=0)[:60]
        track, place = np.nonzero(roads >= 0)
        return {"x": Candidates(positions_of(event), roads[track, place], track).scored_hits()[:, : self.length]}

    def corners(self) -> Mapping[str, Arrays]:
        return {name: {"x": decode(codes)} for name, codes in corner_walks(self.length).items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return walk_strategy(self.length).map(lambda codes: {"x": decode(codes)})

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries({"hidden": st.integers(1, 12), "clock_mhz": st.sampled_from([100, 200, 300, 500])})


@dataclass
class _Bench:
    kernel: _TrackKernel
    positions: Any
    declared: Declared

    def script(self) -> Script:
        return self.kernel.script(self.positions)

    def hits(self) -> dict[str, int]:
        return feature_hits(encode(self.positions))

    def review(self, run: Run) -> Review:
        kernel, networks = self.kernel, {}
        for name, plan in kernel.networks.items():
            ends = [run.traces[probe].starts for end in "xy" if (probe := f"{name}_{end}") in run.traces]
            latency = int(ends[1][0] - ends[0][0]) if run.passed and len(ends) == 2 else None
            shape = "-".join(str(vector.size) for vector in plan.network.vectors.values())
            networks[name] = {"shape": shape, "macs": macs(plan), "latency": latency}
        rows: list[Any] = [(name, *facts.values()) for name, facts in networks.items()]
        panel = Panel("Networks", ("", "Shape", "MACs", "Cycles"), rows, "Weights of zero are not counted.")
        whole = (trace := run.traces[kernel.output]).beats == len(self.positions)
        outputs = kernel.decoded(trace.received()) if whole else None
        stages = {f"{name}_y": f"the {name}" for name in networks} | {
            f"{name}_x": f"the {name}'s features" for name in networks
        }
        return Review(outputs, [panel], {"networks": networks}, stages=stages) + remarks(kernel.settings)


class NextHit(_TrackKernel):
    """From three hits, the `region` that a track reaches next and its position `y` there."""

    settings_type: ClassVar[type[Settings]] = NetworksSettings
    length, output = SEED_HITS, "next"

    def __init__(self, settings: Any, inputs: Arrays | None) -> None:
        self.settings, self.networks = settings, {name: planned(name, settings) for name in ("picker", "predictor")}
        picker, predictor = self.networks.values()
        self.plan = PathFinderPlan(path_budget(settings.clock_mhz), picker, predictor, places())
        self.model = PathFinder(picker.source, predictor.source, places())

    def circuit(self) -> PathFinderCircuit:
        return PathFinderCircuit(self.plan)

    def hosting(self) -> Hosting:
        steps = [
            f"Before: {ENCODING}",
            "Send three hits in a beat, from the inside out, with the region of the last: its place among `positions`, "
            "which are the barrel layers' radii and then the discs' |z|.",
            f"Each beat gives the next hit's codes and its region, which is {END} if the track leaves the detector.",
        ]
        return Hosting(steps, {"positions": POSITIONS})

    def predict(self, inputs: Arrays) -> Arrays:
        positions = self.positions(inputs)
        return self.decoded(vars(self.model(encode(positions), regions(positions[:, -1]))))

    def script(self, positions: Any) -> Script:
        return path_finder_script(self.plan, self.model, encode(positions), regions(positions[:, -1]))

    def decoded(self, beats: Beats) -> Arrays:
        return {"y": decode(beats["hit"]), "region": beats["region"]}


class ScoringSettings(NetworksSettings, frozen=True, kw_only=True):
    #: The least score that is kept. It is written at run time and does not change the Verilog.
    cut: Annotated[int, Meta(ge=-(1 << 16), le=1 << 16)] = 0


class Scoring(_TrackKernel):
    """Each candidate's score, and whether it is `kept`."""

    settings_type: ClassVar[type[Settings]] = ScoringSettings
    length, output = SCORED_HITS, "scores"

    def __init__(self, settings: ScoringSettings, inputs: Arrays | None) -> None:
        self.settings, self.networks = settings, {"scorer": (network := planned("scorer", settings))}
        self.plan, self.model = ScorerPlan(path_budget(settings.clock_mhz), network), Scorer(network.source)

    def circuit(self) -> ScorerCircuit:
        return ScorerCircuit(self.plan)

    def hosting(self) -> Hosting:
        steps = [
            f"Before: {ENCODING}",
            f"A beat is a candidate's first {SCORED_HITS} hits, from the inside out. A short one repeats its last.",
            "Write the cut only while no candidate is on its way.",
        ]
        return Hosting(steps, {}, self.plan.registers, [(0, cut_word(self.plan, self.settings.cut))])

    def predict(self, inputs: Arrays) -> Arrays:
        scores = self.model(encode(self.positions(inputs)))
        return {"scores": scores, "kept": scores >= self.settings.cut}

    def script(self, positions: Any) -> Script:
        return scorer_script(self.plan, self.model, encode(positions), self.settings.cut)

    def decoded(self, beats: Beats) -> Arrays:
        return {"scores": beats["score"], "kept": beats["kept"] == 1}
