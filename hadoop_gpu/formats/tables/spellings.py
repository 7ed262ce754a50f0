"""Reads dressed numbers, which have thousands marks, a currency or a percent sign, if their column agrees."""

import functools
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hadoop_gpu.formats.tables.cells import encoded
from hadoop_gpu.kernels.language import unsigned_less

_Key = TypeVar("_Key")
CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|Rs\.?)"
)
_GAPS, _SIGN = " \xa0\u202f", "[-+\N{MINUS SIGN}]"
_GROUP_MARKS = f"{_GAPS}'\N{RIGHT SINGLE QUOTATION MARK}"
_POINTED = ("$", "£", "¥", "₹")  # Amounts in these currencies are written with a decimal point.
_DRESSED = re.compile(
    rf"(\()?(?:{_SIGN}?({CURRENCY})[{_GAPS}]?|({CURRENCY})[{_GAPS}]?{_SIGN}|{_SIGN}?)"
    rf"([.,]?[0-9](?:[0-9.,{_GROUP_MARKS}]*[0-9])?(?:[eE][-+]?[0-9]+)?|[0-9]+[.,])(?:[{_GAPS}]?({CURRENCY}|%))?(?(1)\))"
)
# An IP address may look like a number whose thousands are marked with points.
_ADDRESS = re.compile(r"\.".join([r"(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})"] * 4))
_PLAIN = re.compile(r"(?:[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?\n)*+")
_ZERO, _PLUS, _MINUS, _SPACE, _OPEN, _CLOSE, _DAMAGE = b"0+- ()?"
_MINUS_SIGN, _NO_BREAK, _NARROW = (
    int.from_bytes(sign.encode(), "little") for sign in "\N{MINUS SIGN}\xa0\u202f"
)
_PERCENT, _WINDOWS_NO_BREAK = ord("%"), 0xA0


class Spelling(NamedTuple):
    point: str = "."
    # The mark between thousands, and the currency or the percent sign.
    group: str = ""
    affix: str = ""
    # Whether the numbers must be rewritten before they can be parsed.
    is_dressed: bool = False
    # For dates in digits: "dmy", "mdy" or "ymd".
    order: str = ""

    def words(self, encoding: str = "") -> np.ndarray:
        """Returns what `undress` takes."""
        marks = [
            int.from_bytes(encoded(each, encoding), "little") for each in (self.point, self.group, self.affix)
        ]
        return np.array(marks, np.int64)


def is_dressed_number(cell: str) -> bool:
    return bool(_DRESSED.fullmatch(cell))


def readings_of(cells: Collection[str]) -> list[Spelling]:
    """Returns the spellings that fit all the cells: none, one, or one for each decimal mark."""
    joined = "".join(f"{cell}\n" for cell in cells)
    if _PLAIN.fullmatch(joined) and joined.count("\n") == len(cells):  # One search settles most columns.
        if "." not in joined:
            return [Spelling(), Spelling(",")]
        if not all(_body(",", ".").fullmatch(cell.lstrip("+-")) for cell in cells):
            return [Spelling()]
    if all(map(_ADDRESS.fullmatch, cells)):
        return []
    found = [match for cell in cells if (match := _DRESSED.fullmatch(cell))]
    affixes = {match[2] or match[3] or match[5] or "" for match in found}
    if len(found) < len(cells) or len(affixes - {""}) > 1 or any((m[2] or m[3]) and m[5] for m in found):
        return []
    if affixes != {""} and any(not (m[2] or m[3] or m[5]) and m[4].strip("0.,") for m in found):
        return []
    is_dressed = affixes != {""} or any(match[1] or "\N{MINUS SIGN}" in match[0] for match in found)
    readings = []
    for point, other in (".,", ",."):
        marks = {sign for match in found for sign in match[4] if sign in other + _GROUP_MARKS}
        group = min(marks, default="")
        if len(marks) < 2 and all(_body(point, group).fullmatch(match[4]) for match in found):
            # Where a currency is shown, larger amounts than those seen will have their thousands marked.
            is_shown = any(point in match[4] for match in found) or max(affixes).endswith(_POINTED)
            usual = other * (affixes != {""} and is_shown)
            readings.append(Spelling(point, group or usual, max(affixes), is_dressed or bool(group)))
    return readings


@functools.cache
def _body(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|" * bool(group)
    grouped += r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" * (group == ",")  # As in India.
    return re.compile(rf"(?:{grouped}[0-9]*)(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?")


def settle(
    columns: Mapping[_Key, Collection[str]], delimiter: str, decimal: str
) -> dict[_Key, Spelling | str]:
    """Gives each column of numbers its spelling, or else the reason why it is in doubt. `decimal` is the setting."""
    readings = {key: found for key, cells in columns.items() if cells and (found := readings_of(cells))}
    shown = {found[0].point for found in readings.values() if len(found) == 1}
    agreed = decimal or ("." if shown == {"."} else "," if shown == {","} and delimiter != "," else "")
    settled: dict[_Key, Spelling | str] = {}
    for key, found in readings.items():
        if (
            delimiter == ","
            and shown == {".", ","}
            and not decimal
            and [each.point for each in found] == [","]
        ):
            continue  # Beside decimal points, `1,2` is a list.
        marked = next((cell for cell in columns[key] if re.search("[0-9][.,][0-9]", cell)), "")
        is_pointed = found[0].affix.endswith(_POINTED) or (
            "," not in marked and delimiter != ";" and "," not in shown
        )
        point = agreed or ("." if is_pointed or not marked else "")
        if fitting := [each for each in found if each.point == point or (len(found) == 1 and not decimal)]:
            # Once a comma is known to mark decimals, a point in a later row can only mark thousands.
            is_open = decimal == "," and delimiter in (";", "\t", "|") and not fitting[0].group
            settled[key] = fitting[0]._replace(group=".", is_dressed=True) if is_open else fitting[0]
        elif not point:
            settled[key] = doubt_about(marked)
    return settled


def has_two_readings(cell: str) -> bool:
    """Of a number with a point or a comma."""
    return len(readings_of([cell])) > 1


def doubt_about(cell: str) -> str:
    return (
        f"in {cell!r} the {'comma' if ',' in cell else 'point'} may mark decimals or thousands. Say which sign "
        "marks decimals, with -D hadoop_gpu.decimal=. or -D hadoop_gpu.decimal=,"
    )


def _after(text: Any, at: int, end: int, sign: int) -> int:
    """Returns the place after the sign, whose bytes fill a word from its low end, or `at` if it is not there."""
    place = at
    while sign and place < end and text[place] == sign & 255:
        place, sign = place + 1, sign >> 8
    return at if sign else place


def _after_gap(text: Any, at: int, end: int) -> int:
    is_single = at < end and (text[at] == _SPACE or text[at] == _WINDOWS_NO_BREAK)
    return at + 1 if is_single else max(_after(text, at, end, _NO_BREAK), _after(text, at, end, _NARROW))


def _after_sign(text: Any, at: int, end: int) -> tuple[int, bool]:
    minus = max(_after(text, at, end, _MINUS), _after(text, at, end, _MINUS_SIGN))
    return max(minus, _after(text, at, end, _PLUS)), minus > at


def _after_digits(text: Any, at: int, end: int) -> int:
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        at += 1
    return at


def undress(text: Any, start: int, end: int, marks: Any) -> int:
    """Rewrites a number in place as a plain one, and returns its end. Other text is left to fail the parser."""
    point, group, affix = marks[0], marks[1], marks[2]
    is_bracketed = end - start > 2 and text[start] == _OPEN and text[end - 1] == _CLOSE
    stop = end - is_bracketed
    signed, is_negative = _after_sign(text, start + is_bracketed, stop)
    first = _after(text, signed, stop, affix)
    has_affix = first > signed
    if has_affix:
        first = _after_gap(text, first, stop)
        if signed == start + is_bracketed:
            first, is_negative = _after_sign(text, first, stop)
    last = _after_digits(text, first, stop)
    size, is_sound = last - first, True
    while True:
        digits = _after(text, last, stop, group)
        if digits == last or _after_digits(text, digits, stop) == digits:
            break
        is_sound &= 0 < size <= 3 and text[first] != _ZERO
        last = _after_digits(text, digits, stop)
        size = last - digits
        is_sound &= size == 3 or (size == 2 and group == ord(",") and _after(text, last, stop, group) > last)
    last = _after_digits(text, _after(text, last, stop, point), stop)
    gap = _after_gap(text, last, stop)
    if not has_affix and gap < _after(text, gap, stop, affix) == stop:
        has_affix, stop = True, last
    if not is_sound or last != stop or first == last or (is_bracketed and is_negative):
        return end
    kept, is_zero = start + (is_negative or is_bracketed), True
    for at in range(first, last):
        if text[at] == point or unsigned_less(text[at] - _ZERO, 10):
            is_zero &= text[at] <= _ZERO
            text[kept] = text[at]
            kept += 1
    if is_negative or is_bracketed:
        text[start] = _MINUS
    if affix == _PERCENT and not has_affix and not is_zero:  # It could be a fraction as well as a percentage.
        text[start] = _DAMAGE
    return kept
