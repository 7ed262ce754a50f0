"""What job code needs for text and lacks on a GPU. Text is an array of bytes; `b"..."` is one too."""

import math
from typing import Any, NamedTuple

from hadoop_gpu.formats.numbers import parse_float
from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import ByKind, fail, unsigned_less, wrapping_add, wrapping_multiply
from hadoop_gpu.kernels.references import job_code

_SPACE, _ZERO, _PLUS, _MINUS, _POINT, _UPPER_A, _LOWER_A = b" 0+-.Aa"


class Cased(NamedTuple):
    """Text whose letters from `first` on are yet to change case."""

    text: Any
    first: int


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


def _field_bounds(text: Any, number: int, delimiter: Any) -> tuple[int, int]:
    start, size, mark = 0, len(text), _one_byte(delimiter)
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


def parse_int(text: Any, at: int, end: int) -> tuple[int, int]:
    """Returns the integer that starts at `at` and the place after it, or -1 if there is none that fits."""
    sign = -1 if at < end and text[at] == _MINUS else 1
    start = at = at + (at < end and (sign < 0 or text[at] == _PLUS))
    value = 0
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        longer = wrapping_add(wrapping_multiply(value, 10), sign * (text[at] - _ZERO))
        if not -(2**63 // 10) <= value <= 2**63 // 10 or (longer != 0 and (longer < 0) != (sign < 0)):
            return 0, -1
        value, at = longer, at + 1
    return value, at if at > start else -1


def _plain_size(text: Any) -> int:
    return len(text)


def _cased_size(text: Any) -> int:
    return len(text.text)


def _plain_byte(text: Any, at: int) -> int:
    return int(text[at]) + 0


def _cased_byte(text: Any, at: int) -> int:
    byte = int(text.text[at]) + 0
    return byte ^ 32 if unsigned_less(byte - text.first, 26) else byte


def _byte_from_number(delimiter: Any) -> int:
    return int(delimiter) + 0


def _byte_from_text(delimiter: Any) -> int:
    if len(delimiter) != 1:
        fail(faults.LONG_DELIMITER)
    return int(delimiter[0]) + 0


_one_byte = ByKind(
    'a delimiter is one byte, such as b","', (("integer", _byte_from_number), ("bytes", _byte_from_text))
)
_WANTED = 'text is needed here: a slice of the record, a parameter, a buffer or b"..."'
size_of = ByKind(_WANTED, (("bytes", _plain_size), ("Cased", _cased_size)))
byte_of = ByKind(_WANTED, (("bytes", _plain_byte), ("Cased", _cased_byte)))
