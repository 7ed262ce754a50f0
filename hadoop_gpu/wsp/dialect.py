"""How a table is written, detected from the top of its file, so that every split reads it alike."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.boundaries import BOM, terminator_pattern
from hadoop_gpu.wsp.settings import Settings

HEAD_BYTES = 256 << 10
_SAMPLE_ROWS, _SAMPLE_BYTES = 100, 32 << 10
# A comma comes late because it may be a decimal mark, and a space because it may be padding.
_DELIMITERS = "\x01\t;|, "
_NUMBER = {mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII) for mark in ".,"}
_MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|n/?a|#n/a|null|none|\\n|[?-]", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_FORMATTED = re.compile(r"[-+(]?[$€£]?\s?[-+−]?\d[\d.,' \xa0\u202f]*\s?[%€)-]?")  # noqa: RUF001
_YEARS = range(1800, 2200)
_BLANK = re.compile(r'[\s,;|\x01"]*')


class Dialect(NamedTuple):
    delimiter: str
    decimal: str
    cells: int
    columns: tuple[int, ...]
    names: tuple[str, ...] | None
    data_start: int

    def labels(self) -> list[str]:
        return [self.names[column] if self.names else str(column) for column in self.columns]

    def for_other_files(self) -> str:
        return json.dumps([self.columns, self.names and self.labels(), self.cells])


def split_cells(line: str, delimiter: str) -> list[str]:
    """The same cells that the device finds."""
    if delimiter == " ":
        cells = re.findall(r'"(?:[^"]|"")*"(?![^ \t])|[^ \t]+', line)
    elif '"' in line:
        mark, pad = re.escape(delimiter), "[ ]*" if delimiter == "\t" else r"[ \t]*"
        cells = re.findall(rf'({pad}"(?:[^"]|"")*"{pad}|[^{mark}]*){mark}', line + delimiter)
    else:
        cells = line.split(delimiter)
    cells = [cell.strip(" \t") for cell in cells]
    return [
        c[1:-1].replace('""', '"').strip(" ") if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells
    ]


def detect(name: str, head: bytes, settings: Settings) -> Dialect | None:
    """From whole records at the top of a file. None means that all of them are blank."""
    if head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0" in head[:64]:
        raise Error(f"{name} is not a table in UTF-8 or ASCII; it looks like UTF-16 or binary data")
    sample: list[tuple[str, int]] = []
    for line, end in islice(nonblank_lines(head, settings.record_delimiter), _SAMPLE_ROWS):
        sample.append((line, end))
        if end > _SAMPLE_BYTES and len(sample) >= 5:
            break
    if not sample:
        return None
    delimiter = settings.delimiter or _find_delimiter([line for line, _ in sample], settings.decimal)
    rows = [split_cells(line, delimiter) for line, _ in sample]
    decimal = settings.decimal or _find_decimal(name, rows, delimiter)
    if decimal == delimiter:
        raise Error(f"{name}: a comma cannot be both the delimiter and the decimal mark")
    number = _NUMBER[decimal]
    numeric = _numeric_columns(rows[1:] or rows, number)
    has_header = settings.header == "true" or (
        settings.header == "auto" and _is_header(name, rows, numeric, number)
    )
    cells = _count_cells(rows, has_header)
    if not has_header:
        numeric = _numeric_columns(rows, number)
    names = tuple((rows[0] + [""] * cells)[:cells]) if has_header else None
    if has_header and len(rows) == 1 and not settings.columns and not settings.first_file_columns:
        return Dialect(delimiter, decimal, cells, (), names, sample[0][1])
    columns = _choose_columns(name, settings, names, cells, [column for column in numeric if column < cells])
    return Dialect(delimiter, decimal, cells, columns, names, sample[0][1] if has_header else 0)


def explain(line: str, dialect: Dialect) -> str | None:
    """What is wrong with a row, if anything."""
    cells = split_cells(line, dialect.delimiter)
    if len(cells) < dialect.cells or any(cells[dialect.cells :]):
        return f"expected {dialect.cells} cells but found {len(cells)}"
    for column, label in zip(dialect.columns, dialect.labels(), strict=True):
        cell = cells[column]
        if not _NUMBER[dialect.decimal].fullmatch(cell) or np.isinf(
            float(cell.replace(dialect.decimal, "."))
        ):
            return f"column {label} holds {cell[:40]!r}, not a finite number"
    if line.count('"') % 2:
        return "a quote is not closed (a line break inside quotes is not supported)"
    return None


def nonblank_lines(data: bytes, record_delimiter: bytes) -> Iterator[tuple[str, int]]:
    """Each line that is not blank, and where the next starts."""
    start = len(BOM) if data.startswith(BOM) else 0
    pattern = terminator_pattern(record_delimiter)
    while start < len(data):
        found = pattern.search(data, start)
        stop, end = found.span() if found else (len(data), len(data))
        try:
            line = data[start:stop].decode()
        except UnicodeDecodeError:
            line = data[start:stop].decode("latin-1")
        if not _BLANK.fullmatch(line):
            yield line, end
        start = end


def _find_delimiter(lines: list[str], decimal: str) -> str:
    unquoted = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]
    candidates = [mark for mark in _DELIMITERS if mark != decimal]
    shares = {mark: sum(mark in line for line in unquoted) / len(lines) for mark in candidates}
    # A sign inside a text column may be on every row, but it is not in the header, and it leaves no numbers.
    common = [mark for mark in candidates if shares[mark] >= 0.5]
    for mark in sorted(common, key=lambda mark: mark not in unquoted[0]):
        cells = [cell for line in lines[-5:] for cell in split_cells(line, mark)]
        if any(_NUMBER["."].fullmatch(cell.replace(",", ".")) for cell in cells):
            if mark == "\t" and any(re.fullmatch(r"[-+.\deE]+( +[-+.\deE]+)+", cell) for cell in cells):
                return " "
            return mark
    return next((mark for mark in common if mark != " "), candidates[-2])


def _find_decimal(name: str, rows: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell and _NUMBER[","].fullmatch(cell)]
    points = sum("." in cell and bool(_NUMBER["."].fullmatch(cell)) for cell in cells)
    if delimiter == "," or len(commas) <= points:
        return "."
    if all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in commas):
        raise Error(
            f"{name}: in {commas[0]!r} the comma may mark decimals or thousands. For decimals pass "
            "-D hadoop_gpu.decimal=, ; thousands marks are not supported"
        )
    return ","


def _numeric_columns(rows: list[list[str]], number: re.Pattern[str]) -> list[int]:
    """Gaps and numbers in other spellings count for a column, so that they fail loudly and do not drop it."""
    votes: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row):
            if number.fullmatch(cell) or (_FORMATTED.fullmatch(cell) and cell.count(".") < 2):
                votes[column] += 1
            elif not _MISSING.fullmatch(cell):
                votes[column] -= 1
            elif cell:
                votes[column] += 0
    return sorted(column for column, balance in votes.items() if balance >= 0)


def _is_header(name: str, rows: list[list[str]], numeric: list[int], number: re.Pattern[str]) -> bool:
    first = rows[0]
    if not any(number.fullmatch(cell) for cell in first):
        above_numbers = (
            [first[column] for column in numeric if column < len(first)] if len(rows) > 1 else first
        )
        return not all(map(_MISSING.fullmatch, above_numbers or first))
    start = _counts_from(first, numeric)
    if start is not None and len(rows) > 1 and all(_counts_from(row, numeric) is None for row in rows[1:]):
        has_fractions = any(
            number.fullmatch(c) and not c.lstrip("+-").isdigit() for row in rows[1:] for c in row
        )
        if start in _YEARS or (start == 0 and has_fractions):
            raise Error(
                f"{name}: the first row only counts {start}, {start + 1}, ... and may be a header. "
                "Pass -D hadoop_gpu.header=true or -D hadoop_gpu.header=false"
            )
    return False


def _counts_from(row: list[str], numeric: list[int]) -> int | None:
    """The first of a row's numbers, if they go up by one, as column numbers and years do."""
    cells = [row[column] for column in numeric if column < len(row) and row[column]]
    if len(cells) < 2 or not (cells[0].isascii() and cells[0].isdigit() and len(cells[0]) < 5):
        return None
    return int(cells[0]) if cells == [str(int(cells[0]) + step) for step in range(len(cells))] else None


def _count_cells(rows: list[list[str]], has_header: bool) -> int:
    lengths = Counter(map(len, rows))
    cells = len(rows[0]) if has_header else max(lengths, key=lambda length: (lengths[length], length))
    while cells > 1 and not any(row[cells - 1] for row in rows if len(row) >= cells):
        cells -= 1
    return cells


def _choose_columns(
    name: str, settings: Settings, names: tuple[str, ...] | None, cells: int, numeric: list[int]
) -> tuple[int, ...]:
    if settings.first_file_columns:
        columns, labels, first_cells = json.loads(settings.first_file_columns)
        if names and labels and [names[c] if c < cells else None for c in columns] != labels:
            columns = [_named_column(name, label, names) for label in labels]
        elif cells != first_cells and not (names and labels) and not settings.columns:
            raise Error(f"{name} has {cells} columns, but the first file has {first_cells}")
    elif settings.columns:
        items = split_cells(settings.columns, ",")
        columns = [column for item in items for column in _listed_columns(name, item, names, cells)]
    else:
        columns = numeric
    if not columns:
        raise Error(f"{name} has no column of numbers in its first rows")
    if max(columns) >= cells:
        raise Error(f"{name} has no column {max(columns)}: its {cells} columns are numbered from 0")
    if len(set(columns)) < len(columns):
        raise Error(f"{name}: column {Counter(columns).most_common(1)[0][0]} is chosen twice")
    return tuple(columns)


def _listed_columns(name: str, item: str, names: tuple[str, ...] | None, cells: int) -> range | list[int]:
    span = re.fullmatch(r"(\d+)(?:-(\d+))?", item, re.ASCII)
    if span and not (names and item in names):
        first, last = int(span[1]), int(span[2] or span[1])
        if last < first:
            raise Error(f"the range of columns {item} runs backwards")
        return range(first, last + 1) if last < cells else [last]
    return [_named_column(name, item, names)]


def _named_column(name: str, label: str, names: tuple[str, ...] | None) -> int:
    if names is None:
        raise Error(f"{name} has no header, so column {label!r} must be given by number")
    if names.count(label) != 1:
        shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        raise Error(
            f"{name} has {'several columns' if label in names else 'no column'} named {label!r}: {shown}"
        )
    return names.index(label)
