"""A pipelined union-find in which every parent is smaller than its child, so that a root is its set's label."""

from itertools import pairwise

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.tracking.components_plan import RING, ComponentsPlan
from trigforge.hdl_gen.tracking.deep_ram import LATENCY, DeepRam
from trigforge.hdl_gen.tracking.linked_bits import BITS_LATENCY, LinkedBits

#: The stage of the ring that has a node's parent: a cycle after its bit, which decides what is written.
PARENT_LATENCY = BITS_LATENCY + 1


class Task(enum.Enum, shape=2):  # type: ignore[call-arg]
    #: Join the sets of `high` and `low`.
    MERGE = 0
    #: Say which nodes of `high`'s group have a parent.
    SCAN = 1
    #: Give the root of `high`, and make it the parent. Each smaller node with a parent must have had its turn.
    LABEL = 2
    #: The second step of LABEL, which only the ring itself starts.
    RESOLVE = 3


#: Bits that come back with a job's answer as they were sent.
TAG = data.StructLayout({"ends": 1, "last": 1})


def job_layout(plan: ComponentsPlan) -> data.StructLayout:
    """`low` is below `high` for MERGE, and 0 otherwise."""
    return data.StructLayout({"task": Task, "high": plan.index_bits, "low": plan.index_bits, "tag": TAG})


class UnionFindPort(wiring.Signature):
    """Jobs and their answers, as the one who asks sees them. Answers come in order and cannot stall."""

    def __init__(self, plan: ComponentsPlan) -> None:
        def answers(**fields: int) -> stream.Signature:
            layout = data.StructLayout({"node": plan.index_bits, **fields, "tag": TAG})
            return stream.Signature(layout, always_ready=True)

        super().__init__(
            {
                "jobs": Out(stream.Signature(job_layout(plan))),
                "scans": In(answers(linked=plan.label_lanes)),
                "labels": In(answers(label=plan.index_bits)),
            }
        )


class UnionFind(wiring.Component):
    """Takes one step on every cycle, for whichever of `RING` jobs is passing the memories.

    A step of MERGE looks at the higher of its two nodes. A root is linked under the lower node, which ends the job.
    Any other node is replaced by its parent, and the job goes round again unless the two have met. The node that the
    walk came from is pointed at that parent too (path splitting), which keeps walks short in any order of edges.
    SCAN takes one step and LABEL two.

    `clear` makes every node a set of its own, in one cycle. It and the first SCAN of an event must wait for `idle`.
    `steps` shows each step of a MERGE, with `last` on its final one.
    """

    def __init__(self, plan: ComponentsPlan) -> None:
        self.plan = plan
        step = data.StructLayout({"node": plan.index_bits, "last": 1})
        super().__init__(
            {
                "port": In(UnionFindPort(plan)),
                "clear": In(1),
                "idle": Out(1),
                "steps": Out(stream.Signature(step, always_ready=True)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        # Jobs cannot harm each other. Linking is atomic, and a splitting write, however late, only moves a node
        # that has a parent to a smaller node of the same set.
        m = Module()
        plan, jobs, scans, labels = self.plan, self.port.jobs, self.port.scans, self.port.labels
        m.submodules.bits = bits = LinkedBits(plan)
        m.submodules.parents = parents = DeepRam(plan.index_bits, plan.spec.capacity, forward=True)

        walk = data.StructLayout(
            {**job_layout(plan).members, "high_from": plan.index_bits, "low_from": plan.index_bits}
        )
        ring = [Signal(walk, name=f"stage{stage}", reset_less=True) for stage in range(RING)]
        valid = Signal(RING)
        reading, testing, writing, leaving = ring[0], ring[BITS_LATENCY], ring[PARENT_LATENCY], ring[-1]
        assert RING == PARENT_LATENCY + 2
        m.d.sync += [later.eq(earlier) for earlier, later in pairwise(ring)]
        m.d.comb += [
            self.idle.eq(~valid.any()),
            bits.clear.eq(self.clear),
            bits.node.eq(reading.high),
            # After a step of MERGE its node has a parent either way, so the bit is set before it is known.
            bits.set.eq(valid[0] & (reading.task == Task.MERGE)),
            parents.read_address.eq(ring[PARENT_LATENCY - LATENCY].high),
        ]

        linked = Signal(reset_less=True)
        target = Signal(plan.index_bits, reset_less=True)
        m.d.sync += [
            linked.eq(bits.linked),
            target.eq(Mux(bits.linked, testing.high_from, testing.high)),
            parents.write_enable.eq(valid[BITS_LATENCY] & (bits.linked | (testing.task == Task.MERGE))),
            scans.valid.eq(valid[BITS_LATENCY] & (testing.task == Task.SCAN)),
            scans.p.linked.eq(bits.group),
            labels.valid.eq(valid[BITS_LATENCY] & (testing.task == Task.RESOLVE)),
        ]

        present, merging = valid[PARENT_LATENCY], writing.task == Task.MERGE
        upper = Mux(linked, parents.read_data, writing.high)
        m.d.comb += [
            parents.write_address.eq(target),
            parents.write_data.eq(Mux(linked, parents.read_data, writing.low)),
            labels.p.label.eq(upper),
        ]
        for answer in (scans, labels):
            m.d.comb += [answer.p.node.eq(writing.high_from), answer.p.tag.eq(writing.tag)]

        above = Signal(plan.index_bits, reset_less=True)
        swap = Signal(reset_less=True)
        again = Signal()
        apart = linked & (parents.read_data != writing.low)
        m.d.sync += [
            above.eq(upper),
            swap.eq(merging & (parents.read_data < writing.low)),
            again.eq(present & Mux(merging, apart, writing.task == Task.LABEL)),
            valid.eq(Cat(again | jobs.valid, valid[:-1])),
        ]
        m.d.comb += [
            jobs.ready.eq(~again),
            self.steps.valid.eq(valid[-1] & (leaving.task == Task.MERGE)),
            self.steps.p.node.eq(leaving.high),
            self.steps.p.last.eq(~again),
        ]

        with m.If(~again):
            # A walk starts by coming from its own node, so its first splitting write changes nothing.
            m.d.sync += reading.eq(Cat(jobs.payload, jobs.p.high, jobs.p.low))
        with m.Else():
            m.d.sync += [
                reading.eq(leaving),
                reading.task.eq(Mux(leaving.task == Task.MERGE, Task.MERGE, Task.RESOLVE)),
            ]
            with m.If(swap):
                m.d.sync += [
                    reading.high.eq(leaving.low),
                    reading.high_from.eq(leaving.low_from),
                    reading.low.eq(above),
                    reading.low_from.eq(leaving.high),
                ]
            with m.Else():
                m.d.sync += [reading.high.eq(above), reading.high_from.eq(leaving.high)]
        return m
