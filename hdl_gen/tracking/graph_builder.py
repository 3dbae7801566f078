"""An embedding network that streams into the radius kernel: hits in, edges out."""

from dataclasses import dataclass

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.ports import KERNEL
from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.streams import Fifo, Register, moves
from trigforge.hdl_gen.tracking.radius import RadiusCircuit
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.hdl_gen.vectors import Converter, beat_layout

#: The cycles that a hit spends between the kernels and in width converters, at most, beyond the network's II.
PASSAGE = 6


@dataclass(frozen=True)
class GraphBuilderPlan:
    embedding: Plan
    search: RadiusPlan

    @property
    def hits(self) -> data.StructLayout:
        """An input beat. An empty event is one beat that is not `used`."""
        vector = self.embedding.network.input
        return data.StructLayout(
            {"features": beat_layout(vector.format, vector.size)["data"].shape, "used": 1, "last": 1}
        )

    @property
    def in_flight(self) -> int:
        """The most hits that are in the network at its full rate."""
        return self.embedding.drain // self.embedding.ii + PASSAGE

    def delay(self, hits: int) -> int:
        """The most cycles that the network adds to an event."""
        return hits * (self.embedding.ii - 1) + self.embedding.drain + self.embedding.ii + PASSAGE


class GraphBuilder(wiring.Component):
    """Gives each pair of an event's hits whose embeddings lie within the radius, as `RadiusCircuit` does.

    It takes a hit every `plan.embedding.ii` cycles while the search is loading, and otherwise until the network's
    outlet is full. The probe `points` holds the embeddings.
    """

    def __init__(self, plan: GraphBuilderPlan) -> None:
        self.plan = plan
        ports = {"hits": In(stream.Signature(plan.hits)), "edges": Out(stream.Signature(plan.search.edges))}
        super().__init__({"control": In(AxiLite()), **ports})

    def elaborate(self, platform: None) -> Module:
        m, plan, hits = Module(), self.plan.embedding, self.hits
        m.submodules[f"embedding{KERNEL}"] = network = NetworkCircuit(plan)
        m.submodules[f"search{KERNEL}"] = search = RadiusCircuit(self.plan.search)
        wiring.connect(m, wiring.flipped(self.control), search.control)
        wiring.connect(m, search.edges, wiring.flipped(self.edges))

        x, y, first, last = plan.network.input, plan.network.vectors[plan.network.output], network.x, network.y
        if plan.lanes(INPUT) != x.size:
            m.submodules.narrower = narrower = Converter(x.format, x.size, x.size, plan.lanes(INPUT))
            wiring.connect(m, narrower.o, first)
            first = narrower.i
        if (lanes := plan.lanes(plan.network.output)) != y.size:
            m.submodules.wider = wider = Converter(y.format, y.size, lanes, y.size)
            wiring.connect(m, last, wider.i)
            last = wider.o

        # The network knows nothing of events, so what frames them waits beside it. It is always there first.
        m.submodules.framing = framing = Fifo(data.StructLayout({"used": 1, "last": 1}), self.plan.in_flight)
        m.submodules.points = points = Register(search.hits.payload.shape())
        wiring.connect(m, points.o, search.hits)
        m.d.comb += [
            first.valid.eq(hits.valid & framing.i.ready),
            hits.ready.eq(first.ready & framing.i.ready),
            first.p.data.eq(hits.p.features),
            first.p.last.eq(1),
            framing.i.valid.eq(moves(hits)),
            points.i.valid.eq(last.valid),
            last.ready.eq(points.i.ready),
            framing.o.ready.eq(moves(last)),
        ]
        for field in ("used", "last"):
            m.d.comb += [framing.i.p[field].eq(hits.p[field]), points.i.p[field].eq(framing.o.p[field])]
        m.d.comb += [points.i.p.point[k].eq(last.p.data[k]) for k in range(y.size)]
        self.probes = {"points": points.o, **search.probes}
        return m
