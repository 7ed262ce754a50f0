"""Says on the host what the device found wrong with a row of text."""

import math
from collections.abc import Iterable

from hadoop_gpu.formats.tables import headings, summaries
from hadoop_gpu.formats.tables.cells import (
    MISSING,
    NUMBER,
    decoded,
    encoded,
    has_word,
    is_number,
    is_rounded,
    leaves_quote_open,
    value_of,
)
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.spellings import doubt_about, has_two_readings, undress


def explain(line: str, dialect: Dialect, rounds: bool = True) -> str | None:
    """What is wrong with a row, if anything. `rounds` allows whole numbers that float64 cannot hold."""
    cells, choice = dialect.split(line), dialect.choice
    for known in dialect.not_data:
        if known.matches(line):
            return known.reason
    if not any(map(is_number, cells)) and choice.names == tuple(dialect.split(line.removeprefix("\ufeff"))):
        return headings.REPEATED
    hint = ""
    if dialect.quotes != "text" and line.count('"') % 2:
        hint = " (it has an odd quote)"
    elif not any(is_number(cell) or MISSING.fullmatch(cell) for cell in cells):
        hint = (
            " (if it is a title or the header, give the lines above the header as -D hadoop_gpu.title.rows=N)"
        )
    elif not choice.names and any(map(has_word, cells)):
        hint = " (if it is the header, pass -D hadoop_gpu.header=true)"
    if len(cells) < choice.cells or any(cells[choice.cells :]):
        return f"expected {choice.cells} cells but found {len(cells)}{hint}"
    cells = undressed(cells, dialect)
    for column in choice.columns:
        cell = cells[column]
        if not NUMBER[dialect.decimal].fullmatch(cell) or math.isinf(value_of(cell)):
            if is_number(cell) and not NUMBER[dialect.decimal].fullmatch(cell):
                hint = f" with the decimal mark {dialect.decimal!r} (which -D hadoop_gpu.decimal sets)"
            return (
                f"column {choice.label(column)} holds {cell[:40].rstrip(chr(0))!r}, not a finite "
                f"number{' like its others' * (column in dict(dialect.dressed) and not hint)}{hint}"
            )
    if summaries.is_labelled(cells, dict(dialect.searches), dialect.encoding):
        return summaries.REASON
    for column in () if rounds else choice.columns:
        if is_rounded(cells[column]):
            return long_integer(choice.label(column), cells[column][:40])
    if dialect.quotes != "text" and leaves_quote_open(line, dialect.delimiter):
        return "a quote is not closed"
    return None


def undressed(cells: list[str], dialect: Dialect) -> list[str]:
    """Returns a row's cells with plain numbers for dressed ones. One that is unlike its column is no number."""
    cells = list(cells)
    for column, spelling in dialect.dressed:
        text = bytearray(encoded(cells[column], dialect.encoding))
        plain = decoded(
            bytes(text[: undress(text, 0, len(text), spelling.words(dialect.encoding).tolist())]),
            dialect.encoding,
        )
        cells[column] = plain if is_number(plain) else cells[column] + "\0" * is_number(cells[column])
    return cells


def long_integer(label: str, number: str) -> str:
    return (
        f"column {label} holds {number}, a whole number that float64 cannot hold exactly; leave that column "
        "out, allow rounding with -D hadoop_gpu.round.integers=true, or keep it exact as text in a Lines job or "
        "as int64 in a .npy parameter"
    )


def late_number(line: str, dialect: Dialect) -> str:
    cells, choice = dialect.split(line), dialect.choice
    column = next((c for c in choice.unseen if c < len(cells) and is_number(cells[c])), choice.unseen[0])
    return (
        f"column {choice.label(column)} holds a number, but was left out because the first rows have none in "
        "it; choose the columns with --columns"
    )


def doubtful_point(lines: Iterable[str], dialect: Dialect) -> str | None:
    """Asks about the first point among the chosen cells, unless one of them can only mark decimals."""
    doubt = None
    for cells in map(dialect.split, lines):
        for column in (each for each in dialect.choice.columns if each < len(cells) and "." in cells[each]):
            if not has_two_readings(cells[column]):
                return None
            doubt = doubt or f"column {dialect.choice.label(column)}: {doubt_about(cells[column])}"
    return doubt
