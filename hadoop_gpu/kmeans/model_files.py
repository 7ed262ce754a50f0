"""A model on disk: `centers.csv` and `summary.json`."""

import importlib.util
import io
import json
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables.columns import Layout
from hadoop_gpu.formats.tables.plain import plain_numbers
from hadoop_gpu.kmeans.lloyd import Model
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.versions import require_format

_FORMAT = 1
_MANY_NUMBERS = 400_000


class Saved(NamedTuple):
    centers: np.ndarray
    layout: Layout
    scales: np.ndarray


def summary_text(reader: Reader, model: Model, standardized: bool) -> bytes:
    summary = {
        "format": _FORMAT,
        "k": len(model.centers),
        "inertia": model.inertia,
        "iterations": model.iterations,
        "passes": reader.passes,
        "converged": model.converged,
        "records": reader.last.records,
        "skipped": reader.last.skipped,
        "sizes": model.sizes.tolist(),
        "device": reader.last.device,
        "empty_clusters_moved": model.empty_clusters_moved,
        "columns": reader.columns,
        "layout": reader.layout._asdict(),
        "scales": reader.scales.tolist() if standardized else None,
    }
    if reader.has_weights:
        summary |= {"weight_column": reader.weight_column, "weights": model.weights.tolist()}
    return (json.dumps(summary, indent=2) + "\n").encode()


def centers_text(model: Model) -> bytes:
    """Python takes seconds to spell millions of numbers, so pyarrow does if it is there. The bytes are the same."""
    centers = model.centers
    if centers.size < _MANY_NUMBERS or not importlib.util.find_spec("pyarrow"):
        return "".join(",".join(map(repr, row)) + "\n" for row in centers.tolist()).encode()
    with ThreadPoolExecutor() as pool:
        return b"".join(
            pool.map(_spelled_by_arrow, np.array_split(centers, min(len(centers) // 256 + 1, 16)))
        )


def _spelled_by_arrow(rows: np.ndarray) -> bytes:
    import pyarrow as pa
    from pyarrow import csv

    # `pa.array` would import pandas, which takes longer than all the rest.
    columns = [
        pa.Array.from_buffers(pa.float64(), len(rows), [None, pa.py_buffer(column)])
        for column in np.ascontiguousarray(rows.T, np.float64)
    ]
    table, text = pa.RecordBatch.from_arrays(columns, [""] * len(columns)), pa.BufferOutputStream()
    csv.write_csv(table, text, csv.WriteOptions(include_header=False))
    lines = text.getvalue().to_pybytes().split(b"\n")
    differs = (rows == np.floor(rows)) | (np.abs(rows) < 1e-4) | (np.abs(rows) >= 1e9)
    for row in np.flatnonzero(differs.any(axis=1)):
        cells, places = lines[row].split(b","), np.flatnonzero(differs[row])
        for place, number in zip(places.tolist(), rows[row, places].tolist(), strict=True):
            cells[place] = b"%r" % number
        lines[row] = b",".join(cells)
    return b"\n".join(lines)


def load(folder: str, configuration: storage.Configuration) -> Saved:
    url = storage.qualify(folder, configuration)
    files = storage.file_system(url, configuration)

    def read(name: str) -> bytes:
        if not files.status(f"{url}/{name}"):
            raise Error(
                f"{folder} has no {name}; a model is the output of `kmeans`, or one of its k=K folders"
            )
        return files.read_bytes(f"{url}/{name}")

    try:
        summary = json.loads(read("summary.json"))
        require_format(folder, summary, _FORMAT)
        found = summary["layout"]
        columns = [operator.index(column) for column in found["positions"]]
        layout = Layout(
            columns, found["names"] and list(map(str, found["names"])), operator.index(found["width"])
        )
        if min(columns) < 0 or len(layout.names or columns) != len(columns):
            raise ValueError("its layout is not one of a table")
        text = read("centers.csv")
        if (centers := plain_numbers(text, len(columns))) is None:
            centers = np.loadtxt(io.BytesIO(text), delimiter=",", ndmin=2)
        scales = np.array(summary.get("scales") or [1] * len(columns), np.float64)
        if centers.shape != (summary["k"], len(columns)) or scales.shape != (len(columns),):
            raise ValueError("centers.csv does not have the shape that summary.json gives")
        if not (np.isfinite(scales) & (scales > 0)).all():
            raise ValueError("its scales must be positive")
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"the model in {folder} is damaged: {error}") from None
    return Saved(centers, layout, scales)
