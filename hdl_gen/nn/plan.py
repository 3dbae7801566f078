"""How a network is laid out in hardware. A plan changes its cycles and its cost, and never a result."""

from dataclasses import dataclass
from functools import cached_property

from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import INPUT, Dense, Layer, Network, Vector
from trigforge.hdl_gen.arithmetic import product_count, scaling_count, tree_delay
from trigforge.hdl_gen.nn.packing import Packing
from trigforge.hdl_gen.nn.requantiser import step_delay, step_multipliers
from trigforge.hdl_gen.vectors import beats_for


@dataclass(frozen=True)
class Folding:
    """A layer that takes `simd` inputs a beat, and works on `pe` outputs at a time."""

    layer: Layer
    inputs: tuple[Vector, ...]
    sums: Vector
    pe: int
    simd: int
    #: For a dense layer.
    packing: Packing | None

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
        """The cycles of work for a vector, and so the best II."""
        return self.rows * self.columns

    @property
    def _products(self) -> list[int]:
        """The DSPs behind each of the inputs that one PE adds up on a cycle."""
        linear = self.layer.linear
        if isinstance(linear, Dense):
            assert self.packing
            return [product_count(self.packing.centred, self.packing.weights)] * self.simd
        return [scaling_count(x.format, Format(gain, gain)) for x, gain in zip(self.inputs, linear.gains, strict=True)]

    @property
    def multipliers(self) -> int:
        """Those that fit a DSP each, the step's included."""
        sharing = beats_for(self.pe, self.packing.lanes if self.packing else 1)
        return sharing * sum(self._products) + self.pe * step_multipliers(self.layer.step, self.sums.format)

    @property
    def partial(self) -> Format:
        """What one PE adds up on one cycle."""
        return self.packing.product * Format(self.simd, self.simd) if self.packing else self.sums.format

    @cached_property
    def sums_delay(self) -> int:
        """The cycles from the last cycle of work on an output beat to its sums."""
        adding = tree_delay(sum(max(count, 1) for count in self._products), self.partial)
        # An MVAU reads its memories, holds its operands, multiplies, adds and accumulates.
        return 4 + adding if self.packing else 1 + any(self._products) + adding

    @cached_property
    def delay(self) -> int:
        """The cycles from the last cycle of work on an output beat until it is offered."""
        return self.sums_delay + step_delay(self.layer.step, self.sums.format) + 1


@dataclass(frozen=True)
class Plan:
    network: Network
    foldings: dict[str, Folding]
    #: Of each layer's outlet, by the layer's name, and of the FIFO before each of its inputs, by `link_name`.
    depths: dict[str, int]
    ii: int
    #: With no stalls, beat `b` of inference `n` is offered `schedule[b] + n * ii` cycles after the first input beat.
    schedule: tuple[int, ...]

    @property
    def latency(self) -> int:
        return self.schedule[0]

    @property
    def multipliers(self) -> int:
        return sum(folding.multipliers for folding in self.foldings.values())

    def lanes(self, source: str) -> int:
        return source_lanes(self.network, self.foldings, source)


def link_name(layer: str, way: int) -> str:
    return f"{layer}_in{way}"


def source_lanes(network: Network, foldings: dict[str, Folding], source: str) -> int:
    """The lanes of a layer's output, or of the network's input, which suit the first layer that reads it."""
    return foldings[network.readers(INPUT)[0][0]].simd if source == INPUT else foldings[source].pe
