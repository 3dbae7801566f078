"""The sizes of the connected-components circuit, the layouts of its streams, and the bound on its cycles."""

from dataclasses import dataclass

from amaranth import Shape
from amaranth.lib import data

from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.components import ComponentsSpec, Status
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.registers import Setting

#: The widest TDATA that the default number of lanes may take.
STREAM_BITS = 512
MAX_LANES = 16
LABEL_LANES = (1, 2, 4, 8, 16)
#: The stages of the union-find's ring, which is also the number of jobs that it works on at once.
RING = 6
#: More than the cycles that an event spends in filling and emptying pipelines.
OVERHEAD = 56


@dataclass(frozen=True)
class ComponentsPlan:
    spec: ComponentsSpec
    #: Edges in an input beat.
    lanes: int
    #: Labels in an output beat. That many consecutive nodes are a group.
    label_lanes: int = 16
    #: Kept edges that can wait for the union-find, for instance while it labels the event before.
    queue: int = 2048

    def __post_init__(self) -> None:
        if not 1 <= self.lanes <= MAX_LANES:
            raise RefusedError(f"An input beat has from 1 to {MAX_LANES} lanes, not {self.lanes}.")
        if self.label_lanes not in LABEL_LANES:
            raise RefusedError(f"The label lanes must be one of {LABEL_LANES}, not {self.label_lanes}.")
        if self.queue < 2:
            raise RefusedError(f"The queue must hold at least 2 edges, not {self.queue}.")

    @property
    def index_bits(self) -> int:
        """Of a node index. It spans at least two groups, so that a group's number always has a bit."""
        return max(self.spec.capacity - 1, self.label_lanes).bit_length()

    @property
    def count_bits(self) -> int:
        """Of a node count, which can say that an event is over capacity."""
        return (self.spec.capacity + 1).bit_length()

    @property
    def lane_bits(self) -> int:
        """The low bits of a node index, which give its place in its group."""
        return self.label_lanes.bit_length() - 1

    @property
    def widest_lanes(self) -> int:
        """The most edges that fit in `STREAM_BITS`."""
        return min((STREAM_BITS - self.count_bits) // (2 * self.index_bits + self.spec.score_bits), MAX_LANES)

    @property
    def score(self) -> Shape:
        return Shape(32) if self.spec.scores is None else shape_of(self.spec.scores)

    @property
    def settings(self) -> dict[str, Setting]:
        return {
            "cut": Setting(self.spec.score_bits, about="Edges above this score are kept. It has the scores' format.")
        }

    @property
    def edge_beat(self) -> data.StructLayout:
        ends, scores = data.ArrayLayout(self.index_bits, self.lanes), data.ArrayLayout(self.score, self.lanes)
        return data.StructLayout(
            {"source": ends, "target": ends, "score": scores, "nodes": self.count_bits, "used": self.lanes, "last": 1}
        )

    @property
    def summary(self) -> data.StructLayout:
        """What the labeller needs to know of an event."""
        return data.StructLayout({"nodes": self.count_bits, "status": len(Status)})

    @property
    def kept_edge(self) -> data.StructLayout:
        """An edge if `used`, the end of an event if `last`, or both. `summary` counts only with `last`."""
        node = self.index_bits
        return data.StructLayout({"high": node, "low": node, "summary": self.summary, "used": 1, "last": 1})

    @property
    def label_beat(self) -> data.StructLayout:
        labels = data.ArrayLayout(self.index_bits, self.label_lanes)
        return data.StructLayout({"label": labels, "used": self.label_lanes, "status": len(Status), "last": 1})

    def bound(self, nodes: int, edges: int, kept: int) -> int:
        """The most cycles that an event adds to a run with no stalls, whatever its graph and its order of edges.

        Path splitting raises the sum of log2(node - parent) over the linked nodes by one for each step of a walk,
        less 1 + log2(nodes) / 2 for the walk, and an edge makes two walks. Every step is charged a whole turn of
        the ring, since the edges that are in it together may all be repeating each other's work.
        """
        depth, linked, groups = nodes.bit_length(), min(kept, nodes), nodes // self.label_lanes + 1
        steps = kept * (depth + 4) + linked * depth
        return edges // self.lanes + kept + RING * steps + 4 * (groups + linked) + OVERHEAD
