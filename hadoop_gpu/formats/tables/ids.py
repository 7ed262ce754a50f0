"""Finds each good row's id on the device."""

from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.parsing import quote_of, skip_cell, skip_padding
from hadoop_gpu.kernels.language import Bytes, Int32s, Int64s, first_thread, thread_count

_TAB, _SPACE = b"\t "


def in_text(records: Records, dialect: Dialect, good: np.ndarray | None) -> Column:
    """The ids are rewritten where they lie, so these records cannot be parsed again."""
    device, count = records.text.device, len(records if good is None else good)
    starts, ends = device.empty(count, np.int64), device.empty(count, np.int64)
    chosen = (0, 0) if good is None else (device.from_host(good), 1)
    column = -1 if dialect.choice.id_column is None else dialect.choice.id_column
    layout = (column, ord(dialect.delimiter), quote_of(dialect))
    device.launch(_find, count, *records, *chosen, count, *layout, starts, ends)
    return strings.within(records.text, starts, ends)


def _undo_doubled_quotes(text: Any, start: int, stop: int, quote: int) -> int:
    at = kept = start
    while at < stop:
        text[kept] = text[at]
        at += 2 if text[kept] == quote else 1
        kept += 1
    return kept


def _is_enclosed(text: Any, start: int, stop: int, quote: int) -> bool:
    if stop - start < 2 or text[start] != quote:
        return False
    at = start + 1
    while at < stop - 1 and (text[at] != quote or text[at + 1] == quote):
        at += 2 if text[at] == quote else 1
    return at == stop - 1 and text[at] == quote


def _find(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    chosen: Int64s,
    has_chosen: int,
    count: int,
    column: int,
    delimiter: int,
    quote: int,
    id_starts: Int64s,
    id_ends: Int64s,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        record = chosen[index] if has_chosen else index
        start, stop = starts[record] + 0, ends[record] + 0
        if column < 0:
            for at in range(start, stop):
                if text[at] == _TAB:
                    text[at] = _SPACE
        else:
            start = skip_padding(text, start, stop, delimiter)
            for _ in range(column):
                start = skip_padding(
                    text, skip_cell(text, start, stop, delimiter, quote) + 1, stop, delimiter
                )
            stop = skip_cell(text, start, stop, delimiter, quote)
            while stop > start and (text[stop - 1] == _SPACE or text[stop - 1] == _TAB):
                stop -= 1
            if _is_enclosed(text, start, stop, quote):
                start += 1
                stop = _undo_doubled_quotes(text, start, stop - 1, quote)
        id_starts[index] = start
        id_ends[index] = stop


KERNELS = (_find,)
