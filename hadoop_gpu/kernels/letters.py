"""Device code for what depends on Unicode's tables, which are taken from the Python that compiles it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import bytes_at, fail, large
from hadoop_gpu.kernels.unicode import code_at, put_character

CASES = ("lower", "upper", "casefold", "swapcase", "title", "capitalize")
TESTS = (
    "isalpha", "isalnum", "isdigit", "isdecimal", "isnumeric", "isspace", "isprintable",
    "islower", "isupper", "istitle",
)  # fmt: skip
# The interpreter takes the few characters from here on.
_FIRST_RARE = 0x32400
_QUOTE, _DOUBLE_QUOTE, _BACKSLASH, _A, _X = b"'\"\\ax"
_HEXADECIMAL = np.frombuffer(b"0123456789abcdef", np.uint8)
# For the codes of TAB, LF, VT, FF and CR: the letter that follows a backslash.
_ESCAPES = np.frombuffer(b"tnxxr", np.uint8)


def _place_among(table: Any, code: int) -> int:
    """How many of the sorted entries are at most the code."""
    low, high = 0, len(table)
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if table[middle] <= code else (low, middle)
    return low


@functools.cache
def class_of(name: str, is_str: int) -> Callable[[int], bool]:
    """Returns what tests one character's code as the method of that name does."""
    if is_str:
        every = np.arange(_FIRST_RARE, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
        has = np.fromiter(map(getattr(str, name), every), bool)
    else:
        has = np.array([getattr(bytes([code]), name)() for code in range(129)])
    low, high = np.packbits(has[:128], bitorder="little").view("<i8").tolist()
    # The codes at which the answer changes.
    changes = np.flatnonzero(np.diff(has, prepend=False)).astype(np.int32)

    def is_member(code: int) -> bool:
        if code < 128:
            return bool((low if code < 64 else high) >> (code & 63) & 1)
        if code >= _FIRST_RARE:
            fail(faults.RARE_TEXT)
        return is_str != 0 and _place_among(changes, code) & 1 == 1

    return is_member


@functools.cache
def tester(name: str, is_str: int) -> Callable[[int, int], bool]:
    is_member, if_empty = class_of(name, is_str), name == "isprintable"

    def are_all(address: int, size: int) -> bool:
        at = 0
        while at < size:
            code, at = code_at(address, at) if is_str else (bytes_at(address)[at] + 0, at + 1)
            if not is_member(code):
                return False
        return size > 0 or if_empty

    if name not in ("islower", "isupper", "istitle"):
        return are_all
    is_lower, is_capital, is_title = (
        class_of("islower", is_str),
        class_of("istitle", is_str),
        name == "istitle",
    )

    def has_case(address: int, size: int) -> bool:
        at, has_any, is_in_word = 0, False, False
        while at < size:
            code, at = code_at(address, at) if is_str else (bytes_at(address)[at] + 0, at + 1)
            is_small = is_lower(code)
            is_cased = is_small or is_capital(code)
            if is_cased and (is_small != is_in_word if is_title else not is_member(code)):
                return False
            has_any, is_in_word = has_any or is_cased, is_cased
        return has_any

    return has_case


def _case_table(method: str) -> np.ndarray:
    """For the characters of two bytes, it has the new code, or -1 if that has another size."""
    changed = [getattr(chr(code), method)() for code in range(0x800)]
    table = np.array(
        [ord(new) if len(new) == 1 and 0x80 <= ord(new) < 0x800 else -1 for new in changed], np.int16
    )
    if method in ("lower", "swapcase"):  # A final sigma depends on its neighbours.
        table[ord("\N{GREEK CAPITAL LETTER SIGMA}")] = -1
    return table


@functools.cache
def case_changer(method: str) -> Callable[..., int]:
    """Letters of one or two bytes are mapped, and most other characters have no case."""
    by_word, has_capital = method == "title", method in ("title", "capitalize")
    usual = _case_table("lower" if has_capital else method)
    capitals = _case_table("title") if has_capital else usual[:1]
    is_cased = np.array([f"{chr(code)}a".title()[-1] == "a" for code in range(0x800 if by_word else 1)])
    raises, lowers = method in ("upper", "swapcase"), method != "upper"

    def change_case(address: int, size: int, is_str: int, target: int, room: int) -> int:
        """Returns the size, or -1 if nothing changes."""
        text, at, has_changed, is_first = bytes_at(address), 0, False, has_capital
        while at < size:
            first = second = text[at] + 0
            step, is_letter = 1, _A <= first | 32 < _A + 26
            if is_letter:
                is_small = first & 32 != 0
                first ^= 32 * (is_small if is_first else raises if is_small else lowers)
            elif is_str and 0xC0 <= first < 0xE0:
                old = (first & 31) << 6 | text[at + 1] + 0 & 63
                code = capitals[old] + 0 if is_first else usual[old] + 0
                if code < 0:
                    fail(faults.RARE_TEXT)
                first, second, step, is_letter = (
                    0xC0 | code >> 6,
                    0x80 | code & 63,
                    2,
                    by_word and is_cased[old],
                )
                has_changed |= code != old
            elif is_str and first >= 0xE0 and (by_word or not _has_no_case(text, at)):
                fail(faults.RARE_TEXT)
            has_changed |= first != text[at]
            if size <= room:
                bytes_at(target)[at + step - 1] = second
                bytes_at(target)[at] = first
            at, is_first = at + step, by_word and not is_letter
        return size if has_changed else -1

    return change_case


def _has_no_case(text: Any, at: int) -> bool:
    """By its first two bytes: Indic and Thai letters, punctuation, Chinese, Japanese, Korean, and emoji."""
    start = (text[at] + 0) << 8 | text[at + 1] + 0
    return (
        start < 0xE182
        or 0xE280 <= start < 0xE284
        or 0xE380 <= start < 0xEA99
        or 0xEAB0 <= start < 0xEFAC
        or start == 0xF09F
    )


@functools.cache
def translator(codes: tuple[tuple[int, int], ...]) -> Callable[..., int]:
    old, new = np.array([(-1, -1), *codes], np.int32).T.copy()

    def translate(address: int, size: int, target: int, room: int) -> int:
        at = written = 0
        while at < size:
            code, at = code_at(address, at)
            place = _place_among(old, code) - 1
            code = new[place] + 0 if old[place] == code else code
            written += put_character(code, target + written, room - written) if code >= 0 else 0
        return written

    return translate


@functools.cache
def quoter(is_str: int, escapes_all: bool) -> Callable[..., int]:
    """For `repr` and `ascii`."""
    is_printable = class_of("isprintable", 1) if is_str and not escapes_all else _is_printable_ascii

    @large
    def quote(address: int, size: int, target: int, room: int) -> int:
        has_single = has_double = False
        for at in range(size):
            has_single |= bytes_at(address)[at] == _QUOTE
            has_double |= bytes_at(address)[at] == _DOUBLE_QUOTE
        mark, text = _DOUBLE_QUOTE if has_single and not has_double else _QUOTE, bytes_at(target)
        at, end = 0, 2 - is_str
        while at < size and end + 5 <= room:
            code, at = code_at(address, at) if is_str else (bytes_at(address)[at] + 0, at + 1)
            text[end] = _BACKSLASH
            if is_printable(code):
                end += (code == mark) | (code == _BACKSLASH)
                end += put_character(code, target + end, 4)
                continue
            if code > 0xFF:
                fail(faults.RARE_TEXT)
            text[end + 1] = _ESCAPES[code - 9] if 9 <= code <= 13 else _X
            text[end + 2], text[end + 3] = _HEXADECIMAL[code >> 4], _HEXADECIMAL[code & 15]
            end += 4 if text[end + 1] == _X else 2
        if at < size or end >= room:
            return room + 1
        text[0] = _A + 1
        text[1 - is_str] = text[end] = mark
        return end + 1

    return quote


def _is_printable_ascii(code: int) -> bool:
    return 32 <= code < 127
