"""Cuts a piece in two, between records."""

import functools
from dataclasses import dataclass

import numpy as np

from hadoop_gpu.devices.base import Reader, further_on
from hadoop_gpu.formats.boundaries import Boundaries
from hadoop_gpu.formats.decoding import bytes_in_file
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.tables import quoting
from hadoop_gpu.formats.tables.binary import SIGNED, StoredRows, Texts, joined


def cut_front(piece: Piece, size: int) -> list[Piece]:
    """About that many bytes, and then the rest if there is any."""
    if piece.decoded:
        return (piece.decoded.pages and piece.decoded.pages.cut(size / piece.size)) or [piece]
    if piece.packed:
        return _cut_rows(piece, piece.packed, max(piece.packed.rows * size // piece.size, 1))

    def fetch(start: int, stop: int) -> bytes:
        piece.read(start, memoryview(data := bytearray(stop - start)))
        return bytes(data)

    source = piece.source
    cut = Boundaries(source.name, piece.size, fetch, source.record_delimiter).next_start(size - 1, 0)
    if source.dialect and not source.keyed:
        is_whole = source.dialect.quotes == quoting.MULTI_LINE
        cut = (
            piece.size
            if is_whole
            else source.dialect.record_from(fetch, cut, piece.size, source.record_delimiter)
        )
    if cut >= piece.size:
        return [piece]
    in_file = bytes_in_file(source.encoding, fetch(0, cut)) if source.encoding else cut
    offset = None if piece.offset is None else piece.offset + in_file
    rest = piece._replace(offset=offset, size=piece.size - cut, read=further_on(piece.read, cut))
    return [piece._replace(size=cut), rest]


@dataclass
class _Rows:
    """Reads some of the rows of a whole that was packed at once."""

    whole: StoredRows
    read: Reader

    def __call__(self, at: int, view: memoryview) -> None:
        self.read(at, view)


def _cut_rows(piece: Piece, packed: StoredRows, rows: int) -> list[Piece]:
    if rows >= packed.rows:
        return [piece]
    if isinstance(packed.read, _Rows):
        whole = packed.read.whole
    else:
        whole = packed._replace(ids=packed.ids and functools.cache(packed.ids))
    start = packed.first_row - whole.first_row
    parts = _some_rows(whole, start, start + rows), _some_rows(whole, start + rows, start + packed.rows)
    return [piece._replace(size=part.size, read=part.read, packed=part) for part in parts]


def _some_rows(whole: StoredRows, start: int, stop: int) -> StoredRows:
    layout, spans = whole.layout.copy(), list[list[int]]()
    before = 0  # The bytes of the spans before the last, which alone may still grow.
    for column in np.argsort(layout[:, 0] + start * layout[:, 1]).tolist():
        first, stride, kind = layout[column].tolist()
        low, high = first + start * stride, first + (stop - 1) * stride + max(kind % SIGNED, 1)
        if not spans or low >= spans[-1][1]:
            before += spans[-1][1] - spans[-1][0] if spans else 0
            spans.append([low & -8, 0])
        spans[-1][1] = max(spans[-1][1], high + 7 & -8)
        layout[column, 0] = before + low - spans[-1][0]
    lengths = [min(high, whole.size) - low for low, high in spans]
    read = _Rows(whole, joined(lengths, [further_on(whole.read, low) for low, _ in spans]))

    def ids() -> np.ndarray | Texts:
        assert whole.ids
        found = whole.ids()
        if isinstance(found, Texts):
            return Texts(found.text, found.starts[start:stop], found.ends[start:stop])
        return found[start:stop]

    return StoredRows(
        whole.choice, whole.first_row + start, stop - start, layout, sum(lengths), read, whole.ids and ids
    )
