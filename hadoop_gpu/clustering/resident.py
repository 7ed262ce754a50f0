"""Lloyd's iterations on rows that one GPU holds, with the centres and their sums kept there too.

Sums are exact, so moving only the rows that changed cluster gives the same bits as adding up all of them again.
The host takes over for any iteration in which something may happen: an end, or an empty cluster.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hadoop_gpu.clustering import lloyd
from hadoop_gpu.clustering.lloyd import Model
from hadoop_gpu.clustering.reading import Reader
from hadoop_gpu.clustering.running_sums import RunningSums
from hadoop_gpu.devices.base import Array
from hadoop_gpu.devices.language import Float64s, first_thread, thread_count
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.profiling import phase
from hadoop_gpu.wsp.nearest import Centres

# The host gets the centres, and saves them, at least this often.
_LONGEST_SECONDS = 1.0
_LANES = 32
_SIZE, _ERROR, _SHIFT, _SPREAD, _SQUARE = range(5)
# The device's sums for a test are rounded differently from the host's.
_SAFETY = 1.01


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
        self._sums = RunningSums(rows, len(model.centers))

    def start_from(self, model: Model) -> None:
        device, self._centres = self._device, self._device.from_host(model.centers)
        self._layout = Centres(device, model.centers, self._scales)
        self._points = self._layout.prepare(self._rows)
        middle = np.average(model.centers, 0, model.sizes if model.sizes.any() else None)
        self._frame = device.from_host(np.stack([self._scales, middle]))

    def measure(self, tol: float) -> _Verdict:
        device, (count, columns) = self._device, self._centres.shape
        with phase("map", self._rows.nbytes):
            found = self._layout.moved_to(self._centres).nearest(self._points)
        with phase("combine"):
            sums, errors = self._sums.update(*found)
            self._means, parts = (
                device.empty((count, columns), np.float64),
                device.empty((count, _LANES, 3), np.float64),
            )
            device.launch(
                _divide, count * _LANES, sums, self._centres, count, columns, self._frame, self._means, parts
            )
            device.launch(
                _collect,
                count,
                sums,
                errors,
                parts,
                count,
                columns,
                table := device.empty((5, count), np.float64),
            )
            self._table = sizes, errors_found, shifts, spreads, squares = table.to_host()
        if not np.isfinite(self._table).all():
            return _Verdict(0, 0, False, True)
        inertia, shift = math.fsum(errors_found.tolist()), float(shifts.sum())
        # No point has more spread around the mean than around another place, so this errs on the safe side.
        variance = (inertia + float(sizes @ spreads)) / (sizes.sum() * columns)
        is_far = bool(
            ((sizes > 1) * sizes * squares * (_SAFETY * 2.0**-104) > lloyd.FAR_SHARE * errors_found).any()
        )
        return _Verdict(inertia, shift, bool(sizes.all()) and shift > _SAFETY * tol * variance, is_far)

    def move(self) -> None:
        self._centres = self._means

    def hand_over(self, model: Model) -> np.ndarray:
        """Gives the model its centres, and returns the table that they were measured to have."""
        model.centers = self._centres.to_host()
        return np.column_stack([self._table[_SIZE], self._table[_ERROR], self._means.to_host()])


class Resident:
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
            is_made = not any(verdict.needs_host for verdict in verdicts)
            is_due = len(quiet) == most or time.perf_counter() - began > _LONGEST_SECONDS
            if is_due or not (is_made and all(verdict.is_quiet for verdict in verdicts)):
                break
            quiet.append(verdicts)
            for each in going:
                each.move()
        first, passes = len(models[0].history) + 1, len(quiet) + is_made
        for number, (model, each) in enumerate(zip(models, going, strict=True)):
            table = each.hand_over(model)
            for verdicts in quiet:
                model.history.append(verdicts[number].inertia)
                lloyd.count_iteration(reader, model, verdicts[number].shift)
            if is_made:
                lloyd.record(model, table, max_iter)
        if passes:
            name = f"Full passes {first} to {first + passes - 1}" if passes > 1 else f"Full pass {first}"
            reader.count_resident_passes(name, passes, time.perf_counter() - began)
        return is_made


def _divide(
    sums: Float64s,
    centres: Float64s,
    count: int,
    columns: int,
    frame: Float64s,
    means: Float64s,
    parts: Float64s,
) -> None:
    """Also sums, in lanes, each mean's squared distances from its centre, from the middle of all, and from zero."""
    for item in range(first_thread(), count * _LANES, thread_count()):
        cluster = item // _LANES
        size, shift, spread, square = max(sums[cluster * (columns + 1) + columns], 1.0), 0.0, 0.0, 0.0
        for column in range(item % _LANES, columns, _LANES):
            mean, scale = sums[cluster * (columns + 1) + column] / size, frame[column]
            means[cluster * columns + column] = mean
            shift += ((mean - centres[cluster * columns + column]) / scale) ** 2
            spread += ((mean - frame[columns + column]) / scale) ** 2
            square += (mean / scale) ** 2
        parts[3 * item], parts[3 * item + 1], parts[3 * item + 2] = shift, spread, square


def _collect(
    sums: Float64s, errors: Float64s, parts: Float64s, count: int, columns: int, table: Float64s
) -> None:
    for cluster in range(first_thread(), count, thread_count()):
        table[_SIZE * count + cluster] = sums[cluster * (columns + 1) + columns]
        table[_ERROR * count + cluster] = errors[cluster]
        for kind in range(3):
            total = 0.0
            for lane in range(_LANES):
                total += parts[3 * (cluster * _LANES + lane) + kind]
            table[(_SHIFT + kind) * count + cluster] = total


KERNELS = (_divide, _collect)
