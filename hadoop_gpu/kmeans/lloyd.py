"""Lloyd's iterations over all the data, with scikit-learn's rules for stopping and for empty clusters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hadoop_gpu.errors import Error, UnfitInput
from hadoop_gpu.kmeans import passes, sums, weights
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.operators.summaries import State

# Far enough from zero, a mean's last bit makes up this much of the error, and must be the right one.
FAR_SHARE = 1e-12
# What a cluster keeps when it gives up a point must be this share of that point's weight, or rounding has hidden it.
_LEAST_REST = 1e-9


@dataclass
class Model:
    """Once it is finished, `sizes`, `weights` and `inertia` are those of `centers`."""

    centers: np.ndarray
    restarts: list[float] = field(default_factory=list)
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    # Each cluster's total. A row that has no weight of its own weighs 1.
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # The inertia that each pass found.
    history: list[float] = field(default_factory=list)
    iterations: int = 0
    empty_clusters_moved: int = 0
    converged: bool = False
    finished: bool = False
    # Between a pass and the move that follows it: each cluster's weight, error and mean.
    table: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def inertia(self) -> float:
        return self.history[-1]


def too_few_points(reader: Reader, k: int, distinct: int | None = None) -> Error:
    found = "fewer" if distinct is None else f"only {distinct:,}"
    points = "distinct points" + " of weight above zero" * reader.has_weights
    return UnfitInput(f"{k:,} clusters need {k:,} {points}, but the input has {found}")


def measure(reader: Reader, models: Sequence[Model], max_iter: int, **also: int) -> State:
    """One pass for all the models. Returns its state, with whatever else was asked of it."""
    centres = passes.stacked([model.centers for model in models])
    state = reader.survey(f"Full pass {len(models[0].history) + 1}", **centres, **also)
    used, sizes, error_terms, terms = state["step"]
    terms, weight_terms = sums.split_weights(terms, sizes, len(reader.scales))
    errors, totals = error_terms[:, 0, 0], weight_terms[:, 0]
    weights.require_enough(totals)
    means = terms[:, 0] / np.where(totals > 0, totals, 1)[:, None]
    is_far = totals * np.square(np.spacing(means) / reader.scales).sum(axis=1) > FAR_SHARE * errors
    # The mean of one row is that row, whatever its weight.
    is_far |= (sizes == 1) & (totals > 0) & reader.has_weights
    if is_far.any():
        means[is_far] = sums.exact_means(reader.executor_here().device, terms[is_far], weight_terms[is_far])
    whole = np.zeros((len(centres["centers"]), 3 + means.shape[1]))
    whole[used] = np.column_stack([sizes, totals, errors, means])
    for model, own in zip(models, np.split(whole, centres["ends"][:-1]), strict=True):
        record(model, own[:, 0], own[:, 1:], max_iter)
    return state


def record(model: Model, sizes: np.ndarray, table: np.ndarray, max_iter: int) -> None:
    model.sizes, model.weights = sizes.astype(np.int64), table[:, 0].copy()
    model.history.append(sums.total_of(table[:, 1]))
    model.finished = model.converged or model.iterations == max_iter
    model.table = np.zeros(0) if model.finished else table


def move(reader: Reader, models: Sequence[Model], tol: float) -> None:
    """To the means that were just measured. It takes a pass only if a cluster is empty."""
    thresholds = [tol * _mean_variance(model.centers, model.table, reader.scales) for model in models]
    _fill_empty(reader, [model for model in models if not model.weights.all()])
    for model, threshold in zip(models, thresholds, strict=True):
        table, model.table = model.table, np.zeros(0)
        totals = table[:, :1]
        updated = np.where(totals > 0, table[:, 2:], model.centers)
        shift = float(np.square((updated - model.centers) / reader.scales).sum())
        model.converged = shift <= threshold and bool(totals.all())
        model.finished, model.centers = np.array_equal(updated, model.centers), updated
        count_iteration(reader, model, shift)


def count_iteration(reader: Reader, model: Model, shift: float) -> None:
    model.iterations += 1
    reader.say(
        f"k = {len(model.centers)}, iteration {model.iterations}: inertia {model.inertia:.10g}, "
        f"centres moved {math.sqrt(shift):.3g}"
    )


def _mean_variance(centers: np.ndarray, table: np.ndarray, scales: np.ndarray) -> float:
    used = table[:, 0] > 0
    totals, means = table[used, 0], table[used, 2:]

    def spread(around: np.ndarray) -> float:
        return float((totals * np.square((means - around) / scales).sum(axis=1)).sum())

    within = max(table[:, 1].sum() - spread(centers[used]), 0)
    return float((within + spread(np.average(means, 0, totals))) / (totals.sum() * len(scales)))


def _fill_empty(reader: Reader, lacking: list[Model]) -> None:
    """Gives each empty cluster, in its table, one of the points that lie farthest from their centres."""
    if not lacking:
        return
    empties = [np.flatnonzero(model.weights == 0) for model in lacking]
    centres = passes.stacked([model.centers for model in lacking])
    found = reader.collect(
        "Search for far points", passes.farthest, **centres, counts=list(map(len, empties))
    )
    for number, (model, empty) in enumerate(zip(lacking, empties, strict=True)):
        table = model.table
        own = found[found[:, 0] == number] if len(found) else found
        if len(own) < len(empty):
            raise too_few_points(reader, len(table))
        for cluster, row in zip(empty, own[np.argsort(-own[:, 1], kind="stable")], strict=False):
            point, weight = (row[3:-1], row[-1]) if reader.has_weights else (row[3:], 1.0)
            table[cluster] = weight, 0, *point
            donor = table[int(row[2])]
            donor[0] = donor[0] - weight if donor[0] > weight * (1 + _LEAST_REST) else 0
            donor[2:] += (donor[2:] - point) * weight / (donor[0] or weight)
        model.empty_clusters_moved += len(empty)
        reader.say(
            f"Moved {len(empty)} empty clusters to the farthest points: {', '.join(map(str, empty[:20]))}"
        )
