"""Input files together with the place where jobs over them run."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner, Summary
from hadoop_gpu.runners.console import Console
from hadoop_gpu.wsp import dialect, settings
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pieces import display_name
from hadoop_gpu.wsp.settings import refuse_unknown

HOSTS = ("local", "streaming", "pipes")
_USUAL_COMPRESSION = 3


class Result(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    records: int
    skipped: int
    counters: dict[str, int]
    device: str


class Dataset:
    """Files, folders or globs to run jobs over, here or under Hadoop.

    `settings` takes what `-D` does. Locally, parsed records stay on the device from one `run` to the next
    if they fit, until the dataset is closed.
    """

    def __init__(
        self,
        inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        paths = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
        given = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (settings or {}).items()
        }
        if device:
            given["hadoop_gpu.device"] = device
        refuse_unknown(given)
        self._console = Console(verbose)
        self._runner = _make_runner(on, paths, given, self._console)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._runner.close()

    @property
    def columns(self) -> list[str]:
        """The columns that a `Rows` record holds: their names, or their numbers where there is no header."""
        return self._table[0].labels() if self._table else []

    @property
    def estimated_rows(self) -> int:
        """A guess from the files' sizes and first rows."""
        files = self._runner.files
        size = sum(file.size * (_USUAL_COMPRESSION if storage.codec_of(file.url) else 1) for file in files)
        return round(size / self._table[1]) if self._table else 0

    def run(self, job: Job, /, **parameters: Any) -> Result:
        """Returns the job's keys, their values and what it counted, all in memory."""
        keys, values, summary = self._runner.collect(job, self._prepare(job, parameters))
        return Result(keys, values, *summary)

    def _write(self, job: Job, parameters: Mapping[str, Any], output: str, reducers: int) -> Summary:
        self._runner.check_is_new(output)
        if reducers and job._order == "input":
            raise Error(f"{job._name} keeps the input's order, so it can have no reducers")
        return self._runner.write(job, self._prepare(job, parameters), output, reducers)

    def _prepare(self, job: Job, parameters: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(job, Job):
            raise Error(f"{job!r} is not a job; decorate it with @hg.mapper or @hg.batch_mapper")
        prefix, runner = settings.PARAMETER_PREFIX, self._runner
        from_settings = {
            name.removeprefix(prefix): text for name, text in runner.given.items() if name.startswith(prefix)
        }
        values = job._bind(from_settings | dict(parameters))
        if job._takes_rows and self._table:
            runner.settings = runner.settings._replace(first_file_columns=self._table[0].for_other_files())
        return values

    @functools.cached_property
    def _table(self) -> tuple[dialect.Dialect, float] | None:
        """The dialect of the first file that has rows, and its bytes per row."""
        runner = self._runner
        for file in runner.files:
            head = runner.head(file.url) if file.size else b""
            found = dialect.detect(display_name(file.url), head, runner.settings)
            if found and found.columns:
                labels = found.labels()
                shown = ", ".join(labels if len(labels) <= 20 else [*labels[:3], "...", labels[-1]])
                self._console.say(f"Using {len(labels)} of {found.cells} columns: {shown}")
                delimiter = runner.settings.record_delimiter
                rows = head.count(delimiter) if delimiter else max(head.count(b"\n"), head.count(b"\r"))
                return found, len(head) / max(rows, 1)
        return None


def _make_runner(on: str, paths: list[str], given: dict[str, str], console: Console) -> Runner:
    if on not in HOSTS:
        raise Error(f"a job runs on one of {', '.join(HOSTS)}, not on {on!r}")
    if on == "local":
        from hadoop_gpu.runners.local import LocalRunner

        return LocalRunner(paths, given, console)
    from hadoop_gpu.runners.submit.runner import HadoopRunner

    return HadoopRunner(on, paths, given, console)
