"""The region splitter: hits in, each hit's regions out."""

from dataclasses import dataclass
from functools import partial
from operator import mul

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.tracking.polar import PHI, TURN
from trigforge.golden.tracking.region_split import SLOPE_BITS, SWAY_SHIFT, RegionGrid
from trigforge.hdl_gen.arithmetic import Addend, add, delayed, products, total, wire
from trigforge.hdl_gen.costs import ADDER, LUT, MULTIPLIER, RAM_READ, path_budget
from trigforge.hdl_gen.memories import LUT_WORDS, read_rom, shape_of
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.resources import Resources, fifo, rom
from trigforge.hdl_gen.streams import Outlet, Register, moves
from trigforge.hdl_gen.tracking.dry_run import DryRun
from trigforge.hdl_gen.tracking.polar import POSITION, hit_layout, to_polar

_BUDGET = path_budget(300)
#: The cycles from a block in the queue to its first beat.
_EXPANDING = 3


@dataclass(frozen=True)
class RegionSplitPlan(DryRun):
    """An output beat holds up to `lanes` consecutive regions of one hit."""

    grid: RegionGrid
    capacity: int
    lanes: int

    @property
    def memberships(self) -> data.StructLayout:
        """An output beat. Only an event's `last` beat has a `status`."""
        regions = data.ArrayLayout(range(max(self.grid.regions, 2)), self.lanes)
        used = data.ArrayLayout(1, self.lanes)
        node = range(max(self.capacity, 2))
        return data.StructLayout({"region": regions, "node": node, "used": used, "status": 1, "last": 1})

    def dry_run(self) -> tuple[int, Resources]:
        block = _locate(p := Pipeline(None, _BUDGET), self.grid, self.lanes, None)
        latency, width = block["last"].cycle + _EXPANDING, sum(term.format.width for term in block.values())
        logic = 2 * self.memberships.size + 3 * width
        return latency, p.resources + fifo(width, latency + 1) + Resources(lut=logic, ff=logic)


def _looked_up(p: Pipeline, name: str, values: list[int], address: Term) -> Term:
    """A table is as deep as its address can count."""
    result, address = Format(min(values), max(values)), p.held(address)
    p.parts += rom(result.width, len(values), LUT_WORDS)
    word = None if p.m is None else read_rom(p.m, name, p.value(address), [[value] for value in values])[0]
    return Term(word, result, address.cycle + 1, RAM_READ, name, loose=True)


def _lines_passed(p: Pipeline, name: str, slopes: tuple[int, ...], r: Term, height: Term) -> Term:
    """How many of the rising `slopes` times r are at most `height`. A binary search finds a bit at each step."""
    bits = len(slopes).bit_length()
    found = p.op(name, 0, BIT, lambda _: Const(0, 1), r)

    def append(tried: int, found: Value, line: Value, height: Value) -> Value:
        # The last rows of a table may stand for no line.
        return Cat(~(height.shift_left(SLOPE_BITS) - line)[-1] & (found < tried), found)

    for step in range(bits):
        stride = 1 << bits - step
        tried = list(slopes[stride // 2 - 1 :: stride])
        rows = tried + tried[-1:] * ((1 << step) - len(tried))
        slope = _looked_up(p, f"{name}_slopes{step}", rows, found) if len(set(rows)) > 1 else rows[0]
        line = total(p, f"{name}_line{step}", products(p, f"{name}_product{step}", slope, r))
        result = Format(0, (2 << step) - 1)
        found = p.op(
            f"{name}{step}", 2 * ADDER + LUT, result, partial(append, len(tried)), found, line, height, luts=32
        )
    return found


def _locate(p: Pipeline, grid: RegionGrid, lanes: int, hit: data.View | None) -> dict[str, Term]:
    """The fields of a hit's block of regions, from registers and all on the same cycle."""
    formats = POSITION | {"used": BIT, "last": BIT}
    x, y, z, used, last = (
        p.at(Term(None if hit is None else hit[name], values, name=name), 1) for name, values in formats.items()
    )
    r, phi = to_polar(p, x, y)
    z = p.at(z, r.cycle)
    bottom, top = (
        _lines_passed(p, name, slopes, r, total(p, f"{name}_z", [Addend(z), Addend(shift)]))
        for name, slopes, shift in (("bottom", grid.ceilings, -grid.z_margin), ("top", grid.floors, grid.z_margin))
    )

    row = p.op("sway_row", 0, Format(0, len(grid.sways) - 1), lambda r: r[SWAY_SHIFT:], r)
    sway, sectors = _looked_up(p, "sways", list(grid.sways), row), Format(0, max(grid.sectors - 1, 1))
    # The range's start wraps round, and its end may lie in the next turn.
    start = p.op("sway_start", ADDER, PHI, lambda phi, sway: phi - sway, phi, sway)
    end = p.op("sway_end", ADDER, Format(0, 2 * TURN - 1), lambda start, sway: start + 2 * sway, p.held(start), sway)
    low, high = (
        p.op(name, MULTIPLIER, Format(0, most), lambda angle: angle * grid.sectors >> PHI.width, term, luts=0)
        for name, term, most in (("sector", start, sectors.hi), ("end_sector", end, 2 * grid.sectors - 1))
    )
    p.parts += Resources(dsp=2 * (grid.sectors.bit_count() > 1) + (grid.slices.bit_count() > 1))
    more = p.op("more_sectors", ADDER, high.format, lambda high, low: high - low, high, low)
    more = p.op("turns", ADDER + LUT, sectors, lambda more: Mux(more < grid.sectors, more, grid.sectors - 1), more)
    above = p.op("above", ADDER, top.format, lambda top, bottom: top - bottom, top, bottom)
    base = p.op("base", MULTIPLIER, Format(0, max(grid.regions - grid.slices, 1)), mul, low, grid.slices, luts=0)
    block = {"bottom": bottom, "above": above, "base": base, "turns": more, "used": used, "last": last}
    block["longer"] = p.op("longer", ADDER, BIT, lambda above: above >= lanes, above)
    block["final"] = p.op("final", 2 * LUT, BIT, lambda more: more == 0, more)
    cycle = max(p.held(term).cycle for term in block.values())
    return {name: p.at(term, cycle) for name, term in block.items()}


class RegionSplitter(wiring.Component):
    """Gives each hit's regions beside its number in order of arrival, by hit, then sector, then slice.

    With no stalls the first beat comes after `plan.latency` cycles, and one more on every cycle from then on. `hits`
    waits while earlier hits take several beats. An input beat that is not used gives nothing, or if it is an event's
    last, a beat with no lane in use. Hits past the capacity are treated alike, and set the last beat's `status`.
    """

    def __init__(self, plan: RegionSplitPlan) -> None:
        self.plan = plan
        super().__init__(
            {"hits": In(stream.Signature(hit_layout())), "memberships": Out(stream.Signature(plan.memberships))}
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        p = Pipeline(m, _BUDGET)
        block = _locate(p, self.plan.grid, self.plan.lanes, self.hits.payload)
        layout = data.StructLayout({name: shape_of(term.format) for name, term in block.items()})
        # It holds all the blocks in flight, and so never holds back hits that take a beat each.
        m.submodules.blocks = blocks = Outlet(layout, self.plan.latency + 1)
        m.d.comb += [
            self.hits.ready.eq(blocks.room),
            blocks.reserve.eq(moves(self.hits)),
            blocks.i.valid.eq(delayed(m, "located", moves(self.hits), block["last"].cycle, reset=True)),
            *(blocks.i.p[name].eq(term.value) for name, term in block.items()),
        ]
        self._expand(m, blocks.o)
        return m

    def _expand(self, m: Module, blocks: stream.Interface) -> None:
        plan, grid = self.plan, self.plan.grid
        m.submodules.output = output = Register(plan.memberships)
        wiring.connect(m, output.o, wiring.flipped(self.memberships))
        beat, given = output.i.payload, blocks.payload
        block = Signal.like(given, name="block", reset_less=True)
        # This beat's first slice, and how many more of this sector's lie above that.
        low, above = (Signal.like(given[key], name=key, reset_less=True) for key in ("bottom", "above"))
        node = Signal.like(beat.node, name="node")
        active = Signal()
        full = Signal()
        overflow = Signal()

        # Whether this sector takes another beat, and whether it is the last. Registers keep ready's path short.
        longer, final = (Signal(name=name, reset_less=True) for name in ("longer", "final"))

        counted = block.used & ~full
        finishing = ~counted | (~longer & final)
        m.d.comb += [
            blocks.ready.eq(~active | (output.i.ready & finishing)),
            output.i.valid.eq(active & (counted | block.last)),
            beat.node.eq(Mux(counted, node, 0)),
            beat.last.eq(block.last & finishing),
            beat.status.eq(block.last & (overflow | (block.used & full))),
        ]
        region = wire(m, "region", add(block.base, low, width=len(beat.region[0])))
        for lane in range(plan.lanes):
            used = counted & (above >= lane)
            m.d.comb += [beat.used[lane].eq(used), beat.region[lane].eq(Mux(used, (region & region) + lane, 0))]

        with m.If(blocks.ready):
            m.d.sync += [block.eq(given), low.eq(given.bottom), above.eq(given.above), active.eq(blocks.valid)]
            m.d.sync += [longer.eq(given.longer), final.eq(given.final)]
        with m.Elif(output.i.ready & longer):
            m.d.sync += [low.eq(low + plan.lanes), above.eq(above - plan.lanes), longer.eq(above >= 2 * plan.lanes)]
        with m.Elif(output.i.ready):
            base = Mux(block.base == grid.regions - grid.slices, 0, block.base + grid.slices)
            m.d.sync += [
                low.eq(block.bottom),
                above.eq(block.above),
                longer.eq(block.longer),
                final.eq(block.turns == 1),
            ]
            m.d.sync += [block.base.eq(base), block.turns.eq(block.turns - 1)]
        with m.If(active & blocks.ready):
            with m.If(block.last):
                m.d.sync += [node.eq(0), full.eq(0), overflow.eq(0)]
            with m.Elif(counted):
                m.d.sync += [node.eq(node + 1), full.eq(node == plan.capacity - 1)]
            with m.Elif(block.used):
                m.d.sync += overflow.eq(1)
