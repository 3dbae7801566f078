"""The module map's table: loaded from a stream, and read out for each module that has a hit."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import Outlet, moves
from trigforge.hdl_gen.tracking.deep_ram import LATENCY, DeepRam
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan

IN_FLIGHT = 8
_READ_DELAY = 1 + LATENCY


def request_layout(plan: ModuleMapPlan) -> data.StructLayout:
    return data.StructLayout({"module": plan.module_bits, "last": 1})


class ConnectionTable(wiring.Component):
    """Keeps the table that came on `table`, and answers each of `requests` with that module's `words`, one a cycle.

    A module that the table lacks gives no word. A `last` request gives one `last` word, whose other fields
    are zero. A table's first beat counts as a head, and a head's module is that whose turn it is.

    A table may begin only while `open`, and it is `loading` until its end. One that is too large is drained, and
    leaves `overflow` high until the next. After a reset the table is empty.
    """

    def __init__(self, plan: ModuleMapPlan) -> None:
        self.plan = plan
        super().__init__(
            {
                "table": In(stream.Signature(plan.table)),
                "open": In(1),
                "loading": Out(1),
                "overflow": Out(1),
                "requests": In(stream.Signature(request_layout(plan))),
                "words": Out(stream.Signature(plan.table)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.lists = lists = Ram(plan.listed, plan.modules, block=True)
        m.submodules.outlet = outlet = Outlet(plan.table, IN_FLIGHT)
        wiring.connect(m, outlet.o, wiring.flipped(self.words))
        modules = Signal(range(plan.modules + 1))
        address = Signal(range(plan.words + 1), reset_less=True)
        word = Signal(plan.word, reset_less=True)
        writing = Signal()
        m.submodules.stored = stored = DeepRam(plan.word.size, plan.words)
        m.d.comb += [stored.write_enable.eq(writing), stored.write_address.eq(address), stored.write_data.eq(word)]
        self._load(m, lists, modules, address, word, writing)

        request = Signal.like(self.requests.payload, name="request", reset_less=True)
        cursor = Signal.like(address, name="cursor")
        more = Signal(plan.listed["more"].shape, reset_less=True)
        listed = plan.listed(delayed(m, "listed", lists.read_data.as_value(), 1))
        known = delayed(m, "known", request.module < modules, 1)
        m.d.comb += lists.read_address.eq(self.requests.p.module)
        with m.FSM():
            with m.State("wait"):
                m.d.comb += self.requests.ready.eq(1)
                m.d.sync += request.eq(self.requests.payload)
                with m.If(self.requests.valid):
                    m.next = "look"
            with m.State("look"):
                m.next = "looked"
            with m.State("looked"):
                m.d.sync += [cursor.eq(Mux(request.last, 0, listed.start)), more.eq(Mux(request.last, 0, listed.more))]
                with m.If(known | request.last):
                    m.next = "read"
                with m.Else():
                    m.next = "wait"
            with m.State("read"), m.If(outlet.room):
                m.d.comb += outlet.reserve.eq(1)
                m.d.sync += [cursor.eq(cursor + 1), more.eq(more - 1)]
                with m.If(more == 0):
                    m.next = "wait"

        last = delayed(m, "closing", request.last, _READ_DELAY)
        m.d.comb += [
            stored.read_address.eq(delayed(m, "reading", cursor, 1)),
            outlet.i.valid.eq(delayed(m, "answering", outlet.reserve, _READ_DELAY, reset=True)),
            outlet.i.payload.eq(Mux(last, 1 << plan.word.size, stored.read_data)),
        ]
        return m

    def _load(self, m: Module, lists: Ram, modules: Signal, address: Signal, word: data.View, writing: Signal) -> None:
        """Each beat is in `word` a cycle later, and is `writing` to `address` if it fits."""
        plan, beat, first = self.plan, self.table.payload, ~self.loading
        listed = Signal(plan.listed, reset_less=True)
        module = Signal(plan.module_bits, reset_less=True)
        connections = Signal(range(plan.connections + 1), reset_less=True)
        fits = first | (~self.overflow & Mux(beat.head, modules != plan.modules, connections != plan.connections))
        m.d.comb += self.table.ready.eq(self.open | self.loading)
        m.d.sync += writing.eq(moves(self.table) & fits)
        with m.If(moves(self.table)):
            m.d.sync += [self.loading.eq(~beat.last), self.overflow.eq(~fits), word.eq(beat)]
            with m.If(first):
                m.d.sync += [address.eq(0), modules.eq(1), module.eq(0), connections.eq(0), listed.eq(0)]
                m.d.sync += [word.head.eq(1), word.module.eq(0)]
            with m.Elif(beat.head):
                m.d.sync += [address.eq(address + 1), modules.eq(modules + 1), module.eq(modules)]
                m.d.sync += [listed.start.eq(address + 1), listed.more.eq(0), word.module.eq(modules)]
            with m.Else():
                m.d.sync += [address.eq(address + 1), connections.eq(connections + 1), listed.more.eq(listed.more + 1)]
        m.d.comb += [lists.write_enable.eq(writing), lists.write_address.eq(module), lists.write_data.eq(listed)]
