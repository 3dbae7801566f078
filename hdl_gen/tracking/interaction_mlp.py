"""One lane's copy of an MLP, as a pipeline of fixed latency: unrolled, or the planner's network for an II."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth import Cat, Module, Signal, Value

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.tracking.interaction_mlps import Mlp
from trigforge.hdl_gen.arithmetic import resized
from trigforge.hdl_gen.nn.estimates import plan_resources
from trigforge.hdl_gen.nn.foldings import MAX_MACS
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hdl_gen.nn.stream_datapath import StreamDatapath
from trigforge.hdl_gen.nn.trimming import trim
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.tracking.gather_plan import Part, Terms, bits_of, elements, words
from trigforge.hdl_gen.vectors import beats_for


def check_unrolled(mlps: Sequence[Mlp], lanes: int, ii: int) -> None:
    ops = (layer.op for mlp in mlps for layer in mlp.network.layers)
    macs = lanes * sum(int(op.row_counts.sum()) for op in ops if isinstance(op, Dense))
    if macs > MAX_MACS * ii:
        raise RefusedError(
            f"With lanes={lanes} and ii={ii} the MLPs need {macs // ii:,} MACs a cycle, and the limit is {MAX_MACS:,}. "
            "Set fewer lanes or a larger ii."
        )


class _Unrolled(StreamDatapath):
    """The datapath of a network with no memory of the past, on terms that each keep their own format."""

    def __init__(self, p: Pipeline, network: Network, x: list[Term]) -> None:
        self.p, self.network, self.values = p, network, {INPUT: x}
        for layer in network.layers:
            self.values[layer.name] = self._outputs(layer, [self.values[name] for name in layer.inputs])


@dataclass(frozen=True, eq=False)
class MlpPart(Part):
    """Takes `in0_`, `in1_`... to `y`. Inputs, which `valid` marks, come at least `ii` cycles apart."""

    mlp: Mlp
    ii: int = 1

    @property
    def inputs(self) -> dict[str, Vector]:
        return {"valid": words(1, 1)} | {f"in{way}_": vector for way, vector in enumerate(self.mlp.inputs)}

    @property
    def outputs(self) -> dict[str, Vector]:
        return {"y": self.mlp.output}

    @cached_property
    def _folded(self) -> Plan:
        return plan_network(self.mlp.network, self.ii, budget=self.budget)

    def build(self, p: Pipeline, given: Terms) -> Terms:
        (valid,), *parts = given.values()
        x, network = [term for part in parts for term in part], self.mlp.network
        if self.ii == 1:
            return {"y": _Unrolled(p, trim(network)[0], x).values[network.output]}
        result = network.vectors[network.output]
        p.parts += plan_resources(self._folded)
        p.parts += Resources(lut=bits_of(network.input), ff=bits_of(network.input) + bits_of(result))
        y = [None] * result.size if p.m is None else self._fold(p.m, valid.value, [term.value for term in x])
        return {"y": [Term(value, result.format, self._folded.schedule[-1] + 2) for value in y]}

    def _fold(self, m: Module, valid: Value, x: list[Value]) -> list[Value]:
        """Shift registers cut the input into beats and gather the output's. The network is never held up."""
        plan = self._folded
        taken, result = plan.network.input, plan.network.vectors[plan.network.output]
        m.submodules.network = network = NetworkCircuit(plan)
        beat_in, beat_out = network.x.p.data.as_value(), network.y.p.data.as_value()
        waiting = Signal(bits_of(taken), reset_less=True)
        left = Signal(beats_for(taken.size, plan.lanes(INPUT)))
        with m.If(valid):
            m.d.sync += [waiting.eq(Cat(resized(value, taken.format.width) for value in x)), left.eq(-1)]
        with m.Elif(moves(network.x)):
            m.d.sync += [waiting.eq(waiting[len(beat_in) :]), left.eq(left[1:])]
        m.d.comb += [network.x.valid.eq(left[0]), beat_in.eq(waiting), network.y.ready.eq(1)]
        collected = Signal(len(beat_out) * len(plan.schedule), reset_less=True)
        with m.If(network.y.valid):
            m.d.sync += collected.eq(Cat(collected[len(beat_out) :], beat_out))
        return elements(collected, result)
