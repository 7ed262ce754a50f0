"""Runs a job on records in memory."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.api.sources import is_table
from hadoop_gpu.api.steps import mapped, require_job
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import pieces
from hadoop_gpu.formats.pieces import InputReader, Piece, data_start
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES
from hadoop_gpu.plan.job import Job
from hadoop_gpu.runners.base import WHOLE_FILES
from hadoop_gpu.runners.chains.chain import Chain
from hadoop_gpu.runners.collecting import collect
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.runners.source import Source

_NAME = "the records"
_TEXT = str | bytes | bytearray | memoryview


def try_job(job: Job, records: Iterable[Any], /, *, device: str = "cpu", **parameters: Any) -> list[Any]:
    """Returns the job's pairs, or its named fields as dicts.

    A record is a line (`bytes` or `str`), a row of numbers, or for a `Table` a dict. A `Table` job also takes a data
    frame or an Arrow table.

    With `device="python"` the function is not compiled, so a debugger can step through it.
    """
    require_job(job)
    is_whole = job._plan.takes_table and is_table(records)
    if not is_whole and (isinstance(records, _TEXT | Mapping) or hasattr(records, "columns")):
        kind = "one text" if isinstance(records, _TEXT) else f"a {type(records).__name__}"
        raise Error(f"records must be a list of lines or rows, not {kind}")
    records = records if is_whole else list(records)
    if job._plan.takes_table:
        from hadoop_gpu.api.rows_in_memory import TableRunner, as_table

        runner = TableRunner(_NAME, as_table(records), {"hadoop_gpu.device": device}, Console(False))
        return _try(runner, job, parameters)
    lines = [_as_line(record, number) for number, record in enumerate(records, 1)]
    given = {"hadoop_gpu.device": device, "hadoop_gpu.header": "false", "hadoop_gpu.keep.totals": "true"}
    if job._plan.takes_rows and lines and not any(isinstance(record, _TEXT) for record in records):
        # Nothing is left to be detected, so that no column is passed over.
        given |= {"hadoop_gpu.delimiter": ",", "hadoop_gpu.columns": f"0-{lines[0].count(b',')}"}
        if len(widths := {line.count(b",") + 1 for line in lines}) > 1:
            raise Error(
                f"rows must have one length, but some have {min(widths)} numbers and some {max(widths)}"
            )
    return _try(_LineRunner(b"".join(line + b"\n" for line in lines), given), job, parameters)


def _try(runner: LocalRunner, job: Job, parameters: Mapping[str, Any]) -> list[Any]:
    with contextlib.closing(runner):
        source = Source(runner, "local", _NAME)
        source.table = None  # Rows of numbers have no names.
        plan, blocks, _ = Chain(mapped(source, job, parameters)).blocks()
        keys, values, columns = collect(plan, blocks)
    if job._plan.grouping is None:
        return list(zip(keys.tolist(), values.tolist(), strict=True))
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


class _LineRunner(LocalRunner):
    """The lines are not a file, so their first bytes say nothing of a format or an encoding."""

    def __init__(self, text: bytes, given: Mapping[str, str]) -> None:
        self._text = text
        super().__init__([], given, Console(False))

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        return [storage.FileStatus(_NAME, len(self._text), WHOLE_FILES, False)]

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        source, start = pieces.Source(_NAME), 0
        if reader.rows:
            head = self._text[: self._text.find(b"\n", HEAD_BYTES) + 1 or None]
            source = reader.source(_NAME, head)
            start = data_start(source, head)
        return reader.rest(source, start, self._text[start:], lambda _: b"")


def _as_line(record: Any, number: int) -> bytes:
    try:
        if isinstance(record, str):
            line = record.encode(errors="surrogateescape")
        elif isinstance(record, bytes | bytearray | memoryview):
            line = bytes(record)
        elif isinstance(record, Mapping | Set) or not (line := ",".join(map(_as_cell, record)).encode()):
            raise TypeError
    except (TypeError, ValueError, OverflowError):
        raise Error(
            f"record {number} is neither a line of text nor a row of numbers: {record!r:.200}"
        ) from None
    if b"\n" in line or b"\r" in line:
        raise Error(f"a record cannot hold a line break, as record {number} does")
    return line


def _as_cell(number: Any) -> str:
    """An integer keeps all its digits, so that one which float64 would round is treated as it is in a file."""
    with contextlib.suppress(ValueError):
        if not isinstance(number, float | np.floating) and (
            isinstance(number, _TEXT) or int(number) == number
        ):
            return str(int(number))
    return repr(float(number))
