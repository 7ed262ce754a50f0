"""What the two ways of running a compiled function on each record have in common."""

import copy
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.records import Records
from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import (
    NameIndex,
    NumbersOnly,
    accumulate,
    atomic_unsigned_max,
    fail,
    first_thread,
    integer,
)
from hadoop_gpu.kernels.references import checked, fingerprint
from hadoop_gpu.kernels.snapshots import frozen
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.totals import uneven_values

# Neighbouring threads add to different copies of a counter. Each has a cell for the low 32 bits, and one for the high.
COUNTER_CELLS = 64
_LAST_RECORD = 2**31 - 1
_twin_lock = threading.Lock()


class Failures(NamedTuple):
    """The records on which the job raised, in order, and what the first of them raised."""

    records: np.ndarray
    reason: Callable[[], str]


def to_compile(job: Job, settings: Settings) -> Job:
    """A twin with a snapshot of the functions that are compiled. The same code and globals give the same twin."""
    names = ["_function"] * (job._per_record and settings.device != "python") + ["_combine"] * callable(
        job._combine
    )
    if not names or job._is_snapshot:
        return job
    snapshots = {name: frozen(getattr(job, name)) for name in names}
    twin = _twin(job, settings.checked is not False, tuple(map(fingerprint, snapshots.values())))
    with _twin_lock:
        if not twin._is_snapshot:
            for name, function in snapshots.items():
                setattr(twin, name, function if settings.checked is False else checked(function))
            twin._is_snapshot = True
    return twin


@functools.lru_cache(maxsize=64)
def _twin(job: Job, *version: Any) -> Job:
    return copy.copy(job)


def parameter_kinds(parameters: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    values = map(_as_compiled, parameters.values())
    return tuple((value.dtype.name.replace("bool", "bool_"), value.ndim) for value in values)


def record_arguments(batch: Records | Array) -> tuple[Array | int, ...]:
    return (batch, 0, 0, batch.shape[1]) if isinstance(batch, Array) else (*batch, 0)


def value_check(job: Job) -> Callable[[Any, int, int], None]:
    """Device code that raises for a stored value which the job's built-in combiner has no result for."""
    if job._number is not float or not isinstance(job._combine, str):
        return _allow_any
    return _require_finite if job._combine == "sum" else _refuse_nan


def _allow_any(values: Any, start: int, count: int) -> None:
    pass


def _require_finite(values: Any, start: int, count: int) -> None:
    for at in range(start, start + count):
        if not abs(values[at]) < math.inf:
            fail(faults.INFINITE_TERM)


def _refuse_nan(values: Any, start: int, count: int) -> None:
    for at in range(start, start + count):
        if values[at] != values[at]:
            fail(faults.NAN_VALUE)


def shape_check(job: Job) -> Any:
    """Device code that refuses text for one number. In a vector, text stands for its bytes."""
    return _allow_any_shape if job._is_vector else NumbersOnly(is_single=True)


def _allow_any_shape(value: Any) -> None:
    pass


def note_fault(notes: Any, at: int, index: int, status: int) -> None:
    """Device code. The cell keeps the fault with the lowest index, for `read_fault`."""
    atomic_unsigned_max(notes, at, (_LAST_RECORD - index) << 32 | status)


def read_fault(cell: int) -> tuple[int, int]:
    """The index and the status."""
    return _LAST_RECORD - (cell >> 32), cell & 0xFFFFFFFF


def span_function(job: Job) -> Callable[..., Any]:
    """Device code for a record's start and length, from `record_arguments`."""

    def row(starts: Any, ends: Any, columns: int, index: int) -> tuple[int, int]:
        return index * columns, columns

    def line(starts: Any, ends: Any, columns: int, index: int) -> tuple[int, int]:
        return starts[index], ends[index] - starts[index]

    return row if job._takes_rows else line


def count_method(job: Job, first_note: int) -> Callable[..., None]:
    """Device code for `out.count`, whose counters follow the output's other notes."""
    counter_index = NameIndex(job._counters)

    def count(self: Any, name: str, amount: int = 1) -> None:
        cell, whole = (
            first_note + counter_index(name) * COUNTER_CELLS + first_thread() * 2 % COUNTER_CELLS,
            integer(amount),
        )
        accumulate(self.notes, cell, whole & 0xFFFFFFFF)
        accumulate(self.notes, cell + 1, whole >> 32)

    return count


def wrong_width(job: Job, width: int) -> Error:
    emitted = "a value" if job._value is None else f"a value of {width} numbers"
    return Error(f"{job._name} emitted {emitted}, which is not what it declares")


def _as_compiled(value: Any) -> np.ndarray:
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    return np.asarray(value, np.int64) if isinstance(value, int) else np.asarray(value)


class Arguments:
    """A job's kernel, and its parameters on the device, which all its workers share."""

    def __init__(self, device: Device, kernel: Kernel, parameters: dict[str, Any]) -> None:
        self.kernel, self._arrays, words = kernel, [], []
        for value in map(_as_compiled, parameters.values()):
            if value.ndim:
                self._arrays.append(device.adopt(value, value.dtype))
                words += [self._arrays[-1].address, *value.shape]
            else:
                words.append(int(value.view(np.int64)))
        self.words = device.from_host(np.array(words, np.int64))


class CompiledMapper:
    """`map` returns the records on which the function raised. Nothing that they emitted or counted is kept."""

    def __init__(self, job: Job, arguments: Arguments, counters: Counter[str], budget: int) -> None:
        self._job, self._arguments, self._counters = job, arguments, counters
        self._device, self._budget = arguments.words.device, budget
        self._width = int(bool(job._number) and not job._is_vector)

    def _learn_width(self, width: int) -> None:
        if not self._job._is_vector or not width:
            raise wrong_width(self._job, width)
        if self._width:
            raise uneven_values(self._width, width)
        self._width = width

    def _add_counts(self, counts: Sequence[int]) -> None:
        for place, name in enumerate(self._job._counters):
            cells = counts[place * COUNTER_CELLS :][:COUNTER_CELLS]
            self._counters[name] += sum(cells[::2]) + (sum(cells[1::2]) << 32)

    def _failures(self, failed: Array, fault: int) -> Failures | None:
        """From a flag for each record, and the greatest of the cells that `note_fault` wrote."""
        reason = functools.partial(self._device.describe_fault, self._arguments.kernel, read_fault(fault)[1])
        return Failures(np.flatnonzero(failed.to_host()), reason) if fault else None
