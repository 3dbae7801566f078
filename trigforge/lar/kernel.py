"""A network on calorimeter streams as a kernel."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Loaded, loaded_rows
from trigforge.golden.nn.operations import Dense
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.arithmetic import NARROW_PORT
from trigforge.hdl_gen.nn.loadable import SETTINGS, load_writes
from trigforge.hdl_gen.nn.stream_network import StreamNetwork
from trigforge.hdl_gen.nn.stream_plan import CROSSING_MHZ, StreamPlan, plan_stream
from trigforge.hdl_gen.resources import Resources
from trigforge.importers.calibration import Calibration, measure_ranges
from trigforge.importers.quantiser import Narrowing, Quantised
from trigforge.importers.real_graph import RealStream
from trigforge.importers.real_models import open_model
from trigforge.importers.streaming import read_stream
from trigforge.importers.tensors import Floats
from trigforge.kernel import Arrays, Declared, Hosting, Kernel, Review
from trigforge.lar import segments
from trigforge.lar.optimal_filter import MAX_LOOKAHEAD
from trigforge.lar.pulses import FULL_SCALE, Conditions, simulate
from trigforge.lar.records import Record, check_size, default_arrays, read_record
from trigforge.lar.review import review_physics, review_service
from trigforge.lar.scale import SampleRange, max_sample
from trigforge.lar.segments import Segments
from trigforge.lar.settings import CalorimeterSettings, StreamSettings
from trigforge.nn.precision import review_precision
from trigforge.settings import Settings
from trigforge.testbenches.nn.stream_bench import VALUES, StreamBench, channel_words
from trigforge.testbenches.run import Run

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Widths are tried on this many crossings of this many channels.
TRIAL = 200, 64
#: In the default workload, each channel's weights are off by this share at random, so that no two are alike.
WEIGHT_SPREAD = 0.002


def _cells(conditions: Conditions) -> Floats:
    """The samples that calibrate, from a seed that no workload is likely to have."""
    return simulate(conditions, crossings=TRIAL[0], channels=TRIAL[1], seed=1 << 30).samples


class CalorimeterKernel(Kernel):
    """A subclass supplies the float network."""

    settings_type: ClassVar[type[Settings]] = CalorimeterSettings

    def __init__(
        self, settings: CalorimeterSettings, inputs: Arrays | None, stream: RealStream, trained: float = math.inf
    ) -> None:
        """`trained` is the largest sample, in GeV, that the network measures rightly."""
        self.settings, self.stream, self.loadable = settings, stream, settings.weights == "loadable"
        if settings.segments and not self.loadable:
            raise RefusedError("segments saves multipliers, and with weights=constant there are none.")
        self.segments = Segments.of(stream.network) if settings.segments else None
        full_scale = settings.full_scale or min(FULL_SCALE, trained)
        if full_scale > trained:
            raise RefusedError(f"full_scale is {full_scale:g} GeV, and the network is trained for {trained:g} at most.")
        self.conditions = structs.replace(settings, full_scale=full_scale).conditions
        trial = _cells(self.conditions)
        given = [] if inputs is None else [self._read(inputs)]
        largest = max(float(np.abs(x).max()) for x in (trial, *(record.x for record in given)))
        self.range = SampleRange.of(stream, full_scale, largest, trained)
        for record in given:
            self.range.check(record.x)
        self.calibration = self._calibrate(trial, given)
        formats = (segments.FORMATS if self.segments else {}) | settings.formats
        self.fixed, self.plan = self._fitted(structs.replace(settings, formats=formats))

    def _fitted(self, settings: CalorimeterSettings) -> tuple[Quantised, StreamPlan]:
        """The search for widths leaves some of the budget spare. A recurrence that needs a bit less may take that."""

        def planned(fixed: Quantised) -> tuple[Quantised, StreamPlan]:
            if self.segments:
                fixed = replace(fixed, network=segments.switched(fixed.network))
            return fixed, plan_stream(fixed.network, settings.running_mhz, winograd=settings.winograd)

        # Up to this width, the sums of Winograd's inner product fit a multiplier of 18 bits.
        chosen = self.calibration.choose(settings, most_bits=NARROW_PORT - 1)
        try:
            return planned(chosen)
        except RefusedError:
            if settings.weight_bits is None:
                fewer = replace(chosen.precision, weight_bits=chosen.precision.weight_bits - 1)
                narrower = self.calibration.quantised(fewer)
                if self.calibration.errors()(narrower) <= settings.error_budget:
                    with suppress(RefusedError):
                        return planned(narrower)
            raise

    def _calibrate(self, trial: Floats, given: list[Record]) -> Calibration:
        """Every layer gets room for the largest pulse that the input's format holds."""
        loud = self.range.held(_cells(replace(self.conditions, max_signal=self.range.highest)))
        pieces = (
            (self._entering(record.x[:, rows]), loaded_rows(record.loaded, rows))
            for record in (Record(loud, None, {}), *given)
            for rows in self._pieces(record)
        )
        network = self.segments.network if self.segments else self.stream.network
        ranges = measure_ranges(network, pieces, loadable=self.loadable)
        # The input needs no headroom. At any width, the least format that reaches this far ends at `top`.
        ranges = replace(ranges, values={**ranges.values, INPUT: 0.75 * self.range.top})
        return Calibration(network, ranges, self._entering(trial), loadable=self.loadable)

    def circuit(self) -> StreamNetwork:
        return StreamNetwork(self.plan)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        modes = dict.fromkeys(("weight_rounding", "internal_rounding"), st.sampled_from(get_args(Narrowing)))
        return st.fixed_dictionaries(
            {
                "clock_mhz": st.integers(CROSSING_MHZ, 640),
                "weights": st.sampled_from(["loadable", "constant"]),
                "winograd": st.booleans(),
                "crossings": st.just(30),
                **dict.fromkeys(("weight_bits", "internal_bits", "io_bits"), st.integers(4, 20)),
                "table_bits": st.integers(2, 8),
                **modes,
            }
        )

    def estimate(self) -> Resources:
        return self.plan.resources

    def hosting(self) -> Hosting:
        plan, stream, fixed = self.plan, self.stream, self.fixed
        steps = [
            f"Before: multiply each sample, in GeV, by x_gain, add x_offset, and quantise to {fixed.describe(INPUT)}",
            f"Before: flag any sample outside {self.range.lowest:g} to {self.range.highest:g} GeV. The circuit cannot "
            "tell, and the energies around it are wrong.",
            f"Send a sample on every cycle, from channels 0 to {plan.channels - 1} in turn. A gap ends the record.",
            f"After: read y as {fixed.describe(plan.network.output)}. TUSER is its channel, and it is the result for "
            f"the crossing {stream.lookahead} before the newest sample.",
        ]
        constants: dict[str, ArrayLike] = {"x_gain": stream.input_gain, "x_offset": stream.input_offset, **fixed.steps}
        if not plan.sets:
            return Hosting(steps, constants)
        targets, words = load_writes(channel_words(plan, {}, plan.channels))
        steps.insert(0, "The weights are junk at power-up. The set-up writes give every channel the model's own.")
        return Hosting(steps, constants, SETTINGS, list(zip(targets.tolist(), words.tolist(), strict=True)))

    def _read(self, inputs: Arrays) -> Record:
        record = read_record(inputs, self.stream.network, self.settings.channels, loadable=self.loadable)
        return replace(record, loaded=self.segments.loaded(record.loaded)) if self.segments else record

    def record(self, inputs: Arrays) -> Record:
        record = self._read(inputs)
        self.range.check(record.x)
        return record

    def _pieces(self, record: Record) -> Iterator[slice]:
        crossings, channels = record.x.shape
        step = max(VALUES // 4 // (crossings * sum(vector.size for vector in self.stream.network.vectors.values())), 1)
        return (slice(start, start + step) for start in range(0, channels, step))

    def _entering(self, x: Floats) -> Floats:
        """Rows for the network, with empty crossings before and after the record where its windows reach them."""
        stream = self.stream
        return np.pad(x.T, ((0, 0), (stream.lead_in, stream.lookahead))) * stream.input_gain + stream.input_offset

    def aligned(self, rows: Floats) -> Floats:
        """Results as crossings x channels, each at the crossing that it is for."""
        return rows[:, self.stream.lead_in + self.stream.lookahead :].T

    def encode(self, record: Record) -> tuple[Ints, Loaded, int]:
        """The codes of the samples and of each channel's weights, and how many samples lay outside their format."""
        loaded = {
            name: self.fixed.scales[name].codes(*values)
            for name, values in record.loaded.items()
            if name in self.fixed.scales
        }
        for layer in self.plan.network.layers:
            if isinstance(layer.op, Dense) and (room := layer.op.loadable) and room.name in loaded:
                weights, bias = map(Format.covering, loaded[room.name])
                if weights not in room.weights or bias not in room.bias:
                    raise RefusedError(
                        f"The weights given for {room.name} are too large. Load the design with these inputs."
                    )
        codes, outside = self.fixed.encode(self._entering(record.x))
        return codes, loaded, outside

    def in_floats(self, record: Record) -> Floats:
        real = self.stream.network
        rows = [
            real.evaluate(self._entering(record.x[:, rows]), loaded_rows(record.loaded, rows))[real.output]
            for rows in self._pieces(record)
        ]
        return self.aligned(np.concatenate(rows))

    def predict(self, inputs: Arrays) -> Arrays:
        network, record = self.plan.network, self.record(inputs)
        codes, loaded, _ = self.encode(record)
        parts = [
            network.evaluate(codes[rows], loaded_rows(loaded, rows)).values[network.output]
            for rows in self._pieces(record)
        ]
        return {"y": self.aligned(self.fixed.decode(np.concatenate(parts)))[:: self.stream.stride]}

    def bench(self, inputs: Arrays) -> _Bench:
        return _Bench(self, self.record(inputs))

    @property
    def _channels(self) -> int:
        return self.settings.channels or self.plan.channels

    def workload(self, seed: int) -> Arrays:
        check_size(self.settings.crossings, self._channels)
        cells = simulate(self.conditions, crossings=self.settings.crossings, channels=self._channels, seed=seed)
        return {"x": cells.samples, "energy": cells.energy, **self._own_weights(seed, WEIGHT_SPREAD)}

    def _own_weights(self, seed: int, spread: float) -> Arrays:
        rng, parts = np.random.default_rng(seed), default_arrays(self.stream.network) if self.loadable else {}
        return {
            name: values * (1 - spread * rng.random((self._channels, *values.shape))) for name, values in parts.items()
        }

    def _samples(self, codes: Ints) -> Floats:
        return self.range.held((self.fixed.decode(codes, INPUT) - self.stream.input_offset) / self.stream.input_gain).T

    def corners(self) -> Mapping[str, Arrays]:
        ends, rng, shape = self.plan.network.input.format, np.random.default_rng(0), (self._channels, 40)
        lone = np.zeros(shape, int)
        lone[0, 3] = ends.hi
        noise = {"x": self._samples(rng.integers(ends.lo, ends.hi + 1, shape))}
        return {
            "one pulse in one channel": {"x": self._samples(lone)},
            "one crossing": {"x": self._samples(lone[:, 3:4])},
            "both ends of the format": {"x": self._samples(rng.choice([ends.lo, ends.hi], shape))},
            "unrelated weights in each channel": noise | dict(self._own_weights(0, spread=2)),
        } | (
            {"weights from all over their formats": self._any_weights(rng)}
            if self.loadable and not self.segments
            else {}
        )

    def _any_weights(self, rng: np.random.Generator) -> Arrays:
        """A trained network leaves many bits idle. Some channels have smaller values, so that not all saturate."""
        ends, channels = self.plan.network.input.format, self.settings.channels or 64

        def codes(values: Format, shape: tuple[int, ...], most_shift: int) -> Floats:
            shifts = rng.integers(0, most_shift + 1, (channels, *[1] * len(shape)))
            return np.trunc(rng.uniform(values.lo, values.hi, (channels, *shape)).round() / 2.0**shifts)

        arrays = {"x": self._samples(codes(ends, (40,), 2).astype(np.int64))}
        for layer in self.plan.network.layers:
            if isinstance(layer.op, Dense) and (room := layer.op.loadable):
                scale, shape = self.fixed.scales[room.name], layer.op.weights.shape
                arrays[f"{room.name}.weights"] = codes(room.weights, shape, 2) / 2.0**scale.fractions
                arrays[f"{room.name}.bias"] = (codes(room.bias, shape[:1], 6) - scale.nudge) / 2.0**scale.bias_fraction
        return arrays

    def stimuli(self) -> SearchStrategy[Arrays]:
        from hypothesis import strategies as st

        from trigforge.testbenches.nn.strategies import sized_arrays

        channels = st.just(self._channels) if self.settings.channels else st.integers(1, 2 * self.plan.channels + 1)
        codes = sized_arrays(self.plan.network.input.format, channels, st.integers(1, 40))
        return codes.map(lambda rows: {"x": self._samples(rows)})


class _Bench(StreamBench):
    def __init__(self, kernel: CalorimeterKernel, record: Record) -> None:
        codes, loaded, self.outside = kernel.encode(record)
        self.tag = kernel.stream.tensors.get("tag")
        super().__init__(kernel.plan, codes, loaded, keep=self.tag)
        self.kernel, self.record = kernel, record
        self.declared = Declared(latency=kernel.plan.latency, ii=1)

    def review(self, run: Run) -> Review:
        kernel, record, codes = self.kernel, self.record, self.outputs(run)
        settings, stream = kernel.settings, kernel.stream
        review = review_service(self, kernel.fixed, stream, settings.running_mhz, settings.latency_ns, self.outside)
        if codes is None:
            return review
        y = kernel.aligned(kernel.fixed.decode(codes))
        review = replace(review, outputs={"y": y[:: stream.stride]})
        if not run.passed:
            return review
        review += review_precision(kernel.calibration, kernel.fixed, settings, y, kernel.in_floats(record))
        if record.energy is not None:
            tags = kernel.aligned(kernel.fixed.decode(self.kept, self.tag)) if self.tag else None
            review += review_physics(record.x, y, tags, record.energy, kernel.conditions)
        return review


class StreamModel(CalorimeterKernel):
    """A user's own model file."""

    settings_type = StreamSettings

    def __init__(self, settings: StreamSettings, inputs: Arrays | None, path: Path) -> None:
        model = open_model(path)
        stream = read_stream(
            model, path.name, sliding=settings.sliding, lookahead=settings.lookahead, length=settings.length
        )
        if stream.lookahead > MAX_LOOKAHEAD:
            raise RefusedError(
                f"{path.name} seems to use {stream.lookahead} samples after the crossing that it measures, and "
                f"{MAX_LOOKAHEAD} is the most that there is time for. Say which crossing it measures with lookahead=N."
            )
        super().__init__(settings, inputs, stream, max_sample(model, path.name))
