"""`python -m benchmarks [NAME ...]` runs the benchmarks named, or all, and prints each figure beside its goal."""

import pkgutil
import sys
from importlib import import_module

from rich.console import Console
from rich.table import Table

import benchmarks
from benchmarks.measure import outside_data
from trigforge.report.panels import text

console = Console(highlight=False, markup=False)
if outside_data() is None:
    console.print("TRIGFORGE_TEST_DATA is not set, so the figures on other people's models and events are left out.")
names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
for name in sys.argv[1:] or [name for name in names if name not in ("__main__", "measure")]:
    table = Table("Figure", "Measured", "Goal", "", title=name)
    with console.status(name):
        for figure in import_module(f"benchmarks.{name}").figures():
            goals = {"at most": figure.at_most, "at least": figure.at_least}
            goal = ", ".join(f"{side} {text(limit)}" for side, limit in goals.items() if limit is not None)
            table.add_row(figure.what, f"{text(figure.value)} {figure.unit}", goal, "" if figure.met else "MISSED")
    console.print(table)
