"""What the runners have in common."""

import contextlib
import copy
import itertools
import json
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from hadoop_gpu import storage
from hadoop_gpu.columns.block import Block
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece, Read
from hadoop_gpu.formats.tables.binary import BinaryTable
from hadoop_gpu.formats.typed.description import TableSpec
from hadoop_gpu.kernels.faults import describe_cause
from hadoop_gpu.operators.mapper import FIELD_FACT
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.output_folder import OutputFolder
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.settings import NAMES, OF_INPUT, Settings, read_settings
from hadoop_gpu.storage.base import Stamp
from hadoop_gpu.storage.configuration import integer_setting
from hadoop_gpu.storage.urls import display_name, split_url
from hadoop_gpu.wsp.executor import Executor

MIN_SPLIT, MAPS = "mapreduce.input.fileinputformat.split.minsize", "mapreduce.job.maps"
WHOLE_FILES = 1 << 60
_MANY_INTERPRETED = 100
_CELL_BYTES, _PACKED = 7, (".parquet", ".orc", ".avro")
_Result = TypeVar("_Result")


class Counts(NamedTuple):
    records: int
    skipped: int
    counters: dict[str, int]
    device: str
    interpreted: int = 0


class Input(NamedTuple):
    runner: "Runner"
    job: BoundJob


class Stored(NamedTuple):
    """The rows that a stage has passed on."""

    runner: "Runner"
    rows: int


class DryRun(Exception):
    """Carries the commands that would have run."""


class _Hiding:
    """A file system whose listings leave out one folder."""

    def __init__(self, files: storage.FileSystem, hidden: str) -> None:
        self._files, self._hidden = files, _resolved(hidden)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def list(self, url: str) -> list[storage.FileStatus]:
        return [e for e in self._files.list(url) if not e.is_dir or _resolved(e.url) != self._hidden]


def _resolved(url: str) -> str:
    return os.path.realpath(path) if (path := storage.local_path(url)) else url


def _cause(facts: dict[str, str]) -> str:
    if settings := [f"-D {name}={value}" for name, value in facts.items() if name in NAMES]:
        return f"the input needs {' '.join(settings)}, which you can pass to save this time"
    names = dict.fromkeys(
        json.loads(name.partition(" ")[2])[0] for name in facts if not name.startswith(FIELD_FACT)
    )
    return f"the column {', '.join(names)} needs a wider type than its sample had, if any; --schema can save this time"


class Runner(ABC):
    # The other side of a join, which its next job reads too.
    second: Input | None = None
    # Whether its input has named columns, and neither lines nor rows of numbers.
    has_only_tables = False

    def __init__(
        self,
        inputs: Sequence[str],
        site: Mapping[str, str],
        given: Mapping[str, str],
        console: Console,
        output: str | None = None,
    ) -> None:
        """`output` is where the results will go. It is no part of the input, even if it lies inside."""
        self.given, self.console = dict(given), console
        self.configuration = {**site, **given}
        self.settings = read_settings(self.configuration)
        self._own_output = output and storage.qualify(output, self.configuration)
        self._executor: Executor | None = None
        self._stamps: Sequence[Stamp] | None = None
        # What attempts at the present run have learnt of its input and its fields.
        self.facts: dict[str, str] = {}
        self.use_files(self.list_files(inputs))
        # The working folder may change before they are listed again.
        self._paths = [storage.qualify(path, self.configuration) for path in inputs]

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        def without_output(url: str, _: storage.Configuration) -> Any:
            files = self.file_system(url)
            return _Hiding(files, self._own_output) if self._own_output else files

        files = storage.list_inputs(inputs, self.configuration, without_output)
        if self.settings.partitions:
            from hadoop_gpu.formats.typed.folders import select

            return select(files, self.settings.partitions)
        return files

    def learn(self, facts: Mapping[str, str]) -> bool:
        """Returns whether any is worth another attempt. Those that are settings last for later runs."""
        known = self.configuration | self.facts
        new = {name: value for name, value in facts.items() if known.get(name) != value}
        # A fact that is not a field's type is taken once, or a job could go round for ever.
        if not any(name not in self.facts or name.startswith(FIELD_FACT) for name in new):
            return False
        if not all(name.startswith(FIELD_FACT) for name in new):
            self.console.say(f"Starting again: {_cause(new)}")
        self.facts |= new
        self.configuration |= {name: value for name, value in new.items() if name in NAMES}
        learnt = read_settings(self.configuration)
        self.settings = self.settings._replace(quotes=learnt.quotes, escape=learnt.escape)
        return True

    def beside(self, second: Input) -> Self:
        both = copy.copy(self)
        both.second = second
        return both

    @property
    def settings_here(self) -> Settings:
        """For work in this process."""
        return self.settings

    def runs_like(self, other: "Runner") -> bool:
        """Whether their settings differ only in how files are read."""
        one, another = ({k: v for k, v in each.given.items() if k not in OF_INPUT} for each in (self, other))
        return one == another

    def can_read_with(self, other: "Runner") -> bool:
        """Whether one job can read the files of both."""
        return True

    def guess_rows(self, columns: int) -> int:
        """Takes 0 for lines."""
        is_packed = any(storage.codec_of(file.url) or file.url.endswith(_PACKED) for file in self.files[:100])
        return self.total_bytes * (4 if is_packed else 1) // (_CELL_BYTES * (columns or 8))

    def can_be_split(self, reader: InputReader, url: str) -> bool:
        if reader.rows and (
            reader.arrow_file(reader.open(url)) if reader.table is not None else self.binary_table(url)
        ):
            return True
        opened = reader.open(url)
        return not opened.is_compressed and reader.can_split(
            reader.encoding_of(display_name(url), opened.top)
        )

    def use_files(self, files: list[storage.FileStatus]) -> None:
        """Forgets all that was learnt from earlier ones."""
        self.files, self.total_bytes = files, sum(file.size for file in files)
        self.settings = read_settings(self.configuration)

    def stamps(self, files: Sequence[storage.FileStatus]) -> Sequence[Stamp]:
        groups = itertools.groupby((file.url for file in files), lambda url: split_url(url)[:2])
        by_file_system = [list(urls) for _, urls in groups]
        return [stamp for urls in by_file_system for stamp in self.file_system(urls[0]).stamps(urls)]

    def follow_input(self) -> bool:
        """Lists the input again, and returns whether it may have changed."""
        files = self.list_files(self._paths)
        stamps = self.stamps(files)
        if (files, stamps) == (self.files, self._stamps):
            return False
        self.use_files(files)
        self._stamps = stamps
        return True

    def watch_input(self) -> None:
        self._stamps = self._stamps or self.stamps(self.files)

    def changed_file(self) -> str | None:
        """One that has gone or changed since `watch_input`."""
        now = self.stamps(self.files)
        for file, before, stamp in zip(self.files, self._stamps or now, now, strict=True):
            if not stamp or stamp != before or stamp[0] != file.size:
                return file.url
        return None

    def file_system(self, url: str) -> storage.FileSystem:
        return storage.file_system(url, self.configuration)

    def reading(self, url: str) -> contextlib.AbstractContextManager[Read]:
        return InputReader(self.settings, self.configuration, True, 1).reading(url)

    def binary_table(self, url: str) -> BinaryTable | None:
        return InputReader(self.settings, self.configuration, True, 1).binary_table(url)

    def types_in(self, url: str) -> tuple[str, list[tuple[str, str]]] | None:
        """Returns the format and the columns of a binary file, or None for text."""
        reader = InputReader(self.settings, self.configuration, True, 1, TableSpec())
        if file := reader.arrow_file(reader.open(url)):
            from hadoop_gpu.formats.typed.decoded import types_in

            return file.form, types_in(file)
        return None

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        return reader.split(split)

    def split_settings(self, default_bytes: int) -> dict[str, str]:
        """Hadoop's settings for splits of the size asked for, whether that is above a block or below."""
        if size := self.settings.split_bytes:
            maps = min(self.total_bytes // size + 1, 2**31 - 1)
            # LocalJobRunner ignores the number of maps.
            return {MIN_SPLIT: str(size), MAPS: str(maps), "fs.local.block.size": str(size)}
        return {} if MIN_SPLIT in self.given or MAPS in self.given else {MIN_SPLIT: str(default_bytes)}

    def task_bytes(self, default_bytes: int) -> int:
        """How much of the input one map task takes, from consecutive splits."""
        asked = integer_setting(self.given, MIN_SPLIT, 0)
        if maps := integer_setting(self.given, MAPS, 0):
            asked = max(asked, -(-self.total_bytes // maps))
        return self.settings.split_bytes or asked or default_bytes

    def default_reducers(self, plan: Plan) -> int:
        return integer_setting(self.given, "mapreduce.job.reduces", int(plan.order != "input"))

    def rehearse(self) -> None:
        """Makes the next job raise DryRun in place of running."""
        raise Error("--dry-run prints a Hadoop command, so it needs --on streaming or --on pipes")

    def output_folder(self, output: str, is_resumable: bool = False) -> OutputFolder:
        url = storage.qualify(output, self.configuration)
        return OutputFolder(self.file_system(url), url, output, is_resumable)

    def note_interpreted(self, count: int, causes: Counter[str]) -> None:
        if count >= _MANY_INTERPRETED:
            self.console.warn(
                f"{count:,} records were run in Python's interpreter, which is slow; most often, compiled code "
                f"stopped at {describe_cause(causes.most_common(1)[0][0])}"
            )

    def write_file(self, url: str, data: bytes) -> None:
        self.file_system(url).write_bytes(url, data)

    @abstractmethod
    def blocks(self, job: BoundJob) -> tuple[list[Block], Counts]:
        """Returns the job's output."""

    @abstractmethod
    def store(self, job: BoundJob, reducers: int, cleaning: contextlib.ExitStack) -> tuple[Stored, Counts]:
        """Keeps the job's output until `cleaning` ends."""

    @abstractmethod
    def broadcast_bytes(self) -> int: ...

    @abstractmethod
    def executor_here(self, job: BoundJob) -> Executor:
        """For work in this process."""

    @abstractmethod
    def write(self, job: BoundJob, output: str, reducers: int) -> Counts: ...

    @abstractmethod
    def profiles(self) -> list[JobProfile]:
        """Of the jobs so far."""

    @abstractmethod
    def close(self) -> None: ...
