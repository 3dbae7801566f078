"""The commands that check Verilog: sim, fuzz and mutate."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trigforge.catalogue import CATALOGUE
from trigforge.cli.options import (
    DESIGN_HELP,
    Assignments,
    Calibration,
    Jobs,
    OneDesign,
    OtherVerilog,
    Out,
    assigned,
    check_out,
    plan_all,
)
from trigforge.cli.output import FAILED, console, progress_bars, refusals, waiting, with_progress
from trigforge.golden.errors import RefusedError

if TYPE_CHECKING:
    from trigforge.designs import Design
    from trigforge.result import Result


def _input_files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := sorted([*path.glob("*hits.csv"), *path.glob("*hits.csv.gz")]):
            yield from found
        else:
            raise RefusedError(f"{path} is a folder, and no name in it ends in hits.csv or hits.csv.gz.")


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
    from trigforge.report.terminal import show_results
    from trigforge.simulation import simulate, simulate_each

    sources = designs or []
    if everything or not sources:
        sources += [name for name, entry in CATALOGUE.items() if (everything or entry.default) and name not in sources]
    with refusals():
        if len(sources) > 1 and not designs and (inputs or rtl):
            raise RefusedError("Name the design that --input or --rtl is for.")
        files = list(_input_files(inputs or []))

        def check(design: Design, progress: Callable[[str, float], None]) -> list[Result]:
            options: dict[str, Any] = {"engine": engine, "stall": stall, "seed": seed, "rtl": rtl, "coverage": coverage}
            options |= {"jobs": jobs, "scheduler": scheduler, "progress": progress}
            options["waves"] = out / design.name / "waves.vcd" if waves else None
            return simulate_each(design, files, **options) if len(files) > 1 else [simulate(design, **options)]

        planned = plan_all(sources, next(iter(files), None), assignments, out)
        at_once = 1 if len(files) > 1 else jobs
        results = [result for each in with_progress(planned, check, at_once) for result in each]
        with waiting("writing the report"):
            page = write_report(results, out)
    show_results(console, results, page, waves=waves)
    if not all(result.passed for result in results):
        raise typer.Exit(FAILED)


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
    from trigforge.report.terminal import say, show_panel

    seed = random.randrange(1 << 20) if seed is None else seed
    with refusals(), progress_bars() as bars:
        check_out(out)
        task = bars.add_task("starting", total=1)

        def progress(results: Sequence[Fuzzed], share: float) -> None:
            builds, trials = (sum(getattr(result, key) for result in results) for key in ("builds", "trials"))
            line = f"{builds:,} builds, {trials:,} trials, {sum(not result.passed for result in results)} failed"
            bars.update(task, description=line, completed=min(share, 0.999))

        options = {"minutes": minutes, "inputs": inputs, "rtl": rtl, "seed": seed, "jobs": jobs, "coverage": coverage}
        results = run_fuzzer(*designs or (), settings=assigned(assignments), out=out, progress=progress, **options)  # type: ignore[arg-type]
        page = write_fuzz(results, seed, out)
    show_panel(console, fuzz_table(results))
    for result in results:
        for found in result.failures:
            say(console, f"{result.name}: {found.message}\nReplay with waveforms: {found.replay}", "red")
    say(console, f"Seed {seed}. Report: {page}")
    if not all(result.passed for result in results):
        raise typer.Exit(FAILED)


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
    from trigforge.report.terminal import say, show_panel

    with refusals():
        designs = plan_all([design], inputs, assignments, Path())
        (result,) = with_progress(designs, lambda one, tell: mutate(one, count=count, seed=seed, progress=tell), 1)
    row = (result.name, len(result.caught), len(result.equivalent), len(result.missed), share(result.score))
    show_panel(console, Panel("", ("Design", "Caught", "Shown equivalent", "Missed", "Score"), [row]))
    for mutant in result.missed:
        say(console, f"Missed: {mutant}")
