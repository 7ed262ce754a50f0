"""Finds a `Table`'s rows of totals. Text may be any word, so a label counts only if its row bears it out."""

import re
from collections.abc import Sequence

from hadoop_gpu.formats.tables import dialect, summaries
from hadoop_gpu.formats.tables.cells import Line, NotData, Row, is_number, value_of
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.spellings import is_dressed_number
from hadoop_gpu.formats.typed.description import JSON
from hadoop_gpu.settings import Settings

_SHORT_FILE_BYTES, _LAST_ROWS = 32 << 10, 100


def in_short_file(form: Dialect, head: bytes, settings: Settings) -> list[NotData]:
    if settings.keep_totals or len(head) >= _SHORT_FILE_BYTES:
        return []
    return _among(list(dialect.lines_of(head, form.data_start, settings)), form, True)


def with_last_row(form: Dialect, tail: bytes, size: int, settings: Settings) -> Dialect:
    """Adds the total that a long file may end in. `tail` starts anywhere in a line."""
    if settings.keep_totals or size < _SHORT_FILE_BYTES // 2 or form.delimiter == JSON:
        return form
    lines = list(dialect.lines_of(tail, 0, settings))[1:][-_LAST_ROWS:]
    return form._replace(not_data=(*form.not_data, *_among(lines, form, False)))


def _among(lines: Sequence[Line], form: Dialect, is_whole: bool) -> list[NotData]:
    found, above, group = [], list[Row](), list[Row]()
    for line in lines:
        row, is_last = form.split(line.text), line is lines[-1]
        if (is_whole or is_last) and summaries.may_hold_total(row):
            sums_up = any(_sums_up(row, others, is_whole) for others in (above, group))
            if sums_up or (is_last and len(above) > 1 and _words_in(row) == 1 < min(map(_words_in, above))):
                found.append(NotData(line.text, True, summaries.REASON))
                group = []
                continue
        above.append(row)
        group.append(row)
    return found


def _number_in(cell: str) -> str:
    """The marks of a dressed number are dropped, as its column's other cells have them in the same places."""
    return cell if is_number(cell) else re.sub(r"[^-0-9]", "", cell) if is_dressed_number(cell) else ""


def _words_in(row: Row) -> int:
    return sum(bool(cell) and not _number_in(cell) for cell in row)


def _sums_up(row: Row, others: list[Row], is_exact: bool) -> bool:
    for column, cell in enumerate(row):
        terms = [
            value_of(n)
            for other in others
            if column < len(other) and is_number(n := _number_in(other[column]))
        ]
        if len(terms) < 2 or not any(terms) or not is_number(total := _number_in(cell)):
            continue
        if summaries.shows(total, sum(terms)) if is_exact else value_of(total) > sum(map(abs, terms)):
            return True
    return False
