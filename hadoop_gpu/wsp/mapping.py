"""One run of a job over its input, by the workers of one or more devices."""

import contextlib
import functools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.bad_records import BadRecord
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp import totals
from hadoop_gpu.wsp.crew import Crew, Member, Parameters
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.loading import load_ahead
from hadoop_gpu.wsp.processors import Processor
from hadoop_gpu.wsp.scheduling import Pace, Queue
from hadoop_gpu.wsp.worker import Resident

if TYPE_CHECKING:
    from hadoop_gpu.wsp.pairs.runs import RunStore

_LOOK_EVERY_SECONDS = 0.02
_LAST = 1 << 62


class Outcome(NamedTuple):
    """A tabular job has `totals`, an aggregate has its state there, and any other job has `runs`."""

    totals: Any
    runs: Any
    records_by_device: Counter[str]
    skipped: int
    counters: Counter[str]

    @property
    def records(self) -> int:
        return sum(self.records_by_device.values())


class Work(NamedTuple):
    """With no queue, the batches are those in `resident`. With one, they are added to it."""

    job: Job
    parameters: Parameters
    queue: Queue | None
    resident: Resident | None
    total_bytes: int | None
    on_progress: Callable[[int], None]
    sorts: bool


class Mapping:
    def __init__(
        self, work: Work, settings: Settings, store: "RunStore | None", memory: int, readers: int
    ) -> None:
        self._work, self._settings, self._store, self._memory, self._readers = (
            work,
            settings,
            store,
            memory,
            readers,
        )
        self._members: list[tuple[Processor, Member, Pace]] = []
        self._line_counts: dict[int, int] = {}
        self._failures: dict[int, BaseException] = {}
        self._retired: list[Any] = []
        self._lock, self._changed = threading.Lock(), threading.Event()
        self._running = self._done_bytes = 0
        self._is_paced, self._started = False, time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def seconds_left(self) -> float:
        """Infinite where the input's size is not known, and until a chunk has ended."""
        rate, total = sum(pace.rate for _, _, pace in self._members), self._work.total_bytes
        if not (rate and total and total >= self._done_bytes):
            return math.inf
        now = time.perf_counter()
        under_way = sum(pace.bytes_under_way(now) for _, _, pace in self._members)
        return max(total - self._done_bytes - under_way, 0) / rate

    @property
    def busy_share(self) -> float:
        """How much of their time the workers have computed, and not waited for input."""
        return sum(pace.busy_seconds for _, _, pace in self._members) / len(self._members) / self.seconds

    def run(
        self, processors: list[Processor], helpers: Callable[["Mapping"], list[Processor]] | None
    ) -> Outcome:
        """While the work goes on, `helpers` is asked for more processors, until it gives some."""
        is_shared = len(processors) > 1 or (helpers is not None and not processors[0].on_gpu)
        self._is_paced = is_shared and not self._settings.batch_bytes
        tasks = [task for processor in processors for task in self._enlist(processor)]
        # A debugger expects the main thread.
        own = tasks.pop(0) if helpers is None else None
        profiling.end_start_up()
        self._started = time.perf_counter()
        try:
            self._start(tasks)
            if own:
                own()
            while self._running and -1 not in self._failures:
                self._changed.wait(_LOOK_EVERY_SECONDS if helpers else None)
                self._changed.clear()
                if helpers and self._running and not self._failures and self._add_helpers(helpers):
                    helpers = None
        except BaseException as error:
            self._failures[-1] = error
            raise
        return self._outcome()

    def _add_helpers(self, helpers: Callable[["Mapping"], list[Processor]]) -> bool:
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
        job, parameters, queue, resident, total_bytes, _, sorts = self._work
        crew = Crew(processor.device, self._settings, job, parameters, processor.budgets)
        batches = iter(resident.held_by(processor.device) if resident and not queue else [])
        tasks: list[Callable[[], None]] = []
        for _ in range(min(processor.workers, max(self._memory // max(crew.state_bytes, 1), 1))):
            member = crew.member(self._store, sorts and job._order != "input")
            pace = Pace(processor.device.role, processor.piece_bytes(job, total_bytes))
            self._members.append((processor, member, pace))
            steps = (
                self._take_pieces(processor, member, pace, queue) if queue else _take_batches(member, batches)
            )
            tasks.append(functools.partial(self._follow, member, steps))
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
            threading.Thread(target=run, args=(task,), daemon=True).start()

    def _follow(self, member: Member, steps: Any) -> None:
        """`steps` gives each batch's number before it works on it."""
        number = _LAST
        try:
            with contextlib.closing(steps):
                for number in steps:
                    # An earlier batch may hold an earlier bad record, which is the one to report.
                    if self._failures and number > min(self._failures.copy()):
                        return
                    member.sink.place = number
            if not self._failures:
                with profiling.phase("sort"):
                    self._retire(member.sink)
        except BaseException as error:
            self._failures[number if isinstance(error, Exception) else -1] = error

    def _take_pieces(self, processor: Processor, member: Member, pace: Pace, queue: Queue) -> Iterator[int]:
        job, _, _, resident, total_bytes, on_progress, _ = self._work
        device, numbers, most = processor.device, list[int](), processor.piece_bytes(job, total_bytes)

        def pieces() -> Iterator[Piece]:
            while not self._failures:
                with profiling.phase("read"):
                    drawn = queue.draw(pace.next_size(self.seconds_left) if self._is_paced else most)
                if drawn is None:
                    return
                numbers.append(drawn[0])
                yield drawn[1]

        def load_here() -> Iterator[tuple[Piece, Array]]:
            for piece in pieces():
                device.fill(text := device.empty(piece.size, np.uint8), piece.read, 0)
                yield piece, text

        def reads_ahead() -> bool:
            return pace.reads_ahead or not self._is_paced

        loaded: Any = (
            load_ahead(device, pieces(), self._readers, reads_ahead) if processor.on_gpu else load_here()
        )
        last = time.perf_counter()
        with contextlib.closing(loaded):
            for piece, text in loaded:
                number, began = numbers.pop(0), time.perf_counter()
                yield number
                pace.take(piece.size, began)
                keep = functools.partial(resident.keep, number) if resident else None
                self._line_counts[number] = member.worker.take_piece(piece, text, keep)
                ended = time.perf_counter()
                pace.note(piece.size, ended - last, ended - began)
                last = ended
                with self._lock:
                    self._done_bytes += piece.size
                on_progress(piece.size)

    def _retire(self, sink: Any) -> None:
        """Workers merge two by two as they end, until one is left."""
        while True:
            with self._lock:
                if not self._retired:
                    return self._retired.append(sink)
                other = self._retired.pop()
            sink.absorb(other)

    def _outcome(self) -> Outcome:
        job = self._work.job
        if self._failures:
            # The earliest one, so that the report does not depend on the threads' timing.
            number = min(self._failures)
            if isinstance(error := self._failures[number], BadRecord):
                raise error.worded(
                    sum(count for earlier, count in self._line_counts.items() if earlier < number)
                )
            raise error
        with profiling.phase("sort"):
            parts = self._retired[0].finish()
            parts = totals.combine(parts) if job._is_tabular else parts
        counters, records = Counter(dict.fromkeys(job._counters, 0)), Counter[str]()
        for processor, member, _ in self._members:
            counters.update(member.counters)
            records[processor.device.role] += member.worker.records
        skipped = sum(member.worker.skipped for _, member, _ in self._members)
        return Outcome(parts, self._store, records, skipped, counters)


def _take_batches(member: Member, batches: Iterator[Any]) -> Iterator[int]:
    for number, batch in batches:
        yield number
        member.worker.take_resident(batch)
