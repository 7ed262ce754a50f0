"""What the submitter has learnt of a table, and a task needs in order to read it."""

import shlex
from typing import Any, NamedTuple

from hadoop_gpu.columns.schema import spell_column
from hadoop_gpu.formats.tables.spellings import Spelling
from hadoop_gpu.kernels.datatypes import label_of

# Where a column's type comes from: a schema, the values, or a guess for a column that has shown only nulls.
DECLARED, INFERRED, UNSEEN = "declared", "inferred", "unseen"
# These start the names of facts: more cells of a column, and the type that it has in a binary file.
CELLS_FACT, TYPE_FACT = "cells ", "type "
# These stand for a delimiter, where cells come from JSON or from the names of folders.
JSON, FOLDER = "json", "folder"
DELIMITED = "delimited"
# Parquet, if there is enough of it to repay the kernels that decode its pages.
PAGES = "pages"
# The delimiter of Hive's text.
HIVE = "\x01"


class ColumnSpec(NamedTuple):
    name: str
    type: str
    origin: str = INFERRED
    # Files with different delimiters may spell their values differently too.
    spellings: tuple[tuple[str, Spelling], ...] = ()

    @property
    def label(self) -> str:
        return label_of(self.name)

    def spelling(self, delimiter: str) -> Spelling:
        return dict(self.spellings).get(delimiter, Spelling())

    def flag_for(self, type: str) -> str:
        return f"--schema {shlex.quote(spell_column(self.name, type))}"


class TableSpec(NamedTuple):
    # Those that are read.
    columns: tuple[ColumnSpec, ...] = ()
    # Every column of the files. Those of the first file come first, in order, and `width` says how many they are.
    names: tuple[str, ...] = ()
    width: int = 0
    has_header: bool = True
    # Whether a row of empty cells is data, as it may be if every column has nulls.
    keeps_empty_rows: bool = False
    # The encoding of the files, if they are not in Unicode.
    code_page: str = ""
    # The kinds of file that were seen, whose kernels are worth sending with a job: JSON, DELIMITED, PAGES or "binary".
    formats: tuple[str, ...] = ()
    # Whether every column goes to the output, so that one which the samples missed must not be passed over.
    is_copied: bool = False


def from_json(found: tuple[Any, ...]) -> TableSpec:
    columns = (
        ColumnSpec(name, type, origin, tuple((mark, Spelling(*each)) for mark, each in spellings))
        for name, type, origin, spellings in found[0]
    )
    return TableSpec(tuple(columns), *found[1:])
