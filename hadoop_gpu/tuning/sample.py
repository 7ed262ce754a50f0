"""Files from the top of an input, in its own format, for the calibration to run on."""

import contextlib
import io
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.pieces import InputReader, data_start, read_head
from hadoop_gpu.formats.tables.arrays import ArrayTable
from hadoop_gpu.formats.typed.folders import segments_of
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.storage.compression import compress
from hadoop_gpu.storage.urls import display_name

if TYPE_CHECKING:
    from hadoop_gpu.formats.tables.arrow_files import ArrowFile

PARTS = 4
_MOST_FILES = 64
_PIECES = 16


class Part(NamedTuple):
    urls: tuple[str, ...] = ()
    size: int = 0

    def __add__(self, other: "Part") -> "Part":  # type: ignore[override]
        return Part(self.urls + other.urls, self.size + other.size)


def write_sample(runner: Runner, job: BoundJob, folder: str, size: int) -> tuple[Part, list[Part]]:
    """A small part, and others that come to about `size` together. Files that fit are used as they are."""
    share = -(-min(size, runner.total_bytes) // PARTS)
    (small,) = _parts(runner, job, f"{folder}/small", -(-share // PARTS), 1)
    return small, _parts(runner, job, f"{folder}/part", share, PARTS)


def _parts(runner: Runner, job: BoundJob, folder: str, size: int, count: int) -> list[Part]:
    parts = [Part()]
    with contextlib.closing(_files(runner, job, folder, size)) as files:
        for file, is_cut in files:
            parts[-1] += file
            if is_cut or parts[-1].size >= size or len(parts[-1].urls) == _MOST_FILES:
                if len(parts) == count:
                    break
                parts.append(Part())
    if not parts[0].size:
        raise Error("the input holds no records, so there is nothing to tune")
    return [part for part in parts if part.size]


def _files(runner: Runner, job: BoundJob, folder: str, size: int) -> Generator[tuple[Part, bool], None, None]:
    for number, file in enumerate(runner.files):
        if file.size > size + size // 4:
            suffix = file.url[file.url.rfind(".") :] if storage.codec_of(file.url) else ""
            # The names of partition folders are columns.
            runner.file_system(folder).make_folders(own := "/".join([folder, *segments_of(file.url)]))
            for serial, data in enumerate(_excerpts(runner, job, file, size)):
                runner.write_file(url := f"{own}/{number}-{serial}{suffix}", data)
                yield Part((url,), len(data)), True
        elif file.size:
            yield Part((file.url,), file.size), False


def _excerpts(runner: Runner, job: BoundJob, file: storage.FileStatus, size: int) -> Iterator[bytes]:
    reader = job.input_reader(runner.settings, runner.configuration, size // _PIECES + 1)
    if reader.rows and (grouped := reader.arrow_file(reader.open(file.url))):
        return _of_groups(grouped, size)
    if reader.rows and isinstance(array := reader.binary_table(file.url), ArrayTable):
        return array.excerpts(max(array.rows * size // file.size, 1))
    return _of_text(runner, reader, file.url, size)


def _of_groups(file: "ArrowFile", size: int) -> Iterator[bytes]:
    """Parquet keeps its codec, and its row groups unless they are larger than an excerpt."""
    import pyarrow as pa
    import pyarrow.parquet

    from hadoop_gpu.formats.tables.arrow_files import ParquetFile

    if not isinstance(file, ParquetFile):
        raise Error(
            f"cannot make a sample like {file.name}: the toolkit does not write {file.form}; "
            f"tune on smaller files, or on {signatures.PARQUET}"
        )
    rows = max(sum(file.counts) * size // file.size, 1)

    def written(batches: list[pa.RecordBatch]) -> bytes:
        codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        table, stored = pa.Table.from_batches(batches), io.BytesIO()
        pyarrow.parquet.write_table(table, stored, max(file.counts), compression=codec)
        return stored.getvalue()

    held: list[pa.RecordBatch] = []
    for batch in file.batches(-(-rows // _PIECES), None, file.schema.names):
        held.append(batch)
        if sum(map(len, held)) >= rows:
            yield written(held)
            held.clear()
    if held:
        yield written(held)


def _of_text(runner: Runner, reader: InputReader, url: str, size: int) -> Iterator[bytes]:
    name = display_name(url)
    with runner.reading(url) as raw:
        encoding, read = reader.text(name, raw)
        head, whole = read_head(name, read, runner.settings)
        source, text = reader.source(name, head[:whole], encoding), bytearray()
        # Every excerpt starts with the file's titles and header.
        top = head[: data_start(source, head)]
        for piece in reader.rest(source, len(top), head[len(top) :], read):
            piece.read(0, memoryview(more := bytearray(piece.size)))
            text += more
            if len(text) > size - reader.size // 2:
                yield _stored(url, encoding, top + text)
                text.clear()
        if text:
            yield _stored(url, encoding, top + text)


def _stored(url: str, encoding: str, text: bytes) -> bytes:
    return compress(url, text.decode().encode(encoding) if encoding else text)
