"""Runs a function that is not compiled in a process for each core. The device still groups and sorts what it emits."""

import functools
import gc
import importlib
import queue
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import Block, download
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.operators import forks, recorders
from hadoop_gpu.operators.interpreter import Emitted, Interpreter
from hadoop_gpu.operators.mapper import Failures, MapContext, Mapper, Sink

# What a process takes at once. As Python's values, it still fits a core's cache.
_SHARE_WEIGHT, _RUN_BYTES = 512 << 10, 16 << 20
# The sink gets what so many shares have emitted together.
_SHARES_FOR_SINK = 32


class _Processes:
    """They are forked before any worker has started, and the mappers of all devices share them."""

    def __init__(self, context: MapContext, device: None) -> None:
        self._interpreter, self._name = Interpreter(context, None), context.code.name
        self.count, self.users = context.step.processes or usable_cores(), 0
        context.arguments("")  # A lookup is converted once, for all of them.
        if self.count > 1 and (why := context.code.why_no_fork()):
            print(f"warning: {self._name} runs on one core, because {why}", file=sys.stderr)
            self.count = 1
        self._forks: list[forks.Fork] = []
        self._idle, self._lock = queue.SimpleQueue[Connection](), threading.Lock()
        self._end = weakref.finalize(self, _end_all, self._forks)
        if self.count > 1:
            if context.step.columns or context.step.fields:
                importlib.import_module("hadoop_gpu.columns.arrow")
            forks.flush_files()
            for _ in range(self.count):
                self._forks.append(forks.Fork(functools.partial(_serve, self._interpreter)))
                self._idle.put(self._forks[-1].link)

    def run(self, records: Block, file_name: str) -> list[Emitted]:
        if not self._forks:
            with self._lock:
                return _emitted(self._interpreter, records, file_name)
        link = self._idle.get()
        try:
            link.send((records, file_name))
            found, facts = link.recv()
        except (EOFError, OSError):
            raise Error(f"a process that ran {self._name} ended before it had finished") from None
        finally:
            self._idle.put(link)
        if isinstance(found, str):
            raise StartAgain(found, facts) if facts else Error(found)
        return found  # type: ignore[no-any-return,unused-ignore]

    def leave(self) -> None:
        with self._lock:
            self.users -= 1
            if not self.users:
                for each in self._forks:
                    each.link.send(None)
                for each in self._forks:
                    each.link.poll(None)
                self._end()


class UncompiledMapper(Mapper):
    def __init__(self, context: MapContext, device: Device, sink: Sink, budget: int) -> None:
        super().__init__(context, device, sink, budget)
        self._processes = context.shared(_Processes, None)
        self._processes.users += 1

    def map(self, batch: Batch) -> Failures | None:
        failures, parts, size = list[Failures](), list[recorders.Packed](), 0
        for start, run in self._runs(download(batch)):
            self.counters.update(run.counters)
            failures += filter(None, [run.failures(batch, self._step, start)])
            parts, size = parts + run.parts, size + 64 * int(run.pair_counts.sum())
            is_last = start + run.records.stop == len(batch)
            if parts and (is_last or len(parts) >= _SHARES_FOR_SINK or size > self._budget // 2):
                self._sink.add(recorders.as_batch(self._device, self._step, parts))
                parts, size = [], 0
        return Failures.joined(failures)

    def finish(self) -> None:
        self._processes.leave()

    def _runs(self, records: Block) -> Iterator[tuple[int, Emitted]]:
        """Gives them in order, each after the place of its share in the batch."""
        processes = self._processes
        weight = min(_SHARE_WEIGHT, records.weight(len(records)) // (4 * processes.count) + 1)
        shares = ((start, records.part(start, stop)) for start, stop, _ in records.windows(weight))
        if processes.count == 1:  # A debugger expects this thread.
            yield from ((start, run) for start, own in shares for run in processes.run(own, self.file_name))
            return
        under_way = deque[tuple[int, Future[list[Emitted]]]]()

        def oldest() -> Iterator[tuple[int, Emitted]]:
            start, runs = under_way.popleft()
            return ((start, run) for run in runs.result())

        pool = ThreadPoolExecutor(processes.count)
        try:
            for start, own in shares:
                under_way.append((start, pool.submit(processes.run, own, self.file_name)))
                if len(under_way) > 4 * processes.count:
                    yield from oldest()
            while under_way:
                yield from oldest()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _emitted(interpreter: Interpreter, records: Block, file_name: str) -> list[Emitted]:
    return list(interpreter.emitted(interpreter.as_python(records), _RUN_BYTES, file_name))


def _serve(interpreter: Interpreter, link: Connection) -> None:
    gc.freeze()  # Or each full collection would walk the parent's objects, and so copy their pages.
    for records, file_name in iter(link.recv, None):
        answer: tuple[list[Emitted] | str, dict[str, str]]
        try:
            answer = _emitted(interpreter, records, file_name), {}
        except Error as error:
            answer = str(error), getattr(error, "facts", {})
        except (Exception, SystemExit) as error:
            answer = f"the job raised {error!r}", {}
        sys.stdout.flush()
        link.send(answer)
    forks.flush_files()


def _end_all(processes: list[forks.Fork]) -> None:
    while processes:
        processes.pop().end()
