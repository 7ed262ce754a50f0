"""Pieces that hold the stored pages of some consecutive row groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import Column
from hadoop_gpu.devices.base import Array, Reader, ReaderFrom, is_local_file
from hadoop_gpu.formats.parquet import decoding, headers
from hadoop_gpu.formats.parquet.layout import (
    CHUNK_AT,
    CHUNK_FIELDS,
    CHUNK_FIRST,
    CHUNK_ROWS,
    CHUNK_SIZE,
    PADDING,
    starts_of,
)
from hadoop_gpu.formats.parquet.windows import Windows
from hadoop_gpu.formats.pieces import Decoded, Piece, Source
from hadoop_gpu.formats.typed.decoded import Wanted
from hadoop_gpu.formats.typed.description import ColumnSpec

# Stretches with no more than this between them are read as one.
SHORT_GAP = 4 << 10


class Groups(NamedTuple):
    """Consecutive row groups, in which the kernels decode the same columns."""

    wanted: Wanted
    numbers: range
    specs: tuple[ColumnSpec, ...]
    # For each of those, its row in the table of columns, and its codec.
    columns: np.ndarray
    codecs: tuple[str, ...]
    # For each column and each group, a row in the table of chunks. Its place is in the file.
    chunks: np.ndarray

    @property
    def rows(self) -> int:
        return int(self.chunks[0, :, CHUNK_ROWS].sum())

    def part(self, start: int, stop: int) -> "Groups":
        return self._replace(numbers=self.numbers[start:stop], chunks=self.chunks[:, start:stop])

    def windows(self, pages: np.ndarray, rows: range, limit: int) -> Windows:
        return Windows(pages, self.columns, len(self.wanted.table.columns) - len(self.specs), rows, limit)

    def gather(self) -> tuple[np.ndarray, int, Reader]:
        """Returns the table of chunks for a buffer that holds only them, its size, and what reads it."""
        chunks = self.chunks.copy()
        chunks[:, :, CHUNK_FIRST] = starts_of(chunks[0, :, CHUNK_ROWS])[:-1]
        chunks = chunks.reshape(-1, CHUNK_FIELDS)
        chunks[:, CHUNK_AT], size, read = packed(
            self.wanted.file.read, chunks[:, CHUNK_AT], chunks[:, CHUNK_SIZE]
        )
        return chunks, size, read


class StoredPages(NamedTuple):
    groups: Groups
    # The piece's first row, counted from that of the groups.
    first: int
    # One of these describes its bytes.
    chunks: np.ndarray | None = None
    pages: np.ndarray | None = None

    def decode(self, data: Array, count: int, budget: int) -> Iterator[tuple[dict[str, Column], range]]:
        """Gives the columns for some of the piece's rows at a time. Raises Declined."""
        pages = self.pages if self.chunks is None else headers.find_pages(data, self.chunks)
        assert pages is not None
        names, types = zip(*(each[:2] for each in self.groups.specs), strict=True)
        # The links and the cells are not all held at once.
        windows = self.groups.windows(pages, range(self.first, self.first + count), 2 * budget)
        for rows in windows:
            found = decoding.decode(data, windows.pages_of(rows), self.groups.columns, types, rows)
            yield dict(zip(names, found, strict=True)), range(rows.start - self.first, rows.stop - self.first)

    def by_pyarrow(self, rows: range) -> Iterator[Piece]:
        """Gives those of the piece's rows as pyarrow decodes them."""
        return self.groups.wanted.pieces(
            self.groups.numbers, range(self.first + rows.start, self.first + rows.stop)
        )

    def file_bytes(self, rows: int) -> int:
        """The share of the whole file that so many rows have."""
        file = self.groups.wanted.file
        return file.size * rows // max(file.rows, rows)

    def cut(self, share: float) -> list[Piece] | None:
        """Cuts the piece between row groups, if it has several whole ones."""
        if self.chunks is None or (count := len(self.groups.numbers)) < 2:
            return None
        cut = max(int(count * share), 1)
        return [whole_piece(self.groups.part(0, cut)), whole_piece(self.groups.part(cut, count))]


def whole_piece(groups: Groups) -> Piece:
    """Its bytes go from the file to the device as they are."""
    file, (chunks, size, read) = groups.wanted.file, groups.gather()
    rows = Decoded(groups.rows, (), (), file.place_of(groups.numbers[0], 0), StoredPages(groups, 0, chunks))
    return Piece(Source(file.name), None, size, read, holds_bytes=False, decoded=rows)


def packed(read: Reader, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int, Reader]:
    """Lays stretches of bytes end to end. Returns their new places, the size of all, and what reads that."""
    order = np.argsort(starts)
    firsts = starts[order]
    ends = np.maximum.accumulate(firsts + sizes[order])
    gaps = firsts - np.concatenate([[0], ends[:-1]])
    gaps[gaps <= SHORT_GAP] = 0
    places = np.empty_like(starts)
    places[order] = firsts - np.add.accumulate(gaps)
    breaks = np.flatnonzero(gaps)
    spans = np.empty((len(breaks) + 2, 2), np.int64)
    spans[0, 0], spans[1:-1, 0] = 0, firsts[breaks]
    spans[:-2, 1], spans[-2, 1] = firsts[breaks] - gaps[breaks], ends[-1]
    spans[:-1, 1] -= spans[:-1, 0]
    spans[-1] = 0, PADDING  # Any bytes will do.
    return places, int(spans[:, 1].sum()), _gathered(read, spans[spans[:, 1] > 0])


def _gathered(read: Reader, spans: np.ndarray) -> Reader:
    """A GPU reads a local file's stretches in its native loop, and never calls this."""
    starts = starts_of(spans[:, 1])

    def read_spans(at: int, view: memoryview) -> None:
        first, stop = starts.searchsorted([at + 1, at + len(view)]).tolist()
        skip = at - int(starts[first - 1])
        for place, size in spans[first - 1 : stop].tolist():
            read(place + skip, view[: size - skip])
            view, skip = view[size - skip :], 0

    if is_local_file(read) and not (read.start or read.spans):
        return ReaderFrom(read_spans, 0, read.descriptor, spans.tobytes())
    return read_spans
