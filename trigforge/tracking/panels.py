"""The panels that the tracking kernels share."""

from collections.abc import Mapping

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.report.panels import Cell, Panel, Plot, Series, Share


def count_panel(title: str, counts: Mapping[str, Cell], caption: str = "") -> Panel:
    rows = [(key.replace("_", " ").capitalize(), count) for key, count in counts.items()]
    return Panel(title, ("", "Count"), rows, caption)


def phase_panel(phases: Mapping[str, int], titles: Mapping[str, str], caption: str = "") -> Panel:
    rows = [(titles[key], cycles, Share(cycles / sum(phases.values()))) for key, cycles in phases.items()]
    return Panel("Where the cycles went", ("Phase", "Cycles", "Share"), rows, caption)


def length_plot(lengths: Mapping[str, Ints]) -> list[Plot]:
    """How many tracks of each kind have each number of hits. With no tracks there is no plot."""
    series = [Series(name, *np.unique(hits, return_counts=True)) for name, hits in lengths.items() if len(hits)]
    return [Plot("Track lengths", "Hits", "Tracks", series)] if series else []
