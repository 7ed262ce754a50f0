"""One run of a job over its input, by the workers of one or more devices."""

import contextlib
import functools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from hadoop_gpu import profiling
from hadoop_gpu.devices.base import Array
from hadoop_gpu.errors import DeviceError, Error, TooLarge
from hadoop_gpu.formats.bad_records import BadRecord
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.readers import Parsed
from hadoop_gpu.operators.chaining import Tally
from hadoop_gpu.operators.runs import RunStore
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.settings import Settings
from hadoop_gpu.threads import THREAD_NAME
from hadoop_gpu.wsp.loading import load_ahead
from hadoop_gpu.wsp.processors import Processor
from hadoop_gpu.wsp.resident import Resident
from hadoop_gpu.wsp.scheduling import Pace, Queue
from hadoop_gpu.wsp.worker import Worker

_LOOK_EVERY_SECONDS = 0.02
_LAST = 1 << 62
# A batch's number, and what works on it.
_Step = tuple[int, Callable[[], None]]


class Outcome(NamedTuple):
    runs: RunStore
    records_by_device: Counter[str]
    tally: Tally

    def absorb(self, other: "Outcome") -> None:
        self.runs.absorb(other.runs)
        self.records_by_device.update(other.records_by_device)
        self.tally.add(other.tally)

    @property
    def records(self) -> int:
        return sum(self.records_by_device.values())


class Work(NamedTuple):
    """With no queue, the batches are those in `resident`. With one, they are added to it."""

    job: BoundJob
    queue: Queue | None
    resident: Resident | None
    total_bytes: int | None
    on_progress: Callable[[int], None]


class WorkerPool:
    def __init__(self, work: Work, settings: Settings, store: RunStore, memory: int, readers: int) -> None:
        self._work, self._settings, self._store, self._memory = work, settings, store, memory
        self._readers, self._contexts = readers, [each.map_context() for each in (*work.job.before, work.job)]
        self._members: list[tuple[Processor, Worker, Pace]] = []
        self._last_steps: list[Callable[[], None]] = []
        self._line_counts: dict[int, int] = {}
        self._failures: dict[int, BaseException] = {}
        self._lock, self._changed = threading.Lock(), threading.Event()
        self._running = self._done_bytes = self._loaded_bytes = 0
        self._is_paced, self._started = False, time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def seconds_left(self) -> float:
        """Infinite where the input's size is not known, and until a piece has ended."""
        rate, total = sum(pace.rate for _, _, pace in self._members), self._work.total_bytes
        if not (rate and total and total >= self._done_bytes):
            return math.inf
        now = time.perf_counter()
        under_way = sum(pace.bytes_under_way(now) for _, _, pace in self._members)
        # Rates count the bytes that are loaded, which in Parquet are those of the wanted columns.
        share = (self._loaded_bytes + 1) / (self._done_bytes + 1)
        return max((total - self._done_bytes) * share - under_way, 0) / rate

    @property
    def busy_share(self) -> float:
        """How much of their time the workers have computed, and not waited for input."""
        return sum(pace.busy_seconds for _, _, pace in self._members) / len(self._members) / self.seconds

    def run(
        self, processors: list[Processor], helpers: Callable[["WorkerPool"], list[Processor]] | None
    ) -> Outcome:
        """While the work goes on, `helpers` is asked for more processors, until it gives some."""
        is_shared = len(processors) > 1 or (helpers is not None and not processors[0].on_gpu)
        self._is_paced = is_shared and not self._settings.batch_bytes
        tasks = [task for processor in processors for task in self._enlist(processor)]
        # A debugger expects the main thread. So may a job's file, which a task imports when a worker first needs it.
        codes, serves_imports = (
            [each.code for each in self._contexts],
            self._work.job.declared is None and len(tasks) > 1,
        )
        own = None if helpers or serves_imports else tasks.pop(0)
        profiling.end_start_up()
        self._started = time.perf_counter()
        try:
            for code in codes:
                code.on_need = self._changed.set if serves_imports else None
            self._start(tasks)
            if own:
                own()
            while self._running and -1 not in self._failures:
                self._changed.wait(_LOOK_EVERY_SECONDS if helpers else None)
                self._changed.clear()
                for code in codes:
                    code.load_if_needed()
                if helpers and self._running and not self._failures and self._add_helpers(helpers):
                    helpers = None
        except BaseException as error:
            self._failures[-1] = error
            raise
        finally:
            for code in codes:
                code.on_need = None
        return self._outcome()

    def _add_helpers(self, helpers: Callable[["WorkerPool"], list[Processor]]) -> bool:
        try:
            tasks = [task for processor in helpers(self) for task in self._enlist(processor)]
        except Exception as error:
            # The others must end first, or they could draw from a queue that has started again.
            self._failures[_LAST] = error
            return True
        if tasks:
            self._is_paced = not self._settings.batch_bytes
            self._start(tasks)
        return bool(tasks)

    def _enlist(self, processor: Processor) -> list[Callable[[], None]]:
        job, queue, resident, total_bytes, _ = self._work
        device = processor.device
        budget = processor.batch_bytes
        skips = self._settings.on_bad_record == "skip"
        job.prepare(device, self._settings.record_delimiter)
        batches = iter(resident.held_by(device) if resident and not queue else [])
        tasks: list[Callable[[], None]] = []
        new_sink, finish = job.sinks(self._store, processor.workers, processor.group_bytes)
        self._last_steps.append(finish)
        while len(tasks) < processor.workers:
            worker = Worker(job, self._contexts, device, new_sink(), skips, budget)
            pace = Pace(device.role, processor.piece_bytes(job.plan, total_bytes))
            self._members.append((processor, worker, pace))
            steps = (
                self._take_pieces(processor, worker, pace, queue) if queue else _take_batches(worker, batches)
            )
            tasks.append(functools.partial(self._follow, worker, steps))
            if (len(tasks) + 1) * worker.mapper.state_bytes > self._memory:
                break
        return tasks

    def _start(self, tasks: list[Callable[[], None]]) -> None:
        def run(task: Callable[[], None]) -> None:
            task()
            with self._lock:
                self._running -= 1
            self._changed.set()

        with self._lock:
            self._running += len(tasks)
        for task in tasks:
            threading.Thread(target=run, args=(task,), name=THREAD_NAME, daemon=True).start()

    def _follow(self, worker: Worker, steps: Generator[_Step, None, None]) -> None:
        number = _LAST
        try:
            with contextlib.closing(steps):
                for number, work in steps:
                    # An earlier batch may hold an earlier bad record, which is the one to report.
                    if number < min(self._failures.copy(), default=_LAST):
                        self._try(worker, number, work)
                    elif not self._still_wanted():
                        return
                    del work  # It holds the batch.
            if not self._failures:
                worker.finish()
        except BaseException as error:
            self._failures.setdefault(number if isinstance(error, Exception) else -1, error)

    def _try(self, worker: Worker, number: int, work: Callable[[], None]) -> None:
        worker.sink.place = number
        try:
            work()
        except Exception as error:
            self._failures[number] = error
            if not _is_of_input(error):
                raise

    def _still_wanted(self) -> int:
        """The pieces before this one. Earlier files may still be being inflated when a later one proves bad."""
        failures = self._failures.copy()
        is_of_input = _LAST not in failures and all(map(_is_of_input, failures.values()))
        return min(failures, default=_LAST) if is_of_input else 0

    def _take_pieces(
        self, processor: Processor, worker: Worker, pace: Pace, queue: Queue
    ) -> Generator[_Step, None, None]:
        job, _, resident, total_bytes, on_progress = self._work
        device, numbers, most = processor.device, list[int](), processor.piece_bytes(job.plan, total_bytes)

        def pieces() -> Iterator[Piece]:
            while True:
                with profiling.phase("read"):
                    size = pace.next_size(self.seconds_left) if self._is_paced else most
                    drawn = queue.draw(size, self._still_wanted())
                if drawn is None:
                    return
                if isinstance(drawn[1], Piece):
                    numbers.append(drawn[0])
                    yield drawn[1]
                else:
                    self._failures[drawn[0]] = drawn[1]

        def load_here() -> Generator[tuple[Piece, Array], None, None]:
            for piece in pieces():
                yield piece, device.loaded(piece.read, piece.size, job.rewrites_text)

        def reads_ahead() -> bool:
            return pace.reads_ahead or not self._is_paced

        last, taken = time.perf_counter(), 0

        def take(number: int, piece: Piece, text: Array) -> None:
            nonlocal last, taken
            pace.take(piece.size, began := time.perf_counter())
            taken += (size := piece.weight)
            worker.sink.share_done = min(taken * processor.workers / (total_bytes or 1), 1)
            keep = functools.partial(resident.keep, number) if resident else None
            self._line_counts[number] = worker.take_piece(piece, text, keep)
            ended = time.perf_counter()
            pace.note(piece.size, ended - last, ended - began)
            last = ended
            with self._lock:
                self._done_bytes += size
                self._loaded_bytes += piece.size
            on_progress(size)

        loaded = load_ahead(device, pieces(), self._readers, reads_ahead) if processor.on_gpu else load_here()
        with contextlib.closing(loaded):
            for piece, text in loaded:
                yield numbers[0], functools.partial(take, numbers.pop(0), piece, text)

    def _outcome(self) -> Outcome:
        if self._failures:
            # The earliest one, so that the report does not depend on the threads' timing.
            number = min(self._failures)
            if isinstance(error := self._failures[number], BadRecord):
                raise error.worded(
                    sum(count for earlier, count in self._line_counts.items() if earlier < number)
                )
            raise error
        for step in self._last_steps:
            step()
        names = (name for each in self._work.job.steps for name in each.plan.map.counters)
        tally, records = Tally(counters=Counter(dict.fromkeys(names, 0))), Counter[str]()
        for processor, worker, _ in self._members:
            records[processor.device.role] += worker.records
            for own in worker.tallies:
                tally.add(own)
        return Outcome(self._store, records, tally)


def _take_batches(worker: Worker, batches: Iterator[tuple[int, Parsed]]) -> Generator[_Step, None, None]:
    return ((number, functools.partial(worker.take_resident, batch)) for number, batch in batches)


def _is_of_input(error: BaseException) -> bool:
    return isinstance(error, BadRecord | Error) and not isinstance(error, DeviceError | TooLarge)
