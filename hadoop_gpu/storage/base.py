"""What every file system offers. All urls are qualified, and every failure is an `Error`."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, Self

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.urls import child_url, name_of, parent_url

# A file's size, and then numbers that any rewriting changes. None stands for a file that is not there.
Stamp = tuple[int, ...] | None
_FEW_FILES = 2
_COPY_BYTES = 8 << 20


class Unreachable(Error):
    """The client or codec at hand cannot get at this data, though another may."""


class FileStatus(NamedTuple):
    url: str
    size: int
    block_size: int
    is_dir: bool
    # A time in the file system's own unit, or an object store's tag as a number; 0 where it is not known.
    modified: int = 0


class RandomAccessFile(ABC):
    """An open file that many threads may read at once."""

    # The operating system's, if it is a local file.
    descriptor = -1
    is_through_java = False

    def __init__(self, url: str, size: int) -> None:
        self.url = url
        self.size = size

    def read_into(self, offset: int, view: memoryview) -> None:
        """Fills the whole view with the bytes from `offset` on."""
        if not view.nbytes:
            return
        rest = view.cast("B")
        end = offset + len(rest)
        while rest:
            count = self._read_some(end - len(rest), rest)
            if not count:
                raise Error(f"cannot read {self.url}: it ends before byte {end}; did it change while in use?")
            rest = rest[count:]

    @abstractmethod
    def _read_some(self, offset: int, view: memoryview) -> int:
        """Fills a prefix of the view and returns its length: 0 only at the end of the file."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FileSystem(ABC):
    @abstractmethod
    def status(self, url: str) -> FileStatus | None:
        """Returns None if nothing is there."""

    @abstractmethod
    def list(self, url: str) -> list[FileStatus]:
        """Returns a folder's entries, hidden ones included, sorted by name."""

    def existing(self, urls: Sequence[str]) -> set[str]:
        """One that cannot be looked at counts as absent."""
        found = set()
        for url in urls:
            with suppress(Error):
                if self.status(url):
                    found.add(url)
        return found

    def stamps(self, urls: Sequence[str]) -> Sequence[Stamp]:
        if len(urls) <= _FEW_FILES:
            entries = [entry for entry in map(self.status, urls) if entry]
        else:
            folders = filter(self.status, set(map(parent_url, urls)))
            entries = [entry for folder in folders for entry in self.list(folder)]
        found = {entry.url: (entry.size, entry.modified) for entry in entries}
        return [found.get(url) for url in urls]

    @abstractmethod
    def open(self, url: str) -> RandomAccessFile: ...

    def read_bytes(self, url: str) -> bytes:
        with self.open(url) as file:
            file.read_into(0, memoryview(data := bytearray(file.size)))
        return bytes(data)

    @abstractmethod
    def create(self, url: str) -> AbstractContextManager[FileWriter]:
        """Creates a file and its missing parents. Fails if the file exists."""

    def write_bytes(self, url: str, data: bytes) -> None:
        with self.create(url) as file:
            file.write(data)

    @abstractmethod
    def make_folder(self, url: str) -> None:
        """Creates a folder and its missing parents. Fails if the folder exists."""

    @abstractmethod
    def make_folders(self, *urls: str) -> None:
        """Creates those of the folders and their parents that are missing."""

    @abstractmethod
    def rename(self, src: str, dst: str) -> None:
        """Gives a file or folder the name `dst`. Fails if `dst` exists."""

    def move_into(self, urls: Sequence[str], folder: str) -> None:
        for url in urls:
            self.rename(url, child_url(folder, name_of(url)))

    @abstractmethod
    def delete(self, url: str) -> None:
        """Removes a file, or a folder with all it holds. A missing one is not a failure."""


class FileWriter(io.RawIOBase):
    """A new file. Each write takes all it is given."""

    def __init__(self, stream: Any, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        self._stream = stream
        self._reporting = reporting

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with self._reporting():
            self._stream.write(data)
        return memoryview(data).nbytes


@contextmanager
def writing(
    open_stream: Callable[[], Any], reporting: Callable[[], AbstractContextManager[None]]
) -> Iterator[FileWriter]:
    """Reports the stream's own failures through `reporting`, and lets the caller's pass unchanged."""
    with reporting():
        stream = open_stream()
    try:
        yield FileWriter(stream, reporting)
    except BaseException:
        with suppress(Exception):  # the first failure is the one worth telling
            stream.close()
        raise
    with reporting():
        stream.close()


def copy_file(file_system: Callable[[str], FileSystem], source: str, target: str) -> None:
    with file_system(source).open(source) as reader, file_system(target).create(target) as writer:
        buffer = memoryview(bytearray(min(reader.size, _COPY_BYTES)))
        for offset in range(0, reader.size, _COPY_BYTES):
            part = buffer[: reader.size - offset]
            reader.read_into(offset, part)
            writer.write(part)
