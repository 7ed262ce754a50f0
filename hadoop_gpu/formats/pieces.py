"""Cuts files and streams into pieces of whole records, each of which becomes a batch on the device."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.devices.base import Device, memory_reader
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding, signatures
from hadoop_gpu.formats.boundaries import BOM, MAX_RECORD_BYTES, Boundaries, record_too_long, whole_records
from hadoop_gpu.formats.heads import read_head
from hadoop_gpu.formats.open_files import OpenFile
from hadoop_gpu.formats.stream_cuts import StreamCutter
from hadoop_gpu.formats.tables import dialect, quoting
from hadoop_gpu.formats.tables.binary import BinaryTable, StoredRows
from hadoop_gpu.formats.tables.columns import Choice
from hadoop_gpu.formats.tables.dialect import TAIL_BYTES, Dialect
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.settings import OWN_BYTES, Settings
from hadoop_gpu.storage.compression import working_bytes
from hadoop_gpu.storage.streams import Read as Read
from hadoop_gpu.storage.streams import read_fully
from hadoop_gpu.storage.urls import display_name

if TYPE_CHECKING:
    from hadoop_gpu.formats.parquet.stored import StoredPages
    from hadoop_gpu.formats.tables.arrow_files import ArrowFile
    from hadoop_gpu.formats.typed.description import TableSpec

# Several pieces of each stream sit in host memory, so a small budget gets small ones.
_STREAM_PIECES_IN_BUDGET, _SMALL_STREAM_PIECE, _MAX_STREAM_PIECE = 64, 8 << 20, 32 << 20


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
    # Further columns, which are still in Parquet's pages.
    pages: "StoredPages | None" = None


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
    # Its size is then the memory that making them takes, or 0 if that is little.
    pending: "Iterator[Piece] | None" = None
    held: HeldRows | None = None

    @property
    def weight(self) -> int:
        """How many of the input's bytes it stands for."""
        if self.decoded and self.decoded.pages:
            return self.decoded.pages.file_bytes(self.decoded.count)
        return self.held.weight if self.held else self.size


def in_memory(source: Source, offset: int | None, data: Any) -> Piece:
    return Piece(source, offset, memoryview(data).nbytes, memory_reader(data))


def made_here(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Puts each pending piece's own pieces in its place."""
    return (own for each in pieces for own in each.pending or [each])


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
        share = max(settings.memory_bytes // _STREAM_PIECES_IN_BUDGET, _SMALL_STREAM_PIECE)
        self._cutter = StreamCutter(min(size, share if settings.memory_bytes else size, _MAX_STREAM_PIECE))
        self._has_source = False
        # The first file whose columns have names, and those. The reader's copies share it.
        self._first: dict[str, tuple[str, list[str]]] = {}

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
        self._has_source = True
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
        yield from self._begin_whole(opened)[1]

    def _begin_whole(self, opened: OpenFile) -> tuple[Source, Iterator[Piece]]:
        url = opened.file.url
        source, pieces = self._begin_stream(display_name(url), opened.stream(), storage.codec_of(url))

        def checked() -> Iterator[Piece]:
            yield from pieces
            if not opened.is_compressed:  # A codec would notice that it was cut off.
                self._require_size(url, opened.file.size)

        return source, checked()

    def _whole_later(self, opened: OpenFile) -> Piece:
        """Leaves a file to another thread, but for the head of one whose columns later files must follow."""
        is_settled = self._has_source and (self.settings.first_file_columns or self.table is not None)
        if self.rows and not is_settled:
            source, pieces = self._begin_whole(opened)
        else:
            source, pieces = Source(display_name(opened.file.url)), copy.copy(self).whole(opened)
        # A table's pieces wait for the next, which shows whether they hold its last row.
        weight = (2 + self.rows) * self._cutter.size + working_bytes(opened.top)
        return in_memory(source, None, b"")._replace(size=weight, pending=pieces)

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

            yield from pieces_of(file, split, self.table, self.size)
            return
        if self.rows and (table := self._binary_table(opened)):
            yield from self.parts(name, table, split)
            return
        if opened.is_compressed or not self.can_split(encoding := self.encoding_of(name, opened.top)):
            yield from () if split.start else [self._whole_later(opened)]  # Its first split takes all of it.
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
        yield from self._begin_stream(name, read, named)[1]

    def _begin_stream(self, name: str, read: Read, named: str | None) -> tuple[Source, Iterator[Piece]]:
        encoding, read = self.text(name, read, named)
        head, whole = read_head(name, read, self.settings)
        source = self.source(name, head[:whole], encoding)
        start = data_start(source, head)
        pieces = self.rest(source, decoding.bytes_in_file(encoding, head[:start]), head[start:], read)
        return source, self._noting_last_row(pieces) if source.dialect else pieces

    def rest(self, source: Source, offset: int | None, first: bytes, read: Read) -> Iterator[Piece]:
        """The pieces of a stream, from bytes already read that start at a record."""

        def whole(data: Any) -> int:
            cut = whole_records(data, source.record_delimiter)
            if not (source.dialect and source.dialect.joins_lines) or source.keyed:
                return cut
            cutting = source.dialect.cutting(source.record_delimiter)
            # Past the limit, the device finds the quote that is never closed.
            return cutting.whole_records(data, cut, not self.can_split("")) or cut * (
                len(data) > MAX_RECORD_BYTES
            )

        def too_long() -> Error:
            return record_too_long(source.name, offset)

        for text in self._cutter.cut(first, read, whole, too_long):
            yield in_memory(source, offset, text)
            if offset is not None:
                offset += decoding.bytes_in_file(source.encoding, text.data)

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
            other, labels = self._first.setdefault("named", (name, choice.labels()))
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
