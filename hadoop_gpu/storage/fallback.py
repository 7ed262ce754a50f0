"""A Python client for HDFS, with Hadoop's Java client for each call and each file that it cannot manage."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from hadoop_gpu.storage.base import FileStatus, FileSystem, FileWriter, RandomAccessFile, Unreachable
from hadoop_gpu.storage.configuration import Configuration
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
        return file if file.is_through_java else _File(file, self._conf)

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
    def __init__(self, file: RandomAccessFile, conf: Configuration) -> None:
        super().__init__(file.url, file.size)
        self._first = self._file = file
        self._conf = conf

    def _read_some(self, offset: int, view: memoryview) -> int:
        file = self._file
        try:
            return file._read_some(offset, view)
        except Unreachable as cause:
            if file is not self._first:
                raise
            self._file = java_instead(self.url, self._conf, cause).open(self.url)
            self.is_through_java = True
        return self._file._read_some(offset, view)

    def close(self) -> None:
        self._first.close()
        self._file.close()
