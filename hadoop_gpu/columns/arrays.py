"""Prefix sums, gathers and copies of plain arrays on a device."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    first_thread,
    if_parallel,
    stack_longs,
    thread_count,
)

# With more, a GPU's threads would evict each other's counts from the cache.
_SUMMED_PER_THREAD = 16
# For so few spans, it is quicker for each thread to sum all counts before its own than to launch more kernels.
_FEW_SPANS = 65
_POINTERS = {1: Bytes, 4: Int32s, 8: Int64s}


def kernels() -> list[Kernel]:
    return [_sum_spans, _spread_sums, _take_kernel(8, 8), _take_kernel(8, 4), _count_up]


def lane_bits(device: Device, width: int) -> int:
    """On a GPU, 2 ** result neighbouring threads share a row of this width, so that their reads are adjacent."""
    return min(max(width, 1).bit_length() - 1, 5) if device.kind == "gpu" else 0


def offsets_of(counts: Array) -> Array:
    """Returns the sum of the counts before each one, and then the sum of all."""
    device, count = counts.device, len(counts)
    span = _SUMMED_PER_THREAD if device.kind == "gpu" else count + 1
    spans, offsets, firsts = count // span + 1, device.empty(count + 1, np.int64), counts
    if spans > _FEW_SPANS:
        device.launch(_sum_spans, spans - 1, counts, spans - 1, sums := device.empty(spans - 1, np.int64))
        firsts = offsets_of(sums)
    device.launch(_spread_sums, spans, counts, count, span, firsts, offsets)
    return offsets


def take(rows: Array, order: Array) -> Array:
    device, width = rows.device, math.prod(rows.shape[1:])
    taken, lanes = device.empty((len(order), *rows.shape[1:]), rows.dtype), lane_bits(device, width)
    kernel = _take_kernel(rows.dtype.itemsize, order.dtype.itemsize)
    device.launch(kernel, len(order) << lanes, rows, width, lanes, order, len(order), taken)
    return taken


def concatenate(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    device, at = parts[0].device, 0
    whole = device.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for part in parts:
        device.copy(whole.part(at, at + len(part)), part)
        at += len(part)
    return whole


def row_numbers(device: Device, count: int) -> Array:
    device.launch(_count_up, count, count, numbers := device.empty(count, np.int64))
    return numbers


def _sum_spans(counts: Int64s, spans: int, sums: Int64s) -> None:
    for span in range(first_thread(), spans, thread_count()):
        total = 0
        for index in range(_SUMMED_PER_THREAD):
            total += counts[span * _SUMMED_PER_THREAD + index]
        sums[span] = total


def _spread_sums(counts: Int64s, count: int, span: int, firsts: Int64s, offsets: Int64s) -> None:
    own = stack_longs(_SUMMED_PER_THREAD)
    for number in range(first_thread(), count // span + 1, thread_count()):
        total, at, stop = 0, number * span, min(number * span + span, count)
        if count // span >= _FEW_SPANS:
            total = firsts[number]
        else:
            for index in range(at):
                total += counts[index]
        if if_parallel(stop - at) == _SUMMED_PER_THREAD:
            for index in range(_SUMMED_PER_THREAD):  # Or each load would wait for the store before it.
                own[index] = counts[at + index]
            for index in range(_SUMMED_PER_THREAD):
                offsets[at + index] = total
                total += own[index]
            at = stop
        for index in range(at, stop):
            offsets[index] = total
            total += counts[index]
        if number == count // span:
            offsets[count] = total


def _count_up(count: int, numbers: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        numbers[index] = index


@functools.cache
def _take_kernel(cell_bytes: int, index_bytes: int) -> Kernel:
    def take_rows(rows: Any, width: int, lanes: int, order: Any, count: int, taken: Any) -> None:
        if not if_parallel(1) and 0 < width <= 2:  # Without the inner loop, a CPU's waits for memory overlap.
            for row in range(count):
                first, target = order[row] * width, row * width
                taken[target], taken[target + width - 1] = rows[first], rows[first + width - 1]
            return
        lanes = if_parallel(lanes)
        for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
            column, source = first_thread() & (1 << lanes) - 1, order[row] * width
            while column < width:
                taken[row * width + column] = rows[source + column]
                column += 1 << lanes

    cells = _POINTERS[cell_bytes]
    take_rows.__annotations__.update(rows=cells, order=_POINTERS[index_bytes], taken=cells)
    return take_rows


VALIDITY_KERNELS = (_take_kernel(1, 8), _take_kernel(1, 4))
