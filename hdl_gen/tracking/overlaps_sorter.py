"""One stage of the radix sort that ranks the overlap remover's candidates."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.tracking.deep_ram import DeepRam, beside_read
from trigforge.hdl_gen.tracking.overlaps_plan import OverlapsPlan


class DigitSorter(wiring.Component):
    """Sorts an event's candidates by the lowest `digit_bits` of their key, highest first, and drops those bits.

    Equals keep their order, so a chain of these sorts by the whole key. Each digit has a queue, threaded through the
    candidates. A candidate takes 2 cycles to come in and 4 to go out. Each digit takes 2 to go out, which empties its
    queue, and 1 to be emptied after reset.
    """

    def __init__(self, plan: OverlapsPlan, key_bits: int, digit_bits: int) -> None:
        self.plan, self.digit_bits = plan, digit_bits
        super().__init__(
            {
                "i": In(stream.Signature(plan.ranked(key_bits))),
                "o": Out(stream.Signature(plan.ranked(key_bits - digit_bits))),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        place, most, bits = self.plan.number_bits, self.plan.spec.candidates, self.digit_bits
        arriving, leaving = Cat(self.i.p.key[bits:], self.i.p.span), Cat(self.o.p.key, self.o.p.span)
        m.submodules.queues = queues = Ram(data.StructLayout({"any": 1, "head": place, "tail": place}), 1 << bits)
        m.submodules.items = items = DeepRam(len(arriving), most)
        m.submodules.links = links = DeepRam(place, most)

        digit = Signal(bits, init=(1 << bits) - 1)
        count, at, tail = (Signal(place, name=name, reset_less=True) for name in ("count", "at", "tail"))
        item = Signal(len(arriving), reset_less=True)
        more = Signal(reset_less=True)
        asking = Signal()
        arrived = beside_read(m, "asked", asking, reset=True)
        queue = queues.read_data
        m.d.comb += [
            queues.read_address.eq(digit),
            queues.write_address.eq(digit),
            queues.write_data.head.eq(Mux(queue.any, queue.head, count)),
            queues.write_data.tail.eq(count),
            items.write_address.eq(count),
            items.write_data.eq(arriving),
            items.read_address.eq(at),
            links.read_address.eq(at),
            leaving.eq(item),
        ]
        m.d.sync += [links.write_enable.eq(0), links.write_address.eq(queue.tail), links.write_data.eq(count)]

        def next_digit(onwards: str, after_all: str) -> None:
            m.d.sync += digit.eq(digit - 1)
            with m.If(digit == 0):
                m.next = after_all
            with m.Else():
                m.next = onwards

        with m.FSM():
            with m.State("WIPE"):
                m.d.comb += queues.write_enable.eq(1)
                m.d.sync += count.eq(0)
                next_digit("WIPE", "FILL")
            with m.State("FILL"):
                m.d.comb += queues.read_address.eq(self.i.p.key)
                with m.If(self.i.valid & self.i.p.last):
                    m.next = "OPEN"
                with m.Elif(self.i.valid):
                    m.next = "APPEND"
            with m.State("APPEND"):
                m.d.comb += [self.i.ready.eq(1), items.write_enable.eq(1), queues.write_enable.eq(1)]
                m.d.comb += [queues.write_address.eq(self.i.p.key), queues.write_data.any.eq(1)]
                m.d.sync += [links.write_enable.eq(queue.any), count.eq(count + 1)]
                m.next = "FILL"
            with m.State("OPEN"):
                m.next = "EMPTY"
            with m.State("EMPTY"):
                m.d.comb += queues.write_enable.eq(1)
                m.d.sync += [at.eq(queue.head), tail.eq(queue.tail)]
                with m.If(queue.any):
                    m.next = "ASK"
                with m.Else():
                    next_digit("OPEN", "CLOSE")
            with m.State("ASK"):
                m.d.comb += asking.eq(1)
                m.next = "FETCH"
            with m.State("FETCH"):
                with m.If(arrived):
                    m.d.sync += [item.eq(items.read_data), at.eq(links.read_data), more.eq(at != tail)]
                    m.next = "OFFER"
            with m.State("OFFER"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready & more):
                    m.d.comb += asking.eq(1)
                    m.next = "FETCH"
                with m.Elif(self.o.ready):
                    next_digit("OPEN", "CLOSE")
            with m.State("CLOSE"):
                m.d.comb += [self.o.valid.eq(1), self.o.p.last.eq(1)]
                with m.If(self.o.ready):
                    m.next = "RELEASE"
            with m.State("RELEASE"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += count.eq(0)
                m.next = "FILL"
        return m
