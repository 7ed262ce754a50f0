"""Tells titles, a header and data apart at the top of a text table.

A line is passed over only if it cannot be a damaged row, as those must fail or be counted.
"""

import re
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from hadoop_gpu.formats.tables import columns, headings
from hadoop_gpu.formats.tables.cells import MISSING, NUMBER, Line, Row, has_word, is_gap, is_number
from hadoop_gpu.formats.tables.spellings import CURRENCY

_FORMATTED = re.compile(
    rf"[-+(<>~]?{CURRENCY}?\s?[-+−]?\d[\d.,'’ \xa0\u202f]*+\s?(?:{CURRENCY}|[%‰)-])?"  # noqa: RUF001
)
_PLAIN = re.compile(rf"(?:{NUMBER['.'].pattern}(?:\n|$))++", re.ASCII)
# Several points are a date, an address or a version, unless they mark thousands.
_POINTS = re.compile(r"\D*[1-9]\d{0,2}(\.\d{3})+(,\d+)?\D*")
# A Hive array, a list as Python or NumPy prints it, and Spark's sparse vector.
_VECTOR = re.compile(
    r"[-+.\deE]++(\x02[-+.\deE]++)++|[\[({][\[\s]*+[-+.]*+\d[-+.\deE]*+[\s,][-+.\deE\s,\[\]]++[)}]?"
)
_ITEM = r"-?(0|[1-9]\d*+)(\.\d*+)?([eE][-+]?\d++)?"
# Bare numbers in one cell, and LIBSVM's `3:0.5`. Other things look alike, so they count only beside a lone number.
_BARE_VECTOR = re.compile(rf"{_ITEM}([,; ] *+{_ITEM})++|\d+:(?!\d\d$){_ITEM}")
# The first cell of a list that was split at its commas.
_START_OF_VECTOR = re.compile(rf"[\[({{]++{_ITEM}")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.:])\d\d?\1\d{1,4}([ T][\d:.+Z-]+)?")
_PLACEHOLDER_ROWS = 20
# Hive writes the second for a null of any type.
EMPTY = ("", "\\N")


def numeric_columns(rows: list[Row]) -> list[int]:
    """Gaps and numbers in other spellings count for a column, so that they fail loudly and do not drop it."""
    by_column = enumerate(zip_longest(*rows, fillvalue=""))
    # One search settles a column of plain numbers, which matters in a wide table.
    return [
        column for column, cells in by_column if _PLAIN.fullmatch("\n".join(cells)) or _has_the_votes(cells)
    ]


def _has_the_votes(cells: tuple[str, ...]) -> bool:
    votes = []
    for cell, count in Counter(cells).items():
        if _is_numeric(cell):
            votes.append(count)
        elif not is_gap(cell):
            votes.append(-count)
        elif cell not in EMPTY and MISSING.fullmatch(cell):
            votes.append(0)
    return bool(votes) and sum(votes) >= 0


def _is_numeric(cell: str) -> bool:
    if is_number(cell):
        return True
    return bool(_FORMATTED.fullmatch(cell) and (cell.count(".") < 2 or _POINTS.fullmatch(cell)))


def unseen_columns(name: str, rows: list[Row], choice: columns.Choice) -> list[int]:
    """Of the columns that the default leaves out, those that may yet hold numbers. Vectors are refused."""
    unseen = []
    for column in set(range(choice.cells)).difference(choice.columns, [choice.id_column]):
        cells = [row[column] for row in rows if column < len(row) and not is_gap(row[column])]
        kinds = [_VECTOR, _START_OF_VECTOR, *[_BARE_VECTOR] * (len(choice.columns) == 1)]
        if 2 * sum(any(kind.fullmatch(cell) for kind in kinds) for cell in cells) > len(cells):
            raise columns.unread_vectors(name, choice.label(column), f"lists such as {cells[0][:40]!r}")
        if not cells or (len(cells) >= _PLACEHOLDER_ROWS and len(set(cells)) == 1 and has_word(cells[0])):
            unseen.append(column)
    return unseen


def items_of_arrays(head: bytes) -> list[int]:
    """In Hive's text: the places that the items of its arrays of numbers would have, were each a cell."""
    rows = [line.decode("latin-1").split("\x01") for line in head.splitlines()[:_PLACEHOLDER_ROWS]]
    items, at = list[int](), 0
    for cells in zip(*rows, strict=False):
        length = usual_width([cell.split("\x02") for cell in cells])
        if 2 * sum("\x02" in cell and bool(_VECTOR.fullmatch(cell)) for cell in cells) > len(cells):
            items += range(at, at + length)
        at += length
    return items


def usual_width(rows: list[Row]) -> int:
    lengths = Counter(map(len, rows))
    return max(lengths, key=lambda length: (lengths[length], length))


class Top(NamedTuple):
    """The first lines and their cells, with the width and the numeric columns of the later ones."""

    lines: list[Line]
    rows: list[Row]
    delimiter: str
    width: int
    numeric: list[int]

    def is_data(self, row: Row) -> bool:
        """Whether it is about as wide as the others, with numbers where they have them."""
        fits = not any(row[self.width :]) and not self._stands_alone(row)
        return fits and 2 * self._numbers_in(row) > len(self.numeric) and not self._is_prose(row)

    def count_titles(self) -> int:
        first_data = next((at for at, row in enumerate(self.rows) if self.is_data(row)), len(self.rows))
        could_be_titles = next((at for at in range(first_data) if not self._may_top_a_header(at)), first_data)
        headers = [at for at in range(min(could_be_titles + 1, first_data)) if self._is_header_like(at)]
        if headers:
            # Of several, the first is the header, unless it reads as a title or stands apart. The others are
            # then bad rows, such as one of units.
            return next((at for at in headers if not self._yields_to(at, headers[-1])), headers[-1])
        return next(
            (at for at in range(first_data) if not self._is_title(at)), min(first_data, len(self.rows) - 1)
        )

    def _stands_alone(self, row: Row) -> bool:
        """Whether it has a first cell and no other, unlike the last rows."""
        return not any(row[1:]) and sum(any(other[1:]) for other in self.rows[-3:]) > 1

    def _numbers_in(self, row: Row) -> int:
        return sum(column < len(row) and _is_numeric(row[column]) for column in self.numeric)

    def _is_prose(self, row: Row) -> bool:
        """Split at spaces, a sentence may have a number in the right place, but is seldom of the right width."""
        return self.delimiter == " " and len(row) != self.width and any(map(has_word, row))

    def _may_top_a_header(self, at: int) -> bool:
        filled = list(filter(None, self.rows[at]))
        return len(filled) == 1 or not all(_is_numeric(cell) or is_gap(cell) for cell in filled)

    def _is_header_like(self, at: int) -> bool:
        row = self.rows[at]
        if any(row[self.width :]) or any(map(is_number, row)) or self._stands_alone(row):
            return False
        wanted = [column for column in self.numeric if column] or self.numeric or range(self.width)
        named = sum(column < len(row) and not MISSING.fullmatch(row[column]) for column in wanted)
        if self.delimiter == " " and len(row) < self.width and not self.has_row_names(at):
            return False
        return 2 * named > len(wanted) and (len(row) > max(wanted) or self.has_row_names(at))

    def has_row_names(self, at: int) -> bool:
        """R's write.table quotes a name in front of each row, and leaves the header one cell short."""
        is_quoted = all(line.text.startswith('"') for line in self.lines[at:])
        return is_quoted and 1 < len(self.rows[at]) == self.width - 1

    def _yields_to(self, at: int, later: int) -> bool:
        text, other = self.lines[at].text.strip(), self.lines[later].text.strip()
        if self.delimiter == " " or self._stands_apart(at, later):
            return at < later
        if self.width == 1:
            return " " in text and " " not in other
        sentence = self.delimiter + " "
        is_shorter = sum(map(bool, self.rows[at])) < sum(map(bool, self.rows[later])) == self.width
        return (is_shorter and bool(self.rows[at][0])) or (sentence in text and sentence not in other)

    def _stands_apart(self, at: int, later: int) -> bool:
        return any(self.lines[each].end < self.lines[each + 1].start for each in range(at, later))

    def _is_title(self, at: int) -> bool:
        """Where no header follows."""
        row, text = self.rows[at], self.lines[at].text
        if not any(map(has_word, row)):
            return False
        is_apart = at + 1 < len(self.rows) and self._stands_apart(at, at + 1)
        if not any(row[1:]):
            # Under a first column of text, it may be a row that has lost its numbers.
            return is_apart or 0 in self.numeric or (" " in row[0] and len(row) < self.width)
        is_sentence = self.delimiter == " " or (
            self.delimiter + " " in text and self.delimiter + " " not in self.lines[-1].text
        )
        if len(row) == self.width or (self.delimiter != " " and self._numbers_in(row)):
            return False
        return is_apart or (is_sentence and not any(map(is_number, row)))


def is_header(rows: list[Row], numeric: list[int], is_expected: bool) -> bool:
    """Whether the first row is a header of words. One is not expected after a file that has none."""
    first = rows[0]
    if any(map(is_number, first)):
        # pandas, with neither its index nor its columns named.
        is_numbered = not first[0] and headings.is_numbered(first[1:])
        return is_numbered and len(rows) > 1 and all(row[0] for row in rows[1:])
    if rows[1:] and any(all(map(_DATE_OR_TIME.fullmatch, pair)) for pair in zip(*rows[:2], strict=False)):
        return False
    if len(first) == 1 < usual_width(rows[1:] or rows) and any(rows[1][1:]):
        return False
    places = [column for column in numeric if column < len(first)]
    if len(rows) == 1:
        places = [] if is_expected else list(range(1, len(first)))
    names = [first[c] for c in places or range(len(first)) if _is_name(first, c, rows[1:], is_expected)]
    return bool(names) and (is_expected or len(set(names)) == len(names))


def _is_name(first: Row, column: int, below: list[Row], is_expected: bool) -> bool:
    """A gap, or a number in another spelling, is a damaged cell. But `25%` may head plain numbers."""
    cell = first[column]
    if cell.endswith("%") and not any(row[column].endswith("%") for row in below if column < len(row)):
        return True
    # A column may well be called `error` or `missing`, but not two columns.
    if is_gap(cell) and cell.isalpha() and not MISSING.fullmatch(cell):
        return is_expected and first.count(cell) == 1
    return not (is_gap(cell) or _is_numeric(cell))
