"""A table's rows on a device, with hash tables that find the rows of a key. Joins and lookups both use it.

A key is taken in parts, each an integer or a text. The first part has a table. Each further part has one too, and
another for its groups paired with those of the parts before it. So job code can look a key up without packing it.
"""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Batch, Column, directory_of
from hadoop_gpu.columns.types import BYTES, FLOAT, INT
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.hashing import float_as_key, paired
from hadoop_gpu.kernels.language import Bytes, Int64s, accumulate, first_thread, thread_count
from hadoop_gpu.operators import key_table, selecting, sorting
from hadoop_gpu.operators.key_table import KeyTable


def kernels(device_kind: str) -> list[Kernel]:
    tables = [each for type in (INT, BYTES) for each in key_table.kernels(type, device_kind, finds=True)]
    own = [_take_word, _pair_groups, _forget_nulls, _count_rows]
    return [*own, *tables, *selecting.KERNELS, *sorting.kernels(INT, device_kind), *arrays.VALIDITY_KERNELS]


class KeyIndex:
    """Rows with a null in their key are left out, as they match nothing."""

    def __init__(self, rows: Batch, key: Sequence[str]) -> None:
        device, self._tables = rows.device, list[KeyTable]()
        for name in key:
            if (valid := rows[name].valid) is not None:
                rows = rows.take(selecting.rows_where(valid))
        groups = self._groups([rows[name] for name in key], adds=True)
        self.groups = self._tables[-1].groups
        # Where the rows of each group start, and then their end. It is None if each has one row, at its own number.
        self.starts: Array | None = None
        if self.groups < len(rows):
            device.launch(
                _count_rows, len(rows), groups, len(rows), counts := device.zeros(self.groups, np.int64)
            )
            self.starts = arrays.offsets_of(counts)
        self.rows = rows.take(sorting.sort_integers(groups)[1]) if len(rows) else rows

    def find(self, key: Sequence[Column]) -> Array:
        """Returns each row's group, or -1."""
        groups = self._groups(key, adds=False)
        for valid in (column.valid for column in key if column.valid is not None):
            groups.device.launch(_forget_nulls, len(groups), valid, len(groups), groups)
        return groups

    def described(self, columns: Sequence[str]) -> tuple[Array, Array]:
        """For job code: the address of a directory of those columns, the number of rows, and then each hash table.

        It also returns the directory, which must be kept.
        """
        directory = directory_of([self.rows[name] for name in columns])
        words = [
            directory.address,
            len(self.rows),
            *(word for each in self._tables for word in each.described),
        ]
        return self.rows.device.from_host(np.array(words, np.int64)), directory

    def _groups(self, key: Sequence[Column], adds: bool) -> Array:
        tables = iter(self._tables)

        def numbered(part: Column) -> tuple[Array, int]:
            if adds:
                self._tables.append(table := KeyTable(part.device, part.type))
                return table.number(part, len(part)), table.groups
            table = next(tables)
            return table.find(part), table.groups

        first, *others = (part for column in key for part in _parts_of(column))
        groups = numbered(first)[0]
        for part in others:
            own, count = numbered(part)
            part.device.launch(_pair_groups, len(own), groups, own, len(own), count)
            groups = numbered(Column(INT, groups))[0]
        return groups


def _parts_of(column: Column) -> list[Column]:
    if column.type in (INT, BYTES):
        return [column]
    device, count, words = column.device, len(column), column.type.words
    parts = [Column.empty(device, INT, count) for _ in range(words)]
    for word, part in enumerate(parts):
        device.launch(_take_word, count, column.cells, count, words, word, column.type == FLOAT, part.cells)
    return parts


def _take_word(cells: Int64s, count: int, words: int, word: int, is_float: int, part: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        part[row] = float_as_key(cells[row]) if is_float else cells[row * words + word]


def _pair_groups(earlier: Int64s, own: Int64s, count: int, groups: int) -> None:
    for row in range(first_thread(), count, thread_count()):
        earlier[row] = paired(earlier[row], own[row], groups)


def _forget_nulls(valid: Bytes, count: int, groups: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if not valid[row]:
            groups[row] = -1


def _count_rows(groups: Int64s, count: int, counts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        accumulate(counts, groups[row], 1)
