"""A file system reached through `hadoop fs`, for where Python has no client or login. Each call starts a JVM."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem, RandomAccessFile, Stamp
from hadoop_gpu.storage.urls import name_of, parent_url, split_url

# Under an ASCII locale, a JVM turns the other characters of its arguments and variables into question marks.
UTF8_LOCALE = "C.UTF-8"
_MISSING = "No such file or directory"
_BLOCK_BYTES = 128 << 20
_GLOB_SIGN = re.compile(r"[*?\[\]{}\\]")
# The owner and the group may be empty, or hold spaces.
_LISTING = re.compile(r"([d-])\S{9,10}\s.*?\s(\d+) \d{4,}-\d\d-\d\d \d\d:\d\d (.+)")
_COUNT = re.compile(r"^Found (\d+) items$", re.MULTILINE)
# Half of the least that Linux allows a command's arguments.
_ARGUMENT_BYTES = 64 << 10


class _Copy(RandomAccessFile):
    def __init__(self, url: str, data: bytes) -> None:
        super().__init__(url, len(data))
        self._data = data

    def _read_some(self, offset: int, view: memoryview) -> int:
        part = self._data[offset : offset + len(view)]
        view[: len(part)] = part
        return len(part)

    def close(self) -> None:
        self._data = b""


class JavaFileSystem(FileSystem):
    def __init__(self, shell: list[str], cause_in: Callable[[list[str]], str]) -> None:
        """`shell` is the command up to its action, and `cause_in` finds why it failed in the lines of its log."""
        self._shell, self._cause_in = shell, cause_in
        self._environment = os.environ | {"LC_ALL": UTF8_LOCALE}

    def status(self, url: str) -> FileStatus | None:
        try:
            size, modified, kind = self._run("-stat", "%b %Y %F", _literal(url)).decode().split(" ", 2)
        except Error as error:
            if _MISSING in str(error):
                return None
            raise
        return FileStatus(url, int(size), _BLOCK_BYTES, kind.strip() == "directory", int(modified))

    def list(self, url: str) -> list[FileStatus]:
        text = self._run("-ls", _literal(url)).decode()
        rows = list(filter(None, map(_LISTING.fullmatch, text.split("\n"))))
        if (count := _COUNT.search(text)) and int(count[1]) != len(rows):
            raise Error(
                f"cannot list {url}: `hadoop fs -ls` found {count[1]} entries, but {len(rows)} can be read"
            )
        return sorted(
            FileStatus(
                f"{url.rstrip('/')}/{row[3].rpartition('/')[2]}", int(row[2]), _BLOCK_BYTES, row[1] == "d"
            )
            for row in rows
        )

    def existing(self, urls: Sequence[str]) -> set[str]:
        text = b"".join(self._run("-ls", "-d", "-C", *some, check=False) for some in _in_batches(urls))
        paths = {split_url(line)[2] for line in text.decode().split("\n")}
        return {url for url in urls if split_url(url)[2] in paths}

    def stamps(self, urls: Sequence[str]) -> Sequence[Stamp]:
        """`-ls` gives times only to the minute."""
        try:
            text = b"".join(self._run("-stat", "stamp %b %Y", *some) for some in _in_batches(urls))
        except Error as error:
            if _MISSING not in str(error):
                raise
            return super().stamps(urls)
        return [(int(size), int(time)) for size, time in re.findall(rb"stamp (\d+) (-?\d+)", text)]

    def open(self, url: str) -> RandomAccessFile:
        return _Copy(url, self._run("-cat", _literal(url)))

    @contextlib.contextmanager
    def create(self, url: str) -> Iterator[Any]:
        with tempfile.TemporaryDirectory() as folder:
            with open(path := Path(folder, name_of(url)), "wb") as file:
                yield file
            self.make_folders(parent_url(url))
            self._run("-put", path.as_uri(), _literal(parent_url(url)))

    def make_folder(self, url: str) -> None:
        self.make_folders(parent_url(url))
        self._run("-mkdir", _literal(url))

    def make_folders(self, *urls: str) -> None:
        self._run("-mkdir", "-p", *map(_literal, urls))

    def rename(self, src: str, dst: str) -> None:
        """Where `dst` is a folder, Hadoop moves `src` into it."""
        self._run("-mv", _literal(src), _literal(dst))

    def move_into(self, urls: Sequence[str], folder: str) -> None:
        for some in _in_batches(urls):
            self._run("-mv", *some, _literal(folder))

    def delete(self, url: str) -> None:
        self._run("-rm", "-r", "-f", "-skipTrash", _literal(url))

    @contextlib.contextmanager
    def decompressed(self, url: str) -> Iterator[IO[bytes]]:
        """The start of a file of any size, through any codec that Hadoop has."""
        quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": self._environment}
        with subprocess.Popen(
            [*self._shell, "-text", _literal(url)], stdout=subprocess.PIPE, **quiet
        ) as process:  # type: ignore[call-overload]
            try:
                yield process.stdout
                if not process.stdout.read(1) and process.wait():
                    raise Error(f"`hadoop fs -text` cannot read {url}")
            finally:
                process.kill()

    def _run(self, *words: str, check: bool = True) -> bytes:
        done = subprocess.run(
            [*self._shell, *words],
            stdin=subprocess.DEVNULL,
            env=self._environment,
            capture_output=True,
            check=False,
        )
        if check and done.returncode:
            log = done.stderr.decode(errors="replace").splitlines()
            own = [line for line in log if line.startswith(words[0][1:] + ": ")]
            raise Error(
                f"hadoop fs {words[0]} failed for {words[-1]}: {own[0] if own else self._cause_in(log)}"
            )
        return done.stdout


def _in_batches(urls: Sequence[str]) -> Iterator[list[str]]:
    """As arguments, no more at a time than one command can take."""
    words = list(map(_literal, urls))
    step = max(_ARGUMENT_BYTES // max((len(word.encode()) + 9 for word in words), default=1), 1)
    return (words[start : start + step] for start in range(0, len(words), step))


def _literal(url: str) -> str:
    return _GLOB_SIGN.sub(r"\\\g<0>", url)
