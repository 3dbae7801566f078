"""The catalogue design `radius`."""

from collections.abc import Mapping
from dataclasses import replace
from math import isqrt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta

from trigforge.arrays import read_arrays
from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.radius import OVER_CAPACITY, RadiusSearch
from trigforge.golden.tracking.radius_pairs import pairs_within
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.bucket_planner import plan_grid
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.estimates import radius_resources
from trigforge.hdl_gen.tracking.radius import RadiusCircuit
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.settings import Count, Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking import radius_stimuli
from trigforge.testbenches.tracking.radius import RadiusEvent, overload_script, radius_script
from trigforge.tracking.radius_points import MAX_BEAT_BITS, MAX_RADIUS, MAX_WIDTH, Cloud, Encoded, read_cloud
from trigforge.tracking.radius_report import rounding_effect, search_report

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: The circuit that serves any input which fits it. Only a larger input gets a larger one.
DIMENSIONS, WIDTH, RADIUS = 12, 11, 31
MAX_DIMENSIONS, MAX_GRID_BITS = 64, 20
#: Eight edges of two indices are as many as fit in an output beat.
_MAX_BANKS = 8


class RadiusSettings(Settings, frozen=True, kw_only=True):
    dimensions: Annotated[int, Meta(ge=1, le=MAX_DIMENSIONS)] | None = None
    width: Annotated[int, Meta(ge=2, le=MAX_WIDTH)] | None = None
    max_radius: Annotated[int, Meta(ge=1, le=MAX_RADIUS)] | None = None
    capacity: Annotated[int, Meta(ge=1, le=1 << 22)] = 327_680
    lanes: Annotated[int, Meta(ge=2, le=_MAX_BANKS**2)] = 32
    axes: Annotated[int, Meta(ge=2, le=4)] = 3
    cell_bits: Annotated[int, Meta(ge=1, le=6)] | None = None
    # The rest go into registers, and leave the Verilog as it is.
    radius: Annotated[float, Meta(ge=0, le=1e300)] | None = None
    sort_on: str | list[int] | None = None
    most_neighbours: Count | None = None


class Radius(Kernel):
    settings_type: ClassVar[type[Settings]] = RadiusSettings

    def __init__(self, settings: RadiusSettings, inputs: Arrays | None) -> None:
        self.settings = settings
        self.plan = _plan(settings, None if inputs is None else self._cloud(inputs))
        self._sort_on = _sorting_dimensions(settings.sort_on, self.plan.sorter)

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "points")

    def circuit(self) -> RadiusCircuit:
        return RadiusCircuit(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                "dimensions": st.integers(1, 5),
                "width": st.integers(2, 12),
                "max_radius": st.integers(1, 40),
                "capacity": st.integers(1, 300),
                "lanes": st.sampled_from([4, 2, 8, 16, 32]),
                "axes": st.integers(2, 4),
                "cell_bits": st.integers(1, 3),
                "most_neighbours": st.none() | st.integers(1, 9),
            }
        )

    def overload(self) -> Script:
        return overload_script(self.plan)

    def estimate(self) -> Resources:
        return radius_resources(self.plan)

    def hosting(self) -> Hosting:
        steps = [
            "Write the registers only when every event sent so far has ended on the output.",
            "Send an event's points as integers, one a beat, with TLAST on the last. Points are numbered from 0.",
            "Each lane in use holds one pair. An event's last beat holds none, and gives its status.",
        ]
        return Hosting(steps, {"capacity": self.plan.sorter.capacity}, self.plan.registers)

    def predict(self, inputs: Arrays) -> Arrays:
        # Without a limit on neighbours every grid gives the same edges, so none is planned.
        sort_on = self._sort_on or (None if self.settings.most_neighbours else [0])
        encoded, search = self._specify(self._cloud(inputs), sort_on)
        return {"edge_index": search(encoded.points).edge_index}

    def bench(self, inputs: Arrays) -> RadiusBench:
        cloud = self._cloud(inputs)
        return RadiusBench(self.plan, cloud, *self._specify(cloud, self._sort_on))

    def workload(self, seed: int) -> Arrays:
        return radius_stimuli.workload(self.plan, seed)

    def corners(self) -> Mapping[str, Arrays]:
        corners, highest = radius_stimuli.corners(self.plan), max(self._sort_on or [0])
        return {name: event for name, event in corners.items() if event["points"].shape[1] > highest}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return radius_stimuli.events(self.plan)

    def _cloud(self, inputs: Arrays) -> Cloud:
        return read_cloud(inputs, self.settings.radius, self.settings.capacity)

    def _specify(self, cloud: Cloud, sort_on: list[int] | None) -> tuple[Encoded, RadiusSearch]:
        size, dimensions = self.plan.sorter, cloud.points.shape[1]
        if dimensions > size.dimensions:
            raise RefusedError(
                f"The points have {dimensions:,} dimensions, and the circuit takes {size.dimensions}. "
                f"Give a row for each point, or raise the setting dimensions (up to {MAX_DIMENSIONS})."
            )
        if sort_on and max(sort_on) >= dimensions:
            raise RefusedError(f"sort_on names dimension {max(sort_on)}, and the last is {dimensions - 1}.")
        encoded = cloud.encode(size.width, self.plan.max_radius)
        grid = plan_grid(size, encoded.points, isqrt(encoded.radius_squared), sort_on)
        return encoded, RadiusSearch(encoded.radius_squared, grid, self.settings.most_neighbours)


class RadiusBench:
    def __init__(self, plan: RadiusPlan, cloud: Cloud, encoded: Encoded, search: RadiusSearch) -> None:
        self.plan, self.event = plan, RadiusEvent(plan, search, encoded.points)
        self.declared = Declared(bound=self.event.bound)
        self._rounding: tuple[str, dict[str, Any]] | None = None
        if encoded.step is not None:
            edges = self.event.expected.edges
            uncut = replace(search, most_neighbours=None)(encoded.points) if edges.cut else edges
            real = pairs_within(cloud.points, cloud.radius * cloud.radius)
            self._rounding = rounding_effect(encoded.step, real, uncut.keys)

    def script(self) -> Script:
        self.event.expected.received = None
        return radius_script(self.plan, [self.event])

    def hits(self) -> dict[str, int]:
        return self.event.hits()

    def review(self, run: Run) -> Review:
        received, notes = self.event.expected.received, []
        if received is not None and received.status & OVER_CAPACITY:
            raise RefusedError(f"The circuit flagged the event of {received.points:,} points as past its capacity.")
        panels, facts = search_report(self.plan, self.event, run)
        if self._rounding:
            note, facts["quantisation"] = self._rounding
            notes.append(note)
        if received is not None and received.cut:
            limit, found = self.event.search.most_neighbours, received.cut + len(received.keys)
            notes.append(f"The limit of {limit} neighbours cut {received.cut:,} of {found:,} edges.")
        return Review(None if received is None else {"edge_index": received.edge_index}, panels, facts, notes)


def _plan(settings: RadiusSettings, cloud: Cloud | None) -> RadiusPlan:
    given = 0 if cloud is None else min(cloud.points.shape[1], MAX_DIMENSIONS)
    dimensions = settings.dimensions or max(DIMENSIONS, given)
    widest = settings.width or min(MAX_WIDTH, MAX_BEAT_BITS // dimensions)
    if dimensions * widest > MAX_BEAT_BITS:
        raise RefusedError(f"{dimensions} dimensions of {widest} bits are more than the {MAX_BEAT_BITS} of a beat.")
    width, max_radius = settings.width or min(WIDTH, widest), settings.max_radius or RADIUS
    if cloud is not None:
        width, needed_radius = cloud.needs(width, max_radius, widest)
        max_radius = settings.max_radius or needed_radius

    if settings.lanes.bit_count() != 1:
        raise RefusedError(f"lanes must be a power of two, not {settings.lanes}.")
    cell_bits = settings.cell_bits or min(6, MAX_GRID_BITS // settings.axes)
    if settings.axes * cell_bits > MAX_GRID_BITS:
        raise RefusedError(f"axes times cell_bits must be at most {MAX_GRID_BITS}, not {settings.axes * cell_bits}.")
    banks = min(settings.lanes, _MAX_BANKS)
    size = SorterSize(dimensions, width, settings.capacity, banks, settings.axes, cell_bits)
    return RadiusPlan(size, settings.lanes // banks, max_radius)


def _sorting_dimensions(setting: str | list[int] | None, size: SorterSize) -> list[int] | None:
    if setting is None:
        return None
    words = setting.replace(",", " ").split() if isinstance(setting, str) else list(map(str, setting))
    if not (1 <= len(words) <= size.axes and set(words) <= set(map(str, range(size.dimensions)))):
        raise RefusedError(
            f"sort_on must name 1 to {size.axes} dimensions from 0 to {size.dimensions - 1}, like 0,1, not {setting!r}."
        )
    return list(map(int, words))
