"""What every layer's circuit ends with: its step, and the outlet into which its pipeline runs free."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import Term, delayed
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.requantiser import requantise
from trigforge.hdl_gen.streams import Outlet, successor
from trigforge.hdl_gen.vectors import beat_layout


class Stage(wiring.Component):
    """A layer with the inputs `i0`, `i1`... and the output `o`, whose spare lanes are zero.

    A subclass raises `finish` on the last cycle of work on each output beat, only while there is `room`, and gives
    the sums `folding.sums_delay` cycles later. The beat is offered `folding.delay` cycles after `finish`.
    """

    def __init__(self, folding: Folding, depth: int) -> None:
        self.folding, self.depth = folding, depth
        inputs = {
            f"i{way}": In(stream.Signature(beat_layout(vector.format, folding.simd)))
            for way, vector in enumerate(folding.inputs)
        }
        super().__init__({**inputs, "o": Out(stream.Signature(beat_layout(folding.output, folding.pe)))})
        self.i = [getattr(self, name) for name in inputs]
        self.finish, self.room = Signal(name="finish"), Signal(name="room")
        #: The output beat that is being worked on.
        self.row = Signal(range(folding.rows), name="row")
        self._rows: list[Value] = [self.row]

    def sums(self, m: Module) -> Sequence[Term]:
        raise NotImplementedError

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

        results = requantise(
            m, folding.layer.step, self.sums(m), lambda cycle: self.row_after(m, folding.sums_delay + cycle)
        )
        last = delayed(m, "last", self.row == folding.rows - 1, travel)
        m.d.comb += [
            self.room.eq(outlet.room),
            outlet.reserve.eq(self.finish),
            outlet.i.valid.eq(delayed(m, "finished", self.finish, travel, reset=True)),
            outlet.i.p.last.eq(last),
        ]
        in_last_beat = folding.sums.size - (folding.rows - 1) * folding.pe
        lanes = [Signal(outlet.i.p.data.shape().elem_shape, name=f"pe{lane}_result") for lane in range(folding.pe)]
        m.d.comb += [
            signal.eq(result if lane < in_last_beat else Mux(last, 0, result))
            for lane, (signal, result) in enumerate(zip(lanes, results, strict=True))
        ]
        m.d.comb += outlet.i.p.data.eq(Cat(lanes))
        return m
