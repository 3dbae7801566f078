"""The stages of images: the window generator with its line buffers, and the reduction that makes pooling of it."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import groupby, product
from operator import or_

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value

from trigforge.golden.formats import Ints
from trigforge.golden.nn.images import Axis
from trigforge.hdl_gen.arithmetic import add, delayed, resized, wire
from trigforge.hdl_gen.memories import FOLDED_LUT_WORDS, Ram, read_rom, shape_of
from trigforge.hdl_gen.nn.image_plan import ReduceFolding, WindowFolding
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.vectors import Count


def _listed(count: Count, values: Ints, bits: int) -> Value:
    """`values[count.index]`, for values that come in a few runs."""
    start, choices = 0, [Const(0, bits)]
    for value, run in groupby(values.tolist()):
        stop = start + len(list(run))
        choices += [Mux(count.within(start, stop), value % (1 << bits), 0)] if value else []
        start = stop
    return reduce(or_, choices)


class ImageWindow(Stage):
    """Reads each window, a beat a cycle, from line buffers that hold the latest `store` input beats.

    Each pixel of a beat has its own copy of them, so a stride, a dilation or a repeat is only a matter of addresses. A
    window can begin on the cycle after its last pixel is taken, and padding takes no input. When a window is done, the
    beats that no later one reads make room. While there is none the input waits.
    """

    folding: WindowFolding

    def __init__(self, folding: WindowFolding, depth: int, store: int) -> None:
        self.store = store
        super().__init__(folding, depth)

    def _nest(self, m: Module) -> None:
        """The counts of a frame's beats, from the fastest to the slowest."""
        folding, rows, columns = self.folding, self.folding.window.rows, self.folding.window.columns
        periods = {
            "beat": folding.each,
            "across": columns.kernel // folding.tile[1],
            "down": rows.kernel // folding.tile[0],
            "column_again": columns.repeat,
            "column": columns.length,
            "row_again": rows.repeat,
            "line": rows.length,
        }
        self.counts: dict[str, Count] = {}
        step: Value = self.finish
        for name, period in periods.items():
            self.counts[name] = count = Count(m, name, period, step)
            step = wire(m, f"{name}_done", step & count.last)

    def _follower(self, m: Module, name: str, bits: int, first: int, frame: int = 0, **strides: int) -> Signal:
        """`first`, plus each count times its stride, plus `frame` for each frame gone by."""
        jumps, travelled = [], 0
        for key, count in self.counts.items():
            if count.period > 1:
                jumps.append((count, strides.get(key, 0) - travelled))
                travelled += (count.period - 1) * strides.get(key, 0)
        jump: Value = Const((frame - travelled) % (1 << bits), bits)
        for count, amount in reversed(jumps):
            jump = Mux(count.last, jump, amount % (1 << bits))
        follower = Signal(bits, name=name, init=first % (1 << bits))
        with m.If(self.finish):
            m.d.sync += follower.eq(follower + jump)
        return follower

    def _inside(self, m: Module, axis: Axis, together: int, tap: str, window: str) -> list[Value]:
        """For each of the taps along an axis that are in one beat, whether it is a pixel."""
        if not axis.padded:
            return [Const(1)] * together
        bits = (axis.size + axis.span + int(np.abs(axis.starts).max())).bit_length() + 1
        strides = {tap: together * axis.dilation, window: axis.stride}
        place = self._follower(m, f"{window}_pixel", bits, -axis.before, **strides).as_signed()
        flags = []
        for offset in range(0, together * axis.dilation, axis.dilation):
            least = offset + int(axis.starts[0])
            most = offset + int(axis.starts[-1]) + (axis.kernel - together) * axis.dilation
            ends = [place >= -offset] * (least < 0) + [place < axis.size - offset] * (most >= axis.size)
            flags.append(delayed(m, f"{window}_inside{offset}_", Cat(ends).all(), 1) if ends else Const(1))
        return flags

    def _balance(self, m: Module, name: str, first: int, bits: int, by_window: Value, taking: Value) -> Value:
        """Whether a count is negative that rises with each beat that is taken, and by `by_window` after each window."""
        count = Signal(bits, name=name, init=first % (1 << bits))
        change = wire(m, f"{name}_change", by_window)
        done = self.counts["column_again"].step
        with m.If(done):
            m.d.sync += count.eq(add(count, change, taking, width=bits))
        with m.Elif(taking):
            m.d.sync += count.eq(count + 1)
        return count[-1]

    def _flow(self, m: Module, taking: Value) -> tuple[Value, Value]:
        """Whether this window's pixels are all there, and whether there is room for another beat."""
        folding, frame = self.folding, self.folding.beats_in(0)
        again, column, row_again, line = (self.counts[key] for key in ("column_again", "column", "row_again", "line"))
        bits = (2 * frame + self.store).bit_length() + 1

        def onward(along: Value, back: int, down: Value) -> Value:
            return Mux(again.last, Mux(column.last, Mux(row_again.last, down, back % (1 << bits)), along), 0)

        # Each change is from this window to the next, and counts down.
        by_row, by_column = folding.needed
        back = int(by_column[-1] - by_column[0])
        along = _listed(column, -np.diff(by_column, append=by_column[-1]), bits)
        down = _listed(line, back - np.diff(by_row, append=by_row[0] + frame), bits)
        lacking = self._balance(m, "spare", -int(by_row[0] + by_column[0]), bits, onward(along, back, down), taking)

        by_row, by_column, leaving = folding.passed
        along = _listed(column, -np.diff(by_column, append=by_column[-1]), bits)
        along = Mux(row_again.last & _listed(line, leaving, 1), along, 0)
        down = _listed(line, leaving * by_column[-1] - np.diff(by_row, append=frame), bits)
        return ~lacking, self._balance(m, "excess", -self.store, bits, onward(along, 0, down), taking)

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding, (x,), window = self.folding, self.i, self.folding.window
        (high, wide), rows, columns, each = folding.tile, window.rows, window.columns, folding.each
        self._nest(m)
        taking = wire(m, "taking", moves(x))
        there, room = self._flow(m, taking)
        m.d.comb += [x.ready.eq(room), self.finish.eq(there & self.room)]

        # Places count the input's beats and run on from frame to frame, round the RAMs.
        bits, line = max((self.store - 1).bit_length(), 1), columns.size * each
        written = Signal(bits)
        with m.If(taking):
            m.d.sync += written.eq(written + 1)
        place = self._follower(
            m,
            "place",
            bits,
            -rows.before * line - columns.before * each,
            folding.beats_in(0),
            beat=1,
            across=wide * columns.dilation * each,
            down=high * rows.dilation * line,
            column=columns.stride * each,
            line=rows.stride * line,
        )
        in_rows = self._inside(m, rows, high, "down", "line")
        in_columns = self._inside(m, columns, wide, "across", "column")
        firsts = [self.counts[key].within(0, 1) for key in ("column_again", "row_again") if window.spread]
        kept = delayed(m, "kept", Cat(firsts).all(), 1) if firsts else Const(1)

        values, fill = [], window.filling(folding.inputs[0].format)
        for down, across in product(range(high), range(wide)):
            m.submodules[f"lines{down}_{across}"] = lines = Ram(x.p.data.shape(), 1 << bits)
            offset = down * rows.dilation * line + across * columns.dilation * each
            m.d.comb += [
                lines.write_enable.eq(taking),
                lines.write_address.eq(written),
                lines.write_data.eq(x.p.data),
                lines.read_address.eq(place + offset % (1 << bits)),
            ]
            inside = wire(m, f"inside{down}_{across}", in_rows[down] & in_columns[across] & kept)
            values += [Mux(inside, value, fill) for value in lines.read_data]
        return self.moved(values, 1)


class Reducer(Stage):
    """Takes a beat on every cycle, and gives a position's results as its last tap comes in. II one cycle a beat."""

    folding: ReduceFolding

    def sums(self, m: Module, p: Pipeline) -> Sequence[Term]:
        folding, (x,) = self.folding, self.i
        taking = wire(m, "taking", moves(x))
        beat = Count(m, "beat", folding.cycles, taking)
        closing = beat.within(folding.cycles - folding.rows, folding.cycles)
        m.d.comb += [x.ready.eq(~closing | self.room), self.finish.eq(taking & closing)]
        shares = [folding.share(p, f"pe{pe}", list(x.p.data)[pe :: folding.pe]) for pe in range(folding.pe)]
        cycle = shares[0].cycle
        working, starting = (
            delayed(m, "working", taking, cycle),
            delayed(m, "first", beat.within(0, folding.rows), cycle),
        )

        @cache
        def gain(when: int) -> Value:
            position = Count(m, f"position{when}", folding.length, taking & beat.last)
            address, rows = delayed(m, f"position{when}_", position.index, when - 1), folding.reduction.gains
            return read_rom(m, f"gains{when}", address, [[each] for each in rows], FOLDED_LUT_WORDS)[0]

        results, width = [], folding.bare.width
        for pe, share in enumerate(map(p.value, shares)):
            # The lane's channels go round, so the oldest is the one whose next tap has come.
            turns = [Signal(shape_of(folding.bare), name=f"pe{pe}_turn", reset_less=True) for _ in range(folding.rows)]
            if folding.reduction.mode == "max":
                merged = Mux(starting | (share > turns[-1]), share, turns[-1])
            else:
                merged = add(Mux(starting, 0, resized(turns[-1], width)), share, width=width)
            with m.If(working):
                m.d.sync += [turn.eq(value) for turn, value in zip(turns, [merged, *turns], strict=False)]
            results.append(folding.gained(p, f"pe{pe}", Term(turns[0], folding.bare, cycle + 1, name=f"pe{pe}"), gain))
        return results
