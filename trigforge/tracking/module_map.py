"""The catalogue design `module-map`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import MAX_MODULES, Connections
from trigforge.golden.tracking.polar import TURN
from trigforge.golden.tracking.radius import Edges
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.tracking.module_map import ModuleMapCircuit, module_map_resources
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.script import Script
from trigforge.testbenches.tracking import module_map_stimuli
from trigforge.testbenches.tracking.module_map import MappedEvent, map_script, overload_script
from trigforge.tracking.components_inputs import event_sizes
from trigforge.tracking.edge_report import review_edges
from trigforge.tracking.edge_truth import TRUTH, truth_arrays, truth_in
from trigforge.tracking.event import Event, rows_of
from trigforge.tracking.event_arrays import (
    AXES,
    ENCODING,
    check_hits,
    column,
    encode,
    in_millimetres,
    positions,
    read_hits,
)
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.module_map_table import PLACES, SHIPPED, ModuleTable
from trigforge.tracking.panels import count_panel

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_MAX_CONNECTIONS = 1 << 22
#: By default the table's memory is a whole number of times this deep.
_ROUND = 1 << 16
_WORKLOAD_HITS = 500


class ModuleMapSettings(Settings, frozen=True, kw_only=True):
    #: A file from `python -m training.module_map`. By default, the one for TrackML's detector that ships.
    table: str | None = None
    capacity: Annotated[int, Meta(ge=1, le=1 << 22)] = 160_000
    lanes: Annotated[int, Meta(ge=2, le=16)] = 16
    #: The largest table that the circuit holds. By default, one a little larger than `table`.
    modules: Annotated[int, Meta(ge=1, le=MAX_MODULES)] = MAX_MODULES
    connections: Annotated[int, Meta(ge=1, le=_MAX_CONNECTIONS)] | None = None
    paths: ClassVar[tuple[str, ...]] = ("table",)


def hits_with_modules(event: Event) -> Arrays:
    if missing := [name for name in PLACES if getattr(event, name) is None]:
        raise RefusedError(f"A module map needs each hit's module, and the hits have no column {missing[0]!r}.")
    return {**positions(event), **{name: getattr(event, name) for name in PLACES}, **truth_arrays(event)}


def places_in(inputs: Arrays) -> Ints:
    return np.stack([column(inputs, name, whole=True) for name in PLACES])


class ModuleMap(Kernel):
    """Joins the hits of connected modules that pass their connection's cuts.

    Inputs that hold a table's arrays beside the hits are mapped with that table. With `n_hits` they are several events.
    """

    settings_type: ClassVar[type[Settings]] = ModuleMapSettings

    def __init__(self, settings: ModuleMapSettings, inputs: Arrays | None) -> None:
        if settings.lanes.bit_count() != 1:
            raise RefusedError(f"lanes must be a power of two, not {settings.lanes}.")
        self.path, connections = Path(settings.table or SHIPPED), settings.connections
        if connections is None:
            words = settings.modules + min(len(self._table(inputs or {}).connections), _MAX_CONNECTIONS)
            connections = (words // _ROUND + 1) * _ROUND - settings.modules
        self.plan = ModuleMapPlan(settings.capacity, settings.modules, connections, settings.lanes)

    @cached_property
    def table(self) -> ModuleTable:
        return ModuleTable.load(self.path)

    def _table(self, inputs: Arrays) -> ModuleTable:
        return ModuleTable.of(inputs) if "pairs" in inputs else self.table

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_hits(path, hits_with_modules)

    def circuit(self) -> ModuleMapCircuit:
        return ModuleMapCircuit(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries(
            {
                "capacity": st.integers(1, 300),
                "lanes": st.sampled_from([4, 2, 8, 16]),
                "modules": st.integers(1, 600),
                "connections": st.integers(1, 300),
            }
        )

    def overload(self) -> Script:
        return overload_script(self.plan)

    def estimate(self) -> Resources:
        return module_map_resources(self.plan)

    def hosting(self) -> Hosting:
        steps = [
            "Send a table before the first event, or when every event so far has ended on the output. For each module "
            "in turn it has a beat with head set, and then one for each of its connections. TLAST ends it.",
            f"{ENCODING} A hit's module is its column in the table's places, or any later number if it has none.",
            "Send a hit in each beat, with TLAST on an event's last. Hits are numbered from 0.",
            "Each lane in use holds one pair. An event's last beat holds none, and gives its status.",
        ]
        return Hosting(steps, {key: getattr(self.plan, key) for key in ("capacity", "modules", "connections")})

    def prepare(self, inputs: Arrays) -> tuple[Connections, list[tuple[Ints, Ints]], int]:
        """The connections, each event's codes and modules, and how many hits are not on the module that they name."""
        table, codes = self._table(inputs), encode(inputs)
        sizes = event_sizes(inputs, "n_hits") if "n_hits" in inputs else [codes.shape[1]]
        if sum(sizes) != codes.shape[1]:
            raise RefusedError(f"n_hits adds up to {sum(sizes):,}, but there are {codes.shape[1]:,} hits.")
        check_hits(max(sizes), self.plan.capacity)
        for name, size in (("modules", table.connections.modules), ("connections", len(table.connections))):
            if size > (most := getattr(self.plan, name)):
                raise RefusedError(
                    f"The table has {size:,} {name}, and the circuit holds {most:,}. Raise that setting."
                )
        module, moved = table.locate(codes, places_in(inputs))
        if "pairs" not in inputs and 2 * (lost := int((module == table.connections.modules).sum())) > len(module):
            raise RefusedError(
                f"{lost:,} of the {len(module):,} hits are on no module of {self.path}. Check that they are in mm, or "
                "learn a table for their detector with python -m training.module_map and name it in the setting table."
            )
        codes_each, module_each = (np.split(values, np.cumsum(sizes)[:-1], axis=-1) for values in (codes, module))
        return table.connections, list(zip(codes_each, module_each, strict=True)), moved

    def predict(self, inputs: Arrays) -> Arrays:
        connections, events, _ = self.prepare(inputs)
        return _outputs([connections(*event) for event in events], listed="n_hits" in inputs)

    def bench(self, inputs: Arrays) -> _Bench:
        connections, events, moved = self.prepare(inputs)
        return _Bench(self.plan, [MappedEvent(self.plan, connections, *event) for event in events], inputs, moved)

    def workload(self, seed: int) -> Arrays:
        """A wedge of the small event, with the part of the shipped table that it touches: the whole is long to load."""
        event, table, plan = self.read(SAMPLE_EVENT), ModuleTable.load(SHIPPED), self.plan
        turned = (np.arctan2(event["y"], event["x"]) + seed) % (2 * np.pi)
        rows = np.sort(np.argsort(turned, kind="stable")[: min(_WORKLOAD_HITS, plan.capacity, plan.modules)])
        hits = {name: event[name][rows] for name in (*AXES, *PLACES)}
        module = table.locate(encode(hits), places_in(hits))[0]
        part = table.among(np.unique(module[module < table.connections.modules]), plan.connections)
        edges = rows_of(event[TRUTH[0]].ravel(), rows).reshape(2, -1)
        inside = (edges >= 0).all(axis=0)
        return {**hits, **part.arrays, TRUTH[0]: edges[:, inside], **{name: event[name][inside] for name in TRUTH[1:]}}

    def corners(self) -> Mapping[str, Arrays]:
        return {name: made_up(*case) for name, case in module_map_stimuli.corners(self.plan).items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        return module_map_stimuli.events(self.plan).map(lambda case: made_up(*case))


def made_up(connections: Connections, codes: Ints, module: Ints) -> Arrays:
    """The inputs for a detector whose modules are each a layer, and fill all space."""
    places = np.arange(connections.modules) * np.array([[0], [1], [0]])
    table = ModuleTable(places, np.zeros_like(places), np.full_like(places, TURN), connections)
    return {**in_millimetres(codes), **dict(zip(PLACES, (0 * module, module, 0 * module), strict=True)), **table.arrays}


def _outputs(found: Sequence[Edges], *, listed: bool) -> Arrays:
    counts = {"n_edges": np.array([len(edges.keys) for edges in found])} if listed else {}
    return {"edge_index": np.concatenate([edges.edge_index for edges in found], axis=1), **counts}


class _Bench:
    def __init__(self, plan: ModuleMapPlan, events: Sequence[MappedEvent], inputs: Arrays, moved: int) -> None:
        self.plan, self.events, self.moved, self.listed = plan, events, moved, "n_hits" in inputs
        self.module = np.concatenate([event.module for event in events])
        self.truth = truth_in(inputs, len(self.module)) if len(events) == 1 else None
        self.declared = Declared(bound=sum(event.bound for event in events) + plan.clearing * (len(events) - 1))

    def script(self) -> Script:
        for event in self.events:
            event.expected.received = None
        return map_script(self.plan, self.events)

    def hits(self) -> Counter[str]:
        hits = Counter[str]()
        for event in self.events:
            hits.update(event.hits())
        return hits

    def review(self, run: Run) -> Review:
        table, module = self.events[0].table, self.module
        received = [event.expected.received for event in self.events if event.expected.received]
        if len(received) < len(self.events) or run.cycles is None:
            return Review(None)
        if any(edges.status for edges in received):
            raise RefusedError(f"The circuit flagged the input of {len(module):,} hits, or its table, as too large.")
        outputs, lost = _outputs(received, listed=self.listed), int((module >= table.modules).sum())
        edges = outputs["edge_index"]
        candidates = sum(each.cut for each in received) + edges.shape[1]
        facts = {
            "hits": len(module),
            "modules": table.modules,
            "connections": len(table),
            "table_beats": run.traces["table"].beats,
            "candidates": candidates,
            "edges": edges.shape[1],
            "lane_use": candidates / (self.plan.lanes * run.cycles),
        }
        caption = "Candidates are the pairs of hits on connected modules. The table is loaded once, before the cycles."
        review = Review(outputs, [count_panel("Graph", facts, caption)], facts)
        if self.moved:
            review.notes.append(
                f"{self.moved:,} hits are not on the module that they name, and were placed by position."
            )
        if lost:
            review.notes.append(f"{lost:,} hits are on no module of the table, and have no edges.")
        if self.truth is not None and run.passed:
            review += review_edges(self.truth, {"hardware": self.truth.found_in(edges)}, edges.shape[1])
        return review
