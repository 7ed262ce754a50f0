"""Device code for the cells of a delimited record: their padding, their quotes and their ends."""

from typing import Any

from hadoop_gpu.kernels.text import find_byte

TAB, SPACE, QUOTE, BACKSLASH = b'\t "\\'
# Stands for a sign that the dialect does not have.
NO_BYTE = 256


def skip_padding(text: Any, at: int, end: int, delimiter: int) -> int:
    while at < end and (text[at] == SPACE or (text[at] == TAB and delimiter != TAB)):
        at += 1
    return at


def ends_cell(byte: int, delimiter: int) -> bool:
    return byte == delimiter or (byte == TAB and delimiter == SPACE)


def skip_quoted(base: int, at: int, end: int, escape: int) -> int:
    """Takes a place inside quotes, and passes quickly over what cannot close them."""
    return find_byte(base, at, end, QUOTE) if escape == NO_BYTE else at


def closing_quote(text: Any, at: int, end: int, escape: int) -> int:
    """Takes a place inside quotes. Returns that of the quote which closes them, or -1."""
    while at < end:
        if text[at] == QUOTE and not (at + 1 < end and text[at + 1] == QUOTE):
            return at
        at += 2 if text[at] == QUOTE or text[at] == escape else 1
    return -1


def skip_cell(text: Any, at: int, end: int, delimiter: int, quote: int, escape: int) -> int:
    """Returns the place after a cell, or -1 if its quote is never closed."""
    if at < end and text[at] == quote:
        at = closing_quote(text, at + 1, end, escape)
    while 0 <= at < end and not ends_cell(text[at], delimiter):
        at += 1
    return at


def undo_escapes(text: Any, start: int, stop: int, escape: int) -> int:
    """Rewrites what stood between quotes in place, and returns where it now ends."""
    at = kept = start
    while at < stop:
        at += text[at] == QUOTE or (text[at] == escape and (text[at + 1] == QUOTE or text[at + 1] == escape))
        if kept < at:
            text[kept] = text[at]
        at, kept = at + 1, kept + 1
    return kept


def is_blank(text: Any, at: int, end: int, delimiter: int, quote: int) -> bool:
    while at < end and (text[at] == delimiter or text[at] == SPACE or text[at] == TAB or text[at] == quote):
        at += 1
    return at >= end
