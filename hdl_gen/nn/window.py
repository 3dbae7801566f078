"""The two stages of a window over a frame: one that gives its taps in turn, and one that gives them all at once."""

from itertools import pairwise

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value

from trigforge.golden.nn.operations import Window
from trigforge.hdl_gen.arithmetic import delayed, wire
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Level, moves, successor
from trigforge.hdl_gen.vectors import Count


def _before(a: Value, b: Value) -> Value:
    """Whether `a` is less than `b`, for counts that wrap and are never half their range apart."""
    return (a - b)[len(a) - 1]


class RingWindow(Stage):
    """Reads each window, tap after tap and a beat a cycle, from a ring of `store` input beats in one RAM.

    A beat can be read on the cycle after it is taken, and padding counts as the nearest beat of the frame. Beats are
    freed in order, one a cycle, once no window can come back to them. So the ring need hold only one window's span,
    and a flatten only a few beats. While it is full the input waits.
    """

    def __init__(self, folding: Folding, depth: int, store: int) -> None:
        assert isinstance(folding.layer.op, Window)
        self.window: Window = folding.layer.op
        self.store = store
        super().__init__(folding, depth)

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding, (x,), taps = self.folding, self.i, self.window.taps
        # Places count the input's beats, and run on from frame to frame. Their low bits are the RAM's address.
        each, frame = folding.rows // len(taps), folding.beats_in(0)
        stride, first = self.window.stride * each, taps[0] * each
        travel = (folding.length - 1) * stride
        final = travel + taps[-1] * each + each - 1
        bits = (abs(first) + abs(final) + stride + 2 * frame + 2 * self.store).bit_length() + 1
        inits = {"written": 0, "freed": 0, "begin": 0, "end": frame, "place": first, "next_window": first + stride}
        written, freed, begin, end, place, next_window = (
            Signal(bits, name=name, init=init % (1 << bits)) for name, init in inits.items()
        )
        m.submodules.level = level = Level(self.store)
        m.submodules.ring = ring = Ram(x.p.data.shape(), 1 << (self.store - 1).bit_length())

        beat = Count(m, "beat", each, self.finish)
        tap = Count(m, "tap", len(taps), self.finish & beat.last)
        window = Count(m, "window", folding.length, tap.step & tap.last)
        with m.If(self.finish):
            onward = Mux(window.last, frame + first - final, stride + first + travel - final)
            jump = Mux(beat.last, Mux(tap.last, onward, self._gap(m, tap, each)), 1)
            m.d.sync += place.eq(place + jump)
        with m.If(window.step):
            m.d.sync += next_window.eq(next_window + Mux(window.last, frame - travel, stride))
            with m.If(window.last):
                m.d.sync += [begin.eq(end), end.eq(end + frame)]

        there, padding = _before(place, written), Const(0)
        passed = _before(freed, place) & (window.last | _before(freed, next_window))
        if final >= frame:
            there, passed = there | ~_before(written, end), passed & _before(freed, end)
            padding |= ~_before(place, end)
        if first < 0:
            there, passed = there & _before(begin, written), passed | _before(freed, begin)
            padding |= _before(place, begin)
        m.d.comb += [
            x.ready.eq(level.room),
            self.finish.eq(there & self.room),
            level.up.eq(moves(x)),
            level.down.eq(passed & level.any),
            ring.write_enable.eq(level.up),
            ring.write_address.eq(written),
            ring.write_data.eq(x.p.data),
            ring.read_address.eq(place),
        ]
        for count, step in ((written, level.up), (freed, level.down)):
            with m.If(step):
                m.d.sync += count.eq(count + 1)
        blank = delayed(m, "padding", padding, 1)
        return self.moved([Mux(blank, 0, value) for value in ring.read_data], 1)

    def _gap(self, m: Module, tap: Count, each: int) -> Value:
        """From the last beat of this tap to the first of the next."""
        gaps = [(after - before - 1) * each + 1 for before, after in pairwise(self.window.taps)] or [1]
        if len(set(gaps)) == 1:
            return Const(gaps[0])
        gap = Signal(range(max(gaps) + 1), init=gaps[0])
        with m.If(tap.step):
            m.d.sync += gap.eq(Array([*gaps[1:], gaps[0], gaps[0]])[tap.index])
        return gap


class ShiftWindow(Stage):
    """Shifts a whole position a cycle along a line, and gives each window in one beat when its last tap is in.

    The padding after a frame is shifted in as well, while the input waits. The line is a register for each tap, and a
    RAM for each gap between two.
    """

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding, (x,), op = self.folding, self.i, self.folding.layer.op
        assert isinstance(op, Window)
        newest = max(op.taps[-1], 0)
        positions = folding.beats_in(0)
        shift = Signal()
        count = Count(m, "shifts", folding.frame_cycles, shift)
        phase = Count(m, "phase", op.stride, shift, restart=count.last)
        listening = count.within(0, positions)
        in_phase = phase.within(newest % op.stride, newest % op.stride + 1)
        due = wire(m, "due", count.within(newest, newest + (folding.length - 1) * op.stride + 1) & in_phase)
        m.d.comb += [
            x.ready.eq(listening & (~due | self.room)),
            shift.eq((~listening | x.valid) & (~due | self.room)),
            self.finish.eq(shift & due),
        ]
        values: list[Value] = []
        line, age = x.p.data.as_value(), -1
        for tap in reversed(op.taps):
            line, age = self._older(m, f"age{newest - tap}", line, newest - tap - age, shift), newest - tap
            inside = delayed(m, f"age{age}_inside", count.within(age, age + positions), 1)
            values[:0] = [Mux(inside, value, 0) for value in x.p.data.shape()(line)]
        return self.moved(values, 1)

    @staticmethod
    def _older(m: Module, name: str, value: Value, shifts: int, shift: Value) -> Value:
        """`value`, as it was that many shifts ago."""
        if shifts == 1:
            held = Signal(len(value), name=name, reset_less=True)
            with m.If(shift):
                m.d.sync += held.eq(value)
            return held
        m.submodules[name] = ram = Ram(len(value), shifts)
        oldest, free = Signal(range(shifts), name=f"{name}_oldest", init=1), Signal(range(shifts), name=f"{name}_free")
        with m.If(shift):
            m.d.sync += [oldest.eq(successor(oldest, shifts)), free.eq(oldest)]
        m.d.comb += [
            Cat(ram.write_enable, ram.read_enable).eq(shift.replicate(2)),
            ram.write_address.eq(free),
            ram.write_data.eq(value),
            ram.read_address.eq(oldest),
        ]
        return ram.read_data
