"""The two unrolled forms of the MVAU, which take a whole vector on every cycle. Each input may come in its own time."""

from collections.abc import Sequence
from functools import partial

from amaranth import Cat, Mux, Value

from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Dense
from trigforge.golden.nn.steps import Step
from trigforge.hdl_gen.arithmetic import Addend, products, resized, signed_width, total, tree
from trigforge.hdl_gen.costs import LUT
from trigforge.hdl_gen.nn.adder_graph import Parts, adder_graph
from trigforge.hdl_gen.nn.requantiser import Lane, absorbable, requantise
from trigforge.hdl_gen.pipeline import BIT, Operand, Pipeline, Term, format_of


def top_bit_turned(value: Value) -> Value:
    return Cat(value[:-1], ~value[-1])


def _under_a_one(value: Value, *, bit: int) -> Value:
    return Cat(resized(value, bit), 1)


class _GraphSums:
    """An adder graph in a pipeline. Each value is held with an offset that keeps it from being negative.

    With no signs to extend, an adder takes LUTs only where both its operands have bits, and simulates as one addition.
    What is to be subtracted is summed apart, and the offsets are made up in each output's bias.
    """

    def __init__(self, p: Pipeline, name: str, dense: Dense, x: Sequence[Term]) -> None:
        self.p, self.formats = p, [term.format for term in x]
        self.graph = adder_graph(dense.weights, Format.covering(*(end for f in self.formats for end in (f.lo, f.hi))))
        self.offsets = [values.signed << values.width - 1 for values in self.formats]
        # After a register, the inverter of a sign bit joins the adders that read it, or undoes one before.
        self.terms = [
            p.op(
                f"{name}_x{index}",
                LUT * bool(term.cost),
                term.format + Format(offset, offset),
                top_bit_turned,
                term,
                luts=1,
            )
            if offset
            else term
            for index, (term, offset) in enumerate(zip(x, self.offsets, strict=True))
        ]
        for parts in self.graph.shared:
            self._share(f"{name}_shared{len(self.terms) - len(x)}", parts)

    def _reach(self, number: int, plus: int) -> Format:
        """That of a shared sum or an output: tighter than that of its parts, if they have inputs in common."""
        ends = [
            sorted((weight * self.formats[index].lo, weight * self.formats[index].hi))
            for index, weight in self.graph.weights[number].items()
        ]
        return Format(plus + sum(low for low, _ in ends), plus + sum(high for _, high in ends))

    def _offset(self, parts: Parts) -> int:
        return sum((-1) ** negative * self.offsets[source] << shift for source, shift, negative in parts)

    def _sides(self, name: str, parts: Parts, constant: int, bits: int | None) -> list[Addend]:
        """The sum of what is added and the sum of what is subtracted."""
        addends = [Addend(self.terms[source], negative, None, shift, shared=True) for source, shift, negative in parts]
        addends.append(Addend(abs(constant), constant < 0))
        return [
            tree(self.p, f"{name}_{label}", [addend for addend in addends if addend.negative == negative], bits)
            for label, negative in (("plus", False), ("minus", True))
        ]

    def _share(self, name: str, parts: Parts) -> None:
        offset = self._offset(parts)
        reach, (plus, minus) = self._reach(len(self.terms), offset), self._sides(name, parts, 0, None)
        if reach.signed:
            # A one above all the bits that are added is only a wire.
            bit = max(format_of(plus.operand).width, (~reach.lo).bit_length() - plus.shift)
            raised = format_of(plus.operand) + Format(1 << bit, 1 << bit)
            lifted = self.p.op(f"{name}_lifted", 0, raised, partial(_under_a_one, bit=bit), plus.operand)
            plus, offset = Addend(lifted, shift=plus.shift), offset + (1 << bit + plus.shift)
        self.offsets.append(offset)
        self.terms.append(total(self.p, name, (plus, minus), self._reach(len(self.terms), offset)))

    def output(self, name: str, row: int, bias: int) -> Term:
        parts, reach = self.graph.outputs[row], self._reach(len(self.terms) + row, bias)
        return total(self.p, name, self._sides(name, parts, bias - self._offset(parts), signed_width(reach)), reach)


def constant_layer(
    p: Pipeline, name: str, dense: Dense, step: Step | None, x: Sequence[Term], result: Format
) -> list[Term]:
    """`step(weights @ x + bias)` in the format `result`, with no multiplier unless the step needs one."""
    sums, results = _GraphSums(p, name, dense, x), []
    for row, bias in enumerate(dense.bias.tolist()):
        own, label = step and step.of([row]), f"{name}_{row}"
        absorbed = absorbable(own)
        summed = sums.output(f"{label}_sum", row, bias + absorbed)
        fitted = requantise(Lane(p, label, 0, 1), own, summed, absorbed)
        results.append(total(p, label, [Addend(fitted)], result))
    return results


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
    biases must already have had taken off. An input of one bit only switches its weights, and needs no multiplier.
    """

    def crossed(label: str, index: int, weight: Operand) -> Term:
        return total(p, label, [Addend(x[index]), Addend(weight)])

    def weighted(label: str, term: Term, weight: Operand) -> list[Addend]:
        if term.format != BIT:
            return products(p, label, term, weight)
        return [Addend(p.op(label, LUT, format_of(weight) * BIT, lambda on, value: Mux(on, value, 0), term, weight))]

    surplus = [part for k in range(0, 2 * pairs, 2) for part in products(p, f"{name}_xx{k}", x[k], x[k + 1])]
    common = [Addend(total(p, f"{name}_xx", surplus), negative=True)] if pairs else []
    sums = []
    for output, (row, bias) in enumerate(zip(weights, biases, strict=True)):
        addends, label = [Addend(bias), *common], f"{name}_y{output}"
        for k in range(0, 2 * pairs, 2):
            left, right = crossed(f"{label}_a{k}", k, row[k + 1]), crossed(f"{label}_b{k}", k + 1, row[k])
            addends += products(p, f"{label}_p{k}", left, right)
        for k in range(2 * pairs, len(x)):
            addends += weighted(f"{label}_p{k}", x[k], row[k])
        sums.append(total(p, label, addends, result))
    return sums
