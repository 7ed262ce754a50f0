"""Runs a per-record function in the interpreter, which is the reference for what compiled code means."""

import operator
import traceback
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import KEY, RECORD, VALUE, Batch, Column
from hadoop_gpu.columns.block import Block, Stored, download_column, upload
from hadoop_gpu.columns.types import BYTES, INT, require_same
from hadoop_gpu.kernels import interpreted, references, snapshots
from hadoop_gpu.kernels.language import integer
from hadoop_gpu.kernels.text import spell
from hadoop_gpu.operators.mapper import Failures, MapContext, Mapper, MapStep, shape_check, value_check


class Interpreted(NamedTuple):
    pairs: Batch | None
    # For each record.
    pair_counts: list[int]
    failures: Failures | None


class _Recorder:
    """The job's `out`."""

    def __init__(self, step: MapStep) -> None:
        self._step = step
        self._pairs: list[tuple[Any, Any]] = []
        self._counts: Counter[str] = Counter()

    def emit(self, key: Any, value: Any = None) -> None:
        step = self._step
        key = _integer(key) if step.key == INT else _spelled(key)
        if step.value == BYTES:
            value = _spelled(value)
        elif step.value:
            shape_check(step.value)(value)
            value = list(map(_integer if step.value.item == INT else _real, _flattened(value)))
            value_check(step)(value, 0, len(value))
        self._pairs.append((key, value))

    def count(self, name: str, amount: int = 1) -> None:
        self._counts[name] += _integer(amount)


class Interpreter:
    def __init__(self, context: MapContext, device: None) -> None:
        self._context = context
        self._function = snapshots.copied(context.code.functions.map, interpreted.as_python)
        self._parameters = list(map(interpreted.as_python, context.parameters.values()))

    @np.errstate(all="ignore")
    def run(self, records: Column, counters: Counter[str]) -> Interpreted:
        pairs, counts, failed, reason = list[tuple[Any, Any]](), list[int](), list[int](), ""
        (values := download_column(records).to_numpy()).flags.writeable = False
        for index, record in enumerate(map(interpreted.as_python, values)):
            try:
                self._function(record, out := _Recorder(self._context.step), *self._parameters)
            except Exception as error:
                if type(error).__name__ == "BdbQuit":
                    raise
                failed.append(index)
                counts.append(0)
                reason = reason or describe_error(error)
            else:
                pairs += out._pairs
                counts.append(len(out._pairs))
                for name, amount in out._counts.items():
                    self._context.count(counters, name, amount)
        batch = upload(records.device, [self._as_block(*zip(*pairs, strict=True))]) if pairs else None
        return Interpreted(batch, counts, Failures(np.array(failed), lambda: reason) if failed else None)

    def _as_block(self, keys: tuple[Any, ...], values: tuple[Any, ...]) -> Block:
        step = self._context.step
        columns = {KEY: Stored.of_numbers(INT, keys) if step.key == INT else Stored.of_bytes(keys)}
        if step.value is None:
            self._context.check_width(None if all(value is None for value in values) else 1)
        elif step.value == BYTES:
            columns[VALUE] = Stored.of_bytes(values)
        else:
            for width in set(map(len, values)):
                self._context.check_width(width)
                require_same(step.value.with_width(len(values[0])), step.value.with_width(width))
            columns[VALUE] = Stored.of_numbers(step.value.with_width(len(values[0])), values)
        return Block(columns)


class InterpretedMapper(Mapper):
    def map(self, batch: Batch) -> Failures | None:
        run = self._context.shared(Interpreter, None).run(batch[RECORD], self.counters)
        if run.pairs:
            self._sink.add(run.pairs)
        return run.failures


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
