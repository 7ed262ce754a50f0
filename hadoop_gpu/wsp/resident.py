"""Parsed batches that stay on their devices for the next job, if all of them fit."""

import threading
from collections.abc import Callable

import numpy as np

from hadoop_gpu.columns.batch import RECORD, Batch, Column
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.formats.readers import Parsed

# Sums over more could overflow their limbs.
_MOST_JOINED_ROWS = 1 << 30


class NeedsText(Exception):
    """The input must be read again: for a bad record's place, for the rows' ids, or as the batches are gone."""


class Resident:
    def __init__(self, budget: Callable[[Device], int]) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self.clear()

    def clear(self) -> None:
        self._batches: list[tuple[int, Parsed]] = []
        self._room: dict[Device, int] = {}
        self._joined: Array | None = None
        self.fits, self.complete = True, False

    def give_up(self) -> None:
        self.clear()
        self.fits = False

    def devices(self) -> set[Device]:
        return set(self._room)

    def held_by(self, device: Device) -> list[tuple[int, Parsed]]:
        """Returns this device's batches, each after its index in the input's order."""
        in_order = enumerate(sorted(self._batches, key=lambda entry: entry[0]))
        return [(place, parsed) for place, (_, parsed) in in_order if parsed.batch.device is device]

    def joined(self) -> Array | None:
        """Returns the rows as one array, of which the batches become parts, if one GPU holds them and has the room."""
        if self._joined is None and [device.role for device in self._room] == ["gpu"]:
            ((device, room),) = self._room.items()
            self._batches.sort(key=lambda entry: entry[0])
            parts = [parsed.batch[RECORD] for _, parsed in self._batches]
            count, type = sum(map(len, parts)), max(parts, key=len).type
            if room >= sum(part.nbytes for part in parts) and 0 < count < _MOST_JOINED_ROWS:
                try:
                    whole, at = device.empty((count, type.width), np.float64), 0
                except OutOfDeviceMemory:
                    self._room[device] = 0
                    return None
                for place, (number, parsed) in enumerate(self._batches):
                    device.copy(part := whole.part(at, at := at + len(parts[place])), parts[place].cells)
                    self._batches[place] = number, parsed._replace(batch=Batch({RECORD: Column(type, part)}))
                self._joined = whole
        return self._joined

    def keep(self, piece_number: int, parsed: Parsed) -> None:
        batch = Batch({RECORD: parsed.batch[RECORD]})
        with self._lock:
            if self.fits:
                room = self._room[batch.device] if batch.device in self._room else self._budget(batch.device)
                self._room[batch.device] = room - batch.nbytes
                self._batches.append((piece_number, parsed._replace(batch=batch)))
                if room < batch.nbytes:
                    self.give_up()
