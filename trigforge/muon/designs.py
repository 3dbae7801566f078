"""The catalogue's muon designs: float models that are imported, quantised to 8 bits and planned as a user's are."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import onnx
from msgspec import Meta, structs
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.calibration import Bits
from trigforge.kernel import Arrays, Hosting, Review
from trigforge.muon.baselines import ROAD_HOUGH, SECTOR_HOUGH, Hough, muon_clusters
from trigforge.muon.models import STRIPS_POOLED, random_cnn, random_lstm
from trigforge.muon.review import CUT, review_offsets, review_selection
from trigforge.muon.strips import ROAD, SECTOR, Conditions, simulate
from trigforge.nn.host import input_rows
from trigforge.nn.review import RANDOM_WEIGHTS
from trigforge.nn.trained import TrainedModel, TrainedSettings
from trigforge.settings import Count

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

WEIGHTS = Path(__file__).parent / "weights"
CALIBRATION_SEED = 1 << 30
#: The trained autoencoder's II, unless that is set. A whole image then takes just under 0.5 ms at 300 MHz.
CYCLES_A_STRIP = 48


class MuonSettings(TrainedSettings, frozen=True, kw_only=True):
    weight_bits: Bits | None = 8
    internal_bits: Bits | None = 8
    io_bits: Bits | None = 8
    table_bits: Annotated[int, Meta(ge=2, le=14)] | None = 7
    #: With the widths set, this only says when the report calls the error large.
    error_budget: Annotated[float, Meta(gt=0, le=1)] = 0.1
    #: The simulated events of the default workload.
    events: Count = 1


class _MuonKernel(TrainedModel):
    """Formats are calibrated on simulated events and never on the inputs, so that all inputs meet the same circuit."""

    #: The events that calibrate it.
    calibrating: ClassVar[int]
    #: The input array that says what `y` should be.
    truth: ClassVar[str]
    #: Whether the weights are seeded random numbers.
    random = False

    def _adopt(self, settings: MuonSettings, model: onnx.ModelProto) -> None:
        self.events, self.float_model = settings.events, model
        # Levels are never negative, and stop short of 1.
        levels = {INPUT: f"u{settings.io_bits}.{settings.io_bits}"} if settings.io_bits else {}
        settings = structs.replace(settings, formats=levels | settings.formats)
        with TemporaryDirectory() as folder:
            onnx.save(model, path := Path(folder) / "muon.onnx")
            super().__init__(settings, self.simulated(self.calibrating, CALIBRATION_SEED), path)

    @abstractmethod
    def simulated(self, events: int, seed: int) -> Arrays:
        """`x`, and the truth."""

    def workload(self, seed: int) -> Arrays:
        return self.simulated(self.events, seed)

    def hosting(self) -> Hosting:
        hosting = super().hosting()
        first = "Before: x is the square root of each strip's share of the full-scale charge, or 0 below the threshold"
        return replace(hosting, steps=[first, *hosting.steps])

    def remarks(self, rows: NDArray[Any]) -> Review:
        return RANDOM_WEIGHTS if self.random else Review(None)

    def assess(self, inputs: Arrays, codes: Ints) -> Review:
        review = super().assess(inputs, codes)
        return (
            review if self.random or self.truth not in inputs else review + self.judge(inputs, self.host.decode(codes))
        )

    def bench(self, inputs: Arrays) -> Any:
        if self.truth in inputs:
            self._truth(inputs)
        return super().bench(inputs)

    def _truth(self, inputs: Arrays) -> NDArray[Any]:
        truth, shape = (
            numbers(inputs, self.truth),
            (len(input_rows(inputs, self.host.input_shape)), *self.host.output_shape),
        )
        if truth.squeeze().shape != tuple(size for size in shape if size != 1):
            raise RefusedError(f"{self.truth} must have the shape of y, {shape}, not {truth.shape}.")
        return truth

    def judge(self, inputs: Arrays, y: NDArray[Any]) -> Review:
        """`y` against the truth in `inputs`, beside the baseline."""
        return self._compare(input_rows(inputs, self.host.input_shape).clip(0, 1), y, self._truth(inputs))

    @abstractmethod
    def _compare(self, x: NDArray[Any], y: NDArray[Any], truth: NDArray[Any]) -> Review: ...


class ClusterSettings(MuonSettings, frozen=True, kw_only=True):
    ii: Count | None = 8
    events: Count = 12


class MuonCluster(_MuonKernel):
    settings_type, calibrating, truth = ClusterSettings, 6, "offset"

    def __init__(self, settings: ClusterSettings, inputs: Arrays | None) -> None:
        self._adopt(settings, onnx.load(WEIGHTS / "cluster.onnx"))

    def simulated(self, events: int, seed: int) -> Arrays:
        levels, offsets = muon_clusters(simulate(SECTOR, events, seed))
        return {"x": levels, "offset": offsets}

    def _compare(self, x: NDArray[Any], y: NDArray[Any], truth: NDArray[Any]) -> Review:
        return review_offsets(x, y.ravel(), truth.ravel())


class _Selector(_MuonKernel):
    """A network that scores each strip of an event."""

    truth = "muon"
    conditions: Conditions
    hough: ClassVar[Hough]

    def arranged(self, events: NDArray[Any]) -> NDArray[Any]:
        """Events x planes x strips in the model's shape."""
        return events

    def by_plane(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The reverse, from rows of any shape."""
        return rows.reshape(-1, self.conditions.planes, self.conditions.strips)

    def simulated(self, events: int, seed: int) -> Arrays:
        made = simulate(self.conditions, events, seed)
        return {"x": self.arranged(made.levels), "muon": self.arranged(made.muon)}

    def hosting(self) -> Hosting:
        hosting = super().hosting()
        return replace(hosting, steps=[*hosting.steps, f"After: keep the clusters with y >= {CUT} at their peaks"])

    def _compare(self, x: NDArray[Any], y: NDArray[Any], truth: NDArray[Any]) -> Review:
        levels, scores, muon = map(self.by_plane, (x, y, truth != 0))
        return review_selection(levels, scores, muon, self.hough, self.conditions)


class LstmSettings(MuonSettings, frozen=True, kw_only=True):
    events: Count = 20
    #: Seeded random weights for this many units, in place of the trained network. 560 give 1.3 M parameters.
    units: Annotated[int, Meta(ge=1, le=1000)] | None = None


class MuonLstm(_Selector):
    settings_type, calibrating = LstmSettings, 200
    conditions, hough = ROAD, ROAD_HOUGH

    def __init__(self, settings: LstmSettings, inputs: Arrays | None) -> None:
        self.random = settings.units is not None
        seeded = settings.units and random_lstm(settings.units, ROAD.strips, ROAD.planes)
        self._adopt(settings, seeded or onnx.load(WEIGHTS / "lstm.onnx"))

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        return st.fixed_dictionaries({"units": st.integers(1, 6), "ii": st.integers(300, 1500), "pack": st.booleans()})


class CnnSettings(MuonSettings, frozen=True, kw_only=True):
    #: The length of an image. The trained weights suit any.
    strips: Annotated[int, Meta(ge=STRIPS_POOLED, le=SECTOR.strips, multiple_of=STRIPS_POOLED)] = SECTOR.strips
    #: Seeded random weights, with at most this many channels in a layer, in place of the trained network.
    channels: Annotated[int, Meta(ge=1, le=16)] | None = None


class MuonCnn(_Selector):
    settings_type, calibrating = CnnSettings, 1
    hough = SECTOR_HOUGH

    def __init__(self, settings: CnnSettings, inputs: Arrays | None) -> None:
        self.conditions, self.random = replace(SECTOR, strips=settings.strips), settings.channels is not None
        if settings.channels:
            model = random_cnn(settings.channels, settings.strips, SECTOR.planes)
        else:
            model = onnx.load(WEIGHTS / "cnn.onnx")
            for end in (*model.graph.input, *model.graph.output):
                end.type.tensor_type.shape.dim[2].dim_value = settings.strips
            settings = structs.replace(settings, ii=settings.ii or CYCLES_A_STRIP * settings.strips)
        self._adopt(settings, model)

    def arranged(self, events: NDArray[Any]) -> NDArray[Any]:
        return events.swapaxes(1, 2)[:, None]

    def by_plane(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows.reshape(-1, self.conditions.strips, self.conditions.planes).swapaxes(1, 2)

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        sizes = {"strips": st.sampled_from([4, 8, 12]), "channels": st.integers(1, 2), "ii": st.integers(4000, 9000)}
        return st.fixed_dictionaries(sizes)
