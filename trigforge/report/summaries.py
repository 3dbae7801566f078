"""The reports of a sweep and of fuzzing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trigforge.fuzz.campaign import Fuzzed
from trigforge.hdl_gen.resources import RESOURCES
from trigforge.report import figures
from trigforge.report.files import FORMAT, json_bytes, render, write_bytes
from trigforge.report.panels import Panel, Plot, Series, share
from trigforge.sweeps import Point

_TIMES = {"ii": "II", "latency": "Latency", "cycles": "Cycles of the run"}


def _write(folder: Path, name: str, title: str, sections: dict[str, Sequence[Panel | Plot]], **entries: object) -> Path:
    write_bytes(folder / f"{name}.json", json_bytes({"format": FORMAT, **entries}))
    write_bytes(folder / f"{name}.html", render("sections.html", title=title, sections=sections).encode())
    return folder / f"{name}.html"


def sweep_table(key: str, points: Sequence[Point]) -> Panel:
    rows = [
        (
            str(point.value),
            {True: "PASS", False: "FAIL", None: "refused"}[point.passed],
            *(getattr(point, name) for name in _TIMES),
            *(getattr(point.resources, name, None) for name in RESOURCES),
        )
        for point in points
    ]
    source = "estimates from the plans" if all(point.estimated for point in points) else "Yosys's, for UltraScale+"
    caption = f"Cycles are measured in RTL simulation. Resources are {source}."
    return Panel("Points", (key, "Verdict", "II", "Latency", "Cycles", *RESOURCES), rows, caption)


def write_sweep(name: str, key: str, points: Sequence[Point], folder: Path) -> Path:
    table, good = sweep_table(key, points), [point for point in points if point.passed and point.resources]
    # A kernel whose time depends on its data has no II on one event.
    times = ["ii" if all(point.ii for point in good) else "cycles", "latency"]
    plots = []
    for resource in RESOURCES[:-1]:
        ordered = sorted(good, key=lambda point: getattr(point.resources, resource))
        x = np.array([getattr(point.resources, resource) for point in ordered])
        if len(set(x)) > 1 or (resource == "lut" and good):
            labels = [f"{key}={point.value}" for point in ordered]
            series = [
                Series(_TIMES[time], x, np.array([getattr(point, time) for point in ordered], float), labels=labels)
                for time in times
            ]
            plots.append(
                Plot(f"Cycles against {resource}", resource, "cycles", series, table.caption, logarithmic=True)
            )
    problems = Panel("Problems", (key, "Why"), [(str(point.value), point.message) for point in points if point.message])
    panels: list[Panel | Plot] = [table, *[problems] * bool(problems.rows), *plots]
    return _write(folder, "sweep", "trigforge sweep", {name: panels}, design=name, key=key, points=points)


def fuzz_table(results: Sequence[Fuzzed]) -> Panel:
    rows = [
        (
            result.name,
            "PASS" if result.passed else "FAIL",
            result.builds,
            result.trials,
            round(result.trials / result.trial_seconds) if result.trial_seconds else None,
            f"{sum(map(bool, result.corners.values()))} of {len(result.corners)}",
            *(share(getattr(result.coverage, kind).share) if result.coverage else None for kind in ("line", "toggle")),
        )
        for result in results
    ]
    columns = ("Subject", "Verdict", "Builds", "Trials", "A second", "Corners hit", "Lines", "Toggles")
    return Panel("Summary", columns, rows, "The rate is for one core, and coverage is of each subject's first build.")


def write_fuzz(results: Sequence[Fuzzed], seed: int, folder: Path) -> Path:
    sections: dict[str, Sequence[Panel | Plot]] = {"All subjects": [fuzz_table(results)]}
    for result in results:
        found = [(each.message, each.replay) for each in result.failures]
        panels = [
            Panel("Failures", ("What", "Replay"), found),
            figures.corners(result.corners),
            *figures.coverage(result.coverage),
        ]
        sections[result.name] = [panel for panel in panels if panel.rows]
    return _write(folder, "fuzz", "trigforge fuzz", sections, seed=seed, subjects=results)
