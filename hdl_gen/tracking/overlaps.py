"""The overlap remover: a store of candidates, a radix sort and a judge."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import AxiLite, Registers
from trigforge.hdl_gen.tracking.overlaps_judge import Judge
from trigforge.hdl_gen.tracking.overlaps_plan import OverlapsPlan
from trigforge.hdl_gen.tracking.overlaps_sorter import DigitSorter
from trigforge.hdl_gen.tracking.overlaps_store import CandidateStore


class OverlapRemover(wiring.Component):
    """Of an event's track candidates, puts out those that stay by the rule of `OverlapsSpec`, best first.

    Candidates come on `i` at a hit a cycle, and are numbered from 0 as they come. A candidate's last hit has `end` or
    `last`, and its score. It must not have a hit twice. `shared` and `by_length` must hold still during an event.
    The cycles depend on the data, and `OverlapsPlan.bound` limits them. Only the sort's queues are swept, so a small
    event is quick in a large design.

    An event past a limit is drained, and its closing beat has a status. The next event is unharmed.
    """

    def __init__(self, plan: OverlapsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "shared": In(plan.length_bits),
                "by_length": In(1),
                "i": In(stream.Signature(plan.candidate_beat)),
                "o": Out(stream.Signature(plan.track_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        plan = self.plan
        m.submodules.store = store = CandidateStore(plan)
        m.submodules.judge = judge = Judge(plan)
        candidates, key_bits = store.unsorted, plan.merit_bits
        for stage, bits in enumerate(plan.digits):
            m.submodules[f"sorter{stage}"] = sorter = DigitSorter(plan, key_bits, bits)
            wiring.connect(m, candidates, sorter.i)
            candidates, key_bits = sorter.o, key_bits - bits
        wiring.connect(m, candidates, store.ranked)
        wiring.connect(m, wiring.flipped(self.i), store.i)
        wiring.connect(m, store.seen, judge.seen)
        wiring.connect(m, store.rows, judge.rows)
        wiring.connect(m, judge.o, wiring.flipped(self.o))
        m.d.comb += [
            store.by_length.eq(self.by_length),
            store.done.eq(judge.done),
            judge.shared.eq(self.shared),
            judge.status.eq(store.status),
        ]
        return m


class OverlapsCircuit(wiring.Component):
    """An `OverlapRemover` with its settings in registers."""

    def __init__(self, plan: OverlapsPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "control": In(AxiLite()),
                "candidates": In(stream.Signature(plan.candidate_beat)),
                "tracks": Out(stream.Signature(plan.track_beat)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.registers = registers = Registers(self.plan.settings)
        m.submodules.remover_kernel = remover = OverlapRemover(self.plan)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.candidates), remover.i)
        wiring.connect(m, remover.o, wiring.flipped(self.tracks))
        m.d.comb += [remover.shared.eq(registers.values.shared), remover.by_length.eq(registers.values.by_length)]
        return m
