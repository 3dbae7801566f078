"""A whole network as one circuit."""

from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.nn.operations import Concat, Dense, Previous, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.combiner import Combiner, Concatenator
from trigforge.hdl_gen.nn.image_plan import ReduceFolding, WindowFolding
from trigforge.hdl_gen.nn.images import ImageWindow, Reducer
from trigforge.hdl_gen.nn.mvau import Mvau
from trigforge.hdl_gen.nn.plan import Plan, link_name, store_name
from trigforge.hdl_gen.nn.sparse import SparseMvau
from trigforge.hdl_gen.nn.sparse_plan import SparseFolding
from trigforge.hdl_gen.nn.stage import Stage
from trigforge.hdl_gen.nn.state import State
from trigforge.hdl_gen.nn.unrolled_chain import UnrolledChain
from trigforge.hdl_gen.nn.unrolled_plan import UnrolledFolding, chains
from trigforge.hdl_gen.nn.window import RingWindow, ShiftWindow
from trigforge.hdl_gen.streams import Fifo, Fork
from trigforge.hdl_gen.vectors import Converter, Pacer, beat_layout, beats_for, in_frames


def _stage(plan: Plan, name: str) -> Stage:
    folding, depth = plan.foldings[name], plan.depths[name]
    if isinstance(folding, SparseFolding):
        return SparseMvau(folding, depth, plan.depths[store_name(name)])
    if isinstance(folding, WindowFolding):
        return ImageWindow(folding, depth, plan.depths[store_name(name)])
    if isinstance(folding, ReduceFolding):
        return Reducer(folding, depth)
    match folding.layer.op:
        case Dense():
            return Mvau(folding, depth)
        case Concat():
            return Concatenator(folding, depth)
        case Previous():
            return State(folding, depth, plan.depths[store_name(name)])
        case Window() if folding.at_once:
            return ShiftWindow(folding, depth)
        case Window():
            return RingWindow(folding, depth, plan.depths[store_name(name)])
    return Combiner(folding, depth)


class NetworkCircuit(wiring.Component):
    """The layers of `plan`, each behind a width converter and a FIFO where it needs them.

    With no stalls it takes an inference every `plan.ii` cycles and keeps `plan.schedule`. Each inner layer's output
    is a probe, and so is each branch of a fork. Between stages `last` ends a vector; on `y` and on the layers' probes
    it ends a frame.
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
        stages = {name: _stage(plan, name) for name, f in plan.foldings.items() if not isinstance(f, UnrolledFolding)}
        for name, stage in stages.items():
            m.submodules[name] = stage
        inputs, outputs = (
            {name: stage.i for name, stage in stages.items()},
            {name: stage.o for name, stage in stages.items()},
        )
        for name, layers in chains(network, plan.foldings).items():
            chain = UnrolledChain(m, layers, plan.depths[name])
            inputs[layers[0].layer.name] = chain.i
            outputs |= {**chain.inner, name: chain.o}

        states = [stage for stage in stages.values() if isinstance(stage, State)]
        self._distribute(m, INPUT, self._paced(m, states) if plan.paced else wiring.flipped(self.x), inputs)
        for name in list(plan.foldings)[:-1]:
            self.probes[name] = probe = outputs[name].signature.create(path=(name, "frames"))
            in_frames(m, name, outputs[name], probe, plan.foldings[name].length)
            if not probe.signature.always_ready:
                m.d.comb += probe.ready.eq(outputs[name].ready)
                self._distribute(m, name, outputs[name], inputs)
        output = self._distribute(m, network.output, outputs[network.output], inputs)
        in_frames(m, "y", output, self.y, plan.foldings[network.output].length)
        m.d.comb += output.ready.eq(self.y.ready)
        return m

    def _paced(self, m: Module, states: list[State]) -> stream.Interface:
        x = self.plan.network.input
        beats = beats_for(x.size, self.plan.lanes(INPUT))
        m.submodules.pacer = pacer = Pacer(self.x.payload.shape(), beats, x.length or 1, self.plan.ii)
        m.d.comb += [pacer.open.eq(Cat(state.open for state in states).all())]
        m.d.comb += [state.start.eq(pacer.start) for state in states]
        wiring.connect(m, wiring.flipped(self.x), pacer.i)
        return pacer.o

    def _distribute(
        self, m: Module, source: str, output: stream.Interface, inputs: dict[str, list[stream.Interface]]
    ) -> stream.Interface:
        """Feeds the layers that read `source`. The last branch, which this returns, is the output's if it has one."""
        plan = self.plan
        readers, vector, lanes = plan.network.readers(source), plan.network.vectors[source], plan.lanes(source)
        branches, ways = [output], len(readers) + (source == plan.network.output)
        if ways > 1:
            m.submodules[f"{source}_fork"] = fork = Fork(output.payload.shape(), ways)
            wiring.connect(m, output, fork.i)
            branches = fork.o
        for (name, way), branch in zip(readers, branches, strict=False):
            link, simd = link_name(name, way), plan.foldings[name].lanes(way)
            if ways > 1:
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
            wiring.connect(m, branch, inputs[name][way])
        return branches[-1]
