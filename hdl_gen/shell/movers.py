"""What stands between the shell's masters and a kernel's ports. Each needs a reset between two runs."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import ADDRESS_BITS as SETTING_ADDRESS_BITS
from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.shell.instance import wire_layout
from trigforge.hdl_gen.shell.masters import COUNT_BITS, Countdown
from trigforge.hdl_gen.shell.plan import SETTINGS, WIDEST, Stream
from trigforge.hdl_gen.streams import Fifo, Fork, Join, Level, Register, moves

#: Of the counts in the result, which no run lasts long enough to wrap.
TALLY_BITS = 48


def _words(plan: Stream) -> dict[str, stream.Signature]:
    return {f"words{index}": stream.Signature(8 * buffer.stride) for index, buffer in enumerate(plan.buffers)}


def _port(plan: Stream) -> stream.Signature:
    return stream.Signature(wire_layout(plan.channel), always_ready=plan.channel.ready is None)


class Feeder(wiring.Component):
    """Joins a word of each of a source's buffers into a beat, and passes it on while `go` is high. Latency 1, II 1.

    With `record`, up to that many beats wait here, and are `holding` until `go` lets them out with no gap. `events`
    counts the events that have gone, and `mid_event` says that one has begun and not ended.
    """

    def __init__(self, plan: Stream, record: int | None) -> None:
        self.plan, self.record = plan, record
        words = {name: In(signature) for name, signature in _words(plan).items()}
        counts = {"holding": Out(1), "events": Out(COUNT_BITS), "mid_event": Out(1)}
        super().__init__({**words, "go": In(1), **counts, "o": Out(_port(plan))})
        self.words = [getattr(self, name) for name in words]

    def elaborate(self, platform: None) -> Module:
        m, layout = Module(), wire_layout(self.plan.channel)
        m.submodules.join = join = Join([words.payload.shape() for words in self.words])
        m.submodules.record = record = Fifo(layout, self.record or 0)
        m.submodules.output = output = Register(layout)
        for words, way in zip(self.words, join.i, strict=True):
            wiring.connect(m, wiring.flipped(words), way)
        wiring.connect(m, output.o, wiring.flipped(self.o))
        for (name, wire), start in zip(layout, self.plan.starts, strict=False):
            m.d.comb += record.i.payload[name].eq(join.o.payload.as_value()[8 * start :][: wire.width])
        m.d.comb += [
            record.i.valid.eq(join.o.valid),
            join.o.ready.eq(record.i.ready),
            output.i.valid.eq(record.o.valid & self.go),
            output.i.payload.eq(record.o.payload),
            record.o.ready.eq(output.i.ready & self.go),
            self.holding.eq(record.o.valid),
        ]
        ends = Const(1) if self.plan.channel.last_word is None else output.i.p.last
        with m.If(moves(output.i)):
            m.d.sync += self.mid_event.eq(~ends)
            with m.If(ends):
                m.d.sync += self.events.eq(self.events + 1)
        return m


class Collector(wiring.Component):
    """Splits a sink's beats into a word for each of its buffers, until `stop`. Latency 1, II 1.

    The first `capacity` beats after `launch` are `written`. Any more are only counted in `needed`, and make it `full`.
    With `record`, that many beats can wait here. The writers move together, so they must not wait for valid.
    """

    def __init__(self, plan: Stream, record: int | None) -> None:
        self.plan, self.record = plan, record
        words = {name: Out(signature) for name, signature in _words(plan).items()}
        control = {"launch": In(1), "capacity": In(COUNT_BITS), "stop": In(1), "full": Out(1)}
        counts = {"events": Out(COUNT_BITS), "written": Out(COUNT_BITS), "needed": Out(TALLY_BITS)}
        super().__init__({"i": In(_port(plan)), **control, **counts, **words})
        self.words = [getattr(self, name) for name in words]

    def elaborate(self, platform: None) -> Module:
        m, layout = Module(), wire_layout(self.plan.channel)
        m.submodules.waiting = waiting = Fifo(layout, self.record) if self.record else Register(layout)
        m.submodules.space = space = Countdown()
        m.d.comb += [waiting.i.valid.eq(self.i.valid), waiting.i.payload.eq(self.i.payload)]
        if not self.record:
            m.d.comb += self.i.ready.eq(waiting.i.ready)

        beat = Signal(8 * self.plan.starts[-1])
        for (name, wire), start in zip(layout, self.plan.starts, strict=False):
            m.d.comb += beat[8 * start :][: wire.width].eq(waiting.o.payload[name])
        m.d.comb += [
            waiting.o.ready.eq(Cat(words.ready for words in self.words).all() & ~self.stop),
            space.load.eq(self.launch),
            space.value.eq(self.capacity),
            space.step.eq(moves(waiting.o) & space.any),
        ]
        for index, words in enumerate(self.words):
            m.d.comb += [words.valid.eq(space.step), words.payload.eq(beat[8 * WIDEST * index :])]
        with m.If(space.step):
            m.d.sync += self.written.eq(self.written + 1)
        with m.If(moves(waiting.o)):
            m.d.sync += [self.needed.eq(self.needed + 1), self.full.eq(~space.any)]
            with m.If(1 if self.plan.channel.last_word is None else waiting.o.p.last):
                m.d.sync += self.events.eq(self.events + 1)
        return m


class Configurer(wiring.Component):
    """Writes each entry of `i`, an address and a value, to a kernel's registers, as fast as they answer.

    It is `idle` when all that it has taken are written. If an address has no register it has `failed`, and never is.
    """

    def __init__(self) -> None:
        bus = {name: AxiLite().members[name] for name in ("aw", "w", "b")}
        super().__init__({"i": In(stream.Signature(8 * SETTINGS.stride)), **bus, "idle": Out(1), "failed": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        layout = data.StructLayout({"address": 32, "value": 32})
        m.submodules.entry = entry = Register(layout)
        m.submodules.both = both = Fork(layout, 2)
        m.submodules.unanswered = unanswered = Level(3)
        wiring.connect(m, entry.o, both.i)
        (address, value), taken = both.o, layout(self.i.payload)
        # An address that the bus cannot carry would otherwise reach the register that its low bits name.
        outside = Signal()
        m.d.comb += [
            outside.eq(taken.address[SETTING_ADDRESS_BITS:].any() | taken.address[:2].any()),
            self.i.ready.eq(entry.i.ready & unanswered.room & ~self.failed),
            entry.i.valid.eq(moves(self.i) & ~outside),
            entry.i.payload.eq(taken),
            unanswered.up.eq(moves(self.i)),
            unanswered.down.eq(self.b.valid),
            self.aw.valid.eq(address.valid),
            self.aw.p.addr.eq(address.p.address),
            address.ready.eq(self.aw.ready),
            self.w.valid.eq(value.valid),
            self.w.p.data.eq(value.p.value),
            self.w.p.strb.eq(-1),
            value.ready.eq(self.w.ready),
            self.b.ready.eq(1),
            self.idle.eq(~unanswered.any & ~self.failed),
        ]
        with m.If(self.i.valid & outside | self.b.valid & self.b.p.resp[1]):
            m.d.sync += self.failed.eq(1)
        return m
