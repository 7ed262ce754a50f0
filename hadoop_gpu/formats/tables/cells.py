"""Lines and cells on the host, as the device finds them."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hadoop_gpu.formats.boundaries import BOM, terminator_pattern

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
LINE_BREAK = (
    "a quote is not closed on its line. A line break inside quotes cannot be read, because files are split "
    "at line ends: remove such breaks, or save the table as Parquet. If the quote is a stray one, "
    "-D hadoop_gpu.quotes=single-line makes this an ordinary bad record, and -D hadoop_gpu.quotes=text "
    "reads quotes as text"
)
_BLANK = re.compile(r'[\s,;|\x01"]*+')
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'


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
    data: bytes, record_delimiter: bytes, start: int = 0, encoding: str = ""
) -> Iterator[Line]:
    start = max(start, len(BOM) * data.startswith(BOM))
    pattern = terminator_pattern(record_delimiter)
    while start < len(data):
        found = pattern.search(data, start)
        stop, end = found.span() if found else (len(data), len(data))
        text = decoded(data[start:stop], encoding)
        if not _BLANK.fullmatch(text):
            yield Line(text, start, end)
        start = end


def decoded(line: bytes, encoding: str) -> str:
    """A byte that the encoding lacks is kept as it is, so no two cells become alike."""
    return line.decode(encoding or "utf-8", "surrogateescape")


def encoded(text: str, encoding: str) -> bytes:
    return text.encode(encoding or "utf-8", "surrogateescape")


def split_cells(line: str, delimiter: str, quotes: bool = True) -> list[str]:
    """It stops at one cell past the limit."""
    cells = _with_quotes(line, delimiter, quotes)
    if not quotes or '"' not in line:
        return cells
    return [
        c[1:-1].replace('""', '"').strip(" ") if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells
    ]


def leaves_quote_open(line: str, delimiter: str) -> bool:
    return '"' in line and any(
        cell.startswith('"') and not re.match(_QUOTED, cell) for cell in _with_quotes(line, delimiter, True)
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


def _with_quotes(line: str, delimiter: str, quotes: bool) -> list[str]:
    if delimiter == " ":
        found = re.finditer(rf"({_QUOTED}(?![^ \t])|[^ \t]+)" if quotes else r"([^ \t]+)", line)
    elif quotes and '"' in line:
        mark, pad = re.escape(delimiter), "[ ]*+" if delimiter == "\t" else r"[ \t]*+"
        found = re.finditer(rf"({pad}{_QUOTED}{pad}|[^{mark}]*+){mark}", line + delimiter)
    else:
        return [cell.strip(" \t") for cell in line.split(delimiter, MAX_COLUMNS)]
    return [cell[1].strip(" \t") for cell in islice(found, MAX_COLUMNS + 1)]
