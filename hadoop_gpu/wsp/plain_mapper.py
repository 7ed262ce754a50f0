"""Runs a per-record function in the interpreter, which is the reference for what compiled code means."""

import operator
import traceback
from collections import Counter
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.records import Records
from hadoop_gpu.kernels import interpreted, references, snapshots
from hadoop_gpu.kernels.language import integer
from hadoop_gpu.wsp.batch_mapper import BatchOutput
from hadoop_gpu.wsp.compiled_mapper import Failures, shape_check, value_check
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs.spelling import spell
from hadoop_gpu.wsp.totals import uneven_values


class _Recorder:
    """The job's `out`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._counts: Counter[str] = Counter()

    def emit(self, key: Any, value: Any = None) -> None:
        job = self._job
        self._keys.append(_integer(key) if job._key is int else _spelled(key))
        if job._number:
            shape_check(job)(value)
            self._values.append(
                numbers := list(map(_integer if job._number is int else _real, _flattened(value)))
            )
            value_check(job)(numbers, 0, len(numbers))
        else:
            self._values.append(_spelled(value) if job._value is bytes else value)

    def count(self, name: str, amount: int = 1) -> None:
        self._counts[name] += _integer(amount)


class PlainMapper:
    def __init__(self, job: Job, parameters: dict[str, Any], out: BatchOutput) -> None:
        self._job, self._out = job, out
        self._function = snapshots.copied(job._function, interpreted.as_python)
        self._parameters = list(map(interpreted.as_python, parameters.values()))

    @np.errstate(all="ignore")
    def map(self, batch: Records | Array) -> Failures | None:
        job, whole, failed, reason = self._job, _Recorder(self._job), list[int](), ""
        if isinstance(batch, Array):
            records: Any = interpreted.as_python(batch.device.export(batch))
        else:
            text = interpreted.Text(batch.text.to_host().tobytes())
            records = map(text.__getitem__, map(slice, batch.starts.to_host(), batch.ends.to_host()))
        for index, record in enumerate(records):
            try:
                self._function(record, one := _Recorder(job), *self._parameters)
            except Exception as error:
                if type(error).__name__ == "BdbQuit":
                    raise
                failed.append(index)
                reason = reason or describe_error(error)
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
        return Failures(np.array(failed), lambda: reason) if failed else None


def describe_error(error: Exception) -> str:
    """Names the last of the job's own lines that the error came through."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    frame, line = next(each for each in frames if references.is_users_scope(each[0].f_globals))
    return f"{frame.f_code.co_filename}:{line} raised {type(error).__name__}: {error}".removesuffix(": ")


def _integer(value: Any) -> int:
    return integer(bool(value) if isinstance(value, np.bool_) else value)


def _real(value: Any) -> float:
    return float(value if isinstance(value, float | np.floating | np.bool_) else operator.index(value))


def _spelled(value: Any) -> bytes:
    if isinstance(value, int | np.integer):
        return b"%d" % value
    if type(value) is tuple:
        return b"".join(map(_spelled, value))
    text = bytearray(spell(value, None, 0, -1))
    spell(value, text, 0, len(text))
    return bytes(text)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | bytes):
        return [number for part in value for number in _flattened(part)]
    return np.ravel(value).tolist()
