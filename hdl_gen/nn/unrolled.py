"""The two unrolled forms of the MVAU, which take a whole vector on every cycle. Each input may come in its own time."""

from collections import Counter
from collections.abc import Iterator, Sequence

from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Dense
from trigforge.hdl_gen.arithmetic import Addend, products, shifted, total
from trigforge.hdl_gen.costs import LUT
from trigforge.hdl_gen.pipeline import Operand, Pipeline, Term


def signed_digits(value: int) -> Iterator[tuple[int, bool]]:
    """The fewest powers of two that add up to `value`: each one's exponent, and whether it is subtracted."""
    exponent = 0
    while value:
        if value & 1:
            digit = 2 - value % 4
            yield exponent, digit < 0
            value -= digit
        value, exponent = value >> 1, exponent + 1


def _odd(weight: int) -> tuple[int, int]:
    """The odd part of a weight's size, and the zero bits below it."""
    zeros = (weight & -weight).bit_length() - 1
    return abs(weight) >> zeros, zeros


def constant_sums(p: Pipeline, name: str, dense: Dense, x: Sequence[Term], result: Format) -> list[Term]:
    """An adder graph with no multiplier. A multiple of an input that several outputs need is made once."""
    rows = [[(index, weight) for index, weight in enumerate(row) if weight] for row in dense.weights.tolist()]
    uses = Counter((index, _odd(weight)[0]) for row in rows for index, weight in row)

    def multiple(index: int, term: Term, bits: int, minus: bool) -> Addend:
        # Where one input meets itself in several adders, Yosys shares logic between them, which puts a LUT before each.
        return Addend(shifted(p, f"{name}_x{index}", term, bits), minus, surcharge=LUT)

    def digits(index: int, weight: int) -> list[Addend]:
        return [multiple(index, x[index], *digit) for digit in signed_digits(weight)]

    shared = {
        (index, odd): total(p, f"{name}_x{index}_times{odd}", digits(index, odd), x[index].format * Format(odd, odd))
        for (index, odd), count in uses.items()
        if count > 1 and odd > 1
    }

    def addends(index: int, weight: int) -> list[Addend]:
        odd, zeros = _odd(weight)
        if (index, odd) not in shared:
            return digits(index, weight)
        return [multiple(index, shared[index, odd], zeros, weight < 0)]

    return [
        total(p, f"{name}_y{output}", [Addend(bias), *(part for pair in row for part in addends(*pair))], result)
        for output, (row, bias) in enumerate(zip(rows, dense.bias.tolist(), strict=True))
    ]


def loadable_sums(
    p: Pipeline,
    name: str,
    weights: Sequence[Sequence[Operand]],
    biases: Sequence[Operand],
    x: Sequence[Term],
    result: Format,
    *,
    pairs: int,
) -> list[Term]:
    """One multiplier for each MAC, but for the first `pairs` pairs of inputs, which use Winograd's inner product.

    `(x0 + w1) * (x1 + w0)` is `w0 * x0 + w1 * x1` plus `x0 * x1`, which all outputs share, plus `w0 * w1`, which the
    biases must already have had taken off.
    """

    def crossed(label: str, index: int, weight: Operand) -> Term:
        return total(p, label, [Addend(x[index]), Addend(weight)])

    surplus = [part for k in range(0, 2 * pairs, 2) for part in products(p, f"{name}_xx{k}", x[k], x[k + 1])]
    common = [Addend(total(p, f"{name}_xx", surplus), negative=True)] if pairs else []
    sums = []
    for output, (row, bias) in enumerate(zip(weights, biases, strict=True)):
        addends, label = [Addend(bias), *common], f"{name}_y{output}"
        for k in range(0, 2 * pairs, 2):
            left, right = crossed(f"{label}_a{k}", k, row[k + 1]), crossed(f"{label}_b{k}", k + 1, row[k])
            addends += products(p, f"{label}_p{k}", left, right)
        for k in range(2 * pairs, len(x)):
            addends += products(p, f"{label}_p{k}", x[k], row[k])
        sums.append(total(p, label, addends, result))
    return sums
