"""Turns what a mapper has printed into rows for the shuffle.

A reducer's values have no set order, so equal lines cross the shuffle once, with their count.
"""

import math
import re
from collections import Counter
from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, RECORD, VALUE, Batch, Column
from hadoop_gpu.columns.block import download_column
from hadoop_gpu.columns.types import BYTES, FLOAT, INT
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.errors import BadRecordError, StartAgain
from hadoop_gpu.formats import records
from hadoop_gpu.formats.pieces import Source
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    thread_count,
)
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.operators import key_table
from hadoop_gpu.operators.mapper import Sink
from hadoop_gpu.scripts import keys, reporting
from hadoop_gpu.scripts.description import (
    FRACTIONS,
    HAS_FRACTION,
    OPEN_LINE,
    REAL,
    STANDARD_ERROR,
    STANDARD_OUTPUT,
    Script,
    label_of,
)

_SPACE, _TAB, _POINT, _LOWER_E = b" \t.e"
# The bounds of lines are 32-bit.
_MOST_TEXT_BYTES = 1 << 30


def kernels(script: Script, is_shuffled: bool, writes_messages: bool, device_kind: str) -> list[Kernel]:
    found = [*records.kernels(b""), *strings.kernels()]
    if writes_messages:
        found += [_keep_channel, *key_table.kernels(BYTES, device_kind)]
    if is_shuffled:
        found += [*keys.CUTTING_KERNELS, *keys.PACKING_KERNELS * keys.is_packed(script)]
        found.append(_read_numbers if script.has_fractions else _read_integers if script.combine else _fill)
    return found


def as_read(lines: Column) -> Batch:
    """Gives each line its line feed, as a loop over standard input sees it."""
    return Batch({RECORD: strings.unpack(*strings.pack((lines, keys.LF)))})


def lines_in(text: Array) -> Column:
    return strings.within(*records.find_records(text, Source("")).arrays)


class Printed:
    """A sink for the texts that a compiled mapper has written, or for the lines of one that runs as it is."""

    def __init__(self, script: Script, is_shuffled: bool, sink: Sink, counters: Counter[str]) -> None:
        self._script, self._is_shuffled, self._sink, self._counters = script, is_shuffled, sink, counters

    def add(self, batch: Batch) -> None:
        if RECORD in batch.columns:
            self._take(batch[RECORD], is_cut=True)
        elif VALUE in batch.columns:
            self._report(_of_channel(batch, STANDARD_ERROR))
            self._take(_of_channel(batch, STANDARD_OUTPUT), is_cut=False)
        else:
            self._take(batch[KEY], is_cut=False)

    def _take(self, texts: Column, is_cut: bool) -> None:
        if self._script.is_verbatim:
            self._sink.add(Batch({KEY: as_read(texts)[RECORD] if is_cut else texts}))
            return
        for lines in [texts] if is_cut else _lines_of(texts, must_end=True):
            self._sink.add(self._rows(lines) if self._is_shuffled else Batch({KEY: lines}))

    def _report(self, texts: Column) -> None:
        for lines in _lines_of(texts, must_end=False):
            table = key_table.KeyTable(lines.device, BYTES)
            times = np.bincount(table.number(lines, len(lines)).to_host()).tolist()
            reporting.report(
                zip(download_column(table.keys()).to_numpy(), times, strict=True), self._counters
            )

    def _rows(self, lines: Column) -> Batch:
        script, device, count = self._script, lines.device, len(lines)
        own, values = keys.cut(lines, script.keys.of_mapper)
        if keys.is_packed(script):
            own = keys.packed(own, None if script.combine else values, script.keys)
        columns = {KEY: own, VALUE: Column.empty(device, INT, count)}
        if not script.combine:
            device.launch(_fill, count, columns[VALUE].cells, count)
            return Batch(columns)
        if script.has_fractions:
            columns |= {
                REAL: Column.empty(device, FLOAT, count),
                HAS_FRACTION: Column.empty(device, INT, count),
            }
        numbers, bad = [each.cells for each in columns.values()][1:], device.zeros(1, np.int64)
        device.launch(
            _read_numbers if script.has_fractions else _read_integers,
            count,
            values.cells,
            count,
            *numbers,
            bad,
        )
        if place := bad.item(0):
            raise self._unreadable(bytes(lines.item(count - place)), bytes(values.item(count - place)))
        return Batch(columns)

    def _unreadable(self, line: bytes, value: bytes) -> BadRecordError:
        separator = self._script.keys.of_mapper.separator
        separator = "a TAB" if separator == "\t" else repr(separator)
        message = (
            f"{label_of(self._script.mapper)} printed {line[:200].decode(errors='replace')!r}, but --combine "
            f"{self._script.combine} needs a key, {separator}, and a finite float or a 64-bit integer; "
            "for other lines use --reducer"
        )
        may_be_float = not self._script.has_fractions and re.fullmatch(
            rb"[-+\d \t]*[.eE][-+\d.eE \t]*", value
        )
        return StartAgain(message, {FRACTIONS: "true"}) if may_be_float else BadRecordError(message)


def _lines_of(texts: Column, must_end: bool) -> list[Column]:
    text = strings.pack((texts, strings.NO_SEPARATOR))[0]
    if len(text) > _MOST_TEXT_BYTES and len(texts) > 1:
        del text
        halves = texts.part(0, len(texts) // 2), texts.part(len(texts) // 2, len(texts))
        return [lines for half in halves for lines in _lines_of(half, must_end)]
    if must_end and len(text) and text.item(len(text) - 1) != keys.LF:
        reason = "it leaves a line of its output open, which the next line of input may add to"
        raise StartAgain(reason, {OPEN_LINE: reason})
    return [lines_in(text)] if len(text) else []


def _of_channel(batch: Batch, channel: int) -> Column:
    count, texts = len(batch), Column.empty(batch.device, BYTES, len(batch), batch[KEY].owners)
    batch.device.launch(
        _keep_channel, count, batch[KEY].cells, batch[VALUE].cells, count, channel, texts.cells
    )
    return texts


def _keep_channel(views: Int64s, channels: Int64s, count: int, channel: int, kept: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        kept[2 * row], kept[2 * row + 1] = views[2 * row], views[2 * row + 1] * (channels[row] == channel)


def _fill(cells: Int64s, count: int) -> None:
    for row in range(first_thread(), count, thread_count()):
        cells[row] = 1


def _past_blanks(text: Any, at: int, end: int) -> int:
    while 0 <= at < end and (text[at] == _SPACE or text[at] == _TAB):
        at += 1
    return at


def _read_integers(views: Int64s, count: int, wholes: Int64s, bad: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        text, end = bytes_at(views[2 * row]), views[2 * row + 1]
        wholes[row], at = parse_int(text, _past_blanks(text, 0, end), end)
        if _past_blanks(text, at, end) != end:
            atomic_unsigned_max(bad, 0, count - row)


def _read_numbers(
    views: Int64s, count: int, wholes: Int64s, reals: Float64s, marks: Int64s, bad: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        text, end = bytes_at(views[2 * row]), views[2 * row + 1]
        start, has_fraction = _past_blanks(text, 0, end), False
        for at in range(start, end):
            has_fraction |= (text[at] == _POINT) | (text[at] + 0 | 32 == _LOWER_E)
        whole, whole_end = parse_int(text, start, end)
        real, real_end = parse_float(text, start, end, _POINT)
        wholes[row], reals[row], marks[row] = whole, real, has_fraction
        if _past_blanks(text, real_end if has_fraction else whole_end, end) != end or abs(real) == math.inf:
            atomic_unsigned_max(bad, 0, count - row)
