"""The stage of a layer that works element by element."""

from amaranth import Module
from amaranth.lib import wiring

from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.streams import Join, moves


class Combiner(Stage):
    """The sum or the product of one beat of every input on each cycle, and its step. II one cycle a beat."""

    def sums(self, m: Module, p: Pipeline) -> list[Term]:
        m.submodules.join = join = Join([port.payload.shape() for port in self.i])
        for port, way in zip(self.i, join.i, strict=True):
            wiring.connect(m, wiring.flipped(port), way)
        m.d.comb += [join.o.ready.eq(self.room), self.finish.eq(moves(join.o))]
        beats = [join.o.payload[f"i{way}"].data for way in range(len(self.i))]
        return [self.folding.combined(p, pe, [beat[pe] for beat in beats]) for pe in range(self.folding.pe)]
