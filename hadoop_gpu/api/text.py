"""What job code needs for text and lacks on a GPU. Text is an array of bytes; `b"..."` is one too."""

import math
from typing import Any

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import (
    ByKind,
    bit_count,
    bytes_equal_to,
    fail,
    integer,
    long_at,
    longs_at,
    shift_left,
    trailing_zeros,
    wrapping_add,
)
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.kernels.references import job_code
from hadoop_gpu.kernels.text import Cased, address_if_plain, byte_of, equal_bytes, reads_widely, size_of

_SPACE, _POINT, _UPPER_A, _LOWER_A = b" .Aa"


def is_space(byte: int) -> bool:
    """ASCII white space: space, TAB, LF, VT, FF and CR."""
    return bool(byte == _SPACE or 9 <= byte <= 13)


def lower(text: Any) -> Any:
    """The text with A to Z in lower case, to emit or to pass to `find` or `equal`."""
    return Cased(text, _UPPER_A)


def upper(text: Any) -> Any:
    """The text with a to z in upper case, to emit or to pass to `find` or `equal`."""
    return Cased(text, _LOWER_A)


@job_code
def field(text: Any, number: int, delimiter: Any = _SPACE) -> Any:
    """The field with that number, from 0. A space stands for any run of white space. Raises if there is none."""
    start, end = _field_bounds(text, number, delimiter)
    return text[start:end]


def _field_bounds(text: Any, wanted: int, delimiter: Any) -> tuple[int, int]:
    start, size, mark, number = 0, len(text), _one_byte(delimiter), integer(wanted)
    if mark != _SPACE and 0 <= mark < 256 and size and address_if_plain(text):
        return _delimited_bounds(address_if_plain(text), size, number, mark)
    while start <= size:
        end = start
        while end < size and not (is_space(text[end]) if mark == _SPACE else text[end] == mark):
            end += 1
        if end > start or mark != _SPACE:
            if number == 0:
                return start, end
            number -= 1
        start = end + 1
    fail(faults.FEW_FIELDS)
    return 0, 0


def _delimited_bounds(address: int, size: int, number: int, mark: int) -> tuple[int, int]:
    """Reads 64 bytes at a time where it may, and otherwise aligned words that each hold some of the text."""
    is_wide = reads_widely(address + size - 1)
    # A wide read marks a byte with one bit, and a word marks it with one of eight.
    step, spread = (64, 0) if is_wide else (8, 3)
    start, at = 0, 0 if is_wide else -(address & 7)
    marks = _marks_at(address + at, mark, is_wide) & shift_left(-1, -8 * at)
    while True:
        if at + step <= size and bit_count(marks) < number:
            number, marks = number - bit_count(marks), 0
        while marks and at + (trailing_zeros(marks) >> spread) < size:
            end = at + (trailing_zeros(marks) >> spread)
            if number == 0:
                return start, end
            start, number, marks = end + 1, number - 1, marks & wrapping_add(marks, -1)
        at += step
        if at >= size:
            break
        marks = _marks_at(address + at, mark, is_wide)
    if number != 0:
        fail(faults.FEW_FIELDS)
    return start, size


def _marks_at(address: int, mark: int, is_wide: bool) -> int:
    return bytes_equal_to(longs_at(address), 0, mark) if is_wide else equal_bytes(long_at(address), mark)


def find(text: Any, part: Any, start: int = 0) -> int:
    """Where `part` first occurs from `start` on, or -1."""
    size = size_of(part)
    for at in range(max(start, 0), size_of(text) - size + 1):
        same = 0
        while same < size and byte_of(text, at + same) == byte_of(part, same):
            same += 1
        if same == size:
            return at
    return -1


def equal(a: Any, b: Any) -> bool:
    return size_of(a) == size_of(b) and find(a, b) == 0


def to_float(text: Any) -> float:
    """The nearest float to the text, which must be one finite number."""
    value, end = parse_float(text, 0, len(text), _POINT)
    if end != len(text) or abs(value) == math.inf:
        fail(faults.NOT_A_NUMBER)
    return float(value)


def to_int(text: Any) -> int:
    value, end = parse_int(text, 0, len(text))
    if end != len(text):
        fail(faults.NOT_AN_INTEGER)
    return value


def _byte_from_number(delimiter: Any) -> int:
    return int(delimiter) + 0


def _byte_from_text(delimiter: Any) -> int:
    if len(delimiter) != 1:
        fail(faults.LONG_DELIMITER)
    return int(delimiter[0]) + 0


_one_byte = ByKind(
    'a delimiter is one byte, such as b","', (("integer", _byte_from_number), ("bytes", _byte_from_text))
)
