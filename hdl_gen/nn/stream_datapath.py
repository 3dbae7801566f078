"""The datapath of a network on streams: every layer unrolled, and one sample of one channel entering on each cycle.

Channels take turns, so a channel's previous sample entered `channels` cycles earlier. What was worked out for it is
there that much sooner, which is why a window's older taps and a cell's old state add nothing to the latency.
"""

from collections.abc import Callable, Mapping, Sequence

from amaranth import Mux, Signal, Value

from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Peak, Previous, Product, Sum, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.costs import LUT, adder_cost
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.nn.elementwise import combine
from trigforge.hdl_gen.nn.loadable import WeightSet, WeightStore
from trigforge.hdl_gen.nn.requantiser import Lane, requantise
from trigforge.hdl_gen.nn.unrolled import constant_layer, loadable_sums
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term, ready

#: A cycle of the pipeline, and the path cost that lies behind a value on it.
Moment = tuple[int, int]


class StreamDatapath:
    """`begun(lag)` is high, on cycle 0, if the channel has had `lag` samples before this one.

    Each state is taken to be there at its moment in `states`. `returns` says when it really comes back.
    """

    def __init__(
        self,
        p: Pipeline,
        network: Network,
        channels: int,
        sets: Sequence[WeightSet],
        states: Mapping[str, Moment],
        x: Sequence[Value | None],
        begun: Callable[[int], Value | None],
    ) -> None:
        self.p, self.network, self.channels, self.states = p, network, channels, states
        self.sets, self.store = {each.name: each for each in sets}, WeightStore(sets)
        self._begun, self._flags = begun, dict[int, Term]()
        self.values = {INPUT: [p.at(Term(value, network.input.format, name=f"x{k}"), 1) for k, value in enumerate(x)]}
        for layer in network.layers:
            self.values[layer.name] = self._outputs(layer, [self.values[name] for name in layer.inputs])
        self.returns = {
            layer.name: self._close(layer.name, layer.op) for layer in network.layers if isinstance(layer.op, Previous)
        }

    def _past(self, name: str, term: Term, lag: int, start: int) -> Term:
        """`term` for the same channel's sample `lag` before this one, or zero if that lies before sample `start`."""
        if not (age := lag + start):
            return term
        if age not in self._flags:
            self._flags[age] = Term(self._begun(age), BIT, name=f"begun{age}")
        old, values = self.p.earlier(term, lag * self.channels), Format.covering(term.format.lo, term.format.hi, 0)
        return self.p.op(name, LUT, values, lambda value, begun: Mux(begun, value, 0), old, self._flags[age])

    def _outputs(self, layer: Layer, inputs: list[list[Term]]) -> list[Term]:
        p, name, step = self.p, layer.name, layer.step
        if isinstance(layer.op, Dense) and not layer.op.loadable:
            return constant_layer(p, name, layer.op, step, inputs[0], self.network.vectors[name].format)
        sums = enumerate(self._sums(layer, inputs))
        return [requantise(Lane(p, f"{name}_{k}", 0, 1), step and step.of([k]), term) for k, term in sums]

    def _sums(self, layer: Layer, inputs: list[list[Term]]) -> list[Term]:
        p, name, op, result = self.p, layer.name, layer.op, self.network.sums[layer.name].format
        match op:
            case Dense():
                assert op.loadable
                each, lookups = self.sets[op.loadable.name], self.store.lookups
                weights = [[lookups[each.name, row, k] for k in range(each.inputs)] for row in range(each.outputs)]
                biases = [lookups[each.name, row, None] for row in range(each.outputs)]
                return loadable_sums(p, name, weights, biases, inputs[0], result, pairs=each.pairs)
            case Window():
                return [
                    self._past(f"{name}_{k}_lag{-tap}", term, -tap, op.start)
                    for tap in op.taps
                    for k, term in enumerate(inputs[0])
                ]
            case Concat():
                return [term for terms in inputs for term in terms]
            case Previous():
                names = [f"{name}_{k}" for k in range(op.vector.size)]
                signals = [None if p.m is None else Signal(shape_of(result), name=label) for label in names]
                return [
                    Term(signal, result, *self.states[name], label)
                    for signal, label in zip(signals, names, strict=True)
                ]
            case Peak():

                def peak(before: Value, middle: Value, after: Value) -> Value:
                    return Mux((middle > before) & (middle >= after), middle, 0)

                return [p.op(name, adder_cost(result.width) + 2 * LUT, result, peak, *inputs[0])]
        assert isinstance(op, Sum | Product)
        return [combine(p, f"{name}_{k}", op, terms, result) for k, terms in enumerate(zip(*inputs, strict=True))]

    def _close(self, name: str, state: Previous) -> Moment:
        back = [
            self._past(f"{name}_{k}_back", term, state.lag, state.start) for k, term in enumerate(self.values[state.of])
        ]
        if self.p.m is not None:
            for waiting, term in zip(self.values[name], back, strict=True):
                self.p.m.d.comb += waiting.value.eq(self.p.at(term, waiting.cycle).value)
        return max(map(ready, back))
