"""Why compiled code gave up on a record.

A kernel reports a status: the number of a reason below, plus `PLACE` times the number of an entry in its own table of
places. The table is stored with the kernel, and names lines relative to their functions, which may move.
"""

import re
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

PLACE = 256
# Numba's own exceptions take the lowest numbers.
_FIRST_REASON = 128
REASONS: dict[int, tuple[type[Exception], str]] = {}
# The reasons for which Python is sure to raise that class, so that compiled code may catch them. Each comes with the
# name of a library's subclass, if that is what Python raises.
EXACT: dict[int, str] = {}


class Place(NamedTuple):
    # The function's place among the kernel's, and the line counted from its first.
    function: int
    line: int
    # What a `raise` statement raises there, if that is the fault.
    raised: str


def _reason(kind: type[Exception], text: str) -> int:
    REASONS[number := _FIRST_REASON + len(REASONS)] = kind, text
    assert len(REASONS) <= 64  # Compiled code tests them with a mask.
    return number


def _exact(kind: type[Exception], text: str, subclass: str = "") -> int:
    EXACT[number := _reason(kind, text)] = subclass
    return number


# The table of places has the exception.
RAISED = _reason(Exception, "")
INDEX = _exact(IndexError, "index out of range")
ZERO_DIVISION = _exact(ZeroDivisionError, "division by zero")
LONG_INTEGER = _reason(
    OverflowError,
    "the integer does not fit in the 64 bits of compiled code (mask a hash, as in `(h * 31 + c) & MASK`)",
)
NEGATIVE_SHIFT = _exact(ValueError, "negative shift count")
NEGATIVE_POWER = _reason(ValueError, "a NumPy integer cannot have a negative power")
DOMAIN = _exact(ValueError, "math domain error")
FLOAT_OVERFLOW = _reason(OverflowError, "the result is too large for a float")
NO_INTEGER = _reason(ValueError, "an infinite or NaN value cannot be converted to an integer")
COMPLEX_POWER = _reason(ValueError, "a negative number to a fractional power is complex")
ROUNDING = _reason(OverflowError, "compiled code cannot round this number to so many digits")
WRONG_TYPE = _reason(TypeError, "a value has a type that cannot be used here")
NONE = _exact(TypeError, "a value is None")
UNBOUND = _exact(UnboundLocalError, "a variable is read before it is given a value")
LENGTHS = _reason(ValueError, "the number of values differs from the number of places for them")
ZERO_STEP = _exact(ValueError, "a step cannot be zero")
EMPTY = _exact(ValueError, "the sequence is empty")
ITEM_RANGE = _reason(OverflowError, "the integer is out of range for the buffer's or NumPy's type")
NAN_IDENTITY = _reason(ValueError, "compiled code cannot compare NaN inside a sequence")
BUFFER_IN_USE = _reason(
    MemoryError,
    "the buffer from an earlier turn of the loop is still in use (make both buffers before the loop)",
)
OVERLAP = _reason(
    ValueError, "compiled code cannot copy between overlapping slices that have different steps"
)
FEW_FIELDS = _exact(IndexError, "the record has too few fields")
LONG_DELIMITER = _reason(ValueError, "a delimiter is one byte")
NOT_A_NUMBER = _exact(ValueError, "not a number")
NOT_AN_INTEGER = _exact(ValueError, "not a 64-bit integer")
INFINITE_TERM = _reason(ValueError, "an emitted value is infinite or NaN, so it cannot be summed")
NAN_VALUE = _reason(ValueError, "an emitted value is NaN, which has no place in a minimum or maximum")
OTHER_LENGTH = _reason(ValueError, "the result has another length than the job's values")
NO_SUCH_DATE = _exact(ValueError, "there is no such date or time")
DATE_RANGE = _reason(OverflowError, "date value out of range")
EMPTY_SEPARATOR = _exact(ValueError, "empty separator")
RARE_TEXT = _reason(ValueError, "the text has a character or a form that compiled code leaves to Python")
LONG_TEXT = _reason(MemoryError, "the record makes more new text and lists than compiled code has room for")
LONG_DECIMAL = _reason(
    OverflowError, "compiled code cannot give this Decimal's digits (floats divide faster)"
)
MISSING_KEY = _exact(KeyError, "the key is not there; test it with `in`, or use `get`")
NONE_ATTRIBUTE = _exact(AttributeError, "a value is None")
UNPACKING = _exact(ValueError, "the number of values differs from the number of places for them")
NOT_FOUND = _exact(ValueError, "what `index` or `remove` looks for is not there")
UNDECODABLE = _exact(UnicodeDecodeError, "the bytes are not valid in that encoding")
UNENCODABLE = _exact(UnicodeEncodeError, "the text has a character that the encoding lacks")
IN_TRY = _reason(Exception, "compiled code leaves this exception inside `try` to Python")
EXCEPTION_TEXT = _reason(Exception, "compiled code does not have an exception's text")
USED_ITERATOR = _reason(
    Exception,
    "compiled code cannot go on with a generator that a loop has used, or an earlier turn's iterator",
)
BACKTRACKING = _reason(MemoryError, "the regular expression backtracks more than compiled code allows")
NO_SUCH_GROUP = _exact(IndexError, "no such group")
NOT_JSON = _exact(ValueError, "the text is not valid JSON", "JSONDecodeError")
NOT_A_TIME = _exact(ValueError, "the text does not match the format of strptime")
OMITTED_ARGUMENT = _reason(
    TypeError, "compiled code needs a value after * for every parameter, even one that has a default"
)
# Python may finish a record on which compiled code stopped for one of these reasons.
FOR_INTERPRETER = (
    LONG_INTEGER, FLOAT_OVERFLOW, COMPLEX_POWER, ROUNDING, WRONG_TYPE, NAN_IDENTITY, BUFFER_IN_USE, OVERLAP,
    BACKTRACKING, OMITTED_ARGUMENT,
    RARE_TEXT, LONG_TEXT, LONG_DECIMAL, IN_TRY, EXCEPTION_TEXT, USED_ITERATOR,
)  # fmt: skip


def cause_name(status: int, description: str) -> str:
    """Names a reason and its line briefly and plainly enough for one of Hadoop's counters."""
    line = description.partition(" raised ")[0].rpartition("/")[2]
    return f"{status % PLACE} " + re.sub(r"[^\w.:-]", "_", line, flags=re.ASCII)[-60:]


def describe_cause(name: str) -> str:
    number, line = name.split()
    return f"{line}, where {REASONS[int(number)][1]}"


def describe(status: int, places: Sequence[Sequence[Any]], functions: Sequence[CodeType]) -> str:
    entry, number = divmod(status, PLACE)
    what = f"{REASONS[number][0].__name__}: {REASONS[number][1]}" if number in REASONS else "an exception"
    if not 0 < entry <= len(places):
        return f"the job raised {what}"
    place = Place(*places[entry - 1])
    code = functions[place.function]
    return f"{code.co_filename}:{code.co_firstlineno + place.line} raised {place.raised or what}"
