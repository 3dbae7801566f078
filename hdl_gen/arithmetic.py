"""Pipelined products and sums whose widths follow from value ranges, and which keep to a path cost of 4.

Nothing here stalls or is reset. Each function that builds has a twin that says what it takes, for planners.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth import Cat, Const, Module, Signal, Value

from trigforge.golden.formats import Format
from trigforge.hdl_gen.memories import shape_of

#: The signed widths of a DSP48E2's two ports.
WIDE_PORT, NARROW_PORT = 27, 18
#: The widest sum of which two fit in a cycle, leaving a bit for a carry in.
NARROW_SUM = 31


@dataclass(frozen=True)
class Term:
    """`value`, plus the bit `carry` if there is one. Their total lies in `format`."""

    value: Value
    format: Format
    carry: Value | None = None


def held(m: Module, name: str, term: Term) -> Term:
    """`term`, one cycle later."""
    values = Format(term.format.lo - (term.carry is not None), term.format.hi)
    value = Signal(shape_of(values), name=name, reset_less=True)
    m.d.sync += value.eq(term.value)
    return Term(value, term.format, None if term.carry is None else delayed(m, f"{name}_carry", term.carry, 1))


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
    fill = value[-1] if value.shape().signed else Const(0, 1)
    return value[:width] if len(value) >= width else Cat(value, fill.replicate(width - len(value)))


def signed_width(values: Format) -> int:
    return values.width + (not values.signed)


def _cuts(values: Format, port: int) -> range:
    """The bits at which an operand is cut into pieces that fit `port`. All but the top piece are unsigned."""
    return range(0, max(signed_width(values) - 1, 1), port - 1)


def _ports(a: Format, b: Format) -> tuple[int, int]:
    choices = ((WIDE_PORT, NARROW_PORT), (NARROW_PORT, WIDE_PORT))
    return min(choices, key=lambda ports: len(_cuts(a, ports[0])) * len(_cuts(b, ports[1])))


def product_count(a: Format, b: Format) -> int:
    """How many terms `products` gives, which is also the DSPs that it takes."""
    port_a, port_b = _ports(a, b)
    return len(_cuts(a, port_a)) * len(_cuts(b, port_b))


def products(m: Module, name: str, a: Term, b: Term) -> list[Term]:
    """Terms that add up to `a * b`, one cycle later. Each takes one DSP."""

    def pieces(term: Term, port: int) -> list[tuple[int, Term]]:
        *lower, top = _cuts(term.format, port)
        bits = resized(term.value, term.format.width)
        highest = bits[top:].as_signed() if term.format.signed else bits[top:]
        return [
            *((cut, Term(bits[cut : cut + port - 1], Format.of_bits(port - 1, signed=False))) for cut in lower),
            (top, Term(highest, Format(term.format.lo >> top, term.format.hi >> top))),
        ]

    port_a, port_b = _ports(a.format, b.format)
    terms = []
    for cut_a, left in pieces(a, port_a):
        for cut_b, right in pieces(b, port_b):
            product = held(m, name, Term(left.value * right.value, left.format * right.format))
            terms.append(shifted(product, cut_a + cut_b))
    return terms


def shifted(term: Term, bits: int) -> Term:
    return Term(term.value.shift_left(bits), Format(term.format.lo << bits, term.format.hi << bits)) if bits else term


def add(a: Value, b: Value, carry: Value | None, values: Format) -> Value:
    """`a + b + carry` on one carry chain, for a result in `values`."""
    left, right = resized(a, values.width), resized(b, values.width)
    # The carry enters through a bit below the sum. Cutting the result also keeps Yosys from merging two adders into
    # a carry-save tree, which takes more LUTs.
    bits = (left + right)[: values.width] if carry is None else (Cat(carry, left) + Cat(carry, right))[1:-1]
    return bits.as_signed() if values.signed else bits


def _fan_in(total: Format) -> int:
    return 4 if total.width <= NARROW_SUM else 2


def tree_delay(count: int, total: Format) -> int:
    """The cycles that `tree` takes for `count` terms."""
    return 0 if count == 1 else 1 + tree_delay(-(-count // _fan_in(total)), total)


def tree(m: Module, name: str, terms: Sequence[Term], total: Format) -> Term:
    """The sum of `terms`, which is known to lie in `total`. At most one carry is left over."""

    def merged(group: Sequence[Term]) -> Term:
        if len(group) == 1:
            return group[0]
        halves = merged(group[: len(group) // 2]), merged(group[len(group) // 2 :])
        a, b = (replace(half, value=wire(m, f"{name}_pair", half.value)) if group[2:] else half for half in halves)
        used, spare = (b.carry, None) if a.carry is None else (a.carry, b.carry)
        both = Format(a.format.lo + b.format.lo, a.format.hi + b.format.hi)
        return Term(add(a.value, b.value, used, Format(both.lo - (spare is not None), both.hi)), both, spare)

    fan_in = _fan_in(total)
    for level in range(tree_delay(len(terms), total)):
        groups = [terms[start : start + fan_in] for start in range(0, len(terms), fan_in)]
        terms = [held(m, f"{name}_l{level}_{index}", merged(group)) for index, group in enumerate(groups)]
    return terms[0]


def scaling_count(x: Format, gains: Format) -> int:
    """The DSPs that `scaled` takes: none for one constant power of two."""
    return 0 if gains.lo == gains.hi and gains.lo > 0 and gains.lo.bit_count() == 1 else product_count(x, gains)


def scaled(m: Module, name: str, x: Term, gain: Term) -> list[Term]:
    """Terms that add up to `x * gain`: at once if that is only a shift, and otherwise one cycle later."""
    if scaling_count(x.format, gain.format):
        return products(m, name, x, gain)
    return [shifted(x, gain.format.lo.bit_length() - 1)]
