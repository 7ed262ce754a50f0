"""Small tables of numbers that are read whole, on the host: side inputs and starting centres."""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.settings import Settings
from hadoop_gpu.wsp.tables import formats
from hadoop_gpu.wsp.tables.cells import nonblank_lines
from hadoop_gpu.wsp.tables.columns import is_index
from hadoop_gpu.wsp.tables.dialect import detect, explain
from hadoop_gpu.wsp.tables.plain import plain_numbers


def load_array(path: str, columns: Sequence[str] = ()) -> np.ndarray:
    """Reads a `.npy` file or a text table. If a table's header has all these columns, they are taken by name."""
    try:
        if path.endswith(".npy"):
            return _read_npy(path)
        with open(path, "rb") as file:
            return _read_table(path, file.read(), columns)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_npy(path: str) -> np.ndarray:
    from tokenize import TokenError

    try:
        return np.load(path, allow_pickle=False)
    except (TokenError, MemoryError) as error:
        raise ValueError(f"its header is damaged ({error})") from None


def _read_table(name: str, data: bytes, columns: Sequence[str]) -> np.ndarray:
    if (form := formats.form_of(data)) in formats.WIDE_TEXT:
        data = data.decode(form, "replace").encode()
    elif form in formats.BINARY:
        raise Error(f"{name} is {form}, but must be a text table, or an array whose name ends in .npy")
    first = next((line.text for line in nonblank_lines(data, b"")), "")
    has_words = first.startswith(",") or any(sign.isalpha() and sign not in "eE" for sign in first)
    dialect = detect(name, data, Settings(header="auto" if has_words else "false"))
    if dialect is None or not dialect.choice.columns:
        raise Error(f"{name} holds no rows")
    names = dialect.choice.names
    chosen = [column for column in range(dialect.choice.cells) if not is_index(names, column)]
    if names and columns and set(columns) <= set(names):
        chosen = list(map(names.index, columns))
    if (dialect.delimiter, dialect.decimal) == (",", "."):
        plain = plain_numbers(data[dialect.data_start :], dialect.choice.cells)
        if plain is not None:
            return plain.take(chosen, axis=1)
    dialect, rows = dialect._replace(choice=dialect.choice._replace(columns=tuple(chosen))), []
    for line in nonblank_lines(data, b"", dialect.data_start):
        if problem := explain(line.text, dialect):
            raise Error(f"{name}: {problem}: {line.text[:200]!r}")
        cells = dialect.split(line.text)
        rows.append([float(cells[column].replace(",", ".")) for column in chosen])
    return np.array(rows)
