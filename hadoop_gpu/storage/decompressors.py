"""A reader for each codec. Each raises EOFError where its data is cut off, and never ends early in silence."""

import importlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from hadoop_gpu.storage.streams import Read, read_fully

SNAPPY_FRAME_MARK = b"\xff\x06\0\0sNaPpY"
ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# A decompressor copies the input it has not used, so it is given little at a time.
_FEED_BYTES, _OUTPUT_BYTES = 64 << 10, 1 << 20
_MAX_BLOCK_BYTES = 256 << 20


class Decompressor(NamedTuple):
    module: str
    # Takes that module and the compressed stream.
    chunks: Callable[[Any, Read], Iterator[bytes]]

    def load(self) -> Any:
        return importlib.import_module(self.module)


class _Inflater:
    """Gives zlib's decompressor the interface of bz2's, which keeps the input it has not used."""

    def __init__(self, window_bits: int, zlib: Any) -> None:
        self._zlib = zlib.decompressobj(window_bits)
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail or data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = not self._zlib.unconsumed_tail and len(output) < max_length
        return output


def _members(new_member: Callable[[Any], Any], module: Any, read: Read) -> Iterator[bytes]:
    """One member after another. bz2.open and lzma.open would pass over a damaged later one in silence."""
    data = read(_FEED_BYTES)
    while True:
        member = new_member(module)
        while not member.eof:
            if not data and member.needs_input and not (data := read(_FEED_BYTES)):
                raise EOFError
            yield member.decompress(data, _OUTPUT_BYTES)
            data = b""
        if not (data := member.unused_data or read(_FEED_BYTES)):
            return


def _zstd_member(zstd: Any) -> Any:
    # `zstd --long` makes windows of up to 2 GiB, which the library refuses by default.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


def _take(read: Read, count: int, first: bytes = b"") -> bytes:
    if len(data := first + read_fully(read, count - len(first))) < count:
        raise EOFError
    return data


def _snappy_frames(cramjam: Any, read: Read) -> Iterator[bytes]:
    while kind := read(1):
        header = _take(read, 4, kind)
        chunk = header + _take(read, int.from_bytes(header[1:], "little"))
        yield bytes(cramjam.snappy.decompress(SNAPPY_FRAME_MARK + chunk))


def _hadoop_blocks(expand: Callable[[Any, bytes, int], bytes], module: Any, read: Read) -> Iterator[bytes]:
    """A block is its length once decompressed, and then chunks, each after its own length."""

    def length(first: bytes = b"") -> int:
        if (count := int.from_bytes(_take(read, 4, first))) > _MAX_BLOCK_BYTES:
            raise ValueError("raw blocks cannot be read: it needs Hadoop's framing, or the standard frames")
        return count

    while first := read(1):
        left = length(first)
        while left:
            yield (data := expand(module, _take(read, length()), left))
            left -= len(data)


def _snappy_block(cramjam: Any, data: bytes, most: int) -> bytes:
    if cramjam.snappy.decompress_raw_len(data) > most:
        raise ValueError("a block is longer than it says")
    return bytes(cramjam.snappy.decompress_raw(data))


def _lz4_block(block: Any, data: bytes, most: int) -> bytes:
    return block.decompress(data, uncompressed_size=most)


DECOMPRESSORS = {
    "gzip": Decompressor("zlib", partial(_members, partial(_Inflater, 16 + 15))),
    "deflate": Decompressor("zlib", partial(_members, partial(_Inflater, 15))),
    "bzip2": Decompressor("bz2", partial(_members, lambda bz2: bz2.BZ2Decompressor())),
    "xz": Decompressor("lzma", partial(_members, lambda lzma: lzma.LZMADecompressor())),
    "zstd": Decompressor(ZSTD, partial(_members, _zstd_member)),
    "LZ4 frame": Decompressor("lz4.frame", partial(_members, lambda frame: frame.LZ4FrameDecompressor())),
    "snappy frame": Decompressor("cramjam", _snappy_frames),
    "lz4": Decompressor("lz4.block", partial(_hadoop_blocks, _lz4_block)),
    "snappy": Decompressor("cramjam", partial(_hadoop_blocks, _snappy_block)),
}
