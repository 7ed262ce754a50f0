"""Finds the delimiter, the header and the first row of a `Table`'s text, from the top of its file.

A table of numbers is told apart by its numbers. One that may be all text has only its shape, and the names known so
far.
"""

import re
import statistics
from collections.abc import Callable, Collection
from itertools import islice

from hadoop_gpu.errors import Error
from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.tables import columns, dialect, headings, top
from hadoop_gpu.formats.tables.cells import Line, NotData, Row, is_gap, is_number
from hadoop_gpu.formats.tables.delimiters import DELIMITERS
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.spellings import is_dressed_number
from hadoop_gpu.formats.typed import moments, totals
from hadoop_gpu.formats.typed.description import HIVE, JSON, TableSpec
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.settings import Settings

_MOST_TITLES = 30


def detect(name: str, head: bytes, settings: Settings, table: TableSpec) -> Dialect | None:
    """`table` has the names known so far, and a width of 0 if this is its first file. None means that all is blank."""
    signatures.require_text(name, head)
    if signatures.is_json(name, head) and not settings.delimiter:
        return dialect.NO_COLUMNS._replace(delimiter=JSON, quotes="text")
    start, delimiter = dialect.past_given_titles(name, head, settings)
    lines = dialect.first_lines(dialect.lines_of(head, start, settings))
    if not lines:
        return dialect.NO_COLUMNS._replace(data_start=len(head)) if start else None
    form = dialect.plain_form(head, lines, delimiter or _find_delimiter(lines, head, settings), settings)
    rows = [form.split(line.text) for line in lines]
    columns.check_width(name, max(map(len, rows)))
    first = 0 if settings.title_rows is not None else _count_titles(lines, rows, form, table.names)
    names = _header(name, lines[first:], rows[first:], form, settings, table)
    if not names and not all(_is_title(line.text, form) for line in lines[:first]):
        first = 0  # They may be damaged rows, which must not be passed over.
    cells = len(names) if names else table.width or _filled_width(rows[first:], len(table.names), form)
    form = form._replace(
        choice=columns.Choice(cells, tuple(names) if names else None),
        data_start=lines[first].end if names else lines[first].start if first else start,
        titles=first,
        is_padded=form.delimiter == " " or _is_padded(lines[first:][:_MOST_TITLES], form, bool(names)),
    )
    repeats = [NotData(lines[first].text, True, headings.REPEATED)] if names and cells > 1 else []
    return form._replace(not_data=(*repeats, *totals.in_short_file(form, head, settings)))


def _find_delimiter(lines: list[Line], head: bytes, settings: Settings) -> str:
    """Takes the sign that gives most lines one width. White space counts only if no sign does, and in numbers."""
    best, most, later = ",", 0, len(lines) // 2
    for mark in DELIMITERS:
        if mark == " " and most:
            break
        if mark == settings.decimal or not any(mark in line.text for line in lines[later:]):
            continue
        rows = list(map(dialect.plain_form(head, lines, mark, settings).split, (line.text for line in lines)))
        width = top.usual_width(rows[later:])
        score = sum(len(row) == width for row in rows)
        is_regular = 2 * sum(len(row) == width for row in rows[later:]) > len(rows) - later
        if mark == " ":  # R's header lacks a cell, and has quotes.
            is_regular = score + (len(rows[0]) + 1 == width and lines[0].text[0] == '"') == len(rows)
            is_regular &= any(is_number(cell) for row in rows[-3:] for cell in row)
        elif (
            mark in ";|"
            and lines[0].text.isidentifier()
            and not any(_is_typed(cell) for row in rows for cell in row)
        ):
            is_regular &= lines[0].end < lines[1].start  # One name above values such as `Drama|War`.
        if (mark == HIVE and 2 * sum(len(row) > 1 for row in rows) >= len(rows)) or (
            width > 1 and is_regular and score > most
        ):
            best, most = mark, len(lines) + 1 if mark == HIVE else score
    return best


def _is_title(text: str, form: Dialect) -> bool:
    filled = list(filter(None, form.split(text)))
    return text.lstrip().startswith("#") or (len(filled) == 1 and " " in filled[0])


def _count_titles(lines: list[Line], rows: list[Row], form: Dialect, known: Collection[str]) -> int:
    width = top.usual_width(rows[len(rows) // 2 :])
    usually_filled = statistics.median_low(sum(map(bool, row)) for row in rows[len(rows) // 2 :])
    if form.delimiter == HIVE:
        return 0
    for at, (line, row, following) in enumerate(zip(lines[:_MOST_TITLES], rows, lines[1:], strict=False)):
        filled, is_apart = sum(map(bool, row)), line.end < following.start
        if width == 1:
            is_title = _is_title(line.text, form) and (is_apart or line.text.startswith("# "))
        elif line.text.startswith("# "):  # NumPy writes its header as a comment.
            is_title = (
                len(row) != width or following.text.startswith("#") or not any(map(_is_typed, rows[at + 1]))
            )
        else:
            is_sentence = form.delimiter + " " in line.text and form.delimiter + " " not in lines[-1].text
            is_narrow = (
                2 * filled <= width
                and (filled < usually_filled or len(row) < width - 1)
                and (
                    (filled == 1 and bool(row[0]))
                    or len(row) < width - 1
                    or not any(map(_is_typed, rows[at + 1]))
                )
            )
            is_title = is_narrow or (
                (is_sentence or (is_apart and filled < width - 1)) and not any(map(_is_typed, rows[at + 1]))
            )
            is_title &= not (len(row) == width and any(map(_is_typed, row)) and not is_sentence)
        if not is_title or _share_known(row, known) == 1:
            break
    else:
        at = len(lines) - 1 if len(lines) <= _MOST_TITLES else 0
    # Lines that fill the same cells as the one below them are rows with nulls.
    shapes = [list(map(bool, row)) for row in rows[: at + 1]]
    is_row = at and width > 1 and shapes[-2] == shapes[-1] and not all(shapes[-1])
    return 0 if is_row and not lines[at - 1].text.startswith("#") else at


def _is_typed(cell: str) -> bool:
    text = cell.encode(errors="replace")
    return is_dressed_number(cell) or any(
        moments.read_moment(text, 0, len(text), order)[0] for order in (1, 2)
    )


def _share_known(row: Row, known: Collection[str]) -> float:
    names, filled = set(map(folded, known)), list(filter(None, row))
    return sum(folded(cell) in names for cell in filled) / (len(filled) or 1)


def _header(
    name: str, lines: list[Line], rows: list[Row], form: Dialect, settings: Settings, table: TableSpec
) -> Row | None:
    row, below = form.split(lines[0].text.removeprefix("# ")), rows[1:]
    known, has_values = _share_known(row, table.names), any(map(_is_typed, row))
    typed = [column for column in range(len(row)) if _are_typed(below, column)]
    heads_values = any(_heads(row[column], below, column) for column in typed)
    if settings.header != "auto":
        is_header = settings.header == "true"
    elif not table.width:
        is_all_declared = bool(table.names) and _share_known([*table.names], row) == 1
        is_assumed = (
            not table.names and not has_values and form.delimiter != HIVE and not _is_like(row, below, typed)
        )
        if is_assumed and not heads_values and any(column and not row[column] for column in typed):
            raise dialect.unlike(name, lines[0])  # Its numbers may be nulls, or their columns unnamed.
        is_header = is_all_declared or is_assumed or (heads_values and not (has_values and table.names))
    else:
        is_header = known == 1 or (table.has_header and known > 0 and (heads_values or known >= 0.5))
        if not is_header and (table.has_header or not has_values) and heads_values:
            raise Error(
                f"{name} starts with {lines[0].text[:80]!r}, which names none of the table's columns: "
                f"{', '.join(table.names[:30])}"
            )
    if not is_header:
        numeric = [at for at in typed if _are_typed(below, at, is_number)]
        if settings.header == "auto" and not table.names and headings.may_be_header(rows, numeric, False):
            raise dialect.unlike(name, lines[0])
        return None
    if below and len(row) + 1 == top.usual_width(below) and all(line.text.startswith('"') for line in lines):
        row = ["", *row]  # R leaves the column of row names without a heading.
    while len(row) > 1 and not any(other[len(row) - 1] for other in [row, *below] if len(other) >= len(row)):
        row.pop()
    return [cell or f"_c{column}" for column, cell in enumerate(row)]


def _heads(cell: str, below: list[Row], column: int) -> bool:
    """A word heads numbers or dates, and a date heads numbers."""
    if is_gap(cell) or is_dressed_number(cell):
        return False
    return not _is_typed(cell) or _are_typed(below, column, is_dressed_number)


def _is_like(first: Row, below: list[Row], typed: list[int]) -> bool:
    """Whether a first row of words is data: it has a null word above numbers, or a value that recurs below it."""
    others = [row for row in below if len(row) == len(first) and row != first]
    return any(first[at] and is_gap(first[at]) for at in typed) or any(
        cell and sum(row[at] == cell for row in others) > 1 for at, cell in enumerate(first)
    )


def _are_typed(rows: list[Row], column: int, test: Callable[[str], bool] = _is_typed) -> bool:
    cells = list(islice((row[column] for row in rows if column < len(row) and not is_gap(row[column])), 10))
    return bool(cells) and all(map(test, cells))


def _filled_width(rows: list[Row], declared: int, form: Dialect) -> int:
    """A delimiter may end each row, as in TPC-H's files. Hive reads the cells that a row lacks as nulls."""
    width = max(*map(len, rows), declared) if form.delimiter == HIVE else top.usual_width(rows)
    while width > max(declared, 1) and not any(row[width - 1] for row in rows if len(row) >= width):
        width -= 1
    return width


def _is_padded(lines: list[Line], form: Dialect, has_header: bool) -> bool:
    """Whether spaces lie beside the delimiters in the header, or else in every row, and so are no part of the text."""
    beside = re.compile(f"{re.escape(form.delimiter)} | {re.escape(form.delimiter)}")
    bare = [re.sub(r'"[^"]*"', "q", line.text) for line in lines]
    if form.delimiter == HIVE or (has_header and beside.search(bare[0])):
        return form.delimiter != HIVE
    rows = [text.split(form.delimiter) for text in bare[has_header:]]
    return len(rows) > 1 and all(
        len(row) > 1
        and all(cell != cell.strip(" ") or not cell for cell in row[1:-1] or row[1:])
        and any(row[1:])
        for row in rows
    )
