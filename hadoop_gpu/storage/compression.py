"""Compressed files, recognised by their suffix as Hadoop does."""

from __future__ import annotations

import importlib
import io
import sys
from collections.abc import Callable
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.backends import file_system
from hadoop_gpu.storage.base import RandomAccessFile, Unreachable
from hadoop_gpu.storage.configuration import Configuration

_CODECS = {
    ".gz": "gzip",
    ".bz2": "bzip2",
    ".deflate": "deflate",
    ".zst": "zstd",
    ".snappy": "snappy",
    ".lz4": "lz4",
    ".lzo": "lzop",
    ".lzo_deflate": "lzo",
}
_READ_BYTES = 4 << 20
# A decompressor copies the input it has not used, so it is given little at a time.
_FEED_BYTES = 64 << 10


def codec_of(url: str) -> str | None:
    return _CODECS.get(url[url.rfind(".") :].lower())


def open_decompressed(url: str, conf: Configuration) -> io.BufferedReader:
    """Returns the file's content. A read comes up short only at the end of the file."""
    codec = codec_of(url)
    if codec not in _DECOMPRESSORS:
        if codec is None:
            raise Error(f"cannot decompress {url}: its name has no codec's suffix")
        raise Unreachable(f"cannot read {url} without Hadoop: only its Java client decompresses {codec}")
    try:
        damage = _zstd().ZstdError if codec == "zstd" else OSError
    except ImportError as error:
        raise Error(
            f"cannot read {url}: zstd needs `pip install backports.zstd` on this machine ({error})"
        ) from None
    return io.BufferedReader(_Members(file_system(url, conf).open(url), codec, damage))


def compress(url: str, data: bytes) -> bytes:
    """As a file of that name holds them, at its codec's usual level."""
    codec = codec_of(url)
    if codec is None:
        return data
    if codec not in _DECOMPRESSORS:
        raise Error(f"cannot make a sample like {url}: only Hadoop's Java client writes {codec}")
    if codec in ("gzip", "deflate"):
        import zlib

        return zlib.compress(data, wbits=15 + 16 * (codec == "gzip"))
    return (importlib.import_module("bz2") if codec == "bzip2" else _zstd()).compress(data)


class _Inflater:
    """Gives zlib's decompressor the interface of bz2's, which keeps the input it has not used."""

    def __init__(self, window_bits: int) -> None:
        import zlib

        self._zlib = zlib.decompressobj(window_bits)
        self._failure = zlib.error
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        try:
            output = self._zlib.decompress(self._zlib.unconsumed_tail or data, max_length)
        except self._failure as error:
            raise OSError(str(error)) from error
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = not self._zlib.unconsumed_tail and len(output) < max_length
        return output


def _bzip2_decompressor() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _zstd() -> Any:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: _Inflater(16 + 15),
    "deflate": lambda: _Inflater(15),
    "bzip2": _bzip2_decompressor,
    # `zstd --long` makes windows of up to 2 GiB, which the library refuses by default.
    "zstd": lambda: _zstd().ZstdDecompressor(options={_zstd().DecompressionParameter.window_log_max: 31}),
}


class _Members(io.RawIOBase):
    """Decompresses one member after another. bz2.open would pass over a damaged later member in silence."""

    def __init__(self, file: RandomAccessFile, codec: str, damage: type[Exception]) -> None:
        self._file = file
        self._codec = codec
        self._damage = damage
        self._member = _DECOMPRESSORS[codec]()
        self._offset = 0
        self._unfed = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        output = self._decompress(len(view)) if view else b""
        view[: len(output)] = output
        return len(output)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _decompress(self, limit: int) -> bytes:
        while True:
            data: bytes | memoryview = b""
            if self._member.eof:
                data = self._member.unused_data or self._next_input()
                if not data:
                    return b""
                self._member = _DECOMPRESSORS[self._codec]()
            elif self._member.needs_input and not (data := self._next_input()):
                raise Error(f"cannot read {self._file.url}: its {self._codec} data is cut off")
            try:
                if output := self._member.decompress(data, limit):
                    return output
            except self._damage as error:
                raise Error(
                    f"cannot read {self._file.url}: it is damaged, or not {self._codec} data ({error})"
                ) from error

    def _next_input(self) -> memoryview:
        if not self._unfed:
            self._unfed = memoryview(bytearray(min(_READ_BYTES, self._file.size - self._offset)))
            self._file.read_into(self._offset, self._unfed)
            self._offset += len(self._unfed)
        data, self._unfed = self._unfed[:_FEED_BYTES], self._unfed[_FEED_BYTES:]
        return data
