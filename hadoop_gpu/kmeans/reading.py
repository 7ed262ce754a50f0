"""Runs the passes over one dataset, and keeps count of them and of their time."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from hadoop_gpu.api.dataset import Dataset
from hadoop_gpu.devices.base import Array
from hadoop_gpu.errors import Error, UnfitInput
from hadoop_gpu.kmeans import passes, weights
from hadoop_gpu.operators.nearest import middle_of
from hadoop_gpu.operators.summaries import State, from_values
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job
from hadoop_gpu.runners.base import Counts
from hadoop_gpu.runners.collecting import collect
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.runners.survey import FindIds
from hadoop_gpu.storage.urls import display_name
from hadoop_gpu.wsp.executor import Executor

_ORIGIN_ROWS = 15


class Reader:
    def __init__(
        self, data: Dataset, find_ids: FindIds | None = None, weight_column: str | None = None
    ) -> None:
        """An array in memory is read as it is, so its weights must be its last column."""
        data._hold_still(find_ids, weight_column)
        if not data._table:
            raise Error("the input holds no records")
        self.data, self.say = data, data._console.say
        features, self.has_weights = data._table.features(), data._table.has_weights
        self.layout, self.columns = features.layout(), features.labels()
        self.weight_column = data.columns[-1] if self.has_weights else None
        self._left_out = [*data._table.ids, *data._table.choice.columns[len(self.columns) :]]
        self._survey = passes.weighted_survey if self.has_weights else passes.survey
        self.scales = np.ones(len(self.columns))
        self.passes, self.last = 0, Counts(0, 0, {}, "")
        self.timings: list[tuple[str, float]] = []

    def features_of(self, centers: np.ndarray) -> np.ndarray:
        """Centres that hold the ids and the weights too lose them, as the rows do."""
        numeric = sorted([*self.layout.positions, *self._left_out])
        if self._left_out and centers.shape[1:] == (len(numeric),):
            return np.ascontiguousarray(centers[:, np.isin(numeric, self.layout.positions)])
        return centers

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings.append((name, time.perf_counter() - started))

    def survey(self, name: str, **wanted: Any) -> State:
        state = from_values(self.collect(name, self._survey, has_weights=self.has_weights, **wanted))
        if self.has_weights and not state["weighted"][0].any():
            raise weights.all_zero()
        return state

    def has_room_on_gpu(self) -> bool:
        runner = self.data._runner
        return isinstance(runner, LocalRunner) and runner.has_room_for_rows(self.executor_here())

    def load(self, **wanted: Any) -> State:
        """Brings the rows to the GPU for the first pass, of which this is a part."""
        state = self.survey("Reading", **wanted)
        self.passes -= self.rows_on_gpu() is not None
        return state

    def rows_on_gpu(self) -> Array | None:
        runner = self.data._runner
        return runner.rows_on_gpu() if isinstance(runner, LocalRunner) else None

    def count_resident_passes(self, name: str, count: int, seconds: float) -> None:
        self._count(self.last._replace(device="gpu"))
        self.passes += count - 1
        self.timings.append((name, seconds))

    def collect(self, name: str, job: Job, **parameters: Any) -> np.ndarray:
        with self.timing(name):
            plan, blocks, summary = self.data._of_job(job, {"scales": self.scales, **parameters}).blocks()
            found = collect(plan, blocks)
        self._count(summary)
        return found.values

    def write(self, name: str, job: Job, output: str, **parameters: Any) -> None:
        with self.timing(name):
            self._count(self.data._write(job, {"scales": self.scales, **parameters}, output, 0))

    def origin(self) -> np.ndarray:
        """A point that moves with the data: the middle value of each column in the first rows."""
        from hadoop_gpu.runners.sampling import first_rows

        rows = first_rows(self.data._runner, self.executor_here().device, _ORIGIN_ROWS)
        return middle_of(np.array(rows))[: len(self.scales)] if rows else np.zeros(len(self.scales))

    def executor_here(self, is_long: bool = False) -> Executor:
        job = self._bound(self._survey, {})
        executor = self.data._runner.executor_here(job)
        if is_long and executor.gpu_can_wait:
            executor.open_gpus(job)
        return executor

    def _bound(self, job: Job, parameters: dict[str, Any]) -> BoundJob:
        return self.data._prepare(job, {"scales": self.scales, **parameters})

    def _count(self, summary: Counts) -> None:
        if not summary.records:
            raise Error(f"the input holds no usable records ({summary.skipped:,} skipped)")
        if changed := self.data._runner.changed_file():
            raise UnfitInput(f"{display_name(changed)} changed while K-means was reading it")
        if self.passes and summary[:2] != self.last[:2]:
            before, now = (
                f"{each.records:,} records and {each.skipped:,} bad ones" for each in (self.last, summary)
            )
            raise UnfitInput(f"the input changed between passes, from {before} to {now}")
        self.passes, self.last = self.passes + 1, summary
