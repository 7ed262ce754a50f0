"""Maps a job over pieces of input, on a GPU or on CPU threads."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.wsp import nearest, record_mapper, records, rows, table, totals
from hadoop_gpu.wsp.batch_mapper import SideInputs
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.loading import load_ahead
from hadoop_gpu.wsp.pieces import Piece
from hadoop_gpu.wsp.settings import Settings
from hadoop_gpu.wsp.worker import BadRecord, Resident, Worker

_GPU_BATCH_BYTES, _CPU_BATCH_BYTES, _SMALLEST_BATCH_BYTES = 256 << 20, 8 << 20, 256 << 10
# More of them only queue for the interpreter's lock.
_MAX_READERS = 8


class Outcome(NamedTuple):
    totals: totals.Totals
    records: int
    skipped: int
    counters: Counter[str]


def combiner_of(job: Job) -> totals.Combiner:
    return totals.Combiner(job._combine, job._number)


def kernels_for(job: Job, parameters: dict[str, Any], settings: Settings, device_kind: str) -> list[Kernel]:
    """Every kernel that the job may launch."""
    if job._per_record:
        own = [record_mapper.kernel_for(job, parameters)]
    else:
        own = nearest.kernels(device_kind) if job._takes_rows else []
    parsing = rows.KERNELS if job._takes_rows else ()
    return [*own, *records.kernels(settings.record_delimiter), *parsing, *table.kernels(combiner_of(job))]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_engine(job: Job, parameters: dict[str, Any], settings: Settings) -> "Engine":
    """Takes the device that the settings ask for. A GPU counts as usable once it has loaded the job's kernels."""
    reason = None
    if settings.device != "cpu":
        from hadoop_gpu.devices.cuda import CudaDevice

        try:
            gpu = CudaDevice()
            gpu.prepare(kernels_for(job, parameters, settings, gpu.kind))
            return Engine(gpu, settings)
        except DeviceError as error:
            if settings.device == "gpu":
                raise DeviceError(f"no usable GPU: {error}") from None
            reason = str(error)
    from hadoop_gpu.devices.cpu import CpuDevice

    cpu = CpuDevice()
    cpu.prepare(kernels_for(job, parameters, settings, cpu.kind))
    return Engine(cpu, settings, reason)


class Engine:
    def __init__(self, device: Device, settings: Settings, why_no_gpu: str | None = None) -> None:
        self.device, self.settings, self.why_no_gpu = device, settings, why_no_gpu
        self.threads = settings.threads or usable_cores()
        self._on_gpu = device.kind == "gpu"
        self._batch_bytes = (
            min(_GPU_BATCH_BYTES, device.free_bytes() // 32) if self._on_gpu else _CPU_BATCH_BYTES
        )

    def describe(self) -> str:
        if self._on_gpu:
            return f"the GPU ({self.device.name})"
        return f"the CPU ({self.threads} threads)" + (
            f", because {self.why_no_gpu}" if self.why_no_gpu else ""
        )

    def piece_bytes(self, total_bytes: int | None = None) -> int:
        if self.settings.batch_bytes or self._on_gpu:
            return self.settings.batch_bytes or self._batch_bytes
        # Every thread should get a few pieces, and all of them together should fit a task's memory.
        share = (total_bytes // 4 if total_bytes else 64 << 20) // self.threads
        return max(min(share, self._batch_bytes), _SMALLEST_BATCH_BYTES)

    def map(
        self,
        job: Job,
        parameters: dict[str, Any],
        pieces: Iterable[Piece],
        on_progress: Callable[[int], None] = lambda size: None,
        resident: Resident | None = None,
    ) -> Outcome:
        line_counts: dict[int, int] = {}

        def take(worker: Worker, number: int, item: Any) -> None:
            if self._on_gpu:
                piece, text = item
            else:
                piece, text = item, self.device.empty(item.size, np.uint8)
                self.device.fill(text, piece.read, 0)
            line_counts[number] = worker.take_piece(piece, text, resident)
            on_progress(piece.size)

        with contextlib.ExitStack() as stack:
            items: Iterable[Any] = (piece for piece in pieces if piece.size)
            if self._on_gpu:
                loader: Any = load_ahead(self.device, items, min(self.threads, _MAX_READERS))
                items = stack.enter_context(contextlib.closing(loader))
            outcome = self._share_out(job, parameters, items, take, line_counts)
        if resident:
            resident.complete = resident.fits
        return outcome

    def map_resident(self, job: Job, parameters: dict[str, Any], resident: Resident) -> Outcome:
        return self._share_out(
            job, parameters, resident.batches, lambda worker, _, batch: worker.take_resident(batch), {}
        )

    def _share_out(
        self,
        job: Job,
        parameters: dict[str, Any],
        items: Iterable[Any],
        take: Callable[[Worker, int, Any], None],
        line_counts: dict[int, int],
    ) -> Outcome:
        workers = self._make_workers(job, parameters)
        queue, lock, drawn = iter(items), threading.Lock(), 0
        failures: dict[int, BaseException] = {}

        def work(worker: Worker) -> None:
            nonlocal drawn
            number = -1
            try:
                while not failures:
                    with lock:
                        number, drawn = drawn, drawn + 1
                        item = next(queue, None)
                    if item is None:
                        return
                    take(worker, number, item)
            except BaseException as error:
                failures[number if isinstance(error, Exception) else -1] = error

        others = [threading.Thread(target=work, args=(worker,), daemon=True) for worker in workers[1:]]
        for thread in others:
            thread.start()
        work(workers[0])
        if -1 not in failures:
            for thread in others:
                thread.join()
        if failures:
            # The earliest one, so that the report does not depend on the threads' timing.
            number = min(failures)
            if isinstance(error := failures[number], BadRecord):
                raise error.worded(sum(count for earlier, count in line_counts.items() if earlier < number))
            raise error
        counters = Counter(dict.fromkeys(job._counters, 0))
        for worker in workers:
            counters.update(worker.counters)
        merged = totals.merge([part for worker in workers for part in worker.table.finish()])
        return Outcome(merged, sum(w.records for w in workers), sum(w.skipped for w in workers), counters)

    def _make_workers(self, job: Job, parameters: dict[str, Any]) -> list[Worker]:
        device, skip = self.device, self.settings.on_bad_record == "skip"
        device.prepare(kernels_for(job, parameters, self.settings, device.kind))
        shared = (
            record_mapper.Arguments(device, job, parameters)
            if job._per_record
            else SideInputs(device, parameters)
        )
        # What a batch's rows, or its pairs, may take at once.
        budget = 2 * max(self.settings.batch_bytes or self._batch_bytes, _SMALLEST_BATCH_BYTES)
        count = 1 if self._on_gpu else self.threads
        return [
            Worker(job, shared, table.Table(device, combiner_of(job)), skip, budget) for _ in range(count)
        ]
