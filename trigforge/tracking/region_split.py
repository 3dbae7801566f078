"""The catalogue design `region-split`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.region_split import Blocks, RegionGrid
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.region_split import RegionSplitPlan, RegionSplitter
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking.polar import extremes, scattered
from trigforge.testbenches.tracking.region_split import received_memberships, region_hits, region_script
from trigforge.tracking.event_arrays import ENCODING, check_hits, column, encode, in_millimetres, read_hits
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.region_split_report import TARGET, hits_with_targets, review_regions

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Some twenty times those of an event of 300,000 hits.
MAX_MEMBERSHIPS = 100_000_000
_WORKLOAD_HITS = 500


class RegionSplitSettings(Settings, frozen=True, kw_only=True):
    eta_regions: Annotated[int, Meta(ge=1, le=128)] = 41
    phi_regions: Annotated[int, Meta(ge=1, le=128)] = 33
    #: The softest track in GeV, and the field in T.
    min_pt: Annotated[float, Meta(ge=0.01, le=1e6)] = 1.0
    field: Annotated[float, Meta(ge=0, le=100)] = 2.0
    #: How far from the origin a track may pass along the beam and across it, in mm.
    z_margin: Annotated[float, Meta(ge=0, le=4000)] = 150.0
    d0_margin: Annotated[float, Meta(ge=0, le=1000)] = 0.0
    #: For scattering.
    eta_margin: Annotated[float, Meta(ge=0, le=0.5)] = 0.005
    phi_margin: Annotated[float, Meta(ge=0, le=3.2)] = 0.01
    capacity: Annotated[int, Meta(ge=1, le=1 << 22)] = 327_680
    lanes: Annotated[int, Meta(ge=1, le=16)] = 8


_TRACKS = ("min_pt", "field", "z_margin", "d0_margin", "eta_margin", "phi_margin")


class RegionSplit(Kernel):
    """Puts each hit in every region whose tracks could have made it."""

    settings_type: ClassVar[type[Settings]] = RegionSplitSettings

    def __init__(self, settings: RegionSplitSettings, inputs: Arrays | None) -> None:
        tracks = {key: getattr(settings, key) for key in _TRACKS}
        grid = RegionGrid.for_tracks(settings.eta_regions, settings.phi_regions, **tracks)
        self.plan = RegionSplitPlan(grid, settings.capacity, settings.lanes)

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_hits(path, hits_with_targets)

    def circuit(self) -> RegionSplitter:
        return RegionSplitter(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                "eta_regions": st.integers(1, 20),
                "phi_regions": st.integers(1, 20),
                "min_pt": st.sampled_from([1, 0.1, 10]),
                "field": st.sampled_from([2, 0]),
                "z_margin": st.sampled_from([165, 0, 4000]),
                "d0_margin": st.sampled_from([1, 0, 100]),
                "eta_margin": st.sampled_from([0.02, 0, 0.5]),
                "phi_margin": st.sampled_from([0.01, 0, 1, 3.2]),
                "capacity": st.integers(1, 100),
                "lanes": st.integers(1, 16),
            }
        )

    def overload(self) -> Script:
        # The last hit that fits, and two more. The far end of the beam pipe is in few regions.
        codes = np.tile(extremes()[:, -1:], self.plan.capacity + 2)
        return region_script(self.plan, codes)

    def estimate(self) -> Resources:
        return self.plan.resources

    def hosting(self) -> Hosting:
        grid = self.plan.grid
        steps = [
            ENCODING,
            "Send a hit in each beat, with TLAST on an event's last. Hits are numbered from 0.",
            "Each lane in use holds a region of the beat's node. An event's last beat gives its status.",
            "A region's number is its sector in phi times the slices, plus its slice in eta.",
        ]
        return Hosting(steps, {"capacity": self.plan.capacity, "slices": grid.slices, "sectors": grid.sectors})

    def locate(self, inputs: Arrays) -> tuple[Ints, Blocks]:
        codes = encode(inputs)
        check_hits(codes.shape[1], self.plan.capacity)
        blocks = self.plan.grid(*codes)
        if (count := int(blocks.slices @ blocks.sectors)) > MAX_MEMBERSHIPS:
            raise RefusedError(
                f"The hits would have {count:,} memberships, and the limit is {MAX_MEMBERSHIPS:,}. "
                "Check that they are in mm, or ask for fewer regions or smaller margins."
            )
        return codes, blocks

    def predict(self, inputs: Arrays) -> Arrays:
        return _by_region(*self.locate(inputs)[1].memberships())

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self.plan, inputs, *self.locate(inputs))

    def workload(self, seed: int) -> Arrays:
        """Hits of the small event, its targets' first."""
        event = self.read(SAMPLE_EVENT)
        order = np.random.default_rng(seed).permutation(len(event["x"]))
        rows = order[np.argsort(-event[TARGET][order], kind="stable")][: min(_WORKLOAD_HITS, self.plan.capacity)]
        return {name: values[np.sort(rows)] for name, values in event.items()}

    def corners(self) -> Mapping[str, Arrays]:
        angles = np.linspace(0, 2 * np.pi, 2 * self.plan.grid.sectors + 1)
        ring = np.rint([30_000 * np.cos(angles), 30_000 * np.sin(angles), 0 * angles])
        cases = {
            "no hits": extremes()[:, :0],
            "one hit at the origin": np.zeros((3, 1)),
            "the axes and the ends of the formats": extremes(),
            "on the borders of sectors": ring,
            "many": scattered(np.random.default_rng(0), 200),
        }
        return {name: in_millimetres(codes[:, : self.plan.capacity]) for name, codes in cases.items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        from hypothesis import strategies as st

        return st.builds(
            lambda seed, count: in_millimetres(scattered(np.random.default_rng(seed), count)),
            st.integers(0, 2**32 - 1),
            st.integers(0, min(self.plan.capacity, 60)),
        )


def _by_region(region: Ints, node: Ints) -> Arrays:
    # numpy sorts 16-bit integers by radix.
    order = np.argsort(region.astype(np.uint16), kind="stable")
    return {"region": region[order], "node": node[order]}


class _Bench:
    def __init__(self, plan: RegionSplitPlan, inputs: Arrays, codes: Ints, blocks: Blocks) -> None:
        self.plan, self.codes, self.blocks = plan, codes, blocks
        self.targets = column(inputs, TARGET, whole=True) if TARGET in inputs else None
        beats = int(-(-blocks.slices // plan.lanes) @ blocks.sectors)
        self.declared = Declared(latency=plan.latency, bound=plan.latency + max(beats, 1))

    def script(self) -> Script:
        return region_script(self.plan, self.codes)

    def hits(self) -> dict[str, int]:
        return region_hits(self.plan, self.codes, self.blocks)

    def review(self, run: Run) -> Review:
        if run.traces["memberships"].events != 1:
            return Review(None)
        outputs = _by_region(*received_memberships(run.traces["memberships"].received()))
        if not run.passed:
            return Review(outputs)
        return Review(outputs) + review_regions(self.plan.grid, outputs, self.codes.shape[1], self.targets)
