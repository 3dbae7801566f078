"""A user's float model, on vectors or finite frames, as a kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.foldings import Form
from trigforge.hdl_gen.nn.planner import check_weights
from trigforge.importers.calibration import Calibration, FloatSettings, measure_ranges
from trigforge.importers.quantiser import Quantised
from trigforge.importers.real_graph import RealDense, RealModel
from trigforge.importers.real_models import open_model, read_real
from trigforge.importers.tensors import Floats
from trigforge.kernel import Arrays, Review
from trigforge.nn.host import Host, input_rows
from trigforge.nn.kernel import NetworkKernel, planned
from trigforge.nn.precision import review_precision
from trigforge.settings import Count

#: Widths are tried on this many of the calibration rows, or on as few as give this many values in all the layers.
TRIAL_ROWS, TRIAL_VALUES, LEAST_TRIAL_ROWS = 1000, 1 << 25, 2


class TrainedSettings(FloatSettings, frozen=True, kw_only=True):
    ii: Count | None = None
    pack: bool = True
    form: Form = "auto"
    #: For a model whose time axis has no fixed length. By default, that of the input.
    length: Count | None = None


def _length(proto: onnx.ModelProto, inputs: Arrays | None) -> int | None:
    """The length that the inputs give to the axis that the model leaves open."""
    shape = np.shape((inputs or {}).get("x", ()))
    axes = [axis for value in proto.graph.input[:1] for axis in value.type.tensor_type.shape.dim]
    if len(shape) != len(axes):
        return None
    return next((size for size, axis in zip(shape[1:], axes[1:], strict=True) if not axis.dim_value), None)


def _entering(model: RealModel, x: NDArray[Any]) -> Floats:
    return x[:, model.input_index].astype(np.float64) * model.input_gain + model.input_offset


def _leaving(model: RealModel, y: Floats) -> Floats:
    return model.ending(y[:, model.output_index]) if model.ending else y[:, model.output_index]


@dataclass(frozen=True, eq=False)
class _Host(Host):
    model: RealModel
    fixed: Quantised

    @property
    def steps(self) -> list[str]:
        model, output = self.model, self.fixed.network.output
        steps = {
            "Before: reorder x": (np.diff(model.input_index) != 1).any(),
            "Before: scale and offset x as the model does": (model.input_gain != 1).any() or model.input_offset.any(),
            f"Before: quantise to {self.fixed.describe(INPUT)}": True,
            f"After: read y as {self.fixed.describe(output)}": True,
            "After: reorder y": (np.diff(model.output_index) != 1).any(),
            f"After: {model.ending}": model.ending,
        }
        return [step for step, needed in steps.items() if needed]

    @property
    def constants(self) -> dict[str, NDArray[Any]]:
        model = self.model
        entering = {"x_order": model.input_index, "x_gain": model.input_gain, "x_offset": model.input_offset}
        return entering | self.fixed.steps | {"y_order": model.output_index}

    def encode(self, x: NDArray[Any]) -> tuple[Ints, int]:
        return self.fixed.encode(_entering(self.model, x))

    def example(self, codes: Ints) -> Floats:
        model, x = self.model, np.zeros((len(codes), int(np.prod(self.input_shape))))
        gain = np.where(model.input_gain == 0, 1, model.input_gain)
        x[:, model.input_index] = (self.fixed.decode(codes, INPUT) - model.input_offset) / gain
        return x

    def decode(self, codes: Ints) -> Floats:
        return _leaving(self.model, self.fixed.decode(codes))


class TrainedModel(NetworkKernel):
    settings_type = TrainedSettings

    def __init__(self, settings: TrainedSettings, inputs: Arrays | None, path: Path) -> None:
        self.settings, self.calibrated = settings, inputs is not None
        proto = open_model(path)
        self.model = model = read_real(proto, path.name, settings.length or _length(proto, inputs))
        real = model.network
        check_weights(sum(layer.op.weights.size for layer in real.layers if isinstance(layer.op, RealDense)))
        tried = min(max(TRIAL_VALUES // real.row_values, LEAST_TRIAL_ROWS), TRIAL_ROWS)
        if inputs is None:
            trial = self._normal(tried, seed=0)
            pieces: Iterable[Floats] = real.pieces(trial)
        else:
            rows = input_rows(inputs, model.input_shape)
            trial = _entering(model, rows[:: -(-len(rows) // tried)])
            pieces = (_entering(model, piece) for piece in real.pieces(rows))
        ranges = measure_ranges(real, ((piece, {}) for piece in pieces))
        self.calibration = Calibration(real, ranges, trial, lambda y: _leaving(model, y))
        self.fixed = self.calibration.choose(settings)
        self.host = _Host(model.input_shape, model.output_shape, self.fixed.network.input.format, model, self.fixed)
        self.origins = {layer.name: layer.origin for layer in real.layers}
        self.plan = planned(self.fixed.network, settings)

    def _normal(self, rows: int, seed: int) -> Floats:
        """Rows for the network's input, after any scaling that the model has left to the host."""
        return np.random.default_rng(seed).normal(size=(rows, len(self.model.input_index)))

    def workload(self, seed: int) -> Arrays:
        """Values like those that it was calibrated on, since the ends of a format are far outside them."""
        rows = len(super().workload(seed)["x"])
        x = self.host.example(self.fixed.encode(self._normal(rows, seed + 1))[0])
        return {"x": x.reshape(rows, *self.host.input_shape)}

    def assess(self, inputs: Arrays, codes: Ints) -> Review:
        model, rows = self.model, input_rows(inputs, self.host.input_shape)
        real = [_leaving(model, model.network.outputs(_entering(model, x))) for x in self.pieces(rows)]
        review = review_precision(
            self.calibration, self.fixed, self.settings, self.host.decode(codes), np.concatenate(real)
        )
        if not self.calibrated:
            review.notes.append("With no --input, the formats were calibrated on seeded normal values.")
        return review
