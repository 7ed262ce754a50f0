"""A quick way to read a whole table that holds only numbers, commas and line feeds."""

import io

import numpy as np

# From here on pyarrow's threads repay its import.
_MANY_BYTES = 4 << 20


def plain_numbers(text: bytes, width: int) -> np.ndarray | None:
    """None for any other form, and for a wrong cell: the caller's slower reader then names the cause."""
    text = text if text.endswith(b"\n") else text + b"\n"
    separators = text.translate(None, b"0123456789eE+-.")
    rows = len(separators) // width
    if len(separators) == len(text) or separators != (b"," * (width - 1) + b"\n") * rows:
        return None
    try:
        values = _by_arrow(text) if len(text) >= _MANY_BYTES else _by_numpy(text)
    except ValueError:
        return None
    return values.reshape(rows, width) if values.size == rows * width and np.isfinite(values).all() else None


def _by_numpy(text: bytes) -> np.ndarray:
    return np.loadtxt(io.BytesIO(text), delimiter=",")


def _by_arrow(text: bytes) -> np.ndarray:
    import pyarrow as pa
    from pyarrow import csv

    # As one column, since pyarrow pays for each column in each block.
    cells = csv.read_csv(
        pa.py_buffer(text.replace(b",", b"\n")),
        csv.ReadOptions(column_names=["cell"]),
        convert_options=csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=[]),
    )["cell"]
    # `to_numpy` would import pandas.
    return np.concatenate([np.frombuffer(part.buffers()[1], np.float64, len(part)) for part in cells.chunks])
