"""Opens the model file of one MLP of a graph network, whether it is quantised or float."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.importers.calibration import measure_ranges
from trigforge.importers.qonnx_file import read_model
from trigforge.importers.qonnx_graph import translate
from trigforge.importers.quantiser import Precision, Ranges, quantise
from trigforge.importers.rationals import rationals
from trigforge.importers.real_graph import RealModel, RealNetwork
from trigforge.importers.real_models import is_quantised, open_model, read_real
from trigforge.importers.tensors import Floats
from trigforge.nn.imported import ASSUMED_RANGE, ModelSettings
from trigforge.tracking.interaction_grids import Line, Reading


@dataclass(frozen=True, eq=False)
class FixedModel:
    """An integer network, with how it reads real inputs and what its outputs stand for."""

    network: Network
    reading: Reading
    result: Line
    #: Whether its formats were chosen from data, and so are ours to share with the MLPs around it.
    calibrated: bool = False

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.reading.line), len(self.result)

    def __call__(self, rows: Floats) -> Floats:
        return self.result(self.network.evaluate(self.reading.encode(rows)[0]).values[self.network.output])


@dataclass(frozen=True, eq=False)
class FloatModel:
    network: RealNetwork
    #: From the model's input to the network's.
    entering: Line

    @property
    def sizes(self) -> tuple[int, int]:
        return self.network.input.size, self.network.vectors[self.network.output].size

    def __call__(self, rows: Floats) -> Floats:
        return self.network.evaluate(self.entering(rows))[self.network.output]

    def ranges(self, rows: Floats, before: Ranges | None) -> Ranges:
        """Those that hold for `rows` and wherever `before` does."""
        found = measure_ranges(self.network, [(self.entering(rows), {})])
        if before is None:
            return found
        values, arguments = (
            {name: max(size, old[name]) for name, size in new.items()}
            for new, old in ((found.values, before.values), (found.arguments, before.arguments))
        )
        return Ranges(values, arguments, found.weights)

    def fixed(self, ranges: Ranges, precision: Precision) -> FixedModel:
        quantised = quantise(self.network, ranges, precision)
        line = self.entering.then(Line.of(np.exp2(quantised.fractions[INPUT])))
        reading = Reading(line, quantised.network.input.format, Rounding.HALF_EVEN)
        return FixedModel(quantised.network, reading, Line.of(quantised.steps["y_step"]), calibrated=True)


Model = FixedModel | FloatModel


def open_mlp(role: str, path: Path, *, scores: bool = False) -> Model:
    """One that `scores` gives logits, so a sigmoid at its end is taken off."""
    proto, what = open_model(path), f"The {role} {path.name}"
    if not is_quantised(proto):
        return _float(what, read_real(proto, path.name), scores)
    translation = translate(read_model(path), ModelSettings().input_bits, ASSUMED_RANGE)
    host, result = translation.host, translation.tensors[translation.result].rearranged(np.ravel)
    if host.ranged:
        raise RefusedError(f"{what} does not quantise its input. Put a Quant node there, or give the float model.")
    scaling, quantiser = host.entry.scaling, host.entry.quantiser
    _check(
        what,
        translation.network,
        scaling.index,
        result.index,
        None if scores and host.ending == "Sigmoid" else host.ending,
    )
    line = Line.of(scaling.gain, scaling.offset, scaling.low, scaling.high)
    line, rounding = line.then(Line.of(1 / rationals(quantiser.scale), quantiser.zero)), quantiser.rounding
    if quantiser.bipolar:
        line, rounding = line.then(Line.of(np.ones(len(line)), 1, 0, 1)), Rounding.FLOOR
    reading = Reading(line, quantiser.format, rounding)
    return FixedModel(translation.network, reading, Line(result.gain, result.offset, result.low, result.high))


def _float(what: str, model: RealModel, scores: bool) -> FloatModel:
    network = model.network
    _check(what, network, model.input_index, model.output_index, model.ending)
    *hidden, last = network.layers
    if scores and last.curve == "sigmoid":
        network = replace(network, layers=(*hidden, replace(last, curve=None)))
    return FloatModel(network, Line.of(model.input_gain, model.input_offset))


def _check(what: str, network: Network | RealNetwork, entering: Ints, leaving: Ints, ending: object) -> None:
    if ending:
        raise RefusedError(f"{what} ends in {ending}. Only the MLP that scores may end in an operator, a Sigmoid.")
    if any(vector.length != 1 for vector in network.vectors.values()):
        raise RefusedError(f"{what} works on a frame, and the MLPs of a graph network take plain vectors.")
    for order, name in ((entering, INPUT), (leaving, network.output)):
        if not np.array_equal(order, np.arange(network.vectors[name].size)):
            raise RefusedError(f"{what} reorders or picks from its input or its output. Fold that into its weights.")
