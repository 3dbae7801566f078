"""One design at several values of a setting: its measured timing beside its resources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trigforge.designs import Design, Inputs, Source, plan_design
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.resources import RESOURCES, Resources
from trigforge.simulation import simulate
from trigforge.synth.resources import synthesise

MAX_POINTS = 200


@dataclass(frozen=True)
class Point:
    """Cycles are measured in RTL simulation. A value that the design refuses has only the reason."""

    value: object
    passed: bool | None = None
    latency: int | None = None
    ii: float | None = None
    cycles: int | None = None
    resources: Resources | None = None
    #: Whether those are the plan's estimate, and not Yosys's count.
    estimated: bool = True
    message: str | None = None


def plan_points(
    source: Source, key: str, values: Sequence[object], inputs: Inputs | None, settings: dict[str, object]
) -> list[Design | Point]:
    if not 1 <= len(values) <= MAX_POINTS:
        raise RefusedError(f"A sweep takes 1 to {MAX_POINTS} values, not {len(values)}.")
    planned: list[Design | Point] = []
    for value in values:
        try:
            planned.append(plan_design(source, inputs, settings | {key: value}))
        except RefusedError as error:
            planned.append(Point(value, message=str(error)))
    if all(isinstance(each, Point) for each in planned):
        raise RefusedError(next(each.message for each in planned if isinstance(each, Point)))
    return planned


def measure_point(design: Design, value: object, synth: bool, progress: Callable[[str, float], None]) -> Point:
    try:
        result = simulate(design, engine="native", progress=progress)
    except RefusedError as error:
        return Point(value, message=str(error))
    resources = result.estimate
    if synth:
        counted = synthesise(design, progress=progress)
        resources = Resources(*(getattr(counted, key) for key in RESOURCES))
    message = next(iter(result.diagnosis), None)
    return Point(value, result.passed, result.latency, result.ii, result.cycles, resources, not synth, message)


def sweep(
    source: Source,
    key: str,
    values: Sequence[object],
    inputs: Inputs | None = None,
    *,
    synth: bool = False,
    **settings: object,
) -> list[Point]:
    """Simulate `source` with the setting `key` at each of `values`. With `synth`, Yosys counts the resources."""
    planned = zip(plan_points(source, key, values, inputs, settings), values, strict=True)
    return [
        each if isinstance(each, Point) else measure_point(each, value, synth, lambda phase, share: None)
        for each, value in planned
    ]
