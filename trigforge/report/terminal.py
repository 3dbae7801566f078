"""Result tables in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from trigforge.devices import DEVICES
from trigforge.hdl_gen.resources import RESOURCES
from trigforge.report import figures
from trigforge.report.panels import Panel, share, text
from trigforge.result import Result
from trigforge.synth.resources import Synthesis

STYLES = {"PASS": "bold green", "FAIL": "bold red"}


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


def show_results(console: Console, results: Sequence[Result], page: Path, *, waves: bool = False) -> None:
    show_panel(console, figures.summary(results))
    for result in results:
        for note in result.review.notes:
            say(console, f"{result.name}: {note}")
        if covered := result.coverage:
            line, toggle = (text(share(each.share)) for each in (covered.line, covered.toggle))
            say(console, f"{result.name}: Coverage is {line} of lines and {toggle} of toggles.")
        for line in result.diagnosis:
            say(console, f"{result.name}: {line}", "red")
        for file in sorted((page.parent / result.name).glob("waves*.vcd")) if waves else ():
            say(console, f"{result.name}: Waveforms: {file}, in which cycle N is at 2N ns.")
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
