"""A whole network as one circuit."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.combiner import Combiner
from trigforge.hdl_gen.nn.mvau import Mvau
from trigforge.hdl_gen.nn.plan import Plan, link_name
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.streams import Fifo, Fork
from trigforge.hdl_gen.vectors import Converter, Pacer, beat_layout, beats_for


class NetworkCircuit(wiring.Component):
    """The layers of `plan`, each behind a width converter and a FIFO where it needs them.

    With no stalls it takes an inference every `plan.ii` cycles and keeps `plan.schedule`. Each inner layer's output
    is a probe, and so is each branch of a fork.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.probes: dict[str, stream.Interface] = {}
        network = plan.network
        x, y = (beat_layout(network.vectors[name].format, plan.lanes(name)) for name in (INPUT, network.output))
        super().__init__({"x": In(stream.Signature(x)), "y": Out(stream.Signature(y))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan, network = self.plan, self.plan.network
        stages: dict[str, Stage] = {}
        for name, folding in plan.foldings.items():
            m.submodules[name] = stages[name] = (Mvau if folding.packing else Combiner)(folding, plan.depths[name])

        beats = beats_for(network.input.size, plan.lanes(INPUT))
        m.submodules.pacer = pacer = Pacer(self.x.payload.shape(), beats, plan.ii)
        wiring.connect(m, wiring.flipped(self.x), pacer.i)
        self._distribute(m, INPUT, pacer.o, stages)
        for name, stage in list(stages.items())[:-1]:
            self.probes[name] = stage.o
            self._distribute(m, name, stage.o, stages)
        wiring.connect(m, stages[network.output].o, wiring.flipped(self.y))
        return m

    def _distribute(self, m: Module, source: str, output: stream.Interface, stages: dict[str, Stage]) -> None:
        plan = self.plan
        readers, vector, lanes = plan.network.readers(source), plan.network.vectors[source], plan.lanes(source)
        branches = [output]
        if len(readers) > 1:
            m.submodules[f"{source}_fork"] = fork = Fork(output.payload.shape(), len(readers))
            wiring.connect(m, output, fork.i)
            branches = fork.o
        for (name, way), branch in zip(readers, branches, strict=True):
            link, simd = link_name(name, way), plan.foldings[name].simd
            if len(readers) > 1:
                self.probes[link] = branch
            parts: dict[str, wiring.Component] = {}
            if simd != lanes:
                parts["converter"] = Converter(vector.format, vector.size, lanes, simd)
            if plan.depths[link]:
                parts["fifo"] = Fifo(beat_layout(vector.format, simd), plan.depths[link])
            for kind, part in parts.items():
                m.submodules[f"{link}_{kind}"] = part
                wiring.connect(m, branch, part.i)
                branch = part.o
            wiring.connect(m, branch, stages[name].i[way])
