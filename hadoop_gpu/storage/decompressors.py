"""A reader for each codec. Each raises EOFError where its data is cut off, and never ends early in silence."""

import importlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from hadoop_gpu.storage import zstd_frames
from hadoop_gpu.storage.members import LastStart, all_members, last_like_first, through
from hadoop_gpu.storage.streams import Buffer, Feed

SNAPPY_FRAME_MARK = b"\xff\x06\0\0sNaPpY"
ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_MAX_BLOCK_BYTES = 256 << 20


class Decompressor(NamedTuple):
    module: str
    # Takes that module and the compressed stream.
    chunks: Callable[[Any, Feed], Iterator[Buffer]]

    def load(self) -> Any:
        return importlib.import_module(self.module)


def _of_members(
    module: str, member: Callable[[Any, Feed], Iterator[Buffer]], last_start: LastStart = last_like_first
) -> Decompressor:
    return Decompressor(module, lambda loaded, feed: all_members(partial(member, loaded), last_start, feed))


def _deflate(is_gzip: bool, _: Any, feed: Feed) -> Iterator[Buffer]:
    from hadoop_gpu.storage import deflate

    member = partial(deflate.gzip_member if is_gzip else deflate.zlib_member, deflate.Library())
    return all_members(member, last_like_first if is_gzip else lambda data: 0, feed)


def _bzip2(bz2: Any, feed: Feed) -> Iterator[bytes]:
    from hadoop_gpu.storage import bzip2

    return bzip2.chunks(bz2, feed)


def _xz_stream(lzma: Any, feed: Feed) -> Iterator[bytes]:
    """The format lets zeros follow a stream, four at a time."""
    yield from through(lzma.LZMADecompressor(), feed)
    while (following := feed.up_to(4)) == bytes(4):
        pass
    feed.give_back(following)


def _snappy_chunk(cramjam: Any, feed: Feed) -> Iterator[bytes]:
    header = feed.exactly(4)
    chunk = header + feed.exactly(int.from_bytes(header[1:], "little"))
    yield bytes(cramjam.snappy.decompress(SNAPPY_FRAME_MARK + chunk))


def _last_snappy_chunk(data: bytes) -> int:
    at = 0
    while (following := at + 4 + int.from_bytes(data[at + 1 : at + 4], "little")) <= len(data):
        at = following
    return at


def _hadoop_block(expand: Callable[[Any, bytes, int], bytes], module: Any, feed: Feed) -> Iterator[bytes]:
    """A block is its length once decompressed, and then chunks, each after its own length."""

    def length() -> int:
        if (count := int.from_bytes(feed.exactly(4))) > _MAX_BLOCK_BYTES:
            raise ValueError("raw blocks cannot be read: it needs Hadoop's framing, or the standard frames")
        return count

    left = length()
    while left:
        yield (data := expand(module, feed.exactly(length()), left))
        left -= len(data)


def _last_hadoop_block(text_bytes: Callable[[bytes, int], int], data: bytes) -> int:
    """`text_bytes` takes a chunk's first bytes and what is left of its block."""
    at = start = left = 0
    while at + 4 <= len(data):
        length = int.from_bytes(data[at : (at := at + 4)])
        if left > 0:
            left, at = left - text_bytes(data[at : at + 5], left), at + length
        else:
            start, left = at - 4, length
    return start


def snappy_text_bytes(chunk: bytes) -> int:
    """Raw Snappy starts with that length, seven bits to a byte."""
    length = 0
    for place, byte in enumerate(chunk[:5]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return length


def _snappy_block(cramjam: Any, data: bytes, most: int) -> bytes:
    if snappy_text_bytes(data) > most:
        raise ValueError("a block is longer than it says")
    return bytes(cramjam.snappy.decompress_raw(data))


def _lz4_block(block: Any, data: bytes, most: int) -> bytes:
    return block.decompress(data, uncompressed_size=most)


DECOMPRESSORS = {
    "gzip": Decompressor("zlib", partial(_deflate, True)),
    "deflate": Decompressor("zlib", partial(_deflate, False)),
    "bzip2": Decompressor("bz2", _bzip2),
    "xz": _of_members("lzma", _xz_stream),
    "zstd": _of_members(ZSTD, zstd_frames.frame),
    "LZ4 frame": _of_members("lz4.frame", lambda frame, feed: through(frame.LZ4FrameDecompressor(), feed)),
    "snappy frame": _of_members("cramjam", _snappy_chunk, _last_snappy_chunk),
    # LZ4 does not say how long a chunk's text is, but a block nearly always has only one.
    "lz4": _of_members(
        "lz4.block", partial(_hadoop_block, _lz4_block), partial(_last_hadoop_block, lambda _, left: left)
    ),
    "snappy": _of_members(
        "cramjam",
        partial(_hadoop_block, _snappy_block),
        partial(_last_hadoop_block, lambda chunk, _: snappy_text_bytes(chunk)),
    ),
}
