"""The datapath of the layers that work element by element, for one element."""

from collections.abc import Sequence

from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Product, Sum
from trigforge.hdl_gen.arithmetic import product_count, products, scaled, scaling_count, total
from trigforge.hdl_gen.pipeline import Pipeline, Term


def combine(p: Pipeline, name: str, op: Sum | Product, inputs: Sequence[Term], result: Format) -> Term:
    if isinstance(op, Product):
        return total(p, f"{name}_product", products(p, f"{name}_p", *inputs), result)
    parts = (scaled(p, f"{name}_p{way}", x, gain) for way, (x, gain) in enumerate(zip(inputs, op.gains, strict=True)))
    return total(p, f"{name}_sum", (addend for part in parts for addend in part), result)


def combine_multipliers(op: Sum | Product, inputs: Sequence[Format]) -> int:
    if isinstance(op, Product):
        return product_count(*inputs)
    return sum(scaling_count(x, Format(gain, gain)) for x, gain in zip(inputs, op.gains, strict=True))
