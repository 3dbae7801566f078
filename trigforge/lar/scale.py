"""The samples that a calorimeter design can measure, and formats that hold a pulse of any such size."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.importers.calibration import HEADROOM
from trigforge.importers.real_graph import RealStream
from trigforge.importers.tensors import Floats, check_range


def max_sample(model: onnx.ModelProto, name: str) -> float:
    """The largest sample that the model says it was trained for, or infinity."""
    text = {entry.key: entry.value for entry in model.metadata_props}.get("max_sample", "inf")
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise RefusedError(f"The max_sample of {name} must be a number above 0, not {text[:40]!r}.")


@dataclass(frozen=True)
class SampleRange:
    #: In GeV: what the input format holds, as far as the network was trained for it.
    lowest: float
    highest: float
    trained: float
    #: The power of two at which the input format ends, after the model's own gain and offset.
    top: float

    @classmethod
    def of(cls, stream: RealStream, full_scale: float, largest: float, trained: float) -> SampleRange:
        """One that holds `full_scale`, and samples of the size `largest` with room to spare."""
        gain, offset = stream.input_gain, stream.input_offset
        needed = min(max(full_scale, HEADROOM * largest), trained) * abs(gain) + abs(offset)
        check_range(needed)
        top = 2.0 ** math.ceil(math.log2(needed))
        lowest, highest = sorted((end - offset) / gain for end in (-top, top))
        return cls(max(lowest, -trained), min(highest, trained), trained, top)

    def held(self, x: Floats) -> Floats:
        return x.clip(self.lowest, self.highest)

    def check(self, x: Floats) -> None:
        """Past the range, a large pulse can read as a small one, which nothing downstream could tell."""
        excess = np.abs(x - self.held(x))
        if not excess.any():
            return
        crossing, channel = np.unravel_index(excess.argmax(), x.shape)
        found = f"x reaches {x[crossing, channel]:.5g} GeV, at crossing {crossing} of channel {channel}, and"
        if abs(x[crossing, channel]) > self.trained:
            raise RefusedError(
                f"{found} this network is trained for samples of up to {self.trained:g} GeV. It would give wrong "
                "energies there. Train it for that range, or take one that has no such limit, as lar-rnn."
            )
        raise RefusedError(
            f"{found} this design's formats hold samples from {self.lowest:g} to {self.highest:g} GeV. "
            "Load the design with these inputs, or set full_scale."
        )
