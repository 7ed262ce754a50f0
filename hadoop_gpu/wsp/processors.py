"""A device with its threads and its share of memory."""

from hadoop_gpu.devices.base import Device
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings

GPU_BATCH_BYTES, CPU_BATCH_BYTES, _SMALLEST_BATCH_BYTES = 256 << 20, 8 << 20, 256 << 10
_MOST_GPU_WORKING_BYTES, _LEAST_GPU_LIMIT = 8 << 30, 64 << 20
_SHRINKING = 4


def most_batch_bytes(plan: Plan, usual: int, on_gpu: bool) -> int:
    """Where only totals are kept, a batch needs little room, and its launches are much of its time."""
    combines_fields = on_gpu and plan.grouping is not None and bool(plan.aggregates)
    return 2 * usual if plan.shuffles_totals or combines_fields else usual


class Processor:
    """Half of the host's `memory` is for runs that wait, and the rest for what the CPU's workers have in hand."""

    def __init__(self, device: Device, settings: Settings, threads: int, memory: int) -> None:
        self.device, self.on_gpu, self._memory = device, device.role == "gpu", memory
        self.workers, self._given_batch = 1 if self.on_gpu else threads, settings.batch_bytes
        if self.on_gpu:
            room = min(settings.gpu_bytes or 1 << 62, device.free_bytes())
            self._batch = min(GPU_BATCH_BYTES, device.free_bytes() // 32)
            self._working = min(room // 4, _MOST_GPU_WORKING_BYTES)
            # Larger tables gain nothing, so the rest of a large card is for runs and their merge.
            self._spare = room - 4 * self._working
            device.limit = settings.gpu_bytes and max(settings.gpu_bytes, _LEAST_GPU_LIMIT)
        else:
            self._batch, self._working, self._spare = CPU_BATCH_BYTES, memory // 2 // threads, 0
        device.pool_limit = device.limit or self.run_bytes * self.workers

    @property
    def batch_bytes(self) -> int:
        """The most that a worker parses, or that its mapper emits, at once."""
        return max(min(self._working // 4, 4 * self._batch), 1)

    @property
    def group_bytes(self) -> int:
        return self._working // 2

    @property
    def run_bytes(self) -> int:
        """Runs stay on a GPU while all of them weigh less than this."""
        return self._working // 2 + self._spare // 3

    @property
    def merge_bytes(self) -> int:
        return min(self._working // 4, self._memory // 4, 2 * self._batch)

    def piece_bytes(self, plan: Plan, total_bytes: int | None = None) -> int:
        if self._given_batch:
            return self._given_batch
        most = most_batch_bytes(plan, self._batch, self.on_gpu)
        size = min(most, self._working // (8 if self.on_gpu or not plan.shuffles_totals else 4))
        if self.on_gpu and plan.is_uncombined:
            size = min(size, self._memory // 8)  # All of it comes back to the host.
        if not self.on_gpu and total_bytes:
            size = min(size, total_bytes // (4 * self.workers))  # Every thread should get a few.
        return max(size, _SMALLEST_BATCH_BYTES)

    def shrink(self) -> bool:
        """Makes batches and tables smaller, if that may still help."""
        if max(self._working, self._given_batch) <= _SMALLEST_BATCH_BYTES:
            return False
        self._batch, self._spare = max(self._batch // _SHRINKING, _SMALLEST_BATCH_BYTES), 0
        self._working = max(self._working // _SHRINKING, min(self._working, _SMALLEST_BATCH_BYTES))
        if self._given_batch > _SMALLEST_BATCH_BYTES:
            self._given_batch //= _SHRINKING
        return True
