"""A stable sort of rows by their key, in Hadoop's order, and the groups of equal keys in sorted rows.

A radix sort orders the keys' prefixes. If that leaves strings out of order on a GPU, it sorts them by all their bytes,
from the last. Where strings are few or long, a merge sort takes fewer passes.
"""

import numpy as np

from hadoop_gpu.columns import arrays, keys
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.keys import PREFIX_BYTES, is_cut, prefix_at
from hadoop_gpu.columns.types import Type
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import Int64s, atomic_unsigned_max, first_thread, thread_count
from hadoop_gpu.kernels.text import compare
from hadoop_gpu.operators import bucket_sort, radix

_MERGED_PER_THREAD = 16
_FEWEST_FOR_RADIX, _LONGEST_FOR_RADIX = 1 << 21, 16 * PREFIX_BYTES


def kernels(key: Type, device_kind: str) -> list[Kernel]:
    own = (
        [*radix.KERNELS, *[_check_order, _prefixes_from, _merge] * key.varies]
        if device_kind == "gpu"
        else [bucket_sort.sort_rows]
    )
    return [keys.kernel(key), *own, _mark_new_keys, list_heads]


def sort_batch(batch: Batch) -> Batch:
    return batch.take(order_of(batch[KEY]))


def sort_integers(values: Array) -> tuple[Array, Array]:
    """Returns the values in ascending order, and where each came from. It may overwrite the values."""
    return radix.sort(values) if values.device.kind == "gpu" else bucket_sort.sort(values, None)


def order_of(column: Column) -> Array:
    device, count, views = column.device, len(column), column.cells
    if not column.type.varies:
        return sort_integers(keys.prefixes_of(column))[1]
    if device.kind != "gpu":
        return bucket_sort.sort(keys.prefixes_of(column), views)[1]
    prefixes, order = radix.sort(keys.prefixes_of(column))
    device.launch(_check_order, count, views, count, prefixes, order, notes := device.zeros(2, np.int64))
    is_unsorted, longest = notes.to_host().tolist()
    if is_unsorted and count >= _FEWEST_FOR_RADIX and longest <= _LONGEST_FOR_RADIX:
        for start in reversed(range(0, longest, PREFIX_BYTES)):
            device.launch(_prefixes_from, count, views, count, order, start, prefixes)
            prefixes, order = radix.sort(prefixes, origins=order)
    elif is_unsorted:
        for width in (1 << power for power in range((count - 1).bit_length())):
            share = min(2 * width, _MERGED_PER_THREAD)
            merged = device.empty(count, np.int64), device.empty(count, np.int64)
            device.launch(_merge, -(-count // share), views, count, width, share, prefixes, order, *merged)
            prefixes, order = merged
    return order


def first_of_each_key(column: Column) -> Array:
    """Returns the rows of a sorted column at which a new key starts."""
    device, count = column.device, len(column)
    is_new = device.empty(count, np.int64)
    device.launch(_mark_new_keys, count, column.cells, count, column.type.varies, is_new)
    groups = arrays.offsets_of(is_new).part(1, count + 1)
    device.launch(
        list_heads, count, groups, count, heads := device.empty(groups.item(count - 1) + 1, np.int64)
    )
    return heads


def _mark_new_keys(cells: Int64s, count: int, are_views: int, is_new: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        last = max(row - 1, 0)
        if are_views:
            is_new[row] = (
                compare(cells[2 * last], cells[2 * last + 1], cells[2 * row], cells[2 * row + 1], 0) != 0
            )
        else:
            is_new[row] = cells[last] != cells[row]


def list_heads(groups: Int64s, count: int, heads: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if groups[row] >= 0 and (row == 0 or groups[row] != groups[row - 1]):
            heads[groups[row]] = row


def _precedes(views: Int64s, prefixes: Int64s, order: Int64s, a: int, b: int) -> bool:
    if prefixes[a] != prefixes[b] or not is_cut(prefixes[a]):
        return prefixes[a] < prefixes[b]
    a, b = 2 * order[a], 2 * order[b]
    return compare(views[a], views[a + 1], views[b], views[b + 1], PREFIX_BYTES) < 0


def _check_order(views: Int64s, count: int, prefixes: Int64s, order: Int64s, notes: Int64s) -> None:
    """Notes whether any strings are out of order, and the length of the longest that shares its prefix."""
    for index in range(first_thread() + 1, count, thread_count()):
        if prefixes[index] == prefixes[index - 1] and is_cut(prefixes[index]):
            if not notes[0] and _precedes(views, prefixes, order, index, index - 1):
                notes[0] = 1
            length = max(views[2 * order[index] + 1], views[2 * order[index - 1] + 1])
            if length > notes[1]:
                atomic_unsigned_max(notes, 1, length)


def _prefixes_from(views: Int64s, count: int, order: Int64s, start: int, prefixes: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        prefixes[index] = prefix_at(views, order[index], start)


def _merge(
    views: Int64s, count: int, width: int, share: int, prefixes: Int64s, order: Int64s, new_prefixes: Int64s,
    new_order: Int64s,
) -> None:  # fmt: skip
    """Merges neighbouring runs of `width`. Each thread finds where its share of the output starts in both."""
    for first in range(first_thread() * share, count, thread_count() * share):
        start = first & -2 * width
        middle, end = min(start + width, count), min(start + 2 * width, count)
        left, high = max(start, first - (end - middle)), min(first, middle)
        while left < high:
            probe = (left + high) >> 1
            if _precedes(views, prefixes, order, middle + first - probe - 1, probe):
                high = probe
            else:
                left = probe + 1
        right = middle + first - left
        for target in range(first, min(first + share, end)):
            from_right = left == middle or (right < end and _precedes(views, prefixes, order, right, left))
            source = right if from_right else left
            new_prefixes[target], new_order[target] = prefixes[source], order[source]
            right += from_right
            left += 1 - from_right
