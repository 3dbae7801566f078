"""One instance of a network that serves several calorimeter channels in turn."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Sum
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.arithmetic import delayed, resized
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.nn.stream_datapath import StreamDatapath
from trigforge.hdl_gen.nn.stream_plan import StreamPlan, longest_lag
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.streams import successor


def probed(network: Network) -> list[str]:
    """The inner layers that are watched: those with a step, but for parts of a sum, which is watched instead."""
    added = {name for layer in network.layers if isinstance(layer.op, Sum) for name in layer.inputs}
    return [layer.name for layer in network.layers[:-1] if layer.step and layer.name not in added]


class StreamNetwork(wiring.Component):
    """Takes a sample on every cycle, from channel 0, 1... in turn. II 1 and latency `plan.latency`. It cannot stall.

    `y.status` is the result's channel. A cycle with no sample ends the record: the next sample is channel 0's, and
    every channel starts again from a history of zeros. Loadable weights are written between records, on `bus`.
    """

    def __init__(self, plan: StreamPlan) -> None:
        self.plan = plan
        self.probes: dict[str, stream.Interface] = {}
        x, y = self._signature(INPUT), self._signature(plan.network.output, status=range(max(plan.channels, 2)))
        super().__init__({"x": In(x), "y": Out(y)} | ({"bus": In(AxiLite())} if plan.sets else {}))

    def _signature(self, name: str, **more: range) -> stream.Signature:
        vector = self.plan.network.vectors[name]
        layout = data.StructLayout({"data": data.ArrayLayout(shape_of(vector.format), vector.size), **more})
        return stream.Signature(layout, always_ready=True)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, network = self.plan, self.plan.network
        # Bit k of `begun` says that more than k whole crossings of this record have gone by.
        turn = Signal(range(plan.channels))
        begun = Signal(longest_lag(network))
        m.d.sync += turn.eq(Mux(self.x.valid, successor(turn, plan.channels), 0))
        with m.If(~self.x.valid):
            m.d.sync += begun.eq(0)
        with m.Elif(turn == plan.channels - 1):
            m.d.sync += begun.eq(Cat(1, begun))

        p = Pipeline(m, plan.budget)
        path = StreamDatapath(
            p, network, plan.channels, plan.sets, plan.states, list(self.x.p.data), lambda lag: begun[lag - 1]
        )
        channel, valid = Term(turn, Format(0, plan.channels - 1), name="channel"), [self.x.valid]
        if plan.sets:
            path.store.build(m, wiring.flipped(self.bus), plan.channels, lambda cycle: p.at(channel, cycle).value)

        def give(port: stream.Interface, name: str, cycle: int) -> None:
            while len(valid) <= cycle:
                valid.append(delayed(m, f"valid{len(valid)}_", valid[-1], 1, reset=True))
            values = (
                resized(p.value(p.at(term, cycle)), network.vectors[name].format.width) for term in path.values[name]
            )
            m.d.comb += [port.valid.eq(valid[cycle]), port.p.data.eq(Cat(values))]

        for name in probed(network):
            self.probes[name] = self._signature(name).create(path=(f"{name}_out",))
            give(self.probes[name], name, max(term.cycle for term in path.values[name]))
        give(self.y, network.output, plan.latency)
        m.d.comb += self.y.p.status.eq(p.at(channel, plan.latency).value)
        return m
