"""The settings of the calorimeter designs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from trigforge.hdl_gen.nn.stream_plan import CROSSING_MHZ
from trigforge.importers.calibration import FloatSettings
from trigforge.lar.optimal_filter import MAX_LOOKAHEAD
from trigforge.lar.pulses import FULL_SCALE, MAX_PILEUP, Conditions, read_pulse
from trigforge.settings import Clock, Count


class CalorimeterSettings(FloatSettings, frozen=True, kw_only=True):
    clock_mhz: Clock = 480.0
    #: By default those of the input, or of one instance.
    channels: Count | None = None
    weights: Literal["loadable", "constant"] = "loadable"
    winograd: bool = True
    #: Whether a sliding ReLU RNN's first recurrent product is made from straight segments.
    segments: bool = False
    #: The largest sample to allow for, in GeV. By default 16, or less if the network is trained for less.
    full_scale: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None
    latency_ns: Annotated[float, Meta(gt=0)] = 125.0
    #: These describe the simulated cells, which are the default workload and part of the calibration.
    crossings: Count = 300
    pileup: Annotated[float, Meta(ge=0, le=MAX_PILEUP)] = 140.0
    pulse: str | None = None
    pulse_row: Annotated[int, Meta(ge=0)] = 0
    paths: ClassVar[tuple[str, ...]] = ("pulse",)

    @property
    def running_mhz(self) -> float:
        """A crossing is a whole number of cycles."""
        return self.clock_mhz - self.clock_mhz % CROSSING_MHZ or self.clock_mhz

    @property
    def conditions(self) -> Conditions:
        """Under a lower full scale the signals shrink too, so that the simulated samples stay within it."""
        share = min((self.full_scale or FULL_SCALE) / FULL_SCALE, 1)
        conditions = Conditions(pileup=self.pileup, max_signal=share * Conditions.max_signal)
        return replace(conditions, pulse=read_pulse(Path(self.pulse), self.pulse_row)) if self.pulse else conditions


class StreamSettings(CalorimeterSettings, frozen=True, kw_only=True):
    #: By default, the file's own entry or what its padding implies.
    lookahead: Annotated[int, Meta(ge=0, le=MAX_LOOKAHEAD)] | None = None
    #: Whether the model takes one window and gives one value. By default that follows from its shapes.
    sliding: bool | None = None
    #: The window of a sliding model whose time axis is open.
    length: Count | None = None
