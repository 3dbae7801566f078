"""`python -m benchmarks [NAME ...]` runs the benchmarks named, or all, and writes each one's section of the page.

A benchmark is a module of this package with a function `figures`. Its docstring is the section's title and method.
"""

import sys
from importlib import import_module

from rich.console import Console

from benchmarks import ORDER, page
from benchmarks.measure import Figure, outside_data

console = Console(highlight=False, markup=False, soft_wrap=True)
if unknown := [name for name in sys.argv[1:] if name not in ORDER]:
    sys.exit(f"There is no benchmark {unknown[0]!r}. The choices are: {', '.join(ORDER)}.")
if outside_data() is None:
    console.print("TRIGFORGE_TEST_DATA is not set, so the figures on other people's models and events are left out.")
for name in sys.argv[1:] or ORDER:
    module, figures = import_module(f"benchmarks.{name}"), []
    with console.status(name):
        for figure in module.figures():
            figures.append(figure)
            if isinstance(figure, Figure):
                console.print(name, *filter(None, page.cells(figure)), sep=" | ")
    page.update(name, page.section(name, module.__doc__ or name, figures), ORDER)
console.print(f"Wrote {page.PAGE}")
