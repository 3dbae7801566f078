"""What the circuits of graph networks share: taking events in, and fetching the two nodes of each edge."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.nn.operations import Vector
from trigforge.hdl_gen.arithmetic import delayed, resized, wire
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.tracking.gather_plan import Numbering, Part, Store, bits_of, elements
from trigforge.hdl_gen.tracking.interaction_mlp import MlpPart


def named_elements(m: Module, name: str, value: Value, vector: Vector) -> list[Value]:
    """Amaranth makes a port of each element that has its own driver, and numbers any with no name across the design.

    With names, the lanes' copies of a part are the same text.
    """
    return [wire(m, f"{name}{index}", element) for index, element in enumerate(elements(value, vector))]


class PartCircuit(wiring.Component):
    """Each port holds its vector's elements end to end. The outputs follow the inputs by `part.latency` cycles."""

    def __init__(self, part: Part) -> None:
        self.part = part
        inputs = {name: In(bits_of(vector)) for name, vector in part.inputs.items()}
        super().__init__(inputs | {name: Out(bits_of(vector)) for name, vector in part.outputs.items()})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        given = {name: named_elements(m, name, getattr(self, name), each) for name, each in self.part.inputs.items()}
        p, results, _ = self.part.results(m, given)
        for name, vector in self.part.outputs.items():
            m.d.comb += getattr(self, name).eq(Cat(resized(p.value(t), vector.format.width) for t in results[name]))
        return m


def place(m: Module, name: str, part: Part, **inputs: Value | int) -> PartCircuit:
    """A submodule of `m` itself, so that Yosys maps equal parts only once."""
    m.submodules[name] = circuit = PartCircuit(part)
    m.d.comb += [getattr(circuit, port).eq(value) for port, value in inputs.items()]
    return circuit


def run_mlp(m: Module, name: str, part: MlpPart, valid: Value, *inputs: Sequence[Value]) -> list[Value]:
    """A copy of the MLP for each lane. Each of `inputs` has a value for each."""
    return [
        place(m, f"{name}{lane}", part, valid=valid, **{f"in{way}_": value for way, value in enumerate(values)}).y
        for lane, values in enumerate(zip(*inputs, strict=True))
    ]


def gather(
    m: Module, name: str, stores: Sequence[Store], nodes: Sequence[Value], write: Value, row: Value, words: Value
) -> list[PartCircuit]:
    """A copy of all the nodes for each of `nodes`, so that no two reads ever collide. All take the same writes."""
    return [
        place(m, f"{name}{lane}", store, address=node, write=write, write_row=row, write_data=words)
        for lane, (store, node) in enumerate(zip(stores, nodes, strict=True))
    ]


def split(beat: data.View) -> list[Value]:
    """The lanes of a field."""
    return [Value.cast(lane) for lane in beat]


def masked(values: Sequence[Value], used: Value) -> Value:
    return Cat(Mux(flag, value, 0) for value, flag in zip(values, used, strict=True))


def pace(m: Module, ii: int, step: Value) -> Value:
    """Low for `ii - 1` cycles after each `step`."""
    rested = Signal(init=1)
    if ii > 1:
        wait = Signal(range(ii))
        with m.If(step):
            m.d.sync += [wait.eq(ii - 2), rested.eq(0)]
        with m.Elif(wait == 0):
            m.d.sync += rested.eq(1)
        with m.Else():
            m.d.sync += wait.eq(wait - 1)
    return rested


class Intake(wiring.Component):
    """Takes one event from the cycle after `open`, while there is `room`. Latency 1.

    `beat` and its `row` hold until the next beat. With a `size`, every beat but the last counts as full, and `over`
    says, until the next `open`, that the event was past the capacity.
    """

    def __init__(self, layout: data.StructLayout, size: Numbering | None, *, first: bool = False) -> None:
        self.size, self.first = size, first
        super().__init__(
            {
                "i": In(stream.Signature(layout)),
                "open": In(1),
                "room": In(1, init=1),
                "valid": Out(1),
                "beat": Out(layout),
                "row": Out(size.row_bits if size else 1),
                "over": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        i, size = self.i, self.size
        taking = Signal(init=self.first)
        held = Signal.like(self.beat, name="held", reset_less=True)
        m.d.comb += [i.ready.eq(taking & self.room), self.beat.eq(held)]
        m.d.sync += [self.valid.eq(moves(i)), taking.eq(self.open | (taking & ~(moves(i) & i.p.last)))]
        with m.If(moves(i)):
            m.d.sync += held.eq(i.payload)
        if size is None:
            return m

        coming = Signal.like(self.row, name="coming")
        full = Signal()
        used = Mux(i.p.last, i.p.used, (1 << size.lanes) - 1)
        at_end = coming == size.rows - 1
        spills = used[size.capacity - (size.rows - 1) * size.lanes :].any()
        with m.If(moves(i)):
            m.d.sync += [held.used.eq(used), self.row.eq(coming), coming.eq(coming + 1), full.eq(full | at_end)]
            m.d.sync += self.over.eq(self.over | full | (at_end & spills))
        with m.If(self.open):
            m.d.sync += [coming.eq(0), full.eq(0), self.over.eq(0)]
        return m


def outside(m: Module, size: Numbering, nodes: Intake, edges: data.View) -> Value:
    """A cycle after `edges`, the lanes in use that name a node past the last. It holds from two cycles after that."""
    in_last_row = Signal(range(size.lanes + 1), reset_less=True)
    count = Signal(size.index_bits + 1, name="node_count", reset_less=True)
    m.d.sync += [in_last_row.eq(0), count.eq(size.first_of(nodes.row) + in_last_row)]
    for lane in range(size.lanes):
        with m.If(nodes.beat.used[lane]):
            m.d.sync += in_last_row.eq(lane + 1)
    pairs = zip(edges.source, edges.target, strict=True)
    return delayed(m, "outside", Cat((s >= count) | (r >= count) for s, r in pairs) & edges.used, 1)


class Sweep(wiring.Component):
    """From the cycle after `start`, the rows from 0 to `final`, one on each cycle with `room`."""

    def __init__(self, size: Numbering) -> None:
        rows = size.row_bits
        super().__init__(
            {
                "start": In(1),
                "final": In(rows),
                "room": In(1, init=1),
                "valid": Out(1),
                "row": Out(rows),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        running = Signal()
        m.d.comb += self.valid.eq(running & self.room)
        following = Signal.like(self.row, name="following", reset_less=True)
        with m.If(self.valid):
            m.d.sync += [running.eq(~self.last), self.last.eq(following == self.final)]
            m.d.sync += [self.row.eq(following), following.eq(following + 1)]
        with m.If(self.start):
            m.d.sync += [running.eq(1), self.row.eq(0), following.eq(1), self.last.eq(self.final == 0)]
        return m


class Marks:
    """What travels beside a beat's numbers: `valid`, which a reset clears, and any other fields."""

    def __init__(self, valid: Value, **fields: Value) -> None:
        self.valid, self.fields = valid, fields

    def __getattr__(self, name: str) -> Value:
        return self.fields[name]

    @property
    def ends(self) -> Value:
        """High for the last beat of a pass."""
        return self.valid & self.last

    def after(self, m: Module, name: str, cycles: int) -> Marks:
        fields = {key: delayed(m, f"{name}_{key}", value, cycles) for key, value in self.fields.items()}
        return Marks(delayed(m, f"{name}_valid", self.valid, cycles, reset=True), **fields)

    def beside(self, **fields: Value) -> Marks:
        return Marks(self.valid, **self.fields, **fields)

    def lanes(self, name: str, count: int) -> list[Value]:
        value = self.fields[name]
        width = len(value) // count
        return [value[lane * width : (lane + 1) * width] for lane in range(count)]
