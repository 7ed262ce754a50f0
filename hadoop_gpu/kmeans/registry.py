"""Numbers distinct keys on the device, up to a limit, across a worker's batches."""

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    Int64s,
    accumulate,
    atomic_add,
    compare_and_swap,
    first_thread,
    float_to_bits,
    thread_count,
    unsigned_shift_right,
    wrapping_multiply,
)

# Keys are hashes from 1 up to this.
KEY_END = 1 << 62
_PROBES = 256


def stir(state: int, value: float) -> int:
    """Device code: a hash after one more number."""
    state = wrapping_multiply(state ^ float_to_bits(value + 0.0), 0x2545F4914F6CDD1D)
    state = wrapping_multiply(state ^ unsigned_shift_right(state, 32), 0x5851F42D4C957F2D)
    return state ^ unsigned_shift_right(state, 29)


def as_key(state: int) -> int:
    return max(unsigned_shift_right(state, 2), 1)


class Registry:
    """Counts each key, and keeps a row that came with it."""

    def __init__(self, device: Device, limit: int) -> None:
        self._device, self._limit = device, limit
        self._table = device.zeros((4 << (limit - 1).bit_length(), 2), np.int64)
        self._firsts, self._counts = device.empty(limit, np.int64), device.zeros(limit, np.int64)
        self._claimed, self._known = device.zeros(1, np.int64), 0
        self._keys: list[np.ndarray] = []
        self._rows: list[np.ndarray] = []

    def add(self, keys: Array, rows: Array, below: int = KEY_END) -> Array | None:
        """Returns each key's number, or -1 if it is not below that.

        None means that the limit is reached. As many keys as fit are then known, but this batch is not counted.
        """
        device, count = self._device, len(keys)
        given = keys, count, below, self._table, len(self._table)
        device.launch(_claim, count, *given, self._limit, self._claimed, self._firsts)
        known = min(self._claimed.item(0), self._limit)
        firsts, self._known = self._firsts.part(self._known, known), known
        self._keys.append(arrays.take(keys, firsts).to_host())
        self._rows.append(arrays.take(rows, firsts).to_host())
        if known == self._limit:
            return None
        numbers = device.empty(count, np.int64)
        device.launch(_look_up, count, *given, numbers, self._counts)
        return numbers

    @property
    def newest_keys(self) -> np.ndarray:
        """Those that the last batch brought."""
        return self._keys[-1]

    def contents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keys, counts and rows, by number."""
        return (
            np.concatenate(self._keys),
            self._counts.part(0, self._known).to_host(),
            np.concatenate(self._rows),
        )


def _claim(
    keys: Int64s,
    count: int,
    below: int,
    table: Int64s,
    size: int,
    limit: int,
    claimed: Int64s,
    firsts: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        key = keys[row]
        # The table is at most a quarter full, until the limit is passed and nothing more matters.
        for probe in range(_PROBES if key < below else 0):
            cell = 2 * (key + probe & size - 1)
            found = table[cell]
            if found == 0:
                if claimed[0] >= limit:
                    return
                found = compare_and_swap(table, cell, 0, key)
            if found == 0:
                number = atomic_add(claimed, 0, 1)
                table[cell + 1] = number
                if number < limit:
                    firsts[number] = row
            if found == 0 or found == key:
                break


def _look_up(
    keys: Int64s, count: int, below: int, table: Int64s, size: int, numbers: Int64s, counts: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        key, number = keys[row], -1
        for probe in range(_PROBES if key < below else 0):
            cell = 2 * (key + probe & size - 1)
            if table[cell] == key:
                number = table[cell + 1]
                accumulate(counts, number, 1)
                break
        numbers[row] = number


KERNELS = (_claim, _look_up, *arrays.KERNELS)
