"""Runs a per-record function in the interpreter, which is the reference for what compiled code means."""

import contextlib
import functools
import itertools
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import RECORD, Batch
from hadoop_gpu.columns.block import Block, download
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.kernels import interpreted, references, snapshots
from hadoop_gpu.operators import python_rows, recorders
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.mapper import Failures, MapContext, Mapper, MapStep, name_nulls

# What the records have emitted is weighed after at most so many.
_MOST_UNWEIGHED = 1024


class Emitted(NamedTuple):
    """What a run of records has given. It is on no device, and can be pickled."""

    records: slice
    parts: list[recorders.Packed]
    # For each record.
    pair_counts: np.ndarray
    counters: Counter[str]
    failed: list[int]
    # What the first of those raised.
    reason: str

    def failures(self, records: Batch, step: MapStep, start: int = 0) -> Failures | None:
        """`start` is where in the batch its own records begin."""
        if not self.failed:
            return None
        first = start + self.failed[0]
        reason = name_nulls(self.reason, records.part(first, first + 1), step)
        return Failures(start + np.array(self.failed), lambda: reason)


class Interpreted(NamedTuple):
    records: slice
    pairs: Batch | None
    # For each record.
    pair_counts: np.ndarray
    failures: Failures | None


class Interpreter:
    def __init__(self, context: MapContext, device: None) -> None:
        """A function that is never compiled gets Python's and NumPy's own values, with no stand-ins."""
        self._context, self._is_plain = context, context.step.kind == "uncompiled"
        function = context.code.functions.map
        self._function = function if self._is_plain else snapshots.copied(function, interpreted.as_python)
        columns = python_rows.Columns(context.step.columns or (), context.step.other_columns)
        self._rows = python_rows.RowMaker(columns, context.step.columns or ())

    def runs(
        self, records: Batch, counters: Counter[str], budget: int, file_name: str
    ) -> Iterator[Interpreted]:
        """Takes the records in turn, as many at a time as emit about that many bytes."""
        step = self._context.step
        if isinstance(records, Groups):
            from hadoop_gpu.operators.python_tables import keys_and_rows

            values: Sequence[Any] = keys_and_rows(records, step)
        else:
            values = self.as_python(download(records))
        for run in self.emitted(values, budget, file_name):
            counters.update(run.counters)
            pairs = recorders.as_batch(records.device, step, run.parts) if run.parts else None
            yield Interpreted(run.records, pairs, run.pair_counts, run.failures(records, step))

    def as_python(self, records: Block) -> Sequence[Any]:
        if self._context.step.columns is not None:
            return self._rows(records)
        (values := records[RECORD].to_numpy()).flags.writeable = False
        if decoding := self._context.step.decoding:
            with contextlib.suppress(
                UnicodeDecodeError
            ):  # Or else each is decoded in its turn, to find the bad one.
                return list(map(bytes.decode, values, *map(itertools.repeat, decoding)))
        return list(values if self._is_plain else map(interpreted.as_python, values))

    def emitted(self, values: Sequence[Any], budget: int, file_name: str) -> Iterator[Emitted]:
        own, given, start = self._function, self._context.arguments(file_name), 0
        # As defaults, the parameters cost a call nothing.
        defaults = tuple(given if self._is_plain else map(interpreted.as_python, given))
        function: Any = FunctionType(own.__code__, own.__globals__, own.__name__, defaults, own.__closure__)
        if self._context.step.takes_groups:
            function = functools.partial(_for_group, function)
        elif (decoding := self._context.step.decoding) and values and not isinstance(values[0], str):
            function = functools.partial(_for_text, function, decoding)
        while start < len(values):
            with interpreted.decimal_context(), np.errstate(all="ignore"):
                run = self._run(function, values, start, budget)
            yield run
            start = run.records.stop

    def _run(self, function: Any, values: Sequence[Any], start: int, room: int) -> Emitted:
        recorder, failed, reason = recorders.recorder_for(self._context), list[int](), ""
        out, items, ends, stop, count, weight = recorder.out, recorder.items, recorder.ends, start, 1, 0
        while stop < len(values) and weight <= room:
            for record in values[stop : stop + count]:
                try:
                    function(record, out)
                except Exception as error:
                    if type(error).__name__ == "BdbQuit" or isinstance(error, StartAgain):
                        raise
                    if isinstance(error, Error):  # It is the job's fault, whatever the record.
                        raise Error(describe_error(error)) from None
                    recorder.undo()
                    failed.append(start + len(ends) - 1)
                    reason = reason or describe_error(error)
                ends.append(len(items))
            stop, before, weight = start + len(ends) - 1, weight, recorder.weight()
            count = max(min(2 * count, _MOST_UNWEIGHED, count * (room - weight) // (weight - before + 1)), 1)
        counters = Counter[str]()
        for _, name, amount in recorder.counted:
            self._context.count(counters, name, amount)
        return Emitted(slice(start, stop), recorder.packed(), recorder.counts(), counters, failed, reason)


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


def _for_group(function: Any, group: tuple[Any, Any], out: Any) -> None:
    function(*group, out)


def _for_text(function: Any, decoding: tuple[str, str], line: bytes, out: Any) -> None:
    function(bytes.decode(line, *decoding), out)


def describe_error(error: Exception) -> str:
    """Names the last of the job's own lines that the error came through."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    own = [
        f"{each.f_code.co_filename}:{line}"
        for each, line in frames
        if references.is_users_scope(each.f_globals)
    ]
    place = min(own, key=lambda each: "-packages/" in each, default="the job")
    return f"{place} raised {type(error).__name__}: {error}".removesuffix(": ")
