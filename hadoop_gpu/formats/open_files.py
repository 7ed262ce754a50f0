"""An input file, read at any place or as a stream."""

import contextlib
import os
from collections.abc import Iterator

from hadoop_gpu import storage
from hadoop_gpu.devices.base import ReaderFrom
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES
from hadoop_gpu.storage.compression import codec_in
from hadoop_gpu.storage.streams import TOP_BYTES, Chunks, Read
from hadoop_gpu.storage.urls import display_name


class OpenFile:
    """Stays open for as long as a piece of it may still be read."""

    def __init__(self, file: storage.RandomAccessFile) -> None:
        self.file = file
        self.top = self.fetch(0, TOP_BYTES)

    def __del__(self) -> None:
        self.file.close()

    def fetch(self, start: int, stop: int) -> bytes:
        count = max(min(stop, self.file.size) - start, 0)
        if self.file.descriptor >= 0:
            # This copies nothing under the interpreter's lock. The other way can name the cause of a failure.
            with contextlib.suppress(OSError):
                if len(found := os.pread(self.file.descriptor, count, start)) == count:
                    return found
        self.file.read_into(start, memoryview(data := bytearray(count)))
        return bytes(data)

    def reader_from(self, start: int) -> ReaderFrom:
        return ReaderFrom(lambda at, view: self.file.read_into(at, view), start, self.file.descriptor)

    def stream(self) -> Read:
        position = 0

        def read(count: int) -> bytes:
            nonlocal position
            position += len(data := self.fetch(position, position + count))
            return data

        def chunks() -> Iterator[bytes]:
            yield self.top
            # Large reads suit a remote file, but many callers want only its head.
            at, size = len(self.top), HEAD_BYTES
            while data := self.fetch(at, at + size):
                yield data
                at, size = at + len(data), min(4 * size, 4 << 20)

        return read if self.file.descriptor >= 0 else Chunks(chunks())

    def content(self) -> storage.Content:
        url = self.file.url
        return storage.decompress(display_name(url), self.stream(), storage.codec_of(url))

    @property
    def is_compressed(self) -> bool:
        return bool(codec_in(self.top, storage.codec_of(self.file.url)))
