"""Merges a job's runs on the device, and turns them into what leaves: lines, blocks, or a reducer's groups."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from hadoop_gpu.columns import block
from hadoop_gpu.columns.batch import Batch, concatenate
from hadoop_gpu.columns.block import Block
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.formats import pairs
from hadoop_gpu.operators import grouping, merging
from hadoop_gpu.operators.named.layout import VALUES, column_name, layout_of
from hadoop_gpu.operators.partitioning import Partitioner
from hadoop_gpu.operators.runs import RunStore, parts_of
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.profiling import phase, steps
from hadoop_gpu.wsp.ordering import each_in_order

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed import writing
    from hadoop_gpu.wsp.after_shuffle import LaterSteps

_Item = TypeVar("_Item")
_LEAST_WEIGHT = 1 << 20
# Finding a slice of a run takes as long as merging rows of this weight once more.
_LEAST_SLICE_WEIGHT, _LEAST_FAN_IN = 256 << 10, 16
# A GPU finishes what it holds in parts of this weight, so that one can be written while the next is printed.
_PART_WEIGHT = 64 << 20
_ONE_PART = Partitioner()


class Results(NamedTuple):
    """Each of `threads` works on rows of that `weight` at once. `spare` takes what `device` cannot hold."""

    job: BoundJob
    store: RunStore
    device: Device
    spare: Device | None
    weight: int
    threads: int
    values_seed: int | None
    on_progress: Callable[[int], None]
    later: "LaterSteps | None" = None
    part_weight: int = _PART_WEIGHT

    def shuffle_lines(self) -> Iterator[np.ndarray]:
        return (
            lines
            for _, lines in self._each(lambda batch: pairs.to_lines(batch, False, True), _ONE_PART, False)
        )

    def shuffle_blocks(self, partitioner: Partitioner) -> Iterator[tuple[int, Block]]:
        """Gives sorted runs, each after its reducer's number. Only combining is worth a merge before the shuffle."""
        return self._each(block.download, partitioner, is_final=False, merges=bool(self.job.plan.aggregates))

    def lines(self, partitioner: Partitioner = _ONE_PART) -> Iterator[tuple[int, Any]]:
        """Gives the job's output, piece by piece, after the number of each piece's part."""
        plan = self.job.plan
        if plan.has_reducer:
            return (
                (part, lines)
                for part in range(partitioner.reducers)
                for lines in self.reduced_lines(
                    own for number, own in self.groups(partitioner) if number == part
                )
            )
        return self._each(
            lambda batch: pairs.to_lines(batch, plan.write.allows_tabs, False), partitioner, True
        )

    def blocks(self) -> Iterator[Block]:
        """Gives what the lines would hold, for a caller that writes no file. Keys and values may be any bytes."""
        if not self.job.plan.has_reducer:
            return (found for _, found in self._each(block.download, _ONE_PART, True))
        from hadoop_gpu.operators.python_reducer import as_block

        reduced = self.job.reduce(self.device, (groups for _, groups in self.groups()), self.values_seed)
        return steps("reduce", map(as_block, reduced))

    def collected(self) -> Iterator[Block]:
        """Gives the output as `blocks` does, but with named fields as their own columns."""
        if self.job.plan.output is None:
            return self.blocks()
        if (runs := self.as_stored()) is not None and all(isinstance(run, Block) for run in runs):
            return (run.part(0, len(run)) for run in runs)
        return (found for _, found in self.tables(block.download))

    def as_stored(self) -> list[Any] | None:
        """Returns the batches or blocks of named fields that are the output already, as no shuffle or step follows."""
        plan = self.job.plan
        if plan.order != "input" or self.later or plan.output is None:
            return None
        runs: list[Any] = self.store.on_device() or self.store.on_host()
        return [type(run)({name: run[column_name(VALUES, name)] for name, _ in plan.output}) for run in runs]

    def write_tables(self, partitioner: Partitioner, first_part: int, create: "writing.Create") -> None:
        from hadoop_gpu.formats.typed import writing

        output, fields = self.job.plan.write.output, self.job.plan.output
        assert output and fields is not None
        with contextlib.ExitStack() as stack:
            numbers = range(first_part, first_part + partitioner.reducers)
            parts = [
                stack.enter_context(writing.PartFiles(output, fields, number, create)) for number in numbers
            ]
            for number, encoded in self.tables(
                functools.partial(writing.encode, output, fields), partitioner
            ):
                with phase("emit"):
                    for folder, rows in encoded:
                        parts[number].write(folder, rows)

    def tables(
        self, encode: Callable[[Batch], _Item], partitioner: Partitioner = _ONE_PART
    ) -> Iterator[tuple[int, _Item]]:
        """Gives the output of a job of named fields, encoded batch by batch, after the number of each batch's part."""
        if not (best := self.job.plan.write.best):
            return self._after_steps(encode, partitioner)
        from hadoop_gpu.operators.limiting import best_rows

        rows = (batch for _, batch in self._after_steps(lambda batch: batch, partitioner))
        return ((0, encode(batch)) for batch in best_rows(layout_of("", self.job.plan.output, best), rows))

    def _after_steps(
        self, encode: Callable[[Batch], _Item], partitioner: Partitioner
    ) -> Iterator[tuple[int, _Item]]:
        from hadoop_gpu.operators.named import finishing

        plan, later = self.job.plan, self.later
        if not later:
            return self._finished(encode, partitioner)
        if not self.job.after[0].plan.map.takes_groups:
            units = self._finished(functools.partial(finishing.narrowed, plan.name, plan.rows), partitioner)
            return later.run(units, encode, self.threads)
        from hadoop_gpu.wsp.whole_groups import stretch_of, whole_groups

        # A GPU needs many groups at once.
        stretches = self._replace(part_weight=self.weight)._each(
            functools.partial(stretch_of, plan.layout), partitioner, True
        )
        groups = whole_groups(stretches, later.largest // partitioner.reducers, lambda: later.disk)
        return later.run(groups, encode, self.threads)

    def _finished(
        self, encode: Callable[[Batch], _Item], partitioner: Partitioner
    ) -> Iterator[tuple[int, _Item]]:
        from hadoop_gpu.operators.named import finishing, ranks

        if self.job.plan.grouping is None:
            yield from self._each(encode, partitioner, True)
            return
        layout, is_empty = self.job.plan.layout, True
        items: Iterator[tuple[int, _Item]]
        if layout.ranked:
            found = self._folded(partitioner, collections.defaultdict(lambda: ranks.Folding(layout)))
            items = (
                (number, encode(finishing.finish(layout, groups))) for number, groups in found if len(groups)
            )
        else:
            items = self._each(lambda batch: encode(finishing.finish(layout, batch)), partitioner, True)
        for item in items:
            is_empty = False
            yield item
        if is_empty and layout.combined and not layout.key:
            yield 0, encode(block.upload(self.device, [finishing.of_nothing(layout)]))

    def _folded(self, partitioner: Partitioner, foldings: dict[int, Any]) -> Iterator[tuple[int, Batch]]:
        for number, batch in self._replace(part_weight=self.weight)._each(
            lambda batch: batch, partitioner, True
        ):
            yield number, foldings[number].add(batch)
        for number, folding in foldings.items():
            yield number, block.upload(self.device, folding.last())

    def groups(self, partitioner: Partitioner = _ONE_PART) -> Iterator[tuple[int, Block]]:
        from hadoop_gpu.operators.python_reducer import grouped

        return self._each(grouped, partitioner, True)

    def reduced_lines(self, groups: Iterable[Block]) -> Iterator[bytes]:
        return steps(
            "reduce",
            itertools.starmap(pairs.join_lines, self.job.reduce(self.device, groups, self.values_seed)),
        )

    def _each(
        self, finish: Callable[[Batch], _Item], partitioner: Partitioner, is_final: bool, merges: bool = True
    ) -> Iterator[tuple[int, _Item]]:
        if not self.job.plan.grouping or (limit := self.job.plan.grouping.limit) is None:
            return self._ranges(finish, partitioner, is_final, merges)
        from hadoop_gpu.operators.limiting import first_rows

        merged = (batch for _, batch in self._ranges(lambda batch: batch, _ONE_PART, is_final))
        return ((0, finish(batch)) for batch in first_rows(merged, limit))

    def _ranges(
        self, finish: Callable[[Batch], _Item], partitioner: Partitioner, is_final: bool, merges: bool = True,
        stored: list[Block] | None = None,
    ) -> Iterator[tuple[int, _Item]]:  # fmt: skip
        plan = self.job.plan
        merges = merges and plan.order != "input"

        def merged(batch: Batch, runs: int) -> Batch:
            self.on_progress(0)
            size = batch.nbytes
            with phase("reduce", size) if is_final and merges else phase("emit"):
                if plan.aggregates:
                    return grouping.merge(batch, plan.aggregates, self.job.code, runs == 1, is_final)
                with phase("sort", size * (runs > 1)):
                    return self.job.sort(batch) if runs > 1 else batch

        def finished(batch: Batch) -> list[tuple[int, _Item]]:
            with phase("emit"):
                return [(number, finish(share)) for number, share in partitioner.split(batch)]

        def from_host(slices: list[merging.Slice], weight: int = self.weight) -> list[tuple[int, _Item]]:
            with phase("reduce" if is_final and merges else "emit"):
                parts = [run.part(start, stop) for run, start, stop in slices]
                try:
                    return finished(merged(block.upload(self.device, parts), len(parts)))
                except OutOfDeviceMemory:
                    if weight < _LEAST_WEIGHT and not self.spare:
                        raise
                if weight < _LEAST_WEIGHT and self.spare:
                    return finished(merged(block.upload(self.spare, parts), len(parts)))
                smaller = (
                    merging.key_ranges(parts, weight // 4, bool(plan.aggregates))
                    if merges
                    else _windows(parts, weight // 4)
                )
                return [result for each in smaller for result in from_host(each, weight // 4)]

        def from_device(batch: Batch) -> list[tuple[int, _Item]]:
            try:
                return finished(batch)
            except OutOfDeviceMemory:
                if len(batch) == 1:
                    raise
            return from_device(batch.part(0, len(batch) // 2)) + from_device(
                batch.part(len(batch) // 2, len(batch))
            )

        def on_device() -> list[Batch]:
            runs = self.store.on_device()
            try:
                runs = [merged(concatenate(runs), len(runs))] if runs and merges else runs
            except OutOfDeviceMemory:
                return []
            return [part for run in runs for part in parts_of(run, min(self.weight, self.part_weight))]

        if not stored and (parts := on_device()):
            return each_in_order(from_device, parts, self.threads)
        stored = stored or (self._thinned(self.store.on_host()) if merges else self.store.on_host())
        ranges = (
            merging.key_ranges(stored, self.weight, bool(plan.aggregates))
            if merges
            else _windows(stored, self.weight)
        )
        return each_in_order(from_host, ranges, self.threads)

    def _thinned(self, runs: list[Block]) -> list[Block]:
        """Merges neighbouring runs first, if so many overlap that a range would take only a few rows from each."""
        fan_in = max(self.weight // _LEAST_SLICE_WEIGHT, _LEAST_FAN_IN)
        is_small = sum(run.weight(len(run)) for run in runs) <= _LEAST_FAN_IN * self.weight
        if is_small or merging.overlap(runs) <= fan_in:
            return runs

        def joined(chains: list[list[Block]]) -> list[Block]:
            own = list(itertools.chain(*chains))
            return [
                self.store.keep(run) for _, run in self._ranges(block.download, _ONE_PART, False, True, own)
            ]

        # The runs of a chain follow each other in the order of their keys.
        chains = [[run] for run in runs]
        while len(chains) > fan_in:
            step = min(math.isqrt(len(chains)) + 1, fan_in)
            chains = [joined(chains[first : first + step]) for first in range(0, len(chains), step)]
        return list(itertools.chain(*chains))


def _windows(runs: list[Block], weight: int) -> Iterator[list[merging.Slice]]:
    return ([(run, start, stop)] for run in runs for start, stop, _ in run.windows(weight))
