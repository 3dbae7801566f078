"""A model of memory with a fixed latency around a shell's Verilog, for runs that are too long for cocotb.

The shell goes through each buffer once and in order, so the model stores nothing. A buffer's words are a stream that
the bench plays or records, and the requests are another, which it checks.
"""

from amaranth import Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.ports import PREFIX
from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.shell.instance import Placed
from trigforge.hdl_gen.shell.plan import (
    CONTROL_PORT,
    INTERRUPT,
    OUTSTANDING,
    SHELL_CLOCK,
    SHELL_RESET,
    Buffer,
    ShellPlan,
)
from trigforge.hdl_gen.shell.top import generate_shell
from trigforge.hdl_gen.streams import Fifo, moves
from trigforge.hdl_gen.top import Rtl, Top
from trigforge.hdl_gen.verilog import verilog_files


class InMemory(wiring.Component):
    """The shell of `kernel`, whose masters each move up to a word a cycle.

    A read's first word is offered `latency` cycles after its request is taken, and a write is answered `latency`
    cycles after its last word. The stream `x_words` holds the words of the buffer `x`, and `x_bursts` its requests.
    """

    def __init__(self, kernel: Rtl, latency: int) -> None:
        if latency < 1:
            raise ValueError(f"A memory's latency must be 1 or more, not {latency}")
        self.shell, self.plan, self.latency = generate_shell(kernel), ShellPlan(kernel.channels), latency
        burst = stream.Signature(data.StructLayout({"address": 64, "length": 8}), always_ready=True)
        members = {"bus": In(AxiLite()), INTERRUPT: Out(stream.Signature(data.StructLayout({}), always_ready=True))}
        for buffer in self.plan.buffers:
            words = stream.Signature(data.StructLayout({"word": 8 * buffer.stride}))
            members[f"{buffer.name}_words"] = Out(words) if buffer.written else In(words)
            members[f"{buffer.name}_bursts"] = Out(burst)
        super().__init__(members)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.shell = shell = Placed(self.shell, SHELL_CLOCK, SHELL_RESET)
        now = Signal(48)
        m.d.sync += now.eq(now + 1)
        m.d.comb += [shell.resetn.eq(~ResetSignal()), getattr(self, INTERRUPT).valid.eq(shell[INTERRUPT].valid)]
        for key in ("aw", "w", "b", "ar", "r"):
            wiring.connect(m, wiring.flipped(getattr(self.bus, key)), shell[f"{CONTROL_PORT}_{key}"])
        for buffer in self.plan.buffers:
            self._serve(m, shell, buffer, now)
        return m

    def _serve(self, m: Module, shell: Placed, buffer: Buffer, now: Value) -> None:
        words, bursts = (getattr(self, f"{buffer.name}_{part}") for part in ("words", "bursts"))
        request = shell[f"{buffer.port}_{'aw' if buffer.written else 'ar'}"]
        pending = Fifo(data.StructLayout({"due": len(now), "len": 8}), OUTSTANDING)
        m.submodules[f"{buffer.name}_pending"] = pending
        due = pending.o.valid & (now >= pending.o.p.due)
        m.d.comb += [
            request.ready.eq(pending.i.ready),
            bursts.valid.eq(moves(request)),
            bursts.p.address.eq(request.p.addr),
            bursts.p.length.eq(request.p.len),
            pending.i.p.due.eq(now + self.latency),
            pending.i.p.len.eq(request.p.len),
        ]
        if buffer.written:
            w, b = shell[f"{buffer.port}_w"], shell[f"{buffer.port}_b"]
            m.d.comb += [words.valid.eq(w.valid), words.p.word.eq(w.p.data), w.ready.eq(words.ready)]
            m.d.comb += [pending.i.valid.eq(moves(w) & w.p.last), b.valid.eq(due), pending.o.ready.eq(moves(b))]
            return
        r = shell[f"{buffer.port}_r"]
        given = Signal(8, name=f"{buffer.name}_given")
        m.d.comb += [
            pending.i.valid.eq(request.valid),
            r.valid.eq(due & words.valid),
            r.p.data.eq(words.p.word),
            r.p.last.eq(given == pending.o.p.len),
            words.ready.eq(due & r.ready),
            pending.o.ready.eq(moves(r) & r.p.last),
        ]
        with m.If(moves(r)):
            m.d.sync += given.eq(Mux(r.p.last, 0, given + 1))


def in_memory(kernel: Rtl, latency: int) -> Rtl:
    """The Verilog of `InMemory`, around that of the shell as it is exported."""
    circuit, name = InMemory(kernel, latency), f"{PREFIX}memory"
    top = Top(circuit)
    return Rtl(circuit.shell.files | verilog_files(top, name, top.ports), tuple(top.channels), name)
