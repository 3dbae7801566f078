"""The shell: a kernel, a master for each of its buffers, and the sequence of a run."""

from collections import defaultdict

from amaranth import Array, Cat, Const, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.shell.control import Control
from trigforge.hdl_gen.shell.instance import Placed
from trigforge.hdl_gen.shell.masters import Countdown, Reader, Writer, read_channels, write_channels
from trigforge.hdl_gen.shell.movers import TALLY_BITS, Collector, Configurer, Feeder
from trigforge.hdl_gen.shell.plan import BURST_WORDS, FATAL, RESULT, SETTINGS, Buffer, ShellPlan, Status
from trigforge.hdl_gen.top import Rtl


class Shell(wiring.Component):
    """Runs `kernel` on buffers in memory, once for each ap_start.

    A run writes the settings, streams every source in and every sink out at up to a beat a cycle, and ends when each
    sink has given as many events as the first source had. It then writes the result, and resets the kernel, so that
    nothing in one run can harm the next. Beyond the kernel's own cycles, that takes three latencies of the memory and
    under 100 cycles. Beats past an output's capacity are drained and counted. `Status` lists what can go wrong.

    A kernel that cannot stall starts only when its whole record is on chip, and has room on chip for all its results.
    """

    def __init__(self, kernel: Rtl) -> None:
        self.kernel, self.plan = kernel, ShellPlan(kernel.channels)
        masters = {
            port: Out(wiring.Signature(write_channels(stride) | read_channels(stride)))
            for port, stride in self.plan.masters.items()
        }
        super().__init__({"bus": In(AxiLite()), "interrupt": Out(1), **masters})

    def elaborate(self, platform: None) -> Module:
        return _Builder(self).build()


class _Builder:
    def __init__(self, shell: Shell) -> None:
        self.m, self.shell, self.plan = Module(), shell, shell.plan
        self.m.submodules.control = self.control = Control(shell.plan)
        self.m.submodules.kernel = self.kernel = Placed(shell.kernel)
        self.clear = Signal(init=1)
        self.launch = Signal()
        self.go = Signal()
        self.stop = Signal()
        #: What must all hold for the kernel to start, for its work to be complete, and for the bus to be quiet.
        self.prepared: list[Value] = []
        self.complete: list[Value] = []
        self.quiet: list[Value] = []
        #: What raises each flag, before a run and during it.
        self.refusals: dict[Status, list[Value]] = defaultdict(list)
        self.faults: dict[Status, list[Value]] = defaultdict(list)
        self.result: dict[str, Value] = {"status": self.control.status}

    def build(self) -> Module:
        m = self.m
        wiring.connect(m, wiring.flipped(self.shell.bus), self.control.bus)
        m.d.comb += [self.shell.interrupt.eq(self.control.interrupt), self.kernel.resetn.eq(~self.clear)]
        if self.plan.has_settings:
            self._settings()
        feeders = self._sources()
        self._sinks(feeders[0].events)
        self._sequence(Cat(feeder.mid_event for feeder in feeders).any())
        return m

    def _add[Part: wiring.Component](self, name: str, part: Part) -> Part:
        self.m.submodules[name] = ResetInserter(self.clear)(part)
        return part

    def _misaligned(self, buffer: Buffer) -> Value:
        return self.control.arguments[buffer.name][: buffer.stride.bit_length() - 1].any()

    def _master[Part: wiring.Component](self, buffer: Buffer, master: Part) -> Part:
        m, port = self.m, getattr(self.shell, buffer.port)
        self._add(f"{'write' if buffer.written else 'read'}_{buffer.name}", master)
        for name in (write_channels if buffer.written else read_channels)(buffer.stride):
            wiring.connect(m, getattr(master, name), wiring.flipped(getattr(port, name)))
        m.d.comb += [master.launch.eq(self.launch), master.base.eq(self.control.arguments[buffer.name])]
        self.quiet.append(master.idle)
        self.refusals[Status.MISALIGNED].append(self._misaligned(buffer))
        self.faults[Status.WRITE_ERROR if buffer.written else Status.READ_ERROR].append(master.failed)
        return master

    def _reading(self, buffer: Buffer, count: str, reader: Reader) -> Reader:
        self.m.d.comb += [reader.count.eq(self.control.arguments[count]), reader.stop.eq(self.stop)]
        return self._master(buffer, reader)

    def _settings(self) -> None:
        reader = self._reading(SETTINGS, "settings_count", Reader(SETTINGS.stride, 2 * BURST_WORDS))
        configurer = self._add("configurer", Configurer())
        wiring.connect(self.m, reader.o, configurer.i)
        for name in ("aw", "w", "b"):
            wiring.connect(self.m, getattr(configurer, name), self.kernel[f"axi_{name}"])
        self.prepared += [reader.drained, configurer.idle]
        self.faults[Status.BAD_SETTING].append(configurer.failed)

    def _sources(self) -> list[Feeder]:
        m, record, feeders = self.m, self.plan.record_beats, []
        for source in self.plan.sources:
            feeders.append(feeder := self._add(f"feed_{source.name}", Feeder(source, record)))
            wiring.connect(m, feeder.o, self.kernel[source.name])
            m.d.comb += feeder.go.eq(self.go)
            self.complete.append(~feeder.holding)
            for buffer, words in zip(source.buffers, feeder.words, strict=True):
                reader = self._reading(buffer, source.size, Reader(buffer.stride))
                wiring.connect(m, reader.o, words)
                (self.prepared if record else self.complete).append(reader.drained)
            if record:
                self.refusals[Status.RECORD_TOO_LONG].append(self.control.arguments[source.size] > record)
        return feeders

    def _sinks(self, events: Value) -> None:
        m = self.m
        for sink in self.plan.sinks:
            collector = self._add(f"collect_{sink.name}", Collector(sink, self.plan.record_beats))
            wiring.connect(m, self.kernel[sink.name], collector.i)
            m.d.comb += [
                collector.launch.eq(self.launch),
                collector.capacity.eq(self.control.arguments[sink.size]),
                collector.stop.eq(self.stop),
            ]
            for buffer, words in zip(sink.buffers, collector.words, strict=True):
                writer = self._master(buffer, Writer(buffer.stride))
                wiring.connect(m, words, writer.i)
                m.d.comb += writer.flush.eq(self.stop)
            self.complete.append(collector.events >= events)
            self.faults[Status.OUTPUT_FULL].append(collector.full)
            self.result |= {f"{sink.name}_written": collector.written, f"{sink.name}_needed": collector.needed}

    def _timeout(self, running: Value) -> None:
        m, limit = self.m, self.control.arguments.timeout
        patience = self._add("patience", Countdown())
        limited = Signal()
        m.d.comb += [patience.load.eq(self.launch), patience.value.eq(limit), patience.step.eq(running & patience.any)]
        with m.If(self.launch):
            m.d.sync += limited.eq(limit.any())
        self.faults[Status.TIMEOUT].append(running & limited & ~patience.any)

    def _sequence(self, mid_event: Value) -> None:
        m, status = self.m, self.control.status
        reporter = self._master(RESULT, Writer(RESULT.stride, len(self.plan.result)))
        self.result["cycles"] = cycles = Signal(TALLY_BITS, name="cycles")
        word = Signal(range(len(self.plan.result)))
        reportable = Signal()
        running = Signal()
        closing = Signal()
        finished = Signal()
        settled = Signal()
        self._timeout(running)
        self.faults[Status.UNFINISHED].append(finished & mid_event)
        m.d.comb += reporter.i.payload.eq(Array(self.result[name] for name in self.plan.result)[word])
        m.d.sync += [
            self.clear.eq(self.control.finish),
            self.stop.eq(closing | (status & FATAL).any()),
            finished.eq(self.go & Cat(self.complete).all()),
            settled.eq(closing & self.stop & Cat(self.quiet).all()),
        ]
        with m.If(self.control.start):
            m.d.sync += status.eq(status | _flags(self.faults))
        with m.If(running | closing):
            m.d.sync += cycles.eq(cycles + 1)

        with m.FSM():
            with m.State("idle"):
                with m.If(self.control.start):
                    m.d.sync += [status.eq(_flags(self.refusals)), reportable.eq(~self._misaligned(RESULT))]
                    m.d.sync += [cycles.eq(0), word.eq(0)]
                    m.next = "launch"
            with m.State("launch"):
                # A refused run is launched too, and `stop` is high before it can ask for anything.
                m.d.comb += self.launch.eq(1)
                m.next = "prepare"
            with m.State("prepare"):
                m.d.comb += running.eq(1)
                with m.If(self.stop):
                    m.next = "close"
                with m.Elif(Cat(self.prepared).all()):
                    m.d.sync += self.go.eq(1)
                    m.next = "run"
            with m.State("run"):
                m.d.comb += running.eq(1)
                with m.If(finished | self.stop):
                    m.d.sync += self.go.eq(0)
                    m.next = "close"
            with m.State("close"):
                m.d.comb += closing.eq(1)
                with m.If(settled):
                    m.next = "report"
            with m.State("report"):
                m.d.comb += reporter.i.valid.eq(reportable)
                m.d.sync += self.stop.eq(1)
                with m.If(reporter.i.ready):
                    m.d.sync += word.eq(word + 1)
                    with m.If(word == len(self.plan.result) - 1):
                        m.next = "finish"
            with m.State("finish"):
                m.d.comb += [reporter.flush.eq(1), self.control.finish.eq(reporter.idle)]
                m.d.sync += self.stop.eq(1)
                with m.If(reporter.idle):
                    m.next = "idle"


def _flags(causes: dict[Status, list[Value]]) -> Value:
    return Cat(Cat(causes[flag]).any() if flag in causes else Const(0, 1) for flag in Status)
