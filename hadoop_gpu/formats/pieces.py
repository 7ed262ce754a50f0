"""Cuts files and streams into pieces of whole records, each of which becomes a batch on the device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.devices.base import Device, ReaderFrom
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding, signatures
from hadoop_gpu.formats.boundaries import BOM, MAX_RECORD_BYTES, Boundaries, record_too_long, whole_records
from hadoop_gpu.formats.tables import dialect, quoting
from hadoop_gpu.formats.tables.binary import BinaryTable, StoredRows
from hadoop_gpu.formats.tables.columns import Choice
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES, TAIL_BYTES, Dialect
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.settings import OWN_BYTES, Settings
from hadoop_gpu.storage.compression import codec_in
from hadoop_gpu.storage.streams import TOP_BYTES, read_fully, reader_of
from hadoop_gpu.storage.streams import Read as Read

if TYPE_CHECKING:
    from hadoop_gpu.formats.tables.arrow_files import ArrowFile
    from hadoop_gpu.formats.typed.description import TableSpec

# A stream's piece sits in host memory, and streams are slow enough that larger ones gain nothing.
_MAX_STREAM_PIECE = 16 << 20
# Room for titles, a header and some rows, unless the lines are very long.
_HEAD_LINES, _LONG_HEAD_BYTES = 8, 16 << 20


class Source(NamedTuple):
    name: str
    dialect: Dialect | None = None
    record_delimiter: bytes = b""
    # Each line starts with its byte offset and a TAB.
    keyed: bool = False
    lines_skipped: int = 0
    # What the pieces were converted from, if they were. They are then in UTF-8, while their offsets are the file's.
    encoding: str = ""
    # The file's own name, if `name` says more.
    file: str = ""


class Decoded(NamedTuple):
    """Rows of a binary table, as the buffers of some of its columns."""

    count: int  # type: ignore[assignment]
    names: tuple[str, ...]
    # Where each buffer starts and ends in the piece.
    buffers: tuple[tuple[int, int], ...]
    # Words the place of one of the rows.
    place: Callable[[int], str]


class HeldRows(NamedTuple):
    """Rows that an earlier stage has given. Their piece has one byte, which means nothing."""

    count: int  # type: ignore[assignment]
    weight: int
    load: Callable[[Device], Batch]


class Piece(NamedTuple):
    source: Source
    offset: int | None
    size: int
    read: Callable[[int, memoryview], None]
    # How the bytes hold rows, if they are not text.
    packed: StoredRows | None = None
    # Whether keeping the piece keeps its bytes in memory.
    holds_bytes: bool = True
    decoded: Decoded | None = None
    # If this is set, the piece only stands for those that it gives, which take long enough to be made side by side.
    pending: "Iterator[Piece] | None" = None
    held: HeldRows | None = None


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
        if shows_rows(data, settings.record_delimiter) or signatures.form_of(data) != signatures.TEXT:
            return data, whole
        if wanted > MAX_RECORD_BYTES:
            if whole:
                return data, whole
            raise record_too_long(name, 0)
        wanted = min(wanted * 4, MAX_RECORD_BYTES + 2)


def shows_rows(data: bytes, delimiter: bytes) -> bool:
    """Whether the top of a longer file has enough whole records to detect a dialect from."""
    whole = whole_records(data, delimiter)
    filled = data[:whole].strip(b' \t\r\n,;|"')
    ends = filled.count(delimiter) if delimiter else filled.count(b"\n") or filled.count(b"\r")
    if len(data) >= _LONG_HEAD_BYTES:
        return ends > 0
    return ends >= _HEAD_LINES and 2 * whole > len(data)


class OpenFile:
    """Stays open for as long as a piece of it may still be read."""

    def __init__(self, file: storage.RandomAccessFile) -> None:
        self.file = file
        self.top = self.fetch(0, TOP_BYTES)

    def __del__(self) -> None:
        self.file.close()

    def fetch(self, start: int, stop: int) -> bytes:
        data = bytearray(max(min(stop, self.file.size) - start, 0))
        if data:
            self.file.read_into(start, memoryview(data))
        return bytes(data)

    def reader_from(self, start: int) -> ReaderFrom:
        return ReaderFrom(lambda at, view: self.file.read_into(at, view), start, self.file.descriptor)

    def stream(self) -> Read:
        def chunks() -> Iterator[bytes]:
            yield self.top
            # Large reads suit a remote file, but many callers want only its head.
            position, size = len(self.top), HEAD_BYTES
            while data := self.fetch(position, position + size):
                yield data
                position, size = position + len(data), min(4 * size, 4 << 20)

        return reader_of(chunks())

    def content(self) -> storage.Content:
        url = self.file.url
        return storage.decompress(display_name(url), self.stream(), storage.codec_of(url))

    @property
    def is_compressed(self) -> bool:
        return bool(codec_in(self.top, storage.codec_of(self.file.url)))


class InputReader:
    """Makes the pieces for one job, whose records are either rows of a table or plain lines."""

    def __init__(
        self,
        settings: Settings,
        configuration: storage.Configuration,
        rows: bool,
        size: int,
        table: "TableSpec | None" = None,
    ) -> None:
        """`rows` says whether it reads a table, and `table` describes one of typed columns."""
        self.table = table
        self.settings, self.configuration, self.rows, self.size = settings, configuration, rows, size
        self.stream_size = min(size, _MAX_STREAM_PIECE)
        self._first_named: tuple[str, list[str]] | None = None

    def encoding_of(self, name: str, top: bytes) -> str:
        """What a file with these first bytes is converted from, if it is. A format that has no lines is refused."""
        if self.settings.encoding != OWN_BYTES:
            signatures.require_lines(name, top, self.rows)
        found = decoding.to_convert_from(name, top, self.settings)
        if found or not (self.table and self.table.code_page):
            return found
        lines = top[: top.rfind(b"\n") + 1]
        return self.table.code_page if lines.isascii() or decoding.first_foreign_line(lines) else ""

    def can_split(self, encoding: str) -> bool:
        return self.settings.quotes != quoting.MULTI_LINE and decoding.can_be_split(
            encoding, self.settings.record_delimiter
        )

    def source(self, name: str, head: bytes, encoding: str = "") -> Source:
        """`head` is whole records, already converted if `encoding` says that they must be."""
        found = None
        if self.table is not None:
            from hadoop_gpu.formats.typed import detection

            found = detection.detect(name, head, self.settings._replace(encoding=""), self.table)
        elif self.rows:
            page = "" if encoding else decoding.code_page(name, head, self.settings)
            found = dialect.detect(name, head, self.settings._replace(encoding=page))
        if found:
            self.follow(name, found.choice)
        return Source(name, found, self.settings.record_delimiter, encoding=encoding)

    def source_and_start(self, name: str, head: bytes, encoding: str) -> tuple[Source, int]:
        """From whole records as the file holds them. Also returns where in the file its first record starts."""
        if encoding:
            head = decoding.convert(name, encoding, head) if self.rows else BOM * head.startswith(BOM)
        source = self.source(name, head, encoding)
        return source, decoding.bytes_in_file(encoding, head[: data_start(source, head)])

    def open(self, url: str) -> OpenFile:
        return OpenFile(storage.file_system(url, self.configuration).open(url))

    @contextlib.contextmanager
    def reading(self, url: str) -> Iterator[Read]:
        """A file's content from its top, decompressed."""
        yield self.open(url).content().read

    def text(self, name: str, read: Read, named: str | None = None) -> tuple[str, Read]:
        """A whole file, decompressed and converted, with what it was converted from. Its name says `named`."""
        content = storage.decompress(name, read, named)
        encoding = self.encoding_of(name, content.top)
        return encoding, decoding.as_utf8(name, encoding, content.read)

    def dialect_of(self, name: str, read: Read) -> Dialect | None:
        """Detects it from the top of a text table's content."""
        encoding, read = self.text(name, read)
        data, whole = read_head(name, read, self.settings)
        return self.source(name, data[:whole], encoding).dialect

    def whole(self, opened: OpenFile) -> Iterator[Piece]:
        url = opened.file.url
        yield from self.stream(display_name(url), opened.stream(), storage.codec_of(url))
        if not opened.is_compressed:  # A codec would notice that it was cut off.
            self._require_size(url, opened.file.size)

    def binary_table(self, url: str) -> BinaryTable | None:
        return self._binary_table(self.open(url))

    def parts(self, name: str, table: BinaryTable, split: storage.Split) -> Iterator[Piece]:
        self.follow(name, table.choice)
        for packed in table.parts(split.start, split.length, self.size):
            yield Piece(Source(name), None, packed.size, packed.read, packed, table.holds_bytes)

    def split(self, split: storage.Split, opened: OpenFile | None = None) -> Iterator[Piece]:
        name, opened = display_name(split.url), opened or self.open(split.url)
        size, delimiter = opened.file.size, self.settings.record_delimiter
        if size < split.start + split.length:
            raise Error(f"{name} has shrunk to {size} bytes since the job was planned")
        if self.table is not None and (file := self.arrow_file(opened)):
            from hadoop_gpu.formats.typed.decoded import pieces_of

            for group in file.owned(split.start, split.length):
                yield in_memory(Source(name), None, b"")._replace(
                    pending=pieces_of(file, group, self.table, self.size)
                )
            return
        if self.rows and (table := self._binary_table(opened)):
            yield from self.parts(name, table, split)
            return
        if opened.is_compressed or not self.can_split(encoding := self.encoding_of(name, opened.top)):
            yield from () if split.start else self.whole(opened)  # Its first split takes all of it.
            return
        head, whole = read_head(name, opened.stream(), self.settings) if self.rows else (opened.top, len(BOM))
        source, first = self.source_and_start(name, head[:whole], encoding)
        boundaries = Boundaries(name, size, opened.fetch, delimiter)

        def record_from(line: int) -> int:
            return (
                source.dialect.record_from(opened.fetch, line, size, delimiter)
                if source.dialect and line > first
                else line
            )

        start, end = map(record_from, boundaries.owned(split.start, split.length))
        if end < start:
            raise quoting.must_read_whole(f"{name} near byte {end}")
        start = max(start, first)
        takes_last = start < end == size
        if takes_last and source.dialect:
            tail = opened.fetch(max(size - TAIL_BYTES, 0), size)
            source = self._with_last_row(
                source, tail.decode(encoding, "ignore").encode() if encoding else tail, size
            )
        while start < end:
            stop = (
                end
                if end - start <= self.size
                else min(record_from(boundaries.next_start(start + self.size - 1, start)), end)
            )
            if encoding:
                yield converted(source, start, opened.fetch(start, stop))
            else:
                yield Piece(source, start, stop - start, opened.reader_from(start), holds_bytes=False)
            start = stop
        if takes_last and not boundaries.ends_in_terminator():
            self._require_size(split.url, split.file_size or size)

    def stream(self, name: str, read: Read, named: str | None = None) -> Iterator[Piece]:
        """The pieces of a whole file that can only be read in order."""
        encoding, read = self.text(name, read, named)
        head, whole = read_head(name, read, self.settings)
        source = self.source(name, head[:whole], encoding)
        start = data_start(source, head)
        pieces = self.rest(source, decoding.bytes_in_file(encoding, head[:start]), head[start:], read)
        yield from self._noting_last_row(pieces) if source.dialect else pieces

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
                if source.dialect and source.dialect.joins_lines and not source.keyed:
                    cutting = source.dialect.cutting(source.record_delimiter)
                    # Past the limit, the device finds the quote that is never closed.
                    cut = cutting.whole_records(data, cut, not self.can_split("")) or cut * (
                        wanted > MAX_RECORD_BYTES
                    )
            if cut:
                yield in_memory(source, offset, memoryview(data)[:cut])
                if offset is not None:
                    offset += decoding.bytes_in_file(source.encoding, memoryview(data)[:cut])
                data, wanted = data[cut:], self.stream_size
            elif wanted > MAX_RECORD_BYTES:
                raise record_too_long(source.name, offset)
            else:
                wanted = min(wanted * 2, MAX_RECORD_BYTES + 4096)

    def _noting_last_row(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        size, tail, following = 0, b"", next(pieces, None)
        while piece := following:
            end = bytearray(min(piece.size, TAIL_BYTES))
            piece.read(piece.size - len(end), memoryview(end))
            size, tail, following = size + piece.size, (tail + end)[-TAIL_BYTES:], next(pieces, None)
            yield piece if following else piece._replace(source=self._with_last_row(piece.source, tail, size))

    def _with_last_row(self, source: Source, tail: bytes, size: int) -> Source:
        assert source.dialect
        if self.table is None:
            return source._replace(dialect=dialect.with_last_row(source.dialect, tail, size, self.settings))
        from hadoop_gpu.formats.typed import totals

        return source._replace(
            dialect=totals.with_last_row(source.dialect, tail, size, self.settings._replace(encoding=""))
        )

    def follow(self, name: str, choice: Choice) -> None:
        if choice.columns and not self.settings.first_file_columns:
            self.settings = self.settings._replace(first_file_columns=choice.for_other_files())
        if choice.names and choice.columns:
            # Below a first file with no names, columns go by position, which these must then agree on.
            other, labels = self._first_named = self._first_named or (name, choice.labels())
            if list(map(folded, labels)) != list(map(folded, choice.labels())):
                raise Error(
                    f"{name} has the columns {', '.join(choice.labels()[:30])} where {other} has "
                    f"{', '.join(labels[:30])}. To match columns by name, put a file with a header first"
                )

    def _require_size(self, url: str, size: int) -> None:
        """In a file that is still being written, what looks like the last record may be half of one."""
        now = storage.file_system(url, self.configuration).status(url)
        if now and now.size > size:
            raise Error(
                f"{display_name(url)} has grown while in use, and its last record may be cut off; "
                "wait until it is written, or use a copy"
            )

    def arrow_file(self, opened: OpenFile) -> "ArrowFile | None":
        url, form = opened.file.url, signatures.form_of(opened.top)
        if form == signatures.NPY and self.table is not None:
            raise Error(
                f"{display_name(url)} is a NumPy array, whose columns have no names; give the job input=hg.Rows()"
            )
        if form in (signatures.TEXT, signatures.NPY):
            return None
        from hadoop_gpu.formats.tables.arrow_files import open_file

        return open_file(
            form, display_name(url), storage.local_path(url), opened.file.size, opened.reader_from(0)
        )

    def _binary_table(self, opened: OpenFile) -> BinaryTable | None:
        url, form = opened.file.url, signatures.form_of(opened.top)
        name, size, read = display_name(url), opened.file.size, opened.reader_from(0)
        if form == signatures.NPY:
            from hadoop_gpu.formats.tables.arrays import open_npy

            return open_npy(name, size, read, self.settings)
        if file := self.arrow_file(opened):
            from hadoop_gpu.formats.tables.arrow_rows import ArrowTable

            return ArrowTable(file, self.settings)
        return None


def converted(source: Source, offset: int | None, data: Any) -> Piece:
    """From whole records as the file holds them."""
    if source.encoding:
        data = decoding.convert(source.name, source.encoding, data, offset)
    return in_memory(source, offset, data)


def whole_text(path: str, given: str) -> tuple[bytes, str]:
    """All of a small local table, decompressed and converted, and the encoding of those bytes ("" for UTF-8).

    `given` is the input's encoding, which this file is taken to share unless it is in Unicode.
    """
    settings = Settings()
    with open(path, "rb") as file:
        content = storage.decompress(path, file.read, storage.codec_of(path))
        if signatures.form_of(content.top) in signatures.BINARY:
            return read_fully(content.read, 1 << 62), ""
        encoding, read = InputReader(settings, {}, True, 1).text(path, content.read)
        data = read_fully(read, 1 << 62)
    page = "" if encoding else decoding.code_page(path, data, settings)
    return data, given if page and given and not given.startswith(("utf", OWN_BYTES)) else page


def data_start(source: Source, head: bytes) -> int:
    """Where a file's first record starts, past any byte-order mark and header."""
    return max(source.dialect.data_start if source.dialect else 0, len(BOM) if head.startswith(BOM) else 0)
