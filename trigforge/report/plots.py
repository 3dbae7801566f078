"""Draws plots as SVG that a page can hold."""

import io

from trigforge.report.panels import Plot


def svg(plot: Plot) -> str:
    # Importing matplotlib takes longer than many a whole run, and most reports have no plot.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": plot.title, "text.parse_math": False}):
        figure = Figure(figsize=(7, 7 if plot.square else 3.4))
        axes = figure.add_axes((0.13, 0.15, 0.84, 0.81), xlabel=plot.x_label, ylabel=plot.y_label)
        for series in plot.series:
            style = "-" * series.line + "o" * bool(series.labels) or "."
            (drawn,) = axes.plot(series.x, series.y, style, markersize=3, label=series.name)
            if series.fine:
                drawn.set(markersize=0.5, linewidth=0.15, rasterized=True)
            for label, *place in zip(series.labels, series.x, series.y, strict=False):
                axes.annotate(label, tuple(place), (3, 4), textcoords="offset points", fontsize=7)
            if series.spread is not None:
                band = series.y - series.spread, series.y + series.spread
                axes.fill_between(series.x, *band, color=drawn.get_color(), alpha=0.15, linewidth=0)
        if plot.logarithmic:
            axes.set_yscale("log")
            axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        if plot.square:
            axes.set_aspect("equal")
        axes.grid(alpha=0.3)
        if len(plot.series) > 1:
            axes.legend(loc="upper right" if any(series.fine for series in plot.series) else "best")
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=120, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
