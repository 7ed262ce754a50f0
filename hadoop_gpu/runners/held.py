"""Runners in this process that carry on from another: over its files, or over the rows that a stage has given."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from hadoop_gpu import storage
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import Block, moved
from hadoop_gpu.devices.base import Device
from hadoop_gpu.formats.pieces import HeldRows, InputReader, Piece, Source
from hadoop_gpu.operators.runs import Held, weight_of
from hadoop_gpu.runners.base import MIN_SPLIT, WHOLE_FILES, Runner
from hadoop_gpu.runners.local import LocalRunner

_NAME = "an earlier stage"


class Follower(LocalRunner):
    def __init__(self, earlier: Runner, files: list[storage.FileStatus]) -> None:
        self._files = files
        Runner.__init__(self, [], earlier.configuration, earlier.given, earlier.console)
        self.settings = earlier.settings_here

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        return self._files


class HeldRunner(Follower):
    """The rows stand in for one file, in which those of a run all have the same size."""

    def __init__(self, earlier: Runner, held: Held) -> None:
        self._held, self._row_bytes = held, [_weight(run) // len(run) for run in held.runs]
        sizes = (len(run) * size for run, size in zip(held.runs, self._row_bytes, strict=True))
        self._starts = [0, *itertools.accumulate(sizes)]
        super().__init__(earlier, [storage.FileStatus(_NAME, self._starts[-1], WHOLE_FILES, False)])

    def split_settings(self, default_bytes: int) -> dict[str, str]:
        """The size that was asked for is that of the input's splits."""
        return {MIN_SPLIT: str(WHOLE_FILES)}

    def can_be_split(self, reader: InputReader, url: str) -> bool:
        return True

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        for run, size, start in zip(self._held.runs, self._row_bytes, self._starts, strict=False):
            first, stop = (
                min(max(-((start - at) // size), 0), len(run))
                for at in (split.start, split.start + split.length)
            )
            for row in range(first, stop, step := max(reader.size // size, 1)):
                count = min(step, stop - row)
                rows = HeldRows(count, count * size, functools.partial(_load, run, row, row + count))
                yield Piece(Source(_NAME), None, 1, lambda at, view: None, holds_bytes=False, held=rows)


def _weight(run: Batch | Block) -> int:
    return weight_of(run) if isinstance(run, Batch) else run.weight(len(run))


def _load(run: Batch | Block, start: int, stop: int, device: Device) -> Batch:
    return moved(run.part(start, stop), device)
