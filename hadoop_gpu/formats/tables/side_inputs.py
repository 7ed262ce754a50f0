"""Small tables of numbers that are read whole, on the host: side inputs and starting centres."""

from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.pieces import whole_text
from hadoop_gpu.formats.tables import headings
from hadoop_gpu.formats.tables.binary import LONG
from hadoop_gpu.formats.tables.cells import is_number, nonblank_lines, split_cells, value_of
from hadoop_gpu.formats.tables.columns import Finder, is_index
from hadoop_gpu.formats.tables.delimiters import DELIMITERS
from hadoop_gpu.formats.tables.dialect import Dialect, detect
from hadoop_gpu.formats.tables.plain import plain_numbers
from hadoop_gpu.formats.tables.reasons import doubtful_point, explain, undressed
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.settings import Settings

_ROUNDING = Settings(round_integers=True)
_TOP_LINES = 8


def load_array(
    path: str,
    data_names: Sequence[str] | None = None,
    settings: Settings = _ROUNDING,
    are_centres: bool = False,
) -> np.ndarray:
    """Reads a `.npy` file or a text table. `data_names` are those of the input's columns, if it has a header."""
    try:
        with open(path, "rb") as file:
            if path.endswith(".npy") or signatures.form_of(file.peek()) == signatures.NPY:
                return _read_npy(file)
        return _read_table(path, data_names or (), settings, are_centres)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def load_centres(path: str, data_names: Sequence[str] | None, settings: Settings) -> np.ndarray:
    return load_array(path, data_names, settings._replace(round_integers=True), are_centres=True)


def match_columns(
    name: str, names: Sequence[str], data_names: Sequence[str] | None, are_centres: bool = False
) -> list[int]:
    """A table's columns, in the order of the input's if it has the same names. With none in common, as they are.

    Centres may have more columns, which are left out. Names that agree in part are refused where taking the
    columns by position would contradict them.
    """
    own = [column for column in range(len(names)) if not is_index(tuple(names), column)]
    data_names, finder = data_names or (), Finder(name, tuple(names), len(names))
    if [names[column] for column in own] == list(data_names):
        return own
    shared = {
        at: finder.named(label) for at, label in enumerate(data_names) if label and finder.places(label)
    }
    found = list(shared.values())
    if len(set(found)) == len(data_names) > 0 and (are_centres or len(own) == len(found)):
        return found
    is_moved = len(own) == len(data_names) and any(own[at] != column for at, column in shared.items())
    if found and (are_centres or is_moved or found != sorted(set(found))):
        raise Error(
            f"{name} has the columns {_listed([names[column] for column in own])}, which agree only in part with "
            f"the input's: {_listed(data_names)}. Give it the same names, or no names to take them by position"
        )
    return own


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:30]) + ", ..." * (len(names) > 30)


def _read_npy(file: BinaryIO) -> np.ndarray:
    from tokenize import TokenError

    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (TokenError, MemoryError) as error:
        raise ValueError(f"its header is damaged ({error})") from None
    if file.read(1):
        raise ValueError("more follows the array")
    return array


def _read_table(name: str, data_names: Sequence[str], settings: Settings, are_centres: bool) -> np.ndarray:
    data, encoding = whole_text(name, settings.encoding)
    if (form := signatures.form_of(data)) in signatures.BINARY:
        raise Error(f"{name} is {form}, but must be a text table or an uncompressed .npy file")
    header = _header_setting(name, data, encoding, data_names)
    own = Settings(header=header, encoding=encoding, keep_totals=settings.keep_totals)
    try:
        dialect = _dialect_of(name, data, own)
    except Error:  # The input's decimal mark may not be this table's, so it only settles a doubt.
        dialect = _dialect_of(name, data, own._replace(decimal=settings.decimal))
    if dialect is None or not dialect.choice.columns:
        raise Error(f"{name} holds no rows")
    names = dialect.choice.names
    chosen = match_columns(name, names, data_names, are_centres) if names else range(dialect.choice.cells)
    dialect = dialect._replace(choice=dialect.choice._replace(columns=tuple(chosen)))
    if (dialect.delimiter, dialect.decimal) == (",", ".") and not dialect.not_data:
        plain = plain_numbers(data[dialect.data_start :], dialect.choice.cells)
        if plain is not None and (settings.round_integers or abs(plain).max() < LONG):
            return plain.take(chosen, axis=1)
    return _line_by_line(name, data, dialect, settings.round_integers)


def _dialect_of(name: str, data: bytes, settings: Settings) -> Dialect | None:
    if (dialect := detect(name, data, settings)) and dialect.assumes_point and b"." in data:
        lines = nonblank_lines(data, b"", dialect.data_start, dialect.encoding)
        if doubt := doubtful_point((line.text for line in lines), dialect):
            raise Error(f"{name}: {doubt}")
    return dialect


def _header_setting(name: str, data: bytes, encoding: str, data_names: Sequence[str]) -> str:
    """A first row of numbers is data, such as a grid, unless they are the input's names."""
    first, *rest = [line.text for line in islice(nonblank_lines(data, b"", 0, encoding), _TOP_LINES)] or [""]
    has_words = first.startswith(",") or any(sign.isalpha() and sign not in "eE" for sign in first)
    if any(map(is_number, data_names)):
        wanted = set(map(folded, data_names))
        if any(wanted <= set(map(folded, split_cells(first, mark))) for mark in DELIMITERS):
            if not has_words and max(map(len, wanted)) < 3 and not any("." in line for line in rest):
                raise Error(
                    f"{name}: {first[:80]!r} may be a header, as the input has these names, or a row. "
                    "Write the rows' numbers with a decimal point"
                )
            return "true"
    rows = [split_cells(line, ",") for line in (first, *rest)]
    is_from_pandas = (
        headings.is_numbered(rows[0]) and len({"." in cell for row in rows[1:] for cell in row}) == 1
    )
    if is_from_pandas and headings.may_be_header(rows, list(range(len(rows[0]))), False):
        raise Error(
            f"{name}: {first[:80]!r} may be the header that pandas gives unnamed columns, or a row. "
            "Save it with header=False, or write that row's numbers with a decimal point"
        )
    return "auto" if has_words else "false"


def _line_by_line(name: str, data: bytes, dialect: Dialect, rounds: bool) -> np.ndarray:
    rows = []
    for line in nonblank_lines(data, b"", dialect.data_start, dialect.encoding):
        if problem := explain(line.text, dialect, rounds):
            raise Error(f"{name}: {problem}: {line.text[:200]!r}")
        cells = undressed(dialect.split(line.text), dialect)
        rows.append([value_of(cells[column]) for column in dialect.choice.columns])
    return np.array(rows)
