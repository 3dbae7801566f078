"""Aggregates messages at their nodes. Each lane has accumulators of its own, which are combined as they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Vector
from trigforge.golden.tracking.interaction import MEAN_BITS, Aggregation
from trigforge.hdl_gen.arithmetic import Addend, add, delayed, resized, total, wire
from trigforge.hdl_gen.costs import LUT, adder_cost
from trigforge.hdl_gen.nn.unrolled import top_bit_turned
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.resources import Resources, delay_line
from trigforge.hdl_gen.tracking.gather import named_elements, place
from trigforge.hdl_gen.tracking.gather_plan import Numbering, Part, Store, Terms, bits_of, elements, field, words


def _larger(a: Value, b: Value) -> Value:
    return Mux(a > b, a, b)


@dataclass(frozen=True, eq=False)
class Tally:
    """What one lane keeps for a node: `totals`, and above them any count. All zeros means no message.

    For a mean or a maximum, signed messages are raised by half their range, which only turns their top bit.
    """

    how: Aggregation
    message: Vector
    nodes: Numbering
    #: The most messages that a lane sees in a pass.
    most: int
    budget: int

    @property
    def raised(self) -> bool:
        return self.how != "sum" and self.message.format.signed

    @property
    def totals(self) -> Vector:
        each = self.message.format if self.how == "sum" else words(1, self.message.format.width).format
        return Vector(self.message.size, each * Format(0, 1 if self.how == "max" else self.most))

    @property
    def count_bits(self) -> int:
        """A maximum only needs to know whether there was any message, and only if they can be negative."""
        return self.most.bit_length() if self.how == "mean" else int(self.raised)

    @property
    def width(self) -> int:
        return bits_of(self.totals) + self.count_bits

    @cached_property
    def store(self) -> Store:
        return Store(self.budget, self.width, self.nodes.rows, self.nodes.lanes, banked=True, whole_row=True)

    @property
    def settling(self) -> int:
        """The cycles that must lie between an `add` and a `take`."""
        return self.store.latency + 2

    def including(self, tally: Value, message: Value) -> Value:
        values = [top_bit_turned(value) if self.raised else value for value in elements(message, self.message)]
        pairs, count = zip(elements(tally, self.totals), values, strict=True), tally[bits_of(self.totals) :]
        if self.how == "max":
            return Cat(*(_larger(*pair) for pair in pairs), Const(1, 1)[: self.count_bits])
        return Cat(*(add(*pair, width=self.totals.format.width) for pair in pairs), (count + 1)[: self.count_bits])

    @property
    def resources(self) -> Resources:
        """Of one `Accumulators`."""
        latency, index = self.store.latency, self.nodes.index_bits
        forwarding = Resources(lut=self.width * (3 + latency // 2), ff=self.width * (latency + 2))
        addresses = Resources(lut=index // 2, ff=index + 3) * (latency + 3) + Resources(1, 1) * self.nodes.lanes
        return self.store.resources + forwarding + addresses + delay_line(bits_of(self.message), latency + 2)


class Accumulators(wiring.Component):
    """One lane's tally for every node. It can `add` a message to any node on every cycle, the same one included.

    `take` gives the whole `row` of `node`, `tally.store.latency + 1` cycles later, and clears it.
    """

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        inputs = {"add": 1, "take": 1, "node": tally.nodes.index_bits, "message": bits_of(tally.message)}
        super().__init__(
            {name: In(width) for name, width in inputs.items()} | {"row": Out(tally.width * tally.nodes.lanes)}
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        tally, lane_bits = self.tally, self.tally.nodes.lane_bits
        # Cycle 0 addresses the store, cycle `read` has its word, the next one adds, and the one after that writes.
        read = tally.store.latency
        node, adding = [delayed(m, "node0_", self.node, 1)], [delayed(m, "adding0_", self.add, 1, reset=True)]
        for cycle in range(1, read + 3):
            node.append(delayed(m, f"node{cycle}_", node[-1], 1))
            adding.append(delayed(m, f"adding{cycle}_", adding[-1], 1, reset=True))
        taking = delayed(m, "taking", self.take, read + 2, reset=True)
        write = Signal(tally.nodes.lanes)
        result = Signal(tally.width, reset_less=True)
        store = place(
            m, "store", tally.store, address=node[0], write=write, write_row=node[-1][lane_bits:], write_data=result
        )
        m.d.comb += self.row.eq(Cat(named_elements(m, "tally", store.row, tally.store.outputs["row"])))

        def follows(age: int, cycle: int) -> Value:
            """On `cycle`, whether the message that is `age` cycles ahead is for the same node."""
            return delayed(m, f"follows{age}_", adding[age] & (node[age] == node[0]), cycle)

        # A read misses the messages that are still on their way to the store, and the newest of those wins.
        results: list[Value] = [result]
        for age in range(3, read + 3):
            results.append(delayed(m, f"result{age}_", results[-1], 1))
        word = store.word
        for age in reversed(range(2, read + 3)):
            word = Mux(follows(age, read), results[age - 2], word)
        before = wire(m, "before", Mux(follows(1, read + 1), result, delayed(m, "fetched", word, 1)))
        message = delayed(m, "message", Cat(named_elements(m, "element", self.message, tally.message)), read + 2)
        m.d.sync += result.eq(Mux(taking, 0, tally.including(before, message)))
        lane = node[read + 1][:lane_bits]
        m.d.sync += write.eq(Cat(taking | (adding[read + 1] & (lane == k)) for k in range(len(write))))
        return m


@dataclass(frozen=True, eq=False)
class Reduction(Part):
    """From the `tallies` that the lanes have for one node to its `aggregate`."""

    tally: Tally
    aggregate: Vector

    @property
    def inputs(self) -> dict[str, Vector]:
        return {"tallies": words(self.tally.nodes.lanes, self.tally.width)}

    @property
    def outputs(self) -> dict[str, Vector]:
        return {"aggregate": self.aggregate}

    def build(self, p: Pipeline, given: Terms) -> Terms:
        tally, lanes, each = self.tally, given["tallies"], self.tally.totals.format

        def column(name: str, low: int, width: int, values: Format) -> Term:
            parts = [field(p, f"{name}_bits{lane}", word, low, width) for lane, word in enumerate(lanes)]
            terms = [p.op(f"{name}_lane{lane}", 0, values, lambda bits: bits, t) for lane, t in enumerate(parts)]
            if tally.how == "max":
                return _largest(p, name, terms)
            return total(p, name, map(Addend, terms), self.aggregate.format if tally.how == "sum" else None)

        totals = [column(f"total{k}", k * each.width, each.width, each) for k in range(tally.message.size)]
        if not tally.count_bits:
            return {"aggregate": totals}
        counts = Format(0, tally.most if tally.how == "mean" else 1)
        count = column("count", bits_of(tally.totals), tally.count_bits, counts)
        if tally.how == "mean":
            bits = tally.message.format.width + MEAN_BITS
            totals = [_mean(p, f"mean{k}", term, count, bits) for k, term in enumerate(totals)]
            count = p.op("any", 2 * LUT, BIT, Value.any, count)

        def lowered(value: Value, any_message: Value) -> Value:
            return Mux(any_message, top_bit_turned(value).as_signed() if tally.raised else value, 0)

        values = self.aggregate.format
        return {"aggregate": [p.op(f"aggregate{k}", LUT, values, lowered, t, count) for k, t in enumerate(totals)]}


def _largest(p: Pipeline, name: str, terms: Sequence[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    values, half = terms[0].format, len(terms) // 2
    pair = _largest(p, f"{name}a", terms[:half]), _largest(p, f"{name}b", terms[half:])
    if values == BIT:
        return p.op(name, LUT, BIT, or_, *pair)
    return p.op(name, adder_cost(values.width) + 2 * LUT, values, _larger, *pair, luts=2 * values.width)


def _mean(p: Pipeline, name: str, summed: Term, count: Term, bits: int) -> Term:
    """Long division to `bits` bits, of which the last says whether anything is left over."""
    width, whole = count.format.width, bits - MEAN_BITS
    # One word holds the remainder, the bits of the sum that are yet to come down, and the quotient so far.
    word = words(1, width + bits - 1).format
    state = p.op(f"{name}_start", 0, word, lambda value: value.shift_left(bits - 1 - whole), summed)
    for bit in range(bits - 1):
        less = p.op(
            f"{name}_less{bit}",
            adder_cost(width + 2),
            words(1, width + 2).format,
            lambda state, count: resized(state[bits - 2 :] - count, width + 2),
            state,
            count,
        )
        state = p.op(f"{name}_state{bit}", LUT, word, partial(_brought_down, low=bits - 2), state, less, luts=width)

    def with_rest(state: Value) -> Value:
        return Cat(state[bits - 1 :].any(), state[: bits - 1])

    return p.op(name, 2 * LUT, words(1, bits).format, with_rest, state, luts=3)


def _brought_down(state: Value, less: Value, *, low: int) -> Value:
    fits = ~less[-1]
    return Cat(fits, state[:low], Mux(fits, less[:-2], state[low:-1]))
