"""Cuts files and streams into pieces of whole records, each of which becomes a batch on the device."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp import dialect
from hadoop_gpu.wsp.boundaries import BOM, MAX_RECORD_BYTES, Boundaries, record_too_long, whole_records
from hadoop_gpu.wsp.dialect import HEAD_BYTES, Dialect
from hadoop_gpu.wsp.settings import Settings

Read = Callable[[int], bytes]
# A stream's piece sits in host memory, and streams are slow enough that larger ones gain nothing.
_MAX_STREAM_PIECE = 16 << 20


class Source(NamedTuple):
    name: str
    dialect: Dialect | None = None
    record_delimiter: bytes = b""
    # Each line starts with its byte offset and a TAB.
    keyed: bool = False
    lines_skipped: int = 0


class Piece(NamedTuple):
    source: Source
    offset: int | None
    size: int
    read: Callable[[int, memoryview], None]


def display_name(url: str) -> str:
    return storage.local_path(url) or url


def in_memory(source: Source, offset: int | None, data: Any) -> Piece:
    whole = memoryview(data)

    def read(at: int, view: memoryview) -> None:
        view[:] = whole[at : at + len(view)]

    return Piece(source, offset, len(whole), read)


def read_head(name: str, read: Read, settings: Settings) -> tuple[bytes, int]:
    """Reads until there are rows to detect a dialect from. Returns the bytes, and how many are whole records."""
    data, wanted = b"", HEAD_BYTES
    while True:
        while len(data) < wanted:
            if not (more := read(wanted - len(data))):
                return data, len(data)
            data += more
        whole = whole_records(data, settings.record_delimiter)
        if whole_records(data[:whole].strip(b' \t\r\n,;|"'), settings.record_delimiter):
            return data, whole
        if wanted > MAX_RECORD_BYTES:
            if whole:
                return data, whole
            raise record_too_long(name, 0)
        wanted = min(wanted * 4, MAX_RECORD_BYTES + 2)


class _OpenFile:
    """Stays open for as long as a piece of it may still be read."""

    def __init__(self, file: storage.RandomAccessFile) -> None:
        self.file = file

    def __del__(self) -> None:
        self.file.close()

    def fetch(self, start: int, stop: int) -> bytes:
        data = bytearray(max(min(stop, self.file.size) - start, 0))
        if data:
            self.file.read_into(start, memoryview(data))
        return bytes(data)

    def reader_from(self, start: int) -> Callable[[int, memoryview], None]:
        return lambda at, view: self.file.read_into(start + at, view)

    def stream(self) -> Read:
        position = 0

        def read(count: int) -> bytes:
            nonlocal position
            data = self.fetch(position, position + count)
            position += len(data)
            return data

        return read


class Cutter:
    """Makes the pieces for one job, whose records are either rows of a table or plain lines."""

    def __init__(
        self, settings: Settings, configuration: storage.Configuration, rows: bool, size: int
    ) -> None:
        self.settings, self.configuration, self.rows, self.size = settings, configuration, rows, size
        self.stream_size = min(size, _MAX_STREAM_PIECE)

    def source(self, name: str, head: bytes) -> Source:
        found = dialect.detect(name, head, self.settings) if self.rows else None
        if found and found.columns and not self.settings.first_file_columns:
            self.settings = self.settings._replace(first_file_columns=found.for_other_files())
        return Source(name, found, self.settings.record_delimiter)

    def head(self, url: str) -> bytes:
        """Whole records from the top of a file."""
        if storage.codec_of(url):
            with storage.open_decompressed(url, self.configuration) as stream:
                data, whole = read_head(display_name(url), stream.read, self.settings)
        else:
            data, whole = read_head(display_name(url), self._open(url).stream(), self.settings)
        return data[:whole]

    def split(self, split: storage.Split) -> Iterator[Piece]:
        name = display_name(split.url)
        if storage.codec_of(split.url):
            with storage.open_decompressed(split.url, self.configuration) as stream:
                yield from self.stream(name, stream.read)
            return
        opened = self._open(split.url)
        if opened.file.size < split.start + split.length:
            raise Error(f"{name} has shrunk to {opened.file.size} bytes since the job was planned")
        head, whole = (
            read_head(name, opened.stream(), self.settings) if self.rows else (opened.fetch(0, 3), 0)
        )
        source = self.source(name, head[:whole])
        boundaries = Boundaries(name, opened.file.size, opened.fetch, source.record_delimiter)
        start, end = boundaries.owned(split.start, split.length)
        start = max(start, data_start(source, head))
        while start < end:
            stop = (
                end
                if end - start <= self.size
                else min(boundaries.next_start(start + self.size - 1, start), end)
            )
            yield Piece(source, start, stop - start, opened.reader_from(start))
            start = stop

    def stream(self, name: str, read: Read) -> Iterator[Piece]:
        """The pieces of a whole file that can only be read in order."""
        head, whole = read_head(name, read, self.settings)
        source = self.source(name, head[:whole])
        start = data_start(source, head)
        yield from self.rest(source, start, head[start:], read)

    def rest(self, source: Source, offset: int | None, first: bytes, read: Read) -> Iterator[Piece]:
        """The pieces of a stream, from bytes already read that start at a record."""
        data, wanted, ended = bytearray(first), self.stream_size, False
        while data or not ended:
            while not ended and len(data) < wanted:
                more = read(min(wanted - len(data), 1 << 20))
                data += more
                ended = not more
            if ended and len(data) <= wanted:
                cut = len(data)
            else:
                cut = whole_records(data if len(data) == wanted else data[:wanted], source.record_delimiter)
            if cut:
                yield in_memory(source, offset, memoryview(data)[:cut])
                data, wanted = data[cut:], self.stream_size
                offset = None if offset is None else offset + cut
            elif wanted > MAX_RECORD_BYTES:
                raise record_too_long(source.name, offset)
            else:
                wanted = min(wanted * 2, MAX_RECORD_BYTES + 4096)

    def _open(self, url: str) -> _OpenFile:
        return _OpenFile(storage.file_system(url, self.configuration).open(url))


def data_start(source: Source, head: bytes) -> int:
    """Where a file's first record starts, past any byte-order mark and header."""
    return max(source.dialect.data_start if source.dialect else 0, len(BOM) if head.startswith(BOM) else 0)
