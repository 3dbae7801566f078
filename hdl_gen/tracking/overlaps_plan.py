"""The layouts of the overlap remover's streams and memories, its estimate, and the bound on its cycles."""

from dataclasses import dataclass

from amaranth.lib import data

from trigforge.golden.tracking.overlaps import SHARED, OverlapsSpec, Status
from trigforge.hdl_gen.registers import Setting
from trigforge.hdl_gen.resources import Resources, fifo, ram
from trigforge.hdl_gen.tracking.deep_ram import deep_ram, index_bits
from trigforge.hdl_gen.tracking.linked_lists import linked_lists
from trigforge.hdl_gen.tracking.track_lists import track_beat

#: The most bits of a merit that one stage of the sort looks at.
DIGIT_BITS = 8
#: The rows that may be read ahead of the judge.
READ_AHEAD = 8
#: More than the cycles that an event spends in filling and emptying pipelines.
OVERHEAD = 40


@dataclass(frozen=True)
class OverlapsPlan:
    spec: OverlapsSpec

    @property
    def node_bits(self) -> int:
        return index_bits(self.spec.capacity)

    @property
    def number_bits(self) -> int:
        return index_bits(self.spec.candidates)

    @property
    def length_bits(self) -> int:
        return self.spec.longest.bit_length()

    @property
    def merit_bits(self) -> int:
        return max(self.spec.score_bits, self.length_bits)

    @property
    def digits(self) -> list[int]:
        """The bits of the merit that each stage of the sort takes, lowest first."""
        stages = -(-self.merit_bits // DIGIT_BITS)
        return [(self.merit_bits + stage) // stages for stage in range(stages)]

    @property
    def settings(self) -> dict[str, Setting]:
        shared = min(SHARED, self.spec.longest)
        return {
            "shared": Setting(self.length_bits, shared, "The most hits that two tracks which stay have in common."),
            "by_length": Setting(1, about="With 1, the longer candidate is the better, and scores are ignored."),
        }

    @property
    def candidate_beat(self) -> data.StructLayout:
        """One hit, with `end` and the `score` on a candidate's last. A beat that is not `used` has only `last`."""
        return data.StructLayout(
            {"node": self.node_bits, "score": self.spec.score_bits, "end": 1, "used": 1, "last": 1}
        )

    @property
    def track_beat(self) -> data.StructLayout:
        return track_beat(self.node_bits, self.number_bits, len(Status))

    @property
    def span(self) -> data.StructLayout:
        """A candidate, and where its rows are stored."""
        return data.StructLayout(
            {"number": self.number_bits, "start": index_bits(self.spec.rows), "length": self.length_bits}
        )

    def ranked(self, key_bits: int) -> data.StructLayout:
        """A candidate with the bits of its merit that are still to be sorted by, or with `last` the event's end."""
        return data.StructLayout({"key": key_bits, "span": self.span, "last": 1})

    @property
    def row(self) -> data.StructLayout:
        """A hit of a candidate, or with `last` only the end of the event."""
        return data.StructLayout({"node": self.node_bits, "number": self.number_bits, "end": 1, "last": 1})

    @property
    def owner(self) -> data.StructLayout:
        return data.StructLayout({"number": self.number_bits, "any": 1})

    @property
    def tally(self) -> data.StructLayout:
        """For a candidate that stays: the last one that met it, and on how many hits."""
        return data.StructLayout({"rival": self.number_bits, "hits": self.length_bits})

    def bound(self, candidates: int, rows: int, steps: int) -> int:
        """The most cycles that an event adds to a run with no stalls. `steps` counts each hit of each candidate once
        for each better one that stays and has it too."""
        sorting = sum((3 << bits) + 5 * candidates + 8 for bits in self.digits)
        return 3 * rows + 14 * candidates + 4 * steps + sorting + OVERHEAD

    def estimate(self) -> Resources:
        """Memories are counted one by one. Logic is counted in bits of datapath, with factors fitted to Yosys."""
        spec, number, key = self.spec, self.number_bits, self.merit_bits
        total = deep_ram(self.node_bits, spec.rows) + deep_ram(self.tally.size, spec.candidates, forward=True)
        total += linked_lists(self.owner.size, spec.capacity, spec.reuses)
        total += fifo(self.row.size, READ_AHEAD) + fifo(self.node_bits + 1, max(spec.longest, 2))
        for bits in self.digits:
            key -= bits
            item = key + self.span.size
            total += deep_ram(item, spec.candidates) + deep_ram(number, spec.candidates)
            total += ram(2 * number + 1, 1 << bits) + Resources(lut=item + 7 * number + 40, ff=3 * item + 3 * number)
        bits = self.node_bits + self.span.size + spec.score_bits
        return total + Resources(lut=4 * bits + 50, ff=7 * bits + 20)
