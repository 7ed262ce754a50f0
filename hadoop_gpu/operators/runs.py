"""Keeps runs of rows until they are merged: on the device while all fit there, then in memory, then in a file."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import ROW_OVERHEAD, Block, Stored, download
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error, TooLarge
from hadoop_gpu.operators import sorting

_LAST_PLACE = 1 << 62


def weight_of(batch: Batch) -> int:
    return batch.nbytes + ROW_OVERHEAD * len(batch)


def parts_of(batch: Batch, weight: int) -> Iterator[Batch]:
    """Cuts a batch whose strings are compact into parts of that weight on average."""
    step = max(len(batch) * weight // weight_of(batch), 1)
    return (batch.part(start, start + step) for start in range(0, len(batch), step))


class RunStore:
    """Any thread may add a run. Runs are given back in the order of their places in the input."""

    def __init__(
        self, host_bytes: int, device: Device | None = None, device_bytes: int = 0, limit: int = 1 << 62
    ) -> None:
        """It raises TooLarge once its runs weigh more than the `limit`."""
        self._left = limit
        self._room, self._most_at_once = host_bytes, min(max(host_bytes // 4, 1 << 20), 256 << 20)
        self._device, self._device_room = device, device_bytes
        self._batches: list[tuple[int, Batch]] = []
        self._blocks: list[tuple[int, Block]] = []
        self._file: IO[bytes] | None = None
        self._absorbed: list[RunStore] = []
        self._lock = threading.RLock()
        self.spilled_bytes = 0

    def __del__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._batches, self._blocks, self._absorbed = [], [], []
        if self._file:
            self._file.close()

    def add(self, place: int, run: Batch) -> None:
        if run.device is not self._device:
            self.add_block(place, download(run))
            return
        run = run.changed(strings.compact)
        with self._lock:
            self._take_room(weight_of(run))
            self._batches.append((place, run))
            # The room is a third of what a merge may take: three copies of the rows, and one overhead.
            self._device_room -= run.nbytes + ROW_OVERHEAD // 3 * len(run)
            if self._device_room < 0:
                self._leave_device()

    def add_block(self, place: int, run: Block) -> None:
        if len(run):
            self._take_room(run.weight(len(run)))
            self._blocks.append((place, self.keep(run)))

    def absorb(self, other: "RunStore") -> None:
        """Takes the other's runs, which come after its own."""
        for run in other.on_device():
            self.add(_LAST_PLACE, run)
        self._blocks += [(_LAST_PLACE, run) for run in ([] if other.on_device() else other.on_host())]
        other._batches = []
        self._absorbed.append(other)  # Its spill file must stay open.

    def keep(self, run: Block) -> Block:
        """Returns the run itself while there is room for it, and otherwise a copy in the spill file."""
        with self._lock:
            if run.nbytes <= self._room:
                self._room -= run.nbytes
                return run
            self.spilled_bytes += run.nbytes
            return Block({name: self._spill(column) for name, column in run.columns.items()})

    def on_device(self) -> list[Batch]:
        """Returns the runs if the device holds all of them."""
        return [] if self._blocks else [run for _, run in sorted(self._batches, key=lambda entry: entry[0])]

    def on_host(self) -> list[Block]:
        with self._lock:
            self._leave_device()
        return [run for _, run in sorted(self._blocks, key=lambda entry: entry[0])]

    def _take_room(self, weight: int) -> None:
        with self._lock:
            self._left -= weight
        if self._left < 0:
            raise TooLarge

    def _leave_device(self) -> None:
        self._device_room = 0
        while self._batches:
            place, run = self._batches.pop(0)
            for part in parts_of(run, self._most_at_once):
                self._blocks.append((place, self.keep(download(part))))

    def _spill(self, column: Stored) -> Stored:
        try:
            file = self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            data, offsets, valid = (None if each is None else _Spilled(file, each[:]) for each in column[1:])
        except OSError as error:
            raise Error(
                f"cannot spill to {tempfile.gettempdir()}: {error}; set TMPDIR to a larger disk"
            ) from None
        assert data is not None
        return Stored(column.type, data, offsets, valid)


class Held(NamedTuple):
    """A stage's rows, in order. Some may lie in the store's spill file."""

    runs: Sequence[Batch | Block]
    store: RunStore

    def in_memory(self) -> list[Batch | Block]:
        return [run.part(0, len(run)) for run in self.runs]


class Sink:
    """Takes one worker's rows, and stores each batch as a run: sorted, or as it came."""

    def __init__(self, store: RunStore, sort: Callable[[Batch], Batch] | None = sorting.sort_batch) -> None:
        self._store, self._sort = store, sort
        # The number of the piece in hand.
        self.place = 0
        # Roughly how much of the worker's input it will have had after that piece.
        self.share_done = 1.0

    def add(self, batch: Batch) -> None:
        size = sum(column.cells.nbytes for column in batch.columns.values())
        with profiling.phase("sort", size) if self._sort else profiling.phase("emit"):
            self._store.add(self.place, self._sort(batch) if self._sort else batch)

    def add_block(self, run: Block) -> None:
        """Takes rows that are in order already."""
        self._store.add_block(self.place, run)

    def finish(self) -> None:
        pass


class _Spilled:
    """An array in a file, read by slices. It is not mapped, so it never counts as the task's memory."""

    def __init__(self, file: IO[bytes], array: np.ndarray) -> None:
        self._file, self._start, self._shape, self._dtype = file, file.tell(), array.shape, array.dtype
        self.nbytes, rest = array.nbytes, np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        while len(rest):  # `tofile` would lose the reason for a failure.
            rest = rest[os.write(file.fileno(), rest.data) :]

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        part = np.empty((rows.stop - rows.start, *self._shape[1:]), self._dtype)
        flat, at = part.reshape(-1).view(np.uint8), self._start + rows.start * part[:1].nbytes
        while len(flat):
            done = os.preadv(self._file.fileno(), [flat.data], at)
            if not done:
                raise Error("a spill file has shrunk")
            flat, at = flat[done:], at + done
        return part
