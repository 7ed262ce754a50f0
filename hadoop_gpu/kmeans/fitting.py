"""The whole of K-means: a summary in one pass, a search on it, and a few full passes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.kmeans import lloyd, summary, sums
from hadoop_gpu.kmeans.grid import Grid
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.resident import ResidentLloyd
from hadoop_gpu.kmeans.sample import Sample
from hadoop_gpu.kmeans.summary import Summary
from hadoop_gpu.operators.summaries import State

MOST_CLUSTERS, MOST_NUMBERS, MOST_SETS = 1_000_000, 1 << 25, 64
_USUAL_PASSES, _PLAIN_ITERATIONS = 4, 300
# The multiplications in one iteration on the summary from which a GPU repays its opening.
_LONG_SEARCH = 10**8


class FitOptions(NamedTuple):
    """`start` is either the numbers of clusters, ascending, or the centres for plain Lloyd iterations."""

    start: Sequence[int] | np.ndarray
    max_iter: int | None
    tol: float
    seed: int
    standardize: bool
    # The least number, whatever they cost.
    restarts: int = 1


@dataclass
class Progress:
    """With the reader's scales and counts, all that a run needs in order to go on."""

    summary: Summary | None = None
    models: list[Model] = field(default_factory=list)
    # Some of the points, to show.
    sample: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # 1 once the labels are written, and 2 once each k has its own.
    labelled: int = 0


def check_limits(ks: Sequence[int], columns: int) -> None:
    if len(ks) > MOST_SETS:
        raise Error(f"{len(ks)} values of k are over the limit of {MOST_SETS}")
    if max(ks) > MOST_CLUSTERS:
        raise Error(f"k = {max(ks):,} is over the limit of {MOST_CLUSTERS:,}")
    if sum(ks) * columns > MOST_NUMBERS:
        raise Error(
            f"{sum(ks):,} centres of {columns:,} columns are over the limit of {MOST_NUMBERS:,} numbers"
        )


def checked_centres(centers: np.ndarray, columns: int) -> np.ndarray:
    if centers.ndim != 2 or not centers.size:
        raise Error(f"the centres must be a table of finite numbers, but their shape is {centers.shape}")
    if centers.dtype.kind not in "iuf" or not np.isfinite(centers).all():
        raise Error(
            "the centres must be a table of finite numbers, but some are NaN, infinite or not numbers"
        )
    if centers.shape[1] != columns:
        raise Error(f"the centres have {centers.shape[1]} columns, but the data has {columns}")
    check_limits([len(centers)], columns)
    return centers.astype(np.float64)


def fit(
    reader: Reader,
    plan: FitOptions,
    progress: Progress,
    shown: int = 0,
    save: Callable[[], None] = lambda: None,
) -> list[Model]:
    """Goes on from `progress`, and calls `save` after each pass. Returns a model for each k."""
    if isinstance(plan.start, np.ndarray):
        start = reader.features_of(plan.start)
        progress.models = progress.models or [Model(checked_centres(start, len(reader.scales)))]
        max_iter = _PLAIN_ITERATIONS
    else:
        check_limits(plan.start, len(reader.scales))
        max_iter = _USUAL_PASSES - plan.standardize - 2  # One pass summarises, and the last only measures.
    max_iter = max_iter if plan.max_iter is None else plan.max_iter
    if plan.standardize and not reader.passes:
        moments = reader.survey("Columns' scales", moments=True)["moments"]
        reader.scales = sums.deviations(moments, len(reader.scales))
        save()
    if not progress.models:
        ks = list(plan.start)
        if not progress.summary:
            progress.summary, progress.sample = _summarise(reader, max(ks), plan.seed, shown)
            save()
        progress.models, progress.summary = _search(reader, progress.summary, ks, plan), None
        save()
    resident = ResidentLloyd(reader)
    if not reader.passes and reader.has_room_on_gpu():
        state = reader.load(points=shown)
        progress.sample = _sampled(reader, state) if shown else progress.sample
    while going := [model for model in progress.models if not model.finished]:
        if not going[0].table.size:
            wanted = 0 if len(progress.sample) else shown
            if wanted or not resident.measure(going, max_iter, plan.tol):
                state = lloyd.measure(reader, going, max_iter, points=wanted)
                progress.sample = _sampled(reader, state) if wanted else progress.sample
            going = [model for model in going if not model.finished]
            if not all(model.weights.all() for model in going):
                save()
        lloyd.move(reader, going, plan.tol)
        save()
    for model in progress.models:
        reach = float(np.ptp(model.centers / reader.scales, axis=0).max())
        if reach and max(reach * reach, model.inertia / model.weights.sum()) < sums.LEAST_SQUARE:
            raise sums.too_small("the distances between the points are")
    return progress.models


def _sampled(reader: Reader, state: State) -> np.ndarray:
    return Sample(*state["sample"]).points[:, : len(reader.scales)]


def _summarise(reader: Reader, k: int, seed: int, shown: int) -> tuple[Summary, np.ndarray]:
    origin = reader.origin()
    state = reader.survey("Summary pass", origin=origin, seed=seed, **summary.sizes(k, len(reader.scales)))
    sample = Sample(*state["sample"])
    weighted = summary.summarise(
        reader.executor_here().device, sample, Grid(*state["grid"]), origin, reader.scales
    )
    if len(weighted.points) < k:
        raise lloyd.too_few_points(reader, k, len(weighted.points))
    reader.say(f"Summarised {reader.last.records:,} records in {len(weighted.points):,} weighted points")
    return weighted, _sampled(reader, state)[:shown]


def _search(reader: Reader, weighted: Summary, ks: list[int], plan: FitOptions) -> list[Model]:
    from hadoop_gpu.kmeans.search import Search

    with reader.timing("Restarts on the summary"):
        executor = reader.executor_here(is_long=weighted.points.size * sum(ks) > _LONG_SEARCH)
        with ThreadPoolExecutor(executor.threads) as threads:
            search = Search(executor.device, threads, weighted, reader.scales)
            return [Model(*search.best(k, plan.seed, plan.restarts)) for k in ks]
