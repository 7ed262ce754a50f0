"""Lloyd's iterations, with scikit-learn's rules for stopping and for empty clusters."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import hadoop_gpu as hg

from . import kmeans


class Model(NamedTuple):
    centers: np.ndarray
    inertia: float
    iterations: int
    passes: int
    converged: bool
    records: int
    skipped: int
    sizes: list[int]
    device: str
    empty_clusters_moved: int


@hg.batch_mapper(input=hg.Rows(), key=int, value=list[float], combine="max")
def farthest(rows: Any, out: Any, centers: np.ndarray, count: int) -> None:
    """Each batch's distinct points that lie farthest from their centres, after that distance and cluster."""
    labels, distances = map(np.asarray, hg.nearest(rows, centers))
    points = np.asarray(rows)
    # Ties are broken by the point itself, so that batches and their order make no difference.
    found: dict[int, int] = {}
    cutoff = 0.0
    for row in np.argsort(-distances):
        if distances[row] == 0 or distances[row] < cutoff:
            break
        found[int.from_bytes(hashlib.sha256(points[row] + 0.0).digest()[:7])] = row
        if len(found) == count:
            cutoff = distances[row]
    keys = sorted(found, key=lambda key: (-distances[found[key]], key))[:count]
    chosen = np.array([found[key] for key in keys], np.int64)
    out.emit(np.array(keys, np.int64), (distances[chosen], labels[chosen], points[chosen]))


def fit(
    data: hg.Dataset,
    start: int | np.ndarray,
    max_iter: int,
    tol: float,
    seed: int,
    say: Callable[[str], None],
) -> Model:
    """From the given centres, or from that many seeded ones."""
    passes = moved = iterations = 0

    def run(job: Any, **parameters: Any) -> Any:
        nonlocal passes
        passes += 1
        result = data.run(job, **parameters)
        if not result.records:
            raise hg.Error(f"the input holds no usable records ({result.skipped:,} skipped)")
        return result

    if not data.columns:
        raise hg.Error("the input holds no records")
    if isinstance(start, int):
        from ._seeding import choose_centers

        centers = choose_centers(data, run, start, seed)
    else:
        centers = np.array(start, np.float64)
        if centers.shape[1] != len(data.columns):
            raise hg.Error(
                f"the starting centres have {centers.shape[1]} columns, but the data has {len(data.columns)}"
            )
    threshold, converged = None, False
    while True:
        result = run(kmeans, centers=centers)
        table = np.zeros((len(centers), 2 + centers.shape[1]))
        table[result.keys] = result.values
        sizes, errors, sums = table[:, 0].copy(), table[:, 1], table[:, 2:]
        inertia = math.fsum(errors)
        if converged or iterations == max_iter:
            break
        if threshold is None:
            threshold = tol * _mean_variance(centers, sizes, errors, sums)
        if len(empty := np.flatnonzero(sizes == 0)):
            _move_empty(run(farthest, centers=centers, count=len(empty)).values, empty, sizes, sums)
            moved += len(empty)
            say(
                f"Moved {len(empty)} empty clusters to the farthest points: {', '.join(map(str, empty[:20]))}"
            )
        updated = np.divide(sums, sizes[:, None], out=centers.copy(), where=sizes[:, None] > 0)
        shift = float(np.square(updated - centers).sum())
        iterations += 1
        say(f"Iteration {iterations}: inertia {inertia:.10g}, centres moved {math.sqrt(shift):.3g}")
        converged = shift <= threshold and bool(sizes.all())
        if np.array_equal(updated, centers):
            break
        centers = updated
    counts = [int(size) for size in table[:, 0]]
    return Model(
        centers,
        inertia,
        iterations,
        passes,
        converged,
        result.records,
        result.skipped,
        counts,
        result.device,
        moved,
    )


def _mean_variance(centers: np.ndarray, sizes: np.ndarray, errors: np.ndarray, sums: np.ndarray) -> float:
    used = sizes > 0
    means, overall = sums[used] / sizes[used, None], sums.sum(axis=0) / sizes.sum()
    within = errors.sum() - sizes[used] @ np.square(means - centers[used]).sum(axis=1)
    between = sizes[used] @ np.square(means - overall).sum(axis=1)
    return float((max(within, 0) + between) / (sizes.sum() * centers.shape[1]))


def _move_empty(candidates: np.ndarray, empty: np.ndarray, sizes: np.ndarray, sums: np.ndarray) -> None:
    if len(candidates) < len(empty):
        from ._seeding import too_few_points

        raise too_few_points(len(sizes))
    for cluster, row in zip(empty, candidates[np.argsort(-candidates[:, 0], kind="stable")], strict=False):
        donor, point = int(row[1]), row[2:]
        sizes[donor], sums[donor] = sizes[donor] - 1, sums[donor] - point
        sizes[cluster], sums[cluster] = 1, point
