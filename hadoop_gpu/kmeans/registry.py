"""Counts the distinct keys in a worker's batches, and keeps a row that came with each."""

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import INT
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    Int64s,
    accumulate,
    first_thread,
    float_to_bits,
    thread_count,
    unsigned_shift_right,
    wrapping_multiply,
)
from hadoop_gpu.operators.aggregates.base import StateTable
from hadoop_gpu.operators.key_table import KeyTable

# Keys are hashes from 1 up to this. Rows with the key 0 are not counted.
KEY_END = 1 << 62


def stir(state: int, value: float) -> int:
    """Device code: a hash after one more number."""
    state = wrapping_multiply(state ^ float_to_bits(value + 0.0), 0x2545F4914F6CDD1D)
    state = wrapping_multiply(state ^ unsigned_shift_right(state, 32), 0x5851F42D4C957F2D)
    return state ^ unsigned_shift_right(state, 29)


def as_key(state: int) -> int:
    return max(unsigned_shift_right(state, 2), 1)


class Registry:
    def __init__(self, device: Device, limit: int = KEY_END) -> None:
        """Keys and rows are kept for the first `limit` groups."""
        self._device, self._limit, self._table = device, limit, KeyTable(device, INT)
        self._counts = StateTable(device, 1, 0)
        self._keys: list[np.ndarray] = []
        self._rows: list[np.ndarray] = []

    def __len__(self) -> int:
        return min(self._table.groups, self._limit)

    def number(self, keys: Array, rows: Array) -> Array:
        known, groups = len(self), self._table.number(Column(INT, keys))
        firsts = self._device.empty(len(self) - known, np.int64)
        self._device.launch(
            _find_firsts, len(groups) * bool(firsts), groups, len(groups), known, len(self), firsts
        )
        self._keys.append(arrays.take(keys, firsts).to_host())
        self._rows.append(arrays.take(rows, firsts).to_host())
        self._counts.reserve(len(self))
        return groups

    def count(self, keys: Array, groups: Array) -> None:
        self._device.launch(_count, len(groups), groups, len(groups), keys, self._counts.cells)

    @property
    def newest_keys(self) -> np.ndarray:
        """Those that the last batch brought."""
        return self._keys[-1]

    def contents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the keys, counts and rows, by number."""
        return (
            np.concatenate(self._keys),
            self._counts.cells.part(0, len(self)).to_host()[:, 0],
            np.concatenate(self._rows),
        )


def _find_firsts(groups: Int64s, count: int, known: int, end: int, firsts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if known <= groups[row] < end:
            firsts[groups[row] - known] = row


def _count(groups: Int64s, count: int, keys: Int64s, counts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        accumulate(counts, groups[row], keys[row] != 0)


KERNELS = (_find_firsts, _count)
