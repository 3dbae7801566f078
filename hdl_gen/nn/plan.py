"""How a network is laid out in hardware. A plan changes its cycles and its cost, and never a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth import Value

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.arithmetic import product_count, tree
from trigforge.hdl_gen.costs import LUT
from trigforge.hdl_gen.nn.elementwise import combine, combine_multipliers
from trigforge.hdl_gen.nn.packing import Packing
from trigforge.hdl_gen.nn.requantiser import Lane, requantise, step_multipliers
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.vectors import beats_for

#: An MVAU reads its memories on one cycle, and holds what they give on the next.
OPERANDS_CYCLE = 2


@dataclass(frozen=True)
class Folding:
    """A layer that takes `simd` inputs a beat, and works on `pe` outputs at a time, position after position."""

    layer: Layer
    inputs: tuple[Vector, ...]
    sums: Vector
    pe: int
    simd: int
    #: For a dense layer in its plain folded form.
    packing: Packing | None

    @property
    def form(self) -> str | None:
        """Which form of the MVAU it is, if any."""
        return "dense" if self.packing else None

    @property
    def dense(self) -> Dense:
        assert isinstance(self.layer.op, Dense)
        return self.layer.op

    @property
    def nonzero(self) -> int:
        return int(self.dense.row_counts.sum())

    @property
    def macs(self) -> int:
        """Those of one cycle."""
        return self.pe * self.simd if self.packing else 0

    @property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self.layer)

    @property
    def length(self) -> int:
        """The output vectors of a frame."""
        return self.sums.length or 1

    @property
    def at_once(self) -> bool:
        """Whether one beat holds several taps of a window, or several inputs of a concatenation, and so all of them."""
        return isinstance(self.layer.op, Window | Concat) and self.pe > self.inputs[0].size

    def lanes(self, way: int) -> int:
        """Those of an input's beats."""
        return self.simd if self.form else min(self.pe, self.inputs[way].size)

    def beats_in(self, way: int) -> int:
        """The beats of a frame of one input."""
        return beats_for(self.inputs[way].size, self.lanes(way)) * (self.inputs[way].length or 1)

    @property
    def beats_out(self) -> int:
        return self.rows * self.length

    @property
    def zero_beats(self) -> int:
        """The beats with which a state begins a frame."""
        assert isinstance(self.layer.op, Previous)
        return self.rows * min(self.layer.op.lag, self.length)

    @property
    def output(self) -> Format:
        return self.layer.step.format if self.layer.step else self.sums.format

    @property
    def rows(self) -> int:
        """The beats of an output vector."""
        return beats_for(self.sums.size, self.pe)

    @property
    def columns(self) -> int:
        """The cycles of work behind each output beat."""
        return beats_for(self.inputs[0].size, self.simd) if self.packing else 1

    @property
    def cycles(self) -> int:
        """The cycles of work for a vector."""
        return self.rows * self.columns

    @property
    def frame_cycles(self) -> int:
        """The cycles of work for a frame, and so the best II."""
        op, work = self.layer.op, self.cycles * self.length
        if isinstance(op, Window) and self.at_once:
            work = (self.length - 1) * op.stride + max(op.taps[-1], 0) + 1
        return max(work, self.beats_in(0))

    @cached_property
    def multipliers(self) -> int:
        """Those that fit a DSP each, the step's included."""
        op, packing = self.layer.op, self.packing
        if packing:
            count = beats_for(self.pe, packing.lanes) * self.simd * product_count(packing.centred, packing.weights)
        elif isinstance(op, Sum | Product):
            count = self.pe * combine_multipliers(op, [vector.format for vector in self.inputs])
        else:
            count = 0
        return count + self.pe * step_multipliers(self.layer.step, self.sums.format)

    def combined(self, p: Pipeline, pe: int, values: Sequence[Value | None]) -> Term:
        """One lane of an element-wise layer, from the values that are taken on cycle 0."""
        assert isinstance(self.layer.op, Sum | Product)
        taken = [
            Term(x, v.format, name=f"pe{pe}_x{way}") for way, (x, v) in enumerate(zip(values, self.inputs, strict=True))
        ]
        return combine(p, f"pe{pe}", self.layer.op, [p.at(term, 1) for term in taken], self.sums.format)

    @cached_property
    def sums_cycle(self) -> int:
        """The cycles from an MVAU's last cycle of work on an output beat until its accumulators hold the sums."""
        assert self.packing
        p, lanes = Pipeline(), min(self.packing.lanes, self.pe)
        x, weights = (
            Term(None, values, OPERANDS_CYCLE) for values in (self.packing.centred, self.packing.operand(lanes))
        )
        # The top PE of a DSP has the most carries, and so the widest adders.
        addends = self.packing.multiply(p, "", x, weights, lanes)[-1] * self.simd
        summed = tree(p, "", addends).operand
        assert isinstance(summed, Term)
        return p.held(summed).cycle + 1

    def arriving(self, lane: Lane) -> Term:
        """One lane's sums, in a pipeline that only keeps time."""
        if isinstance(self.layer.op, Sum | Product):
            return self.combined(lane.p, 0, [None] * len(self.inputs))
        if self.packing:
            return Term(None, self.sums.format, self.sums_cycle)
        # What only moves values holds them for a cycle, but for a state, which has nothing to choose from.
        return Term(None, self.sums.format, int(not isinstance(self.layer.op, Previous)))

    @cached_property
    def _lane(self) -> tuple[int, Resources]:
        lane = Lane(Pipeline(), "", 0, self.pe)
        result = requantise(lane, self.layer.step, self.arriving(lane))
        # A LUT clears the spare lanes on the way into the outlet.
        return lane.p.op("", LUT, result.format, id, result, luts=0).cycle + 1, lane.p.resources

    @property
    def delay(self) -> int:
        """The cycles from the last cycle of work on an output beat until it is offered."""
        return self._lane[0]

    @property
    def lane_resources(self) -> Resources:
        """An estimate for one lane, from its sums on."""
        return self._lane[1]


@dataclass(frozen=True)
class Plan:
    #: The network as it was given, which the golden model runs, and as it is built.
    source: Network
    network: Network
    #: For each layer in which the two differ, the outputs of the one that are those of the other.
    kept: dict[str, Ints]
    foldings: dict[str, Folding]
    #: Of each layer's outlet, by the layer's name; of the FIFO before each of its inputs, by `link_name`; and of a
    #: window's ring, a state's count of frames or a sparse layer's copies, by `store_name`.
    depths: dict[str, int]
    ii: int
    #: With no stalls, beat `b` of inference `n` is offered `schedule[b] + n * ii` cycles after the first input beat.
    schedule: tuple[int, ...]
    #: The cycle by which every layer has done with an inference. One whose results are dropped may outlast the output.
    drain: int

    @property
    def latency(self) -> int:
        return self.schedule[0]

    @property
    def multipliers(self) -> int:
        return sum(folding.multipliers for folding in self.foldings.values())

    @property
    def paced(self) -> bool:
        """Whether inputs must be held back to keep the II. A lone MVAU at its own pace does that itself."""
        (name, first), *others = self.foldings.items()
        return bool(others or first.form != "dense" or self.depths[link_name(name, 0)] or self.ii > first.frame_cycles)

    def lanes(self, source: str) -> int:
        return source_lanes(self.network, self.foldings, source)


def link_name(layer: str, way: int) -> str:
    return f"{layer}_in{way}"


def store_name(layer: str) -> str:
    return f"{layer}_store"


def sources_of(layer: Layer) -> tuple[str, ...]:
    """What a layer's stage takes in. For a state, that is the layer that it is of."""
    return (layer.op.of,) if isinstance(layer.op, Previous) else layer.inputs


def source_lanes(network: Network, foldings: Mapping[str, Folding], source: str) -> int:
    """The lanes of a layer's output, or of the network's input, which suit the first layer that reads it."""
    first, way = network.readers(INPUT)[0]
    return foldings[first].lanes(way) if source == INPUT else foldings[source].pe
