"""The machine's own files."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem, FileWriter, RandomAccessFile, Stamp, writing
from hadoop_gpu.storage.configuration import Configuration, integer_setting
from hadoop_gpu.storage.urls import child_url, split_url

# How long a file's times may stand still: one tick of the kernel's clock, or two seconds where they have no fractions.
_SECOND_NS = 10**9
_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 100, 2 * _SECOND_NS


class LocalFileSystem(FileSystem):
    def __init__(self, conf: Configuration) -> None:
        self._block_size = integer_setting(conf, "fs.local.block.size", 32 << 20)

    def status(self, url: str) -> FileStatus | None:
        with _reporting("look at", url):
            try:
                found = os.stat(_path(url))
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                    return None
                raise
        return self._describe(url, found)

    def list(self, url: str) -> list[FileStatus]:
        with _reporting("list", url):
            names = sorted(os.listdir(_path(url)))
        return [self._entry(child_url(url, name)) for name in names]

    def stamps(self, urls: Sequence[str]) -> Sequence[Stamp]:
        """Returns once the clock has moved on, so that no later change can get the same times."""
        stamps: list[Stamp] = []
        newest = 0
        for url in urls:
            try:
                found = os.stat(_path(url))
            except OSError:
                stamps.append(None)
                continue
            # Unlike the time of modification, that of the last change cannot be set back.
            stamps.append((found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))
            newest = max(newest, found.st_ctime_ns)
        tick = _TICK_NS if newest % _SECOND_NS else _COARSE_TICK_NS
        time.sleep(min(max(newest + tick - time.time_ns(), 0), tick) / _SECOND_NS)
        return stamps

    def open(self, url: str) -> RandomAccessFile:
        return _LocalFile(url)

    def create(self, url: str) -> AbstractContextManager[FileWriter]:
        def open_new() -> BinaryIO:
            _make_parents(url)
            return open(_path(url), "xb")

        return writing(open_new, lambda: _reporting("write", url))

    def make_folder(self, url: str) -> None:
        with _reporting("create", url):
            _make_parents(url)
            os.mkdir(_path(url))

    def make_folders(self, *urls: str) -> None:
        for url in urls:
            with _reporting("create", url):
                os.makedirs(_path(url), exist_ok=True)

    def rename(self, src: str, dst: str) -> None:
        with _reporting(f"rename {src} to", dst):
            if os.path.lexists(_path(dst)):
                raise FileExistsError
            os.rename(_path(src), _path(dst))

    def delete(self, url: str) -> None:
        import shutil

        path = _path(url)
        with _reporting("delete", url):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            elif os.path.lexists(path):
                os.unlink(path)

    def _entry(self, url: str) -> FileStatus:
        try:
            return self._describe(url, os.stat(_path(url)))
        except OSError:  # a broken link is a failure only for whoever opens it
            return FileStatus(url, 0, self._block_size, False)

    def _describe(self, url: str, found: os.stat_result) -> FileStatus:
        size = found.st_size if stat.S_ISREG(found.st_mode) else 0
        return FileStatus(url, size, self._block_size, stat.S_ISDIR(found.st_mode), found.st_mtime_ns)


def require_regular_file(url: str) -> None:
    """Refuses pipes and devices, which have no size and would pass for empty files."""
    with _reporting("read", url):
        mode = os.stat(_path(url)).st_mode
    if stat.S_ISDIR(mode):
        raise Error(f"cannot read {url}: it is a folder")
    if not stat.S_ISREG(mode):
        raise Error(
            f"cannot read {url}: it is a pipe or a device, which cannot be split or read twice; "
            "save the data to a file first"
        )


def replace_file(path: str, data: bytes) -> None:
    """Whoever reads the file meanwhile gets the old one or the new, whole."""
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        with open(draft, "xb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


class _LocalFile(RandomAccessFile):
    def __init__(self, url: str) -> None:
        require_regular_file(url)
        with _reporting("read", url):
            self.descriptor = os.open(_path(url), os.O_RDONLY)
        super().__init__(url, os.fstat(self.descriptor).st_size)

    def _read_some(self, offset: int, view: memoryview) -> int:
        with _reporting("read", self.url):
            return os.preadv(self.descriptor, [view], offset)

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


def _path(url: str) -> str:
    return split_url(url)[2]


def _make_parents(url: str) -> None:
    try:
        os.makedirs(os.path.dirname(_path(url)) or ".", exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, f"{error.filename} is not a folder") from error


@contextmanager
def _reporting(action: str, url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it already exists" if isinstance(error, FileExistsError) else error.strerror or error
        raise Error(f"cannot {action} {url}: {cause}") from error
