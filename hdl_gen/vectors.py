"""Streams of vectors, cut into beats of a few lanes and counted into frames: the width converter and the pacer."""

from itertools import pairwise
from math import gcd

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.streams import moves


def beat_layout(values: Format, lanes: int) -> data.StructLayout:
    """Element `k` of a vector is in lane `k % lanes` of beat `k // lanes`, and `last` marks its final beat."""
    return data.StructLayout({"data": data.ArrayLayout(shape_of(values), lanes), "last": 1})


def beats_for(size: int, lanes: int) -> int:
    return -(-size // lanes)


def words_completed(size: int, lanes_in: int, lanes_out: int) -> list[int]:
    """For each input beat of a converter, the number of output beats that it completes."""
    done = [beat * lanes_in // lanes_out for beat in range(beats_for(size, lanes_in))] + [beats_for(size, lanes_out)]
    return [after - before for before, after in pairwise(done)]


class Count:
    """An `index` that goes round from 0 to `period - 1`, by one on each cycle of `step`, or to 0 with `restart`."""

    def __init__(self, m: Module, name: str, period: int, step: Value, restart: Value | int = 0) -> None:
        self.m, self.name, self.period, self.step, self.restart = m, name, period, step, restart
        self.index = Signal(range(period), name=name)
        self.last = self.within(period - 1, period)
        with m.If(step):
            m.d.sync += self.index.eq(Mux(self.last | restart, 0, self.index + 1))

    def within(self, start: int, stop: int) -> Value:
        """Whether `index` is in that range. It is a register, which keeps the counter out of the paths to ready."""
        stop = min(stop, self.period)
        if not 0 < stop - start < self.period:
            return Const(stop > start)
        flag = Signal(name=f"{self.name}_{start}_to_{stop}", init=start == 0)
        following = (self.index == (start - 1) % self.period) | (flag & (self.index != stop - 1))
        with self.m.If(self.step):
            self.m.d.sync += flag.eq(Mux(self.restart, start == 0, following))
        return flag


def in_frames(m: Module, name: str, vectors: stream.Interface, frames: stream.Interface, length: int) -> None:
    """Offers the beats of `vectors` on `frames`, with `last` only after every `length` vectors. Ready is left open."""
    position = Count(m, f"{name}_position", length, moves(vectors) & vectors.p.last)
    m.d.comb += [
        frames.valid.eq(vectors.valid),
        frames.p.data.eq(vectors.p.data),
        frames.p.last.eq(vectors.p.last & position.last),
    ]


class Converter(wiring.Component):
    """Cuts vectors of `size` elements into beats of another width. Neither width need divide the other, or `size`.

    An output beat is offered on the cycle after the input beat that completes it. An input beat is taken as soon as
    all the output beats before it have gone or are going. Spare lanes in a vector's last beat hold junk.
    """

    def __init__(self, values: Format, size: int, lanes_in: int, lanes_out: int) -> None:
        self.width, self.lanes_in, self.lanes_out = values.width, lanes_in, lanes_out
        self.completed = words_completed(size, lanes_in, lanes_out)
        layouts = beat_layout(values, lanes_in), beat_layout(values, lanes_out)
        super().__init__({"i": In(stream.Signature(layouts[0])), "o": Out(stream.Signature(layouts[1]))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        # Lanes travel in groups of their widths' common divisor, which leaves fewer positions to choose from.
        group = gcd(self.lanes_in, self.lanes_out)
        bits, given, wanted = group * self.width, self.lanes_in // group, self.lanes_out // group
        slots = [Signal(bits, name=f"slot{index}", reset_less=True) for index in range(given + wanted - 1)]
        words = Signal(range(max(self.completed) + 1))
        ending = Signal()
        single = Signal()
        # The next input beat starts at slot `offset`. Rotated by `turn`, its groups line up with their slots.
        offset = Signal(range(wanted))
        turn = Signal(range(min(given, wanted)))

        m.d.comb += [
            self.o.p.data.eq(Cat(slots[:wanted])),
            self.o.p.last.eq(ending & single),
            self.i.ready.eq(~self.o.valid | (single & self.o.ready)),
        ]
        rotated = self.i.p.data.as_value()
        for stage, bit in enumerate(turn):
            turned = Signal(len(rotated), name=f"rotated{stage}")
            m.d.comb += turned.eq(Mux(bit, rotated.rotate_left(bits << stage), rotated))
            rotated = turned

        # A slot below `offset` keeps its group, or takes the one that waits behind the word that is leaving. The
        # slots from `offset` up are free while the input is ready, so they may load whether it is valid or not.
        for index, slot in enumerate(slots):
            behind = slots[index + wanted] if index + wanted < len(slots) else slot
            free = offset <= index if index < wanted - 1 else Const(1)
            with m.If(self.i.ready & free):
                m.d.sync += slot.eq(rotated.word_select(index % given, bits))
            with m.Elif(moves(self.o)):
                m.d.sync += slot.eq(behind)

        whole, rest = divmod(given, wanted)
        wraps = offset >= wanted - rest if rest else Const(0)
        following = Mux(wraps, offset - (wanted - rest), offset + rest)
        with m.If(moves(self.i)):
            with m.If(self.i.p.last):
                m.d.sync += [offset.eq(0), turn.eq(0)]
            with m.Else():
                m.d.sync += offset.eq(following)
                with m.If(wraps | (whole > 0)):
                    m.d.sync += turn.eq(following)
            for signal, of in ((words, int), (self.o.valid, bool), (single, lambda count: count == 1)):
                m.d.sync += signal.eq(Mux(self.i.p.last, of(self.completed[-1]), Mux(wraps, of(whole + 1), of(whole))))
            m.d.sync += ending.eq(self.i.p.last)
        with m.Elif(moves(self.o)):
            m.d.sync += [words.eq(words - 1), self.o.valid.eq(~single), single.eq(words == 2)]
        return m


class Pacer(wiring.Component):
    """Lets a frame of `length` vectors of `beats` beats `start` at most once in `ii` cycles, while `open`. Latency 0.

    Behind it every frame meets the same empty pipeline, so each has the same latency. It counts the beats and sets
    `last` itself, at the end of each vector.
    """

    def __init__(self, payload: data.StructLayout, beats: int, length: int, ii: int) -> None:
        self.beats, self.length, self.ii = beats, length, ii
        ports = {"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload))}
        super().__init__({**ports, "open": In(1, init=1), "start": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        # `wait` counts the cycles until the next frame is due, and stays at zero from then on.
        wait = Signal(range(self.ii))
        passing = Signal(init=1)
        total = self.beats * self.length
        in_frame = Count(m, "in_frame", total, moves(self.o))
        in_vector = Count(m, "in_vector", self.beats, moves(self.o)) if self.length > 1 else in_frame
        first = in_frame.within(0, 1)
        admitted = passing & (self.open | ~first)
        m.d.comb += [
            self.o.valid.eq(self.i.valid & admitted),
            self.i.ready.eq(self.o.ready & admitted),
            self.o.p.data.eq(self.i.p.data),
            self.o.p.last.eq(in_vector.last),
            self.start.eq(moves(self.o) & first),
        ]
        due_next = ~wait[1:].any()
        with m.If(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.If(moves(self.o)):
            m.d.sync += passing.eq(~in_frame.last | (due_next if total > 1 else self.ii == 1))
            with m.If(first):
                m.d.sync += wait.eq(self.ii - 1)
        with m.Elif(due_next):
            m.d.sync += passing.eq(1)
        return m
