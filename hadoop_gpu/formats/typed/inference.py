"""Infers a column's type and spelling from cells sampled across a table's files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from typing import Any, NamedTuple

from hadoop_gpu.formats.tables import spellings
from hadoop_gpu.formats.tables.spellings import Spelling
from hadoop_gpu.formats.typed import moments
from hadoop_gpu.formats.typed.conversion import NULL_WORDS
from hadoop_gpu.formats.typed.description import DECLARED, FOLDER, INFERRED, JSON, UNSEEN, ColumnSpec
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    STRING,
    STRUCT,
    TIMESTAMP,
    VOID,
)
from hadoop_gpu.settings import Settings

_UNBOUNDED = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE)
_LEADING_ZERO = re.compile(r"^[^0-9.,\n]*0[0-9]", re.MULTILINE)
_PHONE = re.compile(r"\+[0-9 ]{8,}")
# What a spreadsheet saves for a formula that has failed, or for a number that is wider than its column.
_FAILED_FORMULA = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?|#{3,}|Err:5\d\d")
_FIGURE = re.compile(f"[0-9]|^{_UNBOUNDED.pattern}$", re.IGNORECASE)
# Among whole numbers, one such as `12a` or `C536` makes them all codes.
_CODE = re.compile(r"\w[\w/-]*")
_VALUES_PER_STRAY = 20
_ISO_DATES = re.compile(r"(?:[12][0-9]{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])\n)*+")
_MOST_PARSED_DATES, _FIRST_PARSED_DATES = 2000, 50
_MOMENT_TYPES = {moments.DATE: DATE, moments.NAIVE: TIMESTAMP, moments.AWARE: INSTANT}


@dataclass
class Evidence:
    """What has been seen of one column."""

    # The cells that are not null, by their file's delimiter or what stands for one. For a list, they are its items.
    cells: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    # The types that it has where a file gives them, each with that file's name if it is a binary one.
    types: dict[str, str] = field(default_factory=dict)
    is_list: bool = False

    @property
    def is_in_files(self) -> bool:
        return bool(self.types) or any(cells for source, cells in self.cells.items() if source != FOLDER)

    def add_cells(self, source: str, cells: Iterable[str]) -> None:
        self.cells[source].update(dict.fromkeys(cells))

    def add_json(self, value: Any) -> None:
        """A struct's members are columns of their own."""
        if isinstance(value, list):
            self.is_list = True
            for item in value:
                self.add_json("[]" if isinstance(item, list | dict) else item)
        elif isinstance(value, str):
            self.cells[JSON][value] = None
        elif value is not None:
            is_long = type(value) is int and not -(2**63) <= value < 2**63
            kinds = {bool: BOOLEAN, int: STRING if is_long else BIGINT, float: DOUBLE, dict: STRUCT}
            self.types.setdefault(kinds[type(value)], "")


class Inferred(NamedTuple):
    column: ColumnSpec
    # Why a job cannot read it as it is, if it cannot.
    problem: str = ""
    # A cell that has made text of a column that mostly holds numbers.
    odd_cell: str = ""


def infer(
    evidence: Mapping[str, Evidence], declared: Mapping[str, str], settings: Settings
) -> list[Inferred]:
    values = {
        name: {source: _values_among(cells) for source, cells in each.cells.items()}
        for name, each in evidence.items()
    }
    found = _infer_columns(evidence, values, declared, settings)
    # Strays must not make text of the numbers around them, which would then be compared as text.
    cleaned = {
        column.name: {
            source: cells if source == FOLDER else _without_strays(cells, bool(odd_cell))
            for source, cells in values[column.name].items()
        }
        for column, _, odd_cell in found
        if column.type == STRING and column.origin == INFERRED
    }
    if values | cleaned == values:
        return found
    again = _infer_columns(evidence, values | cleaned, declared, settings)
    return [
        first if second.column.type == STRING else second for first, second in zip(found, again, strict=True)
    ]


def _infer_columns(
    evidence: Mapping[str, Evidence], values: Mapping[str, Mapping[str, list[str]]], declared: Mapping[str, str],
    settings: Settings,
) -> list[Inferred]:  # fmt: skip
    numbers = {
        source: spellings.settle(
            {
                name: [cell for cell in own.get(source, ()) if not _UNBOUNDED.fullmatch(cell)]
                for name, own in values.items()
            },
            source,
            settings.decimal,
        )
        for source in {source for own in values.values() for source in own} - {JSON}
    }
    return [
        _infer_column(
            name,
            each,
            values[name],
            {source: found.get(name) for source, found in numbers.items()},
            declared.get(name),
            settings,
        )
        for name, each in evidence.items()
    ]


def _values_among(cells: Collection[str]) -> list[str]:
    return [cell for each in cells if (cell := each.strip(" \t")).lower() not in NULL_WORDS]


def _without_strays(cells: list[str], may_be_numbers: bool) -> list[str]:
    """Leaves out failed formulas, and a few cells such as `unknown` or `<0.1` among numbers or dates."""
    cells = list(filterfalse(_FAILED_FORMULA.fullmatch, cells)) or cells
    if may_be_numbers and not all(map(_CODE.fullmatch, filter(_FIGURE.search, cells))):
        kept = [cell for cell in cells if spellings.is_dressed_number(cell) or _UNBOUNDED.fullmatch(cell)]
    else:
        kept = list(filter(_FIGURE.search, cells))
    return kept if (len(cells) - len(kept)) * _VALUES_PER_STRAY <= len(cells) else cells


def _infer_column(
    name: str, evidence: Evidence, values: Mapping[str, list[str]], numbers: Mapping[str, Spelling | str | None],
    declared: str | None, settings: Settings,
) -> Inferred:  # fmt: skip
    types, spelled, problem = list(evidence.types), {}, ""
    usual = Spelling(settings.decimal or ".", order=settings.date_order)
    for source, cells in values.items():
        type, spelling = _type_of_cells(cells, numbers.get(source), source, usual)
        if declared and type == STRING:  # A few bad cells must not hide how the rest are spelled.
            spelling = _spelling_of_most(cells, declared, source, usual, settings)
        types.append(type)
        if isinstance(spelling, str):
            problem, spelling = spelling, usual
        spelled[source] = spelling._replace(point=".") if source == JSON else spelling
    type, has_text = _merged(types), any(cells for cells in evidence.cells.values())
    if (
        type == VOID
        and has_text
        and (
            JSON in evidence.cells
            or FOLDER in evidence.cells
            or any("" in cells for cells in evidence.cells.values())
        )
    ):
        type = STRING
    if evidence.is_list and type and not datatypes.item_of(type):
        type = datatypes.array_of(STRING if type == STRUCT else type)
    origin = DECLARED if declared else UNSEEN if VOID in (type, datatypes.item_of(type)) else INFERRED
    column = ColumnSpec(name, declared or type, origin, tuple(spelled.items()))
    if (datatypes.item_of(column.type) or column.type) in (STRING, datatypes.BINARY):
        problem = ""
    elif problem:
        problem = f"column {column.label}: {problem}. To read it as text, pass {column.flag_for(STRING)}"
    stored = [
        each
        for each in evidence.types
        if evidence.types[each] and VOID not in (each, datatypes.item_of(each))
    ]
    if not declared and not column.type:
        problem = (
            f"column {column.label} is of a type that a Table cannot read, such as a map, a list of lists or of "
            f"structs, or a time of day. To read the last as text, pass {column.flag_for(STRING)}"
        )
    elif not declared and len(stored) > 1 and type == STRING:
        where = " and ".join(f"{each or 'another type'} in {evidence.types[each]}" for each in stored)
        problem = f"column {column.label} is {where}. Choose one type, as with {column.flag_for(STRING)}"
    return Inferred(column, problem, _odd_cell(values) if column.type == STRING and not declared else "")


def _merged(types: list[str]) -> str:
    merged = VOID
    for type in types:
        if "" in (type, merged):
            return ""
        both = {merged, type}
        is_mixed = BOOLEAN in both and len(both - {VOID}) > 1
        merged = (
            TIMESTAMP
            if both == {DATE, TIMESTAMP}
            else (not is_mixed and datatypes.common_type(merged, type)) or STRING
        )
    return merged


def _odd_cell(values: Mapping[str, list[str]]) -> str:
    cells = [cell for own in values.values() for cell in own]
    others = [cell for cell in cells if not spellings.is_dressed_number(cell) or _LEADING_ZERO.match(cell)]
    return next(iter(others or cells), "") if 2 * len(others) <= len(cells) else ""


def _spelling_of_most(
    cells: list[str], declared: str, source: str, usual: Spelling, settings: Settings
) -> Spelling | str:
    if (datatypes.item_of(declared) or declared) in _MOMENT_TYPES.values():
        dates = [
            cell
            for cell in cells[:_MOST_PARSED_DATES]
            if any(_kind(cell, order) for order in moments.ORDERS[1:])
        ]
        return _type_of_moments(dates, usual)[1]
    return spellings.settle(
        {0: list(filter(spellings.is_dressed_number, cells))}, source, settings.decimal
    ).get(0, usual)


def _type_of_cells(
    cells: list[str], number: Spelling | str | None, source: str, usual: Spelling
) -> tuple[str, Spelling | str]:
    if not cells:
        return VOID, usual
    if source != JSON and all(map(_UNBOUNDED.fullmatch, cells)):
        return DOUBLE, usual
    if number:
        joined, point = "\n".join(cells), "." if isinstance(number, str) else number.point
        plain = joined if isinstance(number, str) or not number.affix else joined.replace(number.affix, "")
        is_whole = not re.search(f"[{point}eEnN]", plain)
        digits = [
            re.sub("[^-0-9]", "", cell)
            for cell in cells
            if len(cell) > 15 and not re.search(f"[{point}eE]", cell)
        ]
        is_long = any(
            len(each) > 20
            or not -(2**63 if is_whole else 2**53 - 1) <= int(each) < (2**63 if is_whole else 2**53)
            for each in digits
        )
        is_code = _LEADING_ZERO.search(joined) or all(map(_PHONE.fullmatch, cells))
        return STRING if is_long or is_code else BIGINT if is_whole else DOUBLE, number
    if source != JSON and all(cell.lower() in ("true", "false") for cell in cells):
        return BOOLEAN, usual
    return _type_of_moments(cells, usual)


def _kind(cell: str, order: str) -> int:
    text = cell.encode(errors="replace")
    return moments.read_moment(text, 0, len(text), moments.ORDERS.index(order))[0] & ~moments.IS_CUT


def _type_of_moments(cells: list[str], usual: Spelling) -> tuple[str, Spelling | str]:
    if _ISO_DATES.fullmatch("".join(f"{cell}\n" for cell in cells)):
        return DATE, usual
    # Cells of one shape are alike, unless their digits must tell the order.
    shapes = dict(zip(re.sub("[0-9]", "0", "\0".join(cells)).split("\0"), cells, strict=False))
    sample = list(dict.fromkeys([*cells[:_FIRST_PARSED_DATES], *islice(shapes.values(), _MOST_PARSED_DATES)]))
    orders = [usual.order]
    if not usual.order and not all(_kind(cell, "") for cell in sample):
        sample = list(dict.fromkeys([*sample, *cells[:: len(cells) // _MOST_PARSED_DATES + 1]]))
        orders = [
            "dmy",
            "mdy",
            *["ymd"] * any(re.match("[0-9]{2}-[0-9]{2}-[0-9]{2}(?![0-9])", cell) for cell in sample),
        ]
    fitting = [order for order in orders if all(_kind(cell, order) for cell in sample)]
    kinds = {_kind(cell, fitting[0]) for cell in sample} if fitting else set()
    if not kinds or (moments.AWARE in kinds and len(kinds) > 1):
        return STRING, usual
    if len(fitting) > 1:
        example = next(cell for cell in sample if not _kind(cell, ""))
        choices = " or ".join(f"-D hadoop_gpu.date.order={order}" for order in fitting)
        return _MOMENT_TYPES[
            max(kinds)
        ], f"dates such as {example!r} could be day-first or month-first. Pass {choices}"
    return _MOMENT_TYPES[max(kinds)], usual._replace(order=fitting[0])
