"""Runs a job in this process, with Hadoop's splits, partitions and layout of output."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.runners.base import WHOLE_FILES, Runner, Summary
from hadoop_gpu.runners.console import Console
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.engine import Engine, Outcome, open_engine
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pieces import Cutter
from hadoop_gpu.wsp.worker import NeedsText, Resident


class LocalRunner(Runner):
    def __init__(self, inputs: Sequence[str], given: Mapping[str, str], console: Console) -> None:
        super().__init__(inputs, storage.load_configuration(), given, console)
        self._splits = storage.plan_splits(self.files, self.split_settings(WHOLE_FILES) | self.given)
        self._engine: Engine | None = None
        self._resident: dict[bool, Resident] = {}

    def collect(self, job: Job, parameters: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, Summary]:
        engine, outcome = self._open(job, parameters), None
        resident = self._resident.get(job._takes_rows)
        if resident and resident.complete:
            with contextlib.suppress(NeedsText):
                outcome = engine.map_resident(job, parameters, resident)
        if outcome is None:
            keep = None
            if resident is None or (resident.fits and not resident.complete):
                budget = self.settings.resident_bytes
                budget = budget if budget >= 0 else engine.device.free_bytes() * 2 // 3
                keep = self._resident[job._takes_rows] = Resident(budget)
            outcome = self._map(job, parameters, self._splits, keep)
            if keep and not keep.fits:
                engine.device.trim()
        return outcome.totals.keys, outcome.totals.values(), self._summarise(job, [outcome])

    def write(self, job: Job, parameters: dict[str, Any], output: str, reducers: int) -> Summary:
        with self.new_output(output) as url:
            if reducers:
                outcomes = [self._map(job, parameters, self._splits)]
                parts: list[list[text.Pair]] = [[] for _ in range(reducers)]
                for pair in text.final_pairs(outcomes[0].totals):
                    parts[text.partition(pair[0], reducers) if reducers > 1 else 0].append(pair)
                for number, pairs in enumerate(parts):
                    self._write_part(url, number, pairs)
            else:
                outcomes = []
                # Hadoop numbers its tasks from the largest split down.
                for number, split in enumerate(sorted(self._splits, key=lambda split: -split.length)):
                    outcomes.append(self._map(job, parameters, [split]))
                    self._write_part(url, number, text.final_pairs(outcomes[-1].totals))
        return self._summarise(job, outcomes)

    def close(self) -> None:
        self._resident.clear()
        if self._engine:
            self._engine.device.trim()

    def _open(self, job: Job, parameters: dict[str, Any]) -> Engine:
        if self._engine is None:
            self._engine = open_engine(job, parameters, self.settings)
            self.console.say(f"Running on {self._engine.describe()}")
        return self._engine

    def _map(
        self, job: Job, parameters: dict[str, Any], splits: list[storage.Split], keep: Resident | None = None
    ) -> Outcome:
        engine, done = self._open(job, parameters), 0
        is_compressed = any(storage.codec_of(split.url) for split in splits)
        total = None if is_compressed else sum(split.length for split in splits)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            self.console.progress(
                f"Read {done / 1e6:,.0f}" + (f" of {total / 1e6:,.0f}" if total else "") + " MB"
            )

        cutter = Cutter(self.settings, self.configuration, job._takes_rows, engine.piece_bytes(total))
        return engine.map(
            job, parameters, (piece for split in splits for piece in cutter.split(split)), advance, keep
        )

    def _write_part(self, folder: str, number: int, pairs: Iterable[text.Pair]) -> None:
        self.write_file(f"{folder}/part-{number:05}", b"".join(b"%b\t%b\n" % pair for pair in pairs))

    def _summarise(self, job: Job, outcomes: list[Outcome]) -> Summary:
        assert self._engine
        counters: Counter[str] = Counter()
        for outcome in outcomes:
            counters.update(outcome.counters)
        records, skipped = sum(each.records for each in outcomes), sum(each.skipped for each in outcomes)
        return Summary(records, skipped, dict(counters), self._engine.device.kind)
