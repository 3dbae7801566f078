"""A kernel from outside the package: the sum of each sample and those just before it, within an event."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from hypothesis import strategies as st
from msgspec import Meta
from numpy.typing import NDArray

import trigforge

Arrays = Mapping[str, NDArray[Any]]
LARGEST = 255


class Settings(trigforge.Settings, frozen=True, kw_only=True):
    taps: Annotated[int, Meta(ge=1, le=16)] = 4


class Circuit(wiring.Component):
    """Latency 1, II 1. Its streams `x` and `y` become `s_axis_x_*` and `m_axis_y_*`."""

    def __init__(self, taps: int) -> None:
        self.taps = taps
        x, y = (data.StructLayout({"data": range(top + 1), "last": 1}) for top in (LARGEST, LARGEST * taps))
        super().__init__({"x": In(stream.Signature(x)), "y": Out(stream.Signature(y))})

    def elaborate(self, platform: None) -> Module:
        m, x, y = Module(), self.x, self.y
        window = [x.p.data, *(Signal(range(LARGEST + 1), name=f"past{age}") for age in range(1, self.taps))]
        m.d.comb += x.ready.eq(y.ready | ~y.valid)
        with m.If(x.ready):
            m.d.sync += y.valid.eq(x.valid)
        with m.If(x.valid & x.ready):
            m.d.sync += [y.p.data.eq(sum(window)), y.p.last.eq(x.p.last)]
            m.d.sync += [older.eq(Mux(x.p.last, 0, newer)) for newer, older in pairwise(window)]
        return m


class MovingSum(trigforge.Kernel):
    settings_type = Settings

    def __init__(self, settings: Settings, inputs: Arrays | None) -> None:
        self.plan = settings.taps

    def circuit(self) -> Circuit:
        return Circuit(self.plan)

    def predict(self, inputs: Arrays) -> Arrays:
        x = inputs.get("x", np.empty(0))
        if x.ndim != 1 or not len(x) or not np.isin(x, range(LARGEST + 1)).all():
            raise trigforge.RefusedError(f"x must be one or more whole numbers from 0 to {LARGEST}.")
        return {"y": np.convolve(x.astype(int), np.ones(self.plan, int))[: len(x)]}

    def bench(self, inputs: Arrays) -> Bench:
        y = self.predict(inputs)["y"]
        return Bench(inputs["x"].astype(int), y, LARGEST * self.plan)

    def workload(self, seed: int) -> Arrays:
        return {"x": np.random.default_rng(seed).integers(0, LARGEST + 1, 100)}

    def corners(self) -> dict[str, Arrays]:
        return {"full scale": {"x": np.full(20, LARGEST)}}

    def stimuli(self) -> st.SearchStrategy[Arrays]:
        return st.lists(st.integers(0, LARGEST), min_size=1).map(lambda samples: {"x": np.array(samples)})

    @classmethod
    def configurations(cls) -> st.SearchStrategy[dict[str, Any]]:
        return st.fixed_dictionaries({"taps": st.integers(1, 16)})


class Bench(trigforge.Bench):
    declared = trigforge.Declared(latency=1)

    def __init__(self, x: NDArray[Any], y: NDArray[Any], full_scale: int) -> None:
        self.x, self.y, self.full_scale = x, y, full_scale

    def script(self) -> trigforge.Script:
        beats = np.arange(len(self.x))
        last = beats == beats[-1]
        expected = trigforge.Exactly({"data": self.y, "last": last}, schedule=beats + 1)
        step = trigforge.Step(send={"x": {"data": self.x, "last": last}}, expect={"y": expected}, bound=len(beats) + 1)
        return trigforge.Script([step], input="x", output="y")

    def review(self, run: trigforge.Run) -> trigforge.Review:
        return trigforge.Review({"y": run.traces["y"].received()["data"]})

    def hits(self) -> dict[str, int]:
        return {"a sum at full scale": int((self.y == self.full_scale).sum())}
