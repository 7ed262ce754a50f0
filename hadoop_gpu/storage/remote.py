"""What the clients of other file systems share: urls become paths, and a library's exceptions become `Error`s."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem, FileWriter, RandomAccessFile, Unreachable, writing
from hadoop_gpu.storage.urls import child_url, parent_url, split_url


class Entry(NamedTuple):
    name: str
    size: int
    block_size: int
    is_dir: bool
    modified: int


class RemoteFileSystem(FileSystem):
    def status(self, url: str) -> FileStatus | None:
        with self.reporting("look at", url):
            entry = self._status(path_of(url))
        return None if entry is None else FileStatus(url, *entry[1:])

    def list(self, url: str) -> list[FileStatus]:
        with self.reporting("list", url):
            if not self._existing(url).is_dir:
                raise Error("it is not a folder")
            entries = sorted(self._list(path_of(url)))
        return [FileStatus(child_url(url, entry.name), *entry[1:]) for entry in entries]

    def open(self, url: str) -> RandomAccessFile:
        with self.reporting("read", url):
            entry = self._existing(url)
            if entry.is_dir:
                raise Error("it is a folder")
            return self._open(url, entry.size)

    def create(self, url: str) -> AbstractContextManager[FileWriter]:
        def open_new() -> Any:
            self._require_absent(url)
            return self._create(path_of(url))

        return writing(open_new, lambda: self.reporting("write", url))

    def make_folder(self, url: str) -> None:
        # Making a folder that exists succeeds on HDFS. Renaming onto it does not, and is atomic.
        draft = path_of(child_url(parent_url(url), f"_hadoop_gpu-{os.urandom(8).hex()}"))
        with self.reporting("create", url):
            self._require_absent(url)
            self._make_folders(draft)
            try:
                self._rename(draft, path_of(url))
            except Exception:
                self._delete(draft)
                self._require_absent(url)
                raise

    def make_folders(self, *urls: str) -> None:
        for url in urls:
            with self.reporting("create", url):
                self._make_folders(path_of(url))

    def rename(self, src: str, dst: str) -> None:
        with self.reporting(f"rename {src} to", dst):
            if split_url(src)[:2] != split_url(dst)[:2]:
                raise Error("they are on different file systems")
            self._require_absent(dst)
            self._rename(path_of(src), path_of(dst))

    def delete(self, url: str) -> None:
        with self.reporting("delete", url):
            self._delete(path_of(url))

    @contextmanager
    def reporting(self, action: str, url: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The server's Java trace follows the first line.
            cause = self._describe(error).strip().partition("\n")[0] or type(error).__name__
            is_own = isinstance(error, Error)
            is_unreachable = isinstance(error, Unreachable) if is_own else self._is_unreachable(error)
            kind = Unreachable if is_unreachable else Error
            raise kind(f"cannot {action} {url}: {cause}") from error

    def _existing(self, url: str) -> Entry:
        if (entry := self._status(path_of(url))) is None:
            raise Error("it does not exist")
        return entry

    def _require_absent(self, url: str) -> None:
        if self._status(path_of(url)) is not None:
            raise Error("it already exists")

    def _describe(self, error: Exception) -> str:
        return str(error)

    def _is_unreachable(self, error: Exception) -> bool:
        return False

    @abstractmethod
    def _status(self, path: str) -> Entry | None: ...

    @abstractmethod
    def _list(self, path: str) -> Iterable[Entry]: ...

    @abstractmethod
    def _open(self, url: str, size: int) -> RandomAccessFile: ...

    @abstractmethod
    def _create(self, path: str) -> Any:
        """Returns an object with `write` and `close`."""

    @abstractmethod
    def _make_folders(self, path: str) -> None: ...

    @abstractmethod
    def _rename(self, source: str, target: str) -> None:
        """Fails if the target exists."""

    @abstractmethod
    def _delete(self, path: str) -> None: ...


def path_of(url: str) -> str:
    return split_url(url)[2]
