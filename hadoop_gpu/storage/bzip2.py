"""Reads bzip2 block by block. A block starts with a mark at any bit, and is inflated as a stream of its own."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from hadoop_gpu.storage.helpers import helpers
from hadoop_gpu.storage.members import OUTPUT_BYTES, drained
from hadoop_gpu.storage.streams import Feed

_BLOCK, _END, _MARK_BITS, _CRC_BITS = 0x314159265359, 0x177245385090, 48, 32
_HEADERS = {int.from_bytes(b"BZh%d" % level) for level in range(1, 10)}
_LARGEST_HEADER, _HEADER_BITS = max(_HEADERS), 32
# A block has at most 900,000 symbols of 20 bits.
_SEARCH_BYTES, _MOST_BLOCK_BYTES = 256 << 10, 3 << 20


class _Bits(NamedTuple):
    value: int
    length: int
    ends_file: bool = False

    def field(self, start: int, length: int) -> int:
        if start + length > self.length:
            raise EOFError
        return self.value >> self.length - start - length & (1 << length) - 1

    def then(self, other: "_Bits") -> "_Bits":
        return _Bits(self.value << other.length | other.value, self.length + other.length, other.ends_file)

    def starts_with(self, mark: int) -> bool:
        return self.length >= _MARK_BITS and self.field(0, _MARK_BITS) == mark


def chunks(bz2: Any, feed: Feed) -> Iterator[bytes]:
    _require_header(_Bits(int.from_bytes(feed.exactly(4)), _HEADER_BITS))
    spans, combined = _results(bz2, _spans(feed)), 0
    for span, block in spans:
        if span.starts_with(_END):
            if span.field(_MARK_BITS, _CRC_BITS) != combined:
                raise ValueError("a block is missing, or the checksum is wrong")
            used, combined = _MARK_BITS + _CRC_BITS, 0
            rest = (span.length - used) // 8 * 8
            if span.ends_file and not rest:
                return
            _require_header(_Bits(span.field(span.length - rest, rest), rest, span.ends_file))
            continue
        if not span.starts_with(_BLOCK):
            raise (
                EOFError if span.ends_file and span.length < _MARK_BITS else ValueError("a block is missing")
            )
        while not block:  # A block may happen to hold a mark.
            if span.ends_file or span.length > 8 * _MOST_BLOCK_BYTES:
                raise EOFError if _is_unfinished(bz2, span) else ValueError("a block cannot be inflated")
            block = _begun(bz2, span := span.then(next(spans)[0]))
        decompressor, first = block
        yield first
        yield from () if decompressor.eof else drained(decompressor, b"")
        if not decompressor.eof or decompressor.unused_data:
            raise ValueError("a block cannot be inflated")
        combined = (combined << 1 & 0xFFFFFFFF | combined >> 31) ^ span.field(_MARK_BITS, _CRC_BITS)
    raise EOFError


def _results(bz2: Any, spans: Iterator[_Bits]) -> Iterator[tuple[_Bits, tuple[Any, bytes] | None]]:
    """A file's head may be read on another thread than the rest, so it looks for helpers after the first block."""
    for span in spans:
        yield span, _begun(bz2, span)
        if (lent := helpers()).count() > 1:
            yield from lent.map(lambda span: (span, _begun(bz2, span)), spans)


def _require_header(bits: _Bits) -> None:
    """Takes all that lies before a stream's first mark."""
    data = bits.value.to_bytes(bits.length // 8)
    if not b"BZh".startswith(data[:3]) or data[3:4] not in b"123456789":
        raise ValueError("it holds something else where a stream should start")
    if bits.ends_file and bits.length < _HEADER_BITS + _MARK_BITS:
        raise EOFError
    if bits.value not in _HEADERS:
        raise ValueError("a block is missing")


def _as_stream(bits: _Bits) -> bytes:
    whole = _Bits(_LARGEST_HEADER, _HEADER_BITS).then(bits)
    return (whole.value << -whole.length % 8).to_bytes(-(-whole.length // 8))


def _begun(bz2: Any, span: _Bits) -> tuple[Any, bytes] | None:
    """A decompressor for the block and its first text, if the span is a block. Runs can make that text very long."""
    if span.ends_file or not span.starts_with(_BLOCK) or span.length < _MARK_BITS + _CRC_BITS:
        return None
    end = _Bits(_END << _CRC_BITS | span.field(_MARK_BITS, _CRC_BITS), _MARK_BITS + _CRC_BITS)
    decompressor = bz2.BZ2Decompressor()
    try:
        text = decompressor.decompress(_as_stream(span.then(end)), OUTPUT_BYTES)
    except OSError:
        return None
    return (decompressor, text) if decompressor.eof or len(text) == OUTPUT_BYTES else None


def _is_unfinished(bz2: Any, span: _Bits) -> bool:
    whole_bytes = _as_stream(span)[: (_HEADER_BITS + span.length) // 8]
    try:
        for _ in drained(bz2.BZ2Decompressor(), whole_bytes):
            pass
    except OSError:
        return False
    return span.ends_file


def _spans(feed: Feed) -> Iterator[_Bits]:
    """The bits from each mark to the next."""
    data, start = b"", 0

    def span(stop: int, ends_file: bool = False) -> _Bits:
        value = int.from_bytes(data[start // 8 : -(-stop // 8)]) >> -stop % 8
        return _Bits(value & (1 << stop - start) - 1, stop - start, ends_file)

    while more := feed.up_to(_SEARCH_BYTES):
        data, start = data[start // 8 :] + more, start % 8
        if len(data) > _MOST_BLOCK_BYTES:
            raise ValueError("a block does not end")
        for mark in _marks(data, max(len(data) - len(more) - 6, 0)):
            if mark > start:
                yield span(mark)
                start = mark
    yield span(8 * len(data), True)


def _marks(data: bytes, first_byte: int) -> list[int]:
    """The bits at which marks start. Each covers two whole bytes at an even place, which a table finds."""
    import numpy as np

    is_part, parts = _mark_parts()
    pairs = np.frombuffer(data, "<u2", (len(data) - first_byte) // 2, first_byte)
    places, found = np.flatnonzero(is_part.take(pairs)), set()
    for place, pair in zip(places.tolist(), pairs[places].tolist(), strict=True):
        for mark, before in parts[pair]:
            bit = 8 * (first_byte + 2 * place) - before
            near = int.from_bytes(data[bit // 8 : bit // 8 + 7].ljust(7, b"\0"))
            if 0 <= bit <= 8 * len(data) - _MARK_BITS and near >> 8 - bit % 8 & (1 << _MARK_BITS) - 1 == mark:
                found.add(bit)
    return sorted(found)


@functools.cache
def _mark_parts() -> tuple[Any, dict[int, list[tuple[int, int]]]]:
    """For each pair of bytes: whether a mark holds it, and which marks do so after how many bits."""
    import numpy as np

    parts: dict[int, list[tuple[int, int]]] = {}
    for mark in (_BLOCK, _END):
        for before in range(16):
            pair = _Bits(mark, _MARK_BITS).field(before, 16).to_bytes(2)
            parts.setdefault(int.from_bytes(pair, "little"), []).append((mark, before))
    is_part = np.zeros(1 << 16, bool)
    is_part[list(parts)] = True
    return is_part, parts
