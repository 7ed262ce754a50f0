"""Reads a frame of zstd (RFC 8878)."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from hadoop_gpu.storage.members import feed_sizes, through
from hadoop_gpu.storage.streams import Buffer, Feed

_MARK = b"\x28\xb5\x2f\xfd"
# `zstd --long` makes windows of up to 2 GiB, which the libraries refuse by default.
_WINDOW_LOG = 31
_RUN, _HAS_CHECKSUM, _IS_ONE_WINDOW = 1, 4, 32


def frame(zstd: Any, feed: Feed) -> Iterator[Buffer]:
    """Python's own module copies all text under the interpreter's lock. But it is all that a worker may have."""
    mark = feed.up_to(4)
    feed.give_back(mark)
    if mark == _MARK and (zstandard := _zstandard()):
        parts = _parts(feed)  # That library would not notice a frame that is cut off.
        source = SimpleNamespace(read=lambda _: next(parts, b""))
        reader = zstandard.ZstdDecompressor(max_window_size=1 << _WINDOW_LOG).stream_reader(source)
        for size in feed_sizes():
            if not (text := feed.room[: reader.readinto(feed.room)] if feed.room else reader.read(4 * size)):
                return
            yield text
    options = {zstd.DecompressionParameter.window_log_max: _WINDOW_LOG}
    yield from through(zstd.ZstdDecompressor(options=options), feed)


def window_bytes(top: bytes) -> int:
    """Of a file's first frame, or 0 if it does not start with one."""
    if not top.startswith(_MARK) or len(top) < 6:
        return 0
    if top[4] & _IS_ONE_WINDOW:  # It is all of the text, whose length follows any dictionary's number.
        return int.from_bytes(top[5 + (1 << (top[4] & 3) >> 1) :][: 1 << (top[4] >> 6)], "little")
    return 8 + (top[5] & 7) << 7 + (top[5] >> 3)


@functools.cache
def _zstandard() -> Any:
    with contextlib.suppress(ImportError):
        return importlib.import_module("zstandard")
    return None


def _parts(feed: Feed) -> Iterator[Buffer]:
    """The frame's bytes and no more, found by going from each block's header to the next."""
    header = feed.exactly(5)
    yield header
    left, is_last, sizes = _zstandard().frame_header_size(header) - len(header), False, feed_sizes()
    while left or not is_last:
        data = memoryview(feed.some(next(sizes)) if left else feed.exactly(3))
        while not is_last and left + 3 <= len(data):
            block = int.from_bytes(data[left : left + 3], "little")
            is_last, length = bool(block & 1), 1 if block >> 1 & 3 == _RUN else block >> 3
            left += 3 + length + is_last * (header[4] & _HAS_CHECKSUM)
        feed.give_back(data[left:])
        yield data[:left]
        left = max(left - len(data), 0)
