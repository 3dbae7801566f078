"""The module-map kernel: hits in, edges out."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.buckets import SCALE_BITS
from trigforge.hdl_gen.arithmetic import chosen, delayed, registered_sum, resized
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.resources import Resources, delay_line, fifo, mux, ram
from trigforge.hdl_gen.streams import Fifo, Fork, Level, Outlet, moves
from trigforge.hdl_gen.tracking.bucket_directory import QUERIES_IN_FLIGHT
from trigforge.hdl_gen.tracking.bucket_sorter import WINDOW_DELAY, BucketSorter
from trigforge.hdl_gen.tracking.deep_ram import deep_ram
from trigforge.hdl_gen.tracking.estimates import sorter_resources
from trigforge.hdl_gen.tracking.module_map_lanes import HIT, JOBS, ConnectionSweep, cut_terms, job_layout, passes
from trigforge.hdl_gen.tracking.module_map_plan import BUDGET, ModuleMapPlan
from trigforge.hdl_gen.tracking.module_map_table import IN_FLIGHT, ConnectionTable
from trigforge.hdl_gen.tracking.polar import POSITION, to_polar

#: The depth of the queues before the sorter and before the output.
_QUEUE = 32


def _found_layout(plan: ModuleMapPlan) -> data.StructLayout:
    """An output beat whose lanes share one source."""
    return data.StructLayout({**plan.edges.members, "source": plan.sorter.count})


class ModuleMapCircuit(wiring.Component):
    """Gives each pair of hits that lie on connected modules and pass the cuts, once, as indices in order of arrival.

    `table` takes a word a cycle and keeps them for all later events. It waits while an event is searched. `hits` takes
    a hit a cycle. The bucket sorter groups them by module, and only the connections of modules with a hit are read.
    Up to `plan.lanes` pairs are tried a cycle, and the time depends on the data, within `plan.bound`.

    An event's last beat says how many pairs the cuts turned down. An event past the capacity is drained, and gives only
    a last beat whose status is 1. So does every event while the table is one that did not fit.
    """

    def __init__(self, plan: ModuleMapPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "table": In(stream.Signature(plan.table)),
                "hits": In(stream.Signature(plan.hits)),
                "edges": Out(stream.Signature(plan.edges)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.sorter = sorter = BucketSorter(plan.sorter)
        m.submodules.table_store = table = ConnectionTable(plan)
        m.submodules.fork = fork = Fork(plan.table, 2)
        m.submodules.asked = asked = Fifo(plan.table, QUERIES_IN_FLIGHT)
        m.submodules.sweep = sweep = ConnectionSweep(plan)
        self._take(m, sorter)
        wiring.connect(m, wiring.flipped(self.table), table.table)
        wiring.connect(m, table.words, fork.i)
        wiring.connect(m, fork.o[0], asked.i)
        wiring.connect(m, asked.o, sweep.words)
        wiring.connect(m, sorter.spans, sweep.spans)
        query, cell = sorter.queries.payload, plan.sorter.cell(fork.o[1].p.module)
        m.d.comb += [sorter.queries.valid.eq(fork.o[1].valid), fork.o[1].ready.eq(sorter.queries.ready)]
        m.d.comb += [query.row.eq(cell.row), query.low.eq(cell.column), query.high.eq(cell.column)]
        m.d.comb += [sorter.position.eq(sweep.steps.p.position), table.open.eq(~sorter.sorted)]

        flagged = Signal(reset_less=True)
        closed = self._try(m, sorter.window, sweep, flagged)
        with m.FSM():
            with m.State("sort"), m.If(sorter.sorted & ~table.loading):
                m.d.comb += sorter.list_cells.eq(~sorter.overflow & ~table.overflow)
                m.d.sync += flagged.eq(~sorter.list_cells)
                m.next = "list"
            with m.State("list"):
                m.d.comb += [table.requests.valid.eq(sorter.cells.valid), sorter.cells.ready.eq(table.requests.ready)]
                with m.If(~sorter.listing):
                    m.next = "close"
            with m.State("close"):
                m.d.comb += [table.requests.valid.eq(1), table.requests.p.last.eq(1)]
                with m.If(table.requests.ready):
                    m.next = "drain"
            with m.State("drain"), m.If(closed):
                m.d.comb += sorter.release.eq(1)
                m.next = "sort"
        m.d.comb += table.requests.p.module.eq(sorter.cells.payload)
        return m

    def _take(self, m: Module, sorter: BucketSorter) -> None:
        """Makes each hit a point whose cell has the number of its module."""
        size, hit, p = self.plan.sorter, self.hits.payload, Pipeline(m, BUDGET)
        r, phi = _polar(p, hit)
        # Each axis takes some bits of the last coordinate, and mirrors them if the bit above is set. This undoes that.
        fields: list[Value] = []
        for number, axis in enumerate(sorter.axes):
            place = size.axes - 1 - number
            mirrored = fields[0][0] if fields else Const(0, 1)
            fields.insert(0, hit.module.word_select(place, size.cell_bits) ^ mirrored.replicate(size.cell_bits))
            m.d.comb += [axis.dimension.eq(len(HIT)), axis.scale.eq(1 << SCALE_BITS - place * size.cell_bits)]
        rest = delayed(m, "rest", Cat(hit.z, *fields, hit.used, hit.last), r.cycle)
        z, module = rest[: len(hit.z)], rest[len(hit.z) : -2]
        point = [resized(value, size.width) for value in (r.value, phi.value, z.as_signed(), module)]
        m.submodules.points = points = Outlet(size.hits, _QUEUE)
        wiring.connect(m, points.o, sorter.i)
        m.d.comb += [
            self.hits.ready.eq(points.room),
            points.reserve.eq(moves(self.hits)),
            points.i.valid.eq(delayed(m, "turned", moves(self.hits), r.cycle, reset=True)),
            points.i.payload.eq(Cat(*point, rest[-2:])),
        ]

    def _try(self, m: Module, window: list[data.View], sweep: ConnectionSweep, flagged: Value) -> Value:
        """The lanes and the output. The result is high as an event's last beat enters the queue."""
        plan, size, steps = self.plan, self.plan.sorter, sweep.steps
        step = steps.payload.shape()(delayed(m, "step", steps.payload.as_value(), WINDOW_DELAY))
        turn = step.position[: size.bank_bits]
        single = size.stored(delayed(m, "single", chosen([point.as_value() for point in window], turn), 1))
        held = [Signal(size.stored, name=f"held{lane}", reset_less=True) for lane in range(plan.lanes)]
        present = Signal(plan.lanes, reset_less=True)
        with m.If(delayed(m, "loading", steps.valid & steps.p.load, WINDOW_DELAY)):
            m.d.sync += [kept.eq(point) for kept, point in zip(held, window, strict=True)]
            m.d.sync += present.eq(Cat((lane - turn)[: size.bank_bits] < step.count for lane in range(plan.lanes)))
        late = step.shape()(delayed(m, "late_step", step.as_value(), 1))
        passed, cycles = _lanes(Pipeline(m, BUDGET), single, held, late)

        trying = delayed(m, "trying", steps.valid & ~steps.p.load, WINDOW_DELAY + 1 + cycles, reset=True)
        last, tried = delayed(m, "last", late.last, cycles), delayed(m, "tried", present, cycles)
        kept, failed = tried & Cat(passed), Mux(trying, tried & ~Cat(passed), 0)
        failures = registered_sum(m, "failures", list(delayed(m, "failed", failed, 1)), BIT)
        wait = 1 + failures.cycle
        live = delayed(m, "live", trying, wait, reset=True)
        closing, used = live & delayed(m, "closing", last, wait), delayed(m, "used", kept, wait)
        cut = Signal(plan.pairs)
        with m.If(live):
            m.d.sync += cut.eq(Mux(closing, 0, cut + failures.value))

        m.submodules.found = found = Fifo(_found_layout(plan), _QUEUE)
        m.submodules.level = level = Level(_QUEUE)
        beat, in_flight = found.i.payload, WINDOW_DELAY + 1 + cycles + wait + 3
        m.d.sync += sweep.room.eq(level.count < _QUEUE - in_flight)
        m.d.comb += [
            found.i.valid.eq(closing | (live & used.any())),
            level.up.eq(found.i.valid),
            level.down.eq(moves(found.o)),
            beat.source.eq(delayed(m, "source", single.index, cycles + wait)),
            beat.target.eq(delayed(m, "targets", Cat(point.index for point in held), cycles + wait)),
            *(
                beat[key].eq(value)
                for key, value in {"used": used, "cut": cut, "status": flagged, "last": closing}.items()
            ),
        ]
        self._offer(m, found.o)
        return closing

    def _offer(self, m: Module, found: stream.Interface) -> None:
        """Fields that mean nothing are zero."""
        beat, out = found.payload, self.edges.payload
        m.d.comb += [self.edges.valid.eq(found.valid), found.ready.eq(self.edges.ready)]
        m.d.comb += [
            out.cut.eq(Mux(beat.last, beat.cut, 0)),
            *(out[key].eq(beat[key]) for key in ("used", "status", "last")),
        ]
        for lane in range(self.plan.lanes):
            m.d.comb += out.source[lane].eq(Mux(beat.used[lane], beat.source, 0))
            m.d.comb += out.target[lane].eq(Mux(beat.used[lane], beat.target[lane], 0))


def _polar(p: Pipeline, hit: data.View | None) -> tuple[Term, Term]:
    return to_polar(p, *(Term(None if hit is None else hit[axis], POSITION[axis], name=axis) for axis in "xy"))


def _lanes(
    p: Pipeline, single: data.View | None, held: list[data.View | None], step: data.View | None
) -> tuple[list[Value], int]:
    """Whether `single` passes the cuts with each of `held`, from registers, and how many cycles later."""

    def terms(label: str, stored: data.View | None) -> dict[str, Term]:
        return {
            name: Term(None if stored is None else stored.point[place], values, name=f"{label}_{name}", loose=True)
            for place, (name, values) in enumerate(HIT.items())
        }

    one, cuts = terms("single", single), cut_terms(step)
    passed = [
        p.held(passes(p, f"lane{lane}", one, terms(f"held{lane}", other), cuts)) for lane, other in enumerate(held)
    ]
    return [term.value for term in passed], passed[0].cycle


def module_map_resources(plan: ModuleMapPlan) -> Resources:
    """An estimate, with factors for the control that were fitted to Yosys's counts."""
    p, size = Pipeline(None, BUDGET), plan.sorter
    entry, (_, cycles) = _polar(p, None)[0].cycle, _lanes(p, None, [None] * plan.lanes, None)
    stored, count, address = size.stored.size - size.width, size.count.width, plan.words.bit_length()
    table = deep_ram(plan.word.size, plan.words) + ram(plan.listed.size, plan.modules, block=True)
    queues = fifo(size.hits.size, _QUEUE) + fifo(_found_layout(plan).size, _QUEUE) + fifo(job_layout(plan).size, JOBS)
    queues += fifo(plan.table.size, IN_FLIGHT) + fifo(plan.table.size, QUERIES_IN_FLIGHT)
    lane = Resources(lut=2 * count, ff=stored) + delay_line(count, cycles + 2)
    control = Resources(lut=15 * count + 10 * address, ff=15 * count + 10 * address + stored) + mux(stored, plan.lanes)
    return (
        p.resources
        + sorter_resources(size)
        + table
        + queues
        + lane * plan.lanes
        + delay_line(2 * size.width, entry)
        + control
    )
