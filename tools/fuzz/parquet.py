"""A target for Parquet's pages. The kernels must give pyarrow's rows or its error, and stay inside their buffers."""

import datetime as dt
import functools
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hadoop_gpu.columns.block import download_column
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import Source, in_memory
from hadoop_gpu.formats.tables.arrow_files import ParquetFile
from hadoop_gpu.formats.typed import decoded, reading
from hadoop_gpu.formats.typed.description import PAGES, ColumnSpec, TableSpec
from hadoop_gpu.storage import Split
from tools.fuzz.plain_device import PlainDevice

_MAGIC = b"PAR1"


class _PlainCpu(PlainDevice):
    stride = 1


class _PlainGpu(_PlainCpu):
    kind = "gpu"


def open_bytes(data: bytes) -> ParquetFile:
    return ParquetFile("input", None, len(data), in_memory(Source(""), None, data).read)


def columns_of(file: ParquetFile) -> tuple[ColumnSpec, ...]:
    return tuple(ColumnSpec(name, type) for name, type in decoded.types_in(file) if type)


def outcome(
    file: ParquetFile, table: TableSpec, device: Device, size: int = 1 << 20, budget: int = 1 << 20
) -> dict[str, list[Any]] | tuple[str, str]:
    """Returns each column's cells, or the error's type and text."""
    found: dict[str, list[Any]] = {each.name: [] for each in table.columns}
    try:
        for first in decoded.pieces_of(file, Split("", 0, file.size), table, size):
            for piece in first.pending or [first]:
                data = device.empty(piece.size, np.uint8)
                device.synchronize()
                device.fill(data, piece.read, 0)
                for parsed, _ in reading.reader_of(piece, data, table).batches(budget, False):
                    for name, cells in found.items():
                        cells += _cells_of(parsed.batch[name])
    except Error as error:
        return type(error).__name__, str(error)
    return found


def _cells_of(column: Any) -> list[Any]:
    if column.type.varies:
        cells = download_column(column).to_numpy().tolist()
    else:
        cells = column.cells.to_host().view(np.int64).tolist()
    valid = [True] * len(cells) if column.valid is None else column.valid.to_host().tolist()
    return [each if is_valid else None for each, is_valid in zip(cells, valid, strict=True)]


def compare(data: bytes, reference: Device, *devices: Device) -> None:
    """`reference` takes the buffers that pyarrow has decoded."""
    file = open_bytes(data)
    expected = outcome(file, table := TableSpec(columns_of(file)), reference)
    for device in devices:
        found = outcome(file, table._replace(formats=(PAGES,)), device)
        assert found == expected, (found, expected)


@functools.cache
def files() -> list[bytes]:
    """Small ones, so that a change is likely to hit something that matters."""
    words = [None if at % 7 == 3 else ("Zürich", "", "a" * 70, "abcabcabc")[at % 9 % 4] for at in range(40)]
    numbers = [at // 12 * 1000 if at % 5 else None for at in range(40)]
    times = [dt.datetime(1960, 1, 1) + dt.timedelta(at * 999.25) for at in range(9)]
    prices = pa.array([Decimal(at * 7 % 5 - 2) for at in range(12)], pa.decimal128(22, 2))
    choices: list[tuple[Any, dict[str, Any]]] = [
        (words, {}),
        (words, {"use_dictionary": False, "data_page_version": "2.0"}),
        (numbers, {"compression": "none", "data_page_size": 1, "write_batch_size": 20}),
        (numbers, {"use_dictionary": False, "write_page_checksum": True}),
        ([None if each is None else each > 1000 for each in numbers], {"data_page_version": "2.0"}),
        (times, {"use_deprecated_int96_timestamps": True}),
        (prices, {"compression": "none", "data_page_version": "2.0"}),
        (pa.array(np.arange(150) % 61, pa.int16()), {"use_dictionary": False}),
    ]
    found = []
    for values, options in choices:
        pq.write_table(
            pa.table({"x": values}), sink := pa.BufferOutputStream(), store_schema=False, **options
        )
        found.append(sink.getvalue().to_pybytes())
    return found


def footer_at(data: bytes) -> int:
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")


def seeds() -> list[bytes]:
    return [bytes([number]) + data[len(_MAGIC) : footer_at(data)] for number, data in enumerate(files())]


def file_of(data: bytes) -> bytes:
    """The first byte chooses a file, whose pages the rest replace."""
    sound = files()[sum(data[:1]) % len(files())]
    room = footer_at(sound) - len(_MAGIC)
    return _MAGIC + data[1:][:room].ljust(room, b"\0") + sound[footer_at(sound) :]


def pages(data: bytes) -> None:
    compare(file_of(data), _PlainCpu(), _PlainCpu(), _PlainGpu())
