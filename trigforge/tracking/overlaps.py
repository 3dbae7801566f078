"""The catalogue design `overlaps`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.arrays import read_arrays
from trigforge.golden.formats import Format
from trigforge.golden.tracking.overlaps import MAX_CANDIDATES, MAX_CAPACITY, MAX_LONGEST, MAX_ROWS, OverlapsSpec
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.overlaps import OverlapsCircuit
from trigforge.hdl_gen.tracking.overlaps_plan import OverlapsPlan
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.overlaps import event_bound, event_hits, overlaps_script, overload_script
from trigforge.testbenches.tracking.overlaps_candidates import (
    candidate_strategy,
    corner_candidates,
    found_again,
    within,
)
from trigforge.testbenches.tracking.track_lists import received_tracks
from trigforge.tracking.overlaps_inputs import Contest, read_contest
from trigforge.tracking.panels import count_panel, length_plot

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_LIMITS = ("capacity", "candidates", "rows", "longest", "reuses")


class OverlapsSettings(Settings, frozen=True, kw_only=True):
    #: The limits of `OverlapsSpec`.
    capacity: Annotated[int, Meta(ge=1, le=MAX_CAPACITY)] = 327_680
    candidates: Annotated[int, Meta(ge=1, le=MAX_CANDIDATES)] = 65_536
    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 1_048_576
    longest: Annotated[int, Meta(ge=1, le=MAX_LONGEST)] = 255
    reuses: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 131_072
    #: Scores from 0 to 1 enter as unsigned integers of this width.
    score_bits: Annotated[int, Meta(ge=1, le=32)] = 16
    #: Replaces the input's, or else 4. It is written at run time and does not change the Verilog.
    shared: Annotated[int, Meta(ge=0)] | None = None


class Overlaps(Kernel):
    """Of track candidates that share too many hits, only the best stays."""

    settings_type: ClassVar[type[Settings]] = OverlapsSettings

    def __init__(self, settings: OverlapsSettings, inputs: Arrays | None) -> None:
        limits = {name: getattr(settings, name) for name in _LIMITS}
        self.spec = OverlapsSpec(**limits, scores=Format.of_bits(settings.score_bits, signed=False))
        self.plan, self.shared = OverlapsPlan(self.spec), settings.shared

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "node")

    def circuit(self) -> OverlapsCircuit:
        return OverlapsCircuit(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        most = {"capacity": 300, "candidates": 70, "rows": 600, "longest": 40, "reuses": 300, "score_bits": 32}
        return st.fixed_dictionaries({name: st.integers(1, limit) for name, limit in most.items()})

    def overload(self) -> Script:
        return overload_script(self.plan)

    def estimate(self) -> Resources:
        return self.plan.estimate()

    def hosting(self) -> Hosting:
        steps = [
            "Write the registers only between events.",
            f"Send each candidate's hits, with `end` and its score, a fraction of {self.spec.score_bits} bits, on the "
            "last. Set TLAST on the event's last beat.",
            "The candidates that stay come best first, numbered from 0 as they were sent. A beat of its own closes the "
            "event and has its status.",
        ]
        return Hosting(steps, {name: getattr(self.spec, name) for name in _LIMITS}, self.plan.settings)

    def predict(self, inputs: Arrays) -> Arrays:
        contest = read_contest(self.spec, inputs, self.shared)
        return contest.outputs(contest.found)

    def bench(self, inputs: Arrays) -> OverlapsBench:
        return OverlapsBench(self.plan, read_contest(self.spec, inputs, self.shared))

    def workload(self, seed: int) -> Arrays:
        """Forty made-up tracks, each found about five times."""
        return within(self.spec, found_again(min(self.spec.capacity, 1300), 40, 200, seed))

    def corners(self) -> dict[str, Arrays]:
        return dict(corner_candidates(self.spec))

    def stimuli(self) -> SearchStrategy[Arrays]:
        return candidate_strategy(self.spec)


class OverlapsBench:
    def __init__(self, plan: OverlapsPlan, contest: Contest) -> None:
        self.plan, self.contest = plan, contest
        self.declared = Declared(bound=event_bound(plan, contest.event, contest.found))

    def hits(self) -> dict[str, int]:
        return event_hits(self.plan, self.contest.event, self.contest.found)

    def script(self) -> Script:
        return overlaps_script(self.plan, self.contest.shared, [self.contest.event], [self.contest.found])

    def review(self, run: Run) -> Review:
        event, found = self.contest.event, received_tracks(run.traces["tracks"])
        # Faulty Verilog may name candidates that are not there.
        if len(found) != 1 or found[0].track.max(initial=-1) >= len(event.lengths):
            return Review(None)
        lengths = np.unique(found[0].track, return_counts=True)[1]
        facts = {
            "candidates": len(event.lengths),
            "hits_in_candidates": len(event.node),
            "tracks": len(lengths),
            "hits_in_tracks": len(found[0].node),
            "hits_used_again": len(found[0].node) - len(np.unique(found[0].node)),
        }
        plot = length_plot({"Candidates": event.lengths, "Tracks that stay": lengths})
        return Review(self.contest.outputs(found[0]), [count_panel("Candidates and tracks", facts), *plot], facts)
