"""The jobs that K-means runs over the data.

`centers` holds one or more sets of centres, which end at the rows `ends`. Distances are taken after dividing
each column by its entry in `scales`.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.api.jobs import ROW, Lines, Rows, batch_mapper, mapper
from hadoop_gpu.api.text import field
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.types import BYTES, INT, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kmeans import grid, registry, sample, sums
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


def _kernels(device_kind: str) -> list[Kernel]:
    own = [*registry.KERNELS, *sample.KERNELS, *grid.KERNELS, *sums.KERNELS]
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
) -> None:
    columns, sets = len(scales), [nearest.Centres(device, each, scales) for each in _sets(centers, ends)]
    origin = origin if len(origin) else np.zeros(columns)
    bound, level = sample.Bound(points), grid.Level(cells, columns)
    if points:
        entries["sample"] = Entry(
            lambda: sample.Sampler(device, bound, origin, seed), points * (32 * columns + 200)
        )
    if cells:
        entries["grid"] = Entry(
            lambda: grid.CellCounter(device, level, origin, scales), cells * columns * _SUM_BYTES
        )
    if moments:
        entries["moments"] = Entry(lambda: sums.Moments(device, columns), 0)
    if labels:
        entries["labels"] = Entry(lambda: _Labels(sets[0]), 0)
    elif sets:
        entries["step"] = Entry(lambda: sums.Step(device, sets), len(centers) * (columns + 2) * _SUM_BYTES)


_MERGERS: dict[str, Any] = {
    "sample": lambda _, *given: sample.merge(*given),
    "grid": grid.merge,
    "moments": sums.merge,
    "step": sums.merge,
    "labels": lambda _, *given: _joined(*given),
}
survey = Job(
    Plan("survey", _ROWS, MapStep("summary", ROW, BYTES, BYTES), (), "key", True, Write()),
    Functions(_survey, Merging(_MERGERS, _kernels)),
)


class _Labels:
    """Each row's piece and cluster."""

    def __init__(self, centres: nearest.Centres) -> None:
        self._centres = centres
        self._found: list[tuple[np.ndarray, ...]] = []

    def take(self, rows: Array, place: int) -> None:
        self._found.append((np.full(len(rows), place, np.int32), self._centres.nearest(rows)[0].to_host()))

    def finish(self) -> tuple[np.ndarray, ...]:
        return _joined(*self._found)


@batch_mapper(input=Rows(round_integers=True), key=int, value=list[float], combine="max")
def farthest(
    rows: Any, out: Any, centers: np.ndarray, ends: np.ndarray, scales: np.ndarray, counts: np.ndarray
) -> None:
    """For each set, a batch's distinct points farthest from their centres, after the set, distance and cluster."""
    points = np.asarray(rows)
    for number, (centres, count) in enumerate(zip(_sets(centers, ends), counts, strict=True)):
        labels, distances = map(np.asarray, scaled_nearest(rows, centres, scales))
        # Ties are broken by the point itself, so that batches and their order make no difference.
        found: dict[int, int] = {}
        cutoff = 0.0
        for row in np.argsort(-distances):
            if distances[row] == 0 or distances[row] < cutoff:
                break
            name = np.append(points[row] + 0.0, number).tobytes()
            found[int.from_bytes(hashlib.sha256(name).digest()[:7])] = row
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
