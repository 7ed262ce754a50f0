"""Which of a table's columns make a record, and which one is its id, whatever the format."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables.cells import MAX_COLUMNS, split_cells
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.settings import Settings

# What pandas and R call the row numbers that they write in front of a table.
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
Names = tuple[str, ...] | None


class Choice(NamedTuple):
    cells: int
    names: Names
    columns: tuple[int, ...] = ()
    id_column: int | None = None
    # Columns that were left out only because the first rows show nothing in them but a placeholder.
    unseen: tuple[int, ...] = ()
    has_titles: bool = False

    def label(self, column: int) -> str:
        return (self.names and self.names[column]) or str(column)

    def labels(self) -> list[str]:
        return list(map(self.label, self.columns))

    def for_other_files(self) -> str:
        wanted = [*self.columns, *([] if self.id_column is None else [self.id_column])]
        names = self.names and [self.names[column] for column in wanted]
        unseen = [self.names[column] for column in self.unseen] if self.names else []
        return json.dumps([wanted, names, self.cells, True, self.has_titles, self.unseen, unseen])

    def layout(self) -> "Layout":
        return Layout(
            list(self.columns),
            list(map(self.names.__getitem__, self.columns)) if self.names else None,
            self.cells,
        )


class Layout(NamedTuple):
    """Where a model's columns were in the table that it was fitted on."""

    positions: list[int]
    names: list[str] | None
    width: int

    def for_other_files(self) -> str:
        return json.dumps([*self, False])


class FirstFile(NamedTuple):
    """What other files follow. The id column comes after the features, unless they are a model's."""

    positions: list[int]
    names: list[str] | None
    width: int
    is_input: bool
    has_titles: bool = True
    unseen: Sequence[int] = ()
    unseen_names: Sequence[str] = ()

    def unseen_in(self, names: Names, cells: int) -> list[int]:
        if names and self.names:
            wanted = set(map(folded, self.unseen_names))
            return [column for column, name in enumerate(names) if folded(name) in wanted]
        return [column for column in self.unseen if column < cells]


def first_file(settings: Settings) -> FirstFile | None:
    return FirstFile(*json.loads(settings.first_file_columns)) if settings.first_file_columns else None


def check_width(name: str, cells: int) -> None:
    if cells > MAX_COLUMNS:
        raise Error(f"{name} has more columns than the limit of {MAX_COLUMNS:,}")


def unread_vectors(name: str, label: str, what: str) -> Error:
    return Error(
        f"{name}: column {label} holds {what}, which cannot be read. Save each number as a column, or the "
        "vectors as Parquet lists; to use other columns alone, pass --columns"
    )


def is_index(names: Names, column: int) -> bool:
    if not names:
        return False
    return (column == 0 and not names[0]) or bool(_INDEX_NAME.fullmatch(names[column]))


def choose(name: str, settings: Settings, names: Names, cells: int, numeric: Sequence[int]) -> Choice:
    check_width(name, cells)
    finder, id_column = Finder(name, names, cells), None
    if first := first_file(settings):
        columns = _as_in_first_file(finder, first, settings)
        if settings.id_column:
            id_column = columns.pop() if first.is_input else finder.one(settings.id_column)
        if id_column in columns:
            raise Error(f"{name}: column {id_column} is one of the model's, so it cannot be the id column")
    else:
        if settings.id_column:
            id_column = finder.one(settings.id_column)
        if settings.columns:
            columns = _listed(finder, settings.columns, id_column)
        else:
            columns = [column for column in numeric if column != id_column]
            columns = [column for column in columns if not is_index(names, column)] or columns
    if not columns:
        besides = "" if id_column is None else ", besides the id column"
        raise Error(f"{name} has no column of numbers in its first rows{besides}")
    finder.check(max(*columns, id_column or 0))
    if len(set(columns)) < len(columns):
        raise Error(f"{name}: column {Counter(columns).most_common(1)[0][0]} is chosen twice")
    return Choice(cells, names, tuple(columns), id_column)


def with_weights(name: str, settings: Settings, choice: Choice, wanted: str) -> Choice:
    """Puts the weight column after the features. As with an id, a range of columns may span it."""
    finder = Finder(name, choice.names, choice.cells)
    column = finder.one(wanted)
    if column == choice.id_column:
        raise Error(f"column {wanted} cannot be both the id column and the weight column")
    if first_file(settings):
        if column in choice.columns:
            raise Error(f"{name}: column {wanted} is one of the model's, so it cannot be the weight column")
    elif settings.columns and any(
        not finder.several(item) and finder.one(item) == column for item in split_cells(settings.columns, ",")
    ):
        raise Error(f"column {wanted} is the weight column, so it cannot also be in --columns")
    features = [each for each in choice.columns if each != column]
    if not features:
        raise Error(f"{name} has no column of numbers in its first rows, besides the weight column")
    unseen = tuple(each for each in choice.unseen if each != column)
    return choice._replace(columns=(*features, column), unseen=unseen)


class Finder:
    """A name matches exactly, or else whatever its letter case."""

    def __init__(self, name: str, names: Names, cells: int) -> None:
        self.name, self.names, self.cells = name, names, cells
        self._exact, self._folded = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for column, label in enumerate(names or ()):
            self._exact[label].append(column)
            self._folded[folded(label)].append(column)

    def places(self, label: str) -> list[int]:
        return self._exact.get(label) or self._folded.get(folded(label), [])

    def check(self, column: int) -> int:
        if column >= self.cells:
            raise Error(f"{self.name} has no column {column}: its {self.cells} columns are numbered from 0")
        return column

    def one(self, item: str) -> int:
        if not self.places(item) and re.fullmatch(r"\d{1,18}", item, re.ASCII):
            return self.check(int(item))
        return self.named(item)

    def named(self, label: str) -> int:
        if self.names is None:
            raise Error(f"{self.name} has no header, so column {label!r} must be given by number")
        found = self.places(label)
        if len(found) != 1:
            shown = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
            if not (found or label.isascii() or shown.isascii()):
                shown += ". If these names are garbled, pass the file's --encoding"
            raise Error(
                f"{self.name} has {'several columns' if found else 'no column'} named {label!r}: {shown}"
            )
        return found[0]

    def several(self, item: str) -> range | None:
        """The columns of a range, or those that a list expands to."""
        if self.places(item):
            return None
        if span := re.fullmatch(r"(\d{1,18})-(\d{1,18})", item, re.ASCII):
            if int(span[2]) < int(span[1]):
                raise Error(f"the range of columns {item} runs backwards")
            return range(int(span[1]), self.check(int(span[2])) + 1)
        length = 0
        while self.places(f"{item}[{length}]"):
            length += 1
        return range(first := self.named(f"{item}[0]"), first + length) if length else None


def _listed(finder: Finder, text: str, id_column: int | None) -> list[int]:
    columns: list[int] = []
    for item in split_cells(text, ","):
        if span := finder.several(item):
            columns += [column for column in span if column != id_column]
        elif finder.one(item) == id_column:
            raise Error(f"column {item} is the id column (--id-column), so it cannot also be in --columns")
        else:
            columns.append(finder.one(item))
        if len(columns) > finder.cells:
            break  # One is there twice, which the caller reports.
    return columns


def _as_in_first_file(finder: Finder, first: FirstFile, settings: Settings) -> list[int]:
    columns, labels, first_cells, is_input = first[:4]
    names, cells = finder.names, finder.cells
    if names and labels:
        is_same = [names[column] if column < cells else None for column in columns] == labels
        return columns if is_same else list(map(finder.named, labels))
    if cells == first_cells or re.fullmatch(r"[\d\s,-]+", settings.columns):
        return columns
    if is_input:
        raise Error(f"{finder.name} has {cells} columns, but the first file has {first_cells}")
    if cells == len(columns):  # The model's columns alone.
        return list(range(cells))
    raise Error(
        f"{finder.name} has {cells} columns, but the model was fitted on {len(columns)} of {first_cells}; "
        "choose them with --columns"
    )
