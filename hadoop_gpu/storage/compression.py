"""Compressed files, known by their first bytes. A suffix counts only where those do not tell."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import sequence_files, zstd_frames
from hadoop_gpu.storage.base import Unreachable
from hadoop_gpu.storage.decompressors import DECOMPRESSORS, SNAPPY_FRAME_MARK, snappy_text_bytes
from hadoop_gpu.storage.streams import TOP_BYTES, Buffer, Chunks, Feed, Read, peek

_SUFFIXES = {
    ".gz": "gzip",
    ".bz2": "bzip2",
    ".deflate": "deflate",
    ".zst": "zstd",
    ".xz": "xz",
    ".lzma": "xz",
    ".snappy": "snappy",
    ".lz4": "lz4",
    ".lzo": "lzop",
    ".lzo_deflate": "lzo",
    ".br": "brotli",
}
_MARKS = {
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
    b"\x04\x22\x4d\x18": "LZ4 frame",
    SNAPPY_FRAME_MARK: "snappy frame",
    b"\x89LZO\0": "lzop",
}
# After its level, bzip2 starts a block or, if it is empty, ends.
_BZIP2_MARKS = (b"1AY&SY", b"\x17\x72\x45\x38\x50\x90")
# Hive's separators, the other ASCII ones, and what terminals are sent count as text. Top.java has the same set.
_NOT_IN_TEXT = bytes([0, 4, 5, 6, *range(0x0E, 0x1A)])
_MOST_LAYERS, _BUFFER_BYTES = 8, 6 << 20
# It is read as a codec is, in order and into lines.
SEQUENCE_FILE = "a SequenceFile"
# Hadoop's decompressor holds 256 KiB, and a chunk may grow by a sixth.
_SNAPPY_BLOCK_BYTES = 128 << 10


class Content(NamedTuple):
    """A stream with its compression removed."""

    top: bytes
    read: Read
    # From the outermost in.
    codecs: tuple[str, ...]


def codec_of(url: str) -> str | None:
    """What the name says, which is all that Hadoop goes by."""
    return _SUFFIXES.get(url[url.rfind(".") :].lower())


def has_control_bytes(top: bytes) -> bool:
    return len(top[:TOP_BYTES].translate(None, _NOT_IN_TEXT)) < min(len(top), TOP_BYTES)


def codec_in(top: bytes, named: str | None = None) -> str | None:
    """The codec of a file with these first bytes, whose name says `named`."""
    if sequence_files.is_sequence_file(top):
        return SEQUENCE_FILE
    for mark, codec in _MARKS.items():
        if top.startswith(mark):
            return codec
    if re.match(rb"[\x50-\x5f]\x2a\x4d\x18", top):  # A frame to skip, which zstd and LZ4 share.
        following = top[8 + int.from_bytes(top[4:8], "little") :]
        return _MARKS.get(following[:4]) or ("LZ4 frame" if named == "lz4" else "zstd")
    # One stored block of zlib is its text after a length and that length's complement, so it may look like text.
    if top.startswith(b"x\x01\x01") and int.from_bytes(top[3:5]) ^ int.from_bytes(top[5:7]) == 0xFFFF:
        return "deflate"
    if has_control_bytes(top):
        if top.startswith(b"BZh") and top[4:10] in _BZIP2_MARKS:
            return "bzip2"
        if top.startswith((b"\x78\x9c", b"\x78\xda")) or (
            top.startswith((b"x\x01", b"x^")) and _inflates(top)
        ):
            return "deflate"
        if re.match(rb"(?s)\]\0\0..(\xff{8}|.{5}\0\0\0)\0", top):
            return "xz"  # That library reads plain LZMA too.
        if not named and (framed := _hadoop_framing(top)):
            return framed
    # Anything else under a codec's name is that codec's to read, or to report as damaged.
    return None if not named or _is_plainly_text(top) else named


def needs_hadoop(top: bytes, named: str | None) -> bool:
    """Whether a file is in Hadoop's own blocks, as its name says, and this machine lacks their library."""
    if named not in ("snappy", "lz4") or not _hadoop_framing(top):
        return False
    try:
        DECOMPRESSORS[named].load()
    except ImportError:
        return True
    return False


def working_bytes(top: bytes) -> int:
    """About how much memory it takes to inflate a file with these first bytes: its window, and some buffers."""
    window, codec = zstd_frames.window_bytes(top), codec_in(top)
    if codec == "xz" and top.startswith(b"]"):
        window = int.from_bytes(top[1:5], "little")
    elif codec == "xz" and (found := re.search(rb"(?s)\x21\x01([\0-\x28])", top[12:48])):  # The LZMA2 filter.
        window = (2 | found[1][0] & 1) << found[1][0] // 2 + 11
    return window + _BUFFER_BYTES


def decompress(name: str, read: Read, named: str | None = None) -> Content:
    codecs: tuple[str, ...] = ()
    top, read = peek(read)
    while codec := codec_in(top, None if codecs else named):
        if len(codecs) == _MOST_LAYERS:
            raise Error(f"cannot read {name}: it is compressed more than {_MOST_LAYERS} times over")
        read = Chunks(_chunks(name, codec, feed := Feed(read)), feed)
        top, codecs = read.top(), (*codecs, codec)
    return Content(top, read, codecs)


def compress(url: str, data: bytes) -> bytes:
    """As a file of that name holds them, at its codec's usual level."""
    codec = codec_of(url)
    if codec is None:
        return data
    if codec not in ("gzip", "deflate", "bzip2", "xz", "zstd"):
        raise Error(f"cannot make a sample like {url}: the toolkit does not write {codec}")
    options = {"wbits": 16 + 15} if codec == "gzip" else {}
    return DECOMPRESSORS[codec].load().compress(data, **options)


def suffix_of(codec: str) -> str:
    return next(suffix for suffix, own in _SUFFIXES.items() if own == codec)


def compressor(codec: str) -> Any:
    """For "gzip", "zstd" or "snappy". It has `compress` and `flush`."""
    module = DECOMPRESSORS[codec].load()
    if codec == "snappy":
        return _HadoopSnappy(module)
    return module.compressobj(wbits=16 + 15) if codec == "gzip" else module.ZstdCompressor()


class _HadoopSnappy(NamedTuple):
    module: Any

    def compress(self, data: Any) -> bytes:
        blocks = [
            bytes(data[at : at + _SNAPPY_BLOCK_BYTES]) for at in range(0, len(data), _SNAPPY_BLOCK_BYTES)
        ]
        packed = [bytes(self.module.snappy.compress_raw(block)) for block in blocks]
        return b"".join(
            len(block).to_bytes(4) + len(own).to_bytes(4) + own
            for block, own in zip(blocks, packed, strict=True)
        )

    def flush(self) -> bytes:
        return b""


def _inflates(top: bytes) -> bool:
    """The marks of zlib's low levels may also start text."""
    import zlib

    try:
        zlib.decompressobj().decompress(top, 1 << 20)
    except zlib.error:
        return False
    return True


def _hadoop_framing(top: bytes) -> str | None:
    """Hadoop's snappy and LZ4 have no mark. They start with two lengths, and snappy then repeats the first."""
    if not re.match(rb"(?s)(?:(?!\0{4})\0[\0-\x04]..){2}[^\0]", top):
        return None
    return "snappy" if snappy_text_bytes(top[8:11]) == int.from_bytes(top[:4]) else "lz4"


def _is_plainly_text(top: bytes) -> bool:
    if top.startswith((b"\xff\xfe", b"\xfe\xff")):
        return True
    # A very short file may be the start of a mark, or raw snappy, with no control byte in it.
    return not has_control_bytes(top) and (len(top) > 256 or (top.isascii() and b"\n" in top))


def _chunks(name: str, codec: str, feed: Feed) -> Iterator[Buffer]:
    if codec == SEQUENCE_FILE:
        yield from sequence_files.lines_of(
            name, feed.up_to, lambda inner, data: b"".join(_chunks(name, inner, Feed(io.BytesIO(data).read)))
        )
        return
    if codec not in DECOMPRESSORS:
        raise Unreachable(
            f"cannot read {name}: {codec} needs a Hadoop with that codec; or decompress it first"
        )
    decompressor = DECOMPRESSORS[codec]
    try:
        module = decompressor.load()
    except ImportError as error:
        package = re.sub(r"\.(frame|block)$", "", decompressor.module)
        raise Unreachable(
            f"cannot read {name}: {codec} needs `pip install {package}` on this machine ({error})"
        ) from None
    try:
        yield from decompressor.chunks(module, feed)
    except EOFError:
        raise Error(f"cannot read {name}: its {codec} data is cut off; copy or make the file again") from None
    except (Error, MemoryError):
        raise
    except Exception as error:  # Each library has its own class for damage.
        raise Error(f"cannot read {name}: it is damaged, or not {codec} data ({error})") from error
