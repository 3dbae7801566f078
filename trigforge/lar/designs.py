"""The catalogue's calorimeter designs. Their weights are trained on our own simulation, by the recipes in training/."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from trigforge.golden.nn.operations import Peak, Vector, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.calibration import Bits
from trigforge.importers.real_graph import REAL, RealDense, RealLayer, RealNetwork, RealStream
from trigforge.importers.real_models import open_model
from trigforge.importers.streaming import read_stream
from trigforge.kernel import Arrays
from trigforge.lar.kernel import CalorimeterKernel
from trigforge.lar.optimal_filter import TAPS, design_filter
from trigforge.lar.scale import max_sample
from trigforge.lar.settings import CalorimeterSettings
from trigforge.settings import Clock


class _FilterSettings(CalorimeterSettings, frozen=True, kw_only=True):
    # When two neighbours are nearly equal, one bit decides which is the maximum. That is too rare for a search on
    # calibration data to see, and large enough to matter, so the filter takes all that a multiplier has, and two
    # bits more for the amplitudes, which are only compared.
    weight_bits: Bits | None = 18
    internal_bits: Bits | None = 20
    io_bits: Bits | None = 18


class OptimalFilter(CalorimeterKernel):
    """Its coefficients are computed for the pulse and the pile-up that are set."""

    settings_type = _FilterSettings

    def __init__(self, settings: CalorimeterSettings, inputs: Arrays | None) -> None:
        design = design_filter(settings.conditions)
        layers = (
            RealLayer("window0", (INPUT,), Window(tuple(range(1 - TAPS, 1)), None), "samples"),
            RealLayer(
                "dense1",
                ("window0",),
                RealDense(np.array([design.coefficients]), np.array([design.pedestal])),
                "filter",
            ),
            RealLayer("window2", ("dense1",), Window((-2, -1, 0), None), "neighbours"),
            RealLayer("peak3", ("window2",), Peak(), "maximum finder"),
        )
        super().__init__(settings, inputs, RealStream(RealNetwork(Vector(1, REAL, None), layers), design.lookahead))


class _Shipped(CalorimeterKernel):
    file: ClassVar[str]

    def __init__(self, settings: CalorimeterSettings, inputs: Arrays | None) -> None:
        model = open_model(Path(__file__).parent / "weights" / self.file)
        super().__init__(settings, inputs, read_stream(model, self.file), max_sample(model, self.file))


class _RecurrentSettings(CalorimeterSettings, frozen=True, kw_only=True):
    clock_mhz: Clock = 560.0


class Cnn2(_Shipped):
    file = "cnn2.onnx"


class Cnn3(_Shipped):
    file = "cnn3.onnx"


class Cnn4(_Shipped):
    file = "cnn4.onnx"


class Rnn(_Shipped):
    file, settings_type = "rnn.onnx", _RecurrentSettings


class Lstm(_Shipped):
    file, settings_type = "lstm.onnx", _RecurrentSettings


class LstmWindow(_Shipped):
    file, settings_type = "lstm-window.onnx", _RecurrentSettings
