"""Products and sums in a pipeline, with widths that follow from value ranges."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import mul

from amaranth import Cat, Const, Module, Mux, Signal, Value

from trigforge.golden.formats import Format
from trigforge.hdl_gen.costs import MULTIPLIER, adder_cost
from trigforge.hdl_gen.pipeline import Operand, Pipeline, Term, format_of, ready
from trigforge.hdl_gen.resources import multiplier

#: The signed widths of a DSP48E2's two ports.
WIDE_PORT, NARROW_PORT = 27, 18
#: Up to this many, the adders of a constant factor are less of a device than a DSP is.
FEW_DIGITS = 3


@dataclass(frozen=True)
class Addend:
    """`operand`, or its negative. One that is not negative may bring a bit, `carry`, that is to be added too."""

    operand: Operand
    negative: bool = False
    carry: Term | None = None
    #: It counts 2 to this power times. One that is shifted has no carry.
    shift: int = 0
    #: Whether other sums read it too.
    shared: bool = False


def wire(m: Module, name: str, value: Value) -> Signal:
    """`value` with a name. Amaranth builds an expression again at each use, and a signal only once."""
    named = Signal(value.shape(), name=name)
    m.d.comb += named.eq(value)
    return named


def delayed(m: Module, name: str, value: Value, cycles: int, *, reset: bool = False) -> Value:
    for cycle in range(cycles):
        later = Signal(value.shape(), name=f"{name}{cycle + 1}", reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def resized(value: Value, width: int) -> Value:
    """The low `width` bits of `value` in two's complement."""
    if len(value) >= width:
        return value[:width]
    return Cat(value, (value[-1] if value.shape().signed else Const(0, 1)).replicate(width - len(value)))


def chosen(values: Sequence[Value], index: Value) -> Value:
    """`values[index]` from a tree of two-way choices, which Yosys packs four to a LUT. Any other index gives junk."""
    for bit in index:
        pairs = zip(values[::2], values[1::2], strict=False)
        values = [*(Mux(bit, odd, even) for even, odd in pairs), *values[len(values) // 2 * 2 :]]
    return values[0]


def signed_width(values: Format) -> int:
    return values.width + (not values.signed)


def shifted(p: Pipeline, name: str, operand: Operand, bits: int) -> Operand:
    """`operand` times 2 to the power `bits`, rounded down."""

    def moved(value: int) -> int:
        return value << bits if bits > 0 else value >> -bits

    if bits == 0:
        return operand
    if isinstance(operand, int):
        return moved(operand)
    result = Format(moved(operand.format.lo), moved(operand.format.hi))
    return p.op(name, 0, result, lambda value: value.shift_left(bits), operand)


def _cuts(values: Format, port: int) -> range:
    """The bits at which an operand is cut into pieces that fit `port`. All but the top piece are unsigned."""
    return range(0, max(signed_width(values) - 1, 1), port - 1)


def _ports(a: Format, b: Format) -> tuple[int, int]:
    choices = ((WIDE_PORT, NARROW_PORT), (NARROW_PORT, WIDE_PORT))
    return min(choices, key=lambda ports: len(_cuts(a, ports[0])) * len(_cuts(b, ports[1])))


def product_count(a: Format, b: Format) -> int:
    """The DSPs that `products` takes."""
    port_a, port_b = _ports(a, b)
    return len(_cuts(a, port_a)) * len(_cuts(b, port_b))


def _factor(operand: Operand, other: Operand) -> Operand:
    """Beside an unsigned value, a negative constant would reach Yosys at the product's width and take two DSPs."""
    return abs(operand) if isinstance(operand, int) and not format_of(other).signed else operand


def products(p: Pipeline, name: str, a: Operand, b: Operand) -> list[Addend]:
    """Addends that make up `a * b`. Each takes one DSP."""

    def pieces(operand: Operand, port: int) -> Iterator[tuple[int, Operand]]:
        *lower, top = _cuts(format_of(operand), port)
        digit = Format.of_bits(port - 1, signed=False)
        for cut in lower:
            if isinstance(operand, int):
                yield cut, operand >> cut & digit.hi
            else:
                yield cut, p.op(f"{name}_piece", 0, digit, partial(Value.shift_right, amount=cut), operand)
        yield top, shifted(p, f"{name}_piece", operand, -top)

    port_a, port_b = _ports(format_of(a), format_of(b))
    addends, rights = [], list(pieces(b, port_b))
    for cut_a, left in pieces(a, port_a):
        for cut_b, right in rights:
            x, y = _factor(left, right), _factor(right, left)
            product = p.op(name, MULTIPLIER, format_of(x) * format_of(y), mul, x, y, luts=0)
            p.parts += multiplier(format_of(x).width, format_of(y).width)
            addends.append(Addend(shifted(p, f"{name}_placed", product, cut_a + cut_b), (x, y) != (left, right)))
    return addends


def signed_digits(value: int) -> Iterator[tuple[int, bool]]:
    """The fewest powers of two that add up to `value`: each one's exponent, and whether it is subtracted."""
    exponent = 0
    while value:
        if value & 1:
            digit = 2 - value % 4
            yield exponent, digit < 0
            value -= digit
        value, exponent = value >> 1, exponent + 1


def scaling_count(x: Format, gains: Format) -> int:
    """The DSPs that `scaled` takes: none for one constant of a few signed digits."""
    return 0 if gains.lo == gains.hi and len(list(signed_digits(gains.lo))) <= FEW_DIGITS else product_count(x, gains)


def scaled(p: Pipeline, name: str, x: Operand, gain: Operand) -> list[Addend]:
    """Addends that make up `x * gain`."""
    gains = format_of(gain)
    if scaling_count(format_of(x), gains):
        return products(p, name, x, gain)
    return [Addend(x, negative, shift=exponent) for exponent, negative in signed_digits(gains.lo)]


def add(a: Value, b: Value, carry: Value | None = None, *, width: int) -> Value:
    """The low `width` bits of `a + b + carry`, on one carry chain."""
    left, right = resized(a, width), resized(b, width)
    # The carry enters through a bit below the sum. Cutting the result also keeps Yosys from merging two adders into
    # a carry-save tree, which takes more LUTs.
    return (left + right)[:width] if carry is None else (Cat(carry, left) + Cat(carry, right))[1:-1]


def _placed(addend: Addend, low: int) -> Format:
    """Its operand's values, in units of 2 to the power `low`."""
    values, shift = format_of(addend.operand), addend.shift - low
    return Format(values.lo << shift, values.hi << shift) if shift else values


def _merged(p: Pipeline, name: str, a: Addend, b: Addend, bits: int | None) -> Addend:
    if a.negative and not b.negative:
        a, b = b, a
    low, subtracts = min(a.shift, b.shift), a.negative != b.negative
    left, right = _placed(a, low), _placed(b, low)
    carries = [] if subtracts else [carry for carry in (a.carry, b.carry) if carry]
    result = left + (Format(-right.hi, -right.lo) if subtracts else right + Format(0, int(bool(carries))))
    if bits and signed_width(result) > bits - low > 0:
        result = Format.of_bits(bits - low, signed=True)
    width, unsigned = result.width, not (left.signed or right.signed)
    cost, operands = adder_cost(width + bool(carries)), (a.operand, b.operand, *carries[:1])
    # Yosys merges an adder with one whose whole result only it reads, into a carry-save tree that is both larger and
    # deeper. `x & x` keeps them apart, and every tool makes a wire of it later.
    fresh = p.start(cost, *operands), 0
    chained = [not (carries or each.shared) and each.shift == low and ready(each.operand) > fresh for each in (a, b)]

    def build(x: Value, y: Value, *carry: Value) -> Value:
        x, y = (
            value & value if apart else value.shift_left(each.shift - low) if each.shift > low else value
            for value, each, apart in zip((x, y), (a, b), chained, strict=True)
        )
        if carry:
            return add(x, y, *carry, width=width)
        if not unsigned:
            x, y = resized(x, width), resized(y, width)
        return (x - y if subtracts else x + y)[:width]

    # Where only one of two unsigned operands has a bit, the carry chain needs no LUT.
    overlap = (min(left.width, right.width) if unsigned and not subtracts else width) - abs(a.shift - b.shift)
    summed = p.op(name, cost, result, build, *operands, luts=max(overlap, 0))
    left_over = a.carry if subtracts else carries[1] if carries[1:] else None
    return Addend(summed, a.negative, left_over, low)


def tree(p: Pipeline, name: str, addends: Iterable[Addend], bits: int | None = None) -> Addend:
    """The sum, with the addends that come late added last. At most one carry is left over.

    If it is known to fit `bits` signed bits, no adder is wider: what wraps on the way comes right in the end.
    """

    def entry(order: int, addend: Addend) -> tuple[tuple[int, int], int, int, int, Addend]:
        top = format_of(addend.operand).magnitude.bit_length() + addend.shift
        return ready(addend.operand), top, addend.shift, order, addend

    wanted = [addend for addend in addends if addend.operand != 0] or [Addend(0)]
    heap = sorted(entry(order, addend) for order, addend in enumerate(wanted))
    for order in range(len(heap), 2 * len(heap) - 1):
        first, second = heapq.heappop(heap)[-1], heapq.heappop(heap)[-1]
        heapq.heappush(heap, entry(order, _merged(p, f"{name}{order - len(wanted)}", first, second, bits)))
    return heap[0][-1]


def total(p: Pipeline, name: str, addends: Iterable[Addend], result: Format | None = None) -> Term:
    """The sum of addends that have no carries, which may be known to lie in `result`."""
    bits = None if result is None else signed_width(result)
    summed = tree(p, f"{name}_", addends, bits)
    if summed.negative:
        summed = _merged(p, f"{name}_negated", Addend(0, shift=summed.shift), summed, bits)
    operand = shifted(p, f"{name}_placed", summed.operand, summed.shift)
    if isinstance(operand, Term) and result in (None, operand.format):
        return operand
    return p.op(name, 0, result or format_of(operand), lambda value: value, operand)


def registered_sum(m: Module | None, name: str, values: Sequence[Value | None], each: Format) -> Term:
    """The sum of values that come together, from a register. Its `cycle` says how much later that is."""
    p = Pipeline(m)
    return p.held(total(p, name, (Addend(Term(value, each, name=name)) for value in values)))
