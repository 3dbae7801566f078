"""The `trigforge` command. Each subcommand imports what it needs when it runs, so that the rest start at once."""

import os
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from trigforge.catalogue import CATALOGUE
from trigforge.cli.building import export, sweep, synth
from trigforge.cli.checking import fuzz, mutate, sim
from trigforge.cli.output import console, refusals, waiting

# Our matrix products are small, and between them BLAS's idle threads spin on the cores that other designs need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

app = typer.Typer(
    help="Verified Verilog for machine-learning trigger kernels, with no vendor tool.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        console.print(f"trigforge {metadata.version('trigforge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command("list")
def list_designs() -> None:
    """List the catalogue."""
    table = Table("Design", "What it is", "Run by default", box=None)
    for name, entry in CATALOGUE.items():
        table.add_row(name, entry.summary, "yes" if entry.default else "")
    console.print(table)


for _command in (sim, export, synth, sweep, fuzz, mutate):
    app.command()(_command)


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

    with refusals(), waiting("simulating events"):
        make_events(
            out,
            count=count,
            pileup=pileup,
            seed=seed,
            progress=lambda path, event: say(console, f"{path}: {len(event):,} hits"),
        )
