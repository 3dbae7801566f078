"""What the reports say of a quantised float model: its formats, and its error against the float model."""

from dataclasses import asdict

import numpy as np

from trigforge.importers.calibration import Calibration, FloatSettings, relative_error
from trigforge.importers.quantiser import Quantised
from trigforge.importers.tensors import Floats
from trigforge.kernel import Review
from trigforge.report.panels import Panel, Plot, Series

#: The most points in the plot.
POINTS = 600


def review_precision(
    calibration: Calibration, fixed: Quantised, settings: FloatSettings, y: Floats, real: Floats
) -> Review:
    """`y` is from the Verilog and `real` from the float one, on the inputs of the run."""
    error, precision = relative_error(y, real), fixed.precision
    within = error <= settings.error_budget
    note = (
        f"Fixed point is {error:.2%} from float, {'within' if within else 'OVER'} the budget of "
        f"{settings.error_budget:.2%}. That is an RMS error of {np.sqrt(np.mean((y - real) ** 2)):.2g} over a standard "
        f"deviation of {real.std():.2g}."
    )
    formats = {name: fixed.describe(name) for name in fixed.network.vectors}
    widths = (precision.weight_bits, precision.internal_bits, precision.io_bits, precision.table_bits)
    roundings, choices = calibration.roundings(precision)
    # Half of the points are typical, and half are spread over the range, where the rare large values are.
    order = real.argsort(axis=None)
    spread = real.flat[order].searchsorted(np.linspace(real.min(), real.max(), POINTS // 2))
    shown = order[np.union1d(spread, np.arange(0, real.size, -(-2 * real.size // POINTS)))]
    points = Series("outputs", real.flat[shown], y.flat[shown] - real.flat[shown], line=False)
    panels: list[Panel | Plot] = [
        Plot("Fixed point against float", "float", "fixed point less float", [points], note),
        Panel("Widths", ("Weights", "Internal", "Input and output", "Table index"), [widths]),
        roundings,
    ]
    facts = {"error": error, "error_budget": settings.error_budget, "within_budget": within}
    described = {"source_model": facts, "precision": asdict(precision) | {"formats": formats}, "roundings": choices}
    return Review(None, panels, described, [note])
