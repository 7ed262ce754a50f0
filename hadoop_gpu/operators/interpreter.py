"""Runs a per-record function in the interpreter, which is the reference for what compiled code means."""

import functools
import operator
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import KEY, RECORD, VALUE, Batch, concatenate
from hadoop_gpu.columns.block import Block, Stored, download_column, upload
from hadoop_gpu.columns.types import BYTES, INT, require_same
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.kernels import interpreted, references, snapshots
from hadoop_gpu.kernels.language import integer
from hadoop_gpu.kernels.text import spell
from hadoop_gpu.operators import python_rows
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.mapper import (
    Failures,
    MapContext,
    Mapper,
    MapStep,
    name_nulls,
    shape_check,
    value_check,
)

_PAIR_BYTES, _MOST_UNPACKED = 128, 1 << 16


class Interpreted(NamedTuple):
    records: slice
    pairs: Batch | None
    # For each record.
    pair_counts: list[int]
    failures: Failures | None


class _Recorder:
    """The job's `out`."""

    def __init__(self, step: MapStep, pack: Callable[[list[Sequence[Any]]], Batch]) -> None:
        self._step, self._pack = step, pack
        self._pairs: list[Sequence[Any]] = []
        # A reducer may emit more rows for one key than memory holds as Python's values.
        self._packed: list[Batch] = []
        self._counts: Counter[str] = Counter()
        self._size = 0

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
        self._size += (
            _PAIR_BYTES + sys.getsizeof(key) + sys.getsizeof(value) * (4 if type(value) is list else 1)
        )

    def count(self, name: str, amount: int = 1) -> None:
        self._counts[name] += _integer(amount)


class _FieldRecorder(_Recorder):
    def emit(self, /, *unnamed: Any, **given: Any) -> None:
        if unnamed or not given:
            raise Error("the job declares no `value`, so it emits named fields, as in out.emit(word=w, n=1)")
        self._pairs.append(values := python_rows.conformed(self._step, given))
        self._size += _PAIR_BYTES + sum(map(sys.getsizeof, values))
        if len(self._pairs) == _MOST_UNPACKED:
            self._packed, self._pairs = [*self._packed, self._pack(self._pairs)], []


class Interpreter:
    def __init__(self, context: MapContext, device: None) -> None:
        self._context = context
        self._function = snapshots.copied(context.code.functions.map, interpreted.as_python)
        self._recorder = _Recorder if context.step.fields is None else _FieldRecorder
        self._columns = python_rows.Columns(context.step.columns or (), context.step.other_columns)

    def runs(
        self, records: Batch, counters: Counter[str], budget: int, file_name: str
    ) -> Iterator[Interpreted]:
        """Takes the records in turn, as many at a time as emit about that many bytes."""
        values, start = self._as_python(records), 0
        parameters = list(map(interpreted.as_python, self._context.arguments(file_name)))
        while start < len(values):
            with interpreted.decimal_context():
                run = self._run(records, values, start, parameters, counters, budget)
            yield run
            start = run.records.stop

    def _as_python(self, records: Batch) -> Any:
        if (columns := self._context.step.columns) is None:
            (values := download_column(records[RECORD]).to_numpy()).flags.writeable = False
            return values
        if isinstance(records, Groups):
            from hadoop_gpu.operators.python_tables import keys_and_rows

            return keys_and_rows(records, self._context.step)
        from hadoop_gpu.columns.arrow import to_python

        lists = {each.name: to_python(records[each.name], each.type) for each in columns}
        return [python_rows.Row(self._columns, lists, index) for index in range(len(records))]

    @np.errstate(all="ignore")
    def _run(
        self,
        records: Batch,
        values: Any,
        start: int,
        parameters: list[Any],
        counters: Counter[str],
        room: int,
    ) -> Interpreted:
        pairs, counts, failed, reason = list[Sequence[Any]](), list[int](), list[int](), ""
        batches, pack = list[Batch](), functools.partial(self._as_batch, records.device)
        for index, record in enumerate(map(interpreted.as_python, values[start:]), start):
            try:
                out = self._recorder(self._context.step, pack)
                if decoding := self._context.step.decoding:
                    record = bytes.decode(record, *decoding)
                self._function(*record if isinstance(records, Groups) else [record], out, *parameters)
            except Exception as error:
                if type(error).__name__ == "BdbQuit" or isinstance(error, StartAgain):
                    raise
                if isinstance(error, Error):  # It is the job's fault, whatever the record.
                    raise Error(describe_error(error)) from None
                failed.append(index)
                counts.append(0)
                reason = reason or name_nulls(
                    describe_error(error), records.part(index, index + 1), self._context.step
                )
            else:
                if out._packed:
                    batches, pairs = [*batches, *map(pack, filter(None, [pairs])), *out._packed], []
                pairs += out._pairs
                counts.append(len(out._pairs) + sum(map(len, out._packed)))
                for name, amount in out._counts.items():
                    self._context.count(counters, name, amount)
                if (room := room - out._size) < 0:
                    break
        batches += [pack(pairs)] if pairs else []
        failures = Failures(np.array(failed), lambda: reason) if failed else None
        return Interpreted(
            slice(start, start + len(counts)), concatenate(batches) if batches else None, counts, failures
        )

    def _as_batch(self, device: Device, pairs: list[Sequence[Any]]) -> Batch:
        columns = list(zip(*pairs, strict=True))
        if not (fields := self._context.step.fields):
            return upload(device, [self._as_block(*columns)])
        from hadoop_gpu.columns.arrow import from_python

        return Batch(
            {
                each.name: from_python(device, values, each.type)
                for each, values in zip(fields, columns, strict=True)
            }
        )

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
        failures = []
        for run in self._context.shared(Interpreter, None).runs(
            batch, self.counters, self._budget, self.file_name
        ):
            if run.pairs:
                self._sink.add(run.pairs)
            failures += [run.failures] if run.failures else []
        return Failures.joined(failures)


def describe_error(error: Exception) -> str:
    """Names the last of the job's own lines that the error came through."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    own = (
        f"{each.f_code.co_filename}:{line}"
        for each, line in frames
        if references.is_users_scope(each.f_globals)
    )
    return f"{next(own, 'the job')} raised {type(error).__name__}: {error}".removesuffix(": ")


def _integer(value: Any) -> int:
    try:
        return integer(bool(value) if isinstance(value, np.bool_) else value)
    except OverflowError:  # Its own words are about compiled code.
        raise OverflowError(
            "an emitted or counted integer must fit in 64 bits (mask a hash, or emit the number as bytes)"
        ) from None


def _real(value: Any) -> float:
    return float(value if isinstance(value, float | np.floating | np.bool_) else operator.index(value))


def _spelled(value: Any) -> bytes:
    if isinstance(value, int | np.integer):
        return b"%d" % value
    if isinstance(value, str):
        return value.encode()
    if type(value) is tuple:
        return b"".join(map(_spelled, value))
    text = bytearray(spell(value, None, 0, -1))
    spell(value, text, 0, len(text))
    return bytes(text)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | bytes):
        return [number for part in value for number in _flattened(part)]
    return np.ravel(value).tolist()
