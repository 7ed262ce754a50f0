"""Runs a plan, locally and in a task: it chooses the devices, maps pieces of input, and gives the results."""

import contextlib
import copy
import gc
from collections.abc import Callable, Iterable
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.devices import driver
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.cpu import CpuDevice, host_free_bytes
from hadoop_gpu.devices.sizing import MAY_USE_GPU, usable_cores, wants_gpu
from hadoop_gpu.errors import DeviceError, OutOfDeviceMemory
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.operators.chaining import Tally
from hadoop_gpu.operators.runs import RunStore
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp.decoding import Decoder
from hadoop_gpu.wsp.processors import Processor
from hadoop_gpu.wsp.resident import NeedsText, Resident
from hadoop_gpu.wsp.results import Results
from hadoop_gpu.wsp.scheduling import Queue
from hadoop_gpu.wsp.worker_pool import Outcome, Work, WorkerPool

# A GPU's own thread spins while it waits, and its readers need a core too.
_CORES_PER_GPU = 2
_BYTES_PER_GPU = 256 << 20
_ANY_WEIGHT = 1 << 62
# Under `auto`: the work left that repays a CUDA context, and that which repays starting the CPU's workers.
_GPU_PAYS_SECONDS, _CPU_PAYS_SECONDS, _COMPUTE_BOUND = 0.4, 1.5, 0.85


def open_executor(job: BoundJob, settings: Settings, input_bytes: int | None = None) -> "Executor":
    """With `input_bytes`, the machine is this process's own: it uses every GPU, and `auto` may choose."""
    executor = Executor(settings, input_bytes)
    if settings.device == "auto" and not wants_gpu(settings.device, input_bytes):
        executor.gpu_can_wait = driver.is_installed() and job.plan.is_exact
    if settings.device in MAY_USE_GPU and not executor.gpu_can_wait:
        executor.open_gpus(job)
    job.prepare(executor.device, settings.record_delimiter)
    if executor.gpu_can_wait:  # The CPU's first batches are timed, and must not wait for kernels.
        executor.device.prepare(job.map_kernels("cpu", settings.record_delimiter))
    return executor


class Executor:
    def __init__(self, settings: Settings, input_bytes: int | None = None) -> None:
        self.settings, self._input_bytes = settings, input_bytes
        self.threads = 1 if settings.device == "python" else settings.threads or usable_cores()
        self._memory = settings.memory_bytes or host_free_bytes() // 4
        self._cpu = Processor(CpuDevice(), settings, self.threads, self._memory)
        self.gpus: list[Processor] = []
        self.why_no_gpu: DeviceError | None = None
        # Whether the CPU goes first, until the work proves long enough.
        self.gpu_can_wait = False
        self._seconds_on_cpu = 0.0
        self.times_shrunk = 0

    @property
    def device(self) -> Device:
        return self._lead.device

    @property
    def _lead(self) -> Processor:
        return self.gpus[0] if self.gpus else self._cpu

    @property
    def _processors(self) -> list[Processor]:
        return [*self.gpus, *[self._cpu] * (not self.gpus or self.settings.device == "hybrid")]

    def open_gpus(self, job: BoundJob) -> None:
        """A GPU counts as usable once it has loaded the job's kernels."""
        from hadoop_gpu.devices import cuda

        self.gpu_can_wait, failure, opened = False, None, []
        most = self.settings.gpus or (self._input_bytes or 0) // _BYTES_PER_GPU + 1
        is_timed = self.settings.device == "hybrid" or (self.settings.device == "auto" and job.plan.is_exact)
        for place in range(most):
            try:
                if place and not self.settings.gpus and place >= driver.open_driver().count:
                    break
                gpu = cuda.CudaDevice(place)
                job.prepare(gpu, self.settings.record_delimiter, is_timed)
                opened.append(gpu)
            except DeviceError as error:
                failure = error
                # Another card may have the room, or be free.
                if not opened and not isinstance(error, OutOfDeviceMemory):
                    break
        self.gpus = [Processor(gpu, self.settings, 1, self._memory // len(opened)) for gpu in opened]
        if failure and not self.gpus:
            self._give_up_gpus(failure)
        self._cpu.workers = max(self.threads - _CORES_PER_GPU * len(self.gpus), 1)

    def with_settings(self, **changes: Any) -> "Executor":
        """On the same devices."""
        other = copy.copy(self)
        other.settings, other.gpu_can_wait = self.settings._replace(**changes), False
        return other

    def describe(self) -> str:
        names = [f"the GPU ({each.device.name})" for each in self.gpus]
        if self._cpu in self._processors:
            names.append(f"the CPU ({self._cpu.workers} threads)")
        reason = "the input is small" if self.gpu_can_wait else self.why_no_gpu
        return " and ".join(names) + (f", because {reason}" if reason else "")

    def add_to_profile(self) -> None:
        """The machine that the work ran on."""
        profiling.add("cores", usable_cores())
        profiling.add("gpus", self.gpus[0].device.peers if self.gpus else 0)

    def piece_bytes(self, plan: Plan, total_bytes: int | None = None) -> int:
        return self._lead.piece_bytes(plan, total_bytes)

    @property
    def broadcast_bytes(self) -> int:
        """The most that the side of a join may weigh, if it is to be held whole."""
        return self._lead.run_bytes if self.gpus else self._memory // 4

    def new_store(self, limit: int = _ANY_WEIGHT) -> RunStore:
        lead = self._lead
        return RunStore(self._memory // 2, lead.device if lead.on_gpu else None, lead.run_bytes, limit)

    def results(
        self,
        job: BoundJob,
        store: RunStore,
        tally: Tally,
        on_progress: Callable[[int], None] = lambda size: None,
    ) -> Results:
        """The steps after the shuffle add to the `tally`."""
        lead, spare = self._lead, None if self.settings.device == "gpu" else self._cpu.device
        later = None
        if job.after:
            from hadoop_gpu.wsp.after_shuffle import LaterSteps

            largest = lead.merge_bytes if lead.on_gpu else max(lead.merge_bytes, self._memory // 8)
            skips = self.settings.on_bad_record == "skip"
            later = LaterSteps(job, lead.device, self._cpu.device, lead.batch_bytes, largest, skips, tally)
        seed = self.settings.values_seed
        return Results(
            job, store, lead.device, spare, lead.merge_bytes, lead.workers, seed, on_progress, later
        )

    def map(
        self,
        job: BoundJob,
        pieces: Iterable[Piece],
        on_progress: Callable[[int], None] = lambda size: None,
        resident: Resident | None = None,
        total_bytes: int | None = None,
        new_store: Callable[[], RunStore] | None = None,
    ) -> Outcome:
        """When a GPU runs out of memory, this starts again with smaller batches, and in the end on the CPU."""
        self._reconsider(job)
        with contextlib.closing(Decoder(pieces, self.threads, self._memory // 4)) as decoder:
            queue = Queue(decoder, can_restart=bool(self.gpus or self.gpu_can_wait))
            while True:
                try:
                    outcome = self._attempt(Work(job, queue, resident, total_bytes, on_progress), new_store)
                    break
                except OutOfDeviceMemory as error:
                    failure = OutOfDeviceMemory(str(error))  # Without the frames, which hold the arrays.
                if not queue.restart():
                    raise DeviceError(
                        f"{failure}, too far into the input to start again; lower hadoop_gpu.gpu.bytes"
                    )
                self._make_room(resident, failure)
        if resident:
            resident.complete = resident.fits
        return outcome

    def map_resident(self, job: BoundJob, resident: Resident) -> Outcome:
        """Raises NeedsText if the input must be read again."""
        self._reconsider(job)
        if not resident.devices() <= {each.device for each in self._processors}:
            resident.clear()
            raise NeedsText
        try:
            return self._attempt(Work(job, None, resident, None, lambda size: None))
        except OutOfDeviceMemory:
            resident.give_up()
        raise NeedsText

    def trim(self) -> None:
        for each in (*self.gpus, self._cpu):
            each.device.trim()

    def _reconsider(self, job: BoundJob) -> None:
        if self.gpu_can_wait and (self._seconds_on_cpu > 2 * _GPU_PAYS_SECONDS or not job.plan.is_exact):
            self.open_gpus(job)

    def _attempt(self, work: Work, new_store: Callable[[], RunStore] | None = None) -> Outcome:
        def call_gpus(pool: WorkerPool) -> list[Processor]:
            if self.gpu_can_wait and pool.seconds > 0.1 and pool.seconds_left > _GPU_PAYS_SECONDS:
                self.open_gpus(work.job)
            return self.gpus

        def call_cpu(pool: WorkerPool) -> list[Processor]:
            # Rows that the CPU kept would hold up every later pass.
            is_long = pool.seconds > 0.5 and _CPU_PAYS_SECONDS < pool.seconds_left < float("inf")
            is_kept = work.resident is not None and work.resident.fits
            return [self._cpu] if is_long and pool.busy_share > _COMPUTE_BOUND and not is_kept else []

        helpers = None
        if work.queue and self.gpu_can_wait:
            helpers = call_gpus
        elif work.queue and work.total_bytes and self.gpus and self.settings.device == "auto":
            helpers = call_cpu if work.job.plan.is_exact else None
        readers = max(self.threads // max(len(self.gpus), 1), 1)
        pool = WorkerPool(work, self.settings, (new_store or self.new_store)(), self._memory, readers)
        outcome = pool.run(self._processors, helpers)
        self._seconds_on_cpu += pool.seconds
        return outcome

    def _make_room(self, resident: Resident | None, failure: OutOfDeviceMemory) -> None:
        if resident:
            resident.give_up()
        gc.collect()
        self.trim()
        shrunk = [each.shrink() for each in self.gpus]
        if any(shrunk):
            self.times_shrunk += 1
        else:
            self._give_up_gpus(failure)

    def _give_up_gpus(self, reason: DeviceError) -> None:
        if self.settings.device == "gpu":
            raise DeviceError(f"no usable GPU: {reason}") from None
        self.gpus, self.why_no_gpu, self._cpu.workers = [], reason, self.threads
