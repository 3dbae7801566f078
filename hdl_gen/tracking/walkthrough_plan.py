"""The layouts of the walkthrough's streams and memories, its estimate, and the bound on its cycles."""

from dataclasses import dataclass

from amaranth.lib import data

from trigforge.golden.tracking.walkthrough import FEWEST_HITS, THRESHOLDS, Status, WalkthroughSpec
from trigforge.hdl_gen.registers import Setting
from trigforge.hdl_gen.resources import Resources, fifo, ram
from trigforge.hdl_gen.tracking.deep_ram import deep_ram, index_bits
from trigforge.hdl_gen.tracking.linked_lists import linked_lists, list_cell
from trigforge.hdl_gen.tracking.track_lists import track_beat

#: The grades of an edge: there is none, or its score is above `cut`, `follow` or `branch`.
NONE, FAINT, WEAK, STRONG = range(4)
#: The nodes that the scan for starts may have under way, and the starts that may wait for the walker.
SCAN_DEPTH, START_DEPTH = 12, 8
#: More than the cycles that an event spends in filling and emptying pipelines.
OVERHEAD = 40


@dataclass(frozen=True)
class WalkthroughPlan:
    spec: WalkthroughSpec

    @property
    def node_bits(self) -> int:
        return index_bits(self.spec.capacity)

    @property
    def length_bits(self) -> int:
        return self.spec.longest.bit_length()

    @property
    def settings(self) -> dict[str, Setting]:
        bits = self.spec.score_bits
        cut, follow, branch = (round(score * self.spec.scores.hi) for score in THRESHOLDS.values())
        return {
            "cut": Setting(bits, cut, "Edges above this score count. It has the scores' format."),
            "follow": Setting(bits, follow, "A node's best unused edge is followed if it is above this."),
            "branch": Setting(bits, branch, "Any other is followed if it is above this too."),
            "min_hits": Setting(self.length_bits, FEWEST_HITS, "A shorter path is not put out. At least 3."),
        }

    @property
    def label_beat(self) -> data.StructLayout:
        return data.StructLayout({"label": self.node_bits, "used": 1, "last": 1})

    @property
    def edge_beat(self) -> data.StructLayout:
        node = self.node_bits
        return data.StructLayout({"source": node, "target": node, "score": self.spec.score_bits, "used": 1, "last": 1})

    @property
    def track_beat(self) -> data.StructLayout:
        return track_beat(self.node_bits, index_bits(self.spec.capacity // FEWEST_HITS), len(Status))

    @property
    def successor(self) -> data.StructLayout:
        return data.StructLayout({"target": self.node_bits, "score": self.spec.score_bits, "grade": 2})

    @property
    def entry(self) -> data.StructLayout:
        """What the memories are told of a node, which is `low` and the edge's target too, or of a kept edge."""
        return data.StructLayout({"low": self.node_bits, "edge": self.successor, "label": self.node_bits})

    @property
    def summary(self) -> data.StructLayout:
        return data.StructLayout({"nodes": self.spec.capacity.bit_length(), "status": len(Status)})

    @property
    def start(self) -> data.StructLayout:
        """A node from which a path may start, or with `last` only the end of the event and its status."""
        return data.StructLayout({"node": self.node_bits, "unbranched": 1, "status": len(Status), "last": 1})

    @property
    def cell(self) -> data.StructLayout:
        return list_cell(self.successor, self.spec.edge_capacity)

    @property
    def choice(self) -> data.StructLayout:
        """A successor and the hits of the longest path from it, which are 0 while a `weak` one is not yet followed."""
        return data.StructLayout(
            {"target": self.node_bits, "score": self.spec.score_bits, "length": self.length_bits, "weak": 1}
        )

    @property
    def frame(self) -> data.StructLayout:
        """A node that waits for a successor's length: that edge's score, the edge after it, and the best so far."""
        return data.StructLayout(
            {"node": self.node_bits, "score": self.spec.score_bits, "following": self.cell, "best": self.choice}
        )

    @property
    def memo(self) -> data.StructLayout:
        """The longest path from a node. It holds only during the walk from `start`."""
        return data.StructLayout({"start": self.node_bits, "length": self.length_bits, "next": self.node_bits})

    def bound(self, nodes: int, edges: int, kept: int, steps: int) -> int:
        """The most cycles that an event adds to a run with no stalls.

        `steps` counts, for each start, the nodes that it can reach and their edges: at most nodes x (nodes + kept).
        """
        return 2 * nodes + edges + 5 * min(nodes, kept) + 7 * steps + OVERHEAD

    def estimate(self) -> Resources:
        """Memories are counted one by one. Logic is counted in bits of datapath, with factors fitted to Yosys."""
        spec, node = self.spec, self.node_bits
        tables = ((2 * node, True), (1, False), (2, True), (self.memo.size, True), (1, True))
        memories = sum((deep_ram(width, spec.capacity, forward=on) for width, on in tables), Resources())
        memories += linked_lists(self.successor.size, spec.capacity, spec.edge_capacity)
        queues = fifo(self.start.size, SCAN_DEPTH) + fifo(self.start.size, START_DEPTH)
        logic = Resources(lut=35 * node + 18 * spec.score_bits + 200, ff=36 * node + 14 * spec.score_bits + 100)
        return memories + ram(self.frame.size, spec.longest) + queues + logic
