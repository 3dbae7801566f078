"""Progress bars and result tables in the terminal."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from trigforge.designs import Design
from trigforge.devices import DEVICES
from trigforge.hdl_gen.resources import RESOURCES
from trigforge.report import figures
from trigforge.report.panels import Panel, share, text
from trigforge.result import Result
from trigforge.synth.resources import Synthesis
from trigforge.workers import Workers

Outcome = TypeVar("Outcome")
STYLES = {"PASS": "bold green", "FAIL": "bold red"}


def progress_bars(console: Console) -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def with_progress(
    console: Console,
    designs: Sequence[Design],
    work: Callable[[Design, Callable[[str, float], None]], Outcome],
    jobs: int | None = None,
) -> list[Outcome]:
    """Do `work` on `jobs` designs at a time, with a bar for each. An error or Ctrl-C stops them all."""
    stopped = threading.Event()
    bars = progress_bars(console)

    def one(design: Design) -> Outcome:
        task = bars.add_task(design.name, total=1)

        def report(phase: str, share: float) -> None:
            if stopped.is_set():
                raise CancelledError
            bars.update(task, description=f"{design.name}: {phase}", completed=min(share, 0.999))

        outcome = work(design, report)
        bars.update(task, description=f"{design.name}: done", completed=1)
        return outcome

    with bars, ThreadPoolExecutor(Workers(jobs).count) as pool:
        try:
            futures = [pool.submit(one, design) for design in designs]
            for future in as_completed(futures):
                future.result()
        finally:
            stopped.set()
    return [future.result() for future in futures]


def show_panel(console: Console, panel: Panel) -> None:
    table = Table(
        *(Column(name, overflow="fold") for name in panel.columns),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in panel.rows:
        table.add_row(*(Text(text(cell), STYLES.get(text(cell), "")) for cell in row))
    console.print(table)
    if panel.caption:
        say(console, panel.caption, "dim")


def say(console: Console, line: str, style: str = "") -> None:
    # A command that is to be copied must not be broken across lines.
    console.print(Text(line, style), soft_wrap=True)


def show_results(console: Console, results: Sequence[Result], page: Path) -> None:
    show_panel(console, figures.summary(results))
    for result in results:
        for note in result.review.notes:
            say(console, f"{result.name}: {note}")
        if covered := result.coverage:
            line, toggle = (text(share(each.share)) for each in (covered.line, covered.toggle))
            say(console, f"{result.name}: Coverage is {line} of lines and {toggle} of toggles.")
        for line in result.diagnosis:
            say(console, f"{result.name}: {line}", "red")
    say(console, f"Report: {page}")


def show_synthesis(console: Console, synthesis: Synthesis, file: Path) -> None:
    rows = [(name, *(getattr(part, key) for key in RESOURCES)) for name, part in synthesis.modules.items()]
    rows.append(("total", *(getattr(synthesis, key) for key in RESOURCES)))
    if synthesis.estimate:
        rows.append(("estimate", *(getattr(synthesis.estimate, key) for key in RESOURCES)))
    show_panel(console, Panel(synthesis.name, ("module", *RESOURCES), rows, f"For UltraScale+, by {synthesis.tool}."))
    show_panel(console, figures.device_shares("", synthesis, synthesis.device, ""))
    verdict = "It fits the {}." if synthesis.fits else "It DOES NOT FIT the {}."
    say(console, verdict.format(DEVICES[synthesis.device].title), STYLES["PASS" if synthesis.fits else "FAIL"])
    if routed := synthesis.routed:
        say(console, f"Placed and routed on an {routed.device}, by {routed.tool}: {routed.fmax_mhz:g} MHz")
    met = synthesis.path_cost <= synthesis.path_budget
    line = f"Path cost {synthesis.path_cost}, where {synthesis.clock_mhz:g} MHz allows {synthesis.path_budget}"
    say(console, f"{line}: {'met' if met else 'NOT MET'}", STYLES["PASS" if met else "FAIL"])
    say(console, f"Costliest path: {' > '.join(synthesis.path)}", "dim")
    say(console, f"Report: {file}")
