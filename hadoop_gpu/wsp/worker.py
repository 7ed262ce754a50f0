"""One device thread's share of a job: it turns pieces into batches and maps them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.formats.bad_records import in_text
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.readers import BinaryRows, TextRows, rows_of
from hadoop_gpu.formats.records import Records, find_records
from hadoop_gpu.formats.tables import parsing
from hadoop_gpu.wsp.compiled_mapper import Failures

# Sums over more could overflow their limbs.
_MOST_JOINED_ROWS = 1 << 30


class Batch(NamedTuple):
    data: Records | Array
    unreadable: int = 0
    # Whether long integers were rounded or left out, if there were any.
    is_rounded: bool | None = None


class Resident:
    """Parsed batches that stay on their devices for the next job, if all of them fit."""

    def __init__(self, budget: Callable[[Device], int]) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self.clear()

    def clear(self) -> None:
        self._batches: list[tuple[int, Device, Batch]] = []
        self._room: dict[Device, int] = {}
        self._joined: Array | None = None
        self.fits, self.complete = True, False

    def give_up(self) -> None:
        self.clear()
        self.fits = False

    def devices(self) -> set[Device]:
        return set(self._room)

    def held_by(self, device: Device) -> list[tuple[int, Batch]]:
        """Each after its place among all the batches."""
        in_order = enumerate(sorted(self._batches, key=lambda entry: entry[0]))
        return [(place, batch) for place, (_, holder, batch) in in_order if holder is device]

    def joined(self) -> Array | None:
        """The rows as one array, of which the batches become parts, if one GPU holds them and has the room."""
        if self._joined is None and [device.role for device in self._room] == ["gpu"]:
            ((device, room),) = self._room.items()
            parts: list[Any] = [batch.data for _, _, batch in self._batches]
            count = sum(map(len, parts))
            if room >= sum(part.nbytes for part in parts) and 0 < count < _MOST_JOINED_ROWS:
                try:
                    whole, at = device.empty((count, max(part.shape[1] for part in parts)), np.float64), 0
                except OutOfDeviceMemory:
                    self._room[device] = 0
                    return None
                for place, (number, _, batch) in enumerate(self._batches):
                    device.copy(part := whole.part(at, at + len(batch.data)), parts[place])
                    self._batches[place], at = (number, device, batch._replace(data=part)), at + len(part)
                self._joined = whole
        return self._joined

    def keep(self, piece_number: int, batch: Batch) -> None:
        arrays = [batch.data] if isinstance(batch.data, Array) else batch.data
        device = arrays[0].device
        with self._lock:
            if self.fits:
                room = self._room[device] if device in self._room else self._budget(device)
                self._room[device] = room - sum(array.nbytes for array in arrays)
                self._batches.append((piece_number, device, batch))
                if self._room[device] < 0:
                    self.give_up()


class NeedsText(Exception):
    """The input must be read again: for a bad record's place, for the rows' ids, or as the batches are gone."""


class Worker:
    """`mapper.map(batch)` returns the job's `Failures` on that batch, if any."""

    def __init__(
        self,
        mapper: Any,
        takes_rows: bool,
        takes_ids: bool,
        rounds: bool,
        skip: bool,
        budget: int,
    ) -> None:
        self._mapper, self._takes_rows = mapper, takes_rows
        self._takes_ids, self._rounds, self._skip, self._budget = takes_ids, rounds, skip, budget
        self.records = self.skipped = 0

    def take_piece(self, piece: Piece, text: Array, keep: Callable[[Batch], None] | None) -> int:
        """Returns how many lines the piece held."""
        profiling.add("batches")
        with profiling.phase("parse", piece.size):
            return self._parse_and_map(piece, text, keep)

    def _parse_and_map(self, piece: Piece, text: Array, keep: Callable[[Batch], None] | None) -> int:
        if self._takes_rows:
            table = rows_of(piece, text, self._rounds)
            step = max(self._budget // (8 * table.width + 1), 1)
            for first in range(0, table.count, step):
                self._take_rows(table, first, min(first + step, table.count), keep)
            return table.count
        records = find_records(text, piece.source)
        failed = self._map(Batch(records), keep)
        if failed is not None:
            bad = in_text(piece, records, int(failed.records[0]))
            bad.reason = failed.reason()
            raise bad
        return len(records)

    def take_resident(self, batch: Batch) -> None:
        is_usable = not self._takes_ids and batch.is_rounded in (None, self._rounds)
        if not is_usable or self._map(batch, None) is not None:
            raise NeedsText

    def _take_rows(
        self, table: TextRows | BinaryRows, first: int, stop: int, keep: Callable[[Batch], None] | None
    ) -> None:
        values, states, has_long_integers = table.parse(first, stop)
        good, unreadable = None, 0
        if states is not None:
            fatal = states > parsing.BAD if self._skip else states >= parsing.BAD
            if fatal.any():
                raise table.bad(first + int(fatal.argmax()), int(states[fatal.argmax()]))
            good, unreadable = np.flatnonzero(states == parsing.GOOD), int((states == parsing.BAD).sum())
        ids = [table.ids(first, stop, good)] if self._takes_ids and len(values) else []
        failed = self._map(Batch(values, unreadable, self._rounds if has_long_integers else None), keep, *ids)
        if failed is not None:
            bad = table.bad(first + int(failed.records[0] if good is None else good[failed.records[0]]))
            bad.reason = failed.reason()
            raise bad

    def _map(self, batch: Batch, keep: Callable[[Batch], None] | None, *ids: Records) -> Failures | None:
        """Returns the failures, unless they are to be skipped."""
        if keep:
            keep(batch)
        data = batch.data
        with profiling.phase("map", (data if isinstance(data, Array) else data.text).nbytes):
            failed = self._mapper.map(data, *ids) if len(data) else None
        if failed is not None and not self._skip:
            return failed
        rejected = 0 if failed is None else len(failed.records)
        self.records += len(batch.data) - rejected
        self.skipped += batch.unreadable + rejected
        return None
