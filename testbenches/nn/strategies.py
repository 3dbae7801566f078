"""Hypothesis strategies for formats, steps, whole networks, their plans and their inputs."""

import numpy as np
from hypothesis import strategies as st

from trigforge.golden.formats import Format, Ints, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Operation, Sum, Vector
from trigforge.golden.nn.steps import Scale, Step, Thresholds
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.planner import plan_network


def formats(widths: st.SearchStrategy[int] | None = None, *, narrow: bool = True) -> st.SearchStrategy[Format]:
    """Mostly the few bits of real networks, and at times the widths at which a DSP or a machine word runs out."""
    if widths is None:
        widths = st.integers(1, 8) | st.integers(2, 6) | st.sampled_from([16, 17, 18, 19, 26, 27, 28, 33, 65])
    drawn = st.builds(Format.of_bits, widths, signed=st.booleans(), narrow=st.booleans() if narrow else st.just(False))
    return drawn.filter(lambda values: values.lo < values.hi)


@st.composite
def arrays(draw: st.DrawFn, values: Format, *shape: int) -> Ints:
    """Spread over the whole format, with its two ends far more often than chance gives them."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    spread = rng.integers(0, 1 << 40, shape).astype(object) * (values.hi - values.lo + 1) >> 40
    ends = rng.integers(0, 2, shape).astype(object) * (values.hi - values.lo)
    return exact(values.lo + np.where(rng.random(shape) < draw(st.sampled_from([0.2, 0, 0.9])), ends, spread))


@st.composite
def steps(draw: st.DrawFn, sums: Vector) -> Step:
    """Steps that are scaled to the sums, so that their results are not all saturated."""
    reach = sums.format.magnitude // draw(st.sampled_from([2, 1, 8])) + 2
    if draw(st.booleans()):
        target = draw(formats(st.integers(1, 4)))
        levels = np.sort(draw(arrays(Format(-reach, reach), sums.size, target.hi - target.lo)), axis=1)
        return Thresholds(levels, draw(arrays(Format(0, draw(st.integers(0, 1))), sums.size)).astype(bool), target)
    overflow = draw(st.sampled_from(Overflow))
    target = draw(formats(narrow=overflow is Overflow.SATURATE))
    gains = draw(st.sampled_from([Format(1, 1), Format(4, 4)]) | formats())
    reach *= gains.magnitude
    bits = max(reach.bit_length() - target.width, 0) + draw(st.integers(0, 2))
    guard = draw(st.integers(0, bits)) * draw(st.booleans())
    return Scale(
        gain=draw(arrays(gains, sums.size)),
        bias=draw(arrays(draw(st.sampled_from([Format(-reach // 4, reach // 4), Format(0, 0)])), sums.size)),
        shift=bits - guard,
        format=target,
        rounding=draw(st.sampled_from(Rounding)),
        overflow=overflow,
        guard=guard,
        clip=draw(st.none() | arrays(Format(target.lo - 1, 2 * target.hi), 2, sums.size).map(lambda a: np.sort(a, 0))),
    )


@st.composite
def networks(draw: st.DrawFn, most_layers: int = 4, most_size: int = 13) -> Network:
    """Chains of layers, in which a sum may reach back to any earlier vector of its size."""
    sizes = st.integers(1, most_size)
    vectors, layers = {INPUT: Vector(draw(sizes), draw(formats()))}, []
    for index in range(draw(st.integers(1, most_layers))):
        name, before = list(vectors.items())[-1]
        inputs = [name]
        if draw(st.integers(0, 3)) < 3:
            size = draw(sizes | st.sampled_from([vector.size for vector in vectors.values()]))
            weights, bias = draw(arrays(draw(formats()), size, before.size)), draw(arrays(draw(formats()), size))
            op: Operation = Dense(weights, bias)
        else:
            alike = [other for other, vector in vectors.items() if vector.size == before.size]
            inputs += draw(st.lists(st.sampled_from(alike), max_size=2))
            op = Sum(tuple(draw(st.sampled_from([1, 2, -1, 3, -5])) for _ in inputs))
        read = [vectors[source] for source in inputs]
        sums = op.result(read)
        step = draw(steps(sums)) if sums.format.width > 40 or draw(st.integers(0, 4)) < 4 else None
        layers.append(layer := Layer(f"layer{index}", tuple(inputs), op, step))
        vectors[layer.name] = layer.result(read)
    return Network(vectors[INPUT], tuple(layers))


@st.composite
def plans(draw: st.DrawFn, network: Network) -> Plan:
    """For a target II, or with any PE and SIMD in each layer."""
    pack = not draw(st.booleans()) or draw(st.booleans())
    if draw(st.booleans()):
        return plan_network(network, draw(st.integers(1, 60)), pack=pack)
    fixed = {}
    for layer in network.layers:
        pe = draw(st.integers(1, network.vectors[layer.name].size))
        simd = draw(st.integers(1, network.inputs_of(layer)[0].size)) if isinstance(layer.op, Dense) else pe
        fixed[layer.name] = pe, simd
    return plan_network(network, pack=pack, fixed=fixed)


def inputs(vector: Vector, most_rows: int = 24) -> st.SearchStrategy[Ints]:
    return st.integers(1, most_rows).flatmap(lambda rows: arrays(vector.format, rows, vector.size))
