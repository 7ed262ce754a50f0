"""Runs a job in this process, with Hadoop's splits, partitions and layout of output."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hadoop_gpu import profiling, storage
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.formats.pieces import InputReader
from hadoop_gpu.runners import collecting
from hadoop_gpu.runners.base import WHOLE_FILES, Counts, Runner
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.aggregate import Aggregate, State
from hadoop_gpu.wsp.engine import Engine, open_engine
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.mapping import Outcome
from hadoop_gpu.wsp.worker import NeedsText, Resident

# In text, each has a digit and a delimiter.
_MOST_NUMBERS_PER_BYTE = 0.5
# As on a cluster. A task holds its pairs until it ends.
_TASK_BYTES = 4 << 30


class LocalRunner(Runner):
    def __init__(
        self, inputs: Sequence[str], given: Mapping[str, str], console: Console, output: str | None = None
    ) -> None:
        super().__init__(inputs, storage.load_configuration(), given, console, output)

    def use_files(self, files: list[storage.FileStatus]) -> None:
        super().use_files(files)
        self._splits = storage.plan_splits(self.files, self.split_settings(WHOLE_FILES) | self.given)
        self._expected_bytes = sum(
            file.size * (4 if storage.codec_of(file.url) else 1) for file in self.files
        )
        self._resident: dict[bool, Resident] = {}

    def collect(self, job: Job, parameters: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, Counts]:
        outcome = self._map_all(job, parameters)
        if job._is_tabular:
            found = collecting.from_totals(job, outcome.totals)
        else:
            output = self.engine_here(job, parameters).output(job, outcome.runs)
            found = collecting.from_runs(job, output.final_runs(self.settings.values_seed))
        return *found, self._summarise(job, [outcome])

    def gather(self, job: Aggregate, parameters: dict[str, Any]) -> tuple[State, Counts]:
        outcome = self._map_all(job, parameters)
        return outcome.totals, self._summarise(job, [outcome])

    def write(self, job: Job, parameters: dict[str, Any], output: str, reducers: int) -> Counts:
        tasks = [self._splits] if reducers else _packed(self._splits, self.task_bytes(_TASK_BYTES))
        outcomes = []
        with self.output_folder(output).writing_parts() as url:
            for task, splits in enumerate(tasks):
                outcome = self._map(job, parameters, splits, sorts=reducers > 0)
                with contextlib.ExitStack() as stack:
                    names = [f"{url}/part-{task + number:05}" for number in range(max(reducers, 1))]
                    files = [stack.enter_context(self.file_system(url).create(name)) for name in names]
                    stack.enter_context(profiling.phase("emit"))
                    for number, lines in self._lines(job, parameters, outcome, reducers):
                        files[number].write(lines)
                        profiling.add("emit bytes", len(lines))
                outcomes.append(outcome._replace(totals=None, runs=None))
        return self._summarise(job, outcomes)

    def profiles(self) -> list[JobProfile]:
        """One, for the whole process."""
        if self._engine:
            self._engine.add_to_profile()
        return [JobProfile(profiling.counters("map", True, True))]

    def close(self) -> None:
        self._resident.clear()
        if self._engine:
            self._engine.trim()

    def engine_here(self, job: Job, parameters: dict[str, Any]) -> Engine:
        if self._engine is None:
            self._engine = open_engine(job, parameters, self.settings, self._expected_bytes)
            self._said = self._engine.describe()
            self.console.say(f"Running on {self._said}")
        return self._engine

    def has_room_for_rows(self, engine: Engine) -> bool:
        """Whether one GPU will do all the work, and can be expected to hold the rows twice over."""
        if len(engine.gpus) != 1 or self.settings.device == "hybrid":
            return False
        largest = max(self.files, key=lambda file: file.size)
        table = self.binary_table(largest.url)
        numbers_per_byte = (
            table.rows * len(table.choice.columns) / largest.size if table else _MOST_NUMBERS_PER_BYTE
        )
        return 2 * 8 * numbers_per_byte * self._expected_bytes <= self._resident_budget(engine.device)

    def rows_on_gpu(self) -> Array | None:
        """All of them as one array, if one GPU holds them."""
        resident = self._resident.get(True)
        return resident.joined() if resident and resident.complete else None

    def _map_all(self, job: Job, parameters: dict[str, Any]) -> Outcome:
        """From the records that are on the device, if all of them are."""
        engine, outcome = self.engine_here(job, parameters), None
        resident = self._resident.get(job._takes_rows)
        if resident and resident.complete:
            with contextlib.suppress(NeedsText):
                outcome = engine.map_resident(job, parameters, resident)
        if outcome is None:
            keep = None
            if resident is None or (resident.fits and not resident.complete):
                keep = self._resident[job._takes_rows] = Resident(self._resident_budget)
            outcome = self._map(job, parameters, self._splits, keep)
            if keep and not keep.fits:
                engine.trim()
        return outcome

    def _resident_budget(self, device: Device) -> int:
        if self.settings.resident_bytes >= 0:
            return self.settings.resident_bytes
        return min(device.free_bytes() * 2 // 3, device.limit // 4 or 1 << 62)

    def _map(
        self,
        job: Job,
        parameters: dict[str, Any],
        splits: list[storage.Split],
        keep: Resident | None = None,
        sorts: bool = True,
    ) -> Outcome:
        engine, done = self.engine_here(job, parameters), 0
        is_compressed = any(storage.codec_of(split.url) for split in splits)
        total = None if is_compressed else sum(split.length for split in splits)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            self.console.progress(
                f"Read {done / 1e6:,.0f}"
                + (f" of {total / 1e6:,.0f}" if total and done <= total else "")
                + " MB"
            )

        reader = InputReader(
            self.settings, self.configuration, job._takes_rows, engine.piece_bytes(job, total)
        )
        return engine.map(
            job,
            parameters,
            (piece for split in splits for piece in self.pieces(reader, split)),
            advance,
            keep,
            sorts,
            total,
        )

    def _lines(
        self, job: Job, parameters: dict[str, Any], outcome: Outcome, reducers: int
    ) -> Iterator[tuple[int, Any]]:
        """The output's text, piece by piece, with each piece's part."""
        if job._is_tabular:
            parts: dict[int, list[bytes]] = {}
            for pair in text.final_pairs(outcome.totals):
                parts.setdefault(text.partition(pair[0], reducers) if reducers > 1 else 0, []).append(
                    b"%b\t%b\n" % pair
                )
            return ((number, b"".join(lines)) for number, lines in parts.items())
        from hadoop_gpu.runners.sampling import choose_cuts
        from hadoop_gpu.wsp.pairs.partitioning import Partitioner

        engine = self.engine_here(job, parameters)
        output = engine.output(job, outcome.runs)
        if not reducers:
            return ((0, lines) for lines in output.map_lines(for_shuffle=False))
        cuts = (
            choose_cuts(self, engine, job, parameters, reducers)
            if job._order == "total" and reducers > 1
            else None
        )
        return output.final_lines(Partitioner(reducers, cuts), self.settings.values_seed)

    def _summarise(self, job: Job, outcomes: list[Outcome]) -> Counts:
        assert self._engine
        counters: Counter[str] = Counter()
        for outcome in outcomes:
            counters.update(outcome.counters)
        records, skipped = sum(each.records for each in outcomes), sum(each.skipped for each in outcomes)
        used = [kind for kind in ("gpu", "cpu") if any(each.records_by_device[kind] for each in outcomes)]
        if (state := self._engine.describe()) != self._said:
            self._said = state
            self.console.say(f"Went on with {state}")
        return Counts(records, skipped, dict(counters), "+".join(used) or self._engine.device.kind)


def _packed(splits: list[storage.Split], task_bytes: int) -> list[list[storage.Split]]:
    """Consecutive splits share a task, by the rule of the toolkit's InputFormat."""
    tasks: list[list[storage.Split]] = []
    held = 0
    for split in splits:
        if not tasks or held + split.length > task_bytes:
            tasks.append([])
            held = 0
        tasks[-1].append(split)
        held += split.length
    return tasks
