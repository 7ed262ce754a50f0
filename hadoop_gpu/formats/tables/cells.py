"""Lines and cells on the host, as the device finds them."""

import functools
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hadoop_gpu.formats.boundaries import BOM, terminator_pattern
from hadoop_gpu.formats.tables.quoting import inside_quotes

MAX_COLUMNS = 65_536
NUMBER = {
    mark: re.compile(rf"[+-]?(\d++[{mark}]?\d*+|[{mark}]\d++)([eE][+-]?\d++)?", re.ASCII) for mark in ".,"
}
MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|n/?a|#n/a|null|none|\\n|[?-]", re.IGNORECASE)
# Other ways to write that a number is lacking. A column of text may hold them too.
_GAP = re.compile(
    r"[-.?*_–—…]+|#[A-Z/0]+[!?]|n\.? ?[ad]\.?|k\. ?a\.?|-?1\.#(inf|ind|[qs]nan)0*"  # noqa: RUF001
    r"|missing|unknown|undefined|nil|error|err|tbd|no data|not available",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{2}")
Row = list[str]
_BLANK = re.compile(r'[\s,;|\x01"]*+')
_QUOTED = {has_escapes: '"' + inside_quotes(has_escapes) for has_escapes in (False, True)}


class Line(NamedTuple):
    text: str
    start: int
    # Where the next line starts.
    end: int


class NotData(NamedTuple):
    """A line that would pass for a row of numbers, or the start of such lines."""

    text: str
    is_whole: bool
    reason: str

    def matches(self, line: str) -> bool:
        line = line.removeprefix("\ufeff")
        return line == self.text if self.is_whole else line.startswith(self.text)


def nonblank_lines(
    data: bytes, record_delimiter: bytes, start: int = 0, encoding: str = "", has_escapes: bool | None = None
) -> Iterator[Line]:
    """Unless `has_escapes` is None, a line goes on to the end of a quoted cell, whatever the delimiter may be."""
    start = max(start, len(BOM) * data.startswith(BOM))
    pattern = terminator_pattern(record_delimiter)
    while start < len(data):
        found = pattern.search(data, start)
        stop, end = found.span() if found else (len(data), len(data))
        if has_escapes is not None and found and data.find(b'"', start, stop) >= 0:
            whole = _record_pattern(record_delimiter, has_escapes).match(data, start)
            stop, end = (whole.start(1), whole.end()) if whole else (stop, end)
        text = decoded(data[start:stop], encoding)
        if not _BLANK.fullmatch(text):
            yield Line(text, start, end)
        start = end


@functools.cache
def _record_pattern(record_delimiter: bytes, has_escapes: bool) -> re.Pattern[bytes]:
    end, marks = terminator_pattern(record_delimiter).pattern.decode("latin-1"), r",;|\t\x01 "
    cell = rf"(?:(?<![^{marks}\r\n\xbf]){_QUOTED[has_escapes]}(?=[{marks}]|{end}|\Z))"
    return re.compile(rf"(?:{cell}|(?!{end})[\s\S])*+({end}|\Z)".encode("latin-1"))


def decoded(line: bytes, encoding: str) -> str:
    """A byte that the encoding lacks is kept as it is, so no two cells become alike."""
    return line.decode(encoding or "utf-8", "surrogateescape")


def encoded(text: str, encoding: str) -> bytes:
    return text.encode(encoding or "utf-8", "surrogateescape")


def split_cells(line: str, delimiter: str, quotes: bool = True, has_escapes: bool = False) -> list[str]:
    """It stops at one cell past the limit."""
    cells = raw_cells(line, delimiter, quotes, has_escapes)
    return [unquoted(cell, has_escapes).strip(" ") for cell in cells] if quotes and '"' in line else cells


def unquoted(cell: str, has_escapes: bool) -> str:
    if len(cell) < 2 or not cell[0] == cell[-1] == '"':
        return cell
    return re.sub(r'"(")|\\(["\\])', r"\1\2", cell[1:-1]) if has_escapes else cell[1:-1].replace('""', '"')


def leaves_quote_open(line: str, delimiter: str) -> bool:
    return '"' in line and any(
        cell.startswith('"') and not re.match(_QUOTED[False], cell)
        for cell in raw_cells(line, delimiter, True, False)
    )


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(NUMBER["," if "," in cell else "."].fullmatch(cell))


def value_of(number: str) -> float:
    return float(number.replace(",", "."))


def is_rounded(number: str) -> bool:
    """Whether it is a whole number, written with no exponent, that float64 cannot hold."""
    whole = re.fullmatch(r"[+-]?0*(\d{16,309})([.,]0*)?", number)
    return bool(whole and int(whole[1]) != float(whole[1]))


def is_gap(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell) or _GAP.fullmatch(cell))


def has_word(cell: str) -> bool:
    return bool(_WORD.search(cell)) and not is_gap(cell)


def raw_cells(line: str, delimiter: str, quotes: bool, has_escapes: bool) -> list[str]:
    """They keep their quotes, but not their padding."""
    quoted = _QUOTED[has_escapes]
    if delimiter == " ":
        found = re.finditer(rf"({quoted}(?![^ \t])|[^ \t]+)" if quotes else r"([^ \t]+)", line)
    elif quotes and '"' in line:
        mark, pad = re.escape(delimiter), "[ ]*+" if delimiter == "\t" else r"[ \t]*+"
        found = re.finditer(rf"({pad}{quoted}{pad}|[^{mark}]*+){mark}", line + delimiter)
    else:
        return [cell.strip(" \t") for cell in line.split(delimiter, MAX_COLUMNS)]
    return [cell[1].strip(" \t") for cell in islice(found, MAX_COLUMNS + 1)]
