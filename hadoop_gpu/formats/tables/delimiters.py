"""Finds a text table's delimiter and decimal mark from its first lines."""

import re
from itertools import zip_longest

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables.cells import NUMBER, is_number, split_cells
from hadoop_gpu.formats.tables.columns import Choice
from hadoop_gpu.formats.tables.spellings import Spelling, is_dressed_number, settle
from hadoop_gpu.formats.tables.top import usual_width

# A comma comes late because it may be a decimal mark, and a space because it may be padding.
DELIMITERS = "\x01\t;|, "
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_NUMBERS = re.compile(r"[-+.\deE]++( ++[-+.\deE]++)++")
_TOP_LINES, _LAST_LINES = 30, 5
# Of a longer line, so many characters are searched.
_SEEN = 1 << 20


def find_delimiter(lines: list[str], decimal: str) -> str:
    unquoted = [re.sub(r'"[^"]*+"', "q", line[:_SEEN]).strip(" ") for line in lines]
    # With decimal commas, a comma can only be the delimiter if they are all in quotes.
    has_quoted_commas = any(re.search(r'"\s*[+-]?\d*,\d+\s*"', line[:_SEEN]) for line in lines)
    marks = [mark for mark in DELIMITERS if mark != decimal or has_quoted_commas]
    # In a short file, most lines may be titles.
    parts = (unquoted, unquoted[len(lines) // 2 :])
    common = [m for m in marks if any(2 * sum(m in line for line in part) >= len(part) for part in parts)]
    tables = {mark: [split_cells(line, mark) for line in lines[-_LAST_LINES:]] for mark in common}
    # A sign inside a text column may be on every row, but it leaves no numbers, or is not in the header.
    usable = [mark for mark in common if any(any(map(is_number, row)) for row in tables[mark])]
    if signs := "".join(mark for mark in usable if mark in ",;|"):
        last = unquoted[-_LAST_LINES:]
        usable = [mark for mark in usable if mark not in " \t" or not _is_padding(last, mark, signs)]
    if usable == [",", " "] and _have_decimal_commas(tables[" "][len(tables[" "]) // 2 :]):
        return " "
    if usable == [" "] and not any(
        " " in line or "\t" in line for line in unquoted[-max(len(lines) // 2, 2) :]
    ):
        usable = []  # Only titles have spaces.
    if len(usable) > 1:
        usable.sort(key=lambda mark: not _has_header(lines, mark, tables[mark]))
    if not usable:
        return next((mark for mark in common if mark != " "), marks[-2])
    if usable[0] == "\t" and any(_SPACED_NUMBERS.fullmatch(cell) for row in tables["\t"] for cell in row):
        return " "
    return usable[0]


def _is_padding(lines: list[str], blank: str, signs: str) -> bool:
    """Whether it never stands between two things of which neither is a delimiter."""
    return not any(re.search(rf"[^{signs}\s](?= *{blank})\s++[^{signs}]", line) for line in lines)


def _have_decimal_commas(rows: list[list[str]]) -> bool:
    """Of rows split at spaces. One number is not enough: `Room 1,5` is more likely two cells of a CSV."""
    return all(
        len(row) == len(rows[0])
        and sum(map(is_number, row)) > 1
        and all(is_number(cell) or "," not in cell or " " in cell for cell in row)
        for row in rows
    )


def _has_header(lines: list[str], mark: str, rows: list[list[str]]) -> bool:
    """Whether the line above the first numbers is as wide as the rows, and no sentence."""
    width = usual_width([row for row in rows if any(map(is_number, row))])
    above: list[str] = []
    for line in lines[:_TOP_LINES]:
        row = split_cells(line, mark)
        if len(row) == width and any(map(is_number, row)):
            break
        above = row
    if mark == " " and any(sign in cell for cell in above for sign in DELIMITERS[:-1]):
        return False
    return len(above) == width > 1


def find_decimal(
    name: str, rows: list[list[str]], choice: Choice, delimiter: str, given: str
) -> tuple[str, tuple[tuple[int, Spelling], ...]]:
    """Returns the decimal mark, and the chosen columns whose numbers have marks that must be removed."""
    chosen = {column: [row[column] for row in rows if column < len(row)] for column in choice.columns}
    cells = [cell for own in chosen.values() for cell in own]
    commas = [cell for cell in cells if "," in cell and NUMBER[","].fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and NUMBER["."].fullmatch(cell)]
    mark = given or ("." if len(commas) <= len(points) or (delimiter == "," and points) else ",")
    marked = points if mark == "." else commas
    is_in_doubt = bool(marked) and all(map(_MAYBE_THOUSANDS.fullmatch, marked))
    is_plain = all(NUMBER[mark].fullmatch(cell) or not is_dressed_number(cell) for cell in cells)
    if is_plain and (given == "." or not (given or is_in_doubt)):
        return mark, ()
    # The columns that are left out may show which mark the file uses.
    others = {
        column: own for column, own in enumerate(zip_longest(*rows, fillvalue="")) if column not in chosen
    }
    numbers = {column: set(filter(is_dressed_number, own)) for column, own in (others | chosen).items()}
    settled = settle(numbers, delimiter, given)
    for column in (column for column in chosen if isinstance(settled.get(column), str)):
        raise Error(f"{name}: column {choice.label(column)}: {settled[column]}")
    found = {column: own for column in chosen if isinstance(own := settled.get(column), Spelling)}
    shown = {
        own.point for column, own in found.items() if re.search("[0-9][.,][0-9]", "\n".join(numbers[column]))
    }
    mark = min(shown) if len(shown) == 1 else mark
    # A column that has the other decimal mark is left to fail.
    fitting = {column: own for column, own in found.items() if own.point == mark or own.group != mark}
    return mark, tuple(
        (column, own._replace(point=mark)) for column, own in fitting.items() if own.is_dressed
    )


def is_point_assumed(rows: list[list[str]], delimiter: str) -> bool:
    """Whether these rows leave it open if the point of a later `1.234` marks decimals or thousands."""
    if delimiter == "," or (delimiter != ";" and not any("," in cell for row in rows for cell in row)):
        return False
    pointed = (cell for row in rows for cell in row if "." in cell and NUMBER["."].fullmatch(cell))
    if not all(map(_MAYBE_THOUSANDS.fullmatch, pointed)):
        return False
    numbers = dict(enumerate(set(filter(is_dressed_number, own)) for own in zip_longest(*rows, fillvalue="")))
    return settle(numbers | {-1: {"1.234"}}, delimiter, "")[-1] != Spelling()
