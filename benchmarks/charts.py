"""Draws the documentation's charts from the tables that other sections have written. It needs the `charts` extra."""

from typing import Any

from benchmarks.measuring import Bench, conclude
from benchmarks.tuning import spell_errors

_PLACES = {
    "cpu": ("LocalJobRunner, CPU", "o"),
    "gpu": ("LocalJobRunner, GPU", "^"),
    "yarn": ("YARN, CPU", "s"),
}
_TICKS = (3, 5, 10, 20, 50, 100)


def draw(bench: Bench) -> None:
    """Jobs against DuckDB, and predicted against measured times."""
    from matplotlib.figure import Figure

    charts = {
        "duckdb": (_against_duckdb, (8.5, 0.8 + 0.23 * len(bench.table("duckdb")))),
        "predictions": (_predictions, (5.4, 5)),
    }
    for name, (chart, size) in charts.items():
        chart(bench, (figure := Figure(size, layout="constrained")).subplots())
        figure.savefig(bench.figures / f"{name}.png", dpi=110, metadata={"Software": None})


def _against_duckdb(bench: Bench, axes: Any) -> None:
    found = sorted(
        (float(row["peer_s"]) / float(row["own_s"]), row["measure"], row) for row in bench.table("duckdb")
    )
    ratios = [ratio for ratio, _, _ in found]
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    bars = axes.barh([name for _, name, _ in found], ratios, color=colours)
    axes.bar_label(
        bars, [f"{ratio:.1f}x in {float(row['own_s']):.2f} s" for ratio, _, row in found], padding=3, size=9
    )
    axes.axvline(1, color="0.2", linewidth=0.8)
    axes.set(xlim=(0, 1.25 * ratios[-1]), xlabel="Times as fast as DuckDB on 16 cores (whole commands)")
    axes.margins(y=0.01)
    axes.tick_params(axis="y", labelsize=9)


def _predictions(bench: Bench, axes: Any) -> None:
    ends, everywhere = (2.5, 110), []
    axes.fill_between(
        ends, [0.8 * end for end in ends], [1.2 * end for end in ends], color="0.92", label="Within 20%"
    )
    axes.plot(ends, ends, color="0.6", linewidth=0.8)
    for place, (title, marker) in _PLACES.items():
        if rows := bench.table(f"predictions-{place}"):
            times = ([float(row[name]) for row in rows] for name in ("measured_s", "predicted_s"))
            axes.plot(*times, marker, markersize=5, fillstyle="none", label=title)
            conclude(f"{title}, {len(rows)} settings", spell_errors(rows))
            everywhere += rows
    conclude(f"All {len(everywhere)} settings", spell_errors(everywhere), "10%; 90%; 9 in 10")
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
        axis.minorticks_off()
    axes.legend(frameon=False)
