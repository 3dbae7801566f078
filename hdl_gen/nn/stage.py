"""What every layer's circuit ends with: its step, and the outlet into which its pipeline runs free."""

from collections.abc import Sequence
from functools import partial

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.requantiser import Lane, requantise
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Outlet, successor
from trigforge.hdl_gen.vectors import beat_layout


class Stage(wiring.Component):
    """A layer with the inputs `i0`, `i1`... and the output `o`, whose spare lanes are zero.

    A subclass raises `finish` on the last cycle of work on each output beat, only while there is `room`, and gives
    the sums in a pipeline whose cycle 0 that is. The beat is offered `folding.delay` cycles after `finish`.
    """

    def __init__(self, folding: Folding, depth: int) -> None:
        self.folding, self.depth = folding, depth
        inputs = {
            f"i{way}": In(stream.Signature(beat_layout(vector.format, folding.lanes(way))))
            for way, vector in enumerate(folding.inputs)
        }
        super().__init__({**inputs, "o": Out(stream.Signature(beat_layout(folding.output, folding.pe)))})
        self.i = [getattr(self, name) for name in inputs]
        self.finish, self.room = Signal(name="finish"), Signal(name="room")
        #: The output beat that is being worked on.
        self.row = Signal(range(folding.rows), name="row")
        self._rows: list[Value] = [self.row]

    def sums(self, m: Module, p: Pipeline) -> Sequence[Term]:
        raise NotImplementedError

    def moved(self, values: Sequence[Value], cycle: int) -> list[Term]:
        """The sums of a stage that only moves values, which are there on `cycle`."""
        each = self.folding.sums.format
        return [Term(value, each, cycle, name=f"pe{pe}_moved", loose=True) for pe, value in enumerate(values)]

    def lane(self, m: Module, p: Pipeline, pe: int) -> Lane:
        return Lane(p, f"pe{pe}", pe, self.folding.pe, partial(self.row_after, m))

    def row_after(self, m: Module, cycles: int) -> Value:
        """`row`, that many cycles later."""
        while len(self._rows) <= cycles:
            self._rows.append(delayed(m, f"row_after{len(self._rows)}_", self._rows[-1], bool(len(self.row))))
        return self._rows[cycles]

    def elaborate(self, platform: None) -> Module:
        m = Module()
        folding, travel = self.folding, self.folding.delay - 1
        m.submodules.outlet = outlet = Outlet(self.o.payload.shape(), self.depth)
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        with m.If(self.finish):
            m.d.sync += self.row.eq(successor(self.row, folding.rows))

        p, last = Pipeline(m), delayed(m, "last", self.row == folding.rows - 1, travel)
        in_last_beat, results = folding.sums.size - (folding.rows - 1) * folding.pe, []
        for pe, sums in enumerate(self.sums(m, p)):
            result = p.value(p.at(requantise(self.lane(m, p, pe), folding.layer.step, sums), travel))
            results.append(result if pe < in_last_beat else Mux(last, 0, result)[: len(result)])
        m.d.comb += [
            self.room.eq(outlet.room),
            outlet.reserve.eq(self.finish),
            outlet.i.valid.eq(delayed(m, "finished", self.finish, travel, reset=True)),
            outlet.i.p.data.eq(Cat(results)),
            outlet.i.p.last.eq(last),
        ]
        return m
