"""The panels that the kernels which put out tracks share."""

from collections.abc import Mapping

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.report.panels import Panel, Plot, Series


def count_panel(title: str, counts: Mapping[str, int]) -> Panel | Plot:
    return Panel(title, ("", "Count"), [(key.replace("_", " ").capitalize(), count) for key, count in counts.items()])


def length_plot(lengths: Mapping[str, Ints]) -> list[Plot]:
    """How many tracks of each kind have each number of hits. With no tracks there is no plot."""
    series = [Series(name, *np.unique(hits, return_counts=True)) for name, hits in lengths.items() if len(hits)]
    return [Plot("Track lengths", "Hits", "Tracks", series)] if series else []
