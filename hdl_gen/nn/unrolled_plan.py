"""A dense layer with all its weights as constants in an adder graph, which takes a whole vector on every cycle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth import Module, Value

from trigforge.golden.nn.graph import Network
from trigforge.hdl_gen.nn.plan import Folding
from trigforge.hdl_gen.nn.unrolled import constant_layer
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources


@dataclass(frozen=True)
class UnrolledFolding(Folding):
    """Its PE and SIMD are the whole matrix, and its paths cost up to `budget`."""

    budget: int

    @property
    def form(self) -> str:
        return "unrolled"

    @property
    def macs(self) -> int:
        return self.nonzero

    def results(self, m: Module | None, x: Sequence[Value | None]) -> tuple[Pipeline, list[Term]]:
        """The outputs, in registers that all hold them on one cycle, from inputs in registers on cycle 0."""
        p = Pipeline(m, self.budget)
        inputs = [Term(value, self.inputs[0].format, name=f"x{index}") for index, value in enumerate(x)]
        outputs = [p.held(term) for term in constant_layer(p, "n", self.dense, self.layer.step, inputs, self.output)]
        cycle = max(term.cycle for term in outputs)
        return p, [p.at(term, cycle) for term in outputs]

    @cached_property
    def _dry_run(self) -> tuple[int, Resources]:
        p, outputs = self.results(None, [None] * self.simd)
        return outputs[0].cycle, p.resources

    @property
    def delay(self) -> int:
        """Its own cycles alone. A chain of such layers has a register before it and an outlet after it."""
        return self._dry_run[0]

    @property
    def datapath(self) -> Resources:
        return self._dry_run[1]

    @property
    def multipliers(self) -> int:
        return self.datapath.multipliers


def chains(network: Network, foldings: Mapping[str, Folding]) -> dict[str, list[UnrolledFolding]]:
    """Runs of unrolled layers that feed only each other, by their last layer. Each is one pipeline."""
    found: dict[str, list[UnrolledFolding]] = {}
    for name, folding in foldings.items():
        if isinstance(folding, UnrolledFolding):
            (source,) = folding.sources
            found[name] = [*(found.pop(source, []) if len(network.readers(source)) == 1 else []), folding]
    return found


def chain_delay(chain: Sequence[UnrolledFolding]) -> int:
    """The cycles from taking a vector to offering its result."""
    return sum(folding.delay for folding in chain) + 2
