"""Turns stored runs into what leaves a task: the job's final lines, or the shuffle's lines or blocks."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.profiling import phase, steps
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs import folding, lines, long_sums, merging, runs, sorting
from hadoop_gpu.wsp.pairs.partitioning import Partitioner
from hadoop_gpu.wsp.pairs.runs import Packed, Run, RunStore
from hadoop_gpu.wsp.pairs.strings import Pairs

_BLOCK_WEIGHT, _LEAST_WEIGHT = 8 << 20, 1 << 20


class Output(NamedTuple):
    """`weight` is how much is worked on at once, by each of `threads`. `spare` takes what `device` cannot hold."""

    device: Device
    spare: Device | None
    job: Job
    store: RunStore
    weight: int
    threads: int
    on_progress: Callable[[int], None]

    def map_lines(self, for_shuffle: bool) -> Iterator[Any]:
        """A map task's pairs: in the input's order, or by key if they were combined."""
        return self._each(
            lambda pairs: [lines.to_lines(self.job, pairs, for_shuffle)],
            bool(self.job._combine),
            not for_shuffle,
        )

    def blocks(self, partitioner: Partitioner) -> Iterator[tuple[int, bytes]]:
        def encode(pairs: Pairs) -> list[tuple[int, bytes]]:
            shares = [(number, runs.download(share)) for number, share in partitioner.split(pairs)]
            return [
                (number, runs.encode_block(part))
                for number, run in shares
                for part in run.parts(_BLOCK_WEIGHT)
            ]

        return self._each(encode, bool(self.job._combine), final=False)

    def final_lines(
        self, partitioner: Partitioner, shuffle_seed: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        def write(pairs: Pairs) -> list[tuple[int, Any]]:
            return [
                (number, lines.to_lines(self.job, share, False)) for number, share in partitioner.split(pairs)
            ]

        if self.job._reduce is None:
            return self._each(write, merged=True, final=True)
        from hadoop_gpu.wsp.pairs.python_reducer import reduced_lines

        return steps("reduce", reduced_lines(self.job, self.in_python(), partitioner, shuffle_seed))

    def final_runs(self, shuffle_seed: int | None = None) -> Iterator[Run]:
        """What the final lines would hold, for a caller that writes no file. Keys and values may be any bytes."""
        if self.job._reduce is None:
            return self._downloaded()
        from hadoop_gpu.wsp.pairs.python_reducer import reduced_runs

        return steps("reduce", reduced_runs(self.job, self.in_python(), shuffle_seed))

    def in_python(self) -> Iterator[tuple[bytes, Any]]:
        """The merged pairs, one by one."""
        for run in self._downloaded():
            yield from zip(run.keys.items(), _python_values(self.job, run), strict=True)

    def _downloaded(self) -> Iterator[Run]:
        found = self._each(lambda pairs: [runs.download(pairs)], self.job._order != "input", final=True)
        return (part for run in found for part in run.parts(_BLOCK_WEIGHT))

    def _each(self, finish: Callable[[Pairs], list[Any]], merged: bool, final: bool) -> Iterator[Any]:
        stored, combines = self.store.runs(), bool(self.job._combine)

        def work_on(device: Device, parts: list[Run]) -> list[Any]:
            size = sum(part.nbytes for part in parts)
            with phase("reduce", size) if final and merged else phase("emit"):
                pairs = runs.upload(device, long_sums.alike(parts))
                self.on_progress(0)
                if len(parts) > 1:
                    with phase("sort", size):
                        pairs = sorting.sort_pairs(pairs)
                return finish(folding.fold_sorted(self.job, pairs, final) if combines else pairs)

        def work(slices: list[merging.Slice], weight: int = self.weight) -> list[Any]:
            parts = [run.part(start, stop) for run, start, stop in slices]
            try:
                return work_on(self.device, parts)
            except OutOfDeviceMemory:
                if weight < _LEAST_WEIGHT and not self.spare:
                    raise
            if weight < _LEAST_WEIGHT and self.spare:
                return work_on(self.spare, parts)
            smaller = merging.key_ranges(parts, weight // 4, combines)
            return [result for each in smaller for result in work(each, weight // 4)]

        if merged:
            ranges = merging.key_ranges(stored, self.weight, combines)
        else:
            ranges = (found for run in stored for found in merging.key_ranges([run], self.weight, False))
        return itertools.chain.from_iterable(_in_order(work, ranges, self.threads))


def numbers_of(job: Job, run: Run) -> np.ndarray:
    """A number for each pair, or a row of them."""
    if isinstance(run.values, Packed):
        numbers = long_sums.rows_of(run.values)
    else:
        numbers = run.values.view(np.float64 if job._number is float else np.int64)
    return numbers if job._is_vector else numbers[:, 0]


def _python_values(job: Job, run: Run) -> Iterable[Any]:
    if job._number:
        return numbers_of(job, run).tolist()
    return run.values.items() if isinstance(run.values, Packed) else itertools.repeat(None, len(run))


def _in_order(work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """Even one thread works ahead, while the caller writes what it has."""
    under_way: deque[Future[Any]] = deque()

    def oldest() -> Any:
        with phase(None):
            return under_way.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            under_way.append(pool.submit(work, item))
            if len(under_way) > threads:
                yield oldest()
        while under_way:
            yield oldest()
