"""AXI4 masters that read or write one buffer from its start, at a word a cycle."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.shell.plan import BURST_WORDS, OUTSTANDING
from trigforge.hdl_gen.streams import Fifo, Fork, Level, Outlet, Register, moves

ADDRESS_BITS, COUNT_BITS = 64, 32
#: The most words that a reader asks for ahead of their use, which hides a latency of 400 cycles.
DEPTH = OUTSTANDING * BURST_WORDS
INCREMENTING = 0b01
#: Bufferable and modifiable, so that an interconnect may pack narrow words into wide ones.
NORMAL_MEMORY = 0b0011


def _channel(**fields: int) -> stream.Signature:
    return stream.Signature(data.StructLayout(fields))


REQUEST = _channel(id=1, addr=ADDRESS_BITS, len=8, size=3, burst=2, cache=4, prot=3)


def read_channels(stride: int) -> dict[str, wiring.Member]:
    """As the master sees them, for words of `stride` bytes."""
    return {"ar": Out(REQUEST), "r": In(_channel(id=1, data=8 * stride, resp=2, last=1))}


def write_channels(stride: int) -> dict[str, wiring.Member]:
    return {
        "aw": Out(REQUEST),
        "w": Out(_channel(data=8 * stride, strb=stride, last=1)),
        "b": In(_channel(id=1, resp=2)),
    }


class Countdown(wiring.Component):
    """Takes `value` on `load`, and loses one on each `step`. Step only while the register `any` is high."""

    def __init__(self) -> None:
        super().__init__({"load": In(1), "value": In(COUNT_BITS), "step": In(1), "any": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        remaining = Signal(COUNT_BITS, reset_less=True)
        with m.If(self.load):
            m.d.sync += [remaining.eq(self.value), self.any.eq(self.value.any())]
        with m.Elif(self.step):
            m.d.sync += [remaining.eq(remaining - 1), self.any.eq(remaining[1:].any())]
        return m


class Bursts(wiring.Component):
    """Gathers consecutive words from the address `base` into requests. Latency 1, and a word a cycle.

    `word` adds one, and may be high while there is `room`. A burst is requested when it reaches a multiple of
    `BURST_WORDS`, or on `flush`, after which no word may follow. It is `idle` once every burst has been `answered`.
    """

    def __init__(self, stride: int) -> None:
        self.size = stride.bit_length() - 1
        inputs = dict.fromkeys(("launch", "word", "flush", "answered"), In(1))
        super().__init__({**inputs, "base": In(ADDRESS_BITS), "room": Out(1), "idle": Out(1), "o": Out(REQUEST)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        first = Signal(range(BURST_WORDS), reset_less=True)
        place = Signal.like(first)
        block = Signal(ADDRESS_BITS - self.size - len(first), reset_less=True)
        length = Signal.like(first)
        gathering = Signal()
        closing = Signal()
        m.submodules.unanswered = unanswered = Level(OUTSTANDING)
        m.submodules.queue = queue = Register(data.StructLayout({"word": len(first) + len(block), "len": len(first)}))
        m.d.comb += [
            self.room.eq(queue.i.ready & unanswered.room),
            self.idle.eq(~gathering & ~unanswered.any),
            closing.eq(Mux(self.word, place.all(), self.flush & gathering & self.room)),
            unanswered.up.eq(closing),
            unanswered.down.eq(self.answered),
            queue.i.valid.eq(closing),
            queue.i.p.word.eq(Cat(first, block)),
            queue.i.p.len.eq(Mux(self.flush, length, ~first)),
        ]
        with m.If(self.word):
            m.d.sync += [place.eq(place + 1), length.eq(place - first), gathering.eq(1)]
        with m.If(closing):
            m.d.sync += [first.eq(0), block.eq(block + 1), gathering.eq(0)]
        with m.If(self.launch):
            m.d.sync += [Cat(first, block).eq(self.base[self.size :]), place.eq(self.base[self.size :])]

        m.d.comb += [
            self.o.valid.eq(queue.o.valid),
            queue.o.ready.eq(self.o.ready),
            self.o.p.addr.eq(Cat(Const(0, self.size), queue.o.p.word)),
            self.o.p.len.eq(queue.o.p.len),
            self.o.p.size.eq(self.size),
            self.o.p.burst.eq(INCREMENTING),
            self.o.p.cache.eq(NORMAL_MEMORY),
        ]
        return m


class Reader(wiring.Component):
    """After `launch`, gives the `count` words at `base` on `o`, at II 1 if `depth` is well above the latency.

    It asks only for words that it has room for, so it never holds up the bus, and for no more once `stop` is high.
    After an error response it has `failed`, and gives neither that word nor any later one. It is `idle` when the bus
    owes it nothing, and `drained` when all the words have left. It needs a reset before the next launch.
    """

    def __init__(self, stride: int, depth: int = DEPTH) -> None:
        self.stride, self.depth = stride, depth
        control = {"launch": In(1), "base": In(ADDRESS_BITS), "count": In(COUNT_BITS), "stop": In(1)}
        flags = dict.fromkeys(("idle", "drained", "failed"), Out(1))
        super().__init__({**control, **flags, **read_channels(stride), "o": Out(stream.Signature(8 * stride))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.left = left = Countdown()
        m.submodules.bursts = bursts = Bursts(self.stride)
        m.submodules.words = words = Outlet(8 * self.stride, self.depth)
        wiring.connect(m, bursts.o, wiring.flipped(self.ar))
        wiring.connect(m, words.o, wiring.flipped(self.o))
        wanting = Signal()
        error = Signal()
        m.d.comb += [
            left.load.eq(self.launch),
            left.value.eq(self.count),
            left.step.eq(bursts.word),
            wanting.eq(left.any & ~self.stop),
            bursts.launch.eq(self.launch),
            bursts.base.eq(self.base),
            bursts.word.eq(wanting & bursts.room & words.room),
            bursts.flush.eq(~wanting),
            bursts.answered.eq(self.r.valid & self.r.p.last),
            words.reserve.eq(bursts.word),
            self.r.ready.eq(1),
            error.eq(self.failed | self.r.valid & self.r.p.resp[1]),
            words.i.valid.eq(self.r.valid & ~error),
            words.i.payload.eq(self.r.p.data),
            self.idle.eq(bursts.idle),
            self.drained.eq(~left.any & bursts.idle & ~words.o.valid & ~self.failed),
        ]
        m.d.sync += self.failed.eq(error)
        return m


class Writer(wiring.Component):
    """After `launch`, writes the words of `i` from `base` on, at II 1. `flush` ends them, and sends the last burst.

    A burst is requested only when all its words are here, so it never holds up the bus, and `depth` must be room for
    a burst or else for all the words. `i.ready` does not wait for `i.valid`. After an error response it has `failed`,
    and carries on. It is `idle` when every word is in memory.
    """

    def __init__(self, stride: int, depth: int = DEPTH) -> None:
        self.stride, self.depth = stride, depth
        control = {"launch": In(1), "base": In(ADDRESS_BITS), "flush": In(1), "idle": Out(1), "failed": Out(1)}
        super().__init__({**control, **write_channels(stride), "i": In(stream.Signature(8 * stride))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.bursts = bursts = Bursts(self.stride)
        m.submodules.words = words = Fifo(8 * self.stride, self.depth)
        # Words are counted into bursts a cycle late, so that `i.ready` is a register.
        m.submodules.uncounted = uncounted = Level(self.depth)
        # AXI forbids holding data back until its address is taken, so each channel has the request in its own time.
        m.submodules.requests = requests = Fork(self.aw.payload.shape(), 2)
        m.submodules.lengths = lengths = Register(range(BURST_WORDS))
        m.submodules.output = output = Register(self.w.payload.shape())
        wiring.connect(m, wiring.flipped(self.i), words.i)
        wiring.connect(m, bursts.o, requests.i)
        wiring.connect(m, requests.o[0], wiring.flipped(self.aw))
        wiring.connect(m, output.o, wiring.flipped(self.w))
        sent = Signal(range(BURST_WORDS))
        m.d.comb += [
            uncounted.up.eq(moves(self.i)),
            uncounted.down.eq(bursts.word),
            bursts.launch.eq(self.launch),
            bursts.base.eq(self.base),
            bursts.word.eq(uncounted.any & bursts.room),
            bursts.flush.eq(self.flush & ~uncounted.any),
            bursts.answered.eq(self.b.valid),
            lengths.i.valid.eq(requests.o[1].valid),
            lengths.i.payload.eq(requests.o[1].p.len),
            requests.o[1].ready.eq(lengths.i.ready),
            output.i.valid.eq(lengths.o.valid),
            output.i.p.data.eq(words.o.payload),
            output.i.p.strb.eq(-1),
            output.i.p.last.eq(sent == lengths.o.payload),
            words.o.ready.eq(moves(output.i)),
            lengths.o.ready.eq(output.i.ready & output.i.p.last),
            self.b.ready.eq(1),
            self.idle.eq(bursts.idle & ~uncounted.any),
        ]
        with m.If(moves(output.i)):
            m.d.sync += sent.eq(Mux(output.i.p.last, 0, sent + 1))
        with m.If(self.b.valid & self.b.p.resp[1]):
            m.d.sync += self.failed.eq(1)
        return m
