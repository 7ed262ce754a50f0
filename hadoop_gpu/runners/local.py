"""Runs a job in this process, with Hadoop's splits, partitions and layout of output."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, Sequence

from hadoop_gpu import profiling, storage
from hadoop_gpu.columns.block import Block
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.devices.sizing import wants_gpu
from hadoop_gpu.errors import StartAgain
from hadoop_gpu.operators.chaining import Tally
from hadoop_gpu.operators.partitioning import Partitioner
from hadoop_gpu.operators.runs import Held, RunStore
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.base import WHOLE_FILES, Counts, Runner, Stored
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.runners.sampling import choose_cuts
from hadoop_gpu.runners.site import open_site
from hadoop_gpu.storage.base import FileWriter
from hadoop_gpu.wsp.executor import Executor, open_executor
from hadoop_gpu.wsp.resident import NeedsText, Resident
from hadoop_gpu.wsp.worker_pool import Outcome

# In text, each has a digit and a delimiter.
_MOST_NUMBERS_PER_BYTE = 0.5
# As on a cluster. A task holds its pairs until it ends.
_TASK_BYTES = 4 << 30
_OF_DEVICES = ("device", "threads", "batch_bytes", "memory_bytes", "gpu_bytes", "gpus")
_NewStore = Callable[[], RunStore] | None


class LocalRunner(Runner):
    def __init__(
        self, inputs: Sequence[str], given: Mapping[str, str], console: Console, output: str | None = None
    ) -> None:
        super().__init__(inputs, open_site(), given, console, output)

    def use_files(self, files: list[storage.FileStatus]) -> None:
        super().use_files(files)
        self._splits = storage.plan_splits(self.files, self.split_settings(WHOLE_FILES) | self.given)
        self._expected_bytes = sum(
            file.size * (4 if storage.codec_of(file.url) else 1) for file in self.files
        )
        self._resident: dict[bool, Resident] = {}

    def blocks(self, job: BoundJob) -> tuple[list[Block], Counts]:
        # Rows that need no merge are the result already, so they go straight to memory.
        is_final = job.plan.order == "input" and job.plan.output is not None and not job.after
        outcome = self._with_second(
            self._map_all(job, functools.partial(RunStore, 1 << 62) if is_final else None)
        )
        blocks = list(self.executor_here(job).results(job, outcome.runs, outcome.tally).collected())
        return blocks, self._count([outcome])

    def hold(self, job: BoundJob, limit: int = 1 << 62) -> tuple[Held, Counts]:
        """Keeps the job's rows on the device if they fit. With no shuffle, it raises TooLarge past the limit."""
        executor = self.executor_here(job)
        outcome = self._with_second(self._map(job, self._splits, None, lambda: executor.new_store(limit)))
        results, store = executor.results(job, outcome.runs, outcome.tally), outcome.runs
        if (runs := results.as_stored()) is None:
            store = executor.new_store()
            for _, rows in results.tables(lambda rows: rows):
                store.add(0, rows)
            runs = store.on_device() or store.on_host()
        return Held(runs, store), self._count([outcome])

    def store(self, job: BoundJob, reducers: int, cleaning: contextlib.ExitStack) -> tuple[Stored, Counts]:
        from hadoop_gpu.runners.held import HeldRunner

        held, counts = self.hold(job)
        return Stored(HeldRunner(self, held), sum(map(len, held.runs))), counts

    @property
    def wants_a_gpu(self) -> bool:
        return wants_gpu(self.settings.device, self._expected_bytes)

    def broadcast_bytes(self) -> int:
        assert self._executor
        return self._executor.broadcast_bytes

    def borrow(self, executor: Executor | None) -> None:
        """Takes over another runner's devices, unless it has its own or asks for others."""
        if (
            executor
            and not self._executor
            and all(getattr(executor.settings, each) == getattr(self.settings, each) for each in _OF_DEVICES)
        ):
            self._executor, self._said = copy.copy(executor), executor.describe()
            self._executor.settings = self.settings

    def write(self, job: BoundJob, output: str, reducers: int) -> Counts:
        tasks = [self._splits] if reducers else _packed(self._splits, self.task_bytes(_TASK_BYTES))
        job, outcomes = job if reducers else job.with_plan(job.plan.map_only()), []
        with self.output_folder(output).writing_parts() as url:
            for task, splits in enumerate(tasks):
                outcome, executor = self._with_second(self._map(job, splits)), self.executor_here(job)
                is_total = job.plan.order == "total" and reducers > 1
                partitioner = Partitioner(
                    max(reducers, 1),
                    choose_cuts(self, executor, job, reducers) if is_total else None,
                    job.plan.deciding_types,
                )
                results, create = (
                    executor.results(job, outcome.runs, outcome.tally),
                    functools.partial(self._create, url),
                )
                if job.plan.write.output:
                    self.file_system(url).make_folders(url)  # It may get no partition.
                    results.write_tables(partitioner, task, create)
                else:
                    from hadoop_gpu.runners.parts import write_parts

                    with contextlib.ExitStack() as stack:
                        names = [f"part-{task + number:05}" for number in range(partitioner.reducers)]
                        write_parts(
                            results, partitioner, [stack.enter_context(create(name)) for name in names]
                        )
                outcome.runs.clear()
                outcomes.append(outcome)
        return self._count(outcomes)

    def _create(self, folder: str, name: str) -> contextlib.AbstractContextManager[FileWriter]:
        return self.file_system(folder).create(f"{folder}/{name}")

    def profiles(self) -> list[JobProfile]:
        """One, for the whole process."""
        if self._executor:
            self._executor.add_to_profile()
        return [JobProfile(profiling.counters("map", True, True))]

    def close(self) -> None:
        self._resident.clear()
        if self._executor:
            self._executor.trim()

    def executor_here(self, job: BoundJob) -> Executor:
        if self._executor is None:
            self._executor = open_executor(job, self.settings, self._expected_bytes)
            self._said = self._executor.describe()
            self.console.say(f"Running on {self._said}")
        return self._executor

    def has_room_for_rows(self, executor: Executor) -> bool:
        """Whether one GPU will do all the work, and can be expected to hold the rows twice over."""
        if len(executor.gpus) != 1 or self.settings.device == "hybrid":
            return False
        largest = max(self.files, key=lambda file: file.size)
        table = self.binary_table(largest.url)
        numbers_per_byte = (
            table.rows * len(table.choice.columns) / largest.size if table else _MOST_NUMBERS_PER_BYTE
        )
        return 2 * 8 * numbers_per_byte * self._expected_bytes <= self._resident_budget(executor.device)

    def rows_on_gpu(self) -> Array | None:
        """All of them as one array, if one GPU holds them."""
        resident = self._resident.get(True)
        return resident.joined() if resident and resident.complete else None

    def _map_all(self, job: BoundJob, new_store: _NewStore = None) -> Outcome:
        """From the records that are on the device, if all of them are."""
        executor, outcome = self.executor_here(job), None
        # Each job on a table reads other columns, and kept records have lost their files.
        if job.plan.takes_table or job.steps[0].plan.map.file_parameter:
            return self._map(job, self._splits, None, new_store)
        resident = self._resident.get(job.plan.takes_rows)
        if resident and resident.complete:
            with contextlib.suppress(NeedsText):
                outcome = executor.map_resident(job, resident)
        if outcome is None:
            keep = None
            if resident is None or (resident.fits and not resident.complete):
                keep = self._resident[job.plan.takes_rows] = Resident(self._resident_budget)
            outcome = self._map(job, self._splits, keep, new_store)
            if keep and not keep.fits:
                executor.trim()
        return outcome

    def _resident_budget(self, device: Device) -> int:
        if self.settings.resident_bytes >= 0:
            return self.settings.resident_bytes
        return min(device.free_bytes() * 2 // 3, device.limit // 4 or 1 << 62)

    def _with_second(self, outcome: Outcome) -> Outcome:
        if self.second:
            runner, job = self.second
            assert isinstance(runner, LocalRunner)
            runner.borrow(self._executor)
            try:
                outcome.absorb(runner._map(job, runner._splits))
            except StartAgain as error:
                raise error.of_second_input() from None
        return outcome

    def _map(
        self,
        job: BoundJob,
        splits: list[storage.Split],
        keep: Resident | None = None,
        new_store: _NewStore = None,
    ) -> Outcome:
        executor, done = self.executor_here(job), 0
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

        reader = job.input_reader(self.settings, self.configuration, executor.piece_bytes(job.plan, total))
        pieces = (piece for split in splits for piece in self.pieces(reader, split))
        return executor.map(job, pieces, advance, keep, total, new_store)

    def _count(self, outcomes: list[Outcome]) -> Counts:
        assert self._executor
        tally, records = Tally(), sum(each.records for each in outcomes)
        for outcome in outcomes:
            tally.add(outcome.tally)
        self.note_interpreted(tally.interpreted.total(), tally.interpreted)
        used = [kind for kind in ("gpu", "cpu") if any(each.records_by_device[kind] for each in outcomes)]
        if (state := self._executor.describe()) != self._said:
            self._said = state
            self.console.say(f"Went on with {state}")
        device = "+".join(used) or self._executor.device.kind
        return Counts(records, tally.skipped, dict(tally.counters), device, tally.interpreted.total())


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
