"""The distance lanes, and the limit on neighbours. Neither ever stalls."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.hdl_gen.arithmetic import delayed, registered_sum
from trigforge.hdl_gen.memories import read_rom
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan

#: The cycles from the pairs that were found to those that are kept.
LIMIT_DELAY = 4


def _difference_bits(plan: RadiusPlan) -> int:
    return max(plan.sorter.width, plan.reach_bits + 1) + 1


def lane_delay(plan: RadiusPlan) -> int:
    """The cycles from a point to `near`."""
    return 3 + registered_sum(None, "", [None] * plan.sorter.dimensions, Format(0, 1 << 2 * plan.reach_bits)).cycle


def _unsigned(coordinate: Value) -> Value:
    """The coordinate plus half its range. Differences stay the same, and need no sign extension."""
    return Cat(coordinate[:-1], ~coordinate[-1])


class Member(wiring.Component):
    """Holds one point of the group, from the cycle after `load`.

    Each coordinate is negated and offset by `2**reach_bits`. Adding another point's then gives a number with no
    high bit set just when the two are close enough for their difference to need squaring.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        self.plan, size = plan, plan.sorter
        super().__init__(
            {
                "load": In(1),
                "i": In(size.stored),
                "offsets": Out(_difference_bits(plan)).array(size.dimensions),
                "index": Out(size.count),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        wanted = [(1 << self.plan.reach_bits) - _unsigned(self.i.point[k]) for k in range(len(self.offsets))]
        for out, value in zip([*self.offsets, self.index], [*wanted, self.i.index], strict=True):
            held = Signal.like(out, name=f"held_{out.name}", reset_less=True)
            m.d.comb += out.eq(held)
            with m.If(self.load):
                m.d.sync += held.eq(value)
        return m


class Lanes(wiring.Component):
    """Compares one `point` with each member of the group: `near` is d^2 <= `limit`. Latency `lane_delay`, II 1.

    `offsets` are those of the members, one cycle after the point. A difference too large for the table of squares
    decides the pair by itself, so for radii up to 31 each bit of a square is one six-input LUT.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        self.plan, size = plan, plan.sorter
        super().__init__(
            {
                "limit": In(2 * plan.reach_bits),
                "point": In(size.point),
                "offsets": In(_difference_bits(plan)).array(plan.group, size.dimensions),
                "near": Out(plan.group),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        centre, low_bits = 1 << plan.reach_bits, plan.reach_bits + 1
        squares, values = [(offset - centre) ** 2 for offset in range(2 * centre)], Format(0, centre**2)
        point = [delayed(m, f"x{k}_", _unsigned(self.point[k]), 1) for k in range(plan.sorter.dimensions)]
        near = []
        for lane, offsets in enumerate(self.offsets):
            # Without the attribute, Yosys spends minutes looking for a RAM with this many read ports.
            table = memory.Memory(shape=values.width, depth=len(squares), init=squares, attrs={"rom_style": "logic"})
            m.submodules[f"squares{lane}"] = table
            terms, all_bits = [], 0
            for coordinate, offset in zip(point, offsets, strict=True):
                difference, port = (coordinate + offset)[: len(offset)], table.read_port()
                m.d.comb += port.addr.eq(difference[:low_bits])
                terms.append(port.data)
                all_bits |= difference
            high_bits = delayed(m, f"lane{lane}_high_bits", Value.cast(all_bits)[low_bits:], 1)
            far = delayed(m, f"lane{lane}_far", high_bits.any(), lane_delay(plan) - 3)
            distance = registered_sum(m, f"lane{lane}_sum", terms, values).value
            near.append(~far & (distance <= self.limit))
        m.d.comb += self.near.eq(delayed(m, "near", Cat(near), 1))
        return m


class Limiter(wiring.Component):
    """Keeps the first `most` pairs that one member `found` since its `first` window. Latency `LIMIT_DELAY`, II 1.

    A window's pairs are in order from bit `turn` upwards and round. With `most` zero, all are kept.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        self.size = size = plan.sorter
        super().__init__(
            {
                "most": In(size.count),
                "first": In(1),
                "turn": In(size.bank_bits),
                "found": In(size.banks),
                "kept": Out(size.banks),
                "cut": Out(range(size.banks + 1)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, banks = Module(), self.size.banks
        rows = [
            [found.bit_count(), *(_rank(found, turn, bank, banks) for bank in range(banks))]
            for turn in range(banks)
            for found in range(1 << banks)
        ]
        columns = read_rom(m, "ranks", Cat(self.found, self.turn), rows)
        total = delayed(m, "total", columns[0], 1)
        ranks = [delayed(m, f"rank{bank}_", rank, 2) for bank, rank in enumerate(columns[1:])]

        # It feeds itself, so without a reset it would keep the X that its ROM gives at power-up.
        left = Signal.like(self.most)
        allowed = Signal(range(banks + 1), reset_less=True)
        quota = Mux(delayed(m, "first", self.first, 2), self.most, left)
        plenty = (self.most == 0) | quota[self.size.bank_bits :].any()
        remainder = quota - total
        m.d.sync += [allowed.eq(Mux(plenty, banks, quota)), left.eq(Mux(remainder[-1], 0, remainder))]

        kept = delayed(m, "found", self.found, 3) & Cat(rank < allowed for rank in ranks)
        surplus = delayed(m, "late_total", total, 1) - allowed
        m.d.comb += self.kept.eq(delayed(m, "kept", kept, 1))
        m.d.comb += self.cut.eq(delayed(m, "cut", Mux(surplus[-1], 0, surplus[:-1]), 1))
        return m


def _rank(found: int, turn: int, bank: int, banks: int) -> int:
    """How many bits of `found` come before bit `bank`, counting from bit `turn`."""
    ordered = (found | found << banks) >> turn
    return (ordered & (1 << (bank - turn) % banks) - 1).bit_count()
