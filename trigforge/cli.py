"""The `trigforge` command. Each subcommand imports what it needs when it runs, so that the rest start at once."""

import logging
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from trigforge.catalogue import CATALOGUE
from trigforge.golden.errors import FailedError, RefusedError

if TYPE_CHECKING:
    from trigforge.designs import Design
    from trigforge.result import Result

FAILED, REFUSED = 1, 2

# Our matrix products are small, and between them BLAS's idle threads spin on the cores that other designs need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

app = typer.Typer(
    help="Verified Verilog for machine-learning trigger kernels, with no vendor tool.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(highlight=False)
errors = Console(highlight=False, stderr=True, soft_wrap=True)

DESIGN_HELP = "A catalogue name, a model file, a TOML design file or a saved failure."
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as ii=64.")]
OneDesign = Annotated[str, typer.Argument(help=DESIGN_HELP)]
Calibration = Annotated[
    Path | None, typer.Option("--input", metavar="FILE", help="Arrays that calibrate it, as they did for sim.")
]
OtherVerilog = Annotated[Path | None, typer.Option(metavar="DIR", help="Check this Verilog in place of ours.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="How many at a time; by default one a core.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where reports and outputs go.")]


class _Notices(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not overwrite each other."""

    def emit(self, record: logging.LogRecord) -> None:
        errors.print(escape(record.getMessage()))


@contextmanager
def _refusals() -> Iterator[None]:
    logging.getLogger("trigforge").handlers = [_Notices()]
    try:
        yield
    except (RefusedError, OSError) as error:
        errors.print(f"[bold red]Error:[/] {escape(str(error))}")
        raise typer.Exit(REFUSED) from None
    except FailedError as error:
        errors.print(f"[bold red]FAIL:[/] {escape(str(error))}")
        raise typer.Exit(FAILED) from None


def _check_out(out: Path) -> None:
    if not next(path for path in (out.absolute(), *out.absolute().parents) if path.exists()).is_dir():
        raise RefusedError(f"--out must be a folder, and {out} cannot be one.")


def _settings(assignments: list[str] | None, option: str = "--set") -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise RefusedError(f"{option} takes KEY=VALUE, not {assignment!r}.")
        settings[key.strip()] = value.strip()
    return settings


def _plan(sources: list[str], inputs: Path | None, assignments: list[str] | None, out: Path) -> list["Design"]:
    """All the designs, each with a name of its own, before anything is built or written."""
    from trigforge.designs import plan_design

    _check_out(out)
    settings, designs = _settings(assignments), dict[str, "Design"]()
    for source in sources:
        design = plan_design(source, inputs, settings)
        while design.name.casefold() in designs:
            design = replace(design, name=f"{design.name}-{len(designs) + 1}")
        designs[design.name.casefold()] = design
    return list(designs.values())


def _input_files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := sorted([*path.glob("*hits.csv"), *path.glob("*hits.csv.gz")]):
            yield from found
        else:
            raise RefusedError(f"{path} is a folder, and no name in it ends in hits.csv or hits.csv.gz.")


@app.command("list")
def list_designs() -> None:
    """List the catalogue."""
    table = Table("Design", "What it is", "Run by default", box=None)
    for name, entry in CATALOGUE.items():
        table.add_row(name, entry.summary, "yes" if entry.default else "")
    console.print(table)


@app.command()
def sim(
    designs: Annotated[list[str] | None, typer.Argument(metavar="[DESIGN]...", help=DESIGN_HELP)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run the whole catalogue.")] = False,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", metavar="FILE", help="Arrays or hits. Repeat it, or name a folder of hits files."),
    ] = None,
    engine: Annotated[
        Literal["cocotb", "native"] | None, typer.Option(help="By default, native with --input and cocotb without.")
    ] = None,
    assignments: Assignments = None,
    stall: Annotated[float, typer.Option(metavar="P", help="The share of cycles on which each port stalls.")] = 0.0,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the workload, the stalls and power-up junk.")] = 0,
    waves: Annotated[bool, typer.Option("--waves", help="Write waves.vcd for each design.")] = False,
    rtl: OtherVerilog = None,
    coverage: Annotated[bool, typer.Option("--coverage", help="Measure line and toggle coverage too.")] = False,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run inputs and regions on this Dask cluster.")
    ] = None,
    out: Out = Path("build"),
) -> None:
    """Check each design's Verilog against its golden model, and measure its latency and II."""
    from trigforge.report.files import write_report
    from trigforge.report.terminal import show_results, with_progress
    from trigforge.simulation import simulate, simulate_each

    sources = designs or []
    if everything or not sources:
        sources += [name for name, entry in CATALOGUE.items() if (everything or entry.default) and name not in sources]
    with _refusals():
        if len(sources) > 1 and not designs and (inputs or rtl):
            raise RefusedError("Name the design that --input or --rtl is for.")
        files = list(_input_files(inputs or []))

        def check(design: "Design", progress: Callable[[str, float], None]) -> list["Result"]:
            options: dict[str, Any] = {"engine": engine, "stall": stall, "seed": seed, "rtl": rtl, "coverage": coverage}
            options |= {"jobs": jobs, "scheduler": scheduler, "progress": progress}
            options["waves"] = out / design.name / "waves.vcd" if waves else None
            return simulate_each(design, files, **options) if len(files) > 1 else [simulate(design, **options)]

        planned = _plan(sources, next(iter(files), None), assignments, out)
        at_once = 1 if len(files) > 1 else jobs
        results = [result for each in with_progress(errors, planned, check, at_once) for result in each]
        page = write_report(results, out)
    show_results(console, results, page)
    if not all(result.passed for result in results):
        raise typer.Exit(FAILED)


@app.command()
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
    from trigforge.report.terminal import with_progress

    sources = [*(designs or ()), *(CATALOGUE if everything else ())]
    with _refusals():
        if len(sources) != 1 and (inputs or name or not sources):
            raise RefusedError("Name one design to export.")

        def write(design: "Design", progress: Callable[[str, float], None]) -> Path:
            folder = out if out and len(sources) == 1 else (out or Path("build/export")) / design.name
            return write_export(design, folder, target=target, name=name, progress=progress)

        manifests = with_progress(errors, _plan(sources, inputs, assignments, out or Path()), write)
    for manifest in manifests:
        console.print(escape(f"Checked and exported: {manifest.with_name('README.md')}"), soft_wrap=True)


@app.command()
def synth(
    design: OneDesign,
    inputs: Calibration = None,
    assignments: Assignments = None,
    route: Annotated[bool, typer.Option("--route", help="Place and route it on an ECP5 too.")] = False,
    out: Out = Path("build"),
) -> None:
    """Count a design's UltraScale+ resources and its path cost with Yosys."""
    from trigforge.report.files import json_bytes, write_bytes
    from trigforge.report.terminal import show_synthesis, with_progress
    from trigforge.synth.resources import synthesise

    with _refusals():
        designs = _plan([design], inputs, assignments, out)
        (synthesis,) = with_progress(
            errors, designs, lambda planned, tell: synthesise(planned, route=route, progress=tell), 1
        )
        write_bytes(out / "synth.json", json_bytes(synthesis))
    show_synthesis(console, synthesis, out / "synth.json")
    if synthesis.path_cost > synthesis.path_budget or not synthesis.fits:
        raise typer.Exit(FAILED)


@app.command()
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
    from trigforge.report.terminal import say, show_panel, with_progress
    from trigforge.sweeps import Point, measure_point, plan_points

    with _refusals():
        _check_out(out)
        ((key, listed),) = _settings([over], "--over").items()
        values = list(dict.fromkeys(value.strip() for value in str(listed).split(",")))
        planned = dict(zip(values, plan_points(design, key, values, inputs, _settings(assignments)), strict=True))
        designs = [replace(each, name=value) for value, each in planned.items() if not isinstance(each, Point)]
        measured = with_progress(errors, designs, lambda one, tell: measure_point(one, one.name, counted, tell), jobs)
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


@app.command()
def fuzz(
    designs: Annotated[
        list[str] | None, typer.Argument(metavar="[DESIGN]...", help=f"{DESIGN_HELP} Or layers, qonnx or onnx.")
    ] = None,
    minutes: Annotated[float, typer.Option(metavar="M", help="How long to go on starting builds.")] = 2,
    inputs: Calibration = None,
    assignments: Assignments = None,
    rtl: OtherVerilog = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="By default, a new one each time.")] = None,
    coverage: Annotated[bool, typer.Option(help="Measure the coverage of each first build.")] = True,
    jobs: Jobs = None,
    out: Out = Path("build"),
) -> None:
    """Try random configurations and stimuli against the golden model, and shrink and save what fails."""
    from trigforge.fuzz.campaign import Fuzzed, run_fuzzer
    from trigforge.report.summaries import fuzz_table, write_fuzz
    from trigforge.report.terminal import progress_bars, say, show_panel

    seed = random.randrange(1 << 20) if seed is None else seed
    with _refusals(), progress_bars(errors) as bars:
        _check_out(out)
        task, told = bars.add_task("starting", total=1), [0]

        def progress(results: Sequence[Fuzzed], share: float) -> None:
            builds, trials = (sum(getattr(result, key) for result in results) for key in ("builds", "trials"))
            line = f"{builds:,} builds, {trials:,} trials, {sum(not result.passed for result in results)} failed"
            bars.update(task, description=line, completed=min(share, 0.999))
            # A log gets a line for each tenth of the time.
            if bars.disable and told[0] < (tenths := min(int(10 * share), 10)):
                told[0] = tenths
                errors.print(f"{tenths}0%: {line}")

        options = {"minutes": minutes, "inputs": inputs, "rtl": rtl, "seed": seed, "jobs": jobs, "coverage": coverage}
        results = run_fuzzer(*designs or (), settings=_settings(assignments), out=out, progress=progress, **options)  # type: ignore[arg-type]
        page = write_fuzz(results, seed, out)
    show_panel(console, fuzz_table(results))
    for result in results:
        for found in result.failures:
            say(console, f"{result.name}: {found.message}\nReplay with waveforms: {found.replay}", "red")
    say(console, f"Seed {seed}. Report: {page}")
    if not all(result.passed for result in results):
        raise typer.Exit(FAILED)


@app.command()
def mutate(
    design: OneDesign,
    count: Annotated[int, typer.Option(metavar="N", help="How many faults to try.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the faults and the trials.")] = 0,
    inputs: Calibration = None,
    assignments: Assignments = None,
) -> None:
    """Put single faults into a design's netlist, and count those that its checks catch."""
    from trigforge.mutation.campaign import mutate
    from trigforge.report.panels import Panel, share
    from trigforge.report.terminal import say, show_panel, with_progress

    with _refusals():
        designs = _plan([design], inputs, assignments, Path())
        (result,) = with_progress(
            errors, designs, lambda one, tell: mutate(one, count=count, seed=seed, progress=tell), 1
        )
    row = (result.name, len(result.caught), len(result.equivalent), len(result.missed), share(result.score))
    show_panel(console, Panel("", ("Design", "Caught", "Shown equivalent", "Missed", "Score"), [row]))
    for mutant in result.missed:
        say(console, f"Missed: {mutant}")


@app.command()
def events(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the events go.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many.")] = 1,
    pileup: Annotated[int, typer.Option(metavar="MU", help="The collisions in each.")] = 200,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same events.")] = 0,
) -> None:
    """Simulate tracker events with truth through ACTS Fatras, in TrackML's layout."""
    from trigforge.report.terminal import say
    from trigforge.tracking.fatras import make_events

    with _refusals():
        make_events(
            out,
            count=count,
            pileup=pileup,
            seed=seed,
            progress=lambda path, event: say(console, f"{path}: {len(event):,} hits"),
        )
