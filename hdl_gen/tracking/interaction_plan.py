"""The parts of the interaction network's circuit, the layouts of its streams, its cycles and its estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.lib import data

from trigforge.golden.nn.operations import Vector
from trigforge.golden.tracking.edge_filter import EdgeFilterSpec
from trigforge.golden.tracking.interaction import InteractionSpec
from trigforge.hdl_gen.resources import Resources, counter, delay_line, fifo
from trigforge.hdl_gen.tracking.gather_plan import STATUS_BITS, Numbering, Store, bits_of, lanes_of
from trigforge.hdl_gen.tracking.interaction_mlp import MlpPart, check_unrolled
from trigforge.hdl_gen.tracking.scatter import Reduction, Tally


@dataclass(frozen=True, eq=False)
class GraphPlan[Spec: (InteractionSpec, EdgeFilterSpec)]:
    """What the interaction network's plan shares with the edge filter's."""

    spec: Spec
    #: The nodes or the edges in a beat, each of which has its own copy of the MLPs.
    lanes: int
    #: The most that a path may cost.
    budget: int
    #: The cycles from one beat to the next, in every pass that has an MLP.
    ii: int = 1
    #: Whether the copies of `x` stay in block RAM, however deep they are.
    block_ram: bool = False

    def __post_init__(self) -> None:
        check_unrolled(list(self.spec.mlps.values()), self.nodes.lanes, self.ii)

    @property
    def nodes(self) -> Numbering:
        return Numbering(self.spec.capacity, self.lanes)

    @cached_property
    def mlps(self) -> dict[str, MlpPart]:
        return {name: MlpPart(self.budget, mlp, self.ii) for name, mlp in self.spec.mlps.items()}

    @cached_property
    def features(self) -> Store:
        """Of the nodes as they came, for an MLP that reads an edge's two ends."""
        return Store(self.budget, bits_of(self.spec.x), self.nodes.rows, self.lanes, block_ram=self.block_ram)

    @property
    def node_beat(self) -> data.StructLayout:
        return self.nodes.beat(x=lanes_of(self.spec.x, self.lanes))

    def phases(self, nodes: int, edges: int) -> dict[str, int]:
        """The cycles of one event with no stalls, whatever its graph. With an II above 1 they are an upper bound."""
        raise NotImplementedError

    def cycles(self, nodes: int, edges: int) -> int:
        return sum(self.phases(nodes, edges).values())


class InteractionPlan(GraphPlan[InteractionSpec]):
    @property
    def edges(self) -> Numbering:
        return Numbering(self.spec.edge_capacity, self.lanes)

    @property
    def state_bits(self) -> int:
        """With one step, a node's state need not be of one size before it and after it."""
        return max(bits_of(self.spec.state), bits_of(self.spec.mlps["edge_model"].inputs[0]))

    @property
    def message_bits(self) -> int:
        return max(bits_of(self.spec.message), bits_of(self.spec.mlps["edge_model"].inputs[2]))

    @cached_property
    def states(self) -> Store:
        return Store(self.budget, self.state_bits, self.nodes.rows, self.lanes)

    @cached_property
    def own_states(self) -> Store:
        """The one copy of the states that the node model reads too."""
        return replace(self.states, whole_row=True)

    @cached_property
    def edge_store(self) -> Store:
        return Store(
            self.budget, self.lanes * (2 * self.nodes.index_bits + bits_of(self.spec.message)), self.edges.rows
        )

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.spec.scheme.aggregation, self.spec.message, self.nodes, self.edges.rows, self.budget)

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction(self.budget, self.tally, self.spec.mlps["node_model"].inputs[1])

    @property
    def edge_beat(self) -> data.StructLayout:
        attributes = {"attr": lanes_of(self.spec.edge_attr, self.lanes)} if self.spec.edge_attr.size else {}
        return self.nodes.beat(**self.nodes.ends, **attributes)

    @property
    def score_beat(self) -> data.StructLayout:
        return self.nodes.beat(score=data.ArrayLayout(self.spec.scores.width, self.lanes), status=STATUS_BITS)

    def probe_beat(self, vector: Vector) -> data.StructLayout:
        return self.nodes.beat(value=lanes_of(vector, self.lanes))

    def latency(self, mlp: str) -> int:
        return self.mlps[mlp].latency if mlp in self.mlps else 0

    @property
    def encoding(self) -> int:
        """The cycles that an edge takes to get its first features."""
        return self.latency("edge_encoder") + self.features.latency * (self.spec.scheme.edge_encoder == "ends")

    @property
    def scoring(self) -> int:
        """The cycles from reading a beat of edges to offering its scores."""
        return self.edge_store.latency + 1 + self.states.latency + self.latency("classifier") + 1

    @property
    def outlet(self) -> int:
        return self.scoring // self.ii + 2

    def phases(self, nodes: int, edges: int) -> dict[str, int]:
        steps, node_pass, edge_pass = self.spec.scheme.steps, *(self.nodes.beats(n) * self.ii for n in (nodes, edges))
        updating = 1 + self.states.latency + self.latency("edge_model") + self.tally.settling
        aggregating = 1 + self.states.latency + self.reduction.latency + self.latency("node_model")
        return {
            "load": node_pass + self.latency("node_encoder"),
            "edges": steps * (edge_pass + updating) + 1 + self.encoding + (steps - 1) * self.edge_store.latency,
            "nodes": steps * (node_pass + aggregating),
            "scores": edge_pass + self.scoring,
        }

    @property
    def resources(self) -> Resources:
        scheme, ends, gather = self.spec.scheme, 2 * self.nodes.index_bits, self.states.latency
        lane = sum((part.resources for part in self.mlps.values()), self.states.resources * 2)
        lane += self.features.resources * 2 * (scheme.edge_encoder == "ends")
        lane += (self.tally.resources + self.reduction.resources) * (1 + scheme.both)
        lane += delay_line(ends, self.encoding) + delay_line(ends, gather + self.latency("edge_model"))
        lane += delay_line(self.message_bits, gather) + delay_line(self.state_bits, self.reduction.latency)
        chosen = ends + self.message_bits + self.state_bits
        lane += Resources(lut=chosen + 2 * ends, ff=chosen)
        taken = Resources(ff=self.node_beat.size + self.edge_beat.size)
        control = (counter(self.nodes.rows) + counter(self.edges.rows)) * 5 + Resources(lut=80, ff=self.cycles(0, 0))
        return lane * self.lanes + self.edge_store.resources + taken + control + fifo(self.score_beat.size, self.outlet)
