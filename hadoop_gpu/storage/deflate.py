"""Reads a member of a gzip or zlib file, and checks its sum."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hadoop_gpu.storage.helpers import helpers
from hadoop_gpu.storage.members import drained, feed_sizes
from hadoop_gpu.storage.streams import Feed

WINDOW_BYTES = 32 << 10
_HAS_HEADER_SUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT, _RESERVED = 2, 4, 8, 16, 0xE0
# Segments are inflated more than twice over, so fewer threads gain too little.
LEAST_THREADS = 4
_FIRST_TRY_BYTES = 512 << 10
_ADLER_BASE = 65521


class _ZlibInflater:
    """Gives zlib's decompressor the interface of isal's, which keeps the input it has not used."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(-15)
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail or data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = not self._zlib.unconsumed_tail and len(output) < max_length
        return output


class Library:
    """isal is four times as fast as zlib, which is all that a worker is sure to have."""

    def __init__(self) -> None:
        self._new: Callable[[], Any] = _ZlibInflater
        self.sums: Any = zlib
        with contextlib.suppress(ImportError):
            from isal import igzip_lib, isal_zlib

            self._new, self.sums = igzip_lib.IgzipDecompressor, isal_zlib
        self.can_spread = hasattr(self.sums, "crc32_combine")

    def inflater(self, window: bytes) -> Any:
        """For bare deflate data that follows that text."""
        inflater = self._new()
        if window:  # It goes in as a stored block, since isal 1.8 corrupts memory if it is given a `zdict`.
            inflater.decompress(b"\0" + stored(window), 2 * WINDOW_BYTES)
        return inflater


class Member:
    """How far a member has been inflated."""

    def __init__(self, library: Library, is_gzip: bool) -> None:
        self.library, self._is_gzip = library, is_gzip
        self.inflater, self.window, self.size, self.sum = library.inflater(b""), b"", 0, int(not is_gzip)
        self._sum_on = library.sums.crc32 if is_gzip else library.sums.adler32
        # Whether windows may be traced in the quick way, which ends once that has been wrong.
        self.guesses = True

    def add(self, chunk: bytes) -> bytes:
        self.window, self.size = window_after(self.window, chunk), self.size + len(chunk)
        self.sum = self._sum_on(chunk, self.sum)
        return chunk

    def sum_of(self, chunks: Iterable[bytes]) -> int:
        return functools.reduce(lambda sum, chunk: self._sum_on(chunk, sum), chunks, int(not self._is_gzip))

    def add_summed(self, chunks: Iterable[bytes], own_sum: int) -> None:
        size = sum(map(len, chunks))
        self.window, self.size = functools.reduce(window_after, chunks, self.window), self.size + size
        if self._is_gzip:
            self.sum = self.library.sums.crc32_combine(self.sum, own_sum, size)
        else:
            (high, low), (own_high, own_low) = divmod(self.sum, 1 << 16), divmod(own_sum, 1 << 16)
            self.sum = (high + own_high + size * (low - 1)) % _ADLER_BASE << 16 | (
                low + own_low - 1
            ) % _ADLER_BASE


def gzip_member(library: Library, feed: Feed) -> Iterator[bytes]:
    _skip_gzip_header(feed)
    yield from _inflated(member := Member(library, is_gzip=True), feed)
    if feed.exactly(8) != (member.sum | member.size % 2**32 << 32).to_bytes(8, "little"):
        raise ValueError("its checksum or its length is wrong")


def zlib_member(library: Library, feed: Feed) -> Iterator[bytes]:
    if (header := int.from_bytes(feed.exactly(2))) % 31 or header & 0x8F20 != 0x0800:
        raise ValueError("it holds something else where a stream should start")
    yield from _inflated(member := Member(library, is_gzip=False), feed)
    if feed.exactly(4) != member.sum.to_bytes(4):
        raise ValueError("its checksum is wrong")


def stored(text: bytes) -> bytes:
    """A block that is not compressed, but for its first three bits."""
    return (len(text) * 0x10001 ^ 0xFFFF0000).to_bytes(4, "little") + text


def window_after(window: bytes, chunk: bytes) -> bytes:
    """The last text, to which what follows may refer."""
    return (window + chunk)[-WINDOW_BYTES:] if len(chunk) < WINDOW_BYTES else chunk[-WINDOW_BYTES:]


def _skip_gzip_header(feed: Feed) -> None:
    header = feed.up_to(10)
    if not b"\x1f\x8b\x08".startswith(header[:3]) or int.from_bytes(header[3:4]) & _RESERVED:
        raise ValueError("it holds something else where a member should start")
    if len(header) < 10:
        raise EOFError
    flags, crc = header[3], zlib.crc32(header)
    if flags & _HAS_EXTRA:
        length = feed.exactly(2)
        crc = zlib.crc32(length + feed.exactly(int.from_bytes(length, "little")), crc)
    for _ in range((flags & (_HAS_NAME | _HAS_COMMENT)).bit_count()):
        end = b""
        while not end:
            text, end, rest = bytes(feed.some(256)).partition(b"\0")
            crc = zlib.crc32(text + end, crc)
        feed.give_back(rest)
    if flags & _HAS_HEADER_SUM and feed.exactly(2) != crc.to_bytes(4, "little")[:2]:
        raise ValueError("its header's checksum is wrong")


def _inflated(member: Member, feed: Feed) -> Iterator[bytes]:
    sizes, start = feed_sizes(), feed.position
    next_try, pause = start + _FIRST_TRY_BYTES, 0
    while not member.inflater.eof:
        if feed.position < next_try or not member.library.can_spread or helpers().count() < LEAST_THREADS:
            yield from map(member.add, drained(member.inflater, feed.some(next(sizes))))
            continue
        from hadoop_gpu.storage.deflate_segments import Segments

        began, size = feed.position, helpers().segment_bytes(feed.position - start, member.size)
        yield from Segments(member, feed, helpers()).inflated(size)
        # A file that gains nothing is tried ever more seldom.
        pause = size if feed.position > began + size else 2 * pause + size
        next_try = feed.position + pause
    feed.give_back(member.inflater.unused_data)
