"""Turns keys into group numbers, from 0 up, with an open-addressed hash table.

`kernels/hashing.py` describes an entry. Any thread may claim either word of its key, so no thread waits, and keys are
compared whole.
"""

import functools
from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import BYTES, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kernels.hashing import (
    IN_USE,
    group_of,
    home,
    is_same_key,
    long_length,
    words_of_integer,
    words_of_text,
)
from hadoop_gpu.kernels.language import (
    Int32s,
    Int64s,
    atomic_add,
    compare_and_swap,
    first_thread,
    prefetch,
    shift_left,
    stack_longs,
    thread_count,
)

_GROUPS, _LONG_KEYS = range(2)
# A GPU reads 32 bytes at a time.
_ENTRY_WORDS = {"cpu": 3, "gpu": 4}
# A table starts no larger than this. The CPU's then fits its cache.
_FIRST_ENTRIES = {"cpu": 1 << 17, "gpu": 1 << 24}
# A CPU asks for so many entries before it needs them, so that its waits for memory overlap.
_LOOKAHEAD = {"cpu": 32, "gpu": 1}
_WARMING_ROWS = 2048


def kernels(key: Type, device_kind: str, finds: bool = False) -> list[Kernel]:
    own = [_numbering_kernel(key.varies, device_kind, True), _copy_entries, _read_keys]
    own += [_numbering_kernel(key.varies, device_kind, False)] * finds
    own.append(_fill_in_numbers if device_kind == "gpu" else _partitioning_kernel(key.varies))
    return own + [_view_long_keys, _move_long_keys] * key.varies


class KeyTable:
    def __init__(self, device: Device, type: Type) -> None:
        self._device, self._type, self._words = device, type, _ENTRY_WORDS[device.kind]
        self._table, self._notes = device.zeros((0, self._words), np.int64), device.zeros(2, np.int64)
        self._long_keys: list[Array] = []
        self.groups = self.long_key_bytes = self._long_count = 0

    @property
    def group_bytes(self) -> int:
        """What a group usually takes, since a part of the table is empty."""
        return 16 * self._words

    def number(self, keys: Column, most_groups: int = 1 << 62) -> Array:
        """Returns each row's group. `most_groups` is how many the caller will allow, which bounds the table."""
        groups, start = self._device.empty(len(keys), np.int64), 0
        while start < len(keys):
            # Were every key new, a quarter of the table would still be empty.
            room = len(self._table) * 3 // 4 - self.groups
            if room < min(len(self._table) // 8 + 1, len(keys) - start):
                self._grow(len(keys) - start, most_groups)
                continue
            # A GPU numbers keys in no order. Frequent keys should get low numbers, which accumulators favour.
            is_warming = self._device.kind == "gpu" and not self.groups
            stop = min(start + (min(room, _WARMING_ROWS) if is_warming else room), len(keys))
            self._insert(keys.cells.part(start, stop), groups.part(start, stop))
            start = stop
        return groups

    def find(self, keys: Column) -> Array:
        """Returns each row's group, or -1 for a key that the table does not have."""
        device, table, count = self._device, self._table, len(keys)
        kernel, groups = (
            _numbering_kernel(self._type.varies, device.kind, False),
            device.empty(count, np.int64),
        )
        device.launch(kernel, count, keys.cells, count, table, len(table), groups, 0, 0, 0)
        return groups

    @property
    def described(self) -> tuple[int, ...]:
        """As `kernels/hashing.py` takes it."""
        return self._table.address, *self._table.shape, self.groups

    def keys(self) -> Column:
        """Returns the key of each group."""
        device, table = self._device, self._table
        inline = device.empty(2 * self.groups * self._type.varies, np.int64)
        column = Column.empty(device, self._type, self.groups, (inline, *self._long_keys))
        target = self._type.varies, inline, inline.address, column.cells
        device.launch(_read_keys, len(table), table, *table.shape, *target)
        return column

    def _grow(self, rows: int, most_groups: int) -> None:
        old = self._table
        wanted = max(4 * len(old), min(2 << rows.bit_length(), _FIRST_ENTRIES[self._device.kind]))
        entries = max(min(wanted, 1 << (most_groups * 4 // 3).bit_length()), 2 * len(old), 8)
        self._table = self._device.zeros((entries, self._words), np.int64)
        self._device.launch(_copy_entries, len(old), old, *old.shape, self._table, entries)

    def _insert(self, keys: Array, groups: Array) -> None:
        device, table, count = self._device, self._table, len(keys)
        long_cells = device.empty(count * self._type.varies, np.int64)
        kernel = _numbering_kernel(self._type.varies, device.kind, True)
        device.launch(
            kernel, count, keys, count, table, len(table), groups, long_cells, self._long_count, self._notes
        )
        known, known_long = self.groups, self._long_count
        self.groups, self._long_count = self._notes.to_host().tolist()
        if device.kind == "gpu" and self.groups > known:
            device.launch(_fill_in_numbers, count, table, count, groups)
        if new := self._long_count - known_long:
            # They still lie in the batch, which will be gone.
            views = Column.empty(device, BYTES, new)
            device.launch(_view_long_keys, new, table, long_cells, new, views.cells)
            text, offsets = strings.pack((views, strings.NO_SEPARATOR))
            device.launch(_move_long_keys, new, table, long_cells, new, text.address, offsets)
            self._long_keys.append(text)
            self.long_key_bytes += len(text)


def partition(keys: Column, count: int) -> tuple[Array, list[int]]:
    """On the CPU, orders the rows by a hash of their keys into so many partitions. Also returns the bounds of those."""
    device, rows = keys.device, len(keys)
    order = device.empty(rows, np.int64)
    numbers = device.empty(rows, np.int32)
    bounds = device.zeros(count + 2, np.int64)
    device.launch(
        _partitioning_kernel(keys.type.varies), rows, keys.cells, rows, count, numbers, bounds, order
    )
    return order, bounds.to_host()[:-1].tolist()


def _words_of_text(views: Any, row: int) -> tuple[int, int]:
    return words_of_text(views[2 * row], views[2 * row + 1])


def _words_of_integer(values: Any, row: int) -> tuple[int, int]:
    return words_of_integer(values[row])


def _find(table: Any, entries: int, words: int, first: int, second: int, slot: int) -> tuple[int, bool]:
    """Returns the first cell of the key's entry, and whether this call put the key there."""
    while True:
        cell = (slot & entries - 1) * words
        found = table[cell]
        if found == 0:
            found = compare_and_swap(table, cell, 0, first)
        if found == 0 or found == first:
            found = table[cell + 1]
            if found == 0:
                found = compare_and_swap(table, cell + 1, 0, second)
            if found == 0 or is_same_key(first, second, found):
                return cell, found == 0
        slot += 1


@functools.cache
def _numbering_kernel(is_text: bool, device_kind: str, adds: bool) -> Kernel:
    words_of = _words_of_text if is_text else _words_of_integer
    words, step, ahead_words = _ENTRY_WORDS[device_kind], _LOOKAHEAD[device_kind], 3 * _LOOKAHEAD[device_kind]

    def number_keys(
        keys: Int64s, count: int, table: Int64s, entries: int, groups: Int64s, long_cells: Int64s, known_long: int,
        notes: Int64s,
    ) -> None:  # fmt: skip
        """If another thread has yet to number a new key, the row gets the complement of its entry's cell."""
        ahead = stack_longs(ahead_words)
        for base in range(first_thread() * step, count, thread_count() * step):
            for item in range(min(step, count - base)):
                first, second = words_of(keys, base + item)
                slot = home(first, second) & entries - 1
                ahead[3 * item], ahead[3 * item + 1], ahead[3 * item + 2] = first, second, slot
                prefetch(table, slot * words)
                prefetch(table, slot * words + 2)
            for item in range(min(step, count - base)):
                first, second, slot = ahead[3 * item], ahead[3 * item + 1], ahead[3 * item + 2]
                if not adds:
                    groups[base + item] = group_of(table, entries, words, first, second, slot)
                    continue
                cell, is_new = _find(table, entries, words, first, second, slot)
                if is_new:
                    table[cell + 2] = atomic_add(notes, _GROUPS, 1) + 1
                    if first < 0:
                        long_cells[atomic_add(notes, _LONG_KEYS, 1) - known_long] = cell
                number = table[cell + 2]
                groups[base + item] = number - 1 if number else ~cell

    return number_keys


@functools.cache
def _partitioning_kernel(is_text: bool) -> Kernel:
    words_of = _words_of_text if is_text else _words_of_integer

    def partition_keys(
        keys: Int64s, rows: int, count: int, numbers: Int32s, bounds: Int64s, order: Int64s
    ) -> None:
        for row in range(rows):
            # Tables use the hash's low bits.
            numbers[row] = (home(*words_of(keys, row)) >> 28) * count >> 12
            bounds[numbers[row] + 2] += 1
        for number in range(count):
            bounds[number + 2] += bounds[number + 1]
        for row in range(rows):
            order[bounds[numbers[row] + 1]] = row
            bounds[numbers[row] + 1] += 1

    return partition_keys


def _fill_in_numbers(table: Int64s, count: int, groups: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if groups[row] < 0:
            groups[row] = table[~groups[row] + 2] - 1


def _copy_entries(old: Int64s, old_entries: int, words: int, table: Int64s, entries: int) -> None:
    for cell in range(first_thread() * words, old_entries * words, thread_count() * words):
        first, second = old[cell], old[cell + 1]
        if first:
            target, _ = _find(table, entries, words, first, second, home(first, second))
            table[target + 2] = old[cell + 2]


def _read_keys(
    table: Int64s, entries: int, words: int, is_text: int, inline: Int64s, base: int, keys: Int64s
) -> None:
    for cell in range(first_thread() * words, entries * words, thread_count() * words):
        first, second, group = table[cell], table[cell + 1], table[cell + 2] - 1
        low = first & IN_USE - 1 | shift_left(second, 56)
        if first < 0:
            keys[2 * group], keys[2 * group + 1] = second, long_length(first)
        elif first and is_text:
            inline[2 * group], inline[2 * group + 1] = low, second >> 8
            keys[2 * group], keys[2 * group + 1] = base + 16 * group, (first >> 56) - 1
        elif first:
            keys[group] = low


def _view_long_keys(table: Int64s, cells: Int64s, count: int, views: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        views[2 * row], views[2 * row + 1] = table[cells[row] + 1], long_length(table[cells[row]])


def _move_long_keys(table: Int64s, cells: Int64s, count: int, base: int, offsets: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        table[cells[row] + 1] = base + offsets[row]
