"""Says why a cell or a file does not fit its table, and what to pass so that it does."""

import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.formats.tables.spellings import is_dressed_number
from hadoop_gpu.formats.typed import moments
from hadoop_gpu.formats.typed.description import CELLS_FACT, DECLARED, JSON, TYPE_FACT, ColumnSpec, TableSpec
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import BIGINT, DATE, DOUBLE, INSTANT, STRING, TIMESTAMP


def type_fact(name: str, type: str) -> str:
    return TYPE_FACT + json.dumps([name, type])


def require_known(file_name: str, types: Iterable[tuple[str, str]], table: TableSpec) -> None:
    """Takes the name and the type of each of a file's columns."""
    known = {datatypes.folded(each.name) for each in table.columns}
    new = [each for each in types if datatypes.folded(each[0]) not in known] if table.is_copied else []
    if new:
        message = f"{file_name} has the column {datatypes.label_of(new[0][0])!r}, which the samples lacked"
        raise StartAgain(message, {type_fact(*each): file_name for each in new})


def facts_of_new_keys(line: str, table: TableSpec) -> dict[str, str]:
    """For a line of JSON that has keys which the table lacks."""

    def names_in(name: str, value: Any) -> list[str]:
        members = value.items() if isinstance(value, dict) else ()
        return [
            name,
            *(own for key, each in members for own in names_in(name + datatypes.MEMBER + key, each)),
        ]

    known, facts = {datatypes.folded(each.name) for each in table.columns}, dict[str, str]()
    with contextlib.suppress(ValueError, RecursionError, AttributeError):
        for key, value in json.loads(line, strict=False).items():
            if new := [name for name in names_in(key, value) if datatypes.folded(name) not in known]:
                facts[CELLS_FACT + json.dumps([key, JSON, new[0]])] = json.dumps([[json.dumps(value), False]])
    return facts


def place_in(file_name: str, name: str, own: Sequence[str], known: Sequence[str]) -> int | None:
    """Finds a table's column among a file's. One that differs in case will do, unless the table has that one too."""
    places = [at for at in datatypes.places_of(name, own) if own[at] == name or own[at] not in known]
    if len(places) > 1:
        raise Error(f"{file_name} has several columns named {name!r}; rename all but one")
    return places[0] if places else None


def reason(column: ColumnSpec, cell: str, source: str) -> str:
    start, cell = (
        f"column {column.label} holds {cell[:60]!r}",
        cell.strip(" \t"),
    )
    if re.search("[\udc80-\udcff]", cell) or column.type == STRING:
        return (
            f"{start}, which is not UTF-8; pass the file's --encoding, or {column.flag_for(datatypes.BINARY)}"
        )
    text, own = cell.encode(), column.type
    kind, *by_order = (
        moments.read_moment(text, 0, len(text), order)[0]
        for order in (moments.ORDERS.index(column.spelling(source).order), 1, 2)
    )
    if own in (DATE, TIMESTAMP, INSTANT) and not kind and any(by_order):
        return (
            f"{start}, whose day and month are not in the order of the rest; pass -D "
            f"hadoop_gpu.date.order=dmy or mdy, or {column.flag_for(STRING)}"
        )
    if own in (DATE, TIMESTAMP, INSTANT) and kind:
        fitting = (
            "timestamptz"
            if moments.AWARE in (kind & ~moments.IS_CUT, moments.AWARE * (own == INSTANT))
            else TIMESTAMP
        )
        effect = " to cut it to microseconds" if kind & moments.IS_CUT else ""
        return f"{start}, which is not a {own}; pass {column.flag_for(fitting)}{effect}"
    whose = "its declared type" if column.origin == DECLARED else "the type that its other values have"
    choices = [STRING]
    if re.fullmatch(r"[-+]?[1-9][0-9]{15,28}", cell) and own in (BIGINT, DOUBLE):
        choices.insert(0, datatypes.decimal(datatypes.MOST_DIGITS, 0 if own == BIGINT else 9))
    elif re.fullmatch(r"[-+]?[0-9]+", cell) and own in (BIGINT, DOUBLE) and source != JSON:
        choices.append(own)
    elif is_dressed_number(cell) and column.origin == DECLARED and own != DOUBLE:
        choices.insert(0, DOUBLE)
    return f"{start}, which does not fit {own}, {whose}; pass {' or '.join(map(column.flag_for, choices))}"


def not_json(line: str) -> str:
    try:
        json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        return f"it is not a line of JSON ({getattr(error, 'msg', 'it is nested too deeply')})"
    return "it is not a JSON object"
