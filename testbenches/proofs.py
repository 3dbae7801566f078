"""Proofs that a stream part keeps the handshake, and loses, repeats and reorders nothing.

One monitor serves registers, FIFOs and width converters. It counts elements and not beats, so it shares no arithmetic
with the converter. It follows a single element, but any one, and the data are free: so if that element always comes
out in its place, all do.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.verilog import verilog_files
from trigforge.testbenches.model_checking import TO_GATES, reachable
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import YOSYS, find

#: What must never happen.
FAULTS = {
    "withdrawn": "an offered beat changes or goes before it is taken",
    "invented": "more comes out than went in",
    "misplaced": "an element comes out changed, or in the place of another",
    "misframed": "`last` is not on the last beat of a vector, or not only there",
    "overfull": "it holds more than it has room for",
    "withheld": "a whole beat has been inside for a cycle, and is not offered",
    "refused": "it has room, and is not ready",
}
#: What must be possible, or the proofs would be of a circuit that is hardly used.
WITNESSES = {
    "blocked": "an input beat has to wait",
    "delivered": "the element that is followed comes out, after the circuit has been blocked",
}
PATIENCE_SECONDS = 60


class _Side:
    """The elements of a stream's current beat. A payload that is no vector beat is one element."""

    def __init__(self, m: Module, name: str, port: stream.Interface, size: int | None) -> None:
        self.lanes = [Value.cast(port.payload)] if size is None else [lane.as_unsigned() for lane in port.p.data]
        left = Signal(range((size or 1) + 1), init=size or 1, name=f"{name}_left")
        self.last = left <= len(self.lanes)
        self.count = Mux(self.last, left, len(self.lanes))
        self.moved = Mux(moves(port), self.count, 0)
        with m.If(moves(port)):
            m.d.sync += left.eq(Mux(self.last, left.init, left - len(self.lanes)))


class _Monitor(wiring.Component):
    """Drives `circuit` in every way that the handshake allows. Its own inputs, and the reset, are free."""

    def __init__(self, circuit: wiring.Component, depth: int, size: int | None) -> None:
        self.circuit, self.depth, self.size = circuit, depth, size
        free = {"offer": 1, "beat": len(Value.cast(circuit.i.payload)), "accept": 1, "follow": 1}
        free["lane"] = 1 if size is None else len(circuit.i.p.data).bit_length()
        super().__init__({name: In(width) for name, width in free.items()} | dict.fromkeys(FAULTS | WITNESSES, Out(1)))

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.circuit = self.circuit
        i, o = self.circuit.i, self.circuit.o
        given, taken = _Side(m, "i", i, self.size), _Side(m, "o", o, self.size)

        i_waits, i_before = _waiting(m, "i", i)
        o_waits, o_before = _waiting(m, "o", o)
        m.d.comb += [
            i.valid.eq(i_waits | self.offer),
            i.payload.eq(Mux(i_waits, i_before, self.beat)),
            o.ready.eq(self.accept),
            self.withdrawn.eq(o_waits & ~(o.valid & (Value.cast(o.payload) == o_before))),
            self.blocked.eq(i_waits),
        ]
        if self.size is None:
            m.d.comb += self.misframed.eq(0)
        else:
            with m.If(i.valid):
                m.d.comb += i.p.last.eq(given.last)
            m.d.comb += self.misframed.eq(o.valid & (o.p.last != taken.last))

        room = self.depth * len(taken.lanes) + len(given.lanes) - 1
        held = Signal(range(room + len(given.lanes) + 1))
        m.d.sync += held.eq(held + given.moved - taken.moved)
        # Only a wire may offer what it has not yet taken.
        within_reach = held + (Const(0) if self.depth else Mux(i.valid, given.count, 0))
        m.d.comb += [
            self.invented.eq((o.valid & (within_reach < taken.count)) | (held + given.moved < taken.moved)),
            self.overfull.eq(held > room),
            self.withheld.eq((within_reach >= taken.count) & ~o.valid),
            self.refused.eq(((held < self.depth * taken.count) | ((held == 0) & o.ready)) & ~i.ready),
        ]
        self._follow(m, held, given, taken)
        return m

    def _follow(self, m: Module, held: Signal, given: _Side, taken: _Side) -> None:
        inside, was_blocked = Signal(), Signal()
        kept_ahead, kept_value = Signal.like(held, name="ahead"), Signal(len(given.lanes[0]), name="followed")
        following = inside | (self.follow & (self.lane < given.moved))
        ahead = Mux(inside, kept_ahead, held + self.lane)
        value = Mux(inside, kept_value, Array(given.lanes)[self.lane])
        leaves = following & (ahead < taken.moved)
        m.d.sync += [inside.eq(following & ~leaves), was_blocked.eq(was_blocked | self.blocked)]
        with m.If(following):
            m.d.sync += [kept_ahead.eq(ahead - taken.moved), kept_value.eq(value)]
        wrong = Cat((ahead == place) & (lane != value) for place, lane in enumerate(taken.lanes))
        m.d.comb += [self.misplaced.eq(leaves & wrong.any()), self.delivered.eq(leaves & was_blocked)]


def _waiting(m: Module, name: str, port: stream.Interface) -> tuple[Signal, Signal]:
    """Whether a beat was offered on the cycle before and not taken, and that beat."""
    waits, before = Signal(name=f"{name}_waits"), Signal(len(Value.cast(port.payload)), name=f"{name}_before")
    m.d.sync += [waits.eq(port.valid & ~port.ready), before.eq(port.payload)]
    return waits, before


@dataclass(frozen=True)
class Proof:
    #: Whether each of `FAULTS` and `WITNESSES` can happen, or None if that was not decided.
    possible: dict[str, bool | None]

    @property
    def faults(self) -> list[str]:
        """Those that can happen."""
        return [name for name in FAULTS if self.possible[name]]

    @property
    def holds(self) -> bool:
        """Whether no fault can ever happen, and every witness can."""
        return self.possible == dict.fromkeys(FAULTS, False) | dict.fromkeys(WITNESSES, True)


def prove(circuit: wiring.Component, *, depth: int, size: int | None = None) -> Proof:
    """Check the Verilog of a `circuit` from the stream `i` to the stream `o`, with room for `depth` output beats.

    With a `size`, the streams carry vectors of that many elements, as `vectors.beat_layout` describes.
    """
    monitor = _Monitor(circuit, depth, size)
    files = verilog_files(monitor, "monitor", [getattr(monitor, name) for name in monitor.signature.members])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in files.items():
            (folder / name).write_text(text)
        # Without -nosynthesis the RAM would not give its junk, and a plain `opt` would choose a value for each X.
        script = (
            "read_verilog -nosynthesis *.v; hierarchy -top monitor; proc -norom; flatten; memory_collect; "
            f"{TO_GATES}; write_aiger -zinit -symbols monitor.aig"
        )
        run(find(YOSYS), "-q", "-p", script, cwd=folder)
        return Proof(reachable(folder / "monitor.aig", PATIENCE_SECONDS))
