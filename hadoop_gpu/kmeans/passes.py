"""The jobs that K-means runs over the data.

`centers` holds one or more sets of centres, which end at the rows `ends`. Distances are taken after dividing
each column by its entry in `scales`. Rows may have one more column, which is their weight.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.api.jobs import ROW, Lines, Rows, batch_mapper, mapper
from hadoop_gpu.api.text import field
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.types import BYTES, INT, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kmeans import grid, registry, sample, sums, weights
from hadoop_gpu.operators import key_table, nearest
from hadoop_gpu.operators.aggregates import float_sums
from hadoop_gpu.operators.batch_mapper import scaled_nearest
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.operators.summaries import Entry, Merging
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.steps import Plan, Read, Write

# An exact sum's limbs, and the copies of them that merging makes.
_SUM_BYTES = 128
_TAB = 9
_ROWS = Read("rows", rounds_integers=True)


def stacked(sets: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {"centers": np.concatenate(sets), "ends": np.cumsum(list(map(len, sets)))}


def _sets(centers: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
    return (centers[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _kernels(has_weights: bool, device_kind: str) -> list[Kernel]:
    own = [*registry.KERNELS, *sample.KERNELS, *grid.KERNELS, *sums.KERNELS, *weights.KERNELS * has_weights]
    return [
        *own,
        *nearest.kernels(device_kind),
        *float_sums.KERNELS,
        *key_table.kernels(INT, device_kind),
        *strings.kernels(),
    ]


def _joined(*given: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*given, strict=True)))


def _survey(
    device: Device,
    entries: dict[str, Entry],
    scales: np.ndarray,
    centers: np.ndarray = np.zeros((0, 0)),  # noqa: B008
    ends: np.ndarray = np.zeros(0, np.int64),  # noqa: B008
    origin: np.ndarray = np.zeros(0),  # noqa: B008
    points: int = 0,
    cells: int = 0,
    seed: int = 0,
    moments: bool = False,
    labels: bool = False,
    has_weights: bool = False,
) -> None:
    columns, sets = len(scales), [nearest.Centres(device, each, scales) for each in _sets(centers, ends)]
    origin = origin if len(origin) else np.zeros(columns)
    bound, level = sample.Bound(points), grid.Level(cells, columns)
    if has_weights:  # It comes first, so that no other entry meets a bad weight.
        entries["weighted"] = Entry(lambda: weights.Check(device), 0)
    if points:
        entries["sample"] = Entry(
            lambda: sample.Sampler(device, bound, origin, seed), points * (32 * columns + 200)
        )
    if cells:
        entries["grid"] = Entry(
            lambda: grid.CellCounter(device, level, origin, scales, has_weights), cells * columns * _SUM_BYTES
        )
    if moments:
        entries["moments"] = Entry(lambda: sums.Moments(device, columns, has_weights), 0)
    if labels:
        entries["labels"] = Entry(lambda: _Labels(sets[0]), 0)
    elif sets:
        entries["step"] = Entry(
            lambda: sums.Step(device, sets, has_weights), len(centers) * (columns + 2) * _SUM_BYTES
        )


_MERGERS: dict[str, Any] = {
    "weighted": lambda _, one, other: (one[0] + other[0],),
    "sample": lambda _, *given: sample.merge(*given),
    "grid": grid.merge,
    "moments": sums.merge,
    "step": sums.merge,
    "labels": lambda _, *given: _joined(*given),
}
_SURVEY = Plan("survey", _ROWS, MapStep("summary", ROW, BYTES, BYTES), (), "key", True, Write())
survey = Job(_SURVEY, Functions(_survey, Merging(_MERGERS, functools.partial(_kernels, False))))
weighted_survey = Job(
    _SURVEY._replace(name="weighted_survey"),
    Functions(_survey, Merging(_MERGERS, functools.partial(_kernels, True))),
)


class _Labels:
    """Each row's piece and cluster."""

    def __init__(self, centres: nearest.Centres) -> None:
        self._centres = centres
        self._found: list[tuple[np.ndarray, ...]] = []

    def take(self, rows: Array, place: int) -> None:
        self._found.append((np.full(len(rows), place, np.int64), self._centres.nearest(rows)[0].to_host()))

    def finish(self) -> tuple[np.ndarray, ...]:
        return _joined(*self._found)


@batch_mapper(input=Rows(round_integers=True), key=int, value=list[float], combine="max")
def farthest(
    rows: Any, out: Any, centers: np.ndarray, ends: np.ndarray, scales: np.ndarray, counts: np.ndarray
) -> None:
    """For each set, a batch's distinct points farthest from their centres, after the set, distance and cluster.

    Of a point's copies, the heaviest is given.
    """
    points, columns = np.asarray(rows), len(scales)
    heaviness = points[:, columns] if points.shape[1] > columns else np.ones(len(points))
    for number, (centres, count) in enumerate(zip(_sets(centers, ends), counts, strict=True)):
        labels, distances = map(np.asarray, scaled_nearest(rows, centres, scales))
        distances = np.where(heaviness > 0, distances, 0)
        # Ties are broken by the point itself, so that batches and their order make no difference.
        found: dict[int, int] = {}
        cutoff = 0.0
        for row in np.argsort(-distances):
            if distances[row] == 0 or distances[row] < cutoff:
                break
            name = np.append(points[row, :columns] + 0.0, number).tobytes()
            key = int.from_bytes(hashlib.sha256(name).digest()[:7])
            found[key] = max(found.get(key, row), row, key=heaviness.__getitem__)
            if len(found) == count:
                cutoff = distances[row]
        keys = [key for _, key in sorted((-distances[row], key) for key, row in found.items())[:count]]
        chosen = np.array([found[key] for key in keys], np.int64)
        out.emit(np.array(keys, np.int64), (number, distances[chosen], labels[chosen], points[chosen]))


def _label(batch: Any, out: Any, centers: np.ndarray, ends: np.ndarray, scales: np.ndarray) -> None:
    """`ID TAB CLUSTER`, with a cluster for each set."""
    labels = (scaled_nearest(batch.rows, centres, scales)[0] for centres in _sets(centers, ends))
    out.emit(batch.ids, tuple(labels))


# An id may hold TABs, as the cluster follows the last one.
_LABELLING = MapStep("batch", ROW, BYTES, Type(INT.name, 0))
label = Job(
    Plan("label", _ROWS._replace(has_ids=True), _LABELLING, (), "input", False, Write(allows_tabs=True)),
    Functions(_label),
)


@mapper(input=Lines(), key=bytes, value=None, order="input")
def pick_label(line: Any, out: Any, number: int) -> None:
    """From the lines of `label`, those of one set."""
    start = len(line)
    while start and line[start - 1] != _TAB:
        start -= 1
    out.emit((line[:start], field(line[start:], number, b",")))
