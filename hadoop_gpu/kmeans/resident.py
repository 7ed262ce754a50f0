"""Lloyd's iterations on rows that one GPU holds, with the centres and their sums kept there too.

Sums are exact, so moving only the rows that changed cluster gives the same bits as adding up all of them again.
Between two visits to the host, the inertia comes from those sums, and no row's distance is measured.
The host takes over for any iteration in which something may happen: an end, or an empty cluster.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.kernels.language import Float64s, first_thread, thread_count
from hadoop_gpu.kmeans import lloyd
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.running_sums import ROW_NUMBERS, ROWS, SQUARES, WEIGHT, RunningSums
from hadoop_gpu.kmeans.sums import Sums, total_of
from hadoop_gpu.kmeans.weights import LEAST_TOTAL
from hadoop_gpu.operators.nearest import Centres, middle_of
from hadoop_gpu.operators.nearest.tracking import Tracker
from hadoop_gpu.profiling import phase

# The host gets the centres, and saves them, at least this often.
_LONGEST_SECONDS = 1.0
_LANES = 32
_WEIGHT, _SCATTER, _SHIFT, _SPREAD, _SQUARE, _SIZE = range(6)
# The device's sums for a test are rounded differently from the host's.
_SAFETY = 1.01
# The share by which an inertia from the sums may be off.
_INERTIA_ERROR = 1e-11


class _Verdict(NamedTuple):
    inertia: float
    shift: float
    is_quiet: bool
    # Whether the means could need `sums.exact_means`, or are not finite.
    needs_host: bool


class _Iterating:
    """One model."""

    def __init__(self, rows: Array, model: Model, scales: np.ndarray) -> None:
        self._device, self._rows, self._scales = rows.device, rows, scales
        self._has_weights = rows.shape[1] > len(scales)
        self._middle = middle_of(model.centers)
        self._frame = self._device.from_host(np.stack([scales, self._middle]))
        self._sums: RunningSums | None = None
        self._empty_clusters_moved = -1

    def start_from(self, model: Model) -> None:
        device, self._centres = self._device, self._device.from_host(model.centers)
        # A centre that was left empty may have lain far off, and the rows were packed to suit it.
        if self._empty_clusters_moved != model.empty_clusters_moved:
            self._layout = Centres(device, model.centers, self._scales)
            self._points = self._layout.prepare(self._rows)
            self._tracker, self._empty_clusters_moved = Tracker(self._points), model.empty_clusters_moved
        if self._sums is None:
            middle = self._layout.moved_to(device.from_host(self._middle[None]))
            squares = middle.distances(self._points, device.zeros(len(self._rows), np.int64))
            self._sums = RunningSums(self._rows, squares, len(model.centers), self._has_weights)

    def measure(self, tol: float) -> _Verdict:
        with phase("map", self._rows.nbytes):
            self._layout = self._layout.moved_to(self._centres)
            for changed in self._tracker.follow(self._layout):
                with phase("combine"):
                    self._add_up(changed)
        (weights, scatters, shifts, spreads, squares, sizes), columns = self._table, len(self._scales)
        if not self._is_in_range():
            return _Verdict(0, 0, False, True)
        with np.errstate(over="ignore", invalid="ignore"):
            # The scatter around the middle, less the mean's part in it, is that around the mean.
            errors, most = scatters + weights * (shifts - spreads), scatters + weights * shifts
            slack = 2.0**-51 * ((columns + 8) * most + 4 * np.sqrt(weights * squares) * np.sqrt(most))
            slack += np.maximum(sizes, weights) * (columns + 8) * math.ulp(0)  # For squares that underflow.
            if not slack.sum() < _INERTIA_ERROR * errors.sum() or self._is_far(errors - slack):
                return self.measure_exactly()._replace(is_quiet=self._is_quiet(tol))
        return _Verdict(float(errors.sum()), float(shifts.sum()), self._is_quiet(tol), False)

    def _add_up(self, changed: Array | None) -> None:
        assert self._sums
        device, (count, columns) = self._device, self._centres.shape
        sums = self._sums.update(self._tracker.labels, changed)
        self._means = device.empty((count, columns), np.float64)
        parts, table = device.empty((count, _LANES, 3), np.float64), device.empty((6, count), np.float64)
        given = sums, sums.shape[1], count, columns
        device.launch(
            _divide, count * _LANES, *given, self._rows, self._centres, self._frame, self._means, parts
        )
        device.launch(_collect, count, *given, parts, table)
        self._table = table.to_host()

    def measure_exactly(self) -> _Verdict:
        """The same iteration, from each row's distance."""
        with phase("map"):
            distances = self._layout.distances(self._points, labels := self._tracker.labels)
            errors = Sums(self._device, len(self._centres), 1)
            errors.add(labels, distances, weighted_by=self._rows if self._has_weights else None)
            self._errors = errors.rounded(np.arange(len(self._centres)))[:, 0]
        if not self._is_in_range():
            return _Verdict(0, 0, False, True)
        shift = float(self._table[_SHIFT].sum())
        return _Verdict(total_of(self._errors), shift, False, self._is_far(self._errors))

    def _is_in_range(self) -> bool:
        weights = self._table[_WEIGHT]
        return bool(np.isfinite(self._table).all() and not weights[weights < LEAST_TOTAL].any())

    def _is_quiet(self, tol: float) -> bool:
        weights, scatters, shifts = self._table[: _SHIFT + 1]
        # No point has more spread around the mean than around another place, so this errs on the safe side.
        variance = scatters.sum() / (weights.sum() * len(self._scales))
        return bool(weights.all() and shifts.sum() > _SAFETY * tol * variance)

    def _is_far(self, errors: np.ndarray) -> bool:
        sizes, weights, squares = self._table[[_SIZE, _WEIGHT, _SQUARE]]
        return bool(
            ((sizes > 1) & (weights * squares * (_SAFETY * 2.0**-104) > lloyd.FAR_SHARE * errors)).any()
        )

    def move(self) -> None:
        self._centres = self._means

    def centres(self) -> np.ndarray:
        return self._centres.to_host()

    def measured(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes and the table that the centres were measured exactly to have."""
        return self._table[_SIZE], np.column_stack(
            [self._table[_WEIGHT], self._errors, self._means.to_host()]
        )


class ResidentLloyd:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._is_usable = reader, True
        self._models: dict[int, _Iterating] = {}

    def measure(self, models: Sequence[Model], max_iter: int, tol: float) -> bool:
        """As `lloyd.measure`, after any quiet iterations. Returns False if that pass is still to be made."""
        try:
            if not self._is_usable or (rows := self._reader.rows_on_gpu()) is None:
                return False
            return self._measure(rows, models, max_iter, tol)
        except OutOfDeviceMemory:
            self._is_usable, self._models = False, {}
            return False

    def _measure(self, rows: Array, models: Sequence[Model], max_iter: int, tol: float) -> bool:
        """The models change only at the end, so that any failure before leaves them as they were."""
        reader, began, quiet = self._reader, time.perf_counter(), list[list[_Verdict]]()
        for model in models:
            if id(model) not in self._models:
                self._models[id(model)] = _Iterating(rows, model, reader.scales)
            self._models[id(model)].start_from(model)
        going = [self._models[id(model)] for model in models]
        most = min(0 if model.converged else max_iter - model.iterations for model in models)
        while True:
            verdicts = [each.measure(tol) for each in going]
            is_due = len(quiet) == most or time.perf_counter() - began > _LONGEST_SECONDS
            if is_due or any(verdict.needs_host or not verdict.is_quiet for verdict in verdicts):
                break
            quiet.append(verdicts)
            for each in going:
                each.move()
        is_made = not any(each.measure_exactly().needs_host for each in going)
        first, passes = len(models[0].history) + 1, len(quiet) + is_made
        for number, (model, each) in enumerate(zip(models, going, strict=True)):
            model.centers = each.centres()
            for verdicts in quiet:
                model.history.append(verdicts[number].inertia)
                lloyd.count_iteration(reader, model, verdicts[number].shift)
            if is_made:
                lloyd.record(model, *each.measured(), max_iter)
        if passes:
            name = f"Full passes {first} to {first + passes - 1}" if passes > 1 else f"Full pass {first}"
            reader.count_resident_passes(name, passes, time.perf_counter() - began)
        return is_made


def _divide(
    sums: Float64s,
    width: int,
    count: int,
    columns: int,
    rows: Float64s,
    centres: Float64s,
    frame: Float64s,
    means: Float64s,
    parts: Float64s,
) -> None:
    """Also sums, in lanes, each mean's squared distances from its centre, from the middle of all, and from zero."""
    for item in range(first_thread(), count * _LANES, thread_count()):
        cluster = item // _LANES
        own, shift, spread, square = cluster * width + columns, 0.0, 0.0, 0.0
        weight = sums[own + WEIGHT] if sums[own + WEIGHT] > 0 else 1.0
        is_one_weighted_row = width > columns + ROWS and sums[own + ROWS] == 1 and sums[own + WEIGHT] > 0
        for column in range(item % _LANES, columns, _LANES):
            mean, scale = sums[cluster * width + column] / weight, frame[column]
            if is_one_weighted_row:
                mean = rows[int(sums[own + ROW_NUMBERS]) * (columns + 1) + column] + 0.0
            means[cluster * columns + column] = mean
            shift += ((mean - centres[cluster * columns + column]) / scale) ** 2
            spread += ((mean - frame[columns + column]) / scale) ** 2
            square += (mean / scale) ** 2
        parts[3 * item], parts[3 * item + 1], parts[3 * item + 2] = shift, spread, square


def _collect(sums: Float64s, width: int, count: int, columns: int, parts: Float64s, table: Float64s) -> None:
    for cluster in range(first_thread(), count, thread_count()):
        own = cluster * width + columns
        table[_WEIGHT * count + cluster] = sums[own + WEIGHT]
        table[_SCATTER * count + cluster] = sums[own + SQUARES]
        table[_SIZE * count + cluster] = sums[own + (ROWS if width > columns + ROWS else WEIGHT)]
        for kind in range(3):
            total = 0.0
            for lane in range(_LANES):
                total += parts[3 * (cluster * _LANES + lane) + kind]
            table[(_SHIFT + kind) * count + cluster] = total


KERNELS = (_divide, _collect)
