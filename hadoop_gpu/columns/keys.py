"""Keys sort as their text does, by unsigned bytes. This makes integers that sort in the same way."""

from typing import Any

import numpy as np

from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import Type
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import (
    SIGN_BIT,
    Int64s,
    bytes_at,
    first_thread,
    shift_left,
    sign_and_size,
    thread_count,
    unsigned_less,
    wrapping_add,
    wrapping_multiply,
)
from hadoop_gpu.kernels.text import tenth

PREFIX_BYTES = 7
_MOST_DIGITS, _FIRST_OF_EACH_LENGTH = 19, 10**19 // 9


def kernel(type: Type) -> Kernel:
    return _prefixes_of_text if type.varies else _ranks_of_integers


def prefixes_of(keys: Column) -> Array:
    """Equal results mean equal keys, except for strings whose prefix `is_cut`."""
    prefixes = keys.device.empty(len(keys), np.int64)
    keys.device.launch(kernel(keys.type), len(keys), keys.cells, len(keys), prefixes)
    return prefixes


def prefix_at(views: Any, row: int, start: int) -> int:
    """Packs a string's seven bytes from `start` on, and then how many it has from there, up to eight."""
    text, length = bytes_at(views[2 * row] + start), max(views[2 * row + 1] - start, 0)
    prefix = min(length, PREFIX_BYTES + 1)
    for at in range(min(length, PREFIX_BYTES)):
        prefix |= shift_left(text[at], 56 - 8 * at)
    return prefix ^ SIGN_BIT


def is_cut(prefix: int) -> bool:
    return prefix & 255 > PREFIX_BYTES


def _prefixes_of_text(views: Int64s, count: int, prefixes: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        prefixes[row] = prefix_at(views, row, 0)


def _ranks_of_integers(values: Int64s, count: int, ranks: Int64s) -> None:
    """An integer's rank is how many integers of its sign have text that sorts earlier, summed over their lengths."""
    for row in range(first_thread(), count, thread_count()):
        is_negative, size = sign_and_size(values[row])
        rank, digits, shorter = -_FIRST_OF_EACH_LENGTH, 1, tenth(size)
        while shorter:
            rank, digits, shorter = rank + shorter + 1, digits + 1, tenth(shorter)
        for _ in range(_MOST_DIGITS - digits):
            rank, size = wrapping_add(rank, size), wrapping_multiply(size, 10)
        end = SIGN_BIT + is_negative
        rank = wrapping_add(rank, size if unsigned_less(size, end) else end)
        ranks[row] = rank ^ SIGN_BIT if is_negative else (rank + 1 if size else 0)
