"""The interaction network: a gather and a scatter around its MLPs."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.nn.operations import Vector
from trigforge.hdl_gen.arithmetic import delayed, resized
from trigforge.hdl_gen.streams import Outlet, moves
from trigforge.hdl_gen.tracking.gather import Intake, Marks, Sweep, gather, masked, outside, pace, place, run_mlp, split
from trigforge.hdl_gen.tracking.gather_plan import STATUS_BITS, bits_of
from trigforge.hdl_gen.tracking.interaction_plan import InteractionPlan
from trigforge.hdl_gen.tracking.scatter import Accumulators


class InteractionNetwork(wiring.Component):
    """Scores every edge of an event, in the order in which they came.

    An event is a pass over its nodes as they arrive, a pass over the edges and one over the nodes for each step, and a
    last pass over the edges, which is the only one that `scores` can hold up. The first pass over the edges works on
    them as they arrive. A pass takes a beat every `plan.ii` cycles, whatever the order and the degrees, and begins
    when the one before has drained. `plan.cycles` is the total.

    An event past either capacity, or with an index that is not one of its nodes, is drained and answered by one empty
    beat with a status. The next event is unharmed: loading its nodes clears their accumulators.
    """

    def __init__(self, plan: InteractionPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "nodes": In(stream.Signature(plan.node_beat)),
                "edges": In(stream.Signature(plan.edge_beat)),
                "scores": Out(stream.Signature(plan.score_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        passes = _Passes(m, self.plan)
        wiring.connect(m, wiring.flipped(self.nodes), passes.nodes.i)
        wiring.connect(m, wiring.flipped(self.edges), passes.edges.i)
        wiring.connect(m, passes.outlet.o, wiring.flipped(self.scores))
        self.probes = passes.probes
        return m


def _padded(values: Sequence[Value], width: int) -> Value:
    return Cat(resized(value, width) for value in values)


class _Passes:
    """The passes share the stores and never overlap, so whichever has a valid beat has the ports."""

    def __init__(self, m: Module, plan: InteractionPlan) -> None:
        self.m, self.plan, self.lanes = m, plan, plan.lanes
        self.probes: dict[str, stream.Interface] = {}
        m.submodules.node_intake = self.nodes = Intake(plan.node_beat, plan.nodes, first=True)
        m.submodules.edge_intake = self.edges = Intake(plan.edge_beat, plan.edges)
        m.submodules.node_sweep = self.node_sweep = Sweep(plan.nodes)
        m.submodules.edge_sweep = self.edge_sweep = Sweep(plan.edges)
        m.submodules.outlet = self.outlet = Outlet(plan.score_beat, plan.outlet)
        self.status, self.flagged = Signal(STATUS_BITS, name="status"), Signal(name="flagged")
        #: Whether the pass over the edges is the last.
        self.scoring = Signal(name="scoring")
        #: The write that every copy of the states takes.
        self.states = Marks(
            Signal(name="state_write"),
            row=Signal(plan.nodes.row_bits, name="state_row", reset_less=True),
            words=Signal(plan.lanes * plan.state_bits, name="state_words", reset_less=True),
        )

        loaded = self._load()
        edge_store = place(m, "edge_store", plan.edge_store, address=self.edge_sweep.row)
        issued, scored = self._issue(self._arriving(), self._stored(edge_store.word))
        receivers, senders, own = self._gather(issued)
        fetched = issued.after(m, "fetched", plan.states.latency)
        ends_and_edge = receivers, senders, fetched.lanes("e", self.lanes)
        updated, messages = self._update_edges(fetched, ends_and_edge)
        kept = Cat(updated.source, updated.target, *messages)
        m.d.comb += [edge_store.write.eq(updated.valid), edge_store.write_row.eq(updated.row)]
        m.d.comb += edge_store.write_data.eq(kept)
        renewed = self._update_nodes(own, self._scatter(updated, messages))
        self._write_states(loaded, renewed)
        self._score(scored.after(m, "to_score", plan.states.latency), ends_and_edge)
        self._check()
        self._sequence(loaded.ends, updated.ends, renewed.ends, scored.ends)

    def _watch(self, name: str, vector: Vector, marks: Marks, values: Sequence[Value], valid: Value) -> None:
        self.probes[name] = probe = stream.Signature(self.plan.probe_beat(vector), always_ready=True).create(
            path=(name,)
        )
        shown = masked([value[: bits_of(vector)] for value in values], marks.used)
        self.m.d.comb += [probe.valid.eq(valid), probe.payload.eq(Cat(shown, marks.used, marks.last))]

    def _load(self) -> Marks:
        """Each node's first state."""
        plan, nodes = self.plan, self.nodes
        h = split(nodes.beat.x)
        if "node_encoder" in plan.mlps:
            h = run_mlp(self.m, "node_encoder", plan.mlps["node_encoder"], nodes.valid, h)
        marks = Marks(nodes.valid, row=nodes.row, last=nodes.beat.last)
        return marks.after(self.m, "loaded", plan.latency("node_encoder")).beside(h=_padded(h, plan.state_bits))

    def _arriving(self) -> Marks:
        """The edges of the first pass, with their first features."""
        m, plan, beat = self.m, self.plan, self.edges.beat
        ends = {name: beat[name].as_value() for name in plan.nodes.ends}
        marks = Marks(self.edges.valid, row=self.edges.row, used=beat.used, last=beat.last, **ends)
        inputs = [split(beat.attr) if plan.spec.edge_attr.size else [Cat()] * self.lanes]
        if plan.spec.scheme.edge_encoder == "ends":
            write, stores = (self.nodes.valid, self.nodes.row, self.nodes.beat.x), [plan.features] * self.lanes
            inputs = [
                [store.word for store in gather(m, f"{end}_x", stores, split(beat[end]), *write)]
                for end in ("target", "source")
            ]
            marks = marks.after(m, "paired", plan.features.latency)
        e = inputs[0]
        if "edge_encoder" in plan.mlps:
            e = run_mlp(m, "edge_encoder", plan.mlps["edge_encoder"], marks.valid, *inputs)
        return marks.after(m, "encoded", plan.latency("edge_encoder")).beside(e=_padded(e, plan.message_bits))

    def _stored(self, word: Value) -> Marks:
        """The edges of every later pass, with the messages of the step before."""
        plan, sweep, width = self.plan, self.edge_sweep, self.lanes * self.plan.nodes.index_bits
        used = Mux(self.flagged, 0, Mux(sweep.last, self.edges.beat.used, (1 << self.lanes) - 1))
        marks = Marks(sweep.valid, row=sweep.row, used=used, last=sweep.last).after(
            self.m, "read", plan.edge_store.latency
        )
        messages = marks.beside(e=word[2 * width :]).lanes("e", self.lanes)
        self._watch("messages", plan.spec.message, marks, messages, marks.valid & ~self.flagged)
        return marks.beside(source=word[:width], target=word[width : 2 * width], e=_padded(messages, plan.message_bits))

    def _issue(self, arriving: Marks, stored: Marks) -> tuple[Marks, Marks]:
        """The edges whose nodes are fetched on this cycle: for the edge model, and for the classifier."""
        either = {name: Mux(arriving.valid, value, stored.fields[name]) for name, value in arriving.fields.items()}
        # The node model reads its own states through the first lane's copy.
        first, width = self.plan.nodes.first_of(self.node_sweep.row), self.plan.nodes.index_bits
        target = either["target"]
        either["target"] = Cat(Mux(self.node_sweep.valid, first, target[:width]), target[width:])
        issued = Marks(arriving.valid | (stored.valid & ~self.scoring), **either).after(self.m, "issued", 1)
        valid = delayed(self.m, "issued_to_score", stored.valid & self.scoring, 1, reset=True)
        return issued, Marks(valid, used=issued.used, last=issued.last, status=self.status)

    def _gather(self, issued: Marks) -> tuple[list[Value], list[Value], Value]:
        """The states of the receivers and of the senders, and the whole row of the first receiver."""
        plan, write = self.plan, (self.states.valid, self.states.row, self.states.words)
        stores = [plan.states] * self.lanes
        receivers = gather(
            self.m, "target_h", [plan.own_states, *stores[1:]], issued.lanes("target", self.lanes), *write
        )
        senders = gather(self.m, "source_h", stores, issued.lanes("source", self.lanes), *write)
        return [store.word for store in receivers], [store.word for store in senders], receivers[0].row

    def _update_edges(self, fetched: Marks, inputs: Sequence[Sequence[Value]]) -> tuple[Marks, list[Value]]:
        part = self.plan.mlps["edge_model"]
        marks = Marks(fetched.valid, **{name: value for name, value in fetched.fields.items() if name != "e"})
        return marks.after(self.m, "updated", part.latency), run_mlp(self.m, "edge_model", part, fetched.valid, *inputs)

    def _scatter(self, updated: Marks, messages: Sequence[Value]) -> list[list[Value]]:
        """For each direction, the aggregates of a row of nodes."""
        m, plan, nodes, sweep = self.m, self.plan, self.nodes, self.node_sweep
        first, aggregates = plan.nodes.first_of(Mux(nodes.valid, nodes.row, sweep.row)), []
        for end in ("target", "source")[: 1 + plan.spec.scheme.both]:
            rows = []
            for lane, (node, message) in enumerate(zip(updated.lanes(end, self.lanes), messages, strict=True)):
                m.submodules[f"{end}_tallies{lane}"] = tallies = Accumulators(plan.tally)
                m.d.comb += [
                    tallies.add.eq(updated.valid & updated.used[lane]),
                    tallies.take.eq(nodes.valid | sweep.valid),
                    tallies.node.eq(Mux(updated.valid, node, first)),
                    tallies.message.eq(message),
                ]
                rows.append(tallies.row)
            columns = [Cat(row.word_select(lane, plan.tally.width) for row in rows) for lane in range(self.lanes)]
            aggregates.append(
                [
                    place(m, f"{end}_reduction{k}", plan.reduction, tallies=each).aggregate
                    for k, each in enumerate(columns)
                ]
            )
        return aggregates

    def _update_nodes(self, own: Value, aggregates: list[list[Value]]) -> Marks:
        m, plan, sweep, part = self.m, self.plan, self.node_sweep, self.plan.mlps["node_model"]
        used = Mux(sweep.last, self.nodes.beat.used, (1 << self.lanes) - 1)
        marks = Marks(sweep.valid, row=sweep.row, used=used, last=sweep.last)
        marks = marks.after(m, "reduced", 1 + plan.states.latency + plan.reduction.latency)
        before = marks.beside(h=delayed(m, "own_state", own, plan.reduction.latency)).lanes("h", self.lanes)
        h = run_mlp(m, "node_model", part, marks.valid, before, *aggregates)
        marks = marks.after(m, "renewed", part.latency)
        self._watch("states", plan.spec.state, marks, h, marks.valid)
        return marks.beside(h=_padded(h, plan.state_bits))

    def _write_states(self, loaded: Marks, renewed: Marks) -> None:
        self.m.d.sync += [
            self.states.valid.eq(loaded.valid | renewed.valid),
            self.states.row.eq(Mux(loaded.valid, loaded.row, renewed.row)),
            self.states.words.eq(Mux(loaded.valid, loaded.h, renewed.h)),
        ]

    def _score(self, fetched: Marks, inputs: Sequence[Sequence[Value]]) -> None:
        part, port = self.plan.mlps["classifier"], self.outlet.i
        scores = run_mlp(self.m, "classifier", part, fetched.valid, *inputs)
        marks = fetched.after(self.m, "scored", part.latency)
        self.m.d.comb += [port.valid.eq(marks.valid), port.p.score.eq(masked(scores, marks.used))]
        self.m.d.comb += [port.payload[name].eq(value) for name, value in marks.fields.items()]

    def _check(self) -> None:
        m, nodes, edges = self.m, self.nodes, self.edges
        bad_index, checked = Signal(), delayed(m, "checked", edges.valid, 1, reset=True)
        found = checked & outside(m, self.plan.nodes, nodes, edges.beat).any()
        final = Signal.like(edges.row, name="final_edge_row", reset_less=True)
        m.d.sync += [
            bad_index.eq(~edges.open & (bad_index | found)),
            self.status.eq(Cat(nodes.over, bad_index & ~nodes.over, edges.over)),
            self.flagged.eq(self.status.any()),
            final.eq(Mux(self.status.any(), 0, edges.row)),
        ]
        m.d.comb += [self.edge_sweep.final.eq(final), self.node_sweep.final.eq(nodes.row)]

    def _sequence(self, loaded: Value, updated: Value, renewed: Value, finished: Value) -> None:
        """Each argument is high as the last beat of a pass leaves its MLP, or for the last pass has its nodes read."""
        m, plan, edge_sweep, node_sweep = self.m, self.plan, self.edge_sweep, self.node_sweep
        step = Signal(range(plan.spec.scheme.steps))
        settled = delayed(m, "settled", updated, plan.tally.settling, reset=True)
        rested = pace(m, plan.ii, moves(self.nodes.i) | moves(self.edges.i) | node_sweep.valid | edge_sweep.valid)
        m.d.comb += [
            self.nodes.open.eq(finished),
            self.edges.open.eq(loaded),
            node_sweep.start.eq(settled & ~self.flagged),
            edge_sweep.start.eq(renewed | (settled & self.flagged)),
            edge_sweep.room.eq(rested & (self.outlet.room | ~self.scoring)),
            self.outlet.reserve.eq(edge_sweep.valid & self.scoring),
            *(part.room.eq(rested) for part in (self.nodes, self.edges, node_sweep)),
        ]
        with m.If(loaded):
            m.d.sync += [step.eq(0), self.scoring.eq(0)]
        with m.Elif(edge_sweep.start):
            m.d.sync += [step.eq(step + 1), self.scoring.eq(self.flagged | (step == plan.spec.scheme.steps - 1))]
