"""What the reports say of a muon network: how well the Verilog's outputs do, beside the baseline's."""

from dataclasses import asdict

import numpy as np

from trigforge.kernel import Review
from trigforge.muon.baselines import CENTROID, Centroid, Flags, Hough, Selection, peaks, resolution_um
from trigforge.muon.strips import PITCH_MM, Conditions, Floats
from trigforge.report.panels import Panel, Plot, Series, Share

#: A cluster is taken for a muon's if the network's score at its peak reaches this.
CUT = 0.5
#: A track's clusters are found or lost together, so fewer than this tell little.
FEW_CLUSTERS = 2000
_SOURCE = "A default workload is our simulation, on which the baseline is tuned."


def review_offsets(levels: Floats, found: Floats, true: Floats) -> Review:
    offsets = {"this design": found, "tuned centroid": CENTROID.offsets(levels), "centroid": Centroid().offsets(levels)}
    errors = {name: resolution_um(values, true) for name, values in offsets.items()}
    residuals = {name: 1000 * PITCH_MM * (values - true) for name, values in offsets.items()}
    table = Panel(
        "Position resolution",
        ("Error in micrometres", "RMS", "Median size"),
        [(name, errors[name], float(np.median(np.abs(values)))) for name, values in residuals.items()],
        f"From {len(true):,} clusters. {_SOURCE}",
    )
    edges = np.linspace(-2000, 2000, 41)
    counts = [
        Series(name, (edges[1:] + edges[:-1]) / 2, np.histogram(values.clip(edges[0], edges[-1]), edges)[0])
        for name, values in residuals.items()
    ]
    plot = Plot("Residuals", "measured less true, in micrometres", "clusters", counts, "The end bins hold the tails.")
    ours, theirs, _ = errors.values()
    note = f"The RMS error of position is {ours:.0f} um, and that of the tuned charge centroid {theirs:.0f} um."
    return Review(None, [table, plot], {"resolution_um": _keyed(errors)}, [note])


def review_selection(levels: Floats, scores: Floats, muon: Flags, hough: Hough, conditions: Conditions) -> Review:
    """The arrays are events x planes x strips."""
    places = peaks(levels)
    if not (muon := muon[places]).any():
        return Review(None)
    methods = {"this design": (scores[places], CUT), "Hough transform": (hough.votes(levels, conditions), hough.cut)}
    chosen = {name: Selection.of(values >= cut, muon) for name, (values, cut) in methods.items()}
    table = Panel(
        "Finding the muons' clusters",
        ("", "Efficiency", "Purity", "F1"),
        [(name, *map(Share, asdict(selection).values())) for name, selection in chosen.items()],
        f"Of {len(muon):,} clusters, {muon.sum():,} are a muon's. F1 is the harmonic mean of the other two. {_SOURCE}",
    )
    curves = []
    for name, (values, _) in methods.items():
        points = [Selection.of(values >= cut, muon) for cut in np.unique(values)]
        curves.append(Series(name, np.array([p.efficiency for p in points]), np.array([p.purity for p in points])))
    plot = Plot("Purity against efficiency", "efficiency", "purity", curves, "For every cut on the score or the votes.")
    ours, theirs = (selection.f1 for selection in chosen.values())
    note = f"The muons' clusters are found with an F1 of {ours:.1%}, and by the tuned Hough transform of {theirs:.1%}."
    if muon.sum() < FEW_CLUSTERS:
        note += f" With only {muon.sum():,} such clusters, chance can move either by points: set more events."
    facts = {"selection": _keyed({name: asdict(selection) for name, selection in chosen.items()})}
    return Review(None, [table, plot], facts, [note])


def _keyed(figures: dict[str, float] | dict[str, dict[str, float]]) -> dict[str, object]:
    return {name.lower().replace(" ", "_"): value for name, value in figures.items()}
