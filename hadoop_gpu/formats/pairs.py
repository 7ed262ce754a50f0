"""Pairs as `key TAB value` lines: the output's format, and the shuffle's in hand-written commands."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, VALUE, Batch, Column
from hadoop_gpu.columns.block import Stored, download_column, upload_column
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, INT128, TERMS, Type
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import printing
from hadoop_gpu.kernels.language import (
    Int64s,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.operators.mapper import MapStep

_TAB, _LF, _CR, _COMMA, _POINT, _MINUS, _ZERO = b"\t\n\r,.-0"


def writing_kernels(value: Type | None) -> list[Kernel]:
    return [_find_separators, *(printing.kernels(value) if value else ())]


def reading_kernels(step: MapStep) -> list[Kernel]:
    numbers = {each.item for each in (step.key, step.value or INT) if each != BYTES}
    return [_split_lines, *(_parse_kernel(each == FLOAT) for each in numbers)]


def to_lines(batch: Batch, allows_tabs: bool, for_shuffle: bool) -> np.ndarray:
    """With no values, only the keys are written. An exact sum takes a line for each of its terms."""
    keys, values = batch[KEY], batch.columns.get(VALUE)
    for role, column, bans_tabs in (("key", keys, not allows_tabs or for_shuffle), ("value", values, False)):
        if column and column.type == BYTES:
            found = column.device.zeros(1, np.int64)
            column.device.launch(
                _find_separators, len(column), column.cells, len(column), _TAB if bans_tabs else _LF, found
            )
            if place := found.item(0):
                raise _separator_error(role, column.item(len(column) - place), for_shuffle)
    if values is None:
        return strings.pack((printing.printed(keys), _LF))[0].to_host()
    if values.type.item == TERMS:
        (terms, offsets), term_bytes = strings.pack((values, strings.NO_SEPARATOR)), 8 * values.type.width
        keys = keys.take(
            keys.device.from_host(np.repeat(np.arange(len(keys)), np.diff(offsets.to_host()) // term_bytes))
        )
        values = Column(values.type.with_item(FLOAT), terms.reshaped((len(keys),)))
    return strings.pack((printing.printed(keys), _TAB), (printing.printed(values), _LF))[0].to_host()


def join_lines(keys: list[bytes], values: list[bytes | None]) -> bytes:
    """Takes what a reducer in Python has yielded."""
    lines = (
        b"\n".join(
            [key if value is None else key + b"\t" + value for key, value in zip(keys, values, strict=True)]
        )
        + b"\n"
    )
    if lines.count(b"\n") != len(keys) or b"\r" in lines or b"\t" in b"".join(keys):
        for key, value in zip(keys, values, strict=True):
            if re.search(b"[\n\r]" if value is None else b"[\t\n\r]", key):
                raise _separator_error("key", key, for_shuffle=False)
            if re.search(b"[\n\r]", value or b""):
                raise _separator_error("value", value, for_shuffle=False)
    return lines


def from_lines(lines: Column, step: MapStep, value: Type | None, needs_plain_keys: bool) -> Batch:
    """`value` is the type to read, which for a sum of integers is longer than the one that the job emits."""
    device, count = lines.device, len(lines)
    keys, values = (Column.empty(device, BYTES, count, lines.owners) for _ in range(2))
    device.launch(_split_lines, count, lines.cells, count, keys.cells, values.cells)
    width = 0 if value is None else 1 if value.length is None else _text_of(values, 0).count(b",") + 1
    try:
        columns = {KEY: keys if step.key == BYTES else _parsed(keys, INT, 1, "", needs_plain_keys)}
        column = (
            values
            if value == BYTES
            else _parsed(values, (value or INT).with_width(width), width, step.refuses, False)
        )
    except _Unreadable as error:
        key = "a key" if step.key == BYTES else "an integer" + " in plain decimal" * needs_plain_keys
        number = (
            "int"
            if value and value.item != FLOAT
            else "finite float"
            if step.refuses == "infinite"
            else "float"
        )
        wanted = "nothing" if value is None else "a value" if value == BYTES else f"{width} {number}"
        line = _text_of(lines, error.args[0])[:200].decode(errors="replace")
        raise Error(f"the reducer needs {key}, a TAB and {wanted}, but got {line!r}") from None
    return Batch(columns | ({VALUE: column} if value else {}))


class _Unreadable(Exception):
    """Holds the number of a row."""


def _text_of(column: Column, row: int) -> bytes:
    return bytes(column.item(row))


def _parsed(texts: Column, type: Type, width: int, refuses: str, is_plain: bool) -> Column:
    device, count = texts.device, len(texts)
    column, bad = Column.empty(device, type, count), device.zeros(1, np.int64)
    form = width, type.item == INT128, is_plain
    device.launch(_parse_kernel(type.item == FLOAT), count, texts.cells, count, *form, column.cells, bad)
    if not bad.item(0):
        return column
    # The device reads only finite numbers of 64 bits.
    rows = [
        _parse_on_host(text, type, width, refuses, is_plain) for text in download_column(texts).to_numpy()
    ]
    if None in rows:
        raise _Unreadable(rows.index(None))
    return upload_column(device, [Stored.of_numbers(type, rows)])


def _parse_on_host(
    text: bytes, type: Type, width: int, refuses: str, is_plain: bool
) -> Sequence[float] | None:
    try:
        numbers = [(float if type.item == FLOAT else int)(cell) for cell in text.split(b",")] if text else []
    except ValueError:
        return None
    if type.item == FLOAT:
        fits = all(
            math.isfinite(each) or not refuses or (refuses == "nan" and each == each) for each in numbers
        )
    else:
        limit = 2 ** (120 if type.item == INT128 else 63)
        fits = all(-limit <= each < limit for each in numbers) and (
            not is_plain or text == b"%d" % sum(numbers)
        )
    return numbers if fits and len(numbers) == width and b"_" not in text else None


def _separator_error(role: str, text: Any, for_shuffle: bool) -> Error:
    remedy = (
        "use the block shuffle, as --on streaming and --on pipes do"
        if for_shuffle
        else "replace it in the job"
    )
    return Error(
        f"the {role} {text[:200]!r} holds a TAB or a line break, at which a line would be cut; {remedy}"
    )


def _find_separators(views: Int64s, count: int, third: int, found: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        text, is_bad = bytes_at(views[2 * row]), False
        for at in range(views[2 * row + 1]):
            is_bad |= (text[at] == _LF) | (text[at] == _CR) | (text[at] == third)
        if is_bad:
            atomic_unsigned_max(found, 0, count - row)


def _split_lines(lines: Int64s, count: int, keys: Int64s, values: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        address, length, tab = lines[2 * row], lines[2 * row + 1], 0
        while tab < length and bytes_at(address)[tab] != _TAB:
            tab += 1
        keys[2 * row], keys[2 * row + 1] = address, tab
        values[2 * row], values[2 * row + 1] = address + tab + 1, max(length - tab - 1, 0)


def _parse_float_bits(text: Any, at: int, end: int) -> tuple[int, int]:
    value, at = parse_float(text, at, end, _POINT)
    return float_to_bits(value), -1 if abs(value) == math.inf else at


@functools.cache
def _parse_kernel(is_float: bool) -> Kernel:
    parse = _parse_float_bits if is_float else parse_int

    def parse_numbers(
        views: Int64s, count: int, width: int, is_long: int, is_plain: int, cells: Int64s, bad: Int64s
    ) -> None:
        for row in range(first_thread(), count, thread_count()):
            text, at, end = bytes_at(views[2 * row]), 0, views[2 * row + 1]
            for column in range(width):
                if column:
                    at = at + 1 if 0 <= at < end and text[at] == _COMMA else -1
                if at >= 0:
                    cell = row * width + column << is_long
                    cells[cell], at = parse(text, at, end)
                    cells[cell + is_long] = cells[cell] >> 63 * is_long
            if at != end or (is_plain and end > 1 and text[1 if text[0] == _MINUS else 0] <= _ZERO):
                bad[0] = 1

    return parse_numbers
