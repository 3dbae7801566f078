"""Hypothesis strategies for formats, steps, whole networks, their plans and their inputs."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from hypothesis import strategies as st

from trigforge.golden.formats import Format, Ints, dtype_for, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Axis, Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Operation, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.steps import FullTable, Scale, Step, Table, Thresholds
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Overflow, Rounding
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.nn.foldings import Choices, Folder, Form, lane_choices
from trigforge.hdl_gen.nn.image_plan import divisors
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.planner import best_ii, plan_network
from trigforge.testbenches.nn.bench import row_size


def formats(widths: st.SearchStrategy[int] | None = None, *, narrow: bool = True) -> st.SearchStrategy[Format]:
    """Mostly the few bits of real networks, and at times the widths at which a DSP or a machine word runs out."""
    if widths is None:
        widths = st.integers(1, 8) | st.integers(2, 6) | st.sampled_from([16, 17, 18, 19, 26, 27, 28, 33, 65])
    drawn = st.builds(Format.of_bits, widths, signed=st.booleans(), narrow=st.booleans() if narrow else st.just(False))
    return drawn.filter(lambda values: values.lo < values.hi)


#: A seed, and the share of an array's values that lie at an end of their format.
_FILLING = st.tuples(st.integers(0, 2**32), st.sampled_from([0.2, 0, 0.9]))


def _filled(values: Format, shape: tuple[int, ...], seed: int, at_ends: float) -> Ints:
    rng, span = np.random.default_rng(seed), values.hi - values.lo
    spread, ends = (rng.integers(0, top, shape).astype(dtype_for(values.magnitude + 1 << 42)) for top in (1 << 40, 2))
    return exact(values.lo + np.where(rng.random(shape) < at_ends, ends * span, spread * (span + 1) >> 40))


def arrays(values: Format, *shape: int) -> st.SearchStrategy[Ints]:
    """Spread over the whole format, with its two ends far more often than chance gives them."""
    return _FILLING.map(lambda filling: _filled(values, shape, *filling))


def sized_arrays(values: Format, *sizes: st.SearchStrategy[int]) -> st.SearchStrategy[Ints]:
    """`arrays` of a drawn shape. It takes half as long as a flatmap, which makes a new strategy for each."""
    return st.tuples(_FILLING, *sizes).map(lambda drawn: _filled(values, drawn[1:], *drawn[0]))


@st.composite
def steps(draw: st.DrawFn, sums: Vector, target: Format | None = None) -> Step:
    """Steps that are scaled to the sums, so that their results are not all saturated. A `target` fills its bits."""
    reach = sums.format.magnitude // draw(st.sampled_from([2, 1, 8])) + 2
    kind = Scale if target else draw(st.sampled_from([Scale, Thresholds, Table, Scale, FullTable]))
    if kind is FullTable:
        bits = draw(st.integers(1, 8))
        return FullTable(
            draw(arrays(draw(formats()), 1 << bits)), max(reach.bit_length() - bits, 0), draw(st.booleans())
        )
    if kind is Table:
        bits, values = draw(st.integers(0, 7)), draw(formats())
        mirror = draw(st.sampled_from([0, -1, values.hi, values.hi + 1]))
        return Table(draw(arrays(values, 1 << bits)), max(reach.bit_length() - bits, 0), mirror)
    if kind is Thresholds:
        target = draw(formats(st.integers(1, 4)))
        levels = np.sort(draw(arrays(Format(-reach, reach), sums.size, target.hi - target.lo)), axis=1)
        return Thresholds(levels, draw(arrays(Format(0, draw(st.integers(0, 1))), sums.size)).astype(bool), target)
    overflow = draw(st.sampled_from(Overflow))
    target = target or draw(formats(narrow=overflow is Overflow.SATURATE))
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
def windows(draw: st.DrawFn, length: int) -> Window:
    """Flattens, picks, convolutions with any dilation and padding, and taps anywhere, in the frame or outside it."""
    kind, stride = draw(st.integers(0, 5)), draw(st.integers(1, 2) | st.integers(1, 5))
    if kind == 4:
        return Window(draw(st.sampled_from([tuple(range(length)), (length - 1,), (0,)])), 1)
    if kind == 5:
        taps = draw(st.sets(st.integers(-length - 1, length + 1), min_size=1, max_size=4))
        return Window(tuple(sorted(taps)), draw(st.integers(1, length + 1)), stride)
    kernel, dilation = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    span = (kernel - 1) * dilation + 1
    before, after = draw(st.integers(0, span - 1)), draw(st.integers(0, span - 1))
    return Window(
        tuple(range(-before, span - before, dilation)), max(before + length + after - span, 0) // stride + 1, stride
    )


@st.composite
def axes(draw: st.DrawFn, size: int) -> Axis:
    """Convolutions with any stride, dilation and padding, upsampling, and windows anywhere, in the image or outside."""
    kind, kernel = draw(st.integers(0, 4)), draw(st.integers(1, 4))
    stride, dilation = draw(st.integers(1, 2) | st.integers(1, 4)), draw(st.sampled_from([1, 1, 2, 3]))
    if kind == 3:
        return Axis(size, size, repeat=draw(st.integers(1, 3 if size < 8 else 1)))
    if kind == 4:
        length, before = draw(st.integers(1, min(size, 4) + 1)), draw(st.integers(-size, size + 2))
        return Axis(size, length, kernel, stride, dilation, before, draw(st.integers(1, 2)))
    span = (kernel - 1) * dilation + 1
    before, after = draw(st.integers(0, span - 1)), draw(st.integers(0, span - 1))
    return Axis(size, max(before + size + after - span, 0) // stride + 1, kernel, stride, dilation, before)


class _Growing:
    """A network whose every new layer reads the one before it, and perhaps earlier ones."""

    def __init__(self, draw: st.DrawFn, first: Vector, sizes: st.SearchStrategy[int]) -> None:
        self.draw, self.sizes, self.vectors = draw, sizes, {INPUT: first}
        self.layers: list[Layer] = []

    @property
    def newest(self) -> tuple[str, Vector]:
        return next(reversed(self.vectors.items()))

    def add(self, op: Operation, *inputs: str, name: str | None = None, target: Format | None = None) -> None:
        read, step = [self.vectors[source] for source in inputs], None
        if isinstance(op, Dense | Sum | Product | Reduce):
            sums = op.result(read)
            if target or sums.format.width > 40 or self.draw(st.integers(0, 4)) < 4:
                step = self.draw(steps(sums, target))
        self.layers.append(layer := Layer(name or f"layer{len(self.layers)}", inputs, op, step))
        self.vectors[layer.name] = layer.result(read)

    def _others(self, *, same_size: bool) -> st.SearchStrategy[str]:
        _, newest = self.newest
        alike = [name for name, vector in self.vectors.items() if vector.length == newest.length]
        return st.sampled_from([name for name in alike if not same_size or self.vectors[name].size == newest.size])

    def dense(self, size: int | None = None, name: str | None = None, target: Format | None = None) -> None:
        draw, (source, before) = self.draw, self.newest
        size = size or draw(self.sizes | st.sampled_from([vector.size for vector in self.vectors.values()]))
        weights, bias = draw(arrays(draw(formats()), size, before.size)), draw(arrays(draw(formats()), size))
        if emptiness := draw(st.sampled_from([0, 0, 6, 8])):
            weights = weights * (draw(arrays(Format(0, 9), size, before.size)) >= emptiness)
        self.add(Dense(weights, bias), source, name=name, target=target)

    def sum(self, *more: str, name: str | None = None, target: Format | None = None) -> None:
        inputs = [self.newest[0], *more, *self.draw(st.lists(self._others(same_size=True), max_size=2))]
        gains = tuple(self.draw(st.sampled_from([1, 2, -1, 3, -5])) for _ in inputs)
        self.add(Sum(gains), *inputs, name=name, target=target)

    def product(self) -> None:
        self.add(Product(), self.newest[0], self.draw(self._others(same_size=True)))

    def concat(self, *more: str) -> None:
        others = list(more) or self.draw(st.lists(self._others(same_size=False), min_size=1, max_size=2))
        self.add(Concat(), *self.draw(st.permutations([self.newest[0], *others])))

    def window(self) -> None:
        source, before = self.newest
        self.add(self.draw(windows(before.length or 1)), source)

    def image(self) -> None:
        """A window in two dimensions: for a convolution, for pooling, or alone."""
        draw, (source, before) = self.draw, self.newest
        high = draw(st.permutations(divisors(length := before.length or 1)))[0]
        fill, spread = draw(st.sampled_from([0, None, 0, -3, 5])), draw(st.integers(0, 3)) == 3
        self.add(window := Window2D(draw(axes(high)), draw(axes(length // high)), fill, spread), source)
        kind, positions = draw(st.sampled_from(["dense", "max", "sum", "mean", None])), self.newest[1].length or 1
        if kind == "dense":
            self.dense()
        elif kind:
            gains = tuple(draw(arrays(Format(1, 12), positions)).tolist()) if kind == "mean" else ()
            self.add(Reduce(window.taps, "max" if kind == "max" else "sum", gains), self.newest[0])

    def recurrence(self) -> None:
        """One or two states, which meet the input in a concatenation or a sum, and are each given by a later layer."""
        draw, (source, before) = self.draw, self.newest
        summed, states = draw(st.booleans()), {}
        for _ in range(draw(st.integers(1, 2))):
            vector = Vector(before.size if summed else draw(self.sizes), draw(formats(narrow=False)), before.length)
            state = Previous(f"next{len(self.layers)}", vector, draw(st.sampled_from([1, 1, 1, 2, 3])))
            self.add(state)
            states[self.newest[0]] = state
        (self.sum if summed else self.concat)(source, *list(states)[:-1])
        for state in states.values():
            for grow in draw(st.lists(st.sampled_from([self.dense, self.product, self.sum]), max_size=1)):
                grow()
            if self.newest[1].size == state.vector.size and draw(st.booleans()):
                self.sum(name=state.of, target=state.vector.format)
            else:
                self.dense(state.vector.size, state.of, state.vector.format)


@st.composite
def networks(draw: st.DrawFn, most_layers: int = 4, most_size: int = 13, most_length: int = 9) -> Network:
    """Chains of layers and recurrences, on vectors or frames. Sums, products and concatenations reach back."""
    length = draw(st.integers(2, most_length)) if draw(st.integers(0, 2)) < 2 else 1
    height = draw(st.integers(2, most_length)) if length > 1 and draw(st.booleans()) else 1
    # Windows and concatenations make vectors several times as large.
    sizes = st.integers(1, most_size if length == 1 else -(-most_size // 2))
    net = _Growing(draw, Vector(draw(sizes), draw(formats()), length * height), sizes)
    for _ in range(draw(st.integers(1, most_layers))):
        kinds: list[Callable[[], None]] = [net.dense, net.dense, net.dense, net.sum, net.product, net.concat]
        if net.newest[1].length != 1:
            kinds = [net.window, net.recurrence, net.window, net.window, net.recurrence, *kinds[1:]]
            kinds = [*[net.image] * 6, *kinds[5:], net.window] if height > 1 else [*kinds, net.image]
        if net.newest[1].size > 2 * most_size:
            net.dense(draw(sizes))
        else:
            draw(st.sampled_from(kinds))()
    return Network(net.vectors[INPUT], tuple(net.layers))


@st.composite
def targets(draw: st.DrawFn, network: Network, **choices: object) -> int:
    """An II that `network` can reach: up to 60 cycles a position above the best."""
    return best_ii(network, **choices) + draw(st.integers(0, 59) | st.integers(0, 59 * (network.input.length or 1)))


#: The settings that every network has, but for its II.
CHOICES: dict[str, st.SearchStrategy[Any]] = {
    "pack": st.sampled_from([True, True, False]),
    "form": st.sampled_from(get_args(Form)),
    "clock_mhz": st.sampled_from([300, 200, 480]),
}


def _choices(settings: dict[str, Any]) -> dict[str, Any]:
    return {"pack": settings["pack"], "form": settings["form"], "budget": path_budget(settings["clock_mhz"])}


@st.composite
def plan_settings(draw: st.DrawFn, network: Network) -> dict[str, Any]:
    """For a target II in any form, or with any PE and SIMD in each layer."""
    settings, fixed = draw(st.fixed_dictionaries(CHOICES)), {}
    if draw(st.integers(0, 2)):
        return settings | {"ii": draw(targets(network, **_choices(settings)))}
    for name, unfolded in Folder(network, Choices()).unfolded.items():
        # At its widest, a window or a concatenation is another circuit, so that is drawn often.
        widest = isinstance(unfolded.layer.op, Window | Window2D | Reduce | Concat) and draw(st.booleans())
        pe = unfolded.pe if widest else draw(st.sampled_from(lane_choices(unfolded)))
        fixed[name] = pe, draw(st.integers(1, unfolded.simd))
    return settings | {"fixed": fixed}


def plans(network: Network) -> st.SearchStrategy[Plan]:
    return plan_settings(network).map(
        lambda drawn: plan_network(network, drawn.get("ii"), fixed=drawn.get("fixed", {}), **_choices(drawn))
    )


def inputs(vector: Vector, most_rows: int = 24) -> st.SearchStrategy[Ints]:
    drawn = st.tuples(st.integers(1, most_rows), _FILLING)
    return drawn.map(lambda pair: _filled(vector.format, (pair[0], row_size(vector)), *pair[1]))
