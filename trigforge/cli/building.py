"""The commands that lead towards a device: export, synth and sweep."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.markup import escape

from trigforge.catalogue import CATALOGUE
from trigforge.cli.options import (
    DESIGN_HELP,
    Assignments,
    Calibration,
    Jobs,
    OneDesign,
    Out,
    assigned,
    check_out,
    plan_all,
)
from trigforge.cli.output import FAILED, console, refusals, waiting, with_progress
from trigforge.golden.errors import RefusedError

if TYPE_CHECKING:
    from trigforge.designs import Design


def export(
    designs: Annotated[list[str] | None, typer.Argument(metavar="DESIGN...", help=DESIGN_HELP)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Export the whole catalogue.")] = False,
    target: Annotated[Literal["generic", "vivado", "vitis", "quartus"], typer.Option(help="The flow.")] = "generic",
    inputs: Calibration = None,
    assignments: Assignments = None,
    name: Annotated[str | None, typer.Option(help="Begins each module's name; by default the design's.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The export's folder; by default build/export/<name>.")
    ] = None,
) -> None:
    """Check a design, and write its Verilog, a testbench and a project for a vendor's flow."""
    from trigforge.export.writing import write_export

    sources = [*(designs or ()), *(CATALOGUE if everything else ())]
    with refusals():
        if len(sources) != 1 and (inputs or name or not sources):
            raise RefusedError("Name one design to export.")

        def write(design: Design, progress: Callable[[str, float], None]) -> Path:
            folder = out if out and len(sources) == 1 else (out or Path("build/export")) / design.name
            return write_export(design, folder, target=target, name=name, progress=progress)

        manifests = with_progress(plan_all(sources, inputs, assignments, out or Path()), write)
    for manifest in manifests:
        console.print(escape(f"Checked and exported: {manifest.with_name('README.md')}"), soft_wrap=True)


def synth(
    design: OneDesign,
    inputs: Calibration = None,
    assignments: Assignments = None,
    route: Annotated[bool, typer.Option("--route", help="Place and route it on an ECP5 too.")] = False,
    out: Out = Path("build"),
) -> None:
    """Count a design's UltraScale+ resources and its path cost with Yosys."""
    from trigforge.report.files import json_bytes, write_bytes
    from trigforge.report.terminal import show_synthesis
    from trigforge.synth.resources import synthesise

    with refusals():
        designs = plan_all([design], inputs, assignments, out)
        (synthesis,) = with_progress(designs, lambda planned, tell: synthesise(planned, route=route, progress=tell), 1)
        write_bytes(out / "synth.json", json_bytes(synthesis))
    show_synthesis(console, synthesis, out / "synth.json")
    if synthesis.path_cost > synthesis.path_budget or not synthesis.fits:
        raise typer.Exit(FAILED)


def sweep(
    design: OneDesign,
    over: Annotated[str, typer.Option(metavar="KEY=A,B,...", help="The setting and its values, such as ii=4,8,16.")],
    inputs: Annotated[Path | None, typer.Option("--input", metavar="FILE", help="Arrays to run at each.")] = None,
    assignments: Assignments = None,
    counted: Annotated[
        bool, typer.Option("--synth", help="Count resources with Yosys. By default they are estimated.")
    ] = False,
    jobs: Jobs = None,
    out: Out = Path("build"),
) -> None:
    """Simulate a design at several values of a setting, and plot its II and latency against its resources."""
    from trigforge.report.summaries import sweep_table, write_sweep
    from trigforge.report.terminal import say, show_panel
    from trigforge.sweeps import Point, measure_point, plan_points

    with refusals():
        check_out(out)
        ((key, listed),) = assigned([over], "--over").items()
        values = list(dict.fromkeys(value.strip() for value in str(listed).split(",")))
        with waiting(f"{design}: reading and planning"):
            planned = dict(zip(values, plan_points(design, key, values, inputs, assigned(assignments)), strict=True))
        designs = [replace(each, name=value) for value, each in planned.items() if not isinstance(each, Point)]
        measured = with_progress(designs, lambda one, tell: measure_point(one, one.name, counted, tell), jobs)
        results = planned | {str(point.value): point for point in measured}
        points = [point for point in results.values() if isinstance(point, Point)]
        page = write_sweep(Path(design).stem, key, points, out)
    show_panel(console, sweep_table(key, points))
    for point in points:
        if point.message:
            say(console, f"{key}={point.value}: {point.message}")
    say(console, f"Report: {page}")
    if any(point.passed is False for point in points):
        raise typer.Exit(FAILED)
