"""Cuts delimited text between records on the host, where a quoted cell may hold line breaks.

Away from a known start, a cut is a guess. The device proves it: the first piece starts at a record, and a piece that
ends outside quotes lets the next start at one too. Neighbouring splits guess alike, so they meet. If a piece ends
inside quotes, the job starts again and reads each file from its top.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from hadoop_gpu.errors import StartAgain
from hadoop_gpu.formats.boundaries import terminator_pattern

QUOTES, ESCAPE, MULTI_LINE = "hadoop_gpu.quotes", "hadoop_gpu.escape", "multi-line"
OPEN_QUOTE = (
    f"a quote is not closed. If cells hold line breaks, -D {QUOTES}={MULTI_LINE} reads each file from its top. "
    f"If the quote is a stray one, -D {QUOTES}=single-line makes its line an ordinary bad record, and -D {QUOTES}=text "
    "reads quotes as text"
)
_TRIED_RECORDS, _FIRST_WINDOW, _LAST_WINDOW = 8, 8 << 10, 2 << 20
# Only Spark's way has a backslash and one quote before more text, or before the closing quote with no quote doubled.
_ESCAPED = re.compile(rb'(?<!\\)\\"[^",;|\t\r\n]')
_ESCAPED_LAST, _DOUBLED = (
    re.compile(rb'(?<!\\)\\""[,;|\t\r\n]'),
    re.compile(rb'[^\\",;|\t\r\n]""|""[^",;|\t\r\n]'),
)


def uses_backslash(head: bytes, setting: str) -> bool:
    if setting != "auto" or b'\\"' not in head:
        return setting == "backslash"
    return bool(_ESCAPED.search(head) or (_ESCAPED_LAST.search(head) and not _DOUBLED.search(head)))


def inside_quotes(has_escapes: bool) -> str:
    """Returns a pattern for the rest of a quoted cell, with its closing quote."""
    return r'[^"\\]*+(?:(?:""|\\[\s\S])[^"\\]*+)*+"' if has_escapes else r'[^"]*+(?:""[^"]*+)*+"'


def must_read_whole(place: str) -> StartAgain:
    return StartAgain(f"{place}: {OPEN_QUOTE}", {QUOTES: MULTI_LINE})


class Quoting(NamedTuple):
    delimiter: str
    has_escapes: bool
    cells: int
    record_delimiter: bytes
    # Whether the top of the file has a line break inside quotes.
    has_breaks: bool

    def record_from(self, fetch: Callable[[int, int], bytes], line: int, size: int) -> int:
        """Guesses where the first record starts from that line on. `size` is that of all the text."""
        (_, records, rest), length = _patterns(self), _FIRST_WINDOW
        while line < size:
            window = fetch(line, min(line + length, size))
            is_last = line + length >= size or length >= _LAST_WINDOW
            if b'"' in window:
                window += (self.record_delimiter or b"\n") * (line + length >= size)
                as_start, closed = records.match(window), rest.match(window)
                if as_start and as_start["all"]:
                    break
                after = closed and records.match(window, closed.end())
                if (
                    closed
                    and after
                    and as_start
                    and after.end() > as_start.end()
                    and (after["all"] or is_last)
                ):
                    return min(line + closed.end(), size)
            if is_last or not (self.has_breaks or (b'"' in window and length == _FIRST_WINDOW)):
                break
            length *= 16
        return line

    def whole_records(self, data: bytes | bytearray, whole_lines: int, is_exact: bool) -> int:
        """Takes bytes that start at a record, and how many are whole lines. Returns how many are whole records."""
        line = terminator_pattern(self.record_delimiter).search(
            data, max(whole_lines - 4 * _FIRST_WINDOW, 0), whole_lines
        )
        if not is_exact and line and whole_lines > 8 * _FIRST_WINDOW and not self.record_delimiter:
            return self.record_from(lambda start, stop: bytes(data[start:stop]), line.end(), whole_lines)
        if data.find(b'"', 0, whole_lines) < 0:
            return whole_lines
        found = _patterns(self)[0].match(data, 0, whole_lines)
        return found.end() if found else 0


@functools.lru_cache(maxsize=16)
def _patterns(form: Quoting) -> list[re.Pattern[bytes]]:
    """For any records; for a few tidy ones; and for the rest of a record from inside its quotes."""
    end = f"(?:{terminator_pattern(form.record_delimiter).pattern.decode('latin-1')})"
    mark, pad = re.escape(form.delimiter), " *+" if form.delimiter == "\t" else r"[ \t]*+"
    mark, between = (r" \t", r"[ \t]") if form.delimiter == " " else (mark, mark)
    inside = inside_quotes(form.has_escapes)

    def bare(others: str) -> str:
        return rf"(?:(?!{end})[^{mark}{others}])*+" if form.record_delimiter else rf"[^{mark}{others}\r\n]*+"

    loose = f'(?:{pad}"{inside}{bare("")}|(?!{pad}"){pad}{bare("")})'
    tidy = f'(?:{pad}"{inside}{"" if form.delimiter == " " else pad}|{pad}{bare(chr(34))})'
    record = f"(?>{end}*+{tidy}(?:{between}{tidy}){{{max(form.cells - 1, 0)}}}{between}*+{end})"
    patterns = (
        f"(?:{loose}(?:{between}{loose})*+{end})*+",
        f"{record}{{0,{_TRIED_RECORDS - 1}}}+(?P<all>{record})?",
        f"{inside}{pad}(?:{between}{tidy})*+{end}",
    )
    return [re.compile(pattern.encode("latin-1")) for pattern in patterns]
