"""Any file system that Hadoop has, through its own Java client."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import RandomAccessFile
from hadoop_gpu.storage.java_server import CALLS_AT_ONCE, READ_BYTES, JavaServer
from hadoop_gpu.storage.remote import Entry, RemoteFileSystem
from hadoop_gpu.storage.streams import Read
from hadoop_gpu.storage.urls import split_url

# Under an ASCII locale, a JVM turns the other characters of its arguments and variables into question marks.
UTF8_LOCALE = "C.UTF-8"
_WRITE_BYTES = 256 << 10
_ENTRY = struct.Struct(">qqq?I")
_USUAL_BLOCK_BYTES = 128 << 20
_Result = TypeVar("_Result")
_NO_CONNECTOR = r"\((ClassNotFoundException|NoClassDefFoundError|UnsupportedFileSystemException)\)$"


class JavaFileSystem(RemoteFileSystem):
    """Renaming and making a folder are only as atomic as the file system behind it makes them."""

    def __init__(self, url: str, server: JavaServer) -> None:
        self._scheme, authority, _ = split_url(url)
        self._root = f"{self._scheme}://{authority}"
        self.server = server

    @contextlib.contextmanager
    def decompressed(self, url: str) -> Iterator[Read | None]:
        """A file's content through the codec that its name has, or None if Hadoop has no such codec."""

        def read(count: int) -> bytes:
            with self.reporting("read", url):
                return connection.call("next", url, count=min(count, READ_BYTES))

        with contextlib.ExitStack() as stack:
            with self.reporting("read", url):
                connection = stack.enter_context(contextlib.closing(self.server.connect()))
                has_codec = connection.call("decompress", url)
            yield read if has_codec else None

    def existing(self, urls: Sequence[str]) -> set[str]:
        return set().union(*_side_by_side(super().existing, urls))

    def move_into(self, urls: Sequence[str], folder: str) -> None:
        _side_by_side(functools.partial(super().move_into, folder=folder), urls)

    def _status(self, path: str) -> Entry | None:
        return next(_entries(self._call("status", path)), None)

    def _list(self, path: str) -> Iterable[Entry]:
        return _entries(self._call("list", path))

    def _open(self, url: str, size: int) -> RandomAccessFile:
        return _JavaFile(url, size, self)

    def _create(self, path: str) -> Any:
        return _Upload(self.server, self._root + path)

    def _make_folders(self, path: str) -> None:
        self._call("mkdirs", path)

    def _rename(self, source: str, target: str) -> None:
        self._call("rename", source, (self._root + target).encode())

    def _delete(self, path: str) -> None:
        self._call("delete", path)

    def _call(self, action: str, path: str, data: bytes = b"") -> bytes:
        with self.server.borrowed() as connection:
            return connection.call(action, self._root + path, data)

    def _describe(self, error: Exception) -> str:
        if isinstance(error, ConnectionError):
            return f"Hadoop's Java client has ended ({error})"
        if isinstance(error, Error) and re.search(_NO_CONNECTOR, str(error)):
            return f"{error}; if Hadoop has a connector for {self._scheme}: urls, put its jars on HADOOP_CLASSPATH"
        return str(error)


class _JavaFile(RandomAccessFile):
    is_through_java = True

    def __init__(self, url: str, size: int, files: JavaFileSystem) -> None:
        super().__init__(url, size)
        self._files = files
        self._opening = os.urandom(8).hex().encode()

    def _read_some(self, offset: int, view: memoryview) -> int:
        wanted = min(len(view), self.size - offset)
        if wanted <= 0:
            return 0
        with self._files.reporting("read", self.url), self._files.server.borrowed() as connection:
            return connection.read(self.url, self._opening, offset, view[:wanted])

    def close(self) -> None:
        """Each connection keeps one stream, until it is asked for another file."""


class _Upload:
    def __init__(self, server: JavaServer, url: str) -> None:
        self._connection, self._url = server.connect(), url
        try:
            self._connection.call("create", url)
        except BaseException:
            self._connection.close()
            raise

    def write(self, data: Any) -> None:
        whole = memoryview(data)
        for start in range(0, whole.nbytes, _WRITE_BYTES):
            self._connection.call("write", self._url, whole.cast("B")[start : start + _WRITE_BYTES])

    def close(self) -> None:
        with contextlib.closing(self._connection):
            self._connection.call("end", self._url)


def _side_by_side(action: Callable[[Sequence[str]], _Result], urls: Sequence[str]) -> list[_Result]:
    """An object store is slow to answer each request, and to copy each file that it renames."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        return list(pool.map(action, ([url] for url in urls)))


def _entries(data: bytes) -> Iterator[Entry]:
    end = 0
    while end < len(data):
        size, block_size, version, is_dir, name_bytes = _ENTRY.unpack_from(data, end)
        end += _ENTRY.size + name_bytes
        name = data[end - name_bytes : end].decode()
        yield Entry(name, size, block_size or _USUAL_BLOCK_BYTES, is_dir, version)
