"""The cards that show how inertia fell: from pass to pass, and from one k to the next."""

import math
from itertools import pairwise

import numpy as np

from hadoop_gpu.kmeans.report.markup import card, count, number
from hadoop_gpu.kmeans.report.plotting import Axis, Plot
from hadoop_gpu.kmeans.report.projection import spaced
from hadoop_gpu.kmeans.report.results import Fit

_MOST_POINTS, _MOST_DOTS = 400, 40


def convergence(fit: Fit) -> str:
    history = np.array(fit.history, float)
    note = f"One full pass measured an inertia of {number(fit.inertia, 6)}."
    if len(history) > 1 and (history == fit.inertia).all():
        note = f"Inertia stayed at {number(fit.inertia, 6)} in {len(history):,} full passes."
    elif len(history) > 1:
        note = (
            f"Inertia went from {number(fit.history[0], 6)} to {number(fit.inertia, 6)} "
            f"in {len(history):,} full passes."
        )
    if fit.empty_clusters_moved:
        note += f" {count(fit.empty_clusters_moved, 'empty cluster was', 'empty clusters were')} moved."
    # Late passes change only the last digits, which an axis of inertia itself would not show.
    title, unit = "Inertia", ""
    if len(history) > 1 and 0 < fit.inertia < math.inf:
        with np.errstate(over="ignore"):
            title, unit, history = "Above the final inertia", "%", 100 * (history / fit.inertia - 1)
    body, passes = "", np.flatnonzero(np.isfinite(history))
    if len(passes):
        passes = passes[spaced(len(passes), _MOST_POINTS)]
        body = _curve("Full pass", passes + 1, title, history[passes], unit).html("Inertia after each pass")
    return card("convergence", "Convergence", note, body + _restarts(fit.restarts))


def _restarts(estimates: list[float]) -> str:
    if len(estimates) < 2:
        return ""
    best, worst = min(estimates), max(estimates)
    note = f"Of {len(estimates):,} restarts on the summary, the best had an estimated inertia of {number(best, 6)}"
    if 0 < best < worst < math.inf:
        note += f", and the worst {number(100 * (worst / best - 1), 2)}% more"
    return f"<p>{note}.</p>"


def _curve(x_title: str, xs: np.ndarray, y_title: str, ys: np.ndarray, unit: str = "") -> Plot:
    across = Axis(x_title, xs, whole=True)
    if len(xs) == 1 or (len(xs) <= 12 and np.diff(across.share(xs)).min() > 0.07 and xs[-1] < 1000):
        across.ticks = [(x, f"{x:,}") for x in xs.tolist()]
    # A fall of next to nothing should look flat.
    extent = np.append(ys, 0.05) if unit == "%" else ys
    plot = Plot(across, Axis(y_title, extent, from_zero=bool(ys.min() >= 0), unit=unit))
    plot.line("line", xs, ys)
    if len(xs) <= _MOST_DOTS:
        plot.dots("point", xs, ys)
    return plot


def bend(fits: list[Fit]) -> int | None:
    """The index of the fit at which inertia's fall slackens most, if it clearly does anywhere.

    Slopes are those of the logarithms, in which data with no clusters gives a straight line.
    """
    if not all(math.isfinite(fit.inertia) for fit in fits):
        return None
    logs = [(math.log(len(fit.sizes)), math.log(max(fit.inertia, math.ulp(0)))) for fit in fits]
    falls = [(y0 - y1) / (x1 - x0) if x1 > x0 else 0 for (x0, y0), (x1, y1) in pairwise(logs)]
    bends = [
        (before - max(falls[index:]), index)
        for index, before in enumerate(falls[:-1], 1)
        if before > 2 * max(*falls[index:], 0)
    ]
    return max(bends)[1] if bends else None


def elbow(fits: list[Fit], bent: int | None) -> str:
    note = "Inertia is the sum of squared distances from the records to their centres."
    if bent is not None:
        note += f" Its fall slackens most after <strong>k = {len(fits[bent].sizes):,}</strong>."
    elif len(fits) > 2:
        note += " It has no clear bend among these values of k."
    pairs = [(len(fit.sizes), fit.inertia) for fit in fits if math.isfinite(fit.inertia)]
    if not pairs:
        return card("elbow", "Elbow", f"{note} Here it is too large for a float.")
    ks, inertias = (np.array(column)[spaced(len(pairs), _MOST_POINTS)] for column in zip(*pairs, strict=True))
    plot = _curve("Clusters (k)", ks, "Inertia", inertias)
    if bent is not None:
        at = [len(fits[bent].sizes)], [fits[bent].inertia]
        plot.dots("chosen", *at)
        plot.label(plot.places(*at)[0], f"k = {at[0][0]:,}")
    return card("elbow", "Elbow", note, plot.html("Inertia for each k"))
