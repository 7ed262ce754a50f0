"""Takes one worker's pairs, and stores them as runs: combined, sorted or just as they came."""

from hadoop_gpu import profiling
from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs import (
    folding,
    from_arrays,
    hashing,
    lines,
    partitioning,
    radix,
    runs,
    sorting,
    strings,
)
from hadoop_gpu.wsp.pairs.runs import RunStore
from hadoop_gpu.wsp.pairs.strings import Pairs
from hadoop_gpu.wsp.totals import Combiner


def kernels(job: Job, device_kind: str) -> list[Kernel]:
    """All that the pairs may meet between the mapper and the output."""
    found = [*arrays.KERNELS, *strings.KERNELS, *lines.kernels(job)]
    if job._order != "input":
        found += [*sorting.KERNELS, *radix.kernels(device_kind), *partitioning.KERNELS]
    if not job._per_record:
        found.append(from_arrays.check_bounds)
    if job._combine:
        found += folding.kernels(job)
    if combiner := _built_in(job):
        found += hashing.kernels(combiner, job._is_vector, device_kind)
    return found


def _built_in(job: Job) -> Combiner | None:
    return Combiner(job._combine, job._number) if isinstance(job._combine, str) and job._number else None


class Sink:
    def __init__(self, device: Device, job: Job, store: RunStore, sorts: bool, table_bytes: int) -> None:
        self._job, self._store, self._sorts = job, store, sorts or bool(job._combine)
        self._device, combiner = device, _built_in(job)
        self._table = combiner and hashing.HashTable(
            device, combiner, job._is_vector, table_bytes, self._keep
        )
        # The number of the piece in hand, by which runs are put back in the input's order.
        self.place = 0

    def add(self, pairs: Pairs) -> None:
        if not self._table:
            return self._keep(pairs)
        size = pairs.values.nbytes if isinstance(pairs.values, Array) else 0
        with profiling.phase("combine", size + 16 * len(pairs)):
            return self._table.add(pairs)

    def absorb(self, other: "Sink") -> None:
        """Merging hash tables costs less than sorting each."""
        if self._table and other._table:
            other._table.finish(self._table.add if other._device is self._device else None)

    def finish(self) -> None:
        if self._table:
            self._table.finish()

    def _keep(self, pairs: Pairs) -> None:
        with profiling.phase("sort" if self._sorts else "emit"):
            if self._sorts:
                pairs = sorting.sort_pairs(pairs)
            if callable(self._job._combine):
                with profiling.phase("combine"):
                    pairs = folding.fold_sorted(self._job, pairs, final=False)
            self._store.add(self.place, run := runs.download(pairs))
        profiling.add("sort bytes", run.nbytes * self._sorts)
