"""Keeps or repeats rows, by a count for each."""

from collections.abc import Iterator

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Bytes, Int64s, first_thread, thread_count


def repeated(counts: Array, most: int = 1 << 62) -> Iterator[tuple[Array, Array]]:
    """Gives each row's number as often as its count says, and which of its copies each is, `most` at a time."""
    device, offsets = counts.device, arrays.offsets_of(counts)
    total = offsets.item(len(counts))
    for start in range(0, total, most):
        size = min(most, total - start)
        rows, copies = device.empty(size, np.int64), device.empty(size, np.int64)
        share = 1 if device.kind == "gpu" else size
        device.launch(_repeat, -(-size // share), offsets, len(counts), start, size, share, rows, copies)
        yield rows, copies


def rows_where(flags: Array) -> Array:
    """Takes a byte for each row."""
    device, count = flags.device, len(flags)
    device.launch(_count_flags, count, flags, count, counts := device.empty(count, np.int64))
    return next((rows for rows, _ in repeated(counts)), counts.part(0, 0))


def _count_flags(flags: Bytes, count: int, counts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        counts[row] = flags[row] != 0


def _repeat(
    offsets: Int64s, count: int, start: int, size: int, share: int, rows: Int64s, copies: Int64s
) -> None:
    """A thread searches for the row at which its share begins, so a row with very many copies holds none up."""
    for first in range(first_thread() * share, size, thread_count() * share):
        row, high = 0, count
        while row + 1 < high:
            probe = (row + high) >> 1
            if offsets[probe] <= start + first:
                row = probe
            else:
                high = probe
        for at in range(first, min(first + share, size)):
            while offsets[row + 1] <= start + at:
                row += 1
            rows[at], copies[at] = row, start + at - offsets[row]


KERNELS = (_count_flags, _repeat)
