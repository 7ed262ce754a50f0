"""A Python client for HDFS, with Hadoop's Java client for each call and each file that it cannot manage."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem, FileWriter, RandomAccessFile, Unreachable
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.connecting import CLIENT
from hadoop_gpu.storage.handover import Handover, handover_from
from hadoop_gpu.storage.java_source import java_file_system

_Result = TypeVar("_Result")


def java_instead(url: str, conf: Configuration, cause: Unreachable) -> FileSystem:
    try:
        return java_file_system(url, conf)
    except Unreachable as error:
        raise Unreachable(f"{cause}; {error}") from None


class WithJava(FileSystem):
    """Such as for an erasure code or a key server that the client lacks, or a call that a failover cut off."""

    def __init__(self, client: FileSystem, conf: Configuration) -> None:
        self.client, self._conf = client, conf

    def status(self, url: str) -> FileStatus | None:
        return self._either(url, lambda files: files.status(url))

    def list(self, url: str) -> list[FileStatus]:
        return self._either(url, lambda files: files.list(url))

    def open(self, url: str) -> RandomAccessFile:
        file = self._either(url, lambda files: files.open(url))
        handover = None if self._conf.get(CLIENT) else handover_from(self.client)
        return file if file.is_through_java else _File(file, self._conf, handover)

    @contextlib.contextmanager
    def create(self, url: str) -> Iterator[FileWriter]:
        with contextlib.ExitStack() as stack:
            yield self._either(url, lambda files: stack.enter_context(files.create(url)))

    def write_bytes(self, url: str, data: bytes) -> None:
        """Unlike a stream, these can be written again if the client breaks off."""
        try:
            super().write_bytes(url, data)
        except Unreachable as cause:
            java = java_instead(url, self._conf, cause)
            java.delete(url)
            java.write_bytes(url, data)

    def make_folder(self, url: str) -> None:
        self._either(url, lambda files: files.make_folder(url))

    def make_folders(self, *urls: str) -> None:
        if urls:
            self._either(urls[0], lambda files: files.make_folders(*urls))

    def rename(self, src: str, dst: str) -> None:
        try:
            self.client.rename(src, dst)
        except Unreachable as cause:
            java = java_instead(src, self._conf, cause)
            if java.status(src) or not java.status(dst):  # Otherwise only the reply was lost.
                java.rename(src, dst)

    def delete(self, url: str) -> None:
        self._either(url, lambda files: files.delete(url))

    def _either(self, url: str, action: Callable[[FileSystem], _Result]) -> _Result:
        try:
            return action(self.client)
        except Unreachable as cause:
            java = java_instead(url, self._conf, cause)
        return action(java)


class _File(RandomAccessFile):
    def __init__(self, file: RandomAccessFile, conf: Configuration, handover: Handover | None) -> None:
        super().__init__(file.url, file.size)
        self._first, self._conf, self._handover = file, conf, handover
        self._in_java: RandomAccessFile | None = None
        self._needs_java = False
        self.is_through_java = bool(handover and handover.java)

    def _read_some(self, offset: int, view: memoryview) -> int:
        if self._in_java and self._needs_java:
            return self._in_java._read_some(offset, view)
        try:
            return self._read_quickest(offset, view)
        except Unreachable as cause:
            self._in_java = java_instead(self.url, self._conf, cause).open(self.url)
            self._needs_java = self.is_through_java = True
        return self._in_java._read_some(offset, view)

    def _read_quickest(self, offset: int, view: memoryview) -> int:
        if not (handover := self._handover):
            return self._first._read_some(offset, view)
        if java := handover.java:
            # Java is only quicker here, so its failure must fail no read.
            with contextlib.suppress(Error):
                file = self._in_java = self._in_java or java.open(self.url)
                if file.size == self.size:
                    return file._read_some(offset, view)
            handover.java = None
        return handover.read(self._first, self._conf, offset, view)

    def close(self) -> None:
        self._first.close()
        if self._in_java:
            self._in_java.close()
