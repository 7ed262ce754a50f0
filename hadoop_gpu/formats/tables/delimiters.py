"""Finds a text table's delimiter and decimal mark from its first lines."""

import re

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables.cells import NUMBER, is_number, split_cells
from hadoop_gpu.formats.tables.top import usual_width

# A comma comes late because it may be a decimal mark, and a space because it may be padding.
DELIMITERS = "\x01\t;|, "
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MAYBE_POINTED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
# A decimal comma, or points that can only mark thousands.
_CONTINENTAL = re.compile(
    r"[^\w.,]*(\d[\d. \xa0\u202f]*,(\d{1,2}|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+(,\d+|\.\d{3}))[^\w.,]*"
)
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


def find_decimal(name: str, rows: list[list[str]], chosen: tuple[int, ...], delimiter: str) -> str:
    cells = [row[column] for row in rows for column in chosen if column < len(row)]
    commas = [cell for cell in cells if "," in cell and NUMBER[","].fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and NUMBER["."].fullmatch(cell)]
    if len(commas) <= len(points) or (delimiter == "," and points):
        # Where semicolons part the cells, decimals are usually marked by commas.
        if (
            points
            and all(map(_MAYBE_POINTED_THOUSANDS.fullmatch, points))
            and (delimiter == ";" or any(_CONTINENTAL.fullmatch(cell) for row in rows for cell in row))
        ):
            raise Error(
                f"{name}: in {points[0]!r} the point may mark decimals or thousands. For decimals pass "
                "-D hadoop_gpu.decimal=. ; thousands marks are not supported, so save the table without them"
            )
        return "."
    if all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in commas):
        raise Error(
            f"{name}: in {commas[0]!r} the comma may mark decimals or thousands. For decimals pass "
            "-D hadoop_gpu.decimal=, ; thousands marks are not supported, so to leave that column out pass "
            "-D hadoop_gpu.decimal=. and --columns"
        )
    return ","
