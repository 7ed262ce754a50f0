"""Files from the top of an input, in its own format, for the calibration to run on."""

import contextlib
from collections.abc import Generator, Iterator
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, data_start, display_name, read_head
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.storage.compression import compress

PARTS = 4
_MOST_FILES = 64
_PIECES = 16


class Part(NamedTuple):
    urls: tuple[str, ...] = ()
    size: int = 0

    def __add__(self, other: "Part") -> "Part":  # type: ignore[override]
        return Part(self.urls + other.urls, self.size + other.size)


def write_sample(runner: Runner, takes_rows: bool, folder: str, size: int) -> tuple[Part, list[Part]]:
    """A small part, and others that come to about `size` together. Files that fit are used as they are."""
    share = -(-min(size, runner.total_bytes) // PARTS)
    (small,) = _parts(runner, takes_rows, f"{folder}/small", -(-share // PARTS), 1)
    return small, _parts(runner, takes_rows, f"{folder}/part", share, PARTS)


def _parts(runner: Runner, takes_rows: bool, stem: str, size: int, count: int) -> list[Part]:
    parts = [Part()]
    with contextlib.closing(_files(runner, takes_rows, stem, size)) as files:
        for file, is_cut in files:
            parts[-1] += file
            if is_cut or parts[-1].size >= size or len(parts[-1].urls) == _MOST_FILES:
                if len(parts) == count:
                    break
                parts.append(Part())
    if not parts[0].size:
        raise Error("the input holds no records, so there is nothing to tune")
    return [part for part in parts if part.size]


def _files(
    runner: Runner, takes_rows: bool, stem: str, size: int
) -> Generator[tuple[Part, bool], None, None]:
    for number, file in enumerate(runner.files):
        if file.size > size + size // 4:
            suffix = file.url[file.url.rfind(".") :] if storage.codec_of(file.url) else ""
            for serial, data in enumerate(_excerpts(runner, takes_rows, file, size)):
                runner.write_file(url := f"{stem}-{number}-{serial}{suffix}", data)
                yield Part((url,), len(data)), True
        elif file.size:
            yield Part((file.url,), file.size), False


def _excerpts(runner: Runner, takes_rows: bool, file: storage.FileStatus, size: int) -> Iterator[bytes]:
    if takes_rows and (table := runner.binary_table(file.url)):
        yield from table.excerpts(max(table.rows * size // file.size, 1))
        return
    name = display_name(file.url)
    reader = InputReader(runner.settings, runner.configuration, takes_rows, size // _PIECES + 1)
    with runner.reading(file.url) as raw:
        encoding, read = reader.text(name, raw)
        head, whole = read_head(name, read, runner.settings)
        source, text = reader.source(name, head[:whole], encoding), bytearray()
        # Every excerpt starts with the file's titles and header.
        top = head[: data_start(source, head)]
        for piece in reader.rest(source, len(top), head[len(top) :], read):
            piece.read(0, memoryview(more := bytearray(piece.size)))
            text += more
            if len(text) > size - reader.size // 2:
                yield _stored(file.url, encoding, top + text)
                text.clear()
        if text:
            yield _stored(file.url, encoding, top + text)


def _stored(url: str, encoding: str, text: bytes) -> bytes:
    return compress(url, text.decode().encode(encoding) if encoding else text)
