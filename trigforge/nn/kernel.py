"""What every network shares as a kernel, wherever its layers come from."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.nn.estimates import plan_resources
from trigforge.hdl_gen.nn.foldings import Form
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hdl_gen.resources import Resources
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.nn.host import Host, input_rows
from trigforge.nn.review import outside_note, review_network
from trigforge.settings import Count, Settings
from trigforge.testbenches.nn.bench import CHUNK, NetworkBench, heaviest_row, row_size
from trigforge.testbenches.run import Run

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

log = logging.getLogger("trigforge")

#: The default workload has about this many cycles.
WORKLOAD_CYCLES = 4000
#: Long inputs are worked on in pieces of about this many values, so that no second copy of them is made.
PIECE = 1 << 21


class NetworkSettings(Settings, frozen=True, kw_only=True):
    ii: Count | None = None
    pack: bool = True
    form: Form = "auto"


def planned(network: Network, settings: Any, fixed: Mapping[str, tuple[int, int]] | None = None) -> Plan:
    """`settings` has the keys of `NetworkSettings`."""
    budget = path_budget(settings.clock_mhz)
    return plan_network(network, settings.ii, pack=settings.pack, form=settings.form, budget=budget, fixed=fixed or {})


class NetworkKernel(Kernel):
    """A subclass supplies the plan and the host's part."""

    settings_type: ClassVar[type[Settings]] = NetworkSettings
    plan: Plan
    host: Host
    #: What the user's own file calls each layer.
    origins: Mapping[str, str] = {}

    def circuit(self) -> NetworkCircuit:
        return NetworkCircuit(self.plan)

    def estimate(self) -> Resources:
        return plan_resources(self.plan)

    def hosting(self) -> Hosting:
        network = self.plan.network
        framing = [
            f"An inference is {vector.length} x {vector.size} elements on {port}, {self.plan.lanes(name)} to a beat. "
            "Each position begins a beat, and TLAST ends the inference."
            for port, name in (("x", INPUT), ("y", network.output))
            for vector in [network.vectors[name]]
        ]
        return Hosting([*self.host.steps, *framing], self.host.constants)

    def pieces(self, rows: NDArray[Any], values: int = PIECE) -> Iterator[NDArray[Any]]:
        step = max(values // max(map(row_size, self.plan.source.vectors.values())), 1)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def decode(self, codes: Ints) -> Arrays:
        return {"y": self.host.decode(codes).reshape(len(codes), *self.host.output_shape)}

    def predict(self, inputs: Arrays) -> Arrays:
        network, rows = self.plan.source, input_rows(inputs, self.host.input_shape)
        outputs, outside = [], 0
        for codes, count in map(self.host.encode, self.pieces(rows, CHUNK)):
            outputs.append(network.evaluate(codes).values[network.output])
            outside += count
        if outside:
            log.warning(outside_note(outside, rows.size))
        return self.decode(np.concatenate(outputs))

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self, inputs)

    def remarks(self, rows: NDArray[Any]) -> Review:
        """What a subclass adds to the review of a run on `rows`."""
        return Review(None)

    def assess(self, inputs: Arrays, codes: Ints) -> Review:
        """What a subclass makes of the codes that the Verilog gave for `inputs`, once they have passed."""
        return Review(None)

    def _arrays(self, codes: Ints) -> Arrays:
        return {"x": self.host.example(codes).reshape(len(codes), *self.host.input_shape)}

    def workload(self, seed: int) -> Arrays:
        vector, rows = self.plan.network.input, min(max(WORKLOAD_CYCLES // self.plan.ii, 4), 256)
        codes = np.random.default_rng(seed).integers(vector.format.lo, vector.format.hi + 1, (rows, row_size(vector)))
        return {"x": np.concatenate([self._arrays(codes)["x"], *(arrays["x"] for arrays in self.corners().values())])}

    def corners(self) -> Mapping[str, Arrays]:
        network = self.plan.network
        ends: Format = network.input.format
        corners = {"both ends of the format": np.array([[ends.lo], [ends.hi]]).repeat(row_size(network.input), axis=1)}
        if (weights := heaviest_row(network)) is not None:
            matching = np.array([ends.lo, ends.hi], ends.dtype)[np.array([weights > 0, weights < 0], int)]
            corners["the largest sums"] = np.tile(matching, network.input.length or 1)
        return {name: self._arrays(codes) for name, codes in corners.items()}

    def stimuli(self) -> SearchStrategy[Arrays]:
        from trigforge.testbenches.nn.strategies import inputs

        return inputs(self.plan.network.input).map(self._arrays)


class _Bench(NetworkBench):
    def __init__(self, kernel: NetworkKernel, inputs: Arrays) -> None:
        self.inputs, rows = inputs, input_rows(inputs, kernel.host.input_shape)
        codes, self.outside = np.empty(rows.shape, kernel.host.format.dtype), 0
        for target, piece in zip(kernel.pieces(codes), kernel.pieces(rows), strict=True):
            target[:], outside = kernel.host.encode(piece)
            self.outside += outside
        super().__init__(kernel.plan, codes)
        self.kernel, self.rows = kernel, rows
        self.declared = Declared(latency=kernel.plan.latency, ii=kernel.plan.ii)

    def review(self, run: Run) -> Review:
        kernel, codes = self.kernel, self.outputs(run)
        review = review_network(self, self.outside, kernel.host.steps, kernel.origins)
        review = replace(review, outputs=None if codes is None else kernel.decode(codes)) + kernel.remarks(self.rows)
        return review + kernel.assess(self.inputs, codes) if run.passed and codes is not None else review
