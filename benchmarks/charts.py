"""Draws the documentation's charts from the tables that other sections have written. It needs the `charts` extra."""

import csv

from benchmarks.measuring import Bench, conclude
from benchmarks.tuning import spell_errors

_PLACES = {
    "cpu": ("LocalJobRunner, CPU", "o"),
    "gpu": ("LocalJobRunner, GPU", "^"),
    "yarn": ("YARN, CPU", "s"),
}
_TICKS = (3, 5, 10, 20, 50, 100)


def draw(bench: Bench) -> None:
    """Predicted against measured times."""
    from matplotlib.figure import Figure

    figure, everywhere = Figure((5.4, 5), layout="constrained"), []
    axes, ends = figure.subplots(), (2.5, 110)
    axes.fill_between(
        ends, [0.8 * end for end in ends], [1.2 * end for end in ends], color="0.92", label="Within 20%"
    )
    axes.plot(ends, ends, color="0.6", linewidth=0.8)
    for place, (title, marker) in _PLACES.items():
        if (path := bench.figures / f"predictions-{place}.csv").exists():
            with open(path, newline="") as file:
                rows = list(csv.DictReader(file))
            times = ([float(row[name]) for row in rows] for name in ("measured_s", "predicted_s"))
            axes.plot(*times, marker, markersize=5, fillstyle="none", label=title)
            conclude(f"{title}, {len(rows)} settings", spell_errors(rows))
            everywhere += rows
    conclude(f"All {len(everywhere)} settings", spell_errors(everywhere), "10%; 90%")
    axes.set(
        xscale="log",
        yscale="log",
        xlim=ends,
        ylim=ends,
        xlabel="Measured seconds",
        ylabel="Predicted seconds",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_TICKS, list(map(str, _TICKS)))
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(bench.figures / "predictions.png", dpi=110, metadata={"Software": None})
