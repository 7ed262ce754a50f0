"""Finds each good row's id on the device."""

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.grammar import SPACE, TAB, closing_quote, skip_cell, skip_padding, undo_escapes
from hadoop_gpu.kernels.language import Bytes, Int32s, Int64s, first_thread, thread_count

_LF, _CR = b"\n\r"


def in_text(records: Records, dialect: Dialect, good: np.ndarray | None) -> Column:
    """The ids are rewritten where they lie, so these records cannot be parsed again."""
    device, count = records.text.device, len(records if good is None else good)
    starts, ends = device.empty(count, np.int64), device.empty(count, np.int64)
    chosen = (0, 0) if good is None else (device.from_host(good), 1)
    column = -1 if dialect.choice.id_column is None else dialect.choice.id_column
    layout = (column, ord(dialect.delimiter), dialect.quote, dialect.escape)
    device.launch(_find, count, *records.arrays, *chosen, count, *layout, starts, ends)
    return strings.within(records.text, starts, ends)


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
    escape: int,
    id_starts: Int64s,
    id_ends: Int64s,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        record = chosen[index] if has_chosen else index
        start, stop = starts[record] + 0, ends[record] + 0
        if column < 0:
            for at in range(start, stop):
                if (
                    text[at] == TAB or text[at] == _LF or text[at] == _CR
                ):  # A quoted cell may hold line breaks.
                    text[at] = SPACE
        else:
            start = skip_padding(text, start, stop, delimiter)
            for _ in range(column):
                start = skip_padding(
                    text, skip_cell(text, start, stop, delimiter, quote, escape) + 1, stop, delimiter
                )
            stop = skip_cell(text, start, stop, delimiter, quote, escape)
            while stop > start and (text[stop - 1] == SPACE or text[stop - 1] == TAB):
                stop -= 1
            if (
                stop > start
                and text[start] == quote
                and closing_quote(text, start + 1, stop, escape) == stop - 1
            ):
                start += 1
                stop = undo_escapes(text, start, stop - 1, escape)
        id_starts[index] = start
        id_ends[index] = stop


KERNELS = (_find,)
