"""The layer that works element by element."""

from amaranth import Const, Module
from amaranth.lib import wiring

from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Sum
from trigforge.hdl_gen.arithmetic import Term, held, scaled, scaling_count, tree
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.streams import Join, moves


class Summation(Stage):
    """`step(sum of gain * input)`, on one beat of every input each cycle. Latency `delay`, II one cycle a beat."""

    def sums(self, m: Module) -> list[Term]:
        folding, linear = self.folding, self.folding.layer.linear
        assert isinstance(linear, Sum)
        m.submodules.join = join = Join([port.payload.shape() for port in self.i])
        for port, way in zip(self.i, join.i, strict=True):
            wiring.connect(m, wiring.flipped(port), way)
        m.d.comb += [join.o.ready.eq(self.room), self.finish.eq(moves(join.o))]

        gains = [Term(Const(gain), Format(gain, gain)) for gain in linear.gains]
        multiplies = [scaling_count(x.format, gain.format) for x, gain in zip(folding.inputs, gains, strict=True)]
        totals = []
        for pe in range(folding.pe):
            terms = []
            for way, (vector, gain) in enumerate(zip(folding.inputs, gains, strict=True)):
                x = held(m, f"pe{pe}_x{way}", Term(join.o.payload[f"i{way}"].data[pe], vector.format))
                if any(multiplies) and not multiplies[way]:
                    x = held(m, f"pe{pe}_x{way}_waiting", x)
                terms += scaled(m, f"pe{pe}_p{way}", x, gain)
            totals.append(Term(tree(m, f"pe{pe}_sum", terms, folding.partial).value, folding.sums.format))
        return totals
