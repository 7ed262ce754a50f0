"""Writes a table's rows as the files of one part, with a folder for each partition if that is asked for."""

import contextlib
import io
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from hadoop_gpu.columns import compound_keys
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import download_column
from hadoop_gpu.columns.types import BYTES
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.typed import folders, printing
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import BINARY, STRING, Fields
from hadoop_gpu.operators import sorting
from hadoop_gpu.storage import compression

# Past these, the file that was used longest ago is closed, and rows that wait for their row group are written.
_MOST_OPEN_FILES, _MOST_WAITING_BYTES = 128, 128 << 20
_LONGEST_NAME = 255
# It takes a path inside the output.
Create = Callable[[str], contextlib.AbstractContextManager[Any]]


class Output(NamedTuple):
    format: str = "csv"
    codec: str = ""
    partition_by: tuple[str, ...] = ()

    def for_fields(self, job_name: str, fields: Fields) -> "Output":
        """Checks it against the output's columns, and spells their names as those do."""
        try:
            chosen = [
                fields[datatypes.place_of(name, list(dict(fields)), f"the output of {job_name}")]
                for name in self.partition_by
            ]
        except LookupError as error:
            raise Error(f"--partition-by: {error}") from None
        if len(set(chosen)) < len(chosen) or len(chosen) == len(fields) > 0:
            raise Error("--partition-by must name each field once, and leave one for the files")
        for field in (field for field in fields if datatypes.item_of(field.type)):
            if field in chosen or self.format in printing.DELIMITERS:
                where = (
                    "a folder's name"
                    if field in chosen
                    else f"{self.format}; pass --format jsonl or --format parquet"
                )
                raise Error(f"the field {field.name} of {job_name} is a list, which has no place in {where}")
        return self._replace(partition_by=tuple(field.name for field in chosen))

    def kept(self, fields: Fields) -> Fields:
        """As in Hive, a partition's files leave out the fields that its folders give."""
        return tuple(field for field in fields if field.name not in self.partition_by)


def kernels(output: Output, fields: Fields, device_kind: str) -> list[Kernel]:
    found = printing.kernels(output.kept(fields), output.format) if output.format != "parquet" else []
    if output.partition_by:
        found += [
            *printing.kernels(fields, "csv"),
            *compound_keys.KERNELS,
            *sorting.kernels(BYTES, device_kind),
        ]
    return found


def encode(output: Output, fields: Fields, batch: Batch) -> list[tuple[str, Any]]:
    """Returns each partition's folder, with its rows as text or as an Arrow table."""
    kept = output.kept(fields)

    def encoded(rows: Batch) -> Any:
        if output.format != "parquet":
            return printing.to_lines(rows, kept, output.format)
        import pyarrow as pa

        from hadoop_gpu.columns.arrow import to_arrow

        return pa.Table.from_arrays(
            [to_arrow(rows[field.name], field.type) for field in kept], list(dict(kept))
        )

    if not output.partition_by:
        return [("", encoded(batch))]
    types = [dict(fields)[name] for name in output.partition_by]
    keys = compound_keys.pack(
        batch.device, len(batch), [batch[name] for name in output.partition_by], types, True
    )
    order = sorting.order_of(keys)
    heads, batch = sorting.first_of_each_key(keys.take(order)), batch.take(order)
    segments = [
        _segments(batch[name].take(heads), name, type)
        for name, type in zip(output.partition_by, types, strict=True)
    ]
    bounds = [*heads.to_host().tolist(), len(batch)]
    return [
        ("".join(names), encoded(batch.part(*ends)))
        for *names, ends in zip(*segments, itertools.pairwise(bounds), strict=True)
    ]


def _segments(values: Any, name: str, type: str) -> list[str]:
    texts = values if type in (STRING, BINARY) else printing.spelled(values, type, False)
    texts.valid, found = values.valid, []
    for text in download_column(texts).to_numpy().tolist():
        if text == b"":
            raise Error(
                f"the field {name} holds empty text, which Hive and Spark cannot read from a folder's name; "
                "emit None or a word in its place"
            )
        try:
            found.append(folders.segment(name, None if text is None else text.decode()) + "/")
        except UnicodeError:
            raise Error(
                f"the field {name} holds {text[:80]!r}, which is not UTF-8 and so cannot name a folder"
            ) from None
        if len(found[-1].encode()) > _LONGEST_NAME + 1:
            raise Error(f"the field {name} holds {text[:80]!r}..., which is too long to name a folder")
    return found


class PartFiles(contextlib.AbstractContextManager["PartFiles"]):
    def __init__(self, output: Output, fields: Fields, number: int, create: Create) -> None:
        self._output, self._fields, self._number, self._create = output, output.kept(fields), number, create
        self._open: dict[str, tuple[contextlib.ExitStack, _TextFile | _ParquetFile]] = {}
        self._made = Counter[str]()

    def __exit__(self, kind: Any, *failure: Any) -> None:
        if not (kind or self._made or self._output.partition_by):
            self._file_in("")
        with contextlib.ExitStack() as closing:
            for stack, file in self._open.values():
                closing.push(lambda *own, stack=stack: stack.__exit__(*((kind, *failure) if kind else own)))
                closing.callback(file.finish if not kind else int)

    def write(self, folder: str, rows: Any) -> None:
        self._file_in(folder).write(rows)
        while sum(file.waiting for _, file in self._open.values()) > _MOST_WAITING_BYTES:
            max((file for _, file in self._open.values()), key=lambda file: file.waiting).flush()

    def _file_in(self, folder: str) -> "_TextFile | _ParquetFile":
        if folder in self._open:
            self._open[folder] = self._open.pop(folder)
            return self._open[folder][1]
        if len(self._open) == _MOST_OPEN_FILES:
            stack, file = self._open.pop(next(iter(self._open)))
            with stack:
                file.finish()
        format, codec, serial = *self._output[:2], self._made[folder]
        self._made[folder] += 1
        suffix = compression.suffix_of(codec) if codec and format != "parquet" else ""
        stack = contextlib.ExitStack()
        target = stack.enter_context(
            self._create(f"{folder}part-{self._number:05}{f'_{serial:05}' * bool(serial)}.{format}{suffix}")
        )
        file = (_ParquetFile if format == "parquet" else _TextFile)(target, self._output, self._fields)
        self._open[folder] = stack, file
        return file


class _TextFile:
    waiting = 0

    def __init__(self, target: Any, output: Output, fields: Fields) -> None:
        self._target, self._compressor = (
            target,
            compression.compressor(output.codec) if output.codec else None,
        )
        self.write(printing.header_of(fields, output.format))

    def write(self, lines: Any) -> None:
        self._target.write(self._compressor.compress(lines) if self._compressor else lines)

    def flush(self) -> None:
        pass

    def finish(self) -> None:
        self._target.write(self._compressor.flush() if self._compressor else b"")


class _ParquetFile:
    def __init__(self, target: Any, output: Output, fields: Fields) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        from hadoop_gpu.columns.arrow import arrow_type

        self._arrow, self._target, self._tables, self.waiting = pa, target, list[Any](), 0
        schema, self._written = (
            pa.schema([(field.name, arrow_type(field.type)) for field in fields]),
            _Gathered(),
        )
        # Without Arrow's own schema, readers get plain strings and lists, and not the large kinds.
        options = {
            "compression": output.codec or "snappy",
            "store_schema": False,
            "write_page_checksum": True,
        }
        self._writer = pyarrow.parquet.ParquetWriter(self._written, schema, **options)

    def write(self, table: Any) -> None:
        self._tables.append(table)
        self.waiting += table.nbytes

    def flush(self) -> None:
        if self._tables:
            self._writer.write_table(self._arrow.concat_tables(self._tables))
        self._tables, self.waiting = [], 0
        self._target.write(self._written.take())

    def finish(self) -> None:
        self.flush()
        self._writer.close()
        self.flush()


class _Gathered(io.RawIOBase):
    """Keeps pyarrow's many small writes from the file, whose failures would reach the user in pyarrow's words."""

    def __init__(self) -> None:
        self._data = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._data += data
        return len(data)

    def take(self) -> bytearray:
        data, self._data = self._data, bytearray()
        return data
