"""docs/performance.md: a section for each benchmark, below a list of the goals that are missed."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

from loky import cpu_count

from benchmarks.measure import ROOT, Figure, outside_data
from trigforge.report.panels import Cell, Panel, text

PAGE = ROOT / "docs" / "performance.md"
MISSED = "**missed**"
_HEAD = """# Performance

`make bench` writes this page, in some hours on two cores. `python -m benchmarks NAME` measures one section again.
Rows on other people's models and events need [`TRIGFORGE_TEST_DATA`](installation.md#tools).

Our cycles are measured in RTL simulation, in which every output equals the golden model's. Times in hardware are those
cycles at a stated clock, which a [path cost](synthesis.md#path-cost) stands in for, and our resources are Yosys's.
Published times come from boards, and published resources from vendor tools. Seconds are single runs unless a section
says otherwise. On a shared virtual machine they vary up to threefold, so compare them only within a section.
"""
_SECTION = re.compile(r"^## .*?^`python -m benchmarks (\w+)`.*?\n", re.MULTILINE | re.DOTALL)


def cells(figure: Figure) -> tuple[str, str, str, str]:
    """What it is, its value, its goal, and what others reach."""
    if figure.at_least is None or figure.at_most is None:
        limits = {"≤": figure.at_most, "≥": figure.at_least}
        goal = "".join(f"{side} {text(limit)}" for side, limit in limits.items() if limit is not None)
    else:
        goal = " to ".join(dict.fromkeys(map(text, (figure.at_least, figure.at_most))))
    if not figure.met:
        goal += f", {MISSED}" + f": {figure.why}" * bool(figure.why)
    unit = figure.unit if figure.unit in ("", "%") else f" {figure.unit}"
    unit = " cycle" if (figure.value, unit) == (1, " cycles") else unit
    return figure.what, "not measured" if figure.value is None else text(figure.value) + unit, goal, figure.beside


def _table(columns: Sequence[str], rows: Sequence[Sequence[Cell]], aligned: str) -> str:
    head, *body = ("| " + " | ".join(text(cell).replace("|", r"\|") for cell in row) + " |" for row in (columns, *rows))
    return "\n".join([head, f"|---|{aligned}", *body])


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{cpu_count()} core{'s' * (cpu_count() > 1)} of {processor}, {platform.system()}"


def section(name: str, description: str, figures: Sequence[Figure | Panel]) -> str:
    """`description` is a title, and below it the method."""
    title, _, method = description.strip().partition("\n")
    data = "" if outside_data() else ", without other people's data"
    tables = [
        _table(each.columns, each.rows, "--:|" * len(each.columns[1:])) for each in figures if isinstance(each, Panel)
    ]
    if rows := [cells(each) for each in figures if isinstance(each, Figure)]:
        tables.insert(0, _table(("Figure", "Measured", "Goal", "Published or peer"), rows, "--:|---|---|"))
    parts = [
        f"## {title.rstrip('.')}",
        method.strip(),
        *tables,
        f"`python -m benchmarks {name}`, on {_machine()}{data}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def update(name: str, new: str, order: Sequence[str], page: Path = PAGE) -> None:
    """Put one section in place, and keep the others that are in `order`."""
    old = page.read_text(encoding="utf-8").partition("\n---\n")[2] if page.exists() else ""
    found = {match[1]: match[0] for match in _SECTION.finditer(old)} | {name: new}
    sections = [found[key] for key in order if key in found]
    links, missed = [], []
    for each in sections:
        title = each.partition("\n")[0].removeprefix("## ")
        links.append(f"[{title}](#{re.sub(r'[^a-z0-9 -]', '', title.lower()).replace(' ', '-')})")
        missed += [f"- {links[-1]}: {row.split(' | ')[0][2:]}" for row in each.splitlines() if MISSED in row]
    summary = ["\n".join(["Goals that are missed:", "", *missed])] if missed else ["No goal is missed."]
    head = "\n\n".join([_HEAD.strip(), " ·\n".join(links), *summary, "---"])
    page.write_text("\n\n".join([head, "\n".join(sections)]), encoding="utf-8")
