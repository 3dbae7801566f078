"""Calorimeter.

Each [design](calorimeter.md) runs in RTL on an orbit (3,564 crossings) of 384 channels, each with its own weights and
its own pulses. Those are from [our own simulation](lar-simulation.md) at pile-up 140, so the errors compare the
networks with the float optimal filter and cannot be set beside ATLAS's. They are RMS errors on deposits above 240 MeV.
Latency runs from the last sample that a result needs, at a stated 480 MHz, or 560 for the RNN and the LSTMs.

The rate of simulation is of samples through the one instance, on the clock, from the array to the verdict: loading the
weights, the golden model, the RTL and the checks. Resources are for one instance, with loadable weights unless a row
says otherwise. ATLAS's designs are VHDL, placed on a Stratix 10, and their multipliers are derived from their shares of
its DSPs.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import trigforge
from benchmarks.measure import Figure, in_rtl, resources
from trigforge.lar.pulses import ORBIT
from trigforge.testbenches.build import build
from trigforge.testbenches.engine import Move, Moved
from trigforge.testbenches.native import NativeEngine
from trigforge.testbenches.run import play

WORKLOAD = {"channels": 384, "crossings": ORBIT}


@dataclass(frozen=True)
class Goal:
    #: The fewest channels an instance, and the most cycles of latency and multipliers.
    channels: int | None = None
    latency: int | None = None
    multipliers: int | None = None
    #: ATLAS's figures, by the same names.
    published: dict[str, str] = field(default_factory=dict)


_CNN = {"channels": "ATLAS: 12", "latency": "ATLAS: about 125 ns"}
#: A CNN may have 36 cycles and aims for 30, and may have one multiplier for each MAC. 125 ns are 70 cycles of an LSTM.
GOALS = {
    "lar-of": Goal(),
    "lar-cnn2": Goal(12, 30, 90, _CNN | {"multipliers": "ATLAS's 2-Conv: 98"}),
    "lar-cnn3": Goal(12, 30, 87),
    "lar-cnn4": Goal(12, 30, 78, _CNN | {"multipliers": "ATLAS: 94"}),
    "lar-rnn": Goal(14, 35, 176, _CNN | {"channels": "ATLAS: 14", "multipliers": "ATLAS: 272"}),
    "lar-lstm": Goal(2, 70, None, {"channels": "ATLAS: too large to multiplex"}),
    "lar-lstm-window": Goal(),
}
SEGMENTS = Goal(14, 35, 136, {"multipliers": "ATLAS: 272"})


def figures() -> Iterator[Figure]:
    for name, goal in GOALS.items():
        design = trigforge.load(name, **WORKLOAD)
        yield from service(name, design, goal)
        yield rate(design)
        if name == "lar-rnn":
            yield from service("lar-rnn with segments=true", trigforge.load(name, segments=True, **WORKLOAD), SEGMENTS)
    for name in ("lar-cnn4", "lar-rnn"):
        yield from resources(
            f"{name} with constant weights", trigforge.load(name, weights="constant"), {"multipliers": 0}
        )
    yield from hardware("lar-rnn with segments=true", trigforge.load("lar-rnn", segments=True), SEGMENTS)
    for name, goal in GOALS.items():
        yield from hardware(name, trigforge.load(name), goal)


def service(name: str, design: trigforge.Design, goal: Goal) -> Iterator[Figure]:
    result, published = in_rtl(design), goal.published
    facts = result.review.facts
    channels = facts["channels_per_instance"]
    yield Figure(f"{name}, channels an instance", channels, "", None, goal.channels, published.get("channels", ""))
    latency = f"{name}, latency ({facts['latency_ns']:.0f} ns)"
    yield Figure(latency, result.latency, "cycles", goal.latency, beside=published.get("latency", ""))
    yield Figure(f"{name}, II", result.ii, "cycles", at_most=1)
    yield Figure(f"{name}, fixed point's error against float", 100 * facts["source_model"]["error"], "%", at_most=1)
    ours, theirs = (facts["resolution_gev"][key] for key in ("this_design", "optimal_filter"))
    for key, title in (("overall", "all deposits"), ("close", "gaps under 20")):
        baseline = None if design.name == "lar-of" else 1000 * theirs[key]
        beside = f"optimal filter: {1000 * theirs[key]:.0f} MeV"
        yield Figure(f"{name}, error on {title}", 1000 * ours[key], "MeV", at_most=baseline, beside=beside)


def hardware(name: str, design: trigforge.Design, goal: Goal) -> Iterator[Figure]:
    limits = {} if goal.multipliers is None else {"multipliers": goal.multipliers}
    yield from resources(name, design, limits, {"multipliers": goal.published.get("multipliers", "")})


class _Timed(NativeEngine):
    """Notes the processor time that each move of the compiled model takes."""

    def __init__(self, seconds: list[float], *arguments: Any) -> None:
        self.seconds = seconds
        super().__init__(*arguments)

    def move(self, move: Move) -> Moved:
        began = time.thread_time()
        moved = super().move(move)
        self.seconds.append(time.thread_time() - began)
        return moved


def rate(design: trigforge.Design) -> Figure:
    inputs, model, inside = design.kernel.workload(0), build(design.rtl), list[float]()
    probes = [channel.name for channel in model.channels if channel.role == "probe"]
    began = time.perf_counter()
    run = play(model, design.kernel.bench(inputs).script(), engine=partial(_Timed, inside, model), unwatched=probes)
    seconds, samples = time.perf_counter() - began, inputs["x"].size
    if not run.passed:
        raise trigforge.FailedError(f"{design.name} failed its check.")
    why = (
        f"Verilator's model alone, with {design.kernel.plan.multipliers:,} multipliers to evaluate on every cycle, "
        f"takes {samples / sum(inside):,.0f} samples a second"
    )
    return Figure(f"{design.name}, simulation", round(samples / seconds), "samples/s", at_least=1_000_000, why=why)
