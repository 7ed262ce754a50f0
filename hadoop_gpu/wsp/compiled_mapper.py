"""What the two ways of running a compiled function on each record have in common."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.devices.language import NameIndex, accumulate, first_thread, integer
from hadoop_gpu.devices.references import is_checked, with_bounds_checks
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.records import Records
from hadoop_gpu.wsp.settings import Settings
from hadoop_gpu.wsp.totals import uneven_values

# Neighbouring threads add to different copies of a counter.
COUNTER_COPIES = 32


def to_compile(job: Job, settings: Settings) -> Job:
    """The job itself, or in the checked mode a twin whose compiled functions check their indexes."""
    # A row's width is the input's, so even a job with no fault can read past it.
    is_wanted = job._takes_rows and job._per_record if settings.checked is None else settings.checked
    return _checked(job) if is_wanted else job


@functools.lru_cache(maxsize=64)
def _checked(job: Job) -> Job:
    if is_checked(job._function) or not (job._per_record or callable(job._combine)):
        return job
    twin = Job.__new__(Job)
    vars(twin).update(vars(job))
    twin._function = with_bounds_checks(job._function)
    if callable(job._combine):
        twin._combine = with_bounds_checks(job._combine)
    return twin


def parameter_kinds(parameters: dict[str, Any]) -> tuple[tuple[str, int], ...]:
    values = map(_as_compiled, parameters.values())
    return tuple((value.dtype.name.replace("bool", "bool_"), value.ndim) for value in values)


def record_arguments(batch: Records | Array) -> tuple[Array | int, ...]:
    return (batch, 0, 0, batch.shape[1]) if isinstance(batch, Array) else (*batch, 0)


def require_finite(values: Any, start: int, count: int) -> None:
    """Device code. Raising makes the record a bad one."""
    for at in range(start, start + count):
        if not abs(values[at]) < math.inf:
            raise ValueError("an emitted value is infinite or NaN")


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
        copy = first_thread() % COUNTER_COPIES
        accumulate(self.notes, first_note + counter_index(name) * COUNTER_COPIES + copy, integer(amount))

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
            self._counters[name] += sum(counts[place * COUNTER_COPIES :][:COUNTER_COPIES])
