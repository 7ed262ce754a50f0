"""Input, with the place where jobs over it run and the steps that are to follow."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hadoop_gpu.api import sources, steps
from hadoop_gpu.errors import Error
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job
from hadoop_gpu.runners import collecting, survey
from hadoop_gpu.runners.base import Counts
from hadoop_gpu.runners.chains import nodes
from hadoop_gpu.runners.chains.chain import Chain
from hadoop_gpu.runners.chains.nodes import Node
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.source import Source
from hadoop_gpu.settings import PARAMETER_PREFIX, read_settings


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

    def __repr__(self) -> str:
        """A notebook shows it after each `write`, so it leaves out the arrays."""
        rows = max(map(len, (self.keys, *self.columns.values())))
        held = (
            f"{rows:,} rows of {', '.join(self.columns)}; "
            if self.columns
            else f"{rows:,} pairs; " * bool(rows)
        )
        counted = "".join(f", {name}: {amount:,}" for name, amount in self.counters.items())
        return f"<Result: {held}used {self.records:,} records and skipped {self.skipped:,}{counted}>"


class Dataset:
    """Files, folders or globs, an Arrow table, a pandas frame or a list of dicts; or locally a NumPy array of rows.

    `settings` takes what `-D` does. Each run sees the input as it is then. Locally, the parsed records of unchanged
    files stay on the device from one `run` to the next if they fit, until the dataset is closed.
    """

    def __init__(
        self,
        inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | np.ndarray | Any,
        *,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool | None = None,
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
        verbose: bool | None = None,
        output: str | None = None,
    ) -> None:
        self._console = Console(verbose)
        self._source = sources.open_source(
            on, inputs, names, sources.gathered(settings or {}, device), self._console, output
        )
        self._runner = self._source.runner
        self._node: Node = self._source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The result of a step holds nothing of its own, and leaves its inputs open."""
        if self._node is self._source:
            self._source.close()

    @property
    def columns(self) -> list[str]:
        """The columns that a `Rows` record holds, by name or else by number; or those that the last step gives."""
        if self._node is not self._source or self._runner.has_only_tables:
            return list(self.schema)
        self._source.follow_input()
        return self._table.choice.labels() if self._table else []

    @property
    def schema(self) -> dict[str, str]:
        """The name and the type of each column that `to_arrow` or `write` would give."""
        return self._chain().schema()

    def map(self, job: Job, /, **parameters: Any) -> "Dataset":
        """Returns the job's output. Like `join` and `sort`, it runs nothing yet."""
        given = {name: each._node if isinstance(each, Dataset) else each for name, each in parameters.items()}
        return self._then(steps.mapped(self._node, job, given))

    def join(
        self,
        other: "Dataset",
        by: str | Sequence[str] | Mapping[str, str],
        how: str = "inner",
        suffix: str = "_right",
    ) -> "Dataset":
        """`by` names the key's columns, or maps the left's to the right's. A right name that clashes gets `suffix`."""
        if not isinstance(other, Dataset):
            raise Error(f"join takes a Dataset, not a {type(other).__name__}; pass hg.Dataset(...) of it")
        return self._then(steps.joined(self._node, other._node, by, how, suffix))

    def sort(self, *by: str | Sequence[str], limit: int | None = None) -> "Dataset":
        """A name that starts with "-" sorts in descending order. Nulls come last."""
        return self._then(steps.sorted_by(self._node, by, limit))

    def run(self, job: Job, /, **parameters: Any) -> Result:
        """Returns the job's keys, their values and what it counted, all in memory."""
        with self.map(job, **parameters)._running() as chain:
            plan, blocks, counts = chain.blocks()
            keys, values, columns = collecting.collect(plan, blocks)
        return Result(keys, values, *counts, columns)

    def to_arrow(self) -> Any:
        """Returns the rows as a `pyarrow.Table`."""
        with self._running() as chain:
            return collecting.as_arrow(*chain.blocks()[:2])

    def write(
        self,
        output: str | os.PathLike[str],
        *,
        format: str | None = None,
        compress: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> Result:
        """Writes the rows to a new folder, as `hadoop-gpu run` would. The result has only what the steps counted."""
        by = partition_by if isinstance(partition_by, str | None) else ",".join(partition_by)
        choices = {"format": format, "compress": compress, "partition.by": by}
        given = {f"hadoop_gpu.{name}": value for name, value in choices.items() if value}
        read_settings(given)
        with self._running() as chain:
            counts = chain.write(os.path.expanduser(output), given)
        return Result(np.zeros(0, object), np.zeros(0, object), *counts, {})

    def explain(self) -> str:
        """Describes the stages that `write` or `to_arrow` would run."""
        return self._chain().explain()

    def _then(self, node: Node) -> "Dataset":
        later = copy.copy(self)
        later._node = node
        return later

    def _chain(self) -> Chain:
        for source in (node for node in nodes.in_order(self._node) if isinstance(node, Source)):
            source.follow_input()
        return Chain(self._node)

    @contextlib.contextmanager
    def _running(self) -> Iterator[Chain]:
        with self._console.running():
            yield self._chain()

    def _hold_still(self, find_ids: survey.FindIds | None = None, weight_column: str | None = None) -> None:
        """For K-means, whose passes must all see one input. `Runner.changed_file` then names any change."""
        for name in self._source.parameters:
            raise Error(
                f"K-means has no parameters, so it cannot honour {PARAMETER_PREFIX}{name}; use its own options"
            )
        self._source.is_still, self._source.find_ids = True, find_ids
        self._source.weight_column = weight_column
        self._runner.watch_input()

    def _of_job(self, job: Job, parameters: Mapping[str, Any] = {}) -> Chain:
        """Over the files as they were last listed."""
        return Chain(steps.mapped(self._node, job, parameters))

    def _write(self, job: Job, parameters: Mapping[str, Any], output: str, reducers: int) -> Counts:
        return self._of_job(job, parameters).write(output, reducers=reducers)

    def _prepare(self, job: Job, parameters: Mapping[str, Any]) -> BoundJob:
        return self._of_job(job, parameters).last_job()

    @property
    def _table(self) -> survey.Survey | None:
        return self._source.table
