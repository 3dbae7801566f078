"""From connections to pairs of hits: the sweep over both modules, and the cuts."""

from operator import mul

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.tracking.module_map import REACH, REACH_BITS, SLACK, SLOPE, SLOPE_BITS
from trigforge.golden.tracking.polar import PHI, R, Z
from trigforge.hdl_gen.costs import ADDER, LUT, MULTIPLIER
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.resources import multiplier
from trigforge.hdl_gen.streams import Fifo
from trigforge.hdl_gen.tracking.module_map_plan import CUTS, ModuleMapPlan

JOBS = 32
HIT = {"r": R, "phi": PHI, "z": Z}


def job_layout(plan: ModuleMapPlan) -> data.StructLayout:
    """The hits of a connection's two modules, neither of which is empty."""
    return data.StructLayout({"first": plan.sorter.span, "second": plan.sorter.span, **CUTS, "last": 1})


def step_layout(plan: ModuleMapPlan) -> data.StructLayout:
    """A `load` puts `count` hits from `position` on into the lanes. Any other step tries that one hit against them."""
    return data.StructLayout(
        {"position": plan.sorter.count, "load": 1, "count": range(plan.lanes + 1), **CUTS, "last": 1}
    )


class ConnectionSweep(wiring.Component):
    """Takes the table's `words` beside the `spans` of their modules, and gives one of `steps` a cycle while `room`.

    A connection's second module is loaded a window at a time, and each hit of its first then takes a step. A
    connection with an empty module takes none. A `last` word gives a load of no hits, and then a `last` step.
    """

    def __init__(self, plan: ModuleMapPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "words": In(stream.Signature(plan.table)),
                "spans": In(stream.Signature(plan.sorter.span)),
                "room": In(1),
                "steps": Out(stream.Signature(step_layout(plan), always_ready=True)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.jobs = jobs = Fifo(job_layout(plan), JOBS)
        word, span, given = self.words.payload, self.spans.payload, jobs.i.payload
        # A word is always there before its span.
        m.d.comb += [self.spans.ready.eq(jobs.i.ready), self.words.ready.eq(self.spans.valid & jobs.i.ready)]
        own = Signal.like(span, name="own", reset_less=True)
        with m.If(self.words.ready & word.head):
            m.d.sync += own.eq(span)
        m.d.comb += [
            jobs.i.valid.eq(self.spans.valid & (word.last | (~word.head & span.count.any()))),
            given.first.eq(Mux(word.last, Cat(Const(0, len(own.start)), 1), own)),
            given.second.eq(Mux(word.last, 0, span)),
            *(given[key].eq(word[key]) for key in (*CUTS, "last")),
        ]

        job, step = Signal.like(given, name="job", reset_less=True), self.steps.payload
        rest = Signal.like(span, name="rest", reset_less=True)
        active = Signal()
        # Whether this step loads, whether it tries the first module's last hit, and whether another window follows.
        loading, ending, again = (Signal(name=name, reset_less=True) for name in ("loading", "ending", "again"))
        longer = job.second.count > plan.lanes
        m.d.comb += jobs.o.ready.eq(~active | (self.room & ending & ~again))
        m.d.sync += [
            self.steps.valid.eq(active & self.room),
            step.position.eq(Mux(loading, job.second.start, rest.start)),
            step.load.eq(loading),
            step.count.eq(Mux(longer, plan.lanes, job.second.count)),
            step.last.eq(job.last & ~loading),
            *(step[key].eq(job[key]) for key in CUTS),
        ]
        with m.If(jobs.o.ready):
            m.d.sync += [job.eq(jobs.o.payload), active.eq(jobs.o.valid), loading.eq(1), ending.eq(0)]
        with m.Elif(self.room & loading):
            m.d.sync += [rest.eq(job.first), loading.eq(0), ending.eq(job.first.count == 1), again.eq(longer)]
            m.d.sync += [
                job.second.start.eq(job.second.start + plan.lanes),
                job.second.count.eq(job.second.count - plan.lanes),
            ]
        with m.Elif(self.room):
            m.d.sync += [rest.start.eq(rest.start + 1), rest.count.eq(rest.count - 1)]
            m.d.sync += [loading.eq(ending), ending.eq(rest.count == 2)]
        return m


def passes(p: Pipeline, name: str, one: dict[str, Term], other: dict[str, Term], cuts: dict[str, Term]) -> Term:
    """Whether two hits pass both `cuts`. It takes four DSPs and no division."""

    def product(label: str, a: Term, b: Term) -> Term:
        p.parts += multiplier(a.format.width, b.format.width)
        return p.op(f"{name}_{label}", MULTIPLIER, a.format * b.format, mul, a, b, luts=0)

    def difference(label: str, result: Format, a: Term, b: Term) -> Term:
        return p.held(p.op(f"{name}_{label}", ADDER, result, lambda a, b: a - b, a, b))

    rise = difference("rise", Format(-R.hi, R.hi), other["r"], one["r"])
    bend = difference("bend", Format.of_bits(PHI.width, signed=True), other["phi"], one["phi"])
    ends = product("near", one["z"], other["r"]), product("far", other["z"], one["r"])
    offset = difference("offset", Format(-2 * R.hi * Z.magnitude, 2 * R.hi * Z.magnitude), *ends)

    def widened(rise: Value) -> Value:
        return (rise ^ rise[-1].replicate(len(rise)))[:-1] + Mux(rise[-1], SLACK + 1, SLACK)

    def size(term: Term) -> Term:
        return p.op(f"{term.name}_size", ADDER + LUT, Format(0, term.format.magnitude), abs, term)

    def both(bend: Value, most_bend: Value, offset: Value, most_offset: Value) -> Value:
        # Yosys makes a deep tree of LUTs of a comparison, and a carry chain of a difference.
        return ~(most_bend[SLOPE_BITS:] - bend)[-1] & ~(most_offset.shift_left(REACH_BITS) - offset)[-1]

    span = p.op(f"{name}_span", LUT + ADDER, Format(0, R.hi + SLACK), widened, rise)
    most_bend, most_offset = product("most_bend", cuts["slope"], span), product("most_offset", cuts["reach"], span)
    return p.op(f"{name}_passes", ADDER + LUT, BIT, both, size(bend), most_bend, size(offset), most_offset, luts=50)


def cut_terms(step: data.View | None) -> dict[str, Term]:
    formats = dict(zip(CUTS, (SLOPE, REACH), strict=True))
    return {name: Term(None if step is None else step[name], values, name=name) for name, values in formats.items()}
