"""Input files together with the place where jobs over them run."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hadoop_gpu import settings
from hadoop_gpu.errors import Error
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job, bind
from hadoop_gpu.runners import survey
from hadoop_gpu.runners.base import Counts, Runner
from hadoop_gpu.runners.console import Console
from hadoop_gpu.task import setting_rules
from hadoop_gpu.task.setting_rules import Entry, Use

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
    # How many of the records compiled code left to the interpreter.
    interpreted: int
    # For a job of named fields, which has no keys and values: each column of its output.
    columns: dict[str, np.ndarray]


class Dataset:
    """Files, folders or globs to run jobs over, here or under Hadoop; or, here, a NumPy array of rows.

    `settings` takes what `-D` does. Each `run` sees the input as it is then. Locally, the parsed records of
    unchanged files stay on the device from one `run` to the next if they fit, until the dataset is closed.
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

    @classmethod
    def _for_output(cls, inputs: Sequence[str], output: str | None, **options: Any) -> Self:
        """As `Dataset(inputs, ...)`, but without the folder that its results will go to."""
        dataset = cls.__new__(cls)
        dataset._open(inputs, None, **options, output=output)
        return dataset

    def _open(
        self,
        inputs: Any,
        names: Sequence[str] | None,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
        output: str | None = None,
    ) -> None:
        entries = [Entry(name, name, _as_text(value)) for name, value in (settings or {}).items()]
        entries += [Entry("device=", "hadoop_gpu.device", device)] if device else []
        given = setting_rules.gather(entries)
        self._host, self._console, self._is_closed, self._is_still = on, Console(verbose), False, False
        self._find_ids: survey.FindIds | None = None
        self._runner = _make_runner(on, inputs, names, given, self._console, output)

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
        self._follow_input()
        return self._table.choice.labels() if self._table else []

    def run(self, job: Job, /, **parameters: Any) -> Result:
        """Returns the job's keys, their values and what it counted, all in memory."""
        if self._is_closed:
            raise Error("this Dataset is closed")
        self._follow_input()
        (keys, values, columns), summary = self._runner.until_settled(
            lambda: self._runner.collect(self._prepare(job, parameters, is_read_back=True))
        )
        return Result(keys, values, *summary, columns)

    def _hold_still(self, find_ids: survey.FindIds | None = None) -> None:
        """For K-means, whose passes must all see one input. `Runner.changed_file` then names any change."""
        for name in self._runner.given:
            if name.startswith(settings.PARAMETER_PREFIX):
                raise Error(f"K-means has no parameters, so it cannot honour {name}; use its own options")
        self._is_still, self._find_ids = True, find_ids
        self._runner.watch_input()

    def _follow_input(self) -> None:
        if not self._is_still and self._runner.follow_input():
            vars(self).pop("_table", None)

    def _check_settings(self, job: Job, writes: bool) -> None:
        setting_rules.check(self._runner.given, Use(job._plan, self._host != "local", writes))

    def _write(self, job: Job, parameters: Mapping[str, Any], output: str, reducers: int) -> Counts:
        self._check_settings(job, writes=True)
        self._runner.output_folder(output).require_absent()
        self._check_reducers(job, reducers)
        return self._runner.until_settled(
            lambda: self._runner.write(self._prepare(job, parameters), output, reducers)
        )

    @staticmethod
    def _check_reducers(job: Job, reducers: int) -> None:
        if reducers < 0:
            raise Error(f"mapreduce.job.reduces must be a whole number from 0 up, not {reducers}")
        if reducers and job._plan.order == "input":
            raise Error(f"{job._plan.name} keeps the input's order, so it can have no reducers")
        if reducers > 1 and job._plan.grouping is not None and not job._plan.grouping.key:
            raise Error(f"{job._plan.name} has no key and gives one row, so it can have only one reducer")

    def _prepare(self, job: Job, parameters: Mapping[str, Any], is_read_back: bool = False) -> BoundJob:
        require_job(job)
        self._check_settings(job, writes=False)
        prefix, runner = settings.PARAMETER_PREFIX, self._runner
        from_settings = {
            name.removeprefix(prefix): text for name, text in runner.given.items() if name.startswith(prefix)
        }
        names, is_json = None, False
        if job._plan.takes_rows and self._table:
            choice = self._table.choice
            names, is_json = choice.layout().names, bool(self._table.text and self._table.text.json_cells)
            runner.settings = runner.settings._replace(first_file_columns=choice.for_other_files())
        table = None
        if job._plan.takes_table:
            from hadoop_gpu.runners.table_survey import survey_table

            runner.settings = runner.settings._replace(first_file_columns="")
            table = survey_table(runner, job._plan.read.schema)
        given = from_settings | dict(parameters)
        bound = bind(
            job, given, names, runner.settings, table=table, facts=runner.facts, is_read_back=is_read_back
        )
        return bound.with_plan(bound.plan._replace(read=bound.plan.read._replace(is_json=is_json)))

    @functools.cached_property
    def _table(self) -> survey.Survey | None:
        return survey.first_table(self._runner, self._find_ids)


def require_job(job: object) -> None:
    if not isinstance(job, Job):
        raise Error(f"{job!r} is not a job; decorate it with @hg.mapper or @hg.batch_mapper")


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _make_runner(
    on: str,
    inputs: Any,
    names: Sequence[str] | None,
    given: dict[str, str],
    console: Console,
    output: str | None,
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

        return LocalRunner(paths, given, console, output)
    from hadoop_gpu.runners.submit.runner import HadoopRunner

    return HadoopRunner(on, paths, given, console, output)


def _as_paths(inputs: Any) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.fspath(inputs)]
    if getattr(inputs, "ndim", 1) == 1:  # A data frame would give the names of its columns.
        with contextlib.suppress(TypeError):
            return list(map(os.fspath, inputs))
    raise Error(
        "a Dataset takes a path, a list of paths or a NumPy array; pass other rows through np.asarray"
    )
