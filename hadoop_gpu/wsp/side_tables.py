"""Small tables of numbers that are read whole, on the host: side inputs and starting centres."""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.dialect import detect, explain, nonblank_lines, split_cells
from hadoop_gpu.wsp.settings import Settings


def load_array(path: str, columns: Sequence[str] = ()) -> np.ndarray:
    """Reads a `.npy` file or a text table. If a table's header has all these columns, they are taken by name."""
    try:
        if path.endswith(".npy"):
            return np.load(path, allow_pickle=False)
        with open(path, "rb") as file:
            return _read_table(path, file.read(), columns)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_table(name: str, data: bytes, columns: Sequence[str]) -> np.ndarray:
    first, _ = next(nonblank_lines(data, b""), ("", 0))
    has_words = any(sign.isalpha() and sign not in "eE" for sign in first)
    dialect = detect(name, data, Settings(header="auto" if has_words else "false"))
    if dialect is None or not dialect.columns:
        raise Error(f"{name} holds no rows")
    by_name = dialect.names and columns and set(columns) <= set(dialect.names)
    chosen = map(dialect.names.index, columns) if dialect.names and by_name else range(dialect.cells)
    dialect, rows = dialect._replace(columns=tuple(chosen)), []
    for line, _ in nonblank_lines(data[dialect.data_start :], b""):
        if problem := explain(line, dialect):
            raise Error(f"{name}: {problem}: {line[:200]!r}")
        cells = split_cells(line, dialect.delimiter)
        rows.append([float(cells[column].replace(dialect.decimal, ".")) for column in dialect.columns])
    return np.array(rows)
