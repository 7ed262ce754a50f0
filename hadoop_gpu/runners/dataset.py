"""Input files together with the place where jobs over them run."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.runners import survey
from hadoop_gpu.runners.base import Runner, Summary
from hadoop_gpu.runners.console import Console
from hadoop_gpu.wsp import settings
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.settings import refuse_unknown

HOSTS = ("local", "streaming", "pipes")


@dataclass(frozen=True, eq=False)
class Result:
    """It is not a tuple, so that it can gain attributes."""

    keys: np.ndarray
    values: np.ndarray
    records: int
    skipped: int
    counters: dict[str, int]
    device: str


class Dataset:
    """Files, folders or globs to run jobs over, here or under Hadoop; or, here, a NumPy array of rows.

    `settings` takes what `-D` does. Locally, parsed records stay on the device from one `run` to the next
    if they fit, until the dataset is closed.
    """

    def __init__(
        self,
        inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | np.ndarray,
        *,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self._open(inputs, None, on, device, settings, verbose)

    @classmethod
    def _of_array(cls, array: np.ndarray, names: Sequence[str] | None = None, **options: Any) -> Self:
        """As `Dataset(array, ...)`, with names for the columns."""
        dataset = cls.__new__(cls)
        dataset._open(np.asanyarray(array), names, **options)
        return dataset

    def _open(
        self,
        inputs: Any,
        names: Sequence[str] | None,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        given = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (settings or {}).items()
        }
        if device:
            given["hadoop_gpu.device"] = device
        refuse_unknown(given)
        self._console, self._is_closed = Console(verbose), False
        self._runner = _make_runner(on, inputs, names, given, self._console)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._runner.close()

    @property
    def columns(self) -> list[str]:
        """The columns that a `Rows` record holds: their names, or their numbers where there is no header."""
        return self._table.choice.labels() if self._table else []

    def run(self, job: Job, /, **parameters: Any) -> Result:
        """Returns the job's keys, their values and what it counted, all in memory."""
        if self._is_closed:
            raise Error("this Dataset is closed")
        keys, values, summary = self._runner.collect(job, self._prepare(job, parameters))
        return Result(keys, values, *summary)

    def _write(self, job: Job, parameters: Mapping[str, Any], output: str, reducers: int) -> Summary:
        self._runner.check_is_new(output)
        self._check_reducers(job, reducers)
        return self._runner.write(job, self._prepare(job, parameters), output, reducers)

    @staticmethod
    def _check_reducers(job: Job, reducers: int) -> None:
        if reducers < 0:
            raise Error(f"mapreduce.job.reduces must be a whole number from 0 up, not {reducers}")
        if reducers and job._order == "input":
            raise Error(f"{job._name} keeps the input's order, so it can have no reducers")

    def _prepare(self, job: Job, parameters: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(job, Job):
            raise Error(f"{job!r} is not a job; decorate it with @hg.mapper or @hg.batch_mapper")
        prefix, runner = settings.PARAMETER_PREFIX, self._runner
        from_settings = {
            name.removeprefix(prefix): text for name, text in runner.given.items() if name.startswith(prefix)
        }
        values = job._bind(from_settings | dict(parameters))
        if job._takes_rows and self._table:
            runner.settings = runner.settings._replace(
                first_file_columns=self._table.choice.for_other_files()
            )
        return values

    @functools.cached_property
    def _table(self) -> survey.Survey | None:
        return survey.first_table(self._runner)


def _make_runner(
    on: str, inputs: Any, names: Sequence[str] | None, given: dict[str, str], console: Console
) -> Runner:
    if on not in HOSTS:
        raise Error(f"a job runs on one of {', '.join(HOSTS)}, not on {on!r}")
    if isinstance(inputs, np.ndarray):
        if on != "local":
            raise Error(
                f"an array in memory can only be used locally; to run on {on}, save it as a .npy file"
            )
        from hadoop_gpu.runners.in_memory import ArrayRunner

        return ArrayRunner(inputs, names, given, console)
    paths = _as_paths(inputs)
    if on == "local":
        from hadoop_gpu.runners.local import LocalRunner

        return LocalRunner(paths, given, console)
    from hadoop_gpu.runners.submit.runner import HadoopRunner

    return HadoopRunner(on, paths, given, console)


def _as_paths(inputs: Any) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.fspath(inputs)]
    if getattr(inputs, "ndim", 1) == 1:  # A data frame would give the names of its columns.
        with contextlib.suppress(TypeError):
            return list(map(os.fspath, inputs))
    raise Error(
        "a Dataset takes a path, a list of paths or a NumPy array; pass other rows through np.asarray"
    )
