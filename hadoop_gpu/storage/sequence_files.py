"""Reads a SequenceFile of text as lines: the key, a TAB and the value, or the value alone if the key is empty."""

import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.streams import Read, read_fully

_SYNC_BYTES, _SYNC_ESCAPE, _MOST_BYTES, _LINES_AT_ONCE = 16, -1, 1 << 30, 4096
_CODECS = {"DefaultCodec": "deflate", "DeflateCodec": "deflate", "GzipCodec": "gzip", "BZip2Codec": "bzip2"}
_CODECS |= {"SnappyCodec": "snappy", "Lz4Codec": "lz4", "ZStandardCodec": "zstd"}


def _varying(read: Read) -> int:
    """Hadoop's integer of varying length, for one that is not negative."""
    first = int.from_bytes(read(1), signed=True)
    return first if first >= -112 else int.from_bytes(read(-112 - first))


def _text(data: bytes) -> bytes:
    return data[1:] if data[0] < 128 else data[145 - data[0] :]


def _number(data: bytes) -> bytes:
    return b"%d" % int.from_bytes(data, signed=True)


_SPELLINGS: dict[str, Callable[[bytes], bytes]] = {
    "Text": _text,
    "BytesWritable": lambda data: data[4:],
    "NullWritable": bytes,
    "IntWritable": _number,
    "LongWritable": _number,
}


def is_sequence_file(top: bytes) -> bool:
    return top.startswith(b"SEQ\x06")


def lines_of(name: str, source: Read, inflate: Callable[[str, bytes], bytes]) -> Iterator[bytes]:
    """`inflate` takes a codec's name and its bytes."""

    def read(size: int) -> bytes:
        if not 0 <= size <= _MOST_BYTES or len(data := read_fully(source, size)) < size:
            raise Error(f"{name} is a SequenceFile that is damaged or cut off")
        return data

    def class_name() -> str:
        return (
            read(_varying(read))
            .decode(errors="replace")
            .removeprefix("org.apache.hadoop.io.")
            .removeprefix("compress.")
        )

    read(4)
    key_class, value_class, (is_compressed, is_in_blocks) = class_name(), class_name(), read(2)
    codec = class_name() if is_compressed else ""
    if not {key_class, value_class} <= _SPELLINGS.keys() or (codec and codec not in _CODECS):
        held = ", ".join(filter(None, (key_class, value_class, codec)))
        raise Error(
            f"{name} is a SequenceFile of {held}, which cannot be read; save it as text with `hadoop fs -text`"
        )
    for _ in range(2 * int.from_bytes(read(4))):
        class_name()
    sync, spell_key, spell_value = read(_SYNC_BYTES), _SPELLINGS[key_class], _SPELLINGS[value_class]

    def items() -> Iterator[bytes]:
        sizes, data = (io.BytesIO(inflate(_CODECS[codec], read(_varying(read)))) for _ in range(2))
        return _cut(sizes, data)

    lines: list[bytes] = []
    while first := read_fully(source, 1):
        size = int.from_bytes(first + read(3), signed=True)
        if size == _SYNC_ESCAPE and read(_SYNC_BYTES) != sync:
            read(-1)
        if is_in_blocks:
            _varying(read)
            pairs = list(zip(list(items()), items(), strict=False))
        elif size != _SYNC_ESCAPE:
            key = read(int.from_bytes(read(4)))
            value = read(size - len(key))
            pairs = [(key, inflate(_CODECS[codec], value) if codec and value else value)]
        else:
            pairs = []
        lines += [(text := spell_key(key)) + b"\t" * bool(text) + spell_value(value) for key, value in pairs]
        if len(lines) >= _LINES_AT_ONCE:
            yield _joined(name, lines)
            lines = []
    yield _joined(name, lines)


def _cut(sizes: BinaryIO, data: BinaryIO) -> Iterator[bytes]:
    end = len(sizes.read())
    sizes.seek(0)
    while sizes.tell() < end:
        yield data.read(_varying(sizes.read))


def _joined(name: str, lines: list[bytes]) -> bytes:
    text = b"\n".join([*lines, b""])
    if text.count(b"\n") != len(lines) or b"\r" in text:
        raise Error(
            f"{name} is a SequenceFile with a line break inside a record, which cannot be read as one line"
        )
    return text
