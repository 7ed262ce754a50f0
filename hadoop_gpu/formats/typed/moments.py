"""Device code that reads dates and times as people write them. Inference runs it too, in the interpreter."""

from typing import Any

from hadoop_gpu.kernels.dates import DAY, FIRST_DAY, HOUR, LAST_DAY, MINUTE, SECOND, days_of, is_day, is_time

ORDERS = ("", "dmy", "mdy", "ymd")
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = 1, 2, 3
# What was read. `IS_CUT` is added if digits past the microseconds were dropped.
NOTHING, DATE, NAIVE, AWARE, IS_CUT = range(5)
_ZERO, _SPACE, _COMMA, _MINUS, _POINT, _SLASH, _PLUS, _COLON, _T, _A, _Z = b"0 ,-./+:Taz"


def word_code(word: str) -> int:
    """Packs a word of up to 12 letters as `read_word` does."""
    return sum(ord(letter) - _A + 1 << 5 * place for place, letter in enumerate(word))


_MONTHS = tuple(
    map(
        word_code,
        [
            "january",
            "february",
            "march",
            "april",
            "may",
            "june",
            "july",
            "august",
            "september",
            "october",
            "november",
            "december",
        ],
    )
)
_WEEKDAYS = tuple(
    map(word_code, ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"])
)
_AM, _PM, _ZULU, _UTC, _GMT = map(word_code, ("am", "pm", "z", "utc", "gmt"))
# As in POSIX, a year of two digits lies from 1969 to 2068.
_FIRST_SHORT_YEAR = 69


def read_word(text: Any, at: int, end: int) -> tuple[int, int]:
    """Returns the letters from `at` on, whatever their case, and the place after them."""
    code, start = 0, at
    while at < end and at - start < 12 and _A <= (text[at] + 0 | 32) <= _Z:
        code, at = code | (text[at] + 0 & 31) << 5 * (at - start), at + 1
    return code, at


def _number(text: Any, at: int, end: int, most_digits: int) -> tuple[int, int]:
    value, start = 0, at
    while at < end and at - start < most_digits and 0 <= text[at] - _ZERO <= 9:
        value, at = value * 10 + text[at] - _ZERO, at + 1
    return value, at


def _place_among(names: Any, code: int, letters: int) -> int:
    """Counts from 1. A name may be cut short after three letters."""
    for place in range(len(names) if letters >= 3 else 0):
        if names[place] & (1 << 5 * letters) - 1 == code:
            return place + 1
    return 0


def _part(text: Any, at: int, end: int) -> tuple[int, int, int]:
    """Reads a number or a month's name. Returns its value, how many digits it has, and the place after it."""
    value, after = _number(text, at, end, 4)
    if after > at:
        return value, after - at, after
    code, after = read_word(text, at, end)
    return _place_among(_MONTHS, code, after - at), 0, after


def _is(text: Any, at: int, end: int, byte: int) -> bool:
    return at < end and text[at] == byte


def _after_separator(text: Any, at: int, end: int) -> int:
    at += at < end and _COMMA <= text[at] <= _SLASH
    return at + _is(text, at, end, _SPACE)


def _read_date(text: Any, at: int, end: int, order: int) -> tuple[int, int]:
    """Returns its day and the place after it, or -1 there."""
    code, after = read_word(text, at, end)
    if _place_among(_WEEKDAYS, code, after - at):
        at = _after_separator(text, after, end)
    a, a_digits, first_end = _part(text, at, end)
    b, b_digits, second_end = _part(text, _after_separator(text, first_end, end), end)
    c, c_digits, at = _part(text, _after_separator(text, second_end, end), end)
    if c_digits == 0 or b_digits > 2 or a_digits + b_digits == 0:
        return 0, -1
    if a_digits and b_digits:
        mark = text[first_end]
        if text[second_end] != mark or not _MINUS <= mark <= _SLASH:
            return 0, -1
        if mark == _POINT and a_digits + b_digits + c_digits < 6:  # It is a version's number.
            return 0, -1
    order = (
        _YEAR_FIRST
        if a_digits == 4
        else _MONTH_FIRST
        if a_digits == 0
        else _DAY_FIRST
        if b_digits == 0
        else order
    )
    year, digits, other_digits = (a, a_digits, c_digits) if order == _YEAR_FIRST else (c, c_digits, a_digits)
    month, day = (a, b) if order == _MONTH_FIRST else (b, c if order == _YEAR_FIRST else a)
    if digits == 2:
        year += 1900 if year >= _FIRST_SHORT_YEAR else 2000
    if order == 0 or digits & 1 or other_digits > 2 or not is_day(year, month, day):
        return 0, -1
    return days_of(year, month, day), at


def _read_zone(text: Any, at: int, end: int) -> tuple[int, int]:
    """Returns how far it is ahead of UTC, and the place after it."""
    code, after = read_word(text, at, end)
    at = after if code == _ZULU or code == _UTC or code == _GMT else at  # noqa: SIM109
    if not (_is(text, at, end, _PLUS) or _is(text, at, end, _MINUS)):
        return 0, at
    hours, after = _number(text, at + 1, end, 2)
    first = after + _is(text, after, end, _COLON)
    minutes, last = _number(text, first, end, 2)
    if after != at + 3 or (last > after and last != first + 2) or not is_time(hours, minutes, 0):
        return 0, at
    return (hours * HOUR + minutes * MINUTE) * (-1 if text[at] == _MINUS else 1), last


def read_moment(text: Any, at: int, end: int, order: int) -> tuple[int, int]:
    """Returns what all the text is, and its microseconds from 1970. `order` is a place in `ORDERS`."""
    days, at = _read_date(text, at, end, order)
    if at < 0 or at == end:
        return DATE if at == end else NOTHING, days * DAY
    at += _is(text, at, end, _COMMA)
    if not (_is(text, at, end, _SPACE) or _is(text, at, end, _T) or _is(text, at, end, _COLON)):
        return NOTHING, 0
    hour, after = _number(text, at + 1, end, 2)
    minute, last = _number(text, after + 1, end, 2)
    is_sound, second, micros, is_cut = (
        after > at + 1 and _is(text, after, end, _COLON) and last == after + 3,
        0,
        0,
        False,
    )
    if _is(text, last, end, _COLON):
        second, after = _number(text, last + 1, end, 2)
        is_sound, last = is_sound and after == last + 3, after
        if _is(text, last, end, _POINT) or _is(text, last, end, _COMMA):
            micros, after = _number(text, last + 1, end, 6)
            for _ in range(last + 7 - after):
                micros *= 10
            rest, last = _number(text, after, end, 6)
            is_cut = rest != 0
    code, after = read_word(text, last + _is(text, last, end, _SPACE), end)
    if code == _AM or code == _PM:  # noqa: SIM109
        is_sound, hour, last = is_sound and 1 <= hour <= 12, hour % 12 + 12 * (code == _PM), after
    kind = NAIVE if last == end else AWARE
    ahead, last = _read_zone(text, last + _is(text, last, end, _SPACE), end)
    micros += days * DAY + hour * HOUR + minute * MINUTE + second * SECOND - ahead
    if not (
        is_sound and last == end and is_time(hour, minute, second) and FIRST_DAY <= micros // DAY <= LAST_DAY
    ):
        return NOTHING, 0
    return kind + IS_CUT * is_cut, micros
