"""Gathers what samples of a table's files show of its columns."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from hadoop_gpu.columns.schema import parse_schema
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables import dialect
from hadoop_gpu.formats.tables.cells import raw_cells, unquoted
from hadoop_gpu.formats.tables.columns import check_width
from hadoop_gpu.formats.typed import folders
from hadoop_gpu.formats.typed.description import (
    CELLS_FACT,
    DELIMITED,
    FOLDER,
    HIVE,
    JSON,
    PAGES,
    TYPE_FACT,
    TableSpec,
)
from hadoop_gpu.formats.typed.inference import Evidence, Inferred, infer
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import MEMBER, STRING
from hadoop_gpu.settings import Settings

_NEEDS_NO_QUOTES = re.compile(r'"([-+]?[0-9.]+(e[-+]?[0-9]+)?|true|false)"', re.IGNORECASE)
_DEEPEST_STRUCT = 16


class TableSurvey(NamedTuple):
    # It has no columns yet, as a job reads only some.
    table: TableSpec
    columns: list[Inferred]
    # Whether every file was sampled.
    has_seen_all: bool
    # For a column that has shown only nulls, the type to try first.
    guess: str = ""
    # Whether the samples had no rows, so that only the schema and the folders have given types.
    is_blank: bool = False


class Sampler:
    def __init__(self, settings: Settings, schema: str, folder_keys: Sequence[str]) -> None:
        self._settings, self._declared = settings, dict(parse_schema(schema) + parse_schema(settings.schema))
        self._evidence: dict[str, Evidence] = {}
        self._have_nulls: set[str] = set()
        self._has_rows = False
        # Until a file has been seen, the names are the schema's.
        names = [name for name in self._declared if not datatypes.places_of(name, folder_keys)]
        self.table = TableSpec(
            names=() if all(re.fullmatch(r"_c\d+", name) for name in names) else tuple(names)
        )

    def add_text(
        self, name: str, form: dialect.Dialect, samples: Iterable[tuple[bytes, int]], rows: int
    ) -> None:
        """Each sample comes with the place of its first record. It takes so many rows of each."""
        settings = self._settings._replace(
            quotes=form.quotes, escape="backslash" if form.has_escapes else "quote", encoding=form.encoding
        )
        lines = [
            line.text
            for data, start in samples
            for line in islice(dialect.lines_of(data, start, settings), rows)
        ]
        if form.delimiter == JSON:
            self._add_json(name, lines)
        elif form.choice.cells:
            self._add_delimited(
                name, form, [line for line in lines if not any(each.matches(line) for each in form.not_data)]
            )

    def add_types(self, name: str, types: Sequence[tuple[str, str]], has_pages: bool) -> None:
        kind = PAGES if has_pages else "binary"
        for own, (_, type) in zip(self._adopt([each for each, _ in types], kind), types, strict=True):
            self._evidence[own].types.setdefault(type, name)

    def add_folders(self, paths: Iterable[str]) -> None:
        """A column of the files' own is not replaced by a folder's."""
        for path in {path.rpartition("/")[0] + "/": None for path in paths}:
            for key, value in folders.values_in(path).items():
                if places := datatypes.places_of(key, names := list(self._evidence)):
                    key = names[places[0]]
                self._evidence.setdefault(key, Evidence()).add_cells(FOLDER, [] if value is None else [value])

    def add_facts(self, facts: Mapping[str, str]) -> None:
        """Takes what an earlier run of the job has met."""
        for fact, value in facts.items():
            if fact.startswith(TYPE_FACT):
                name, type = json.loads(fact.removeprefix(TYPE_FACT))
                self._evidence.setdefault(name, Evidence()).types.setdefault(type, value)
            elif fact.startswith(CELLS_FACT):
                name, source, _ = json.loads(fact.removeprefix(CELLS_FACT))
                for cell, is_quoted in json.loads(value):
                    if source != JSON:
                        self._add_cells(name, source, [cell])
                    else:
                        self._add_value(name, cell if is_quoted else _loaded(cell, cell), 0)

    def finish(self, has_seen_all: bool) -> TableSurvey:
        names, declared = list(self._evidence), {}
        for name, type in self._declared.items():
            places = datatypes.places_of(name, names) or datatypes.places_of(
                name, list(map(datatypes.label_of, names))
            )
            if not places and has_seen_all and self.table.width and JSON not in self.table.formats:
                try:
                    datatypes.place_of(name, names)
                except LookupError as error:
                    raise Error(
                        f"the schema does not fit: {error}. If the files have no header, pass -D "
                        "hadoop_gpu.header=false"
                    ) from None
            if not places:
                self._evidence[name] = Evidence()
                self.table = self.table._replace(
                    names=(*self.table.names, *[name] * (name not in self.table.names))
                )
            declared[names[places[0]] if places else name] = type
        own = self.table.names[: self.table.width]
        keeps_empty_rows = self._has_rows and len(own) > 1 and self._have_nulls.issuperset(own)
        return TableSurvey(
            self.table._replace(keeps_empty_rows=keeps_empty_rows or self._settings.keep_empty_rows),
            infer(self._evidence, declared, self._settings),
            has_seen_all,
            is_blank=not any(each.is_in_files for each in self._evidence.values()),
        )

    def _adopt(self, own: Sequence[str], kind: str) -> list[str]:
        """Returns the table's name for each of a file's columns, and adds those that are new."""
        table = self.table if self.table.width else self.table._replace(names=tuple(own), width=len(own))
        others = sorted(set(table.names).difference(own))
        found = [
            name
            if name in self._evidence or len(places := datatypes.places_of(name, others)) != 1
            else others[places[0]]
            for name in own
        ]
        new = [name for name in found if name not in self._evidence]
        self._evidence |= {name: Evidence() for name in new}
        names = (*table.names, *new) if self.table.width else table.names
        check_width("the table", len(names))
        self.table = table._replace(names=names, formats=tuple(dict.fromkeys((*table.formats, kind))))
        return found

    def _add_delimited(self, name: str, form: dialect.Dialect, lines: list[str]) -> None:
        width, table = form.choice.cells, self.table
        if not (form.choice.names or table.width):
            if table.names and len(table.names) != width:
                raise Error(
                    f"{name} seems to have no header, so the schema must name all its {width} columns in order, but it "
                    f"names {len(table.names)}. If the first row is a header, pass -D hadoop_gpu.header=true"
                )
            self.table = table._replace(has_header=False)
        names = self._adopt(
            form.choice.names or table.names[:width] or [f"_c{at}" for at in range(width)], DELIMITED
        )
        rows = [raw_cells(line, form.delimiter, form.quotes != "text", form.has_escapes) for line in lines]
        rows = [row for row in rows if (len(row) >= width or form.delimiter == HIVE) and not any(row[width:])]
        columns = [dict.fromkeys(cells) for cells in zip_longest(*rows, fillvalue="")]
        self._has_rows |= bool(rows)
        self._have_nulls.update(
            own for own, cells in zip(names, columns, strict=False) if "" in cells or "\\N" in cells
        )
        filled = [[cell for cell in cells if cell not in ("", "\\N")] for cells in columns]
        has_quotes = form.quotes != "text" and any('"' in line for line in lines)
        quotes_text = has_quotes and any(cell[0] != '"' for cells in filled for cell in cells)
        for own, cells in zip(names, filled, strict=False):
            if quotes_text and cells and all(map(_NEEDS_NO_QUOTES.fullmatch, cells)):
                self._evidence[own].types.setdefault(STRING, "")
            if has_quotes:
                cells = [unquoted(cell, form.has_escapes) for cell in cells if quotes_text or cell != '""']
            self._add_cells(own, form.delimiter, cells)

    def _add_cells(self, name: str, source: str, cells: list[str]) -> None:
        evidence = self._evidence[name]
        evidence.is_list |= source == HIVE and any("\x02" in cell for cell in cells)
        is_split = source == HIVE and evidence.is_list
        evidence.add_cells(
            source, [item for cell in cells for item in cell.split("\x02")] if is_split else cells
        )

    def _add_json(self, name: str, lines: list[str]) -> None:
        self._adopt([], JSON)
        for record in (_loaded(line, None) for line in lines):
            for key, value in record.items() if isinstance(record, dict) else ():
                self._add_value(key, value, 0)

    def _add_value(self, name: str, value: Any, depth: int) -> None:
        if name not in self._evidence:
            (name,) = self._adopt([name], JSON)
        self._evidence[name].add_json(value)
        for key, member in value.items() if isinstance(value, dict) and depth < _DEEPEST_STRUCT else ():
            self._add_value(name + MEMBER + key, member, depth + 1)


def _loaded(text: str, otherwise: Any) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return otherwise
