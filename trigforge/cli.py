"""The `trigforge` command. Each subcommand imports what it needs when it runs, so that the rest start at once."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from trigforge.catalogue import CATALOGUE
from trigforge.golden.errors import FailedError, RefusedError

if TYPE_CHECKING:
    from trigforge.designs import Design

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

DESIGN_HELP = "A catalogue name, a model file or a TOML design file."
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as ii=64.")]
OneDesign = Annotated[str, typer.Argument(help=DESIGN_HELP)]
Calibration = Annotated[
    Path | None, typer.Option("--input", metavar="FILE", help="Arrays that calibrate it, as they did for sim.")
]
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


def _plan(sources: list[str], inputs: Path | None, assignments: list[str] | None, out: Path) -> list["Design"]:
    """All the designs, each with a name of its own, before anything is built or written."""
    from trigforge.designs import plan_design

    if not next(path for path in (out.absolute(), *out.absolute().parents) if path.exists()).is_dir():
        raise RefusedError(f"--out must be a folder, and {out} cannot be one.")
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise RefusedError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings[key.strip()] = value.strip()
    designs: dict[str, Design] = {}
    for source in sources:
        design = plan_design(source, inputs, settings)
        while design.name.casefold() in designs:
            design = replace(design, name=f"{design.name}-{len(designs) + 1}")
        designs[design.name.casefold()] = design
    return list(designs.values())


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
    inputs: Annotated[Path | None, typer.Option("--input", metavar="FILE", help="Arrays: .npz, .npy or CSV.")] = None,
    engine: Annotated[
        Literal["cocotb", "native"] | None, typer.Option(help="By default, native with --input and cocotb without.")
    ] = None,
    assignments: Assignments = None,
    stall: Annotated[float, typer.Option(metavar="P", help="The share of cycles on which each port stalls.")] = 0.0,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the workload, the stalls and power-up junk.")] = 0,
    waves: Annotated[bool, typer.Option("--waves", help="Write waves.vcd for each design.")] = False,
    rtl: Annotated[Path | None, typer.Option(metavar="DIR", help="Check this Verilog in place of ours.")] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Designs at a time; by default one a core.")
    ] = None,
    out: Out = Path("build"),
) -> None:
    """Check each design's Verilog against its golden model, and measure its latency and II."""
    from trigforge.report.files import write_report
    from trigforge.report.terminal import show_results, with_progress
    from trigforge.simulation import simulate

    sources = designs or []
    if everything or not sources:
        sources += [name for name, entry in CATALOGUE.items() if (everything or entry.default) and name not in sources]
    with _refusals():
        if len(sources) > 1 and not designs and (inputs or rtl):
            raise RefusedError("Name the design that --input or --rtl is for.")
        results = with_progress(
            errors,
            _plan(sources, inputs, assignments, out),
            lambda design, progress: simulate(
                design,
                engine=engine,
                stall=stall,
                seed=seed,
                waves=out / design.name / "waves.vcd" if waves else None,
                rtl=rtl,
                progress=progress,
            ),
            jobs or os.cpu_count() or 1,
        )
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

        manifests = with_progress(
            errors, _plan(sources, inputs, assignments, out or Path()), write, os.cpu_count() or 1
        )
    for manifest in manifests:
        console.print(escape(f"Checked and exported: {manifest.with_name('README.md')}"), soft_wrap=True)


@app.command()
def synth(
    design: OneDesign, inputs: Calibration = None, assignments: Assignments = None, out: Out = Path("build")
) -> None:
    """Count a design's UltraScale+ resources and its path cost with Yosys."""
    from trigforge.report.files import json_bytes, write_bytes
    from trigforge.report.terminal import show_synthesis, with_progress
    from trigforge.synth.resources import synthesise

    with _refusals():
        designs = _plan([design], inputs, assignments, out)
        (synthesis,) = with_progress(errors, designs, lambda planned, tell: synthesise(planned, progress=tell), 1)
        write_bytes(out / "synth.json", json_bytes(synthesis))
    show_synthesis(console, synthesis, out / "synth.json")
    if synthesis.path_cost > synthesis.path_budget:
        raise typer.Exit(FAILED)
