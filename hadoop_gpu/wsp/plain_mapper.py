"""Runs a per-record function as plain Python: for a debugger, and to learn what compiled code raised."""

import operator
import os
import traceback
from collections import Counter
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.wsp.batch_mapper import BatchOutput
from hadoop_gpu.wsp.compiled_mapper import require_finite
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs.spelling import spell
from hadoop_gpu.wsp.records import Records
from hadoop_gpu.wsp.totals import uneven_values


class _Recorder:
    """The job's `out`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._counts: Counter[str] = Counter()

    def emit(self, key: Any, value: Any = None) -> None:
        self._keys.append(operator.index(key) if self._job._key is int else _spelled(key))
        if self._job._number:
            self._values.append(numbers := _flattened(value))
            require_finite(numbers, 0, len(numbers))
        else:
            self._values.append(_spelled(value) if self._job._value is bytes else value)

    def count(self, name: str, amount: int = 1) -> None:
        self._counts[name] += operator.index(amount)


class PlainMapper:
    """A line is `bytes` here, so that its items are Python's integers, which do not wrap at 255."""

    def __init__(self, job: Job, parameters: dict[str, Any], out: BatchOutput) -> None:
        self._job, self._parameters, self._out = job, parameters, out

    def map(self, batch: Records | Array) -> np.ndarray | None:
        job, whole, failed = self._job, _Recorder(self._job), []
        if isinstance(batch, Array):
            records: Any = batch.device.export(batch)
        else:
            text = batch.text.to_host().tobytes()
            records = map(text.__getitem__, map(slice, batch.starts.to_host(), batch.ends.to_host()))
        for index, record in enumerate(records):
            try:
                job._function(record, one := _Recorder(job), *self._parameters.values())
            except Exception as error:
                if type(error).__name__ == "BdbQuit":
                    raise
                failed.append(index)
            else:
                whole._keys += one._keys
                whole._values += one._values
                whole._counts.update(one._counts)
        if job._number and len(widths := sorted(set(map(len, whole._values)))) > 1:
            raise uneven_values(*widths[:2])
        if whole._keys:
            self._out.emit(whole._keys, whole._values if any(v is not None for v in whole._values) else None)
        for name, amount in whole._counts.items():
            self._out.count(name, amount)
        return np.array(failed) if failed else None


def explain(job: Job, parameters: dict[str, Any], record: Any) -> str:
    try:
        with np.errstate(all="ignore"):
            job._function(record, _Recorder(job), *parameters.values())
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        folder = os.path.dirname(job._function.__code__.co_filename)  # Helpers may be in files beside it.
        place = [frame for frame in frames if os.path.dirname(frame.filename) == folder][-1]
        return f"{place.filename}:{place.lineno} raised {type(error).__name__}: {error}".removesuffix(": ")
    return f"{job._name} raised an exception"


def _spelled(value: Any) -> bytes:
    text = bytearray(spell(value, None, 0, -1))
    spell(value, text, 0, len(text))
    return bytes(text)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | bytes):
        return [number for part in value for number in _flattened(part)]
    return np.ravel(value).tolist()
