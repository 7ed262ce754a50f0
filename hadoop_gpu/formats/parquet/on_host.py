"""Prepares row groups on a host thread, where they cannot go to the device as they are stored.

Those have a codec other than Snappy, have columns that pyarrow must decode, or are too large for one piece.
"""

import zlib
from collections.abc import Iterator

import numpy as np

from hadoop_gpu.devices.base import Reader, memory_reader
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.formats.parquet import headers
from hadoop_gpu.formats.parquet.layout import (
    AT,
    BODY,
    CHUNK_CODEC,
    COLUMN,
    CRC,
    END,
    FULL,
    OTHER_CODEC,
    PADDING,
    RAW,
    TAGS,
    Declined,
    starts_of,
)
from hadoop_gpu.formats.parquet.stored import Groups, StoredPages, packed
from hadoop_gpu.formats.parquet.windows import Windows
from hadoop_gpu.formats.pieces import Decoded, Piece, Source, in_memory
from hadoop_gpu.formats.tables.binary import joined

# By pyarrow's name for a codec: cramjam's module and function.
INFLATERS = {
    "SNAPPY": ("snappy", "decompress_raw_into"),
    "ZSTD": ("zstd", "decompress_into"),
    "GZIP": ("gzip", "decompress_into"),
    "BROTLI": ("brotli", "decompress_into"),
}
_CPU = CpuDevice()


def pieces_of(groups: Groups, limit: int) -> Iterator[Piece]:
    """Each weighs about `limit` while it is decoded."""
    done = 0
    try:
        for piece in _pieces(groups, limit):
            assert piece.decoded
            done += piece.decoded.count
            yield piece
    # A worker that has a GPU may lack llvmlite, which the CPU's kernels need, or cramjam.
    except (Declined, DeviceError, ImportError):
        yield from groups.wanted.pieces(groups.numbers, range(done, groups.rows))


def _pieces(groups: Groups, limit: int) -> Iterator[Piece]:
    file, (chunks, size, read) = groups.wanted.file, groups.gather()
    _CPU.prepare([headers.walk])
    _CPU.fill(stored := _CPU.adopt(data := np.empty(size, np.uint8), np.uint8), read, 0)
    pages, inflates = headers.find_pages(stored, chunks), (chunks[:, CHUNK_CODEC] == OTHER_CODEC).any()
    windows, first = groups.windows(pages, range(groups.rows), limit), 0
    for rest in _other_columns(groups, windows):
        assert rest.decoded
        own = windows.pages_of(range(first, first + rest.decoded.count))
        size, read = _inflated(data, own, groups.codecs) if inflates else _as_stored(data, own)
        before = rest.size + -rest.size % 64
        own[:, [AT, END, TAGS]] += before
        own[:, BODY] += before * (own[:, BODY] >= 0)
        rows = rest.decoded._replace(
            place=file.place_of(groups.numbers[0], first), pages=StoredPages(groups, first, pages=own)
        )
        yield rest._replace(
            size=before + size,
            read=joined([rest.size, before - rest.size, size], [rest.read, _skip, read]),
            decoded=rows,
        )
        first += rows.count


def _skip(at: int, view: memoryview) -> None:
    pass


def _other_columns(groups: Groups, windows: Windows) -> Iterator[Piece]:
    """Gives a piece for each window of rows, with the columns that pyarrow decodes, if there are any."""
    others = groups.wanted.without(groups.specs)
    if others.names:
        yield from others.pieces(groups.numbers, step=windows.step)
        return
    nothing = in_memory(Source(others.file.name), None, b"")
    for rows in windows:
        yield nothing._replace(decoded=Decoded(len(rows), (), (), str))


def _as_stored(data: np.ndarray, pages: np.ndarray) -> tuple[int, Reader]:
    """Moves the pages to the places that they have in what it reads."""
    places, size, read = packed(memory_reader(data), pages[:, AT], pages[:, END] - pages[:, AT])
    shifts = places - pages[:, AT]
    pages[:, [AT, END, TAGS]] += shifts[:, None]
    pages[:, BODY] += shifts * (pages[:, BODY] >= 0)
    return size, read


def _inflated(data: np.ndarray, pages: np.ndarray, codecs: tuple[str, ...]) -> tuple[int, Reader]:
    """Verifies and decompresses the pages, and describes them as they then are."""
    import cramjam

    inflaters = {name: getattr(getattr(cramjam, module), call) for name, (module, call) in INFLATERS.items()}
    places = starts_of(pages[:, FULL])
    source, target = data.data, (bodies := np.empty(places[-1] + PADDING, np.uint8)).data
    fields = pages[:, [AT, END, FULL, RAW, BODY, CRC, COLUMN]].tolist()
    for to, (at, end, full, raw, body, checksum, column) in zip(places.tolist(), fields, strict=False):
        if checksum >= 0 and zlib.crc32(source[at:end]) != checksum:
            raise Declined
        if body >= 0:
            target[to : to + full] = source[body : body + full]
            continue
        target[to : to + raw] = source[at : at + raw]
        try:
            if inflaters[codecs[column]](source[at + raw : end], target[to + raw : to + full]) != full - raw:
                raise Declined
        except cramjam.DecompressionError:
            raise Declined from None
    pages[:, AT] = pages[:, BODY] = places[:-1]
    pages[:, END] = pages[:, TAGS] = places[1:]
    pages[:, RAW], pages[:, CRC] = pages[:, FULL], -1
    return len(bodies), memory_reader(bodies)
