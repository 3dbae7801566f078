"""The stages of the layers that have several inputs: sums, products and concatenations."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data, wiring

from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Join, moves
from trigforge.hdl_gen.vectors import Count


def _joined(m: Module, stage: Stage) -> list[data.View]:
    """The lanes of one beat of every input, which `stage` takes on the cycle on which it finishes an output beat."""
    m.submodules.join = join = Join([port.payload.shape() for port in stage.i])
    for port, way in zip(stage.i, join.i, strict=True):
        wiring.connect(m, wiring.flipped(port), way)
    m.d.comb += [join.o.ready.eq(stage.room), stage.finish.eq(moves(join.o))]
    return [join.o.payload[f"i{way}"].data for way in range(len(stage.i))]


class Combiner(Stage):
    """The sum or the product of one beat of every input on each cycle, and its step. II one cycle a beat."""

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        beats = _joined(m, self)
        return [self.folding.combined(p, pe, [beat[pe] for beat in beats]) for pe in range(self.folding.pe)]


class Concatenator(Stage):
    """The beats of one input after another at each position, or every input whole in one beat. II one cycle a beat."""

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        folding = self.folding
        if folding.at_once:
            return self.moved([value for beat in _joined(m, self) for value in beat], 0)
        count, start, offered = Count(m, "beat", folding.rows, self.finish), 0, []
        choices: list[list[Value]] = [[] for _ in range(folding.pe)]
        for way, port in enumerate(self.i):
            end = start + folding.beats_in(way) // folding.length
            turn, start = count.within(start, end), end
            m.d.comb += port.ready.eq(turn & self.room)
            offered.append(turn & port.valid)
            for lane, value in zip(choices, port.p.data, strict=False):
                lane.append(Mux(turn, value, 0))
        m.d.comb += self.finish.eq(Cat(offered).any() & self.room)
        return self.moved([reduce(or_, lane) for lane in choices], 0)
