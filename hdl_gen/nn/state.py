"""The stage of a recurrent cell's state."""

from amaranth import Module, Mux, Signal

from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Level, moves
from trigforge.hdl_gen.vectors import Count


class State(Stage):
    """Zeros for the first `lag` positions of a frame, and then its input, whose last `lag` positions are dropped.

    II one cycle a beat. The FIFOs on either side are the state's memory. No input calls for the zeros, so they begin on
    the cycle after `start`, the first beat of the network's own frame. It counts up to `store` frames that have
    started and that it has not finished, and another may start only while it is `open`.
    """

    def __init__(self, folding: Folding, depth: int, store: int) -> None:
        self.store = store
        super().__init__(folding, depth)
        self.start, self.open = Signal(name="start"), Signal(name="open")

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        (x,), beats, zeros = self.i, self.folding.beats_out, self.folding.zero_beats
        given, taken = Count(m, "given", beats, self.finish), Count(m, "taken", beats, moves(x))
        blank, dropping = given.within(0, zeros), taken.within(beats - zeros, beats)
        m.submodules.frames = frames = Level(self.store)
        m.d.comb += [
            frames.up.eq(self.start),
            frames.down.eq(self.finish & given.last),
            self.open.eq(frames.room),
            self.finish.eq(self.room & Mux(blank, frames.any, x.valid & ~dropping)),
            x.ready.eq(dropping | (self.room & ~blank)),
        ]
        return self.moved([Mux(blank, 0, value) for value in x.p.data], 0)
