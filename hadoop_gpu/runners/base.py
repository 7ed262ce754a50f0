"""What the runners have in common."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.storage.configuration import integer_setting
from hadoop_gpu.storage.urls import parent_url
from hadoop_gpu.wsp.aggregate import Aggregate, State
from hadoop_gpu.wsp.engine import Engine
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pieces import Cutter, Piece, Read
from hadoop_gpu.wsp.settings import read_settings
from hadoop_gpu.wsp.tables.binary import BinaryTable

MIN_SPLIT, MAPS = "mapreduce.input.fileinputformat.split.minsize", "mapreduce.job.maps"
WHOLE_FILES = 1 << 60
_FEW_FILES = 2


class Summary(NamedTuple):
    records: int
    skipped: int
    counters: dict[str, int]
    device: str


class DryRun(Exception):
    """Carries the commands that would have run."""


class Runner(ABC):
    def __init__(
        self, inputs: Sequence[str], site: Mapping[str, str], given: Mapping[str, str], console: Console
    ) -> None:
        self.given, self.console = dict(given), console
        self.configuration = {**site, **given}
        self.settings = read_settings(self.configuration)
        self.files = self.list_files(inputs)
        self.total_bytes = sum(file.size for file in self.files)
        self._engine: Engine | None = None

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        return storage.list_inputs(inputs, self.configuration, lambda url, _: self.file_system(url))

    def changed_file(self) -> str | None:
        """One that has gone, or has another size or time, since it was listed."""
        if len(self.files) <= _FEW_FILES:
            found = filter(None, (self.file_system(file.url).status(file.url) for file in self.files))
        else:
            folders = {parent_url(file.url) for file in self.files}
            found = filter(None, (entry for url in folders for entry in self.file_system(url).list(url)))
        now = {entry.url: entry for entry in found}
        for file in self.files:
            entry = now.get(file.url)
            # Not every listing gives times.
            if not entry or entry.size != file.size or 0 != entry.modified != file.modified != 0:
                return file.url
        return None

    def file_system(self, url: str) -> storage.FileSystem:
        return storage.file_system(url, self.configuration)

    def reading(self, url: str) -> contextlib.AbstractContextManager[Read]:
        return Cutter(self.settings, self.configuration, True, 1).reading(url)

    def binary_table(self, url: str) -> BinaryTable | None:
        try:
            return Cutter(self.settings, self.configuration, True, 1).binary_table(url)
        except storage.Unreachable:
            return None  # Hadoop may still read it as text.

    def pieces(self, cutter: Cutter, split: storage.Split) -> Iterator[Piece]:
        return cutter.split(split)

    def split_settings(self, default_bytes: int) -> dict[str, str]:
        """Hadoop's settings for splits of the size asked for, whether that is above a block or below."""
        if size := self.settings.split_bytes:
            maps = min(self.total_bytes // size + 1, 2**31 - 1)
            # LocalJobRunner ignores the number of maps.
            return {MIN_SPLIT: str(size), MAPS: str(maps), "fs.local.block.size": str(size)}
        return {} if MIN_SPLIT in self.given or MAPS in self.given else {MIN_SPLIT: str(default_bytes)}

    def default_reducers(self, job: Job) -> int:
        return integer_setting(self.given, "mapreduce.job.reduces", int(job._order != "input"))

    def rehearse(self) -> None:
        """Makes the next job raise DryRun in place of running."""
        raise Error("--dry-run prints a Hadoop command, so it needs --on streaming or --on pipes")

    def check_is_new(self, output: str) -> str:
        url = storage.qualify(output, self.configuration)
        if self.file_system(url).status(url):
            raise Error(f"the output {output} exists already; choose another, or remove it")
        return url

    @contextlib.contextmanager
    def new_output(self, output: str) -> Iterator[str]:
        """Claims the folder at once. It ends up with `_SUCCESS` in it, or is removed again."""
        url = self.check_is_new(output)
        self.file_system(url).make_folder(url)
        try:
            yield url
            self.write_file(f"{url}/_SUCCESS", b"")
        except BaseException:
            with contextlib.suppress(Error):
                self.file_system(url).delete(url)
            raise

    def write_file(self, url: str, data: bytes) -> None:
        with self.file_system(url).create(url) as file:
            file.write(data)

    @abstractmethod
    def collect(self, job: Job, parameters: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, Summary]:
        """Returns the keys and their values."""

    @abstractmethod
    def gather(self, job: Aggregate, parameters: dict[str, Any]) -> tuple[State, Summary]: ...

    @abstractmethod
    def engine_here(self, job: Job, parameters: dict[str, Any]) -> Engine:
        """For work in this process."""

    @abstractmethod
    def write(self, job: Job, parameters: dict[str, Any], output: str, reducers: int) -> Summary: ...

    @abstractmethod
    def profiles(self) -> list[JobProfile]:
        """Of the jobs so far."""

    @abstractmethod
    def close(self) -> None: ...
